//! Passes a table's rows to a caller's function, and counts each row as used or skipped. Repeated
//! headers, total rows and bad rows are handled here for all callers.

use super::cut::CutCells;
use super::logs::LogReader;
use super::records::Records;
use super::split::{Omission, Record};
use super::{ReadSummary, Row, Table};
use crate::core::error::{Error, Result, some_of};
use crate::core::{caller, limits};

/// Whether the caller used a row, or why it skipped the row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowStatus {
    Used,
    Skipped(&'static str),
}

impl RowStatus {
    pub const FILTERED_OUT: Self = Self::Skipped("filtered_out");
}

impl Table {
    /// Whether any row passes `test`. Errors in the file are ignored here, because `read` reports
    /// them.
    pub fn any_row(&self, mut test: impl FnMut(&Row) -> bool) -> bool {
        let (Ok(mut records), mut record) = (Records::open(self), Record::default()) else {
            return false;
        };
        while records.next(&mut record).unwrap_or(false) {
            let row = Row {
                table: self,
                record: &record,
            };
            if !row.repeats_header() && test(&row) {
                return true;
            }
        }
        false
    }

    /// Calls `visit` on each row that the user's filters keep, and counts all rows.
    pub fn read(&self, mut visit: impl FnMut(&Row) -> Result<RowStatus>) -> Result<ReadSummary> {
        self.read_unfiltered(|row| {
            if row.is_kept() {
                visit(row)
            } else {
                Ok(RowStatus::FILTERED_OUT)
            }
        })
    }

    pub fn read_unfiltered(
        &self,
        mut visit: impl FnMut(&Row) -> Result<RowStatus>,
    ) -> Result<ReadSummary> {
        let mut summary = ReadSummary {
            file: self.file().into(),
            ..ReadSummary::default()
        };
        // A job can start in one day's log and end in the next.
        let mut log_reader = LogReader::default();
        let Some((logs, others)) = self.source.folder() else {
            return self
                .read_into(&mut summary, &mut log_reader, &mut visit)
                .map(|()| summary);
        };
        logs.iter().try_for_each(|log| {
            Self::open(log, &self.settings)?.read_into(&mut summary, &mut log_reader, &mut visit)
        })?;
        if !others.is_empty() {
            summary.warn(format!(
                "{} of its entries are folders or no such log, and were not read: {}",
                others.len(),
                some_of(others)
            ));
        }
        Ok(summary)
    }

    fn read_into(
        &self,
        summary: &mut ReadSummary,
        log_reader: &mut LogReader,
        visit: &mut dyn FnMut(&Row) -> Result<RowStatus>,
    ) -> Result<()> {
        let (mut records, mut record) = (Records::open(self)?, Record::default());
        let mut cut = CutCells::of(self);
        records.log_reader = std::mem::take(log_reader);
        while records.next(&mut record)? {
            let row = Row {
                table: self,
                record: &record,
            };
            let status = if let Some(Omission::Skipped(reason)) = record.omission {
                Ok(RowStatus::Skipped(reason))
            } else if let Some(Omission::Damaged(expected)) = record.omission {
                Err(Error::at_line(
                    self.file(),
                    row.line(),
                    format!("expected {expected}. Correct it, or pass --skip-bad-rows"),
                ))
            } else if row.repeats_header() {
                Ok(RowStatus::Skipped("repeated_header"))
            } else if row.is_named_total() && records.is_at_end() {
                Ok(RowStatus::Skipped("total_row"))
            } else {
                row.check_shape().and_then(|()| visit(&row))
            };
            match status {
                Ok(RowStatus::Used) => {
                    summary.rows += 1;
                    summary.jobs += 1;
                    cut.observe(&row);
                }
                Ok(RowStatus::Skipped(reason)) => summary.skip_row(reason),
                Err(Error::Input { .. }) if row.is_other_header() && !records.is_at_end() => {
                    let problem = "a header with other columns or units begins here; give all \
                                   parts the same columns, or read them as files of their own";
                    return Err(Error::at_line(self.file(), row.line(), problem));
                }
                Err(Error::Input { .. }) if row.names_its_fields() => {
                    summary.skip_row("repeated_header")
                }
                Err(error @ Error::Input { .. }) if self.settings.skip_bad_rows => {
                    if !summary.skipped.contains_key("not_understood") {
                        summary
                            .warnings
                            .push(format!("skipping this row and any like it: {error}"));
                    }
                    summary.skip_row("not_understood");
                }
                Err(error) => return Err(error),
            }
            if summary.rows.is_multiple_of(1024) {
                caller::check_interrupted()?;
            }
            if summary.rows > limits::ROWS {
                return Err(Error::in_file(
                    self.file(),
                    format!(
                        "it has more than the limit of {} rows; split it",
                        limits::ROWS
                    ),
                ));
            }
        }
        *log_reader = records.log_reader;
        summary.cut_fields.extend(cut.fields());
        cut.warning()
            .into_iter()
            .chain(self.layout.sheets.ambiguity_warning(&self.settings))
            .for_each(|text| summary.warn(text));
        Ok(())
    }
}
