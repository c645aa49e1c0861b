//! Parses the accounting logs of PBS Pro and Torque. A line has the form `DATE
//! TIME;TYPE;ID;KEY=VALUE ...`. Type `E` marks the end of a job, and type `R` marks the end of an
//! attempt that will be rerun.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::super::split::Record;
use super::{Entry, OTHER_RECORD, Omission, number, seconds};

const DAMAGED: Omission =
    Omission::Damaged("a PBS record such as `01/31/2024 12:00:00;E;7.server;user=ann ...`");
const CUT: Omission = Omission::Damaged("an E record of PBS with its times ctime and end");

/// The timestamp and message of the `S` (start) record of each running job. Torque's `R` record
/// holds nothing but its timestamp, so the attempt's details must come from the start record.
#[derive(Default)]
pub(super) struct Starts(FxHashMap<String, (String, String)>);

impl Starts {
    pub(super) fn read(&mut self, line: &str, record: &mut Record) -> Result<(), Omission> {
        let mut parts = line.splitn(4, ';');
        let [time, kind, id, message] = std::array::from_fn(|_| parts.next().unwrap_or_default());
        let is_time = matches!(
            time.as_bytes(),
            [_, _, b'/', _, _, b'/', _, _, _, _, b' ', _, _, b':', ..]
        );
        let has_pairs = message.contains('=') || kind != "E";
        if !is_time
            || !has_pairs
            || !matches!(kind.as_bytes(), [letter] if letter.is_ascii_alphabetic())
        {
            return Err(DAMAGED);
        }
        if kind == "S" {
            self.0.insert(id.into(), (time.into(), message.into()));
        }
        if !["E", "R"].contains(&kind) {
            return Err(OTHER_RECORD);
        }
        let started = self.0.remove(id);
        // The record of a whole array only summarizes the records of its subjobs.
        if id.contains("[]") {
            return Err(Omission::Skipped("array_parent"));
        }
        let values = pairs(message);
        if kind == "E" || values.contains_key("end") {
            return entry(id, &values, None).map(|entry| entry.write(record));
        }
        let (start_time, start_message) = started.ok_or(OTHER_RECORD)?;
        let ran_for = seconds_between(&start_time, time).ok_or(DAMAGED)?;
        entry(id, &pairs(&start_message), Some(ran_for)).map(|entry| entry.write(record))
    }
}

fn seconds_between(earlier: &str, later: &str) -> Option<f64> {
    let [earlier, later] = [earlier, later]
        .map(|time| jiff::civil::DateTime::strptime("%m/%d/%Y %H:%M:%S%.f", time).ok());
    Some(later?.duration_since(earlier?).as_secs_f64())
}

/// Builds an entry from a record's values. `ran_for` gives the run time if the record has no end
/// time.
fn entry<'l>(
    id: &str,
    values: &FxHashMap<&str, &'l str>,
    ran_for: Option<f64>,
) -> Result<Entry<'l>, Omission> {
    let text = |key: &str| values.get(key).copied().unwrap_or_default();
    let time = |key| number(text(key));
    let count = |key| text(key).parse::<u32>().ok().map(u64::from);
    let length = |key| values.get(key).and_then(|text| seconds(text));
    let hosts = text("exec_host");
    // Some sites write the whole node request in the field for the number of nodes.
    let requests = ["Resource_List.nodes", "Resource_List.nodect"].map(text);
    let request = requests
        .into_iter()
        .find(|request| request.contains(':'))
        .unwrap_or(requests[0]);
    let requested = |property| sum_over_nodes(request, property);
    let gpus = [
        count("Resource_List.ngpus"),
        slots(text("exec_gpus")),
        requested(("gpus=", 0)),
        requested(("gpu=", 0)),
        count("Resource_List.gpus"),
        count("Resource_List.gpu"),
        sum_over_nodes(text("Resource_List.select"), ("ngpus=", 0)),
    ];
    let end = time("end").or_else(|| Some(time("start")? + ran_for?));
    let names: BTreeSet<&str> = hosts
        .split('+')
        .filter_map(|host| Some(host.split_once('/')?.0))
        .collect();
    let accounts = [text("account"), text("project")];
    Ok(Entry {
        id: id.into(),
        user: text("user"),
        account: accounts
            .into_iter()
            .find(|name| !["", "_pbs_project_default"].contains(name))
            .unwrap_or_default(),
        group: text("group"),
        queue: text("queue"),
        name: text("jobname"),
        exit_status: text("Exit_status"),
        submit: Some(time("ctime").or(time("qtime")).ok_or(CUT)?),
        eligible: time("etime"),
        start: time("start"),
        // If the line is truncated within the end time, that time has too few digits.
        end: Some(
            end.filter(|&end| Some(2.0 * end) > time("start"))
                .ok_or(CUT)?,
        ),
        elapsed: length("resources_used.walltime").filter(|&used| used > 0.0),
        limit: length("Resource_List.walltime"),
        // Torque keeps its default of ncpus=1 even if the job requests nodes, so take the maximum.
        cpus: slots(hosts)
            .or(requested(("ppn=", 1)))
            .max(count("Resource_List.ncpus"))
            .max(count("Resource_List.procs")),
        nodes: Some(names.len() as u64)
            .filter(|&nodes| nodes > 0)
            .or(count("Resource_List.nodect")),
        gpus: gpus.into_iter().flatten().find(|&count| count > 0),
        gpus_as_written: None,
        hosts: names,
    })
}

/// Splits a message into `KEY=VALUE` pairs. A value that contains spaces is in quotes.
fn pairs(mut message: &str) -> FxHashMap<&str, &str> {
    let mut values = FxHashMap::default();
    while let Some((key, rest)) = message.split_once('=') {
        let quoted = ['"', '\'']
            .into_iter()
            .find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let quoted = quoted.filter(|(_, after)| after.is_empty() || after.starts_with(' '));
        let (value, rest) = quoted
            .or_else(|| rest.split_once(' '))
            .unwrap_or((rest, ""));
        values.insert(key.rsplit(' ').next().unwrap_or(key), value);
        message = rest;
    }
    values
}

/// Counts the slots in a host list such as `a/0+a/1`, Torque's `a/0-3,7`, or PBS Pro's `a/0*8`.
fn slots(hosts: &str) -> Option<u64> {
    let whole = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let of_range = |range: &str| match (range.split_once('*'), range.split_once('-')) {
        (Some((_, count)), _) => whole(count),
        (_, Some((first, last))) => Some(whole(last)?.checked_sub(whole(first)?)? + 1),
        _ => Some(1),
    };
    hosts
        .split('+')
        .map(|host| {
            host.split_once('/')?
                .1
                .split(',')
                .map(of_range)
                .sum::<Option<u64>>()
        })
        .sum()
}

/// Sums a property over all nodes of a request such as `2:ppn=8+big1:ppn=4:gpus=1`. Nodes that do
/// not state the property count as `default`.
fn sum_over_nodes(request: &str, (property, default): (&str, u64)) -> Option<u64> {
    let of_chunk = |chunk: &str| {
        let whole = |text: &str| text.parse::<u16>().ok().map(u64::from);
        let each = chunk
            .split(':')
            .find_map(|part| whole(part.strip_prefix(property)?));
        chunk.split(':').next().and_then(whole).unwrap_or(1) * each.unwrap_or(default)
    };
    (!request.is_empty()).then(|| request.split('+').map(of_chunk).sum())
}
