//! The discrete-event simulator. A simulation is a plain value that can run up to a given time, be
//! cloned into a fork, and continue.
//!
//! `sim` holds the event loop, which owns the facts in `state`, `cluster` and `job`, and keeps its
//! upcoming events in `ends` and `held`. The loop talks to three traits: a [`JobSource`] says which
//! jobs arrive and how long they run, a [`Scheduler`] decides which jobs start, and a [`Sink`] is
//! told what happened.

mod cluster;
mod ends;
mod held;
mod job;
mod job_source;
mod scheduler;
mod sim;
mod sink;
mod state;

pub use self::cluster::Cluster;
pub use self::job::{Handle, Job, JobId};
pub use self::job_source::{JobSource, Past};
pub use self::scheduler::{Alarm, Decision, Scheduler, Successor};
pub use self::sim::Sim;
pub use self::sink::{Change, Ranked, Reason, Sink};
pub use self::state::{SavedState, State};
