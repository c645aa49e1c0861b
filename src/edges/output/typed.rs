//! Table formats whose columns have types: JSON, xlsx, Parquet and Arrow.

use std::io;

use rust_xlsxwriter::{DocProperties, ExcelDateTime, Workbook, XlsxError};
use serde_json::{Map, Value};

use crate::core::workload::Texts;

/// A whole table as text; its first row is the header.
#[derive(Default)]
pub struct Cells {
    texts: Texts,
    width: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Type {
    Whole,
    Real,
    Text,
}

/// Ids such as `007`, `1e5` or twenty digits would not come back from a number.
fn type_of(text: &str) -> Type {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b'-'));
    match text.parse::<i64>() {
        _ if text.is_empty() => Type::Whole,
        Ok(whole) if whole.unsigned_abs() < 1 << 53 && whole.to_string() == text => Type::Whole,
        _ if is_plain && text.contains('.') && text.parse::<f64>().is_ok_and(f64::is_finite) => Type::Real,
        _ => Type::Text,
    }
}

impl Cells {
    pub fn push(&mut self, text: &str) {
        self.texts.push(text);
    }

    pub fn end_row(&mut self) {
        if self.width == 0 {
            self.width = self.texts.len();
        }
    }

    fn column(&self, column: usize) -> impl Iterator<Item = &str> {
        (self.width + column..self.texts.len()).step_by(self.width).map(|cell| self.texts.get(cell))
    }

    /// Each column's header, made distinct and not empty, with its type.
    fn columns(&self) -> Vec<(String, Type)> {
        let mut columns: Vec<(String, Type)> = Vec::new();
        for column in 0..self.width {
            let mut name = self.texts.get(column).to_owned();
            if name.is_empty() || columns.iter().any(|(taken, _)| *taken == name) {
                name = format!("{name}column_{}", column + 1);
            }
            columns.push((name, self.column(column).map(type_of).max().unwrap_or(Type::Text)));
        }
        columns
    }

    pub fn json(&self) -> io::Result<Vec<u8>> {
        let columns = self.columns();
        let mut bytes = b"[".to_vec();
        for start in (self.width..self.texts.len()).step_by(self.width.max(1)) {
            let object = columns.iter().enumerate().map(|(column, (name, kind))| {
                let text = self.texts.get(start + column);
                let value = match kind {
                    _ if text.is_empty() => Value::Null,
                    Type::Whole => text.parse::<i64>().ok().into(),
                    Type::Real => text.parse::<f64>().ok().into(),
                    Type::Text => text.into(),
                };
                (name.clone(), value)
            });
            bytes.extend_from_slice(if start == self.width { b"\n" } else { b",\n" });
            serde_json::to_writer(&mut bytes, &object.collect::<Map<_, _>>())?;
        }
        bytes.extend_from_slice(b"\n]\n");
        Ok(bytes)
    }

    pub fn workbook(&self) -> io::Result<Vec<u8>> {
        let write = || -> Result<Vec<u8>, XlsxError> {
            let mut workbook = Workbook::new();
            // The default is the time of writing, and the same input must give the same bytes.
            workbook.set_properties(&DocProperties::new().set_creation_datetime(&ExcelDateTime::from_ymd(2000, 1, 1)?));
            let sheet = workbook.add_worksheet();
            for (column, (_, kind)) in self.columns().into_iter().enumerate() {
                sheet.write_string(0, column as u16, self.texts.get(column))?;
                for (text, row) in self.column(column).zip(1..) {
                    match text.parse::<f64>() {
                        Ok(number) if kind != Type::Text => sheet.write_number(row, column as u16, number)?,
                        _ => sheet.write_string(row, column as u16, text)?,
                    };
                }
            }
            workbook.save_to_buffer()
        };
        write().map_err(|error| io::Error::other(format!("{error} Write CSV instead")))
    }

    #[cfg(feature = "parquet")]
    pub fn frame(&self, as_parquet: bool) -> io::Result<Vec<u8>> {
        use polars::prelude::{Column, DataFrame, IpcWriter, ParquetWriter, SerWriter};
        let columns = self.columns().into_iter().enumerate().map(|(column, (name, kind))| {
            let texts = self.column(column);
            match kind {
                Type::Whole => {
                    Column::new(name.into(), texts.map(|text| text.parse().ok()).collect::<Vec<Option<i64>>>())
                }
                Type::Real => {
                    Column::new(name.into(), texts.map(|text| text.parse().ok()).collect::<Vec<Option<f64>>>())
                }
                Type::Text => Column::new(
                    name.into(),
                    texts.map(|text| Some(text).filter(|text| !text.is_empty())).collect::<Vec<_>>(),
                ),
            }
        });
        let mut frame = DataFrame::new_infer_height(columns.collect()).map_err(io::Error::other)?;
        let mut bytes = Vec::new();
        let written = if as_parquet {
            ParquetWriter::new(&mut bytes).finish(&mut frame).map(drop)
        } else {
            IpcWriter::new(&mut bytes).finish(&mut frame)
        };
        written.map_err(io::Error::other)?;
        Ok(bytes)
    }
}
