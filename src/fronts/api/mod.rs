//! The Rust API. What is public here is public for good.

mod builders;
mod learning;
mod order;
mod outcome;
mod policy;
mod service;
mod simulation;

pub use self::learning::{Comparison, Model, RankedJob, Trained, Tuned, compare, train, tune};
pub use self::order::{Cluster, Order, Waiting};
pub use self::outcome::{JobResult, Outcome};
pub use self::policy::{Admission, Policy};
pub use self::service::{Decision, QueuedJob, Service, Submission};
pub use self::simulation::Simulation;
use crate::core::message::Message;
use crate::edges::table::ReadSummary;

/// The warnings of reading a file, and then the others.
fn warnings<'m>(read: &ReadSummary, others: impl IntoIterator<Item = &'m Message>) -> Vec<Message> {
    read.warnings
        .iter()
        .cloned()
        .map(Message::from)
        .chain(others.into_iter().cloned())
        .collect()
}
