//! Checks the unit of each column of durations against the rest of its file.
//!
//! A run time or a wait must agree with the timestamps on its row, and most work must fit within
//! its time limit. If a column states no unit and the file shows that it is not in seconds,
//! `read_trace` reads the file again with the right unit. Any other contradiction is an error.

use crate::core::error::{Error, Result, quoted};
use crate::core::workload::NO_LIMIT;
use crate::core::workload::time::{DAY, HOUR, MINUTE, Millis, SECOND};
use crate::edges::records::job_rows::JobRow;
use crate::edges::records::job_times::ROUNDING;
use crate::edges::table::cell::number;
use crate::edges::table::settings::Format;
use crate::edges::table::{Field, Row, Table};

/// Each unit's symbol, its length in milliseconds, and its name in messages.
const UNITS: [(&str, f64, &str); 7] = [
    ("s", SECOND as f64, "seconds"),
    ("m", MINUTE as f64, "minutes"),
    ("h", HOUR as f64, "hours"),
    ("d", DAY as f64, "days"),
    ("ms", 1.0, "milliseconds"),
    ("us", 1e-3, "microseconds"),
    ("ns", 1e-6, "nanoseconds"),
];
/// The position of minutes in `UNITS`.
const MINUTES: usize = 1;

/// Schedulers take a few minutes to end a job at its limit.
pub const GRACE: Millis = 5 * MINUTE;

/// A column of durations, and the unit in which its bare numbers were read, in milliseconds.
#[derive(Clone, Copy)]
struct Scale {
    field: Field,
    column: usize,
    unit: f64,
}

impl Scale {
    fn of(table: &Table, field: Field) -> Option<Self> {
        let column = table.columns.get(field)?;
        // All other formats define the units of their columns.
        let has_free_units = matches!(
            table.format(),
            Format::Table | Format::Sacct | Format::SlurmDatabase
        );
        has_free_units.then(|| Self {
            field,
            column: column.index,
            unit: column.unit.unwrap_or(SECOND as f64),
        })
    }

    fn is_bare_on(self, row: &Row) -> bool {
        let text = row.cell(self.column);
        number::whole(text).is_some() || (!text.contains(':') && row.number_at(self.column).is_ok())
    }
}

/// Counts how often a duration agrees with the time between two timestamps, under each possible
/// unit.
#[derive(Default)]
struct Agreement {
    rows: usize,
    as_read: usize,
    /// The number of rows in which the duration is far longer than the timestamps allow. A shorter
    /// duration can be legitimate, for example after a suspension.
    too_long: usize,
    in_unit: [usize; UNITS.len()],
}

impl Agreement {
    fn observe(&mut self, scale: Scale, duration: Millis, between: Millis) {
        // Rounding distorts short times too much for them to reveal the unit.
        if duration <= 0 || between < 2 * MINUTE {
            return;
        }
        let count = duration as f64 / scale.unit;
        let agrees = |unit: f64| {
            let slack = unit.min(MINUTE as f64) + ROUNDING as f64 + 0.05 * between as f64;
            usize::from((count * unit - between as f64).abs() <= slack)
        };
        self.rows += 1;
        self.too_long += usize::from(duration > 2 * between);
        self.as_read += agrees(scale.unit);
        self.in_unit
            .iter_mut()
            .zip(UNITS)
            .for_each(|(rows, (_, unit, _))| *rows += agrees(unit));
    }

    fn is_confirmed(&self) -> bool {
        2 * self.as_read > self.rows
    }

    /// If most rows disagree in the unit that was used, returns the position in `UNITS` of a unit
    /// in which most rows agree.
    fn other_unit(&self) -> Option<usize> {
        let agrees_mostly = |&unit: &usize| 2 * self.in_unit[unit] > self.rows;
        (0..UNITS.len())
            .find(agrees_mostly)
            .filter(|_| self.rows > 1 && !self.is_confirmed())
    }
}

/// Counts the jobs and the work that exceed their time limits or estimates.
#[derive(Default)]
struct Overruns {
    jobs: usize,
    overrunning: usize,
    /// The jobs that ran for far longer than any scheduler would let them.
    far_beyond: usize,
    /// The jobs that would still overrun if the numbers were minutes.
    overrunning_minutes: usize,
    work: f64,
    work_beyond: f64,
}

impl Overruns {
    fn observe(&mut self, scale: Scale, job: &JobRow, allowed: Millis) {
        let tokens = f64::from(job.request.tokens.max(1));
        let in_minutes = allowed as f64 / scale.unit * MINUTE as f64;
        self.jobs += 1;
        self.far_beyond += usize::from(job.runtime - GRACE > allowed.saturating_mul(2));
        self.overrunning += usize::from(job.runtime > allowed);
        self.overrunning_minutes += usize::from((job.runtime - GRACE) as f64 > in_minutes);
        self.work += tokens * job.runtime as f64;
        self.work_beyond += tokens * (job.runtime - allowed).max(0) as f64;
    }

    /// Whether so many jobs exceed their limits that the unit is suspect, even if the right unit is
    /// not obvious.
    fn is_suspicious(&self) -> bool {
        const MANY: usize = 10;
        let do_most_overrun = self.overrunning >= MANY && 2 * self.overrunning > self.jobs;
        do_most_overrun || (self.far_beyond >= MANY && self.work_beyond > 0.1 * self.work)
    }

    fn fits_minutes(&self) -> bool {
        50 * self.overrunning_minutes <= self.jobs
    }
}

/// The evidence about units that the rows of one file provide.
pub struct UnitEvidence {
    runtime: Option<(Scale, Agreement)>,
    wait: Option<(Scale, Agreement)>,
    limit: Option<(Scale, Overruns)>,
    estimate: Option<(Scale, Overruns)>,
}

/// A unit that was inferred for a column that states none.
#[derive(Debug, Clone)]
pub struct InferredUnit {
    pub field: Field,
    pub symbol: &'static str,

    /// A sentence that gives the evidence.
    pub note: String,
}

impl UnitEvidence {
    pub fn new(table: &Table) -> Self {
        let has_timestamps = |others: [Field; 2]| others.into_iter().all(|field| table.has(field));
        let against = |field, others| {
            Scale::of(table, field)
                .filter(|_| has_timestamps(others))
                .map(|scale| (scale, Agreement::default()))
        };
        let overruns = |field| Scale::of(table, field).map(|scale| (scale, Overruns::default()));
        Self {
            runtime: against(Field::Runtime, [Field::Start, Field::End]),
            wait: against(Field::Wait, [Field::Submit, Field::Start]),
            limit: overruns(Field::Limit),
            estimate: overruns(Field::Estimate),
        }
    }

    pub fn observe(&mut self, row: &Row, job: &JobRow) {
        let (times, request) = (&job.times, &job.request);
        if job.unfinished.is_some() {
            return;
        }
        let spans = [
            (&mut self.runtime, times.elapsed, times.start.zip(times.end)),
            (
                &mut self.wait,
                times.wait,
                Some(request.submit).zip(times.start),
            ),
        ];
        for (evidence, duration, ends) in spans {
            if let (Some((scale, agreement)), Some(duration), Some((from, until))) =
                (evidence, duration, ends)
                && scale.is_bare_on(row)
            {
                agreement.observe(*scale, duration, until - from);
            }
        }
        for (evidence, allowed) in [
            (&mut self.limit, request.limit),
            (&mut self.estimate, request.estimate),
        ] {
            if let Some((scale, overruns)) = evidence
                && ![0, NO_LIMIT].contains(&allowed)
                && scale.is_bare_on(row)
            {
                overruns.observe(*scale, job, allowed);
            }
        }
    }

    /// Whether the field has bare numbers whose unit is neither stated nor confirmed by other
    /// columns.
    pub fn is_assumed(&self, table: &Table, field: Field) -> bool {
        let has_bare_numbers = |evidence: &Option<(Scale, Overruns)>| {
            evidence
                .as_ref()
                .is_some_and(|(_, overruns)| overruns.jobs > 0)
        };
        let is_unstated = table
            .columns
            .get(field)
            .is_some_and(|column| column.unit.is_none());
        is_unstated
            && match field {
                Field::Limit => has_bare_numbers(&self.limit),
                Field::Estimate => has_bare_numbers(&self.estimate),
                _ if self
                    .runtime
                    .as_ref()
                    .is_some_and(|(_, agreement)| agreement.is_confirmed()) =>
                {
                    false
                }
                _ => Scale::of(table, field).is_some_and(|scale| {
                    let mut is_bare = false;
                    table.any_row(|row| {
                        is_bare = scale.is_bare_on(row);
                        !row.text(field).is_empty()
                    });
                    is_bare
                }),
            }
    }

    /// Returns the unit with which the file must be read again, if any. `is_dated` says whether the
    /// timestamps are calendar dates rather than plain counts.
    pub fn correction(&self, table: &Table, is_dated: bool) -> Result<Option<InferredUnit>> {
        let header = |field| quoted(table.header_of(field).unwrap_or_default());
        let is_unstated = |field| {
            table
                .columns
                .get(field)
                .is_some_and(|column| column.unit.is_none())
        };
        let inferred = |field, unit: usize, evidence: &str| {
            let (symbol, _, name) = UNITS[unit];
            let note = format!(
                "its column {} is read as {name}, since {evidence}.",
                header(field)
            );
            Ok(Some(InferredUnit {
                field,
                symbol,
                note,
            }))
        };
        let refused = |field: Field, problem: String| {
            Err(Error::at(table.file(), None, Some(header(field)), problem))
        };

        for (scale, agreement) in [&self.runtime, &self.wait].into_iter().flatten() {
            let (field, name) = (scale.field, scale.field.name());
            let Some(unit) = agreement.other_unit() else {
                if agreement.rows > 1 && 2 * agreement.too_long > agreement.rows {
                    let problem = format!(
                        "on most rows this is far longer than the timestamps allow, in any unit; \
                         correct the column, or leave it out with --column {name}="
                    );
                    return refused(field, problem);
                }
                continue;
            };
            if is_unstated(field) && (is_dated || !is_unstated(Field::Start)) {
                return inferred(field, unit, "that agrees with the timestamps");
            }
            let (symbol, _, unit) = UNITS[unit];
            return refused(
                field,
                format!(
                    "these numbers only agree with the timestamps if they are {unit}; pass --unit \
                     {name}={symbol}, or give the unit of the timestamps with --unit submit=UNIT"
                ),
            );
        }

        // If limits in minutes are read as seconds, each job gets a sixtieth of the time that it
        // requested. Estimates can really be far too short, so their threshold is higher.
        for (evidence, most_beyond) in [(&self.limit, 2.0 / 3.0), (&self.estimate, 0.9)] {
            let Some((scale, overruns)) = evidence else {
                continue;
            };
            let (field, name) = (scale.field, scale.field.name());
            let share = overruns.work_beyond / overruns.work;
            let fewest_jobs = if is_unstated(field) { 2 } else { 10 };
            // The unit in a header can be wrong, unless Slurm wrote the header.
            let is_only_labelled = table.format() == Format::Table && !table.has_given_unit(field);
            let is_checked = is_unstated(field) || (field == Field::Limit && is_only_labelled);
            if !is_checked || overruns.overrunning < fewest_jobs || share <= most_beyond {
                if field == Field::Limit && is_unstated(field) && overruns.is_suspicious() {
                    let problem = format!(
                        "if these limits are seconds, {} jobs ran past them; pass --unit {name}=m \
                         if they are minutes, or --unit {name}=s if they really are seconds",
                        overruns.overrunning
                    );
                    return refused(field, problem);
                }
                continue;
            }
            let evidence = format!(
                "{:.0}% of the work would lie beyond the {name}s",
                100.0 * share
            );
            if field == Field::Limit && is_unstated(field) && overruns.fits_minutes() {
                return inferred(field, MINUTES, &format!("in seconds {evidence}"));
            }
            let likely = if overruns.fits_minutes() && scale.unit < MINUTE as f64 {
                "m"
            } else {
                "h"
            };
            return refused(
                field,
                format!(
                    "{evidence}, so these numbers or the run times are in another unit; pass \
                     --unit {name}={likely}, or whichever unit they are really in"
                ),
            );
        }
        Ok(None)
    }
}
