//! PBS Pro and Torque: `DATE TIME;TYPE;ID;KEY=VALUE ...`, of which the type `E` is a job's end, and
//! `R` the end of an attempt that will be rerun.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::super::split::Record;
use super::{Entry, OTHER_RECORD, Omission, number, seconds};

const DAMAGED: Omission =
    Omission::Damaged("a PBS record such as `01/31/2024 12:00:00;E;7.server;user=ann ...`");
const CUT: Omission = Omission::Damaged("an E record of PBS with its times ctime and end");

/// The `S` record of each job that is running, with the time on its line. Torque's `R` record holds
/// nothing but its own time, so the attempt has to be taken from its start.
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
        // The record of a whole array spans those of its subjobs.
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

/// `ran_for` is given for a record that has no end of its own.
fn entry<'l>(
    id: &str,
    values: &FxHashMap<&str, &'l str>,
    ran_for: Option<f64>,
) -> Result<Entry<'l>, Omission> {
    let text = |key: &str| values.get(key).copied().unwrap_or_default();
    let (time, count) = (
        |key| number(text(key)),
        |key| text(key).parse::<u32>().ok().map(u64::from),
    );
    let length = |key| values.get(key).and_then(|text| seconds(text));
    let hosts = text("exec_host");
    // Some sites put the whole request for nodes where their number should be.
    let requests = ["Resource_List.nodes", "Resource_List.nodect"].map(text);
    let request = requests
        .into_iter()
        .find(|request| request.contains(':'))
        .unwrap_or(requests[0]);
    let asked = |property| asked_of_nodes(request, property);
    let gpus = [
        count("Resource_List.ngpus"),
        slots(text("exec_gpus")),
        asked(("gpus=", 0)),
        asked(("gpu=", 0)),
        count("Resource_List.gpus"),
        count("Resource_List.gpu"),
        asked_of_nodes(text("Resource_List.select"), ("ngpus=", 0)),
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
        start: time("start"), // A line that is cut within this time has too few digits of it.
        end: Some(
            end.filter(|&end| Some(2.0 * end) > time("start"))
                .ok_or(CUT)?,
        ),
        elapsed: length("resources_used.walltime").filter(|&used| used > 0.0),
        limit: length("Resource_List.walltime"),
        // Torque keeps a default of ncpus=1 beside a request for nodes.
        cpus: slots(hosts)
            .or(asked(("ppn=", 1)))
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

/// A value with spaces stands in quotes.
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

/// The slots of `a/0+a/1`, of Torque's `a/0-3,7`, or of PBS Pro's `a/0*8`.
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

/// The sum of a property, or of its default, over a request such as `2:ppn=8+big1:ppn=4:gpus=1`.
fn asked_of_nodes(request: &str, (property, default): (&str, u64)) -> Option<u64> {
    let of_chunk = |chunk: &str| {
        let whole = |text: &str| text.parse::<u16>().ok().map(u64::from);
        let each = chunk
            .split(':')
            .find_map(|part| whole(part.strip_prefix(property)?));
        chunk.split(':').next().and_then(whole).unwrap_or(1) * each.unwrap_or(default)
    };
    (!request.is_empty()).then(|| request.split('+').map(of_chunk).sum())
}
