//! Detects names that were truncated to the width of a fixed-width column, so that the reader can
//! warn about them.

use super::shape::Shape;
use super::{Field, Row, Table, UNCUT_ADVICE};
use crate::core::error::{listed, quoted};

pub struct CutCells {
    /// The columns in which no truncated cell has been found yet.
    intact_columns: Vec<usize>,
    examples: Vec<String>,
    fields: Vec<Field>,
}

impl CutCells {
    pub fn of(table: &Table) -> Self {
        let matters = |&index: &usize| {
            table
                .columns
                .fields_at(index)
                .any(|field| field.is_name() || field == Field::Tres)
        };
        let columns = if matches!(table.layout.shape, Shape::Fixed(_)) {
            table.headers().len()
        } else {
            0
        };
        Self {
            intact_columns: (0..columns).filter(matters).collect(),
            examples: Vec::new(),
            fields: Vec::new(),
        }
    }

    #[inline]
    pub fn observe(&mut self, row: &Row) {
        for index in self
            .intact_columns
            .extract_if(.., |&mut index| row.is_cut(index))
        {
            self.examples.push(format!(
                "{} ({})",
                row.table.headers()[index],
                quoted(row.cell(index))
            ));
            self.fields.extend(row.table.columns.fields_at(index));
        }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn warning(&self) -> Option<String> {
        (!self.examples.is_empty()).then(|| {
            format!(
                "cells are cut to their column's width in {}, so names may run together or match \
                 no other file; {UNCUT_ADVICE}",
                listed(&self.examples)
            )
        })
    }
}
