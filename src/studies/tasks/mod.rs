//! Simulates the level below the job queue, where the tasks of jobs are placed in slots. `workload`
//! reads the tasks, `settings` builds the cluster, and `engine` runs a policy from `simple` or
//! `capacity`, which takes its tasks from `pending`. `split` answers a separate question: how many
//! tasks a job should be split into. Work and time are in whatever unit the user's file has.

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

/// The largest amount of work or time that is accepted. The sum of a hundred million such values is
/// still far from overflow.
pub const MOST_WORK: f64 = 1e15;

fn read_work(row: &Row) -> Result<f64> {
    row.number(Field::Work)?
        .filter(|work| (0.0..=MOST_WORK).contains(work))
        .ok_or_else(|| row.expected(Field::Work, "work from 0 to 1e15; it cannot be negative"))
}
