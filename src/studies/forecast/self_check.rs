//! Repeats the forecast at past moments of the same record, and compares it with what really
//! happened. If the predicted ranges held too few or too many of the real starts, the current
//! forecast is corrected.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::correction::{Check, Correction, Predictions, log_of, wait_of};
use super::present::{Present, Record};
use super::similar::PastWaits;
use super::simulator::{HORIZON, Simulator};
use super::starts::{DRAWS, EFFORT, Percentiles, Simulated, simulate};
use crate::core::error::Result;
use crate::core::policy::Policy;
use crate::core::progress::Stage;
use crate::core::stats::{mean, percentile};
use crate::core::workload::Request;
use crate::core::workload::time::{DAY, Millis};

/// The moments are spread evenly over at most this much of the past.
const RECENT: Millis = 28 * DAY;
/// This must be a power of two, because the moments are visited in bit-reversed order.
const MOMENTS: usize = 32;
/// With fewer moments at which jobs waited, or fewer starts after them, nothing is corrected.
const FEWEST_MOMENTS: usize = 4;
const FEWEST_STARTS: usize = 30;
/// If the share of past starts that fell within the predicted range is in this interval, no
/// correction is needed.
const SOUND_SHARES: RangeInclusive<f64> = 0.7..=0.9;
/// The cost of setting up a moment, per job of the record, in the scheduler's units of effort.
const EFFORT_FOR_A_JOB: u64 = 20;

/// How close a set of forecasts came to the real starts.
#[derive(Clone, Copy, Serialize)]
pub struct Accuracy {
    pub share_in_range: f64,
    /// The median over all jobs of the factor by which the median forecast and the real wait
    /// differ.
    pub median_error_factor: f64,
}

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum SelfCheck {
    TooFewWaits,
    /// Simulating several more moments would take too long.
    TooLarge,
    /// The simulation alone was accurate at the past moments, so it is not corrected.
    Holds {
        moments: usize,
        simulated: Accuracy,
    },
    Corrected {
        moments: usize,
        /// The share of the forecast that comes from the waits of similar jobs.
        share_of_similar: f64,
        /// Both accuracies are measured on the later half of the moments. For this measurement, the
        /// correction is fitted to the earlier half only.
        simulated: Option<Accuracy>,
        corrected: Option<Accuracy>,
    },
}

/// Converts the simulated starts of one moment into predictions of logarithmic waits, and converts
/// corrected waits back into starts.
struct Scale<'s> {
    simulator: &'s Simulator<'s>,
    past_waits: PastWaits,
}

impl<'s> Scale<'s> {
    fn of(simulator: &'s Simulator<'s>) -> Self {
        Self {
            simulator,
            past_waits: PastWaits::of(simulator.present),
        }
    }

    /// Returns the time from which the job's wait is counted, and the predictions of that wait. A
    /// wait imposed by a begin time or a reservation is certain, so counting starts when it ends.
    /// The result is `None` for a job that the simulation does not expect to start.
    fn predictions(
        &self,
        job: &Request,
        [low, median, high]: Percentiles,
    ) -> Option<(Millis, Predictions)> {
        let (low, median) = (low?, median?);
        let wait_from = self
            .simulator
            .first_allowed(job, job.submit.max(self.simulator.present.now))
            .min(low);
        // A range with no upper end is assumed to reach as far above the median as it reaches
        // below.
        let [low, median] = [low, median].map(|time| log_of(time - wait_from));
        let simulated = [
            low,
            median,
            high.map_or(2.0 * median - low, |time| log_of(time - wait_from)),
        ];
        let similar = self
            .past_waits
            .left_after(job, (self.simulator.present.now - job.submit).max(0))
            .map(log_of);
        Some((wait_from, Predictions { simulated, similar }))
    }

    fn corrected(
        &self,
        job: &Request,
        starts: Percentiles,
        correction: &Correction,
    ) -> Percentiles {
        let Some((wait_from, predictions)) = self.predictions(job, starts) else {
            return starts;
        };
        let latest = starts.into_iter().flatten().max().unwrap_or(wait_from);
        let times = correction.apply(&predictions).map(|log| {
            let time = wait_from + Some(wait_of(log)).filter(|&wait| wait < HORIZON)?;
            Some(
                self.simulator
                    .first_allowed(job, time)
                    .min(time.max(latest)),
            )
        });
        [0, 1, 2].map(|at| starts[at].and(times[at]))
    }
}

pub struct Checker<'c> {
    pub record: Record<'c>,
    pub policy: &'c Policy,
    pub seed: u64,
}

impl Checker<'_> {
    /// Checks the forecast at past moments and, if needed, corrects the `simulated` starts of these
    /// `jobs`.
    pub fn correct(
        &self,
        simulator: &Simulator,
        jobs: &[&Request],
        simulated: &mut Simulated,
    ) -> Result<SelfCheck> {
        let effort_of_a_moment =
            simulated.effort / simulated.draws * DRAWS.start() + self.effort_of_setting_up();
        if effort_of_a_moment * FEWEST_MOMENTS as u64 > EFFORT {
            return Ok(SelfCheck::TooLarge);
        }
        let (moments, is_cut_short) = self.check_moments(simulator.present.known_from)?;
        // A job that waited through several moments still gives only one start.
        let started = moments.iter().flatten().filter(|check| check.has_started);
        let starts = FxHashSet::from_iter(started.map(|check| check.job)).len();
        let of_simulation = |moments| accuracy(moments, |predictions| predictions.simulated);
        let is_enough = moments.len() >= FEWEST_MOMENTS && starts >= FEWEST_STARTS;
        let Some(overall) = of_simulation(&moments).filter(|_| is_enough) else {
            return Ok(if is_cut_short {
                SelfCheck::TooLarge
            } else {
                SelfCheck::TooFewWaits
            });
        };
        if SOUND_SHARES.contains(&overall.share_in_range) {
            return Ok(SelfCheck::Holds {
                moments: moments.len(),
                simulated: overall,
            });
        }

        let (correction, scale) = (Correction::fit(&moments), Scale::of(simulator));
        let (earlier, later) = moments.split_at(moments.len() / 2);
        let earlier_correction = Correction::fit(earlier);
        for (job, starts) in jobs.iter().zip(&mut simulated.starts) {
            *starts = scale.corrected(job, *starts, &correction);
        }
        Ok(SelfCheck::Corrected {
            moments: moments.len(),
            share_of_similar: correction.share_of_similar,
            simulated: of_simulation(later),
            corrected: accuracy(later, |predictions| earlier_correction.apply(predictions)),
        })
    }

    fn effort_of_setting_up(&self) -> u64 {
        EFFORT_FOR_A_JOB * self.record.trace.requests.len() as u64
    }

    /// Returns the checks of each moment at which jobs waited, in order of time, and whether the
    /// effort budget ran out.
    fn check_moments(&self, known_from: Millis) -> Result<(Vec<Vec<Check>>, bool)> {
        let Record { trace, now, .. } = self.record;
        let first_submission = trace.requests.first().map_or(now, |job| job.submit);
        // The first quarter of a record gives too little to learn run times from.
        let length = ((now - known_from.max(first_submission)) * 3 / 4).min(RECENT);
        let stage = Stage::of_shares("Checking past forecasts");
        let (mut moments, mut effort) = (Vec::new(), 0);
        for number in (0..MOMENTS).take_while(|_| length >= MOMENTS as Millis) {
            if effort > EFFORT {
                break;
            }
            stage.set_share((effort as f64 / EFFORT as f64).max(number as f64 / MOMENTS as f64));
            // In bit-reversed order, the moments visited so far are always spread evenly over the
            // past.
            let place = number.reverse_bits() >> (usize::BITS - MOMENTS.ilog2());
            let time = now - length * (place as Millis + 1) / MOMENTS as Millis;
            let (checks, spent) = self.check_at(time)?;
            moments.extend((!checks.is_empty()).then_some((time, checks)));
            effort += spent;
        }
        moments.sort_by_key(|&(time, _)| time);
        Ok((
            moments.into_iter().map(|(_, checks)| checks).collect(),
            effort > EFFORT,
        ))
    }

    /// Forecasts the jobs that were pending at `time`. Returns their checks and the effort that
    /// this took.
    fn check_at(&self, time: Millis) -> Result<(Vec<Check>, u64)> {
        let (record, trace) = (self.record, self.record.trace);
        // `Present::of` lists its pending jobs in this same order.
        let jobs =
            Vec::from_iter((0..trace.requests.len()).filter(|&job| record.is_pending(job, time)));
        if jobs.is_empty() {
            return Ok((Vec::new(), 0));
        }
        let mut past = Present::of(record, time);
        past.settle();
        let simulator = Simulator::new(
            &past,
            FxHashMap::default(),
            self.policy,
            &trace.recorded_nodes,
        )?;
        let simulated = simulate(
            &simulator,
            &past.pending,
            &Vec::from_iter(0..jobs.len()),
            self.seed,
            Some(*DRAWS.start()),
        )?;
        let (scale, mut jobs_of_user) = (Scale::of(&simulator), FxHashMap::<u32, f64>::default());
        past.pending
            .iter()
            .for_each(|job| *jobs_of_user.entry(job.user).or_default() += 1.0);
        let check = |((job, request), starts): ((usize, &Request), Percentiles)| {
            let (wait_from, predictions) = scale.predictions(request, starts)?;
            let (end, has_started) = record.end_of_wait(job)?;
            Some(Check {
                job,
                predictions,
                wait: log_of(end.min(record.now) - wait_from),
                has_started,
                weight: 1.0 / jobs_of_user[&request.user].sqrt(),
            })
        };
        let checks = jobs
            .into_iter()
            .zip(&past.pending)
            .zip(simulated.starts)
            .filter_map(check);
        Ok((
            checks.collect(),
            simulated.effort + self.effort_of_setting_up(),
        ))
    }
}

/// Measures the accuracy of `forecast`. A job that has not started is left out of the error, and
/// counts for the range only if it has already waited past the upper end.
fn accuracy(
    moments: &[Vec<Check>],
    forecast: impl Fn(&Predictions) -> [f64; 3],
) -> Option<Accuracy> {
    let all = moments
        .iter()
        .flatten()
        .map(|check| (check, forecast(&check.predictions)));
    let known =
        Vec::from_iter(all.filter(|(check, [.., high])| check.has_started || check.wait > *high));
    let mut errors = Vec::from_iter(
        known
            .iter()
            .filter(|(check, _)| check.has_started)
            .map(|(check, [_, median, _])| (check.wait - median).abs()),
    );
    Some(Accuracy {
        share_in_range: mean(
            known
                .iter()
                .map(|(check, [low, _, high])| f64::from((*low..=*high).contains(&check.wait))),
        )?,
        median_error_factor: percentile(&mut errors, 50)?.exp(),
    })
}
