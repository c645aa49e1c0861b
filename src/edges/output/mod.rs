//! Writes output files, either completely or not at all, in the format that the extension names.
//! `file` stages and commits a file, and `protection` decides what may be replaced and who may read
//! the result. `table` writes tables, with `typed` and `workbook` for the formats whose columns
//! have types. `target` lets a caller write the same table to a file or to memory.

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
