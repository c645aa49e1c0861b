//! Opens a table: detects its encoding, layout and time zone, and maps its columns to fields.

use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use super::columns::Columns;
use super::field::Needed;
use super::shape::{Layout, Shape};
use super::{Field, Pair, Row, Source, Table, TableSettings, swf};
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::edges::value::ColumnType;

/// Parses a zone name such as `Europe/Berlin`, or an offset such as `+02:00`.
fn zone_named(name: &str) -> Result<TimeZone, jiff::Error> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name)
}

impl Table {
    pub fn open(source: &Source, settings: &TableSettings) -> Result<Self> {
        Self::open_with(source, settings, &[])
    }

    /// Opens a table. In a workbook, this chooses the sheet that has the `needed` fields.
    pub fn open_with(source: &Source, settings: &TableSettings, needed: Needed) -> Result<Self> {
        let encoding = settings.encoding.as_ref().map(|label| {
            Encoding::for_label(label.as_bytes()).ok_or_else(|| {
                Error::Usage(format!(
                    "unknown --encoding {}; try utf-8, utf-16le or windows-1252",
                    quoted(label)
                ))
            })
        });
        // One encoding setting applies to all the tables of a command. A file without a zero byte
        // cannot be UTF-16, so a UTF-16 setting is ignored for it.
        let may_be_utf16 = || source.head(4096).is_ok_and(|head| head.contains(&0));
        let encoding = encoding
            .transpose()?
            .filter(|encoding| encoding.is_ascii_compatible() || may_be_utf16());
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
        // Cells that are typed as durations carry their own unit, so no unit has to be assumed.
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

    /// Whether `priority_x` comes from a pandas merge. When pandas merges two tables that both have
    /// a `priority` column, it names them `priority_x` and `priority_y`. Those columns hold a
    /// scheduler's priorities, which are large or fractional, rather than levels of importance.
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

    /// Reopens the table so that the bare numbers of `field` are read in this unit.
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

    /// Reopens the table so that each of these headers is read as its field, in minutes. A field is
    /// left alone if it already has another column or a unit. Returns `None` if nothing would
    /// change.
    pub fn with_minutes(
        &self,
        headers: impl Iterator<Item = (&'static str, Field)>,
    ) -> Result<Option<Self>> {
        let mut settings = self.settings.clone();
        for (header, field) in headers {
            let is_undecided = |index| {
                self.columns
                    .get(field)
                    .is_none_or(|column| column.index == index && column.unit.is_none())
            };
            if self.position(header).is_ok_and(is_undecided) {
                settings.column.push(Pair::new(field.name(), header));
                settings.unit.insert(0, Pair::new(field.name(), "m"));
            }
        }
        (settings != self.settings)
            .then(|| Self::open(&self.source, &settings))
            .transpose()
    }
}
