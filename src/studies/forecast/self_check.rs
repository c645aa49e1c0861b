//! Runs the forecast at past moments of the same record, and sets it beside what then happened.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::correction::{Check, Correction, Opinions, log_of, wait_of};
use super::play::{HORIZON, Player};
use super::present::{Present, Record};
use super::similar::PastWaits;
use super::starts::{DRAWS, EFFORT, Percentiles, Simulated, simulate};
use crate::core::error::Result;
use crate::core::policy::Policy;
use crate::core::progress::Stage;
use crate::core::stats::{mean, percentile};
use crate::core::workload::Request;
use crate::core::workload::time::{DAY, Millis};

/// The moments lie evenly over at most this much of the past.
const RECENT: Millis = 28 * DAY;
/// The order in which they are taken needs a power of two.
const MOMENTS: usize = 32;
/// With fewer moments at which jobs waited, or fewer starts after them, nothing is corrected.
const FEWEST_MOMENTS: usize = 4;
const FEWEST_STARTS: usize = 30;
/// A range that has held such a share of the past starts needs no correction.
const SOUND_SHARES: RangeInclusive<f64> = 0.7..=0.9;
/// The work of setting up a moment for each job of the record, as a scheduler counts work.
const EFFORT_FOR_A_JOB: u64 = 20;

/// How near some forecasts were to the real starts.
#[derive(Clone, Copy, Serialize)]
pub struct Accuracy {
    pub share_in_range: f64,
    /// The larger of the median forecast and the real wait, over the smaller, for the median job.
    pub median_error_factor: f64,
}

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum SelfCheck {
    TooFewWaits,
    /// Simulating several more moments would take too long.
    TooLarge,
    /// The simulation alone did well at the past moments, so it is left as it is.
    Holds {
        moments: usize,
        simulated: Accuracy,
    },
    Corrected {
        moments: usize,
        /// The share of the forecast that comes from the waits of similar jobs.
        share_of_similar: f64,
        /// Of the later half of the moments. The correction is fitted to the earlier half for this.
        simulated: Option<Accuracy>,
        corrected: Option<Accuracy>,
    },
}

/// Turns the simulated starts of one moment into opinions on waits, and back.
struct Scale<'s> {
    player: &'s Player<'s>,
    past_waits: PastWaits,
}

impl<'s> Scale<'s> {
    fn of(player: &'s Player<'s>) -> Self {
        Self {
            player,
            past_waits: PastWaits::of(player.present),
        }
    }

    /// The wait that a begin time or a reservation imposes is certain, so waits count from its end.
    /// `None` for a job that the simulation does not expect to start.
    fn opinions(
        &self,
        job: &Request,
        [low, median, high]: Percentiles,
    ) -> Option<(Millis, Opinions)> {
        let (low, median) = (low?, median?);
        let zero = self
            .player
            .first_allowed(job, job.submit.max(self.player.present.now))
            .min(low);
        // A range with no end is taken to reach as far above the median as below it.
        let [low, median] = [low, median].map(|time| log_of(time - zero));
        let simulated = [
            low,
            median,
            high.map_or(2.0 * median - low, |time| log_of(time - zero)),
        ];
        let similar = self
            .past_waits
            .left_after(job, (self.player.present.now - job.submit).max(0))
            .map(log_of);
        Some((zero, Opinions { simulated, similar }))
    }

    fn corrected(
        &self,
        job: &Request,
        starts: Percentiles,
        correction: &Correction,
    ) -> Percentiles {
        let Some((zero, opinions)) = self.opinions(job, starts) else {
            return starts;
        };
        let latest = starts.into_iter().flatten().max().unwrap_or(zero);
        let times = correction.apply(&opinions).map(|log| {
            let time = zero + Some(wait_of(log)).filter(|&wait| wait < HORIZON)?;
            Some(self.player.first_allowed(job, time).min(time.max(latest)))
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
    /// Corrects the starts of these `jobs`, which the `player` has simulated for the present.
    pub fn correct(
        &self,
        player: &Player,
        jobs: &[&Request],
        simulated: &mut Simulated,
    ) -> Result<SelfCheck> {
        let effort_of_a_moment =
            simulated.effort / simulated.draws * DRAWS.start() + self.effort_of_setting_up();
        if effort_of_a_moment * FEWEST_MOMENTS as u64 > EFFORT {
            return Ok(SelfCheck::TooLarge);
        }
        let (moments, is_cut_short) = self.check_moments(player.present.known_from)?;
        // A job that waited through several moments still gives only one start.
        let started = moments.iter().flatten().filter(|check| check.has_started);
        let starts = FxHashSet::from_iter(started.map(|check| check.job)).len();
        let of_simulation = |moments| accuracy(moments, |opinions| opinions.simulated);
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

        let (correction, scale) = (Correction::fit(&moments), Scale::of(player));
        let (earlier, later) = moments.split_at(moments.len() / 2);
        let of_earlier = Correction::fit(earlier);
        for (job, starts) in jobs.iter().zip(&mut simulated.starts) {
            *starts = scale.corrected(job, *starts, &correction);
        }
        Ok(SelfCheck::Corrected {
            moments: moments.len(),
            share_of_similar: correction.share_of_similar,
            simulated: of_simulation(later),
            corrected: accuracy(later, |opinions| of_earlier.apply(opinions)),
        })
    }

    fn effort_of_setting_up(&self) -> u64 {
        EFFORT_FOR_A_JOB * self.record.trace.requests.len() as u64
    }

    /// The checks of each moment at which jobs waited, in the order of time, and whether some
    /// moments were left out to save work.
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
            // In this order, the moments so far always lie evenly over the past.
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

    /// Also returns the work that it took.
    fn check_at(&self, time: Millis) -> Result<(Vec<Check>, u64)> {
        let (record, trace) = (self.record, self.record.trace);
        // The pending jobs of a present are in this same order.
        let jobs =
            Vec::from_iter((0..trace.requests.len()).filter(|&job| record.is_pending(job, time)));
        if jobs.is_empty() {
            return Ok((Vec::new(), 0));
        }
        let mut past = Present::of(record, time);
        past.settle();
        let player = Player::new(
            &past,
            FxHashMap::default(),
            self.policy,
            &trace.recorded_nodes,
        )?;
        let simulated = simulate(
            &player,
            &past.pending,
            &Vec::from_iter(0..jobs.len()),
            self.seed,
            Some(*DRAWS.start()),
        )?;
        let (scale, mut of_user) = (Scale::of(&player), FxHashMap::<u32, f64>::default());
        past.pending
            .iter()
            .for_each(|job| *of_user.entry(job.user).or_default() += 1.0);
        let check = |((job, request), starts): ((usize, &Request), Percentiles)| {
            let ((zero, opinions), (end, has_started)) =
                (scale.opinions(request, starts)?, record.end_of_wait(job)?);
            Some(Check {
                job,
                opinions,
                wait: log_of(end.min(record.now) - zero),
                has_started,
                weight: 1.0 / of_user[&request.user].sqrt(),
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

/// A job that has not started has no error, and counts for the range only if it has waited past it.
fn accuracy(moments: &[Vec<Check>], forecast: impl Fn(&Opinions) -> [f64; 3]) -> Option<Accuracy> {
    let all = moments
        .iter()
        .flatten()
        .map(|check| (check, forecast(&check.opinions)));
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
