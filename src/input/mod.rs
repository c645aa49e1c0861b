//! Bytes to rows to jobs. One table reader lies under every format's mapping.

pub mod cell;
pub mod field;
mod job_rows;
pub mod options;
mod quotas;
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
pub use options::TableOptions;
pub use quotas::read_quotas;
pub use source::{Fingerprint, Source, sha256_hex};
pub use summary::ReadSummary;
pub use table::{Row, Table, Verdict};
pub use trace::{CapacityOrigin, LoadedTrace, SACCT_FIELDS, TraceOptions, read_trace};
