//! The predicted distribution of one job's run time. The `plan` order and forecasts use the whole
//! distribution in place of a single estimate.

use serde::{Deserialize, Serialize};

use crate::core::workload::time::{MINUTE, Millis, SECOND};

pub const QUANTILES: usize = 16;

/// Evenly spaced quantiles of a job's run time, in milliseconds and in ascending order. All of them
/// are equally likely.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Outlook(pub(super) [f64; QUANTILES]);

impl Outlook {
    /// For a job whose run time is known.
    pub fn certain(run_time: Millis) -> Self {
        Self([run_time as f64; QUANTILES])
    }

    /// The quantiles that are still possible once the job has run for the time `run`.
    pub fn longer_than(&self, run: Millis) -> &[f64] {
        &self.0[self.0.partition_point(|&time| time <= run as f64)..]
    }

    /// A high estimate of the run time. It lies as far above the highest quantile as the lowest
    /// quantile lies below it, so it is exact if the run time is known.
    pub fn cautious(&self) -> f64 {
        2.0 * self.0[QUANTILES - 1] - self.0[0]
    }

    /// The expected value of a function of the run time.
    pub fn mean_of(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.0.iter().map(|&time| of(time)).sum::<f64>() / QUANTILES as f64
    }

    pub fn geometric_mean(&self) -> f64 {
        self.mean_of(f64::ln).exp()
    }

    /// The expected remaining time of a job that has run for the time `run`. The mean includes one
    /// extra outcome, in which the job runs for about as long again, within its limit. That outcome
    /// is the only one left once the job has outlived every quantile.
    pub fn left_after(&self, run: Millis, limit: Millis) -> f64 {
        let unforeseen = (run + MINUTE).min(limit.saturating_sub(run)).max(SECOND) as f64;
        let longer = self.longer_than(run);
        let left: f64 = longer.iter().map(|time| time - run as f64).sum();
        (unforeseen + left) / (longer.len() + 1) as f64
    }
}
