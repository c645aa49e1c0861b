//! The level below the job queue: tasks and slots. Work and time are in the user's own unit.

mod capacity;
mod engine;
mod pending;
mod settings;
mod simple;
pub mod split;
mod workload;

#[cfg(test)]
mod tests;

pub use engine::{TaskCluster, TaskPolicy, TaskRun};
pub use settings::{SplitSettings, TaskRuns, TaskSettings};
pub use workload::TaskSet;

use crate::core::error::Result;
use crate::edges::table::{Field, Row};

/// Sums of a hundred million of these are still far from overflow.
pub const MOST_WORK: f64 = 1e15;

fn read_work(row: &Row) -> Result<f64> {
    row.number(Field::Work)?
        .filter(|work| (0.0..=MOST_WORK).contains(work))
        .ok_or_else(|| row.expected(Field::Work, "work from 0 to 1e15; it cannot be negative"))
}
