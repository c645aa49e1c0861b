//! Each study answers one question: it takes typed settings and returns a typed result. Studies
//! never print and never spell a command-line flag, which is left to `fronts`.
//!
//! Start with `replay`, which simulates a trace under several policies, and `verdict`, which
//! decides whether a policy beats the baseline. The other modules fall into these groups:
//!
//! - `validate` and `calibrate` compare the simulation with the record, and fit it to the record.
//! - `whatif`, `sweep` and `forecast` simulate changes to a cluster, grids of settings and future
//!   start times.
//! - `labels`, `train` and `tune` make models. `prediction`, `comparison` and `vectors` apply them.
//! - `collect`, `advise` and `serve` work with a live cluster.
//! - `tasks` simulates jobs that consist of tasks, `inspection` describes a file, and `scenario`
//!   reads a file that combines several studies.
//! - `batches` and `limit_names` are helpers that several studies share.

pub mod advise;
pub mod batches;
pub mod calibrate;
pub mod collect;
pub mod comparison;
pub mod forecast;
pub mod inspection;
pub mod labels;
pub mod limit_names;
pub mod prediction;
pub mod replay;
pub mod scenario;
pub mod serve;
pub mod sweep;
pub mod tasks;
pub mod train;
pub mod tune;
pub mod validate;
pub mod vectors;
pub mod verdict;
pub mod whatif;
