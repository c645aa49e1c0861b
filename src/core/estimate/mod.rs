//! Run-time estimates from the jobs that have finished.

mod accuracy;
mod classes;
mod history;

pub use accuracy::Accuracy;
pub use history::{History, Kin, Memory};

use crate::core::workload::time::Millis;

/// The estimate, doubled until it is longer than the time already run.
pub fn doubled_past(estimate: Millis, run: Millis) -> Millis {
    std::iter::successors(Some(estimate.max(1)), |estimate| estimate.checked_mul(2))
        .find(|&estimate| estimate > run)
        .unwrap_or(Millis::MAX)
}
