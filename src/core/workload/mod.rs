//! These types describe the jobs that the simulator replays. The readers in `edges` build them.
//!
//! - `request` is one job as it was submitted, and `trace` holds all the jobs of a file.
//! - `replayed` selects the part of a trace that one replay covers.
//! - `catalog`, `names` and `au_tree` hold the names and quotas that jobs refer to by number.
//! - `site` describes a cluster of nodes, and what each job needs from it.
//! - `generate` makes synthetic traces. `time`, `peak` and `token_kind` are small utilities.

mod au_tree;
mod catalog;
pub mod generate;
mod names;
pub mod peak;
mod replayed;
mod request;
pub mod site;
pub mod time;
mod token_kind;
mod trace;

pub use au_tree::{AuTree, depth_order};
pub use catalog::{Catalog, ExtraColumn, name_pattern, series_key};
pub use names::{Names, Texts, stable_hash};
pub use replayed::{Window, Workload};
pub use request::{DEFAULT_ESTIMATE, Level, NO_LIMIT, Request};
pub use token_kind::TokenKind;
pub use trace::{RecordedEnd, RecordedJob, RecordedNodes, Trace};

/// The seed for all random choices, unless the user gives another.
pub const DEFAULT_SEED: u64 = 42;
