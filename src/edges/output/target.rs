//! The `Target` trait lets the same code write a table to a file, to a sheet of a workbook, or to
//! columns in memory for Python.

use super::typed::Cells;
use super::{Destination, Staged, TableWriter};
use crate::core::error::Result;
use crate::edges::value::{ColumnType, Value};

/// Receives a table's cells, row by row.
pub trait Rows {
    fn put(&mut self, value: Value) -> Result<()>;

    fn end_row(&mut self) -> Result<()>;
}

impl dyn Rows + '_ {
    pub fn cell<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<()> {
        self.put(value.into())
    }

    /// Writes the remaining cells of a row, and ends the row.
    pub fn row<'v>(&mut self, cells: impl IntoIterator<Item = Value<'v>>) -> Result<()> {
        cells.into_iter().try_for_each(|cell| self.put(cell))?;
        self.end_row()
    }
}

pub trait Target {
    type Written;

    fn write_table<H: Into<String>>(
        &self,
        columns: impl IntoIterator<Item = (H, ColumnType)>,
        fill: impl FnOnce(&mut dyn Rows) -> Result<()>,
    ) -> Result<Self::Written>;
}

impl Rows for TableWriter {
    fn put(&mut self, value: Value) -> Result<()> {
        self.cell(value)
    }

    fn end_row(&mut self) -> Result<()> {
        Self::end_row(self)
    }
}

impl Target for Destination {
    type Written = Staged;

    fn write_table<H: Into<String>>(
        &self,
        columns: impl IntoIterator<Item = (H, ColumnType)>,
        fill: impl FnOnce(&mut dyn Rows) -> Result<()>,
    ) -> Result<Staged> {
        let mut writer = TableWriter::create(self, columns)?;
        fill(&mut writer).and_then(|()| writer.finish())
    }
}

impl Rows for Cells {
    fn put(&mut self, value: Value) -> Result<()> {
        self.push(value);
        Ok(())
    }

    fn end_row(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Cells {
    pub(super) fn filled<H: Into<String>>(
        columns: impl IntoIterator<Item = (H, ColumnType)>,
        fill: impl FnOnce(&mut dyn Rows) -> Result<()>,
    ) -> Result<Self> {
        let mut cells = Self::new(
            columns
                .into_iter()
                .map(|(header, kind)| (header.into(), kind))
                .collect(),
        );
        fill(&mut cells).map(|()| cells)
    }
}

#[cfg(feature = "python")]
pub mod memory {
    use super::{Cells, ColumnType, Result, Rows, Target};
    use crate::edges::value::Series;

    pub type Frame = Vec<(String, Series)>;

    pub struct Memory;

    impl Target for Memory {
        type Written = Frame;

        fn write_table<H: Into<String>>(
            &self,
            columns: impl IntoIterator<Item = (H, ColumnType)>,
            fill: impl FnOnce(&mut dyn Rows) -> Result<()>,
        ) -> Result<Frame> {
            Cells::filled(columns, fill).map(|cells| cells.series())
        }
    }
}
