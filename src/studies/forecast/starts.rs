//! Runs many draws and combines them into each job's predicted start, with its range and the reason
//! why the job waits.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::present::Present;
use super::simulator::{DrawOutcome, Simulator};
use crate::core::progress::Stage;

use crate::core::error::Result;
use crate::core::stats::{nearest_rank, percentile};
use crate::core::workload::Request;
use crate::core::workload::site::ExcludedJob;
use crate::core::workload::time::{Millis, SECOND};
use crate::edges::slurm::live::LiveJob;

/// The fewest and the most draws, unless the user sets their number.
pub const DRAWS: std::ops::RangeInclusive<u64> = 20..=200;
/// The budget of scheduler effort. Draws beyond the minimum are only run if they fit within it.
pub const EFFORT: u64 = 100_000_000;

/// The forecast for one job. Times are in seconds since 1970, and are `None` if the job never
/// starts in too many draws.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Start {
    pub job_id: String,
    pub start_p10: Option<i64>,
    pub start_p50: Option<i64>,
    pub start_p90: Option<i64>,
    /// The reason why the job waits, as `squeue` spells it.
    pub reason: String,
    pub partition: String,
    pub user: String,
}

impl From<ExcludedJob> for Start {
    fn from(
        ExcludedJob {
            id,
            user,
            partition,
            reason,
        }: ExcludedJob,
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

/// Rounds up to whole seconds, so that no start lies before the present.
pub fn whole_seconds(time: Millis) -> i64 {
    (time + SECOND - 1).div_euclid(SECOND)
}

/// The pending jobs of a live queue, by id. The pending tasks of an array share one entry, under
/// the array's id.
pub struct LiveJobs<'q>(FxHashMap<&'q str, &'q LiveJob>);

impl<'q> LiveJobs<'q> {
    pub fn of(queue: &'q [LiveJob]) -> Self {
        let by_id = queue.iter().filter(|job| !job.is_running).map(|job| {
            let id = job.id.split_once("_[").map_or(&*job.id, |(array, _)| array);
            (id, job)
        });
        Self(by_id.collect())
    }

    fn get(&self, id: &str) -> Option<&'q LiveJob> {
        self.0
            .get(id)
            .or_else(|| self.0.get(id.split_once('_')?.0))
            .copied()
    }

    /// Returns, by row, how far each job's real priority exceeds the computed one. `jobs` gives
    /// each job's row, id and computed priority. The difference comes from a nice value, a site
    /// factor or older usage. The median difference is subtracted, because jobs that arrive later
    /// will have it too.
    pub fn priority_offsets<'i>(
        &self,
        jobs: impl Iterator<Item = (u32, &'i str, u32)>,
    ) -> FxHashMap<u32, f64> {
        let priority_offset = |(row, id, computed): (u32, &str, u32)| {
            let live = self.get(id).filter(|job| job.eligible.is_some())?;
            Some((row, f64::from(live.priority) - f64::from(computed)))
        };
        let priority_offsets = Vec::from_iter(jobs.filter_map(priority_offset));
        let usual = percentile(
            &mut Vec::from_iter(
                priority_offsets
                    .iter()
                    .map(|&(_, priority_offset)| priority_offset),
            ),
            50,
        )
        .unwrap_or(0.0);
        priority_offsets
            .into_iter()
            .map(|(row, priority_offset)| (row, priority_offset - usual))
            .collect()
    }
}

/// The 10th, 50th and 90th percentiles of a job's start. A time is `None` if the job never starts
/// in too many draws.
pub type Percentiles = [Option<Millis>; 3];

/// The combined outcome of all draws for each wanted job.
pub struct Simulated {
    pub starts: Vec<Percentiles>,
    /// Why each job waits. The reason is empty for a job that Slurm could never start.
    pub reasons: Vec<&'static str>,
    pub draws: u64,
    pub effort: u64,
}

/// Runs the given number of `draws`, or as many as the effort budget allows if it is `None`.
/// `wanted` holds positions in `pending`.
pub fn simulate(
    simulator: &Simulator,
    pending: &[Request],
    wanted: &[usize],
    seed: u64,
    draws: Option<u64>,
) -> Result<Simulated> {
    let run_draws = |numbers: std::ops::Range<u64>| {
        let stage = Stage::of_steps("Simulating the queue", numbers.clone().count());
        let run_one = |number| {
            let outcome = simulator.run_draw(pending, wanted, seed, number)?;
            stage.step();
            Ok(outcome.of_only(wanted))
        };
        numbers
            .into_par_iter()
            .map(run_one)
            .collect::<Result<Vec<_>>>()
    };
    let effort_of =
        |outcomes: &[DrawOutcome]| outcomes.iter().map(|outcome| outcome.effort).sum::<u64>();
    let first = draws.unwrap_or(*DRAWS.start());
    let mut outcomes = run_draws(0..first)?;
    let affordable = EFFORT * first / effort_of(&outcomes).max(1);
    let draws = draws.unwrap_or(affordable.clamp(*DRAWS.start(), *DRAWS.end()));
    outcomes.extend(run_draws(first..draws)?);
    let percentiles = |at: usize| {
        let mut times = Vec::from_iter(outcomes.iter().map(|outcome| outcome.starts[at]));
        times.sort_unstable_by_key(|time| time.unwrap_or(Millis::MAX));
        [10, 50, 90].map(|percent| times[nearest_rank(times.len(), percent)])
    };
    Ok(Simulated {
        starts: (0..wanted.len()).map(percentiles).collect(),
        reasons: outcomes[0].reasons.clone(),
        draws,
        effort: effort_of(&outcomes),
    })
}

/// Runs the draws of a forecast with the user's settings, and builds the rows of its result.
pub struct Forecaster<'t> {
    pub simulator: &'t Simulator<'t>,
    pub live: &'t LiveJobs<'t>,
    /// Where the trace's clock begins, in milliseconds since 1970.
    pub epoch: Millis,
    pub seed: u64,
    pub draws: Option<u64>,
}

impl Forecaster<'_> {
    pub fn simulate(&self, pending: &[Request], wanted: &[usize]) -> Result<Simulated> {
        simulate(self.simulator, pending, wanted, self.seed, self.draws)
    }

    /// Builds the job's row of the result. `reason` comes from the simulation, and a reason from
    /// the live queue takes precedence over it.
    pub fn start(&self, request: &Request, id: &str, times: Percentiles, reason: &str) -> Start {
        let Present { names, now, .. } = self.simulator.present;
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
