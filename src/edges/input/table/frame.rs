//! Parquet and Arrow IPC files, through polars.

use std::io::Cursor;

use polars::prelude::{AnyValue, IpcReader, ParquetReader, PolarsError, SerReader, TimeUnit};

use super::grid::Grid;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::workload::time::{DAY, format_timestamp};
use crate::edges::input::Source;
use crate::edges::input::source::too_large;

pub fn read(source: &Source) -> Result<Grid> {
    let file = source.name();
    let unreadable =
        |error: PolarsError| Error::in_file(file, format!("not a readable Parquet or Arrow file ({error})"));
    let bytes = source.bytes(limits::IN_MEMORY_BYTES)?;
    let frame = if bytes.starts_with(b"PAR1") {
        let mut reader = ParquetReader::new(Cursor::new(bytes));
        let cells = reader.num_rows().map_err(unreadable)?.saturating_mul(reader.schema().map_err(unreadable)?.len());
        if cells as u64 > limits::IN_MEMORY_BYTES / 8 {
            return Err(too_large(file, limits::IN_MEMORY_BYTES));
        }
        reader.finish()
    } else {
        IpcReader::new(Cursor::new(bytes)).finish()
    };
    let frame = frame.map_err(unreadable)?;
    let columns: Vec<_> = frame.columns().iter().map(|column| column.as_materialized_series().rechunk()).collect();
    let mut grid = Grid::default();
    columns.iter().for_each(|column| grid.push(column.name()));
    grid.end_row(file, 1)?;
    for row in 0..frame.height() {
        for column in &columns {
            grid.push(&text_of(&column.get(row).map_err(unreadable)?));
        }
        grid.end_row(file, row as u64 + 2)?;
    }
    Ok(grid)
}

fn text_of(value: &AnyValue) -> String {
    let per_milli = |unit: &TimeUnit| match unit {
        TimeUnit::Nanoseconds => 1_000_000,
        TimeUnit::Microseconds => 1000,
        TimeUnit::Milliseconds => 1,
    };
    let millis = |count: i64, unit| count.saturating_add(per_milli(unit) / 2).div_euclid(per_milli(unit));
    match value {
        AnyValue::Null => String::new(),
        // Polars would round these for display.
        AnyValue::Float64(number) => number.to_string(),
        AnyValue::Float32(number) => number.to_string(),
        AnyValue::Date(days) => format_timestamp(i64::from(*days) * DAY, "%Y-%m-%d"),
        AnyValue::Datetime(count, unit, _) => format_timestamp(millis(*count, unit), "%Y-%m-%d %H:%M:%S%.3f"),
        AnyValue::Duration(count, unit) => format!("{}ms", millis(*count, unit)),
        other => other.str_value().into_owned(),
    }
}
