//! Reads extra columns: columns that are not standard job fields, but that a model or a rule uses
//! as features.

use crate::core::error::{Error, Result, quoted};
use crate::core::workload::ExtraColumn;
use crate::edges::table::cell::is_missing;
use crate::edges::table::{Field, Row, Table};

pub struct ExtraReader {
    positions: Vec<usize>,
    /// Whether each column must hold numbers.
    numeric: Vec<bool>,
    /// The positions of the columns that hold names.
    names: Vec<usize>,
    pub columns: Vec<ExtraColumn>,
}

/// Reads a number. `true` and `false` count as 1 and 0, as they do in machine-learning libraries.
fn number_at(row: &Row, position: usize) -> Result<Option<f64>> {
    row.number_at(position).or_else(|error| {
        let flag = row.text_at(position).to_lowercase().parse::<bool>();
        flag.map(|flag| Some(flag.into())).map_err(|_| error)
    })
}

impl ExtraReader {
    /// `wanted` holds each column's header, and whether it must hold numbers.
    pub fn new(table: &Table, wanted: &[(String, bool)]) -> Result<Self> {
        const OUTCOMES: [&str; 14] = [
            "exitcode",
            "derivedexitcode",
            "cputime",
            "cputimeraw",
            "totalcpu",
            "usercpu",
            "systemcpu",
            "maxrss",
            "averss",
            "status",
            "finalstatus",
            "averagecputime",
            "usedmemory",
            "nodelist",
        ];
        let mut reader = Self {
            positions: Vec::new(),
            numeric: Vec::new(),
            names: Vec::new(),
            columns: Vec::new(),
        };
        for (name, numeric) in wanted {
            let header = crate::edges::table::field::folded(name);
            // A model may refer to a column by its field, such as `user`, while this file calls it
            // `Owner`.
            let of_field = name.parse::<Field>().ok().filter(|field| field.is_name());
            let mapped = of_field
                .and_then(|field| table.columns.get(field))
                .map(|column| column.index);
            let position = table.position(name).or_else(|error| mapped.ok_or(error));
            let is_mapped_outcome = position
                .as_ref()
                .is_ok_and(|&at| table.columns.fields_at(at).any(Field::is_outcome));
            if is_mapped_outcome
                || OUTCOMES.contains(&header.as_str())
                || Field::ALL
                    .iter()
                    .any(|field| field.is_outcome() && field.recognise(&header).is_some())
            {
                return Err(Error::Usage(format!(
                    "the column {} is only known once a job has run, so it cannot be a feature",
                    quoted(name)
                )));
            }
            reader.positions.push(position?);
            reader.numeric.push(*numeric);
            reader.columns.push(ExtraColumn {
                name: name.clone(),
                folded: vec![String::new()],
                numbers: vec![f64::NAN],
                ..ExtraColumn::default()
            });
        }
        reader.names = reader
            .positions
            .iter()
            .copied()
            .filter(|&at| table.columns.holds_names(at))
            .collect();
        Ok(reader)
    }

    /// Treats a non-numeric cell as missing instead of as an error. Text that one user typed must
    /// not stop the advice for all jobs.
    pub fn lenient(mut self) -> Self {
        self.numeric.fill(false);
        self
    }

    /// Appends the row's cells to the columns. If a cell is invalid, no column is changed.
    pub fn push(&mut self, row: &Row) -> Result<()> {
        for (&position, _) in self
            .positions
            .iter()
            .zip(&self.numeric)
            .filter(|(_, numeric)| **numeric)
        {
            number_at(row, position)?;
        }
        for (column, &position) in self.columns.iter_mut().zip(&self.positions) {
            let is_name = self.names.contains(&position);
            let text = if is_name {
                row.name_at(position)
            } else {
                row.text_at(position)
            };
            let cell = column.texts.intern(text);
            if cell as usize == column.numbers.len() {
                let is_gap = !is_name && is_missing(text);
                column.folded.push(if is_gap {
                    String::new()
                } else {
                    text.to_lowercase()
                });
                column
                    .numbers
                    .push(number_at(row, position).ok().flatten().unwrap_or(f64::NAN));
            }
            column.cells.push(cell);
        }
        Ok(())
    }
}
