//! From many futures to each job's start, with its range and its reason.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::play::{Play, Player};
use super::present::Present;
use crate::core::progress::Stage;

use crate::core::error::Result;
use crate::core::stats::{nearest_rank, percentile};
use crate::core::workload::Request;
use crate::core::workload::site::Sidelined;
use crate::core::workload::time::{Millis, SECOND};
use crate::edges::slurm::live::LiveJob;

pub const DRAWS: std::ops::RangeInclusive<u64> = 20..=200;
/// The work, as a scheduler counts it, past which no more than the fewest futures are played.
pub const EFFORT: u64 = 100_000_000;

/// Times are seconds since 1970, and `None` where too many futures never start the job.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Start {
    pub job_id: String,
    pub start_p10: Option<i64>,
    pub start_p50: Option<i64>,
    pub start_p90: Option<i64>,
    /// The word that `squeue` has for why it waits.
    pub reason: String,
    pub partition: String,
    pub user: String,
}

impl From<Sidelined> for Start {
    fn from(
        Sidelined {
            id,
            user,
            partition,
            reason,
        }: Sidelined,
    ) -> Self {
        Self {
            job_id: id,
            reason,
            partition,
            user,
            ..Self::default()
        }
    }
}

/// Rounded up, so that no start lies before the present.
pub fn whole_seconds(time: Millis) -> i64 {
    (time + SECOND - 1).div_euclid(SECOND)
}

/// The pending jobs of a live queue. The pending tasks of an array are one, under the array's id.
pub struct LiveJobs<'q>(FxHashMap<&'q str, &'q LiveJob>);

impl<'q> LiveJobs<'q> {
    pub fn of(queue: &'q [LiveJob]) -> Self {
        let pending = queue.iter().filter(|job| !job.is_running);
        Self(
            pending
                .map(|job| {
                    (
                        job.id.split_once("_[").map_or(&*job.id, |(array, _)| array),
                        job,
                    )
                })
                .collect(),
        )
    }

    fn get(&self, id: &str) -> Option<&'q LiveJob> {
        self.0
            .get(id)
            .or_else(|| self.0.get(id.split_once('_')?.0))
            .copied()
    }

    /// From each job's row and id, and the priority that the formula gives it. What the real one
    /// has beyond that is a nice value, a site factor, or older use. The part that all jobs
    /// share is left out, since later jobs will have it too.
    pub fn lifts<'i>(
        &self,
        jobs: impl Iterator<Item = (u32, &'i str, u32)>,
    ) -> FxHashMap<u32, f64> {
        let lift = |(row, id, own): (u32, &str, u32)| {
            Some((
                row,
                f64::from(self.get(id).filter(|job| job.eligible.is_some())?.priority)
                    - f64::from(own),
            ))
        };
        let lifts = Vec::from_iter(jobs.filter_map(lift));
        let usual =
            percentile(&mut Vec::from_iter(lifts.iter().map(|&(_, lift)| lift)), 50).unwrap_or(0.0);
        lifts
            .into_iter()
            .map(|(row, lift)| (row, lift - usual))
            .collect()
    }
}

/// The 10th, 50th and 90th percentile of a job's start. A time is `None` if too many futures never
/// start the job.
pub type Percentiles = [Option<Millis>; 3];

/// What the futures gave for each of the jobs that were wanted.
pub struct Simulated {
    pub starts: Vec<Percentiles>,
    /// Empty for a job that Slurm could never start.
    pub reasons: Vec<&'static str>,
    pub draws: u64,
    pub effort: u64,
}

/// Plays so many futures, or else as many as the effort allows. `wanted` are positions among the
/// `pending` jobs.
pub fn simulate(
    player: &Player,
    pending: &[Request],
    wanted: &[usize],
    seed: u64,
    draws: Option<u64>,
) -> Result<Simulated> {
    let play = |numbers: std::ops::Range<u64>| {
        let stage = Stage::of_steps("Simulating the queue", numbers.clone().count());
        let one = |number| {
            let play = player.play(pending, wanted, seed, number)?;
            stage.step();
            Ok(play.of_only(wanted))
        };
        numbers.into_par_iter().map(one).collect::<Result<Vec<_>>>()
    };
    let effort_of = |plays: &[Play]| plays.iter().map(|play| play.effort).sum::<u64>();
    let first = draws.unwrap_or(*DRAWS.start());
    let mut plays = play(0..first)?;
    let affordable = EFFORT * first / effort_of(&plays).max(1);
    let draws = draws.unwrap_or(affordable.clamp(*DRAWS.start(), *DRAWS.end()));
    plays.extend(play(first..draws)?);
    let percentiles = |at: usize| {
        let mut times = Vec::from_iter(plays.iter().map(|play| play.starts[at]));
        times.sort_unstable_by_key(|time| time.unwrap_or(Millis::MAX));
        [10, 50, 90].map(|percent| times[nearest_rank(times.len(), percent)])
    };
    Ok(Simulated {
        starts: (0..wanted.len()).map(percentiles).collect(),
        reasons: plays[0].reasons.clone(),
        draws,
        effort: effort_of(&plays),
    })
}

pub struct Teller<'t> {
    pub player: &'t Player<'t>,
    pub live: &'t LiveJobs<'t>,
    /// Where the trace's clock begins, in milliseconds since 1970.
    pub epoch: Millis,
    pub seed: u64,
    pub draws: Option<u64>,
}

impl Teller<'_> {
    pub fn simulate(&self, pending: &[Request], wanted: &[usize]) -> Result<Simulated> {
        simulate(self.player, pending, wanted, self.seed, self.draws)
    }

    /// The job's row of the result. The `reason` is the simulation's.
    pub fn start(&self, request: &Request, id: &str, times: Percentiles, reason: &str) -> Start {
        let Present { names, now, .. } = self.player.present;
        let [start_p10, start_p50, start_p90] =
            times.map(|time| time.map(|time| whole_seconds(self.epoch + time)));
        let reason = match (
            self.live.get(id).filter(|live| &*live.reason != "None"),
            reason,
        ) {
            (Some(live), _) => &live.reason,
            _ if request.submit > *now => "BeginTime",
            (_, "") => "AccountingPolicy",
            (_, word) => word,
        };
        let (partition, user) = (
            names.partitions.get(request.partition).into(),
            names.users.get(request.user).into(),
        );
        Start {
            job_id: id.into(),
            start_p10,
            start_p50,
            start_p90,
            reason: reason.into(),
            partition,
            user,
        }
    }
}
