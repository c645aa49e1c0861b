//! Finds the header row of a table, which may be below titles or comments. `layout` also uses the
//! header's score to choose a delimiter or a sheet.

use super::cell::{number, unescape_formula};
use super::field::{Field, Needed, folded};
use super::grid::SAMPLE_ROWS;
use super::settings::{Format, TableSettings};
use super::shape::{Layout, Shape};
use super::split::Record;
use super::workbook::{Fit, Sheets};
use crate::core::error::{Error, Result};
use crate::core::limits;

/// A row that may be the header.
pub(super) struct Candidate {
    pub(super) index: usize,
    pub(super) cells: Vec<String>,
    /// The number of cells up to the last non-empty one, in the widest row from this one on.
    pub(super) widest_row: usize,
    /// The score, where higher is better. It compares the number of known headers first, then the
    /// number of rows with the same width, and then the number of non-empty cells.
    pub(super) merit: (usize, usize, usize),
}

pub(super) struct HeaderFinder<'o> {
    pub(super) settings: &'o TableSettings,
    /// The headers that `--column` names, folded.
    pub(super) named: Vec<String>,
    /// The headers that `--header` supplies for a file that has none.
    pub(super) given: Option<Vec<String>>,
}

impl<'o> HeaderFinder<'o> {
    pub(super) fn new(settings: &'o TableSettings) -> Self {
        let named = settings
            .column
            .iter()
            .map(|pair| folded(&pair.value))
            .filter(|header| !header.is_empty())
            .collect();
        let given = settings
            .header
            .as_ref()
            .map(|names| names.split(',').map(|name| name.trim().into()).collect());
        Self {
            settings,
            named,
            given,
        }
    }

    /// Counts the distinct cells of `record` that are recognised as headers.
    pub(super) fn known(&self, record: &Record) -> usize {
        let words = record
            .iter()
            .take(limits::COLUMNS)
            .filter(|cell| cell.len() < 80 && cell.contains(char::is_alphabetic));
        let mut known: Vec<String> = words.map(folded).collect();
        known.retain(|header| {
            self.named.contains(header)
                || Field::ALL
                    .iter()
                    .any(|field| field.recognise(header).is_some())
        });
        known.sort_unstable();
        known.dedup();
        known.len()
    }

    /// Rates a sheet that starts with these rows by whether it has the `needed` fields.
    pub(super) fn fit(&self, records: &[Record], needed: Needed) -> Fit {
        let Some(header) = self.best(records).filter(|header| header.merit.0 > 1) else {
            return Fit::Unknown;
        };
        let headers: Vec<String> = header.cells.iter().map(|cell| folded(cell)).collect();
        let has = |field: &Field| {
            let mut named = self.settings.column.iter().filter(|pair| {
                pair.name
                    .parse::<Field>()
                    .is_ok_and(|named| named == *field)
            });
            headers
                .iter()
                .any(|header| field.recognise(header).is_some())
                || named.any(|pair| headers.contains(&folded(&pair.value)))
        };
        if needed.iter().all(|group| group.iter().any(has)) {
            Fit::Whole
        } else {
            Fit::Partial
        }
    }

    /// Returns the row that looks most like a header.
    pub(super) fn best(&self, records: &[Record]) -> Option<Candidate> {
        let is_numeric = |record: &Record| record.iter().any(|cell| number::read(cell).is_some());
        // A header is never below a row of numbers that is at least as wide, so such rows are
        // skipped.
        let mut widest_data = 0;
        let mut best: Option<Candidate> = None;
        for (index, record) in records
            .iter()
            .enumerate()
            .filter(|(_, record)| !record.is_blank())
        {
            let width = record.cells.len();
            let is_comment = record.cell(0).starts_with('#');
            let filled = record.iter().filter(|cell| !cell.is_empty()).count();
            let same_width_rows = records[index..]
                .iter()
                .take(2 * SAMPLE_ROWS)
                .filter(|below| below.cells.len() == width)
                .count();
            let merit = match &self.given {
                Some(given) => (
                    usize::from(!is_comment && filled > 1 && width >= given.len()),
                    usize::from(width <= given.len() + 1),
                    0,
                ),
                None if filled <= widest_data => continue,
                // A comment that lists the columns loses to the real header below it.
                None => (
                    self.known(record).saturating_sub(usize::from(is_comment)),
                    if filled > 1 {
                        same_width_rows.min(2)
                    } else {
                        0
                    },
                    filled,
                ),
            };
            if is_numeric(record) && !is_comment && filled > 2 {
                widest_data = widest_data.max(filled);
            }
            if best.as_ref().is_none_or(|best| merit > best.merit) {
                let used_width = |row: &Record| {
                    (0..row.cells.len())
                        .rposition(|cell| !row.cell(cell).is_empty())
                        .map_or(0, |last| last + 1)
                };
                let widest_row = records[index..]
                    .iter()
                    .filter(|row| row.cells.len() == width)
                    .map(used_width)
                    .max()
                    .unwrap_or(0);
                best = Some(Candidate {
                    index,
                    widest_row,
                    cells: record
                        .iter()
                        .map(|cell| unescape_formula(cell).into())
                        .collect(),
                    merit,
                });
            }
        }
        best
    }

    /// Builds the layout from the chosen header row, or reports that the file has no header.
    pub(super) fn settle(
        &self,
        file: &str,
        header: Option<Candidate>,
        shape: Shape,
    ) -> Result<Layout> {
        let header = header.ok_or_else(|| {
            Error::in_file(
                file,
                "the file is empty; expected a header row and then the data",
            )
        })?;
        let is_data =
            header.merit.0 < 2 && header.cells.iter().any(|cell| number::read(cell).is_some());
        let (mut headers, skip) = match &self.given {
            Some(given) => (given.clone(), header.index),
            None if is_data => {
                let option = format!(
                    "name its {} columns with --header A,B,...",
                    header.cells.len()
                );
                let remedy = self
                    .settings
                    .remedy(option, "add a first row that names its columns");
                let problem = format!("expected a header row, found data; {remedy}");
                return Err(Error::at_line(file, header.index as u64 + 1, problem));
            }
            None => (header.cells, header.index + 1),
        };
        // An empty last column without a name is just a trailing delimiter on each line.
        while headers.last().is_some_and(String::is_empty)
            && headers.len() > header.widest_row
            && self.given.is_none()
        {
            headers.pop();
        }
        let format = self.settings.format.unwrap_or_else(|| format_of(&headers));
        Ok(Layout {
            shape,
            format,
            headers,
            skip,
            preamble: Vec::new(),
            sheets: Sheets::default(),
        })
    }
}

pub(super) fn format_of(headers: &[String]) -> Format {
    let has = |names: &[&str]| {
        headers
            .iter()
            .any(|header| names.iter().any(|name| header.eq_ignore_ascii_case(name)))
    };
    let is_sacct = has(&[
        "JobID",
        "JobIDRaw",
        "NCPUS",
        "AllocCPUS",
        "ReqCPUS",
        "AllocTRES",
        "ReqTRES",
        "NNodes",
        "AllocNodes",
    ]) && has(&["Submit", "Eligible", "ExitCode"])
        && has(&["Elapsed", "ElapsedRaw", "End", "ExitCode"]);
    let is_database =
        has(&["time_submit"]) && has(&["id_job", "job_db_inx", "cpus_req", "tres_alloc"]);
    match (is_sacct, is_database) {
        (true, _) => Format::Sacct,
        (_, true) => Format::SlurmDatabase,
        _ => Format::Table,
    }
}
