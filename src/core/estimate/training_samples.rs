//! What the latest finished jobs of one class say about the next one.

use serde::{Deserialize, Serialize};

/// How many jobs a class remembers. More of them hardly improve the predictions.
pub const REMEMBERED: usize = 8;
/// Until a class shows otherwise, its run times grow with this power of the declared estimate.
const USUAL_SLOPE: f32 = 0.5;
/// The spread of declared estimates, as a sum of squares, that counts as much as that belief.
const SLOPE_PRIOR_WEIGHT: f32 = 0.5;

/// One finished job. Both times are logarithms of milliseconds.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct TrainingSample {
    pub declared: f32,
    pub run: f32,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct TrainingSamples {
    /// The newest comes first.
    latest: [TrainingSample; REMEMBERED],
    /// How many jobs the class has learned from in all.
    pub count: u32,
    /// How closely the run times follow the declared estimates, from 0 to 1.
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

    pub fn add(&mut self, training_sample: TrainingSample) {
        self.latest.copy_within(..REMEMBERED - 1, 1);
        self.latest[0] = training_sample;
        self.count = self.count.saturating_add(1).min(u32::MAX - 1);

        let training_samples = self.remembered();
        let mean = training_samples.iter().map(|own| own.declared).sum::<f32>()
            / training_samples.len() as f32;
        let (mut covariance, mut variance) = (USUAL_SLOPE * SLOPE_PRIOR_WEIGHT, SLOPE_PRIOR_WEIGHT);
        for own in training_samples {
            covariance += (own.declared - mean) * (own.run - training_sample.run);
            variance += (own.declared - mean).powi(2);
        }
        self.slope = (covariance / variance).clamp(0.0, 1.0);
    }

    /// The log of each job's run time, had it declared this estimate. The newest comes first.
    pub fn runs_for(&self, declared: f32) -> impl Iterator<Item = f32> {
        let training_samples = self.remembered().iter();
        training_samples.map(move |own| own.run + self.slope * (declared - own.declared))
    }

    /// The log of each job's run time over its declared estimate.
    pub fn ratios(&self) -> impl Iterator<Item = f32> {
        self.remembered().iter().map(|own| own.run - own.declared)
    }
}
