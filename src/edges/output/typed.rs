//! Table formats whose columns have types: JSON, xlsx, Parquet and Arrow.

use std::io::{self, Write};

use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, XlsxError};

use crate::core::error::contain_panic;
use crate::core::workload::time::DAY;
use crate::edges::value::{ColumnType, Scalar, Series, Value, Values};

/// A whole table, row by row.
pub struct Cells {
    columns: Vec<(String, ColumnType)>,
    values: Values,
}

/// The number that a cell of a file with no types spells. Ids such as `007`, `1e5` or twenty digits
/// would not come back from one, so they spell none.
fn spelled_number(text: &str) -> Option<Scalar> {
    let is_plain = text
        .bytes()
        .all(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b'-'));
    match text.parse::<i64>() {
        Ok(whole) if whole.unsigned_abs() < 1 << 53 && whole.to_string() == text => {
            Some(Scalar::Whole(whole))
        }
        _ if is_plain && text.contains('.') => text
            .parse()
            .ok()
            .filter(|real: &f64| real.is_finite())
            .map(Scalar::Real),
        _ => None,
    }
}

/// Keeps its first failure for the caller. The zip library would print one that it met.
struct Patient<W> {
    out: W,
    failure: Option<io::Error>,
}

impl<W: Write> Write for Patient<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.failure = self
            .failure
            .take()
            .or_else(|| self.out.write_all(bytes).err());
        Ok(bytes.len())
    }

    /// The caller flushes.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Cells {
    pub fn new(columns: Vec<(String, ColumnType)>) -> Self {
        Self {
            columns,
            values: Values::default(),
        }
    }

    pub fn push(&mut self, value: Value) {
        self.values.push(value);
    }

    fn rows(&self) -> usize {
        self.values
            .len()
            .checked_div(self.columns.len())
            .unwrap_or(0)
    }

    /// The cell, for a column of that type.
    fn cell(&self, row: usize, column: usize, kind: ColumnType) -> Value<'_> {
        let value = self.values.get(row * self.columns.len() + column);
        match (value, kind) {
            (Value::Text(text), ColumnType::Real) => spelled_number(text)
                .and_then(Scalar::number)
                .map_or(value, Value::from),
            (Value::Text(text), _) if kind != ColumnType::Text => {
                spelled_number(text).map_or(value, Value::Scalar)
            }
            (Value::Scalar(Scalar::Real(real)), ColumnType::Whole | ColumnType::UntypedNames)
                if real.fract() == 0.0 && real.abs() < 9e15 =>
            {
                (real as i64).into()
            }
            (Value::Scalar(scalar), ColumnType::Real) => scalar.number().map_or(value, Value::from),
            _ => value,
        }
    }

    /// Each column's header, made distinct and not empty, with a type that is no longer open.
    fn settled_columns(&self) -> Vec<(String, ColumnType)> {
        let mut columns: Vec<(String, ColumnType)> = Vec::new();
        for (column, (name, declared)) in self.columns.iter().enumerate() {
            let is_taken = name.is_empty() || columns.iter().any(|(taken, _)| taken == name);
            let found = || {
                (0..self.rows())
                    .filter_map(|row| self.cell(row, column, *declared).column_type())
                    .reduce(ColumnType::with)
            };
            let kind = match declared {
                ColumnType::Untyped => found()
                    .filter(|&found| found != ColumnType::Untyped)
                    .unwrap_or(ColumnType::Text),
                ColumnType::UntypedNames => found()
                    .filter(|&found| found == ColumnType::Whole)
                    .unwrap_or(ColumnType::Text),
                declared => *declared,
            };
            columns.push((
                if is_taken {
                    format!("{name}column_{}", column + 1)
                } else {
                    name.clone()
                },
                kind,
            ));
        }
        columns
    }

    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        let columns = self.settled_columns();
        out.write_all(b"[")?;
        for row in 0..self.rows() {
            let object = columns.iter().enumerate().map(|(column, (name, kind))| {
                let value = match (self.cell(row, column, *kind), kind) {
                    (Value::Missing, _) => serde_json::Value::Null,
                    (Value::Scalar(Scalar::Whole(whole)), ColumnType::Whole) => whole.into(),
                    (Value::Scalar(Scalar::Real(real)), ColumnType::Real) => real.into(),
                    (Value::Scalar(Scalar::Flag(flag)), ColumnType::Flag) => flag.into(),
                    (other, _) => other.to_string().into(),
                };
                (name.clone(), value)
            });
            out.write_all(if row == 0 { b"\n" } else { b",\n" })?;
            serde_json::to_writer(&mut out, &object.collect::<serde_json::Map<_, _>>())?;
        }
        out.write_all(b"\n]\n")
    }

    /// The sheet goes through a temporary file, row by row.
    pub fn write_workbook(&self, out: impl Write + Send) -> io::Result<()> {
        /// A spreadsheet counts days, and this is the first of 1970.
        const DAY_OF_1970: f64 = 25_569.0;
        let [date, duration] =
            ["yyyy-mm-dd hh:mm:ss", "[h]:mm:ss"].map(|format| Format::new().set_num_format(format));
        let days = |time: i64| time as f64 / DAY as f64;
        let mut out = Patient { out, failure: None };
        let write = || -> Result<(), XlsxError> {
            let (mut workbook, columns) = (Workbook::new(), self.settled_columns());
            // The default is the time of writing, and the same input must give the same bytes.
            workbook.set_properties(
                &DocProperties::new().set_creation_datetime(&ExcelDateTime::from_ymd(2000, 1, 1)?),
            );
            let sheet = workbook.add_worksheet_with_constant_memory()?;
            for (((header, _), (_, kind)), across) in self.columns.iter().zip(&columns).zip(0..) {
                sheet.write_string(0, across, header)?;
                if *kind == ColumnType::WallTime {
                    sheet.set_column_width(across, 19)?;
                }
            }
            for (row, down) in (0..self.rows()).zip(1..) {
                for (&(_, kind), across) in columns.iter().zip(0..) {
                    let value = self.cell(row, across.into(), kind);
                    match if kind == ColumnType::Text {
                        Value::Missing
                    } else {
                        value
                    } {
                        Value::Scalar(Scalar::Whole(whole)) if whole.unsigned_abs() < 1 << 53 => {
                            sheet.write_number(down, across, whole as f64)?
                        }
                        Value::Scalar(Scalar::Real(real)) => {
                            sheet.write_number(down, across, real)?
                        }
                        Value::Scalar(Scalar::Flag(flag)) => {
                            sheet.write_boolean(down, across, flag)?
                        }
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
            workbook.save_to_writer(&mut out)
        };
        const NO_ROOM: &str =
            "the temporary folder cannot take the sheet; set TMPDIR to one with room, or write CSV";
        // The library panics where its temporary file cannot be written.
        match contain_panic(write) {
            Some(Ok(())) => out.failure.map_or(Ok(()), Err),
            None | Some(Err(XlsxError::TempFileError(..) | XlsxError::IoError(_))) => {
                Err(io::Error::other(NO_ROOM))
            }
            Some(Err(other)) => Err(io::Error::other(format!("{other} Write CSV instead"))),
        }
    }

    pub fn series(&self) -> Vec<(String, Series)> {
        let series = |(column, (name, kind)): (usize, (String, ColumnType))| {
            let values = (0..self.rows()).map(|row| self.cell(row, column, kind));
            let scalars = values.clone().map(|value| {
                if let Value::Scalar(scalar) = value {
                    Some(scalar)
                } else {
                    None
                }
            });
            let count = |scalar: Option<Scalar>| match scalar? {
                Scalar::Whole(count)
                | Scalar::WallTime(count)
                | Scalar::Instant(count)
                | Scalar::Duration(count) => Some(count),
                _ => None,
            };
            let series = match kind {
                ColumnType::Whole
                | ColumnType::WallTime
                | ColumnType::Instant
                | ColumnType::Duration => Series::Counts(kind, scalars.map(count).collect()),
                ColumnType::Real => Series::Reals(scalars.map(|scalar| scalar?.number()).collect()),
                ColumnType::Flag => Series::Flags(
                    scalars
                        .map(|scalar| Some(scalar? == Scalar::Flag(true)))
                        .collect(),
                ),
                _ => Series::Texts(
                    values
                        .map(|value| (value != Value::Missing).then(|| value.to_string()))
                        .collect(),
                ),
            };
            (name, series)
        };
        self.settled_columns()
            .into_iter()
            .enumerate()
            .map(series)
            .collect()
    }
}
