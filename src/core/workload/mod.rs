//! Jobs, the AUs that own them, and time.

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

/// The seed of everything random, unless the user gives another.
pub const DEFAULT_SEED: u64 = 42;
