//! Input and output: the layer that turns files and a live Slurm cluster into the types of `core`,
//! and writes results back. It contains no scheduling rules.
//!
//! - `table` reads a table in any supported file format, and `value` defines its typed cells.
//! - `records` interprets the rows of a scheduler's accounting log.
//! - `input` uses both to build a trace, a table of jobs to score, or a tree of quotas.
//! - `slurm` reads Slurm's configuration files and dumps, and talks to a live cluster.
//! - `cluster_file`, `hadoop`, `model_file`, `onnx` and `settings_file` each handle one kind of
//!   file.
//! - `state_file` and `store` save work so that it survives a restart, and `lock` keeps two
//!   processes from writing the same file.
//! - `output` writes result files and tables.

pub mod cluster_file;
pub mod hadoop;
pub mod input;
mod lock;
pub mod model_file;
pub mod onnx;
pub mod output;
pub mod records;
pub mod settings_file;
pub mod slurm;
pub mod state_file;
pub mod store;
pub mod table;
pub mod value;
