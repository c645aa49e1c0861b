//! Fetches a long period of job history from `sacct`, in pieces that are small enough for Slurm's
//! database.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use rustc_hash::{FxHashMap, FxHashSet};

use super::command::ask_in_utc;
use super::dumps::date;
use crate::core::error::{Error, Result, quoted};
use crate::core::workload::time::{HOUR, Millis, WEEK};
use crate::edges::slurm::sacct::submit_line;
use crate::edges::slurm::sacct::submit_line::SubmitOptions;
use crate::edges::table::cell::is_slurm_state;

/// The columns to request. `State` is placed between the two free-text columns, so that a row can
/// still be split if either contains a `|`.
const FIELDS: &str = "JobID,JobIDRaw,User,Account,Partition,QOS,Submit,Eligible,Start,End,\
                      ElapsedRaw,Suspended,TimelimitRaw,NNodes,NCPUS,ReqTRES,AllocTRES,NodeList,\
                      Reservation,Constraints,State,JobName";
/// Older versions of Slurm lack some of these.
const OPTIONAL: [&str; 6] = [
    "JobIDRaw",
    "Suspended",
    "ReqTRES",
    "AllocTRES",
    "Reservation",
    "Constraints",
];

/// The columns that are fetched by separate `sacct` calls.
const EXTRA_FIELDS: [&str; 6] = [
    "Reason",
    submit_line::HEADERS[0],
    submit_line::HEADERS[1],
    submit_line::HEADERS[2],
    submit_line::HELD,
    "Licenses",
];

/// The cells of the extra columns, keyed by job id and submission time.
type Extras = FxHashMap<[String; 2], [String; 6]>;

pub struct JobDump {
    /// The header of the rows.
    pub fields: Vec<&'static str>,
    from: Millis,
    until: Millis,
    piece: Millis,
    /// Hashes of the jobs returned so far. A job that spans several pieces appears in each of them.
    seen: FxHashSet<u64>,
    hasher: RandomState,
    /// Whether to ask for each job's licences.
    pub wants_licences: bool,
    /// Warnings about data that is missing because `sacct` refused a call.
    pub warnings: BTreeSet<String>,
}

impl JobDump {
    pub fn new(from: Millis, until: Millis) -> Self {
        Self {
            fields: FIELDS.split(',').collect(),
            from,
            until,
            piece: WEEK,
            seen: FxHashSet::default(),
            hasher: RandomState::new(),
            wants_licences: false,
            warnings: BTreeSet::new(),
        }
    }

    /// Returns how much of the period has not been fetched yet.
    pub fn left(&self) -> Millis {
        self.until - self.from
    }

    /// Fetches the next piece, and returns its text and its end. Slurm's database refuses a period
    /// that is too long or has too many jobs, so a refused piece is halved and retried.
    fn ask(&mut self) -> Result<(String, Millis)> {
        loop {
            let end = (self.from + self.piece).min(self.until);
            let from = date(self.from);
            let until: String = if end == self.until {
                "now".into()
            } else {
                date(end)
            };
            let arguments = [
                "-a",
                "-X",
                "-D",
                "-P",
                "-S",
                &from,
                "-E",
                &until,
                "-o",
                &self.fields.join(","),
            ];
            let refusal = match ask_in_utc("sacct", &arguments)? {
                Ok(text) => return Ok((text, end)),
                Err(refusal) => refusal,
            };
            let is_unknown = |field: &&str| {
                OPTIONAL.contains(field) && refusal.said.contains(&format!("\"{field}\""))
            };
            match self.fields.iter().position(is_unknown) {
                Some(unknown) => _ = self.fields.remove(unknown),
                None if end - self.from > HOUR => {
                    self.piece = ((end - self.from) / 2 / HOUR).max(1) * HOUR
                }
                None => {
                    return Err(Error::Slurm(format!(
                        "sacct refuses even an hour, from {from} UTC, so nothing was written. It \
                         said: {}",
                        refusal.said
                    )));
                }
            }
        }
    }

    /// Fetches these columns for the jobs from `from` up to the start of the next piece. If `sacct`
    /// refuses, this returns no lines, and adds a warning with the consequence in `lacks`.
    fn ask_for_extra(&mut self, from: Millis, columns: &str, lacks: &str) -> String {
        let from = date(from);
        let until = date(self.from);
        let fields = format!("JobID,Submit,{columns}");
        let problem = match ask_in_utc(
            "sacct",
            &[
                "-a", "-X", "-D", "-P", "-S", &from, "-E", &until, "-o", &fields,
            ],
        ) {
            Ok(Ok(text)) => return text,
            Ok(Err(refusal)) => refusal.said,
            Err(error) => error.to_string(),
        };
        self.warnings.insert(format!(
            "sacct does not show {columns}, so {lacks}. It said: {problem}"
        ));
        String::new()
    }

    /// Fetches the extra columns. A submit line can contain secrets and line breaks, so it is
    /// fetched separately, and only its scheduling options leave this function. Slurm has the
    /// submit line from 21.08 on, and the licences from 23.02 on.
    fn extras(&mut self, from: Millis) -> Extras {
        let mut extras = Extras::default();
        let lacks = "dependencies will only be inferred, and each job has just the partition that it \
             ran in";
        for line in self.ask_for_extra(from, "Reason,SubmitLine", lacks).lines() {
            let [id, submit, reason, words] = *Vec::from_iter(line.splitn(4, '|')) else {
                continue;
            };
            let SubmitOptions {
                partitions,
                dependency,
                throttle,
                is_held,
            } = SubmitOptions::of(words);
            let reason = if reason.chars().all(|letter| letter.is_ascii_alphabetic()) {
                reason
            } else {
                ""
            };
            let cells = [
                reason,
                partitions,
                dependency,
                throttle,
                if is_held { "yes" } else { "" },
                "",
            ];
            extras.insert([id, submit].map(String::from), cells.map(String::from));
        }
        if self.wants_licences {
            let lacks = "only the licences that AccountingStorageTRES names will hold jobs back";
            for line in self.ask_for_extra(from, "Licenses", lacks).lines() {
                // A `|` separates alternative licences, and only the first is kept.
                if let [id, submit, licences, ..] = *Vec::from_iter(line.split('|')) {
                    extras.entry([id, submit].map(String::from)).or_default()[5] = licences.into();
                }
            }
        }
        extras
    }

    /// Returns the header for the rows of [`Self::next_piece_with_options`]. The free-text columns
    /// stay last.
    pub fn fields_with_options(&self) -> Vec<&'static str> {
        [&self.fields[..1], &EXTRA_FIELDS, &self.fields[1..]].concat()
    }

    pub fn next_piece_with_options(&mut self) -> Result<Vec<Vec<String>>> {
        let from = self.from;
        let mut rows = self.next_piece()?;
        let options = if rows.is_empty() {
            Extras::default()
        } else {
            self.extras(from)
        };
        let [submit, partition] = ["Submit", "Partition"].map(|name| {
            self.fields
                .iter()
                .position(|field| *field == name)
                .unwrap_or(0)
        });
        for row in &mut rows {
            let mut cells = options
                .get(&[row[0].clone(), row[submit].clone()])
                .cloned()
                .unwrap_or_default();
            // If the list lacks the job's partition, it may really be an argument of the job's
            // script, so drop it.
            if !cells[1].split(',').any(|name| name == row[partition]) {
                cells[1].clear();
            }
            row.splice(1..1, cells);
        }
        Ok(rows)
    }

    /// Returns the rows of the next piece that have not been returned before. Each has a cell for
    /// every field.
    pub fn next_piece(&mut self) -> Result<Vec<Vec<String>>> {
        let (text, end) = self.ask()?;
        self.from = end;
        let mut lines = text.lines().skip_while(|line| line.starts_with("JobID|"));
        let mut rows = Vec::<Vec<String>>::new();
        lines.try_for_each(|line| {
            match (
                self.cells(line),
                rows.last_mut().and_then(|row| row.last_mut()),
            ) {
                (Some(cells), _) => rows.push(cells),
                // This line continues the previous job's name, which contains a line break.
                (None, Some(name)) => name.extend([" ", &line.replace('|', " ")]),
                (None, None) => {
                    return Err(Error::Slurm(format!(
                        "sacct gave a line that is no job: {}",
                        quoted(line)
                    )));
                }
            }
            Ok(())
        })?;
        let at = |field| {
            self.fields
                .iter()
                .position(|name| *name == field)
                .unwrap_or(0)
        };
        let [id, submit, start, finish] = ["JobID", "Submit", "Start", "End"].map(at);
        let is_last = end == self.until;
        // An unfinished job also appears in the last piece, with more recent values, so it is taken
        // only from there.
        rows.retain(|row| {
            (is_last || row[finish].parse::<u64>().is_ok())
                && self
                    .seen
                    .insert(self.hasher.hash_one([&row[id], &row[submit], &row[start]]))
        });
        Ok(rows)
    }

    /// Splits a line into one cell for each field. Returns `None` if the line does not start a job.
    fn cells(&self, line: &str) -> Option<Vec<String>> {
        let (cells, state) = (Vec::from_iter(line.split('|')), self.fields.len() - 2);
        // The continuation of a job's name can have any number of cells, so the count proves
        // nothing.
        let submit = self.fields.iter().position(|field| *field == "Submit")?;
        let starts_with_digit = |at: usize| {
            cells
                .get(at)
                .is_some_and(|cell| cell.starts_with(|c: char| c.is_ascii_digit()))
        };
        if !starts_with_digit(0) || !starts_with_digit(submit) {
            return None;
        }
        let found = (state..cells.len().checked_sub(1)?).find(|&at| is_slurm_state(cells[at]));
        let found = found.or((cells.len() >= self.fields.len()).then_some(state))?;
        let fixed = cells[..state - 1].iter().map(|cell| cell.to_string());
        Some(
            fixed
                .chain([
                    cells[state - 1..found].join("|"),
                    cells[found].into(),
                    cells[found + 1..].join(" "),
                ])
                .collect(),
        )
    }
}
