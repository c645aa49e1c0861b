//! The user's own columns, which a model or a rule reads.

use crate::core::error::{Error, Result, quoted};
use crate::core::workload::ExtraColumn;
use crate::edges::table::cell::is_missing;
use crate::edges::table::{Field, Row, Table};

pub struct ExtraReader {
    positions: Vec<usize>,
    /// Whether each column must hold numbers.
    numeric: Vec<bool>,
    /// The positions that hold names.
    names: Vec<usize>,
    pub columns: Vec<ExtraColumn>,
}

/// True and false are 1 and 0, as the libraries that fit models take them.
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
            // A model may know as `user` what this file calls `Owner`.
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

    /// Takes a cell that is no number as missing. What one user typed must not stop the advice on
    /// all jobs.
    pub fn lenient(mut self) -> Self {
        self.numeric.fill(false);
        self
    }

    /// Adds the row's cells to every column, or to none.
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
