//! The public Rust API, which `lib.rs` exports. Everything that is public here must stay compatible
//! in later releases.
//!
//! `simulation` replays a trace under a `policy` and returns an `outcome`. `order` lets a caller
//! supply a ranking in Rust code. `learning` trains, tunes and compares models, `service` runs a
//! policy for an external scheduler, and `builders` adds builder methods to the settings types.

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

/// Returns the warnings from reading a file, followed by `others`.
fn warnings<'m>(read: &ReadSummary, others: impl IntoIterator<Item = &'m Message>) -> Vec<Message> {
    read.warnings
        .iter()
        .cloned()
        .map(Message::from)
        .chain(others.into_iter().cloned())
        .collect()
}
