//! Collects a table in memory for the formats whose columns have types: JSON, xlsx, Parquet and
//! Arrow. The type of an untyped column is inferred once all rows are known.

use std::io::{self, Write};

use crate::edges::value::{ColumnType, Scalar, Series, Value, Values};

/// A whole table, row by row.
#[derive(Clone)]
pub struct Cells {
    pub(super) columns: Vec<(String, ColumnType)>,
    values: Values,
}

/// Parses a cell from an untyped file as a number. Ids such as `007`, `1e5` or twenty digits would
/// not survive the conversion, so they are not treated as numbers.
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

    pub(super) fn rows(&self) -> usize {
        self.values
            .len()
            .checked_div(self.columns.len())
            .unwrap_or(0)
    }

    /// Returns a cell, converted to the column type `kind` where possible.
    pub(super) fn cell(&self, row: usize, column: usize, kind: ColumnType) -> Value<'_> {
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

    /// Returns each column's header and final type. Headers are made unique and non-empty, and the
    /// types of untyped columns are inferred from their cells.
    pub(super) fn settled_columns(&self) -> Vec<(String, ColumnType)> {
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
            let header = if is_taken {
                format!("{name}column_{}", column + 1)
            } else {
                name.clone()
            };
            columns.push((header, kind));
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
