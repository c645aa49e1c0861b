//! Models in and out as ONNX. `docs/onnx.md` describes both for users.

mod export;
mod fields;
mod formula;
mod graph;
mod import;
mod proto;
mod read_trees;
mod write_trees;

pub use self::export::{Exported, OUTPUT, check_name, export};
pub use self::fields::RawField;
pub use self::import::{ImportSettings, import};

/// The domain of ONNX's operators for classical machine learning.
const ML: &str = "ai.onnx.ml";
const TREES: &str = "TreeEnsembleRegressor";
const PRODUCER: &str = "ares";
