//! Writes tables as the sheets of an Excel workbook. A workbook holds either one plain table, or
//! several sheets that are formatted for reading.

use std::io::{self, Write};

use rust_xlsxwriter::{
    DocProperties, ExcelDateTime, Format, FormatAlign, Workbook, Worksheet, XlsxError,
};

use super::typed::Cells;
use super::{Destination, Rows, Staged, Target};
use crate::core::error::{Error, Result, contain_panic};
use crate::core::workload::time::DAY;
use crate::edges::value::{ColumnType, Scalar, Value};

/// The limits on a column's width, in characters. A longer header is wrapped.
const NARROWEST_COLUMN: usize = 14;
const WIDEST_COLUMN: usize = 70;
/// The paragraphs above a table are split into lines of this many characters, since their cells do
/// not wrap text.
const LINE_WIDTH: usize = 120;

/// A table that is laid out for people to read.
#[derive(Clone)]
pub struct Sheet {
    pub name: String,
    /// The paragraphs above the table. The first is the title.
    pub preamble: Vec<String>,
    cells: Cells,
}

/// A target that turns a table into a sheet with this name.
pub struct NewSheet(pub &'static str);

impl Target for NewSheet {
    type Written = Sheet;

    fn write_table<H: Into<String>>(
        &self,
        columns: impl IntoIterator<Item = (H, ColumnType)>,
        fill: impl FnOnce(&mut dyn Rows) -> Result<()>,
    ) -> Result<Sheet> {
        let cells = Cells::filled(columns, fill)?;
        Ok(Sheet {
            name: self.0.into(),
            preamble: Vec::new(),
            cells,
        })
    }
}

/// A writer that always reports success and keeps its first error for the caller. If the zip
/// library saw the error, it would print it.
struct DeferredErrors<W> {
    out: W,
    failure: Option<io::Error>,
}

impl<W: Write> Write for DeferredErrors<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.failure = self
            .failure
            .take()
            .or_else(|| self.out.write_all(bytes).err());
        Ok(bytes.len())
    }

    /// This does nothing, because the caller flushes the inner writer.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Cells {
    /// Writes the header into the row `top`, and the data rows below it.
    fn write_rows(
        &self,
        sheet: &mut Worksheet,
        top: u32,
        header_format: &Format,
    ) -> Result<(), XlsxError> {
        /// Spreadsheets store dates as day numbers, and this is the number of 1 January 1970.
        const DAY_OF_1970: f64 = 25_569.0;
        let [date, duration] =
            ["yyyy-mm-dd hh:mm:ss", "[h]:mm:ss"].map(|format| Format::new().set_num_format(format));
        let days = |time: i64| time as f64 / DAY as f64;
        let columns = self.settled_columns();
        for (((header, _), (_, kind)), across) in self.columns.iter().zip(&columns).zip(0..) {
            sheet.write_string_with_format(top, across, header, header_format)?;
            if *kind == ColumnType::WallTime {
                sheet.set_column_width(across, 19)?;
            }
        }
        for (row, down) in (0..self.rows()).zip(top + 1..) {
            for (&(_, kind), across) in columns.iter().zip(0..) {
                let value = self.cell(row, across.into(), kind);
                // In a text column every value is written as a string, which the last arm does.
                let typed_value = if kind == ColumnType::Text {
                    Value::Missing
                } else {
                    value
                };
                match typed_value {
                    Value::Scalar(Scalar::Whole(whole)) if whole.unsigned_abs() < 1 << 53 => {
                        sheet.write_number(down, across, whole as f64)?
                    }
                    Value::Scalar(Scalar::Real(real)) => sheet.write_number(down, across, real)?,
                    Value::Scalar(Scalar::Flag(flag)) => sheet.write_boolean(down, across, flag)?,
                    Value::Scalar(Scalar::WallTime(time)) => sheet.write_number_with_format(
                        down,
                        across,
                        DAY_OF_1970 + days(time),
                        &date,
                    )?,
                    Value::Scalar(Scalar::Duration(time)) => {
                        sheet.write_number_with_format(down, across, days(time), &duration)?
                    }
                    _ => sheet.write_string(down, across, value.to_string())?,
                };
            }
        }
        Ok(())
    }

    /// Writes a workbook that holds only this table.
    pub fn write_workbook(&self, out: impl Write + Send) -> io::Result<()> {
        write_workbook(out, |workbook| {
            self.write_rows(
                workbook.add_worksheet_with_constant_memory()?,
                0,
                &Format::new(),
            )
        })
    }
}

impl Sheet {
    /// Returns the width that a column's header and first rows need.
    fn width_of(&self, column: usize) -> usize {
        let (header, kind) = &self.cells.columns[column];
        let longest_word = header.split(' ').map(|word| word.chars().count());
        let rows = (0..self.cells.rows().min(100)).filter(|_| *kind != ColumnType::Real);
        let texts = rows.map(|row| {
            self.cells
                .cell(row, column, *kind)
                .to_string()
                .chars()
                .count()
        });
        (longest_word.chain(texts).max().unwrap_or(0) + 2).clamp(NARROWEST_COLUMN, WIDEST_COLUMN)
    }

    fn add_to(&self, workbook: &mut Workbook) -> Result<(), XlsxError> {
        let sheet = workbook
            .add_worksheet_with_constant_memory()?
            .set_name(&self.name)?;
        let mut top = 0;
        for (at, paragraph) in self.preamble.iter().enumerate() {
            let format = if at == 0 {
                Format::new().set_bold()
            } else {
                Format::new()
            };
            for line in textwrap::wrap(paragraph, LINE_WIDTH) {
                sheet.write_string_with_format(top, 0, line, &format)?;
                top += 1;
            }
        }
        if top == 0 {
            sheet.set_freeze_panes(1, 0)?;
        } else {
            top += 1;
        }
        for column in 0..self.cells.columns.len() {
            sheet.set_column_width(column as u16, self.width_of(column) as f64)?;
        }
        self.cells.write_rows(
            sheet,
            top,
            &Format::new()
                .set_bold()
                .set_text_wrap()
                .set_align(FormatAlign::Top),
        )
    }
}

impl Destination {
    pub fn staged_workbook(&self, sheets: &[Sheet]) -> Result<Staged> {
        let mut staged = self.stage()?;
        let mut out = io::BufWriter::new(&mut staged);
        let fill =
            |workbook: &mut Workbook| sheets.iter().try_for_each(|sheet| sheet.add_to(workbook));
        write_workbook(&mut out, fill)
            .and_then(|()| out.flush())
            .map_err(|source| Error::io("write", self.path(), source))?;
        drop(out);
        Ok(staged)
    }
}

/// Writes the workbook that `fill` builds. Each sheet is streamed through a temporary file, row by
/// row.
fn write_workbook(
    out: impl Write + Send,
    fill: impl FnOnce(&mut Workbook) -> Result<(), XlsxError>,
) -> io::Result<()> {
    const NO_ROOM: &str =
        "the temporary folder cannot take the sheet; set TMPDIR to one with room, or write CSV";
    let mut out = DeferredErrors { out, failure: None };
    let write = || {
        let mut workbook = Workbook::new();
        // The creation time is fixed, because the same input must give the same bytes.
        let created = ExcelDateTime::from_ymd(2000, 1, 1)?;
        workbook.set_properties(&DocProperties::new().set_creation_datetime(&created));
        fill(&mut workbook)?;
        workbook.save_to_writer(&mut out)
    };
    // The library panics if its temporary file cannot be written.
    match contain_panic(write) {
        Some(Ok(())) => out.failure.map_or(Ok(()), Err),
        None | Some(Err(XlsxError::TempFileError(..) | XlsxError::IoError(_))) => {
            Err(io::Error::other(NO_ROOM))
        }
        Some(Err(other)) => Err(io::Error::other(format!("{other} Write CSV instead"))),
    }
}
