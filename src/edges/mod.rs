//! Where data comes in and goes out: tables, sites' files, model files, ONNX and live Slurm. No
//! scheduling rule lives here.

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
