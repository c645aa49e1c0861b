//! The figures that a verdict rests on, and what one replay gave for them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::core::replay::breakdown::{Kind, WITH_SLA};
use crate::core::replay::metrics::Metrics;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Minutes,
    /// Summed over the important jobs.
    JobMinutes,
    TokenMinutes,
    Ratio,
    /// The only one of which more is better.
    Share,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Scorecard,
    /// Not on the scorecard, and still part of the verdict.
    Watched,
    /// It follows from the others.
    Shown,
}

pub struct Figure {
    /// Its name in JSON.
    pub key: &'static str,
    /// As in a sentence.
    pub name: &'static str,
    pub role: Role,
    pub unit: Unit,
    pub of: fn(&Metrics) -> Option<f64>,
}

const fn figure(
    key: &'static str,
    name: &'static str,
    role: Role,
    unit: Unit,
    of: fn(&Metrics) -> Option<f64>,
) -> Figure {
    Figure {
        key,
        name,
        role,
        unit,
        of,
    }
}

pub const MEAN_DELAY: usize = 0;
pub const LONGEST_DELAY: usize = 1;
pub const SLOWDOWN: usize = 10;

/// The weightiest first. A sweep stores values in this order.
pub const FIGURES: [Figure; 17] = {
    use Role::{Scorecard, Shown, Watched};
    use Unit::{JobMinutes, Minutes, Ratio, Share, TokenMinutes};
    [
        figure("mean_delay", "the mean delay", Scorecard, Minutes, |own| {
            Some(own.delay_min?.mean)
        }),
        figure(
            "longest_delay",
            "the longest delay",
            Scorecard,
            Minutes,
            |own| Some(own.delay_min?.max),
        ),
        figure(
            "sla_delay",
            "the mean delay of jobs with an SLA",
            Watched,
            Minutes,
            |own| {
                own.breakdown
                    .by_sla
                    .iter()
                    .find(|group| group.group == WITH_SLA)
                    .map(|group| group.mean_delay_min)
            },
        ),
        figure(
            "important_delay",
            "the mean delay of important jobs",
            Scorecard,
            Minutes,
            |own| Some(own.important_delay_min?.mean),
        ),
        figure(
            "important_held",
            "the time that important jobs are held on a busy cluster",
            Scorecard,
            JobMinutes,
            |own| {
                own.important_delay_min
                    .map(|_| own.important_held_job_min_at_high_usage)
            },
        ),
        figure(
            "idle_while_queued",
            "the capacity idle while jobs wait",
            Scorecard,
            TokenMinutes,
            |own| Some(own.idle_token_min_while_queued),
        ),
        figure(
            "median_delay",
            "the median delay",
            Watched,
            Minutes,
            |own| Some(own.delay_min?.p50),
        ),
        figure(
            "p95_delay",
            "the 95th percentile of delay",
            Watched,
            Minutes,
            |own| Some(own.delay_min?.p95),
        ),
        figure(
            "p99_delay",
            "the 99th percentile of delay",
            Watched,
            Minutes,
            |own| Some(own.delay_min?.p99),
        ),
        figure(
            "important_longest_delay",
            "the longest delay of important jobs",
            Watched,
            Minutes,
            |own| Some(own.important_delay_min?.max),
        ),
        figure("slowdown", "the mean slowdown", Watched, Ratio, |own| {
            own.mean_bounded_slowdown
        }),
        figure(
            "preempted",
            "the number of jobs that preemption cancels",
            Watched,
            Ratio,
            |own| own.preempted.map(|jobs| jobs as f64),
        ),
        figure(
            "other_delay",
            "the mean delay of other jobs",
            Shown,
            Minutes,
            |own| Some(own.important_delay_min.and(own.other_delay_min)?.mean),
        ),
        figure("turnaround", "the mean turnaround", Shown, Minutes, |own| {
            Some(own.turnaround_min?.mean)
        }),
        figure(
            "idle_while_passed_over",
            "the capacity idle beside passed-over jobs",
            Shown,
            TokenMinutes,
            |own| Some(own.idle_token_min_while_passed_over),
        ),
        figure("utilization", "the utilization", Shown, Share, |own| {
            own.utilization
        }),
        figure(
            "makespan",
            "the time to the last finish",
            Shown,
            Minutes,
            |own| Some(own.makespan_min),
        ),
    ]
};

/// What one replay gave.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    /// In the order of [`FIGURES`].
    pub values: Vec<Option<f64>>,
    /// For each, the least change that anyone would notice.
    pub noticeable: Vec<f64>,
    pub rejected: usize,
    /// Each group's jobs and mean delay, for the kinds that have more than one group.
    #[serde(skip)]
    pub groups: FxHashMap<(Kind, String), (usize, f64)>,
}

impl Sample {
    pub fn of(metrics: &Metrics, capacity: u32) -> Self {
        let run_time = metrics
            .turnaround_min
            .zip(metrics.delay_min)
            .map_or(0.0, |(all, delay)| all.mean - delay.mean);
        // Half a minute, or less where jobs only run for moments.
        let delay = (run_time / 10.0).min(0.5);
        let noticeable = |figure: &Figure| match figure.unit {
            Unit::Minutes => delay,
            // Few of them meet a busy cluster.
            Unit::JobMinutes => {
                delay
                    * metrics
                        .important_delay_min
                        .map_or(0, |important| important.jobs) as f64
                    / 10.0
            }
            Unit::TokenMinutes => 0.01 * f64::from(capacity) * metrics.makespan_min,
            Unit::Ratio => 0.5,
            Unit::Share => 0.01,
        };
        let kinds = Kind::ALL
            .into_iter()
            .filter(|kind| kind.of(&metrics.breakdown).len() > 1);
        let groups = kinds.flat_map(|kind| {
            kind.of(&metrics.breakdown)
                .iter()
                .map(move |group| (kind, group))
        });
        Self {
            values: FIGURES.iter().map(|figure| (figure.of)(metrics)).collect(),
            noticeable: FIGURES.iter().map(noticeable).collect(),
            rejected: metrics.rejected,
            groups: groups
                .map(|(kind, own)| ((kind, own.group.clone()), (own.jobs, own.mean_delay_min)))
                .collect(),
        }
    }

    pub fn value(&self, figure: usize) -> Option<f64> {
        *self.values.get(figure)?
    }
}
