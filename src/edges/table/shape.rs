//! How the cells of a file are laid out.

use std::sync::Arc;

use super::grid::Grid;
use super::settings::Format;
use super::workbook::Sheets;

pub enum Shape {
    Delimited(String),
    /// `sacct -P`: quotes mean nothing, and free text can hold the delimiter or a line break.
    Unescaped(String),
    /// The position at which each column starts.
    Fixed(Vec<usize>),
    Words,
    /// The lines of another scheduler's log.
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

/// For a table whose fixed widths have cut some cells short.
pub const UNCUT_ADVICE: &str = "make the dump again with -P, which cuts nothing";
