//! Lists the metrics on which a verdict is based, and holds their values for one replay in a
//! `Sample`. Other modules refer to a metric by its position in `METRICS`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::LARGE_RISE;
use crate::core::replay::breakdown::{Group, Kind, WITH_SLA};
use crate::core::replay::metrics::Metrics;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Minutes,
    /// Summed over the important jobs.
    JobMinutes,
    TokenMinutes,
    Ratio,
    /// The only unit in which a higher value is better.
    Share,
}

/// How a metric takes part in the verdict and in reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The metric counts in the verdict and is always on the scorecard.
    Scorecard,
    /// The metric counts in the verdict, but is on the scorecard only when it decides the verdict.
    Watched,
    /// The metric is reported but not judged, because it follows from the others.
    Shown,
}

/// How the values for blocks of time combine into the value for a whole replay.
#[derive(Clone, Copy)]
pub enum Pooling {
    /// The metric is a mean, and the function gives the number of jobs that it covers.
    Mean(fn(&Metrics) -> usize),
    Sum,
    Longest,
    /// The metric is this percentile of the delays.
    Percentile(usize),
    /// The metric cannot be computed from blocks.
    Indivisible,
}

pub struct Metric {
    /// The metric's name in JSON.
    pub key: &'static str,
    /// The metric's name in a sentence.
    pub name: &'static str,
    pub role: Role,
    pub unit: Unit,
    pub pooling: Pooling,
    pub of: fn(&Metrics) -> Option<f64>,
}

const fn metric(
    key: &'static str,
    name: &'static str,
    role: Role,
    unit: Unit,
    pooling: Pooling,
    of: fn(&Metrics) -> Option<f64>,
) -> Metric {
    Metric {
        key,
        name,
        role,
        unit,
        pooling,
        of,
    }
}

fn all_jobs(metrics: &Metrics) -> usize {
    metrics.delay_min.map_or(0, |delay| delay.jobs)
}

fn jobs_with_sla(metrics: &Metrics) -> Option<&Group> {
    metrics
        .breakdown
        .by_sla
        .iter()
        .find(|group| group.group == WITH_SLA)
}

pub const MEAN_DELAY: usize = 0;
pub const LONGEST_DELAY: usize = 1;
pub const IDLE_WHILE_QUEUED: usize = 5;
pub const SLOWDOWN: usize = 10;
pub const LONGEST_EXCLUDING_DOWNTIME: usize = 12;
pub const LONGEST_EXCLUDING_LIMITS: usize = 13;
/// The longest delays of all jobs. Each leaves out more than the one before it.
pub const LONGEST_DELAYS: [usize; 3] = [
    LONGEST_DELAY,
    LONGEST_EXCLUDING_DOWNTIME,
    LONGEST_EXCLUDING_LIMITS,
];

/// All the metrics, with the most important first.
pub const METRICS: [Metric; 19] = {
    use Pooling::{Indivisible, Longest, Mean, Percentile, Sum};
    use Role::{Scorecard, Shown, Watched};
    use Unit::{JobMinutes, Minutes, Ratio, Share, TokenMinutes};
    [
        metric(
            "mean_delay",
            "the mean delay",
            Scorecard,
            Minutes,
            Mean(all_jobs),
            |metrics| Some(metrics.delay_min?.mean),
        ),
        metric(
            "longest_delay",
            "the longest delay",
            Scorecard,
            Minutes,
            Longest,
            |metrics| Some(metrics.delay_min?.max),
        ),
        metric(
            "sla_delay",
            "the mean delay of jobs with an SLA",
            Watched,
            Minutes,
            Mean(|metrics| jobs_with_sla(metrics).map_or(0, |group| group.jobs)),
            |metrics| Some(jobs_with_sla(metrics)?.mean_delay_min),
        ),
        metric(
            "important_delay",
            "the mean delay of important jobs",
            Scorecard,
            Minutes,
            Mean(|metrics| metrics.important_delay_min.map_or(0, |delay| delay.jobs)),
            |metrics| Some(metrics.important_delay_min?.mean),
        ),
        metric(
            "important_held",
            "the time that important jobs are held on a busy cluster",
            Scorecard,
            JobMinutes,
            Sum,
            |metrics| {
                metrics
                    .important_delay_min
                    .map(|_| metrics.important_held_job_min_at_high_usage)
            },
        ),
        metric(
            "idle_while_queued",
            "the capacity idle while jobs wait",
            Scorecard,
            TokenMinutes,
            Sum,
            |metrics| Some(metrics.idle_token_min_while_queued),
        ),
        metric(
            "median_delay",
            "the median delay",
            Watched,
            Minutes,
            Percentile(50),
            |metrics| Some(metrics.delay_min?.p50),
        ),
        metric(
            "p95_delay",
            "the 95th percentile of delay",
            Watched,
            Minutes,
            Percentile(95),
            |metrics| Some(metrics.delay_min?.p95),
        ),
        metric(
            "p99_delay",
            "the 99th percentile of delay",
            Watched,
            Minutes,
            Percentile(99),
            |metrics| Some(metrics.delay_min?.p99),
        ),
        metric(
            "important_longest_delay",
            "the longest delay of important jobs",
            Watched,
            Minutes,
            Longest,
            |metrics| Some(metrics.important_delay_min?.max),
        ),
        metric(
            "slowdown",
            "the mean slowdown",
            Watched,
            Ratio,
            Mean(all_jobs),
            |metrics| metrics.mean_bounded_slowdown,
        ),
        metric(
            "preempted",
            "the number of jobs that preemption cancels",
            Watched,
            Ratio,
            Sum,
            |metrics| metrics.preempted.map(|jobs| jobs as f64),
        ),
        metric(
            "longest_delay_excluding_downtime",
            "the longest delay excluding downtime",
            Watched,
            Minutes,
            Longest,
            |metrics| metrics.longest_delay_excluding_downtime_min,
        ),
        metric(
            "longest_delay_excluding_limits",
            "the longest delay excluding waits at limits",
            Watched,
            Minutes,
            Longest,
            |metrics| metrics.longest_delay_excluding_limits_min,
        ),
        metric(
            "other_delay",
            "the mean delay of other jobs",
            Shown,
            Minutes,
            Mean(|metrics| metrics.other_delay_min.map_or(0, |delay| delay.jobs)),
            |metrics| {
                Some(
                    metrics
                        .important_delay_min
                        .and(metrics.other_delay_min)?
                        .mean,
                )
            },
        ),
        metric(
            "turnaround",
            "the mean turnaround",
            Shown,
            Minutes,
            Mean(all_jobs),
            |metrics| Some(metrics.turnaround_min?.mean),
        ),
        metric(
            "idle_while_passed_over",
            "the capacity idle beside passed-over jobs",
            Shown,
            TokenMinutes,
            Sum,
            |metrics| Some(metrics.idle_token_min_while_passed_over),
        ),
        metric(
            "utilization",
            "the utilization",
            Shown,
            Share,
            Indivisible,
            |metrics| metrics.utilization,
        ),
        metric(
            "makespan",
            "the time to the last finish",
            Shown,
            Minutes,
            Indivisible,
            |metrics| Some(metrics.makespan_min),
        ),
    ]
};

/// The value of each metric, in the order of [`METRICS`]. It takes less memory than a [`Sample`],
/// which matters because a sweep keeps many of them for each cell.
pub(super) type Values = [Option<f64>; METRICS.len()];

pub(super) fn values(metrics: &Metrics) -> Values {
    METRICS.each_ref().map(|metric| (metric.of)(metrics))
}

/// The values of the metrics in one replay, with what is needed to compare them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    /// In the order of [`METRICS`].
    pub values: Vec<Option<f64>>,
    /// For each metric, the smallest change that anyone would notice.
    pub noticeable: Vec<f64>,
    pub rejected: usize,
    /// For each group, the number of its jobs that ran and their mean delay.
    pub groups: BTreeMap<Kind, BTreeMap<String, (usize, f64)>>,
}

impl Sample {
    pub fn of(metrics: &Metrics, capacity: u32) -> Self {
        let run_time = metrics
            .turnaround_min
            .zip(metrics.delay_min)
            .map_or(0.0, |(all, delay)| all.mean - delay.mean);
        // A noticeable delay is half a minute, or less if jobs are very short.
        let delay = (run_time / 10.0).min(0.5);
        let noticeable = |metric: &Metric| match metric.unit {
            // The subtraction can leave almost nothing, so that any small wait would be a large
            // rise. A change must therefore also matter beside the part that was subtracted.
            _ if metric.key == METRICS[LONGEST_EXCLUDING_LIMITS].key => delay
                .max(metrics.usual_run_time_min.unwrap_or(0.0))
                .max(LARGE_RISE * metrics.subtracted_for_limits_min),
            Unit::Minutes => delay,
            // Only a few of the important jobs arrive while the cluster is busy.
            Unit::JobMinutes => {
                let important = metrics
                    .important_delay_min
                    .map_or(0, |important| important.jobs);
                delay * important as f64 / 10.0
            }
            Unit::TokenMinutes => 0.01 * f64::from(capacity) * metrics.makespan_min,
            Unit::Ratio => 0.5,
            Unit::Share => 0.01,
        };
        let groups_of = |kind: Kind| {
            let groups = kind.of(&metrics.breakdown).iter();
            groups
                .map(|group| (group.group.clone(), (group.jobs, group.mean_delay_min)))
                .collect()
        };
        Self {
            values: values(metrics).into(),
            noticeable: METRICS.iter().map(noticeable).collect(),
            rejected: metrics.rejected,
            groups: Kind::ALL
                .into_iter()
                .map(|kind| (kind, groups_of(kind)))
                .collect(),
        }
    }

    /// The smallest noticeable change between this sample of the baseline and the policy's sample.
    pub(super) fn noticeable_against(&self, policy: &Self, metric: usize) -> Option<f64> {
        let own = *self.noticeable.get(metric)?;
        Some(match metric {
            // A different job can set this value on each side.
            LONGEST_EXCLUDING_LIMITS => own.max(*policy.noticeable.get(metric)?),
            _ => own,
        })
    }

    pub fn group(&self, kind: Kind, name: &str) -> Option<(usize, f64)> {
        self.groups.get(&kind)?.get(name).copied()
    }

    pub fn value(&self, metric: usize) -> Option<f64> {
        *self.values.get(metric)?
    }
}

/// The baseline's and the policy's value of a statistic, for each repeat, block or other part in
/// which both have one.
pub(super) fn pairs<T>(
    baseline: &[T],
    policy: &[T],
    statistic: impl Fn(&T) -> Option<f64>,
) -> impl Iterator<Item = (f64, f64)> {
    let both = baseline.iter().zip(policy);
    both.filter_map(move |(before, after)| statistic(before).zip(statistic(after)))
}

/// Counts the `pairs` in which the policy's value is lower than the baseline's, and those in which
/// it is higher.
pub(super) fn lower_and_higher(pairs: impl Iterator<Item = (f64, f64)>) -> (usize, usize) {
    let (mut lower, mut higher) = (0, 0);
    for (before, after) in pairs {
        lower += usize::from(after < before);
        higher += usize::from(after > before);
    }
    (lower, higher)
}
