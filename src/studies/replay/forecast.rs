//! Forecasts a job's start from what was known at one moment of a replay, for `ares explain`. It
//! forks the simulation at that moment, and lets the fork run with no further arrivals.

use rustc_hash::FxHashMap;

use crate::core::engine::{Change, Job, JobId, JobSource, Scheduler, Sim, Sink};
use crate::core::error::Result;
use crate::core::estimate::doubled_past;
use crate::core::replay::{Replay, Schedule};
use crate::core::workload::Request;
use crate::core::workload::time::{Millis, round_from};

/// A job's forecast start, and the reasons why its actual start was different.
#[derive(Debug, Clone)]
pub struct Forecast {
    pub at: Millis,
    /// `None` if the policy would never start the job.
    pub start: Option<Millis>,
    /// The forecast start if every run time had been known, still with no later arrivals.
    pub with_true_run_times: Option<Millis>,
    /// The jobs that arrived after the forecast but started before this job.
    pub overtaken_by: Vec<usize>,
    /// The jobs that started before this job and ran for less time than expected. The largest
    /// difference in token-time comes first.
    pub ended_early: Vec<usize>,
    /// The same for the jobs that ran longer than expected.
    pub ended_late: Vec<usize>,
}

/// A job source with no further arrivals, in which the function gives each job's run time.
struct NoArrivals<F>(F);

impl<F: Fn(JobId) -> Millis> JobSource for NoArrivals<F> {
    fn request(&mut self, _: JobId) -> Option<Request> {
        None
    }

    fn run_time(&mut self, job: &Job) -> Millis {
        self.0(job.id)
    }
}

#[derive(Clone, Copy)]
struct FirstStart {
    job: usize,
    at: Option<Millis>,
}

impl Sink for FirstStart {
    fn changed(&mut self, change: Change, job: &Job, now: Millis) {
        if change == Change::Started && job.id.index() == self.job {
            self.at.get_or_insert(now);
        }
    }
}

impl FirstStart {
    fn in_fork(
        mut self,
        sim: &Sim<impl Scheduler + Clone>,
        run_time: impl Fn(JobId) -> Millis,
    ) -> Result<Option<Millis>> {
        if self.at.is_none() {
            sim.clone()
                .run_to_end(&mut NoArrivals(run_time), &mut self)?;
        }
        Ok(self.at)
    }
}

/// Replays up to `time` and forecasts the job's start from there. `schedule` must be the result of
/// the whole replay.
pub fn forecast(
    replay: &Replay,
    schedule: &Schedule,
    job: usize,
    time: Millis,
) -> Result<Forecast> {
    let (workload, mut sim, mut so_far) = (
        replay.job_source(),
        replay.start(&mut ())?,
        FirstStart { job, at: None },
    );
    // Under this policy, a dependency may hold the job until after that time.
    let time = time.max(schedule.arrival(&workload, job));
    sim.run_until(time, &mut { workload }, &mut so_far)?;
    let state = sim.state();
    let expect = |job: &Job| {
        doubled_past(state.estimate_afresh(job), job.run_by(time)).min(job.request.limit)
    };
    let expected: FxHashMap<JobId, Millis> =
        state.jobs().map(|(_, job)| (job.id, expect(job))).collect();
    let start = so_far.in_fork(&sim, |job| expected[&job])?;

    let actual = schedule.jobs[job].first_start;
    let horizon = round_from(
        actual.max(start.unwrap_or(actual)),
        workload.clock_origin(),
        schedule.round,
    );
    let started_before =
        |other: usize, time| schedule.jobs[other].ran() && schedule.jobs[other].first_start < time;
    let surprise = |(other, expected): (&JobId, &Millis)| {
        let other = other.index();
        (
            other,
            (workload.run_time(other) - expected) as f64
                * f64::from(workload.requests[other].tokens),
        )
    };
    let mut surprises: Vec<(usize, f64)> = expected.iter().map(surprise).collect();
    surprises.retain(|&(other, size)| {
        actual > time && other != job && size != 0.0 && started_before(other, horizon)
    });
    surprises.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()).then(a.0.cmp(&b.0)));
    let ended = |is_late: bool| {
        surprises
            .iter()
            .filter(|(_, size)| (*size > 0.0) == is_late)
            .map(|&(job, _)| job)
            .collect()
    };
    Ok(Forecast {
        at: time,
        start,
        with_true_run_times: so_far.in_fork(&sim, |job| workload.runtimes[job.index()])?,
        overtaken_by: (state.next_id().index()..workload.requests.len())
            .filter(|&other| started_before(other, actual))
            .collect(),
        ended_early: ended(false),
        ended_late: ended(true),
    })
}
