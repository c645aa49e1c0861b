//! Reads the cells of one row as typed values: names, numbers, flags and durations. Every error
//! names its file, line and column. Timestamps are read in `time`.

use std::fmt::Display;

use super::cell::duration::Written;
use super::cell::number::Decimal;
use super::cell::{Reading, duration, is_missing, number};
use super::field::{Field, folded};
use super::settings::Format;
use super::shape::Shape;
use super::split::Record;
use super::{Table, UNCUT_ADVICE, cell, swf};
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::workload::Level;
use crate::core::workload::time::{Millis, SECOND, round_millis};
use crate::edges::value::{Scalar, Value};

pub struct Row<'r> {
    pub(super) table: &'r Table,
    pub(super) record: &'r Record,
}

impl<'r> Row<'r> {
    /// Whether the user's filters keep this row.
    pub fn is_kept(&self) -> bool {
        self.table.columns.keeps(|index| self.cell(index))
    }

    pub fn line(&self) -> u64 {
        self.record.line
    }

    #[inline]
    pub fn cell(&self, index: usize) -> &'r str {
        self.record.cell(index)
    }

    pub fn has(&self, field: Field) -> bool {
        self.table.has(field)
    }

    /// The number of spaces before a field's text. `sshare` uses this indentation to show its tree.
    pub fn indent(&self, field: Field) -> usize {
        let raw = self
            .table
            .columns
            .get(field)
            .map_or("", |column| self.record.raw(column.index));
        raw.len() - raw.trim_start().len()
    }

    /// The field's column and cell, unless the column is absent or the value is missing.
    #[inline(always)]
    pub(super) fn present(&self, field: Field) -> Option<(usize, &'r str)> {
        let index = self.table.columns.get(field)?.index;
        Some((index, self.cell(index))).filter(|(_, text)| !is_missing(text))
    }

    /// Returns the field's text, or an empty string if it is missing.
    #[inline(always)]
    pub fn text(&self, field: Field) -> &'r str {
        match field.is_name() {
            true if let Some(column) = self.table.columns.get(field) => self.name_at(column.index),
            false if let Some((index, _)) = self.present(field) => self.text_at(index),
            _ => "",
        }
    }

    /// Returns a cell as a name or an id, or an empty string if it is missing.
    #[inline(always)]
    pub fn name_at(&self, index: usize) -> &'r str {
        match self.cell(index) {
            // This is a fast path: most ids are plain numbers, which need no further checks.
            text if matches!(text.as_bytes(), [b'0'..=b'9', ..])
                && cell::id_in_float(text).is_none() =>
            {
                return text;
            }
            "" => return "",
            _ => {}
        }
        self.unusual_name_at(index)
    }

    fn unusual_name_at(&self, index: usize) -> &'r str {
        match self.text_at(index) {
            text if cell::is_no_name(text) => "",
            text => cell::id_in_float(text)
                .filter(|_| self.table.has_float_ids(index))
                .unwrap_or(text),
        }
    }

    /// Whether the cell was truncated to the fixed width of its column.
    pub fn is_cut(&self, index: usize) -> bool {
        matches!(self.table.layout.shape, Shape::Fixed(_))
            && cell::is_cut(self.cell(index))
            && self.record.raw(index).len() <= self.cell(index).len() + 1
    }

    /// Returns a cell's text, without the apostrophe that Ares's text exports add to keep it from
    /// being evaluated as a formula.
    #[inline(always)]
    pub fn text_at(&self, index: usize) -> &'r str {
        if self.table.is_grid() {
            self.cell(index)
        } else {
            cell::unescape_formula(self.cell(index))
        }
    }

    /// Returns a cell in normalized form, for copying to an output. If a number has to be
    /// rewritten, for example to change its decimal mark, the new text is stored in `buffer`.
    pub fn copied<'b>(&self, index: usize, buffer: &'b mut String) -> Value<'b>
    where
        'r: 'b,
    {
        if let Some(scalar) = self.record.scalar(index) {
            return scalar.into();
        }
        let (text, columns) = (self.text_at(index), &self.table.columns);
        let is_comma_separated =
            matches!(&self.table.layout.shape, Shape::Delimited(delimiter) if delimiter == ",");
        if text.starts_with(|c: char| c.is_ascii_digit() || c == '-')
            && number::whole(text).is_none()
            && !columns.holds_names(index)
            && (!(is_comma_separated || self.table.is_grid())
                || columns.fields_at(index).next().is_some())
            && let Ok(Some(value)) = self.number_at(index)
            && text.parse() != Ok(value)
        {
            *buffer = value.to_string();
            return buffer.as_str().into();
        }
        text.into()
    }

    #[cold]
    pub fn fault_at(&self, index: usize, problem: impl Display) -> Error {
        let header = self
            .table
            .headers()
            .get(index)
            .filter(|header| !header.is_empty());
        let column = header.map_or_else(|| (index + 1).to_string(), |header| quoted(header));
        Error::at(self.table.file(), Some(self.line()), Some(column), problem)
    }

    #[cold]
    pub fn fault(&self, field: Field, problem: impl Display) -> Error {
        match self.table.columns.get(field) {
            Some(column) => self.fault_at(column.index, problem),
            None => Error::at_line(self.table.file(), self.line(), problem),
        }
    }

    #[cold]
    pub fn expected_at(&self, index: usize, what: impl Display) -> Error {
        let found = Some(self.cell(index))
            .filter(|text| !text.is_empty())
            .map_or("nothing".into(), quoted);
        let cause = if self.is_cut(index) {
            format!(", which is cut to its column's width; {UNCUT_ADVICE}")
        } else {
            String::new()
        };
        self.fault_at(index, format!("expected {what}, found {found}{cause}"))
    }

    #[cold]
    pub fn expected(&self, field: Field, what: impl Display) -> Error {
        match self.table.columns.get(field) {
            Some(column) => self.expected_at(column.index, what),
            None => self.fault(field, format!("expected {what}")),
        }
    }

    pub(super) fn parse_number(
        &self,
        index: usize,
        text: &str,
        is_whole: bool,
    ) -> Result<Option<f64>> {
        if let Some(scalar) = self.record.scalar(index) {
            return Ok(scalar.number().filter(|number| number.is_finite()));
        }
        let given = self.table.settings.decimal;
        Ok(match number::read(text) {
            None => None,
            Some(Reading::Styled(_, mark)) if given.is_some_and(|given| given != mark) => {
                return Err(self.expected_at(index, "a number with the mark that --decimal names"));
            }
            Some(Reading::Plain(value) | Reading::Styled(value, _)) => Some(value),
            Some(Reading::Either(point, comma)) => {
                match self.table.decimal(index, text, is_whole) {
                    Some(Decimal::Point) => Some(point),
                    Some(Decimal::Comma) => Some(comma),
                    None => {
                        let problem = format!(
                            "{} could be {point} or {comma}; pass --decimal point for the first, \
                             --decimal comma for the second",
                            quoted(text)
                        );
                        return Err(self.fault_at(index, problem));
                    }
                }
            }
        })
    }

    pub fn number_at(&self, index: usize) -> Result<Option<f64>> {
        match self.cell(index) {
            text if is_missing(text) => Ok(None),
            text => self
                .parse_number(index, text, false)?
                .map(Some)
                .ok_or_else(|| self.expected_at(index, "a number")),
        }
    }

    pub fn number(&self, field: Field) -> Result<Option<f64>> {
        self.table
            .columns
            .get(field)
            .map_or(Ok(None), |column| self.number_at(column.index))
    }

    /// Reads a count of tokens. It may be negative, and the caller decides whether to skip or
    /// reject the row.
    #[inline]
    pub fn count_at(&self, index: usize) -> Result<Option<i64>> {
        let text = self.cell(index);
        match number::whole(text) {
            Some(count) if count <= i64::from(limits::TOKENS) => Ok(Some(count)),
            _ if is_missing(text) => Ok(None),
            _ => self.unusual_count(index, text).map(Some),
        }
    }

    fn unusual_count(&self, index: usize, text: &str) -> Result<i64> {
        // sacct shortens 2048 to 2K.
        let (digits, scale) = text
            .strip_suffix('K')
            .filter(|_| self.table.format() == Format::Sacct)
            .map_or((text, 1.0), |digits| (digits, 1024.0));
        let value = self.parse_number(index, digits, true)?.map(|value| {
            if scale > 1.0 {
                (value * scale).round()
            } else {
                value
            }
        });
        let whole = value.filter(|&value| {
            value <= 0.0 || (value.fract() == 0.0 && value <= f64::from(limits::TOKENS))
        });
        whole.map(|value| value.floor() as i64).ok_or_else(|| {
            self.expected_at(
                index,
                format!("a whole number of at most {}", limits::TOKENS),
            )
        })
    }

    #[inline(always)]
    pub fn count(&self, field: Field) -> Result<Option<i64>> {
        self.table
            .columns
            .get(field)
            .map_or(Ok(None), |column| self.count_at(column.index))
    }

    #[inline(always)]
    pub fn level(&self, field: Field) -> Result<Level> {
        if self.present(field).is_none() {
            return Ok(Level::MISSING);
        }
        let level = self
            .count(field)
            .ok()
            .flatten()
            .and_then(|value| u16::try_from(value).ok())
            .map(Level);
        level
            .filter(|&level| level != Level::MISSING)
            .ok_or_else(|| {
                let error = self.expected(field, "a whole number from 0 to 65534, or nothing");
                let Error::Input { place, problem } = error else {
                    return error;
                };
                Error::Input {
                    place,
                    problem: format!(
                        "{problem}; if this column is no level of importance, leave it out with \
                         --column {}=",
                        field.name()
                    ),
                }
            })
    }

    /// Reads a yes-or-no value. A missing value counts as no.
    #[inline(always)]
    pub fn flag(&self, field: Field) -> Result<bool> {
        let Some((index, text)) = self.present(field) else {
            return Ok(false);
        };
        cell::boolean(text)
            .ok_or_else(|| self.expected_at(index, "1 or 0, true or false, yes or no"))
    }

    /// Any value that is neither missing nor false is an SLA.
    #[inline]
    pub fn has_sla(&self) -> bool {
        self.present(Field::Sla)
            .is_some_and(|(_, text)| cell::boolean(text) != Some(false))
    }

    pub(super) fn unit(&self, field: Field) -> Option<f64> {
        self.table.columns.get(field).and_then(|column| column.unit)
    }

    /// Reads a duration in multiples of `unit` milliseconds. Returns `None` if it is missing or
    /// unlimited.
    pub fn duration_in(&self, field: Field, unit: Millis) -> Result<Option<f64>> {
        let Some((index, text)) = self.present(field) else {
            return Ok(None);
        };
        let scale = self.unit(field).unwrap_or(SECOND as f64) / unit as f64;
        if let Some(count) = number::whole(text) {
            return Ok(Some(count as f64 * scale));
        }
        if let Some(value) = self.parse_number(index, text, false)? {
            return Ok(Some(value * scale));
        }
        if let Some(Scalar::Duration(millis)) = self.record.scalar(index) {
            return Ok(Some(millis as f64 / unit as f64));
        }
        if self.is_cut(index) {
            // Slurm's limits are whole minutes, so nothing is lost if only the seconds are
            // truncated, as in `14-00:00:+`.
            let uncut = text.trim_end_matches(['+', ':']);
            let has_minutes = uncut
                .split_once('-')
                .is_some_and(|(_, clock)| clock.len() >= "00:00".len());
            match field {
                Field::Limit if has_minutes => {
                    return Ok(duration::slurm(uncut).map(|millis| millis / unit as f64));
                }
                Field::Runtime if self.has(Field::Start) && self.has(Field::End) => {
                    return Ok(None);
                }
                _ => {}
            }
        }
        match duration::read(text) {
            Some(Written::Millis(millis)) => Ok(Some(millis / unit as f64)),
            Some(Written::Unlimited) if matches!(field, Field::Limit | Field::Estimate) => Ok(None),
            Some(Written::TwoParts(count)) if self.table.format() == Format::Sacct => {
                Ok(Some(count * SECOND as f64 / unit as f64))
            }
            Some(Written::TwoParts(count))
                if self
                    .unit(field)
                    .is_some_and(|unit| unit == 1e3 || unit == 6e4) =>
            {
                Ok(Some(count * scale))
            }
            Some(Written::TwoParts(_)) => {
                let (text, name) = (quoted(text), field.name());
                Err(self.fault_at(
                    index,
                    format!(
                        "{text} could be minutes:seconds or hours:minutes; pass --unit {name}=s \
                         or --unit {name}=m"
                    ),
                ))
            }
            _ => Err(self.expected_at(index, "a duration: a number, 01:30:00 or 90s")),
        }
    }

    #[inline(always)]
    pub fn duration(&self, field: Field) -> Result<Option<Millis>> {
        let Some((_, text)) = self.present(field) else {
            return Ok(None);
        };
        if let Some(seconds) = number::whole(text).filter(|_| self.unit(field).is_none()) {
            return Ok(Some(seconds.saturating_mul(SECOND)));
        }
        Ok(self.duration_in(field, 1)?.map(round_millis))
    }

    /// Whether this row repeats the header, as happens when dumps are joined with `cat`.
    pub(super) fn repeats_header(&self) -> bool {
        let mut pairs = self.record.iter().zip(self.table.headers());
        !self.cell(0).starts_with(|c: char| c.is_ascii_digit())
            && self.record.cells.len() >= self.table.headers().len()
            && pairs.all(|(cell, header)| {
                cell.len().abs_diff(header.len()) <= 3 && folded(cell) == folded(header)
            })
    }

    /// Whether the row starts with a word such as "Total", like the last row of a spreadsheet.
    #[inline]
    pub(super) fn is_named_total(&self) -> bool {
        let first = self
            .record
            .iter()
            .find(|cell| !cell.is_empty())
            .unwrap_or_default()
            .trim_end_matches(':');
        ["total", "totals", "grand total"]
            .iter()
            .any(|word| first.eq_ignore_ascii_case(word))
    }

    /// Whether this row is a header with different spellings, for example one that a spreadsheet
    /// has sorted in among the data.
    pub(super) fn names_its_fields(&self) -> bool {
        let names = |&index: &usize| {
            self.table
                .columns
                .fields_at(index)
                .any(|field| field.recognise(&folded(self.cell(index))).is_some())
        };
        (0..self.table.headers().len()).filter(names).count() >= 3
            && self.record.iter().all(|cell| number::read(cell).is_none())
    }

    /// Whether this row is a header that gives the following rows other columns or units.
    pub(super) fn is_other_header(&self) -> bool {
        let header = |index: usize| folded(self.cell(index));
        let is_known = |index: &usize| {
            Field::ALL
                .iter()
                .any(|field| field.recognise(&header(*index)).is_some())
        };
        let means_the_same = |index: usize| {
            let original = folded(&self.table.headers()[index]);
            let unit = |field: Field, header: &str| {
                field
                    .recognise(header)
                    .map(|(_, unit)| unit.unwrap_or(SECOND as f64))
            };
            self.table.columns.fields_at(index).all(|field| {
                original == header(index)
                    || unit(field, &original).is_none()
                    || unit(field, &original) == unit(field, &header(index))
            })
        };
        (0..self.record.cells.len()).filter(is_known).count() >= 3
            && self.record.iter().all(|cell| number::read(cell).is_none())
            && !(self.record.cells.len() >= self.table.headers().len()
                && (0..self.table.headers().len()).all(means_the_same))
    }

    /// Checks that the row has the right number of cells, and that columns with the same header
    /// agree.
    pub(super) fn check_shape(&self) -> Result<()> {
        let (found, width) = (self.record.cells.len(), self.table.headers().len());
        let fits = match self.table.format() {
            _ if found == width => true,
            Format::Swf => found >= swf::HEADERS.len(),
            _ if found > width => self.record.iter().skip(width).all(str::is_empty),
            _ => self.table.is_grid(),
        };
        if !fits {
            let cause = if found > width {
                "quote any text that holds the delimiter"
            } else {
                "the row may be cut short, or be a note"
            };
            let remedy = self
                .table
                .settings
                .remedy("Correct it, or pass --skip-bad-rows", "Correct it");
            let problem = format!("expected {width} cells, found {found}: {cause}. {remedy}");
            return Err(Error::at_line(self.table.file(), self.line(), problem));
        }
        match self
            .table
            .columns
            .twins
            .iter()
            .find(|&&(first, twin)| self.cell(first) != self.cell(twin))
        {
            Some(&(first, twin)) => {
                let (first_number, twin_number) = (first + 1, twin + 1);
                let field = self
                    .table
                    .columns
                    .fields_at(first)
                    .next()
                    .map_or("FIELD", Field::name);
                let remedy = self.table.settings.remedy(
                    format!("pick one with --column {field}=#{first_number}"),
                    "keep one",
                );
                let problem = format!(
                    "columns {first_number} and {twin_number} share this header but differ; \
                     {remedy}"
                );
                Err(self.fault_at(first, problem))
            }
            None => Ok(()),
        }
    }
}
