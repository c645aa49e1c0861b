//! Run-time estimates from the jobs that have finished.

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

/// The estimate, doubled until it is longer than the time already run.
pub fn doubled_past(estimate: Millis, run: Millis) -> Millis {
    std::iter::successors(Some(estimate.max(1)), |estimate| estimate.checked_mul(2))
        .find(|&estimate| estimate > run)
        .unwrap_or(Millis::MAX)
}
