//! Recognises logs in the Standard Workload Format (SWF), and reads the facts in their header
//! comments, such as the capacity and the time zone.

use jiff::tz::{Offset, TimeZone};

use super::cell::number;
use crate::core::workload::time::{Millis, SECOND};

/// The 18 fields of SWF, under names that the table reader maps like any other header.
pub const HEADERS: [&str; 18] = [
    "job_number",
    "submit_time",
    "wait_time",
    "run_time",
    "allocated_processors",
    "average_cpu_time",
    "used_memory",
    "processors_req",
    "requested_time",
    "requested_memory",
    "status",
    "user",
    "group",
    "application",
    "queue",
    "partition",
    "preceding_job",
    "think_time",
];

/// This column is used if the number of requested processors is unknown.
pub const ALLOCATED_PROCESSORS: usize = 4;

pub const STATUS: usize = 10;

/// Whether a row with this status is a partial record of a job that was swapped out.
#[inline]
pub fn is_part(status: &str) -> bool {
    matches!(status, "2" | "3" | "4")
}

pub fn is_log(lines: &[String]) -> bool {
    let mut rows = lines
        .iter()
        .map(|line| line.trim())
        .filter(|line| !line.is_empty() && !line.starts_with([';', '#']))
        .peekable();
    let has_header = lines.iter().any(|line| {
        line.starts_with(';') && (line.contains("MaxProcs") || line.contains("MaxNodes"))
    });
    let is_row = |line: &str| {
        line.split_whitespace()
            .take_while(|word| word.parse::<f64>().is_ok())
            .count()
            >= HEADERS.len()
    };
    has_header || rows.peek().is_some_and(|first| is_row(first))
}

fn values<'p>(preamble: &'p [String], key: &str) -> impl Iterator<Item = &'p str> {
    let pairs = preamble.iter().filter_map(|note| note.split_once(':'));
    pairs
        .filter(move |(name, _)| name.trim().eq_ignore_ascii_case(key))
        .map(|(_, value)| value.trim())
}

fn first_number(preamble: &[String], key: &str) -> Option<i64> {
    number::whole(
        values(preamble, key)
            .next()?
            .split([' ', '\t', '('])
            .next()?,
    )
}

pub fn capacity(preamble: &[String]) -> Option<u64> {
    ["MaxProcs", "MaxNodes"]
        .into_iter()
        .find_map(|key| first_number(preamble, key).filter(|&count| count > 0))
        .map(|count| count as u64)
}

/// Time 0 of the log, in milliseconds since 1970.
pub fn start_time(preamble: &[String]) -> Option<Millis> {
    let seconds = first_number(preamble, "UnixStartTime")?;
    (0..1 << 33).contains(&seconds).then(|| seconds * SECOND)
}

/// Returns the log's time zone, by name if possible and otherwise by offset.
pub fn zone(preamble: &[String]) -> Option<TimeZone> {
    let offset = || {
        let seconds = values(preamble, "TimeZone")
            .next()?
            .split_whitespace()
            .next()?
            .parse()
            .ok()?;
        Offset::from_seconds(seconds).ok().map(TimeZone::fixed)
    };
    values(preamble, "TimeZoneString")
        .find_map(|name| TimeZone::get(name).ok())
        .or_else(offset)
}

/// Whether the site let jobs run past their requested time, which is then only an estimate.
pub fn allows_overuse(preamble: &[String]) -> bool {
    values(preamble, "AllowOveruse").any(|value| super::cell::boolean(value) == Some(true))
}

/// Returns the number of the queue that the log's header calls `name`, or `name` itself if there is
/// no such queue.
pub fn queue_number<'a>(preamble: &'a [String], name: &'a str) -> &'a str {
    let mut queues =
        values(preamble, "Queue").filter_map(|queue| queue.split_once(char::is_whitespace));
    let named = queues.find(|(_, known)| {
        number::whole(name).is_none() && known.trim().eq_ignore_ascii_case(name)
    });
    named.map_or(name, |(number, _)| number)
}
