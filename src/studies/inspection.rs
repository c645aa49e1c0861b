//! Detects whether a file is a model, a trace or another kind of table, and reads it accordingly.
//! `ares inspect` reports the result.

use std::path::Path;

use super::replay::{TraceFile, look_at};
use crate::core::error::Result;
use crate::core::features::Needs;
use crate::core::model::{Fingerprint, Model};
use crate::core::workload::AuTree;
use crate::edges::input::{JobTable, LoadedTrace, read_quotas};
use crate::edges::model_file::{format_version, is_model_file};
use crate::edges::records::TokenSource;
use crate::edges::table::{Field, ReadSummary, RowStatus, Table};

pub enum Inspection {
    /// A model, with its file's fingerprint and the format version that the file states.
    Model(Box<Model>, Fingerprint, Option<u32>),
    Table(Box<Table>, Content),
}

/// What a table turned out to hold.
pub enum Content {
    Trace(Box<LoadedTrace>),
    Quotas(Box<(AuTree, ReadSummary)>),
    Jobs(Box<JobTable>),
    /// A table of tasks, or a schedule.
    Other(Box<ReadSummary>),
}

impl Inspection {
    pub fn of(file: &TraceFile) -> Result<Self> {
        let (source, settings) = (&file.source, &file.settings.table);
        let extension = Path::new(source.name()).extension().unwrap_or_default();
        let has_model_extension = ["ares", "toml"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known));
        if is_model_file(source)? || has_model_extension {
            return Ok(Self::Model(
                Box::new(Model::read(source)?),
                source.fingerprint()?,
                format_version(source)?,
            ));
        }
        let mut table = Table::open(source, settings)?;
        let content = if table.is_trace() && !table.is_schedule() {
            let loaded = look_at(file, &table)?;
            for unit in &loaded.inferred_units {
                table = table.with_unit(unit.field, unit.symbol)?;
            }
            Content::Trace(Box::new(loaded))
        } else if table.has(Field::Parent) && table.has(Field::Quota) {
            Content::Quotas(Box::new(read_quotas(source, settings)?))
        } else if table.has(Field::Work) || table.is_schedule() {
            Content::Other(Box::new(table.read(|_| Ok(RowStatus::Used))?))
        } else {
            TokenSource::choose(&table, None)?;
            let needs = Needs {
                labels: table.has(Field::Label),
                ..Needs::default()
            };
            Content::Jobs(Box::new(JobTable::read(&table, &needs)?))
        };
        Ok(Self::Table(Box::new(table), content))
    }

    /// The summary of reading the table, or `None` for a model.
    pub fn read(&self) -> Option<&ReadSummary> {
        match self {
            Self::Model(..) => None,
            Self::Table(_, content) => Some(content.read()),
        }
    }
}

impl Content {
    pub fn read(&self) -> &ReadSummary {
        match self {
            Self::Trace(loaded) => &loaded.read,
            Self::Quotas(quotas) => &quotas.1,
            Self::Jobs(jobs) => &jobs.read,
            Self::Other(read) => read,
        }
    }
}
