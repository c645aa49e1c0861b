//! The metrics by which schedules are compared. `docs/replay.md` defines each of them.

use serde::Serialize;

use super::breakdown::Breakdown;
use super::linked::Pipelines;
use super::longest::{DelayMeter, LongestDelays};
use super::resources::ResourceUse;
use super::timeline::{Totals, capacity_over};
use super::{Fate, Schedule};
use crate::core::error::Result;
use crate::core::estimate::Accuracy;
use crate::core::features::RangeCount;
use crate::core::stats::{mean, nearest_rank, ratio};
use crate::core::workload::site::Preemption;
use crate::core::workload::time::{MINUTE, Millis, SECOND, minutes};
use crate::core::workload::{RecordedJob, Workload};

/// A distribution of durations, in minutes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Spread {
    pub jobs: usize,
    pub mean: f64,
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
}

impl Spread {
    pub fn of(times: impl Iterator<Item = Millis>) -> Option<Self> {
        let mut times: Vec<Millis> = times.collect();
        let jobs = times.len();
        let mean = ratio(
            times.iter().map(|&time| i128::from(time)).sum::<i128>() as f64 / MINUTE as f64,
            jobs as f64,
        )?;
        // Each selection leaves the larger values to its right, so the next only has to look there.
        let mut from = 0;
        let [p50, p95, p99, max] = [50, 95, 99, 100].map(|percent| {
            let position = nearest_rank(jobs, percent);
            let value = *times[from..].select_nth_unstable(position - from).1;
            from = position;
            minutes(value)
        });
        Some(Self {
            jobs,
            mean,
            p50,
            p95,
            p99,
            max,
        })
    }
}

pub fn bounded_slowdown(delay: Millis, run_time: Millis) -> f64 {
    ((delay + run_time) as f64 / run_time.max(10 * SECOND) as f64).max(1.0)
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Metrics {
    pub delay_min: Option<Spread>,
    pub important_delay_min: Option<Spread>,
    pub other_delay_min: Option<Spread>,
    /// This is only set if the simulated cluster has outages or reservations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_delay_excluding_downtime_min: Option<f64>,
    /// This excludes both downtime and waits at limits. It is only set if limits make jobs wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_delay_excluding_limits_min: Option<f64>,
    /// What was subtracted from the job that sets `longest_delay_excluding_limits_min`.
    #[serde(skip)]
    pub subtracted_for_limits_min: f64,
    /// The mean run time of the jobs that wait at no limit. It is only set if limits make jobs wait.
    #[serde(skip)]
    pub usual_run_time_min: Option<f64>,
    pub idle_token_min_while_queued: f64,
    pub idle_token_min_while_passed_over: f64,
    pub important_held_job_min_at_high_usage: f64,
    pub mean_bounded_slowdown: Option<f64>,
    pub makespan_min: f64,
    pub utilization: Option<f64>,
    pub yields: u64,
    pub rejected: usize,
    pub timed_out: usize,
    /// On a site with preemption, the number of jobs that were cancelled to make room for others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preempted: Option<usize>,
    pub peak_tokens: i64,
    pub peak_queue: i64,
    pub turnaround_min: Option<Spread>,
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// Empty unless the cluster is a site.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_resource: Vec<ResourceUse>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pipelines: Option<Pipelines>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimates: Option<EstimateErrors>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside_training_range: Option<RangeCount>,
}

/// The errors of both kinds of estimate at submission, measured over the same jobs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct EstimateErrors {
    pub declared: Accuracy,
    pub history: Accuracy,
}

impl EstimateErrors {
    fn of(workload: &Workload, schedule: &Schedule) -> Option<Self> {
        schedule.estimates.get(workload.counted())?;
        let from_history = |job: usize| (schedule.estimates[job], workload.run_time(job));
        let declared = |job: usize| {
            (
                workload.requests[job].declared_estimate(),
                workload.run_time(job),
            )
        };
        Some(Self {
            history: Accuracy::of(workload.measured().map(from_history))?,
            declared: Accuracy::of(workload.measured().map(declared))?,
        })
    }
}

fn makespan(workload: &Workload, schedule: &Schedule) -> Millis {
    let records = workload
        .measured()
        .map(|job| &schedule.jobs[job])
        .filter(|record| record.ran());
    records
        .map(|record| record.finish - workload.origin())
        .max()
        .unwrap_or(0)
}

impl Metrics {
    /// The metrics of the recorded schedule. They include the jobs that the real cluster ran but
    /// that are too wide for the simulated one.
    pub fn of_record(workload: &Workload) -> Result<Self> {
        let replayed = (0..workload.requests.len()).map(|job| RecordedJob {
            request: workload.requests[job],
            runtime: workload.runtimes[job],
            wait: workload.recorded_waits[job],
        });
        let mut jobs = Vec::from_iter(replayed.chain(workload.too_wide.iter().copied()));
        jobs.sort_by_key(|job| job.request.submit);
        let whole = Workload {
            requests: &Vec::from_iter(jobs.iter().map(|job| job.request)),
            runtimes: &Vec::from_iter(jobs.iter().map(|job| job.runtime)),
            recorded_waits: &Vec::from_iter(jobs.iter().map(|job| job.wait)),
            too_wide: &[],
            ..*workload
        };
        Ok(Self::of(&whole, &Schedule::recorded(&whole)?))
    }

    pub fn of(workload: &Workload, schedule: &Schedule) -> Self {
        let mut metrics = Self::of_jobs(workload, schedule, Totals::of(workload, schedule));
        metrics.by_resource = ResourceUse::all(workload, schedule, makespan(workload, schedule));
        if let Some(cpus) = metrics.by_resource.first() {
            metrics.utilization = cpus.utilization;
        }
        metrics
    }

    /// The metrics that depend only on the measured jobs and the given `totals`. The cost does not
    /// grow with the number of other jobs.
    pub fn of_jobs(workload: &Workload, schedule: &Schedule, totals: Totals) -> Self {
        let delays = || schedule.delays(workload);
        let of_class = |important| {
            Spread::of(
                delays()
                    .filter(|&(job, _)| workload.requests[job].x.is_important() == important)
                    .map(|(_, delay)| delay),
            )
        };
        let (delay_min, important_delay_min) =
            (Spread::of(delays().map(|(_, delay)| delay)), of_class(true));
        let records = || workload.measured().map(|job| &schedule.jobs[job]);
        let makespan = makespan(workload, schedule);
        let count = |fate| records().filter(|record| record.fate == fate).count();
        let mut meter = DelayMeter::new(workload, schedule);
        let (has_downtime, has_limits) = (meter.has_downtime(), meter.has_limit_waits());
        let longest = match has_downtime || has_limits {
            true => meter.longest_of_all(),
            false => LongestDelays::default(),
        };
        Self {
            delay_min,
            important_delay_min,
            other_delay_min: if important_delay_min.is_some() {
                of_class(false)
            } else {
                delay_min
            },
            longest_delay_excluding_downtime_min: has_downtime
                .then(|| minutes(longest.excluding_downtime)),
            longest_delay_excluding_limits_min: has_limits
                .then(|| minutes(longest.excluding_limits)),
            subtracted_for_limits_min: minutes(longest.at_limits),
            usual_run_time_min: has_limits.then(|| minutes(meter.usual_run_time())),
            idle_token_min_while_queued: totals.idle_while_queued,
            idle_token_min_while_passed_over: totals.idle_while_passed_over,
            important_held_job_min_at_high_usage: totals.important_held,
            mean_bounded_slowdown: mean(
                delays()
                    .map(|(job, delay)| bounded_slowdown(delay, schedule.run_time(workload, job))),
            ),
            makespan_min: minutes(makespan),
            utilization: ratio(
                delays()
                    .map(|(job, _)| schedule.token_time(workload, job))
                    .sum(),
                capacity_over(workload, makespan),
            ),
            yields: records().map(|record| u64::from(record.yields)).sum(),
            rejected: count(Fate::Rejected),
            timed_out: count(Fate::TimedOut),
            preempted: workload
                .catalog
                .site
                .as_ref()
                .filter(|site| site.config.preemption != Preemption::Off)
                .map(|_| count(Fate::Preempted)),
            peak_tokens: totals.peak_tokens,
            peak_queue: totals.peak_queue,
            turnaround_min: Spread::of(
                delays().map(|(job, delay)| delay + schedule.run_time(workload, job)),
            ),
            breakdown: Breakdown::of(workload, schedule, makespan),
            by_resource: Vec::new(),
            pipelines: Pipelines::of(workload, schedule),
            estimates: EstimateErrors::of(workload, schedule),
            outside_training_range: schedule.outside_range.clone(),
        }
    }
}
