//! Predicts run times from the jobs that have finished.
//!
//! `classes` groups similar jobs, and `training_samples` keeps the latest finished jobs of each
//! class. `run_times` combines those samples into a distribution (`outlook`), from which `history`
//! takes the single estimate that schedulers use. `accuracy` measures the errors.

mod accuracy;
mod classes;
mod history;
mod outlook;
mod run_times;
mod training_samples;

pub use accuracy::Accuracy;
pub use classes::Traits;
pub use history::History;
pub use outlook::Outlook;
pub use run_times::{Kind, Memory, RunTimes};

use crate::core::workload::time::Millis;

/// Doubles the estimate until it is longer than `run`, the time already run.
pub fn doubled_past(estimate: Millis, run: Millis) -> Millis {
    std::iter::successors(Some(estimate.max(1)), |estimate| estimate.checked_mul(2))
        .find(|&estimate| estimate > run)
        .unwrap_or(Millis::MAX)
}
