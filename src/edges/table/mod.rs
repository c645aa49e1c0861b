//! The one table reader: finds a file's layout and header, and hands out its rows.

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
