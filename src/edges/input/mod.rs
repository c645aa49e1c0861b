//! Reads a whole table as a trace, as jobs to score, or as a tree of quotas.
//!
//! - `trace` builds a trace. It collects the jobs with `trace_rows`, checks their `units`, and
//!   reports `warnings`.
//! - `pools` and `recorded_cluster` determine the cluster that the trace runs on, and `dump_start`
//!   finds the time from which a dump is complete.
//! - `job_table` builds the input matrix for training and prediction.
//! - `extras` reads additional feature columns, and `raw_features` maps the feature names of an
//!   imported model to inputs.
//! - `quotas` reads the tree of AUs.

mod dump_start;
mod extras;
mod job_table;
mod pools;
mod quotas;
mod raw_features;
mod recorded_cluster;
mod trace;
mod trace_rows;
mod units;
mod warnings;

#[cfg(test)]
mod tests;

pub use extras::ExtraReader;
pub use job_table::JobTable;
pub use quotas::read_quotas;
pub use raw_features::raw_schema;
pub use trace::{CapacityOrigin, LoadedTrace, TRACE_FIELDS, read_trace};
