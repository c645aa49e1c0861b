//! Reads and writes Parquet and Arrow IPC files with polars. It is compiled only with the `parquet`
//! feature.

use std::io::{self, Cursor};

use polars::prelude::{
    AnyValue, Column, DataFrame, Int64Chunked, IntoColumn, IpcReader, IpcWriter, ParquetReader,
    ParquetWriter, PolarsError, SerReader, SerWriter, TimeUnit, TimeZone,
};

use super::Source;
use super::grid::Grid;
use super::size::too_large;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::workload::time::DAY;
use crate::edges::value::{ColumnType, Scalar, Series};

pub fn read(source: &Source) -> Result<Grid> {
    let file = source.name();
    let unreadable = |error: PolarsError| {
        Error::in_file(
            file,
            format!("not a readable Parquet or Arrow file ({error})"),
        )
    };
    let bytes = source.bytes(limits::IN_MEMORY_BYTES)?;
    let frame = if bytes.starts_with(b"PAR1") {
        let mut reader = ParquetReader::new(Cursor::new(bytes));
        let cells = reader
            .num_rows()
            .map_err(unreadable)?
            .saturating_mul(reader.schema().map_err(unreadable)?.len());
        if cells as u64 > limits::IN_MEMORY_BYTES / 8 {
            return Err(too_large(file, limits::IN_MEMORY_BYTES));
        }
        reader.finish()
    } else {
        IpcReader::new(Cursor::new(bytes)).finish()
    };
    let frame = frame.map_err(unreadable)?;
    let columns: Vec<_> = frame
        .columns()
        .iter()
        .map(|column| column.as_materialized_series().rechunk())
        .collect();
    let mut grid = Grid::default();
    columns
        .iter()
        .for_each(|column| grid.push(column.name().as_str()));
    grid.end_row(file, 1)?;
    for row in 0..frame.height() {
        for column in &columns {
            let cell = column.get(row).map_err(unreadable)?;
            match scalar_of(&cell) {
                Some(Scalar::Real(number)) => grid.push(number),
                None if !cell.is_null() => grid.push(&*cell.str_value()),
                scalar => grid.push(scalar),
            }
        }
        grid.end_row(file, row as u64 + 2)?;
    }
    Ok(grid)
}

pub fn write(columns: Vec<(String, Series)>, as_parquet: bool) -> io::Result<Vec<u8>> {
    let column = |(name, series): (String, Series)| match series {
        Series::Counts(kind, counts) => {
            let counts = counts
                .into_iter()
                .collect::<Int64Chunked>()
                .with_name(name.into());
            match kind {
                ColumnType::WallTime => counts
                    .into_datetime(TimeUnit::Milliseconds, None)
                    .into_column(),
                ColumnType::Instant => counts
                    .into_datetime(TimeUnit::Milliseconds, Some(TimeZone::UTC))
                    .into_column(),
                ColumnType::Duration => counts.into_duration(TimeUnit::Milliseconds).into_column(),
                _ => counts.into_column(),
            }
        }
        Series::Reals(reals) => Column::new(name.into(), reals),
        Series::Flags(flags) => Column::new(name.into(), flags),
        Series::Texts(texts) => Column::new(name.into(), texts),
    };
    let mut frame = DataFrame::new_infer_height(columns.into_iter().map(column).collect())
        .map_err(io::Error::other)?;
    let mut bytes = Vec::new();
    let written = if as_parquet {
        ParquetWriter::new(&mut bytes).finish(&mut frame).map(drop)
    } else {
        IpcWriter::new(&mut bytes).finish(&mut frame)
    };
    written.map_err(io::Error::other)?;
    Ok(bytes)
}

/// Returns `None` for text, and for types that have no matching `Scalar`.
fn scalar_of(value: &AnyValue) -> Option<Scalar> {
    let per_milli = |unit: &TimeUnit| match unit {
        TimeUnit::Nanoseconds => 1_000_000,
        TimeUnit::Microseconds => 1000,
        TimeUnit::Milliseconds => 1,
    };
    let millis = |count: i64, unit| {
        count
            .saturating_add(per_milli(unit) / 2)
            .div_euclid(per_milli(unit))
    };
    Some(match value {
        AnyValue::Boolean(flag) => Scalar::Flag(*flag),
        AnyValue::Float64(number) => Scalar::Real(*number),
        // Converting through text gives the intended number, such as 0.1, rather than its
        // single-precision approximation.
        AnyValue::Float32(number) => Scalar::Real(number.to_string().parse().ok()?),
        AnyValue::Date(days) => Scalar::WallTime(i64::from(*days) * DAY),
        AnyValue::Datetime(count, unit, None) => Scalar::WallTime(millis(*count, unit)),
        AnyValue::Datetime(count, unit, Some(_)) => Scalar::Instant(millis(*count, unit)),
        AnyValue::Duration(count, unit) => Scalar::Duration(millis(*count, unit)),
        whole if whole.dtype().is_integer() => Scalar::Whole(whole.extract()?),
        _ => return None,
    })
}
