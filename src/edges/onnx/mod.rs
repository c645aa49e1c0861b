//! Exports models to ONNX and imports tree ensembles from it, as `docs/onnx.md` describes. `export`
//! builds a `graph` with the help of `fields`, `formula`, `write_trees` and `guard`. `import`
//! converts a file's trees with `read_trees`, and checks in `losses` whether the converter dropped
//! anything. `replay` uses an exported file as a policy by running it with `program`, and `proto`
//! defines the file format.

mod export;
mod fields;
mod formula;
mod graph;
mod guard;
mod import;
mod losses;
mod program;
mod proto;
mod read_trees;
mod replay;
mod write_trees;

use prost::Message;
use prost::bytes::Bytes;

pub use self::export::{Exported, OUTPUT, check_name, export};
pub use self::fields::{Content, RawField};
pub use self::import::{ImportSettings, Imported, import};
pub use self::replay::ExportedFile;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::edges::table::Source;

/// The domain of ONNX's operators for classical machine learning.
const ML: &str = "ai.onnx.ml";
const TREES: &str = "TreeEnsembleRegressor";
const PRODUCER: &str = "ares";

/// Decodes an ONNX file, and returns its graph separately from the rest.
fn decode(source: &Source) -> Result<(proto::File, proto::Graph)> {
    let file = proto::File::decode(Bytes::from(source.bytes(limits::ONNX_BYTES)?)).ok();
    let whole = file.filter(|file| !file.opsets.is_empty());
    whole
        .and_then(|mut file| file.graph.take().map(|graph| (file, graph)))
        .ok_or_else(|| {
            Error::in_file(
                source.name(),
                "this is not a whole ONNX model: it is cut short, damaged, or of another format",
            )
        })
}
