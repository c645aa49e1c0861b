//! Turns a candidate's metrics into a loss, by comparing them with the baseline's. The searches
//! minimize that loss, and the finalists are ranked by it.

use super::SearchSettings;
use super::longest::LongestAllowed;
use crate::core::error::{Error, Result, quoted};
use crate::core::replay::Schedule;
use crate::core::replay::longest::DelayMeter;
use crate::core::replay::metrics::bounded_slowdown;
use crate::core::replay::timeline::Totals;
use crate::core::stats::{mean, percentile};
use crate::core::workload::time::{Millis, minutes, seconds};
use crate::core::workload::{Request, Workload};
use crate::edges::table::Pair;
use crate::studies::verdict::LEAST_SHARE;

/// The short name of each metric, and its key in a verdict. A setting may use either.
const GOALS: [(&str, &str); 10] = [
    ("delay", "mean_delay"),
    ("slowdown", "slowdown"),
    ("important", "important_delay"),
    ("p99", "p99_delay"),
    ("max", "longest_delay"),
    ("held", "important_held"),
    ("idle", "idle_while_queued"),
    ("passed-over", "idle_while_passed_over"),
    ("sla", "sla_delay"),
    ("median", "median_delay"),
];
const DELAY: usize = 0;
const IMPORTANT: usize = 2;
const P99: usize = 3;
const LONGEST: usize = 4;
/// The search aims for this share of the limit on the longest delay, because unseen weeks will
/// differ from the training weeks.
const MARGIN: f64 = 0.95;
/// The weight of the penalty for exceeding a limit.
const PENALTY: f64 = 1.5;
/// Seconds added to delays, so that a scenario in which nobody waits does not divide by zero.
pub const SOFTENING: f64 = 5.0;
/// The share of the total capacity that is added to the idle capacity, for the same reason.
const IDLE_SOFTENING: f64 = 0.01;

/// One replay's metrics, in the order of [`GOALS`]. They are cheaper to compute than the full
/// `Metrics`. The longest delay is measured as in [`LongestAllowed`], so that neither an outage nor a
/// limit can hide a starving job.
#[derive(Debug, Clone, Copy)]
pub struct MetricValues([f64; GOALS.len()]);

impl MetricValues {
    pub fn of_baseline(workload: &Workload, schedule: &Schedule) -> (Self, LongestAllowed) {
        let allowed = LongestAllowed::by(&mut DelayMeter::new(workload, schedule));
        (
            Self::of(workload, schedule, allowed.without_limits),
            allowed,
        )
    }

    pub fn of_candidate(workload: &Workload, schedule: &Schedule, allowed: LongestAllowed) -> Self {
        let longest = allowed.comparable(DelayMeter::new(workload, schedule).longest_of_all());
        Self::of(workload, schedule, longest)
    }

    fn of(workload: &Workload, schedule: &Schedule, longest: Millis) -> Self {
        let delays = || schedule.delays(workload);
        let mut all: Vec<f64> = delays().map(|(_, delay)| seconds(delay)).collect();
        let delays_where = |is_included: fn(&Request) -> bool| {
            delays()
                .filter(move |&(job, _)| is_included(&workload.requests[job]))
                .map(|(_, delay)| seconds(delay))
        };
        let important = || delays_where(|job| job.x.is_important());
        let soft = |delay: Option<f64>| delay.unwrap_or(0.0) + SOFTENING;
        let totals = Totals::of(workload, schedule);
        let little_idle =
            1.0 + IDLE_SOFTENING * f64::from(workload.catalog.capacity) * minutes(workload.span());
        let slowdowns =
            delays().map(|(job, delay)| bounded_slowdown(delay, schedule.run_time(workload, job)));
        Self([
            soft(mean(all.iter().copied())),
            mean(slowdowns).unwrap_or(1.0),
            soft(mean(important())),
            soft(percentile(&mut all, 99)),
            soft(Some(seconds(longest))),
            soft(Some(
                totals.important_held * 60.0 / important().count().max(1) as f64,
            )),
            totals.idle_while_queued + little_idle,
            totals.idle_while_passed_over + little_idle,
            soft(mean(delays_where(|job| job.sla))),
            soft(percentile(&mut all, 50)),
        ])
    }

    /// Returns a copy with the longest delay replaced.
    pub fn with_longest_delay(mut self, seconds: f64) -> Self {
        self.0[LONGEST] = seconds;
        self
    }

    pub fn longest_delay_s(&self) -> f64 {
        self.0[LONGEST]
    }

    pub fn mean_delay_s(&self) -> f64 {
        self.0[DELAY]
    }
}

pub struct Objective {
    weights: [f64; GOALS.len()],
    /// The upper limit of each metric, as a ratio to the baseline's value.
    limits: [f64; GOALS.len()],
}

fn goal(name: &str) -> Result<usize> {
    let matches_name = |known: &str| {
        known
            .replace('-', "_")
            .eq_ignore_ascii_case(&name.trim().replace('-', "_"))
    };
    let position = GOALS
        .iter()
        .position(|(short, key)| matches_name(short) || matches_name(key));
    position.ok_or_else(|| Error::unknown("metric", name.trim(), GOALS.map(|(short, _)| short)))
}

impl Objective {
    pub fn new(settings: &SearchSettings) -> Result<Self> {
        let mut weights = [0.0; GOALS.len()];
        for text in settings.objective.split(',') {
            let (name, weight) = text.split_once('=').unwrap_or((text, "1"));
            let (at, weight) = (
                goal(name)?,
                weight
                    .trim()
                    .parse()
                    .ok()
                    .filter(|weight| (0.0..1e6).contains(weight)),
            );
            weights[at] = weight.ok_or_else(|| {
                Error::setting(
                    format!("%s expects weights of 0 or more, found {}", quoted(text)),
                    &["objective"],
                )
            })?;
        }
        let total: f64 = weights.iter().sum();
        if !(total > 0.0 && settings.max_delay_ratio > 0.0 && settings.important_ratio > 0.0) {
            return Err(Error::setting(
                "%s needs a weight above 0, and %s and %s must be above 0",
                &["objective", "max-delay-ratio", "important-ratio"],
            ));
        }
        let mut limits = [1.0; GOALS.len()];
        // The 99th percentile has no limit, because evening out long waits below the longest one
        // must raise it.
        limits[P99] = f64::INFINITY;
        (limits[LONGEST], limits[IMPORTANT]) = (settings.max_delay_ratio, settings.important_ratio);
        for Pair { name, value } in &settings.allow {
            limits[goal(name)?] = value
                .parse()
                .ok()
                .filter(|&ratio: &f64| ratio > 0.0)
                .ok_or_else(|| {
                    Error::setting(
                        format!("%s expects a ratio above 0, found {}", quoted(value)),
                        &["allow"],
                    )
                })?;
        }
        Ok(Self {
            weights: weights.map(|weight| weight / total),
            limits,
        })
    }

    /// The upper limit of the metric with this verdict key, as a ratio to the baseline's value.
    /// Returns `None` if the metric has no limit.
    pub fn limit(&self, key: &str) -> Option<f64> {
        GOALS
            .iter()
            .position(|&(_, known)| known == key)
            .map(|at| self.limits[at])
            .filter(|limit| limit.is_finite())
    }

    /// Whether this ratio of longest delays, the candidate's to the baseline's, exceeds the limit
    /// by enough to matter.
    pub fn is_too_long(&self, ratio: f64) -> bool {
        ratio > self.limits[LONGEST] * (1.0 + LEAST_SHARE)
    }

    /// The ratio of longest delays up to which there is no penalty.
    pub fn longest_aim(&self) -> f64 {
        self.limits[LONGEST] * MARGIN
    }

    /// The weighted mean of the log ratios to the baseline, plus penalties for the limits. Lower is
    /// better.
    pub fn loss(&self, candidate: &MetricValues, baseline: &MetricValues) -> f64 {
        let part = |goal: usize| {
            let ratio = (candidate.0[goal] / baseline.0[goal]).ln();
            let aim = if goal == LONGEST {
                self.longest_aim()
            } else {
                self.limits[goal]
            };
            self.weights[goal] * ratio + PENALTY * (ratio - aim.ln()).max(0.0)
        };
        (0..GOALS.len()).map(part).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::studies::verdict::metrics::{METRICS, Role};

    #[test]
    fn every_metric_of_the_scorecard_can_be_named_and_may_not_get_worse() {
        let (usual, baseline) = (
            Objective::new(&SearchSettings::default()).unwrap(),
            MetricValues([100.0; GOALS.len()]),
        );
        for metric in METRICS
            .iter()
            .filter(|metric| metric.role == Role::Scorecard)
        {
            let with = |value: f64| {
                let mut values = MetricValues([90.0; GOALS.len()]);
                values.0[goal(metric.key).unwrap()] = value;
                values
            };
            assert!(usual.loss(&with(120.0), &baseline) > 0.0, "{}", metric.key);
            let allow = vec![Pair::new(metric.key, 2)];
            let lenient = Objective::new(&SearchSettings {
                allow,
                ..SearchSettings::default()
            })
            .unwrap();
            assert!(
                lenient.loss(&with(120.0), &baseline) < 0.02,
                "{}",
                metric.key
            );
            let named = Objective::new(&SearchSettings {
                objective: metric.key.into(),
                ..SearchSettings::default()
            });
            assert_eq!(
                named.unwrap().loss(&with(50.0), &baseline),
                0.5f64.ln(),
                "{}",
                metric.key
            );
        }
    }
}
