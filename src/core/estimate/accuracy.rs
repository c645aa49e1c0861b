//! Measures how far estimates are from the true run times. A replay's metrics use this to compare
//! the declared estimates with those from history.

use serde::Serialize;

use crate::core::stats::{mean, percentile};
use crate::core::workload::time::{Millis, minutes};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Accuracy {
    pub jobs: usize,
    /// The median error factor. A job's factor is the larger of its estimate and its run time,
    /// divided by the smaller.
    pub median_error_factor: f64,
    pub mean_absolute_error_min: f64,
    pub within_factor_two: f64,
    pub too_short: f64,
}

impl Accuracy {
    /// Takes pairs of an estimate and a run time, both positive. Returns `None` if there are no
    /// pairs.
    pub fn of(pairs: impl Iterator<Item = (Millis, Millis)> + Clone) -> Option<Self> {
        let mut factors: Vec<f64> = pairs
            .clone()
            .map(|(estimate, run)| estimate.max(run) as f64 / estimate.min(run) as f64)
            .collect();
        Some(Self {
            jobs: factors.len(),
            within_factor_two: mean(factors.iter().map(|&factor| f64::from(factor <= 2.0)))?,
            median_error_factor: percentile(&mut factors, 50)?,
            mean_absolute_error_min: mean(
                pairs
                    .clone()
                    .map(|(estimate, run)| minutes((estimate - run).abs())),
            )?,
            too_short: mean(pairs.map(|(estimate, run)| f64::from(estimate < run)))?,
        })
    }
}
