//! The table reader that every tabular input goes through. A `Table` is opened from a `Source`, and
//! yields each `Row` with its cells as typed values. The modules follow the steps of reading:
//!
//! 1. `source`, `log_folder` and `size` provide the bytes, and `text` decodes them into lines.
//! 2. `opening` builds the `Table`, which `opened` defines. `layout` and `header` detect its
//!    `shape`, and `columns` maps each `field` to a column according to the `settings`.
//! 3. `records` streams the rows, which `split` and `quoted` divide into cells. `logs` and `swf`
//!    handle scheduler logs. `workbook`, `json`, `frame_codec` and `polars_codec` load other
//!    formats into a `grid`.
//! 4. `row` and `time` convert cells to values. They parse with `cell`, and resolve ambiguous cells
//!    with `style`.
//! 5. `reading` passes each row to the caller and counts it in a `summary`. `cut` detects truncated
//!    names.

pub mod cell;
mod columns;
mod cut;
pub mod field;
pub mod frame_codec;
mod grid;
mod header;
mod json;
mod layout;
mod log_folder;
mod logs;
mod opened;
mod opening;
#[cfg(feature = "parquet")]
mod polars_codec;
mod quoted;
mod reading;
mod records;
mod row;
pub mod settings;
mod shape;
mod size;
mod source;
mod split;
mod style;
mod summary;
pub mod swf;
mod text;
mod time;
mod workbook;

pub use self::field::Field;
pub use self::grid::Grid;
pub use self::log_folder::open_folder;
pub use self::opened::Table;
pub use self::reading::RowStatus;
pub use self::row::Row;
pub use self::settings::{ClusterSettings, Pair, TableSettings};
pub use self::shape::UNCUT_ADVICE;
pub use self::source::{MODEL_MAGIC, Source, is_readable_by_all, sha256_hex};
pub use self::summary::ReadSummary;
pub use self::time::{Clock, SLURM_UNSET, Time};
