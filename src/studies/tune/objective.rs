//! How a candidate's delays are weighed against the baseline's.

use super::SearchSettings;
use crate::core::error::{Error, Result, quoted};
use crate::core::replay::Schedule;
use crate::core::replay::metrics::bounded_slowdown;
use crate::core::stats::{mean, percentile};
use crate::core::workload::Workload;
use crate::core::workload::time::seconds;

const GOALS: [&str; 5] = ["delay", "slowdown", "important", "p99", "max"];
/// Limits are aimed at with this much to spare, since unseen weeks will differ from those trained on.
const MARGIN: f64 = 0.95;
const PENALTY: f64 = 1.5;
/// Seconds added to delays, so that a scenario in which nobody waits does not divide by zero.
const SOFTENING: f64 = 5.0;

/// One replay's figures, in the order of [`GOALS`]. They are cheaper than the full metrics.
#[derive(Debug, Clone, Copy)]
pub struct Figures([f64; 5]);

impl Figures {
    pub fn of(workload: &Workload, schedule: &Schedule) -> Self {
        let delays = || schedule.delays(workload);
        let mut all: Vec<f64> = delays().map(|(_, delay)| seconds(delay)).collect();
        let important =
            delays().filter(|&(job, _)| workload.requests[job].x.is_important()).map(|(_, delay)| seconds(delay));
        let soft = |delay: Option<f64>| delay.unwrap_or(0.0) + SOFTENING;
        Self([
            soft(mean(all.iter().copied())),
            mean(delays().map(|(job, delay)| bounded_slowdown(delay, schedule.run_time(workload, job)))).unwrap_or(1.0),
            soft(mean(important)),
            soft(percentile(&mut all, 99)),
            soft(all.iter().copied().reduce(f64::max)),
        ])
    }

    /// The same figures, with a longest delay of at least `floor_s`.
    pub fn with_longest_delay(mut self, floor_s: f64) -> Self {
        self.0[4] = self.0[4].max(floor_s);
        self
    }

    pub fn longest_delay_s(&self) -> f64 {
        self.0[4]
    }
}

pub struct Objective {
    weights: [f64; 5],
    max_delay_ratio: f64,
    important_ratio: f64,
}

impl Objective {
    pub fn new(settings: &SearchSettings) -> Result<Self> {
        let mut weights = [0.0; 5];
        for goal in settings.objective.split(',') {
            let (name, weight) =
                goal.split_once('=').map_or((goal.trim(), "1"), |(name, weight)| (name.trim(), weight.trim()));
            let at = GOALS
                .iter()
                .position(|known| *known == name)
                .ok_or_else(|| Error::unknown("objective", name, GOALS))?;
            let weight = weight.parse().ok().filter(|weight| (0.0..1e6).contains(weight));
            weights[at] = weight.ok_or_else(|| {
                Error::setting(format!("%s expects weights of 0 or more, found {}", quoted(goal)), &["objective"])
            })?;
        }
        let total: f64 = weights.iter().sum();
        if !(total > 0.0 && settings.max_delay_ratio > 0.0 && settings.important_ratio > 0.0) {
            return Err(Error::setting(
                "%s needs a weight above 0, and %s and %s must be above 0",
                &["objective", "max-delay-ratio", "important-ratio"],
            ));
        }
        Ok(Self {
            weights: weights.map(|weight| weight / total),
            max_delay_ratio: settings.max_delay_ratio,
            important_ratio: settings.important_ratio,
        })
    }

    /// The weighted mean of the log ratios to the baseline, plus penalties for the limits. Lower is better.
    pub fn loss(&self, candidate: &Figures, baseline: &Figures) -> f64 {
        let ratios: [f64; 5] = std::array::from_fn(|goal| (candidate.0[goal] / baseline.0[goal]).ln());
        let excess = (ratios[4] - (self.max_delay_ratio * MARGIN).ln()).max(0.0)
            + (ratios[2] - self.important_ratio.ln()).max(0.0);
        ratios.iter().zip(self.weights).map(|(ratio, weight)| ratio * weight).sum::<f64>() + PENALTY * excess
    }
}
