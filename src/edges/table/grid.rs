//! Holds a whole table in memory. Formats that cannot be streamed line by line, such as workbooks,
//! JSON and Parquet, are loaded into a `Grid` first.

use super::size::too_large;
use super::split::Record;
use crate::core::error::{Error, Result, contain_panic};
use crate::core::limits;
use crate::edges::value::{ColumnType, Value, Values};

/// How many rows, not counting comments, are searched for the header.
pub const SAMPLE_ROWS: usize = 30;

#[derive(Debug, Default)]
pub struct Grid {
    cells: Values,
    /// For each row, its number in the file and the index in `cells` at which it ends.
    rows: Vec<(u64, usize)>,
    /// The time zone of the timestamps, if they all declare the same one.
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

    /// Copies a row into `record`. Returns false if there is no such row.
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

    /// Returns all cells as one text, from which the table's checksum is computed.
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

/// Runs a third-party decoder. If a damaged file makes it panic, the panic is reported as an input
/// error.
pub fn decoded<T>(file: &str, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    contain_panic(decode)
        .unwrap_or_else(|| Err(Error::in_file(file, "the file is damaged; save it again")))
}
