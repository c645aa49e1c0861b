//! Bytes to rows to jobs. One table reader lies under every format's mapping.

mod accounting;
mod asks;
pub mod cell;
mod doubts;
mod dump_start;
mod extras;
pub mod field;
pub mod hosts;
mod job_rows;
mod job_state;
mod job_table;
mod job_times;
mod pools;
mod quotas;
mod raw_features;
mod rewind;
mod sacct;
mod same_id;
pub mod settings;
mod site_rows;
mod source;
pub mod submit_line;
mod summary;
mod swf;
pub mod table;
mod text;
mod tokens;
mod trace;
mod trace_rows;
pub mod tres;
mod units;

#[cfg(test)]
mod tests;

pub use extras::ExtraReader;
pub use field::Field;
pub use job_rows::{ImportanceMap, NEVER_STARTED, NOT_ENDED};
pub use job_table::JobTable;
pub use quotas::read_quotas;
pub use raw_features::raw_schema;
pub use rewind::is_stuck;
pub use sacct::SACCT_FIELDS;
pub use settings::{ClusterSettings, Pair, TableSettings};
pub use site_rows::FITS_NO_NODES;
pub use source::{MODEL_MAGIC, Source, is_readable_by_all, sha256_hex};
pub use summary::ReadSummary;
pub use table::{Row, Table, Verdict};
pub use tokens::{TokenSource, tres_count};
pub use trace::{CapacityOrigin, LoadedTrace, TRACE_FIELDS, read_trace};
