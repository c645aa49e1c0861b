//! A long period of `sacct`, asked for in pieces.

use std::hash::{BuildHasher, RandomState};

use rustc_hash::{FxHashMap, FxHashSet};

use super::command::ask_in_utc;
use super::dumps::date;
use crate::core::error::{Error, Result, quoted};
use crate::core::workload::time::{HOUR, Millis, WEEK};
use crate::edges::slurm::sacct::submit_line;
use crate::edges::slurm::sacct::submit_line::SubmitOptions;
use crate::edges::table::cell::is_slurm_state;

/// The state stands between the two that hold what users typed, so that a `|` in either does no
/// harm.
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

/// The cells of [`JobDump::options`] by a job's id and its time of submission.
type Options = FxHashMap<[String; 2], [String; 4]>;

pub struct JobDump {
    /// The header of the rows.
    pub fields: Vec<&'static str>,
    from: Millis,
    until: Millis,
    piece: Millis,
    /// The jobs given out so far. One that spans pieces is in each of them.
    seen: FxHashSet<u64>,
    hasher: RandomState,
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
        }
    }

    /// How much of the period is still to come.
    pub fn left(&self) -> Millis {
        self.until - self.from
    }

    /// Slurm's database refuses a period that is too long or has too many jobs, so a refused piece
    /// is halved.
    fn ask(&mut self) -> Result<(String, Millis)> {
        loop {
            let end = (self.from + self.piece).min(self.until);
            let (from, until) = (
                date(self.from),
                if end == self.until {
                    "now".into()
                } else {
                    date(end)
                },
            );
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

    /// The reason and the scheduling options of each job of a period. A submit line can hold
    /// secrets and line breaks, so it has a call of its own and goes no further than this. Slurm
    /// has it from 21.08.
    fn options(from: Millis, until: Millis) -> Options {
        let arguments = [
            "-a",
            "-X",
            "-D",
            "-P",
            "-S",
            &date(from),
            "-E",
            &date(until),
            "-o",
            "JobID,Submit,Reason,SubmitLine",
        ];
        let text = ask_in_utc("sacct", &arguments)
            .ok()
            .and_then(|answer| answer.ok())
            .unwrap_or_default();
        let of_line = |line: &str| {
            let [id, submit, reason, words] = *Vec::from_iter(line.splitn(4, '|')) else {
                return None;
            };
            let SubmitOptions {
                partitions,
                dependency,
                throttle,
                is_held,
            } = SubmitOptions::of(words);
            let reason = match reason {
                "" | "None" if is_held => "BeginTime",
                _ if reason.chars().all(|letter| letter.is_ascii_alphabetic()) => reason,
                _ => "",
            };
            Some((
                [id, submit].map(String::from),
                [reason, partitions, dependency, throttle].map(String::from),
            ))
        };
        text.lines().filter_map(of_line).collect()
    }

    /// The header of the rows of [`Self::next_piece_with_options`]. The cells that users typed stay
    /// last.
    pub fn fields_with_options(&self) -> Vec<&'static str> {
        [
            &self.fields[..1],
            &["Reason"],
            &submit_line::HEADERS,
            &self.fields[1..],
        ]
        .concat()
    }

    pub fn next_piece_with_options(&mut self) -> Result<Vec<Vec<String>>> {
        let from = self.from;
        let mut rows = self.next_piece()?;
        let options = if rows.is_empty() {
            Options::default()
        } else {
            Self::options(from, self.from)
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
            // A value that lacks the job's own partition may be an argument of its script.
            if !cells[1].split(',').any(|name| name == row[partition]) {
                cells[1].clear();
            }
            row.splice(1..1, cells);
        }
        Ok(rows)
    }

    /// The rows of the next piece that are new, each with a cell for every field.
    pub fn next_piece(&mut self) -> Result<Vec<Vec<String>>> {
        let (text, end) = self.ask()?;
        self.from = end;
        let (mut lines, mut rows) = (
            text.lines().skip_while(|line| line.starts_with("JobID|")),
            Vec::<Vec<String>>::new(),
        );
        lines.try_for_each(|line| {
            match (
                self.cells(line),
                rows.last_mut().and_then(|row| row.last_mut()),
            ) {
                (Some(cells), _) => rows.push(cells),
                // A line break in the name before.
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
                .position(|own| *own == field)
                .unwrap_or(0)
        };
        let ([id, submit, start, finish], is_last) = (
            ["JobID", "Submit", "Start", "End"].map(at),
            end == self.until,
        );
        // A job that is not over is in the last piece too, as it is by then.
        rows.retain(|row| {
            (is_last || row[finish].parse::<u64>().is_ok())
                && self
                    .seen
                    .insert(self.hasher.hash_one([&row[id], &row[submit], &row[start]]))
        });
        Ok(rows)
    }

    fn cells(&self, line: &str) -> Option<Vec<String>> {
        let (cells, state) = (Vec::from_iter(line.split('|')), self.fields.len() - 2);
        // The second line of a job's name can have any number of cells.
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
