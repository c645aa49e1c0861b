//! The mock cluster as a value: it runs to a time, forks, and goes on.
//!
//! The engine owns the facts. A [`JobSource`] says what arrives and how long jobs run, a [`Scheduler`]
//! decides, and a [`Sink`] is told what happened.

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
