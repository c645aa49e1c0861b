//! The one table reader: finds a file's layout and header, and hands out its rows.

pub mod cell;
mod columns;
mod cut;
pub mod field;
pub mod frame_codec;
mod grid;
mod header;
mod json;
mod layout;
mod logs;
#[cfg(feature = "parquet")]
mod polars_codec;
mod quoted;
mod records;
mod row;
pub mod settings;
mod source;
mod split;
mod style;
mod summary;
pub mod swf;
mod text;
mod time;
mod workbook;

use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use self::columns::Columns;
use self::cut::CutCells;
pub use self::cut::UNCUT_ADVICE;
pub use self::field::Field;
use self::field::Needed;
pub use self::grid::Grid;
use self::layout::{Layout, Shape};
pub use self::logs::open_folder;
use self::logs::{LogReader, Omission};
use self::records::Records;
pub use self::row::Row;
use self::settings::Format;
pub use self::settings::{ClusterSettings, Pair, TableSettings};
pub use self::source::{MODEL_MAGIC, Source, is_readable_by_all, sha256_hex};
use self::split::Record;
use self::style::Style;
pub use self::summary::ReadSummary;
pub use self::time::{Clock, SLURM_UNSET, Time};
use crate::core::error::{Error, Result, listed, quoted, some_of};
use crate::core::{caller, limits};
use crate::edges::value::ColumnType;

/// What a reader made of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Used,
    Skipped(&'static str),
}

impl Verdict {
    pub const FILTERED_OUT: Self = Self::Skipped("filtered_out");
}

/// An open table. Rows are streamed, and can be read more than once.
pub struct Table {
    source: Source,
    settings: TableSettings,
    encoding: Option<&'static Encoding>,
    zone: Option<TimeZone>,
    layout: Layout,
    styles: Vec<Style>,
    pub columns: Columns,
}

/// The zone of a name such as `Europe/Berlin`, or of an offset such as `+02:00`.
fn zone_named(name: &str) -> Result<TimeZone, jiff::Error> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name)
}

impl Table {
    pub fn open(source: &Source, settings: &TableSettings) -> Result<Self> {
        Self::open_with(source, settings, &[])
    }

    /// Of a workbook, opens the sheet that has the `needed` fields.
    pub fn open_with(source: &Source, settings: &TableSettings, needed: Needed) -> Result<Self> {
        let encoding = settings.encoding.as_ref().map(|label| {
            Encoding::for_label(label.as_bytes()).ok_or_else(|| {
                Error::Usage(format!(
                    "unknown --encoding {}; try utf-8, utf-16le or windows-1252",
                    quoted(label)
                ))
            })
        });
        // One setting serves all the tables of a call, and those that have no zero byte are not
        // UTF-16.
        let is_wide = || source.head(4096).is_ok_and(|head| head.contains(&0));
        let encoding = encoding
            .transpose()?
            .filter(|encoding| encoding.is_ascii_compatible() || is_wide());
        let zone = settings.timezone.as_ref().map(|name| {
            zone_named(name).map_err(|_| {
                Error::Usage(format!(
                    "unknown --timezone {}; expected a name such as Europe/Berlin",
                    quoted(name)
                ))
            })
        });
        let layout = Layout::detect(source, settings, encoding, needed)?;
        if layout.headers.len() > limits::COLUMNS {
            return Err(Error::in_file(
                source.name(),
                format!("it has more than the limit of {} columns", limits::COLUMNS),
            ));
        }
        let mut table = Self {
            source: source.clone(),
            settings: settings.clone(),
            encoding,
            zone: zone.transpose()?.or_else(|| match &layout.shape {
                Shape::Grid(grid) => zone_named(grid.zone.as_ref()?).ok(),
                _ => swf::zone(&layout.preamble),
            }),
            styles: vec![Default::default(); layout.headers.len()],
            columns: Columns::map(source.name(), &layout, settings)?,
            layout,
        };
        // Such cells carry their unit, so none needs to be assumed for them.
        for &field in Field::ALL.iter().filter(|field| field.is_time()) {
            let index = table
                .columns
                .get(field)
                .filter(|column| column.unit.is_none())
                .map(|column| column.index);
            if index.is_some_and(|index| table.column_type(index) == ColumnType::Duration) {
                table.columns.set_unit(&Pair::new(field.name(), "s"))?;
            }
        }
        if table.has_merged_priority() {
            table.columns.leave_out(Field::X);
            table.columns.leave_out(Field::Y);
        }
        Ok(table)
    }

    /// When pandas merges two tables that both have a `priority`, it calls them `priority_x` and
    /// `priority_y`. Those hold a scheduler's priorities, which are large or fractional, and
    /// are no levels of importance.
    fn has_merged_priority(&self) -> bool {
        const MOST_LEVELS: f64 = 255.0;
        let is_no_level = |row: &Row| {
            row.number(Field::X)
                .ok()
                .flatten()
                .is_some_and(|number| number > MOST_LEVELS || number.fract() != 0.0)
        };
        self.header_of(Field::X)
            .is_some_and(|header| header.eq_ignore_ascii_case("priority_x"))
            && !self.is_named(Field::X)
            && self.any_row(is_no_level)
    }

    /// The same table, with the bare numbers of one field in this unit.
    pub fn with_unit(&self, field: Field, unit: &str) -> Result<Self> {
        let mut settings = self.settings.clone();
        settings.unit.push(Pair::new(field.name(), unit));
        Self::open_with(
            &self.source,
            &TableSettings {
                sheet: self.layout.sheets.chosen().or(settings.sheet),
                ..settings
            },
            &[],
        )
    }

    /// Whether the user has given this field's unit.
    pub fn has_given_unit(&self, field: Field) -> bool {
        self.settings
            .unit
            .iter()
            .any(|pair| pair.name.parse::<Field>().is_ok_and(|named| named == field))
    }

    /// The same table with each of these headers as its field, in minutes, unless something says
    /// otherwise. `None` if that changes nothing.
    pub fn with_minutes(
        &self,
        headers: impl Iterator<Item = (&'static str, Field)>,
    ) -> Result<Option<Self>> {
        let mut settings = self.settings.clone();
        for (header, field) in headers {
            let is_open = |index| {
                self.columns
                    .get(field)
                    .is_none_or(|own| own.index == index && own.unit.is_none())
            };
            if self.position(header).is_ok_and(is_open) {
                settings.column.push(Pair::new(field.name(), header));
                settings.unit.insert(0, Pair::new(field.name(), "m"));
            }
        }
        (settings != self.settings)
            .then(|| Self::open(&self.source, &settings))
            .transpose()
    }

    pub fn file(&self) -> &str {
        self.source.name()
    }

    pub fn format(&self) -> Format {
        self.layout.format
    }

    pub fn headers(&self) -> &[String] {
        &self.layout.headers
    }

    /// The comment lines that open an SWF log.
    pub fn preamble(&self) -> &[String] {
        &self.layout.preamble
    }

    /// The zone that the settings or the file name.
    pub fn zone(&self) -> Option<&TimeZone> {
        self.zone.as_ref()
    }

    pub fn has(&self, field: Field) -> bool {
        self.columns.get(field).is_some()
    }

    /// Whether it is meant as a trace: it says when jobs came, or how long they ran.
    pub fn is_trace(&self) -> bool {
        self.format() != Format::Table
            || [Field::Submit, Field::Runtime]
                .into_iter()
                .any(|field| self.has(field))
    }

    /// Whether it is what `replay` writes of its jobs.
    pub fn is_schedule(&self) -> bool {
        ["first_start_s", "policy"]
            .into_iter()
            .all(|header| self.position(header).is_ok())
    }

    /// Whether the user has picked this field's column.
    pub fn is_named(&self, field: Field) -> bool {
        self.settings
            .column
            .iter()
            .any(|pair| pair.name.parse::<Field>().is_ok_and(|named| named == field))
    }

    pub fn header_of(&self, field: Field) -> Option<&str> {
        self.columns
            .get(field)
            .map(|column| self.layout.headers[column.index].as_str())
    }

    pub fn require(&self, field: Field) -> Result<()> {
        if self.has(field) {
            Ok(())
        } else {
            Err(self.missing_column(field, &[]))
        }
    }

    /// The error for a table that has no column for `field`, nor for any of its `stand_ins`.
    pub fn missing_column(&self, field: Field, stand_ins: &[Field]) -> Error {
        let spellings = [field]
            .into_iter()
            .chain(stand_ins.iter().copied())
            .flat_map(Field::spellings);
        let name = field.name();
        let problem = format!(
            "no {name} column; expected one of {}{}. Its columns are: {}{}",
            listed(spellings),
            self.settings.remedy(
                format!(", or name yours with --column {name}=HEADER"),
                ", so rename yours"
            ),
            listed(self.headers()),
            self.layout
                .sheets
                .others(&self.settings)
                .map(|others| format!(". {others}"))
                .unwrap_or_default()
        );
        Error::in_file(self.file(), problem)
    }

    pub fn unknown_capacity(&self) -> Error {
        Error::in_file(
            self.file(),
            "nothing in it gives the cluster's size; pass --capacity N, or --quotas with its AU \
             tree",
        )
    }

    /// The position of a column that the user named.
    pub fn position(&self, header: &str) -> Result<usize> {
        columns::position(self.file(), self.headers(), header)
    }

    pub fn is_grid(&self) -> bool {
        matches!(self.layout.shape, Shape::Grid(_))
    }

    /// The type that the file gives a column, so that an output can keep it.
    pub fn column_type(&self, index: usize) -> ColumnType {
        let declared = match &self.layout.shape {
            Shape::Grid(grid) if self.format() == Format::Table => {
                grid.column_type(index, self.layout.skip)
            }
            _ => ColumnType::Untyped,
        };
        match declared {
            ColumnType::Untyped | ColumnType::Real if self.columns.holds_names(index) => {
                ColumnType::UntypedNames
            }
            declared => declared,
        }
    }

    /// The type under which a field's ids or names are written out.
    pub fn name_type(&self, field: Field) -> ColumnType {
        let is_text = self
            .columns
            .get(field)
            .is_some_and(|column| self.column_type(column.index) == ColumnType::Text);
        if is_text {
            ColumnType::Text
        } else {
            ColumnType::UntypedNames
        }
    }

    /// Whether any row passes `test`. A fault in the file is left for the reading proper to report.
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

    /// Shows each row that the user's filters keep to `visit`, and accounts for all rows.
    pub fn read(&self, mut visit: impl FnMut(&Row) -> Result<Verdict>) -> Result<ReadSummary> {
        self.read_unfiltered(|row| {
            if row.is_kept() {
                visit(row)
            } else {
                Ok(Verdict::FILTERED_OUT)
            }
        })
    }

    pub fn read_unfiltered(
        &self,
        mut visit: impl FnMut(&Row) -> Result<Verdict>,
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
        visit: &mut dyn FnMut(&Row) -> Result<Verdict>,
    ) -> Result<()> {
        let (mut records, mut record) = (Records::open(self)?, Record::default());
        let mut cut = CutCells::of(self);
        records.log_reader = std::mem::take(log_reader);
        while records.next(&mut record)? {
            let row = Row {
                table: self,
                record: &record,
            };
            let verdict = if let Some(Omission::Skipped(reason)) = record.omission {
                Ok(Verdict::Skipped(reason))
            } else if let Some(Omission::Damaged(expected)) = record.omission {
                Err(Error::at_line(
                    self.file(),
                    row.line(),
                    format!("expected {expected}. Mend it, or pass --skip-bad-rows"),
                ))
            } else if row.repeats_header() {
                Ok(Verdict::Skipped("repeated_header"))
            } else if row.is_named_total() && records.is_at_end() {
                Ok(Verdict::Skipped("total_row"))
            } else {
                row.check_shape().and_then(|()| visit(&row))
            };
            match verdict {
                Ok(Verdict::Used) => {
                    (summary.rows, summary.jobs) = (summary.rows + 1, summary.jobs + 1);
                    cut.look_at(&row);
                }
                Ok(Verdict::Skipped(reason)) => summary.skip_row(reason),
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
                caller::go_on()?;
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
            .chain(self.layout.sheets.doubt(&self.settings))
            .for_each(|text| summary.warn(text));
        Ok(())
    }
}
