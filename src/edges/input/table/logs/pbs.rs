//! PBS Pro and Torque: `DATE TIME;TYPE;ID;KEY=VALUE ...`, of which the type `E` is a job's end.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Entry, OTHER_RECORD, Omission, number, seconds};

const DAMAGED: Omission =
    Omission::Damaged("a PBS record such as `01/31/2024 12:00:00;E;7.server;user=ann ...`");
const CUT: Omission = Omission::Damaged("an E record of PBS with its times ctime and end");

pub(super) fn read(line: &str) -> Result<Entry<'_>, Omission> {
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
    if kind != "E" {
        return Err(OTHER_RECORD);
    }
    // The record of a whole array spans those of its subjobs.
    if id.contains("[]") {
        return Err(Omission::Skipped("array_parent"));
    }
    let values = pairs(message);
    let text = |key: &str| values.get(key).copied().unwrap_or_default();
    let (time, count) = (
        |key| number(text(key)),
        |key| text(key).parse::<u32>().ok().map(u64::from),
    );
    let length = |key| values.get(key).and_then(|text| seconds(text));
    let (hosts, asked) = (text("exec_host"), |key| {
        asked_of_nodes(text("Resource_List.nodes"), key)
    });
    let names: FxHashSet<&str> = hosts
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
        // A line that is cut within this time has too few digits of it.
        end: Some(
            time("end")
                .filter(|&end| Some(2.0 * end) > time("start"))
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
        gpus: count("Resource_List.ngpus")
            .or(slots(text("exec_gpus")))
            .or(asked(("gpus=", 0))),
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
