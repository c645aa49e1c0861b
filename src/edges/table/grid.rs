//! A table held in memory, for the formats that are not lines of text.

use super::size::too_large;
use super::split::Record;
use crate::core::error::{Error, Result, contain_panic};
use crate::core::limits;
use crate::edges::value::{ColumnType, Value, Values};

/// How many rows, comments aside, may stand above the header.
pub const SAMPLE_ROWS: usize = 30;

#[derive(Debug, Default)]
pub struct Grid {
    cells: Values,
    /// Each row's number in its file, and where its cells end.
    rows: Vec<(u64, usize)>,
    /// The zone that its timestamps are declared in, if they all are in one.
    pub zone: Option<String>,
}

impl Grid {
    pub fn push<'v>(&mut self, cell: impl Into<Value<'v>>) {
        self.cells.push(cell.into());
    }

    pub fn end_row(&mut self, file: &str, number: u64) -> Result<()> {
        if self.cells.len() - self.rows.last().map_or(0, |&(_, end)| end) > limits::COLUMNS {
            return Err(Error::at_line(
                file,
                number,
                format!(
                    "the row has more than the limit of {} columns",
                    limits::COLUMNS
                ),
            ));
        }
        self.rows.push((number, self.cells.len()));
        if self.cells.bytes() as u64 > limits::IN_MEMORY_BYTES {
            Err(too_large(file, limits::IN_MEMORY_BYTES))
        } else {
            Ok(())
        }
    }

    /// Copies a row into `record`; false past the last one.
    pub fn load(&self, row: usize, record: &mut Record) -> bool {
        let Some(&(number, end)) = self.rows.get(row) else {
            return false;
        };
        record.clear();
        record.line = number;
        let start = row
            .checked_sub(1)
            .map_or(0, |previous| self.rows[previous].1);
        (start..end).for_each(|cell| record.push_value(self.cells.get(cell)));
        true
    }

    /// All cells, so that tables can be told apart by a checksum.
    pub fn text(&self) -> String {
        (0..self.cells.len())
            .map(|cell| format!("{}\t", self.cells.get(cell)))
            .collect()
    }

    /// The type of a column's cells from row `first` on.
    pub fn column_type(&self, column: usize, first: usize) -> ColumnType {
        let starts = [0].into_iter().chain(self.rows.iter().map(|&(_, end)| end));
        let cells = starts
            .zip(&self.rows)
            .skip(first)
            .filter(|&(start, &(_, end))| start + column < end);
        let types = cells.filter_map(|(start, _)| self.cells.get(start + column).column_type());
        types
            .reduce(ColumnType::with)
            .unwrap_or(ColumnType::Untyped)
    }
}

/// Runs a third-party decoder, and reports a panic on a damaged file as the input error that it is.
pub fn decoded<T>(file: &str, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    contain_panic(decode)
        .unwrap_or_else(|| Err(Error::in_file(file, "the file is damaged; save it again")))
}
