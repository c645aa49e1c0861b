//! The ground floor: jobs, the engine, policies, features, trees and metrics. It touches no file,
//! clock or flag.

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
