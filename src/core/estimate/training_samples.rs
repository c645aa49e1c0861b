//! The latest finished jobs of one class, from which the run time of its next job is predicted. The
//! samples are adjusted for differences in the declared estimate by a log-log regression.

use serde::{Deserialize, Serialize};

/// How many samples a class keeps. Keeping more hardly improves the predictions.
pub const REMEMBERED: usize = 8;
/// The prior slope. Until a class's samples show otherwise, its run times are assumed to grow with
/// this power of the declared estimate.
const USUAL_SLOPE: f32 = 0.5;
/// The weight of the prior slope. Samples have the same weight when their log declared estimates
/// have this sum of squared deviations.
const SLOPE_PRIOR_WEIGHT: f32 = 0.5;

/// One finished job. Both times are logarithms of milliseconds.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct TrainingSample {
    pub declared: f32,
    pub run: f32,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct TrainingSamples {
    /// The samples, newest first.
    latest: [TrainingSample; REMEMBERED],
    /// The total number of jobs that the class has learned from.
    pub count: u32,
    /// The slope of the log run time against the log declared estimate, from 0 to 1.
    slope: f32,
}

impl Default for TrainingSamples {
    fn default() -> Self {
        Self::NONE
    }
}

impl TrainingSamples {
    pub const NONE: Self = Self {
        latest: [TrainingSample {
            declared: 0.0,
            run: 0.0,
        }; REMEMBERED],
        count: 0,
        slope: USUAL_SLOPE,
    };

    fn remembered(&self) -> &[TrainingSample] {
        &self.latest[..REMEMBERED.min(self.count as usize)]
    }

    pub fn add(&mut self, newest: TrainingSample) {
        self.latest.copy_within(..REMEMBERED - 1, 1);
        self.latest[0] = newest;
        self.count = self.count.saturating_add(1).min(u32::MAX - 1);

        let samples = self.remembered();
        let mean = samples.iter().map(|sample| sample.declared).sum::<f32>() / samples.len() as f32;
        let (mut covariance, mut variance) = (USUAL_SLOPE * SLOPE_PRIOR_WEIGHT, SLOPE_PRIOR_WEIGHT);
        for sample in samples {
            covariance += (sample.declared - mean) * (sample.run - newest.run);
            variance += (sample.declared - mean).powi(2);
        }
        self.slope = (covariance / variance).clamp(0.0, 1.0);
    }

    /// The log of each sample's run time, adjusted to the log estimate `declared`. The newest
    /// sample comes first.
    pub fn runs_for(&self, declared: f32) -> impl Iterator<Item = f32> {
        let samples = self.remembered().iter();
        samples.map(move |sample| sample.run + self.slope * (declared - sample.declared))
    }

    /// For each sample, log(run time / declared estimate).
    pub fn ratios(&self) -> impl Iterator<Item = f32> {
        self.remembered()
            .iter()
            .map(|sample| sample.run - sample.declared)
    }
}
