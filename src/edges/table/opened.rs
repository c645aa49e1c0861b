//! Defines `Table`, and the queries that need only its layout and headers. `opening` constructs a
//! table, and `reading` iterates over its rows.

use std::cell::OnceCell;

use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use super::columns::{self, Columns};
use super::settings::Format;
use super::shape::{Layout, Shape};
use super::{Field, Source, TableSettings};
use crate::core::error::{Error, Result, listed};
use crate::edges::value::ColumnType;

/// An open table. Rows are streamed, and can be read more than once.
pub struct Table {
    pub(super) source: Source,
    pub(super) settings: TableSettings,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) zone: Option<TimeZone>,
    pub(super) layout: Layout,
    pub(super) styles: Vec<Style>,
    pub columns: Columns,
}

/// How one column's cells are written. Each property is computed when a cell first needs it.
#[derive(Default, Clone)]
pub(super) struct Style {
    pub has_decimal_point: OnceCell<Option<bool>>,
    pub is_day_first: OnceCell<Option<bool>>,
    pub has_float_ids: OnceCell<bool>,
    pub has_compact_dates: OnceCell<bool>,
    pub likely_unit: OnceCell<&'static str>,
}

impl Table {
    /// Whether the user has given this field's unit.
    pub fn has_given_unit(&self, field: Field) -> bool {
        self.settings
            .unit
            .iter()
            .any(|pair| pair.name.parse::<Field>().is_ok_and(|named| named == field))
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

    /// The time zone from the settings or, failing that, from the file.
    pub fn zone(&self) -> Option<&TimeZone> {
        self.zone.as_ref()
    }

    pub fn has(&self, field: Field) -> bool {
        self.columns.get(field).is_some()
    }

    /// Whether the table appears to be a trace: it is a scheduler's log, or has submission times or
    /// run times.
    pub fn is_trace(&self) -> bool {
        self.format() != Format::Table
            || [Field::Submit, Field::Runtime]
                .into_iter()
                .any(|field| self.has(field))
    }

    /// Whether the table is the list of jobs that `replay` writes.
    pub fn is_schedule(&self) -> bool {
        ["first_start_s", "policy"]
            .into_iter()
            .all(|header| self.position(header).is_ok())
    }

    /// Whether the user chose this field's column with `--column`.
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

    /// Builds the error for a table that has no column for `field` or for any of its
    /// `alternatives`.
    pub fn missing_column(&self, field: Field, alternatives: &[Field]) -> Error {
        let spellings = [field]
            .into_iter()
            .chain(alternatives.iter().copied())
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
}
