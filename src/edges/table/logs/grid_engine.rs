//! Parses a line of Grid Engine's `accounting` file. A line has colon-separated fields in a fixed
//! order or, from version 9.0 on, is one JSON object.

use std::borrow::Cow;

use serde::Deserialize;

use super::super::split::Record;
use super::{Entry, Omission, number, seconds};

const DAMAGED: Omission = Omission::Damaged(
    "a record of Grid Engine, with 43 or more fields between colons or as one JSON object",
);

/// One line in either form. The fields are named after the JSON keys.
#[derive(Deserialize)]
struct Line<'l> {
    job_number: u64,
    #[serde(default)]
    task_number: u64,
    qname: Cow<'l, str>,
    /// For a parallel job, this is only the first host.
    #[serde(default)]
    hostname: Cow<'l, str>,
    owner: Cow<'l, str>,
    #[serde(default)]
    group: Cow<'l, str>,
    #[serde(default)]
    account: Cow<'l, str>,
    #[serde(default)]
    project: Cow<'l, str>,
    #[serde(default)]
    job_name: Cow<'l, str>,
    submission_time: f64,
    start_time: f64,
    end_time: f64,
    #[serde(default)]
    failed: u64,
    #[serde(default)]
    exit_status: i64,
    slots: u64,
    /// The options with which the job was submitted.
    #[serde(default)]
    category: Cow<'l, str>,
    #[serde(default)]
    pe_taskid: Cow<'l, str>,
}

fn between_colons(line: &str) -> Option<Line<'_>> {
    const CATEGORY: usize = 39;
    let cells: Vec<&str> = line.split(':').collect();
    // The category may contain colons. Its end is found from the decimal number that follows it,
    // which is followed by the parallel task id.
    let is_decimal = |&at: &usize| cells[at].contains('.') && number(cells[at]).is_some();
    let past_category = (CATEGORY + 1..cells.len().saturating_sub(2)).find(is_decimal)?;
    let text = |at: usize| Cow::Borrowed(cells[at]);
    Some(Line {
        qname: text(0),
        hostname: text(1),
        group: text(2),
        owner: text(3),
        job_name: text(4),
        job_number: cells[5].parse().ok()?,
        account: text(6),
        submission_time: number(cells[8])?,
        start_time: number(cells[9])?,
        end_time: number(cells[10])?,
        failed: cells[11].parse().unwrap_or(0),
        exit_status: cells[12].parse().unwrap_or(0),
        project: text(31),
        slots: cells[34].parse().ok()?,
        task_number: cells[35].parse().unwrap_or(0),
        // Univa writes the byte 255 for a colon in a text.
        category: cells[CATEGORY..past_category]
            .join(":")
            .replace('\u{ff}', ":")
            .into(),
        pe_taskid: text(past_category + 1),
    })
}

/// Converts a timestamp to seconds. Univa writes milliseconds and version 9.0 writes microseconds.
/// Read as seconds, either would be later than the year 5000.
fn in_seconds(time: f64) -> f64 {
    match time {
        1e14.. => time / 1e6,
        1e11.. => time / 1e3,
        _ => time,
    }
}

pub(super) fn read(text: &str, record: &mut Record) -> Result<(), Omission> {
    let line = if text.starts_with('{') {
        serde_json::from_str(text).ok()
    } else {
        between_colons(text)
    };
    let line: Line = line.ok_or(DAMAGED)?;
    if !["", "NONE"].contains(&&*line.pe_taskid) {
        return Err(Omission::Skipped("job_step"));
    }
    // Soft requests are not binding, so they are ignored. They extend from `-soft` to the next
    // `-hard`.
    let words = line.category.split([' ', ',']).scan(true, |is_hard, word| {
        *is_hard = word == "-hard" || (*is_hard && word != "-soft");
        Some((*is_hard, word))
    });
    let requests = words.filter_map(|(is_hard, word)| word.split_once('=').filter(|_| is_hard));
    let requested = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| seconds(requests.clone().find(|(key, _)| key == name)?.1))
    };
    let gpus = requested(&["gpu", "gpus", "ngpus"]);
    let accounts = [(&*line.project, "NONE"), (&*line.account, "sge")];
    // According to sge_status(5), these failures happen before the job's script runs.
    let never_ran = matches!(line.failed, 1..=11 | 26..=29 | 31..=36 | 38);
    let entry = Entry {
        id: match line.task_number {
            0 => line.job_number.to_string(),
            task => format!("{}.{task}", line.job_number),
        },
        user: &line.owner,
        account: accounts
            .into_iter()
            .find(|(name, default)| !name.is_empty() && name != default)
            .unwrap_or_default()
            .0,
        group: &line.group,
        queue: &line.qname,
        hosts: [&*line.hostname]
            .into_iter()
            .filter(|&host| !never_ran && host != "UNKNOWN")
            .collect(),
        name: &line.job_name,
        exit_status: &line.exit_status.to_string(),
        submit: Some(in_seconds(line.submission_time)),
        start: (!never_ran).then(|| in_seconds(line.start_time)),
        end: Some(in_seconds(line.end_time)),
        limit: requested(&["h_rt", "s_rt"]),
        cpus: Some(line.slots),
        // A consumable resource counts once for each slot, unless the site has defined it
        // otherwise. Users round fractions up, such as 0.334 for three slots, so a small excess
        // does not count as another GPU.
        gpus: gpus.map(|each| (each * line.slots as f64 - 0.05).max(each.min(1.0)).ceil() as u64),
        gpus_as_written: gpus.map(|count| count.ceil() as u64),
        ..Entry::default()
    };
    entry.write(record);
    Ok(())
}
