//! Learns job priorities, and replays a cluster's job trace under them and under today's scheduler.
//!
//! Most of the work is done by the `ares` command. This library is for what a command line cannot
//! say: an [`Order`] of your own, or the forest on data of your own.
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
//! let own = simulation.run_order(&mut Narrowest, "first-fit")?;
//! assert!(own.mean_delay_min() < baseline.mean_delay_min());
//! # Ok::<(), ares::Error>(())
//! ```

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::print_stdout, clippy::print_stderr))]

mod cli;
mod error;
mod estimate;
mod experiment;
mod features;
mod input;
mod labels;
mod learn;
mod limits;
mod model;
mod output;
mod policy;
mod replay;
mod report;
mod simulation;
mod slurm;
mod state;
mod stats;
mod tasks;
#[cfg(test)]
mod testing;
mod tune;
mod workload;

#[doc(hidden)]
pub use cli::main as run_command_line;
pub use error::{Error, Place, Result};
pub use learn::{Ensemble, EnsembleParams, ValidEnsembleParams};
pub use policy::{Event, Lane, Order};
pub use simulation::{Outcome, Simulation};
pub use state::{Cluster, Waiting};
