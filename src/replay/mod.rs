//! The mock cluster: the event loop, what it records, and the metrics of a schedule.

pub mod breakdown;
pub mod check;
mod engine;
pub mod explain;
pub mod metrics;
mod observer;
mod schedule;
pub mod setup;
pub mod snapshot;
pub mod timeline;

#[cfg(test)]
mod tests;

pub use self::engine::{Replay, Rules};
pub use self::observer::{Observer, Reason, RoundReport};
pub use self::schedule::{Schedule, Slot, State};
