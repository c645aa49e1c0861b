//! The times on one row, made to agree with each other.

use super::table::{Clock, Time};
use super::{Field, Row};
use crate::core::error::Result;
use crate::core::workload::time::{Millis, SECOND};

/// Times that are each rounded to a second can disagree by this much.
pub const ROUNDING: Millis = 2 * SECOND;

#[derive(Debug, Clone, Copy)]
pub struct JobTimes {
    /// When the job joined the queue.
    pub arrival: Option<Time>,
    pub start: Option<Millis>,
    pub end: Option<Millis>,
    /// The run time, where a column states it.
    pub elapsed: Option<Millis>,
    pub wait: Option<Millis>,
    /// A time lies in the hour that autumn repeats, and the others do not say in which.
    pub is_in_doubt: bool,
    /// Whether any time is a bare date and time of day, and whether any is an instant.
    pub clocks: [bool; 2],
}

impl JobTimes {
    #[inline(always)]
    pub fn read(row: &Row) -> Result<Self> {
        let mut times = [
            row.time(Field::Submit)?,
            row.time(Field::Eligible)?,
            row.time(Field::Start)?,
            row.time(Field::End)?,
        ];
        let (elapsed, wait) = (row.duration(Field::Runtime)?, row.duration(Field::Wait)?);
        let any = |test: fn(&Time) -> bool| times.iter().flatten().any(test);
        let clocks = [
            any(|time| time.clock == Clock::Wall),
            any(|time| time.is_instant()),
        ];
        let is_in_doubt = any(|time| time.repeat != 0) && !settle(&mut times, elapsed, wait);
        let [submit, eligible, start, end] = times;
        let (start, end) = (start.map(|time| time.at), end.map(|time| time.at));
        // Slurm moves Eligible when a job is requeued or updated, which may be after this start.
        let arrival = eligible
            .filter(|time| start.is_none_or(|start| time.at <= start))
            .or(submit)
            .or(eligible);
        let wait = wait.or_else(|| Some(start? - arrival?.at));
        Ok(Self {
            arrival,
            start,
            end,
            elapsed,
            wait,
            is_in_doubt,
            clocks,
        })
    }

    /// How much longer it took from start to end than the job ran.
    pub fn gap(&self) -> Option<Millis> {
        Some((self.end? - self.start?).saturating_sub(self.elapsed?))
    }
}

/// Puts each time of the repeated hour into the one of the two that fits best. False if others fit as well.
#[cold]
fn settle(times: &mut [Option<Time>; 4], elapsed: Option<Millis>, wait: Option<Millis>) -> bool {
    let written = times.map(|time| time.map(|time| time.at));
    let mut readings: Vec<[Option<Millis>; 4]> = (0..16)
        .map(|late| {
            std::array::from_fn(|at| times[at].map(|time| time.at + time.repeat * (late >> at & 1)))
        })
        .collect();
    readings.sort_unstable();
    readings.dedup();
    let misfit = |&[submit, eligible, start, end]: &[Option<Millis>; 4]| {
        let between = |from: Option<Millis>, until: Option<Millis>| Some(until? - from?);
        let steps = [
            (submit, eligible),
            (submit, start),
            (eligible, start),
            (submit, end),
            (start, end),
        ];
        let backwards = steps
            .into_iter()
            .filter(|&(from, until)| between(from, until).is_some_and(|time| time < 0));
        let stated = [
            between(start, end).zip(elapsed),
            between(submit, start).zip(wait),
        ];
        let untrue = stated
            .into_iter()
            .flatten()
            .filter(|(time, stated)| time.abs_diff(*stated) > ROUNDING as u64);
        // Most jobs are eligible as they are submitted.
        (
            backwards.count(),
            untrue.count(),
            written[0] == written[1] && submit != eligible,
        )
    };
    readings.sort_by_key(misfit);
    for (time, at) in times.iter_mut().zip(readings[0]) {
        *time = time.zip(at).map(|(time, at)| Time {
            at,
            repeat: 0,
            ..time
        });
    }
    readings
        .get(1)
        .is_none_or(|next| misfit(next) != misfit(&readings[0]))
}
