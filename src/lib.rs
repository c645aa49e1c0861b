//! Ares learns job priorities. It replays a cluster's job trace under those priorities and under
//! the cluster's current scheduler, so that the two can be compared.
//!
//! Use [`train`] or [`tune`] to get a [`Model`], a [`Simulation`] to replay a trace, and
//! [`compare`] to compare rankings:
//!
//! ```
//! use ares::{Estimates, Policy, ReplaySettings, Simulation, TrainSettings};
//!
//! let model = ares::train("data/labelled.csv", &TrainSettings::new().trees(20))?.model;
//! let simulation = Simulation::with_settings("data/trace.csv",
//! &ReplaySettings::new().quotas("data/quotas.csv"))?;
//! let baseline = simulation.replay(&Policy::named("quota"))?;
//! let learned = simulation.replay(&Policy::of_model(&model).estimates(Estimates::History))?;
//! assert!(learned.mean_delay_min() < baseline.mean_delay_min());
//! assert_eq!(learned.jobs().len(), 6000);
//! # Ok::<(), ares::Error>(())
//! ```
//!
//! Implement [`Order`] to rank the waiting jobs with Rust code instead of a formula:
//!
//! ```
//! use ares::{Cluster, Order, Simulation, Waiting};
//!
//! /// The narrowest job goes first.
//! struct Narrowest;
//!
//! impl Order for Narrowest {
//!     fn score(&mut self, job: &Waiting, _: &Cluster) -> f64 {
//!         f64::from(job.tokens())
//!     }
//! }
//!
//! let simulation = Simulation::open("data/trace.csv", ["--quotas", "data/quotas.csv"])?;
//! let baseline = simulation.run("quota")?;
//! let narrowest = simulation.run_order(&mut Narrowest, "first-fit")?;
//! assert!(narrowest.mean_delay_min() < baseline.mean_delay_min());
//! # Ok::<(), ares::Error>(())
//! ```
//!
//! The default feature `cli` builds the `ares` command. A program that only uses the library can
//! turn the feature off.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
#![cfg_attr(
    not(test),
    warn(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::print_stdout,
        clippy::print_stderr
    )
)]
// Only the command line calls some of the studies, so they are unused without the `cli` feature.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

/// Runs the manual's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Manual;

mod core;
mod edges;
mod fronts;
mod studies;
#[cfg(test)]
mod testing;

pub use self::core::error::{Error, Place, Result};
pub use self::core::learn::{Ensemble, EnsembleParams, Learner, ValidEnsembleParams};
pub use self::core::message::Message;
pub use self::core::policy::{Event, Lane};
pub use self::core::replay::Fate;
pub use self::core::workload::TokenKind;
pub use self::fronts::api::{
    Admission, Cluster, Comparison, Decision, JobResult, Model, Order, Outcome, Policy, QueuedJob,
    RankedJob, Service, Simulation, Submission, Trained, Tuned, Waiting, compare, train, tune,
};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use self::fronts::cli::main as run_command_line;
pub use self::studies::replay::{Estimates, Moment, ReplaySettings};
pub use self::studies::serve::ServeSettings;
pub use self::studies::train::TrainSettings;
pub use self::studies::tune::{Target, TuneSettings};
