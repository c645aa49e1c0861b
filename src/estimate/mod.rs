//! Run-time estimates from the jobs that have finished.

mod accuracy;
mod classes;
mod history;

pub use accuracy::Accuracy;
pub use classes::Classes;
pub use history::{History, Memory};
