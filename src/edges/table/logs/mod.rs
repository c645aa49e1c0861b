//! Reads the logs of schedulers other than Slurm. `pbs`, `lsf` and `grid_engine` each convert a
//! line to the same columns, so the rest of the table reader treats the three alike. `batsim` loads
//! a whole workload file instead.

pub mod batsim;
mod grid_engine;
mod lsf;
mod pbs;

use std::collections::BTreeSet;

use super::settings::Format;
use super::split::{Omission, Record};
use crate::edges::value::{Scalar, Value};

pub const HEADERS: [&str; 18] = [
    "JobID",
    "User",
    "Account",
    "Queue",
    "JobName",
    "UserGroup",
    "ExitStatus",
    "Submit",
    "Eligible",
    "Start",
    "End",
    "ElapsedRaw",
    "Limit_s",
    "NCPUS",
    "NNodes",
    "GPUs",
    "GPUsAsWritten",
    "NodeList",
];

const OTHER_RECORD: Omission = Omission::Skipped("other_record");

/// One finished attempt of a job. Durations are in seconds, and timestamps are seconds since 1970.
#[derive(Default)]
struct Entry<'l> {
    id: String,
    user: &'l str,
    /// This is empty if the job has the scheduler's default account. The group is then used
    /// instead.
    account: &'l str,
    group: &'l str,
    queue: &'l str,
    name: &'l str,
    exit_status: &'l str,
    submit: Option<f64>,
    eligible: Option<f64>,
    start: Option<f64>,
    end: Option<f64>,
    elapsed: Option<f64>,
    limit: Option<f64>,
    cpus: Option<u64>,
    nodes: Option<u64>,
    gpus: Option<u64>,
    /// The number of GPUs as written in the request, for logs in which it may apply to each slot.
    gpus_as_written: Option<u64>,
    /// The hosts that the job ran on, as far as the log names them.
    hosts: BTreeSet<&'l str>,
}

impl Entry<'_> {
    fn write(self, record: &mut Record) {
        let account = if self.account.is_empty() {
            self.group
        } else {
            self.account
        };
        let texts = [
            &self.id,
            self.user,
            account,
            self.queue,
            self.name,
            self.group,
            self.exit_status,
        ];
        // All these logs write 0 for a time that is not set.
        let [submit, eligible, start, end, limit] =
            [self.submit, self.eligible, self.start, self.end, self.limit]
                .map(|time| time.filter(|&time| time > 0.0));
        let times = [submit, eligible, start, end, start.and(self.elapsed), limit]
            .map(|time| time.map(Scalar::Real));
        let counts = [
            self.cpus,
            self.nodes,
            self.gpus,
            self.gpus_as_written.or(self.gpus),
        ]
        .map(|count| count.map(|count| Scalar::Whole(count.min(1 << 62) as i64)));
        let numbers = times
            .into_iter()
            .chain(counts)
            .map(|number| number.map_or(Value::Text(""), Value::Scalar));
        texts
            .map(Value::Text)
            .into_iter()
            .chain(numbers)
            .for_each(|value| record.push_value(value));
        record.push(&Vec::from_iter(self.hosts).join(","));
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// From `[[HOURS:]MINUTES:]SECONDS`.
fn seconds(text: &str) -> Option<f64> {
    text.split(':').try_fold(0.0, |sum, part| {
        Some(sum * 60.0 + if part.is_empty() { 0.0 } else { number(part)? })
    })
}

/// Reads the lines of a log in order.
#[derive(Default)]
pub struct LogReader {
    pbs: pbs::Starts,
}

impl LogReader {
    /// Writes the line's job into `record`, which must be empty. If the line is not a job, sets the
    /// record's `omission` instead.
    pub fn read(&mut self, format: Format, line: &str, record: &mut Record) {
        let line = line.trim();
        let outcome = match format {
            _ if line.is_empty() || line.starts_with('#') => return,
            Format::Pbs => self.pbs.read(line, record),
            Format::Lsf => lsf::split(line)
                .and_then(|cells| lsf::read(&cells).map(|entry| entry.write(record))),
            Format::GridEngine => grid_engine::read(line, record),
            Format::Table
            | Format::Swf
            | Format::Sacct
            | Format::SlurmDatabase
            | Format::Batsim => Err(OTHER_RECORD),
        };
        if let Err(omission) = outcome {
            record.push("?");
            record.omission = Some(omission);
        }
    }
}

/// Detects the log format from a file's first lines. Two records are tried, because the first may
/// be truncated.
pub fn detect(lines: &[String]) -> Option<Format> {
    let fits = |format: Format, line: &str| {
        let mut record = Record::default();
        LogReader::default().read(format, line, &mut record);
        !matches!(record.omission, Some(Omission::Damaged(_)))
    };
    let records = lines
        .iter()
        .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    records
        .take(2)
        .find_map(|line| Format::LOGS.into_iter().find(|&format| fits(format, line)))
}
