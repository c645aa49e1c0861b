#![allow(dead_code, unused_imports)]
mod error;
mod estimate;
mod features;
mod learn;
mod model;
mod state;
mod policy;
mod replay;
pub use error::Error;
mod input;
mod limits;
mod output;
mod stats;
mod workload;
