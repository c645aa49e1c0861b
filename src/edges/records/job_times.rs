//! Reads the timestamps and durations on one row of a trace, and makes them consistent with each
//! other.

use super::job_state::JobState;
use crate::core::error::Result;
use crate::core::workload::time::{Millis, SECOND};
use crate::edges::table::settings::Format;
use crate::edges::table::{Clock, Field, Row, SLURM_UNSET, Time};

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
    /// Whether a time lies in the hour that repeats when summer time ends, and the other times do
    /// not show which occurrence is meant.
    pub is_ambiguous: bool,
    /// Whether any time is a local time without a zone, and whether any is an instant.
    pub clocks: [bool; 2],
}

impl JobTimes {
    #[inline(always)]
    pub fn read(row: &Row, format: Format) -> Result<Self> {
        let mut times = [
            row.time(Field::Submit)?,
            row.time(Field::Eligible)?,
            row.time(Field::Start)?,
            row.time(Field::End)?,
        ];
        if format == Format::SlurmDatabase {
            // For an event that has not happened, the database stores 0 or one of Slurm's two
            // special maximum values.
            times = times.map(|time| {
                time.filter(|time| time.at != 0 && !SLURM_UNSET.contains(&(time.at / SECOND)))
            });
        }
        let (elapsed, wait) = (row.duration(Field::Runtime)?, row.duration(Field::Wait)?);
        let any = |test: fn(&Time) -> bool| times.iter().flatten().any(test);
        let clocks = [
            any(|time| time.clock == Clock::Wall),
            any(|time| time.is_instant()),
        ];
        let is_ambiguous =
            any(|time| time.repeat != 0) && !resolve_repeated_hour(&mut times, elapsed, wait);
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
            is_ambiguous,
            clocks,
        })
    }

    /// Applies two corrections that hold for every scheduler's record.
    ///
    /// A job that left the queue without running has no start, even if its record gives a start
    /// equal to its end. A job's run time is also never longer than the time from its start to its
    /// end, whatever the scheduler charges for.
    pub fn reconcile(&mut self, state: JobState, has_zone: bool) {
        let took_no_time = self.start == self.end && self.elapsed.unwrap_or(0) == 0;
        if state == JobState::Revoked || (state == JobState::Withdrawn && took_no_time) {
            self.end = self.start.or(self.end);
            (self.start, self.wait, self.elapsed) = (None, None, self.elapsed.map(|_| 0));
        }
        // Without a zone, the time between two dates can be an hour too short.
        let is_span_exact = has_zone || !self.clocks[0];
        if let (Some(start), Some(end), Some(gap)) = (self.start, self.end, self.gap())
            && is_span_exact
            && gap < -ROUNDING
            && end > start
        {
            self.elapsed = Some(end - start);
        }
    }

    /// Returns the time from start to end minus the run time.
    pub fn gap(&self) -> Option<Millis> {
        Some((self.end? - self.start?).saturating_sub(self.elapsed?))
    }
}

/// Assigns each time in the repeated hour to its first or second occurrence, choosing the
/// combination that fits the row best. Returns false if another combination fits equally well.
#[cold]
fn resolve_repeated_hour(
    times: &mut [Option<Time>; 4],
    elapsed: Option<Millis>,
    wait: Option<Millis>,
) -> bool {
    let written = times.map(|time| time.map(|time| time.at));
    // Each bit of `late` selects the second occurrence for one of the four times.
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
        let contradicted = stated
            .into_iter()
            .flatten()
            .filter(|(time, stated)| time.abs_diff(*stated) > ROUNDING as u64);
        // The last criterion breaks ties: most jobs become eligible when they are submitted.
        (
            backwards.count(),
            contradicted.count(),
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
