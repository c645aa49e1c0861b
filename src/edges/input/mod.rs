//! Bytes to rows to jobs. One table reader lies under every format's mapping.

pub mod cell;
pub mod field;
mod job_rows;
mod job_table;
mod quotas;
pub mod settings;
mod source;
mod summary;
mod swf;
pub mod table;
mod text;
mod trace;

#[cfg(test)]
mod tests;

pub use field::Field;
pub use job_rows::{ExtraReader, ImportanceMap, TokenSource, tres_count};
pub use job_table::JobTable;
pub use quotas::read_quotas;
pub use settings::{ClusterSettings, Pair, TableSettings};
pub use source::{Source, sha256_hex};
pub use summary::ReadSummary;
pub use table::{Row, Table, Verdict};
pub use trace::{CapacityOrigin, LoadedTrace, SACCT_FIELDS, read_trace};
