//! Maps each field to the column that holds it, using the headers and the `--column` and `--unit`
//! options. It also applies the `--where` filters.

use super::field::{Field, folded, unit_suffix};
use super::settings::{Format, Pair, TableSettings};
use super::shape::Layout;
use super::swf;
use crate::core::error::{Error, Result, listed, quoted};
use crate::core::workload::time::{MINUTE, unit_named};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Column {
    pub index: usize,
    /// The unit of a bare number in milliseconds, if the header or an option states one.
    pub unit: Option<f64>,
}

pub struct Columns {
    by_field: [Option<Column>; Field::ALL.len()],
    /// Pairs of columns with the same header. They are allowed as long as their cells are equal.
    pub(super) twins: Vec<(usize, usize)>,
    filters: Vec<(usize, Vec<String>)>,
    /// The columns that hold names or ids.
    names: Vec<usize>,
}

/// Finds a column by its exact header, by its number as in `#3`, or by its header regardless of
/// case and punctuation.
pub(super) fn position(file: &str, headers: &[String], wanted: &str) -> Result<usize> {
    let exact = headers.iter().position(|header| header == wanted);
    let numbered = || {
        wanted
            .strip_prefix('#')?
            .parse::<usize>()
            .ok()?
            .checked_sub(1)
            .filter(|&index| index < headers.len())
    };
    let by_folded_header = || {
        headers
            .iter()
            .position(|header| folded(header) == folded(wanted))
    };
    let missing = || {
        Error::in_file(
            file,
            format!(
                "no column {}; its columns are: {}",
                quoted(wanted),
                listed(headers)
            ),
        )
    };
    exact
        .or_else(numbered)
        .or_else(by_folded_header)
        .ok_or_else(missing)
}

impl Columns {
    pub(super) fn map(file: &str, layout: &Layout, settings: &TableSettings) -> Result<Self> {
        let headers: Vec<String> = layout.headers.iter().map(|header| folded(header)).collect();
        let mut columns = Self {
            by_field: [None; Field::ALL.len()],
            twins: Vec::new(),
            filters: Vec::new(),
            names: Vec::new(),
        };
        let mut left_out = Vec::new();
        for Pair {
            name: field,
            value: header,
        } in &settings.column
        {
            if header.is_empty() {
                left_out.push(field.parse::<Field>()?);
                continue;
            }
            let (field, index): (Field, _) =
                (field.parse()?, position(file, &layout.headers, header)?);
            let known_unit = Field::ALL
                .iter()
                .find_map(|field| field.recognise(&headers[index])?.1);
            columns.by_field[field as usize] = Some(Column {
                index,
                unit: known_unit.or_else(|| unit_suffix(&layout.headers[index])),
            });
        }
        for &field in Field::ALL.iter().filter(|field| !left_out.contains(field)) {
            let recognised = headers
                .iter()
                .enumerate()
                .filter_map(|(index, header)| Some((field.recognise(header)?, index)));
            let best = recognised.min_by_key(|&((place, _), index)| (place, index));
            if let (None, Some(((_, unit), index))) = (columns.get(field), best) {
                columns.by_field[field as usize] = Some(Column { index, unit });
                columns.twins.extend(
                    (index + 1..headers.len())
                        .filter(|&twin| headers[twin] == headers[index])
                        .map(|twin| (index, twin)),
                );
            }
        }
        if let Some(limit) = &mut columns.by_field[Field::Limit as usize]
            && layout.format == Format::SlurmDatabase
        {
            limit.unit = limit.unit.or(Some(MINUTE as f64));
        }
        let names = Field::ALL.iter().filter(|field| field.is_name());
        columns.names = names
            .filter_map(|&field| Some(columns.get(field)?.index))
            .collect();
        for pair in &settings.unit {
            columns.set_unit(pair)?;
        }
        for Pair {
            name,
            value: values,
        } in &settings.filters
        {
            // Headers are matched without their punctuation, so `user!=x` would mean `user=x`.
            if name.contains(['!', '<', '>', '~', '^']) && !layout.headers.contains(name) {
                return Err(Error::setting(
                    "%s can only test for equal values; list the values to keep, as in \
                     partition=cpu,gpu",
                    &["where"],
                ));
            }
            let of_field = name
                .parse()
                .ok()
                .and_then(|field| columns.get(field))
                .map(|column| column.index);
            let by_header = position(file, &layout.headers, name);
            let index = by_header.or_else(|error| of_field.ok_or(error))?;
            let values = values
                .split(',')
                .map(|value| swf::queue_number(&layout.preamble, value.trim()).to_lowercase());
            match columns
                .filters
                .iter_mut()
                .find(|(filtered, _)| *filtered == index)
            {
                Some((_, earlier)) => earlier.extend(values),
                None => columns.filters.push((index, values.collect())),
            }
        }
        Ok(columns)
    }

    pub(super) fn set_unit(
        &mut self,
        Pair {
            name: field,
            value: unit,
        }: &Pair,
    ) -> Result<()> {
        let field: Field = field.parse()?;
        if !field.is_time() {
            return Err(Error::unknown(
                "time field",
                field.name(),
                Field::ALL
                    .iter()
                    .filter(|field| field.is_time())
                    .map(|field| field.name()),
            ));
        }
        let unit = unit_named(&unit.to_lowercase())
            .ok_or_else(|| Error::unknown("unit", unit, ["ns", "us", "ms", "s", "m", "h", "d"]))?;
        // A file's timestamps share one clock, so the unit of `submit` is the default for the other
        // timestamps.
        let others: &[Field] = if field == Field::Submit {
            &[Field::Eligible, Field::Start, Field::End]
        } else {
            &[]
        };
        for &other in others {
            self.by_field[other as usize]
                .iter_mut()
                .for_each(|column| column.unit = column.unit.or(Some(unit)));
        }
        self.by_field[field as usize]
            .iter_mut()
            .for_each(|column| column.unit = Some(unit));
        Ok(())
    }

    #[inline]
    pub fn get(&self, field: Field) -> Option<Column> {
        self.by_field[field as usize]
    }

    /// The fields that are read from the column at `index`.
    pub fn fields_at(&self, index: usize) -> impl Iterator<Item = Field> {
        Field::ALL
            .iter()
            .copied()
            .filter(move |&field| self.get(field).is_some_and(|column| column.index == index))
    }

    pub(super) fn leave_out(&mut self, field: Field) {
        self.by_field[field as usize] = None;
    }

    pub fn has_filters(&self) -> bool {
        !self.filters.is_empty()
    }

    pub fn holds_names(&self, index: usize) -> bool {
        self.names.contains(&index)
    }

    /// Whether the filters keep the row that has these cells.
    pub(super) fn keeps<'r>(&self, cell_at: impl Fn(usize) -> &'r str) -> bool {
        self.filters.iter().all(|(index, values)| {
            let cell = cell_at(*index).to_lowercase();
            values.iter().any(|value| {
                *value == cell
                    || value
                        .parse::<f64>()
                        .is_ok_and(|number| cell.parse() == Ok(number))
            })
        })
    }
}
