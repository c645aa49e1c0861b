//! Writing files: whole or not at all, and in the format that the extension names.

mod file;
pub mod protection;
mod table;
mod target;
mod typed;
mod workbook;

pub use file::{Audience, Destination, Staged};
pub use table::TableWriter;
#[cfg(feature = "python")]
pub use target::memory::{Frame, Memory};
pub use target::{Rows, Target};
pub use workbook::{NewSheet, Sheet};
