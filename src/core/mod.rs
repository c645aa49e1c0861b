//! This is the bottom layer of the crate. It never touches a file, a clock or a command-line flag.
//!
//! - `workload` holds the jobs. `spec` describes a cluster, `facts` infers such a description from
//!   the record, and `compile` converts it into the form that the simulator reads.
//! - `engine` is the simulator, and `policy` holds its schedulers. `replay` runs a trace through
//!   both and computes the metrics. `live` runs a policy on events that another program reports.
//! - `features`, `learn` and `model` encode jobs, train trees and score jobs. `estimate` predicts
//!   run times.
//! - The other modules are small utilities that all layers share.

pub mod caller;
pub mod compile;
pub mod engine;
pub mod error;
pub mod estimate;
pub mod facts;
pub mod features;
pub mod keyword;
pub mod learn;
pub mod limits;
pub mod live;
pub mod message;
pub mod model;
pub mod policy;
pub mod progress;
pub mod replay;
pub mod saved;
pub mod spec;
pub mod stats;
pub mod workload;
