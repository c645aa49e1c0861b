//! Defines the result of layout detection: how a file is divided into cells, and where its data
//! starts.

use std::sync::Arc;

use super::grid::Grid;
use super::settings::Format;
use super::workbook::Sheets;

pub enum Shape {
    Delimited(String),
    /// The output of `sacct -P`. Quotes have no special meaning, and free text can contain the
    /// delimiter or a line break.
    Unescaped(String),
    /// Fixed-width columns, with the position at which each starts.
    Fixed(Vec<usize>),
    /// Cells separated by runs of white space.
    Words,
    /// The lines of a PBS, LSF or Grid Engine log.
    Log,
    Grid(Arc<Grid>),
}

pub struct Layout {
    pub shape: Shape,
    pub format: Format,
    pub headers: Vec<String>,
    /// How many lines, or rows of a grid, come before the data.
    pub skip: usize,
    pub preamble: Vec<String>,
    pub sheets: Sheets,
}

/// The advice to give if fixed-width columns have truncated some cells.
pub const UNCUT_ADVICE: &str = "make the dump again with -P, which cuts nothing";
