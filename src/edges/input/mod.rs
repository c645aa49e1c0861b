//! Reads a whole table as a trace, as jobs to score, or as quotas.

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
