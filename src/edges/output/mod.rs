//! Writing files: whole or not at all, and in the format that the extension names.

mod file;
mod table;
mod target;
mod typed;

pub use file::{Destination, Staged};
pub use table::TableWriter;
#[cfg(feature = "python")]
pub use target::memory::{Frame, Memory};
pub use target::{Rows, Target};
