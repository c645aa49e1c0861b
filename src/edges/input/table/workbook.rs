//! The sheets of an xlsx workbook.

use std::io::{self, Cursor, Read};

use calamine::{DataRef, Reader, Xlsx};

use super::grid::Grid;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::workload::time::{DAY, round_millis};
use crate::edges::input::Source;
use crate::edges::input::source::{too_large, unpacked_limit};

/// The sheet of that name; or else the first that `is_known` accepts, or failing that the first.
pub fn read(source: &Source, sheet: Option<&str>, is_known: impl Fn(&Grid) -> bool) -> Result<Grid> {
    let file = source.name();
    let bytes = source.bytes(limits::IN_MEMORY_BYTES)?;
    check_unpacked_size(file, &bytes)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(|error| unreadable(file, error))?;
    let names = workbook.sheet_names();
    if let Some(wanted) = sheet {
        let name = names
            .iter()
            .find(|name| name.eq_ignore_ascii_case(wanted))
            .ok_or_else(|| Error::unknown("sheet", wanted, &names))?;
        return read_sheet(file, &mut workbook, name);
    }
    let mut first = None;
    for name in &names {
        let grid = read_sheet(file, &mut workbook, name)?;
        if is_known(&grid) {
            return Ok(grid);
        }
        first.get_or_insert(grid);
    }
    Ok(first.unwrap_or_default())
}

fn unreadable(file: &str, error: impl std::fmt::Display) -> Error {
    Error::in_file(file, format!("not a readable xlsx workbook ({error}); save it as xlsx or CSV"))
}

/// Unpacks into nothing first, since the sizes that an archive states can be false.
fn check_unpacked_size(file: &str, bytes: &[u8]) -> Result<()> {
    let limit = unpacked_limit(bytes.len() as u64).min(limits::IN_MEMORY_BYTES);
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(|error| unreadable(file, error))?;
    let mut left = limit;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|error| unreadable(file, error))?;
        let size = io::copy(&mut entry.take(left + 1), &mut io::sink()).map_err(|error| unreadable(file, error))?;
        left = left.checked_sub(size).ok_or_else(|| too_large(file, limit))?;
    }
    Ok(())
}

/// Reads cell by cell, so that one stray cell in a far corner costs no memory.
fn read_sheet(file: &str, workbook: &mut Xlsx<Cursor<Vec<u8>>>, name: &str) -> Result<Grid> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(|error| unreadable(file, error))?;
    let mut grid = Grid::default();
    let (mut current, mut width) = (None, 0);
    while let Some(cell) = cells.next_cell().map_err(|error| unreadable(file, error))? {
        let (text, (row, column)) = (text_of(cell.get_value()), cell.get_position());
        if text.is_empty() {
            continue;
        }
        if let Some(finished) = current.replace(row).filter(|&previous| previous != row) {
            grid.end_row(file, u64::from(finished) + 1)?;
            width = 0;
        }
        let column = (column as usize).min(limits::COLUMNS);
        (width..column).for_each(|_| grid.push(""));
        grid.push(&text);
        width = column + 1;
    }
    if let Some(last) = current {
        grid.end_row(file, u64::from(last) + 1)?;
    }
    Ok(grid)
}

fn text_of(value: &DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::Error(error) => error.to_string(),
        // A time of day with no date is how a spreadsheet stores 01:30:00.
        DataRef::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            format!("{}ms", round_millis(time.as_f64() * DAY as f64))
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}")
        }
    }
}
