//! Chooses a sheet of an xlsx workbook, and loads it into a `Grid`.

use std::io::{self, Cursor, Read};

use calamine::{CellErrorType, DataRef, Reader, Xlsx};
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::grid::{Grid, SAMPLE_ROWS};
use super::size::{too_large, unpacked_limit};
use super::{Source, TableSettings};
use crate::core::error::{Error, Result, listed, quoted};
use crate::core::limits;
use crate::core::workload::time::{DAY, round_millis};
use crate::edges::value::{Scalar, Value};

/// How many of the needed columns a sheet has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Unknown,
    Partial,
    Whole,
}

/// Which sheet was read, and which were not.
#[derive(Default)]
pub struct Sheets {
    read: String,
    others: Vec<(String, Fit)>,
}

impl Sheets {
    fn sentence(&self, least: Fit, what: &str, settings: &TableSettings) -> Option<String> {
        let others: Vec<&String> = self
            .others
            .iter()
            .filter(|(_, fit)| *fit >= least)
            .map(|(name, _)| name)
            .collect();
        let remedy = settings.remedy("--sheet picks one", "put the right one first");
        (!others.is_empty()).then(|| {
            format!(
                "Only the sheet {} was read. {what}: {}; {remedy}",
                quoted(&self.read),
                listed(others)
            )
        })
    }

    /// The name of the sheet that was read, if the file is a workbook.
    pub fn chosen(&self) -> Option<String> {
        Some(self.read.clone()).filter(|name| !name.is_empty())
    }

    pub fn others(&self, settings: &TableSettings) -> Option<String> {
        self.sentence(Fit::Unknown, "The other sheets are", settings)
    }

    /// Returns a warning if other sheets also have all the needed columns.
    pub fn ambiguity_warning(&self, settings: &TableSettings) -> Option<String> {
        self.sentence(Fit::Whole, "These have such columns too", settings)
    }
}

/// Reads the named sheet or, if none is named, the first of the sheets that `fit` rates highest.
pub fn read(
    source: &Source,
    sheet: Option<&str>,
    sheets: &mut Sheets,
    fit: impl Fn(&Grid) -> Fit,
) -> Result<Grid> {
    let file = source.name();
    let bytes = source.bytes(limits::IN_MEMORY_BYTES)?;
    check_unpacked_size(file, &bytes)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(|error| unreadable(file, error))?;
    let names = workbook.sheet_names();
    sheets.read = match sheet {
        Some(wanted) => {
            let name = names.iter().find(|name| name.eq_ignore_ascii_case(wanted));
            name.ok_or_else(|| Error::unknown("sheet", wanted, &names))?
                .clone()
        }
        None => {
            for name in names {
                let start = read_sheet(file, &mut workbook, &name, SAMPLE_ROWS);
                sheets
                    .others
                    .push((name, start.map_or(Fit::Unknown, |start| fit(&start))));
            }
            let best = (0..sheets.others.len())
                .rev()
                .max_by_key(|&sheet| sheets.others[sheet].1);
            let Some(best) = best else {
                return Ok(Grid::default());
            };
            sheets.others.remove(best).0
        }
    };
    read_sheet(file, &mut workbook, &sheets.read, usize::MAX)
}

fn unreadable(file: &str, error: impl std::fmt::Display) -> Error {
    Error::in_file(
        file,
        format!("not a readable xlsx workbook ({error}); save it as xlsx or CSV"),
    )
}

/// Checks the size by unpacking the archive and discarding the data, because the sizes that an
/// archive states can be false.
fn check_unpacked_size(file: &str, bytes: &[u8]) -> Result<()> {
    let limit = unpacked_limit(bytes.len() as u64).min(limits::IN_MEMORY_BYTES);
    let mut archive =
        zip::ZipArchive::new(Cursor::new(bytes)).map_err(|error| unreadable(file, error))?;
    let mut left = limit;
    for index in 0..archive.len() {
        let entry = archive
            .by_index(index)
            .map_err(|error| unreadable(file, error))?;
        let size = io::copy(&mut entry.take(left + 1), &mut io::sink())
            .map_err(|error| unreadable(file, error))?;
        left = left
            .checked_sub(size)
            .ok_or_else(|| too_large(file, limit))?;
    }
    Ok(())
}

/// Reads cell by cell, so that one stray cell in a far corner costs no memory.
fn read_sheet(
    file: &str,
    workbook: &mut Xlsx<Cursor<Vec<u8>>>,
    name: &str,
    most_rows: usize,
) -> Result<Grid> {
    let mut cells = workbook
        .worksheet_cells_reader(name)
        .map_err(|error| unreadable(file, error))?;
    let mut grid = Grid::default();
    let (mut current, mut width, mut rows) = (None, 0, 0);
    while let Some(cell) = cells.next_cell().map_err(|error| unreadable(file, error))? {
        let (value, (row, column)) = (value_of(cell.get_value()), cell.get_position());
        if value == Value::Missing {
            continue;
        }
        if let Some(finished) = current.replace(row).filter(|&previous| previous != row) {
            grid.end_row(file, u64::from(finished) + 1)?;
            (width, rows) = (0, rows + 1);
            if rows == most_rows {
                return Ok(grid);
            }
        }
        let column = (column as usize).min(limits::COLUMNS);
        (width..column).for_each(|_| grid.push(""));
        grid.push(value);
        width = column + 1;
    }
    if let Some(last) = current {
        grid.end_row(file, u64::from(last) + 1)?;
    }
    Ok(grid)
}

fn value_of<'c>(cell: &'c DataRef) -> Value<'c> {
    match cell {
        DataRef::Empty => Value::Missing,
        DataRef::Int(number) => (*number).into(),
        DataRef::Float(number) => (*number).into(),
        DataRef::Bool(flag) => Scalar::Flag(*flag).into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.as_str().into()
        }
        DataRef::Error(CellErrorType::NA) => "#N/A".into(),
        DataRef::Error(_) => "#ERROR!".into(),
        // A format such as h:mm:ss only changes how a count of days is displayed. No job dates from
        // around 1900, so a small count is a duration.
        DataRef::DateTime(time)
            if time.is_duration() || time.as_f64() * (DAY as f64) <= limits::RUN_TIME as f64 =>
        {
            Scalar::Duration(round_millis(time.as_f64() * DAY as f64)).into()
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let civil = DateTime::new(
                year as i16,
                month as i8,
                day as i8,
                hour as i8,
                minute as i8,
                second as i8,
                0,
            );
            let instant = civil.and_then(|civil| Offset::UTC.to_timestamp(civil));
            instant.map_or("#DATE!".into(), |instant| {
                Scalar::WallTime(instant.as_millisecond() + i64::from(milli)).into()
            })
        }
    }
}
