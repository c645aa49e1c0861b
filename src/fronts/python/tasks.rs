//! The native functions `split` and `tasks`, which study the tasks within jobs. Each runs the same
//! study as the command with that name.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::de::DeserializeOwned;

use super::answer::{Answer, Call};
use super::frames::TableInput;
use super::work::in_parallel;
use crate::core::error::Result;
use crate::edges::hadoop::read_queues;
use crate::edges::table::{Source, Table};
use crate::fronts::report::{json, pages};
use crate::studies::tasks::split::Keys;
use crate::studies::tasks::{SplitSettings, TaskSet, TaskSettings};

/// Splits a call's keywords into the study's settings and the settings for reading its table, and
/// opens the table.
fn open<T: DeserializeOwned>(source: &Source, call: &Call) -> Result<(T, Table)> {
    let mut section = call.section()?;
    let (settings, table_settings) = (section.settings()?, section.settings()?);
    section.finish()?;
    Ok((settings, Table::open(source, &table_settings)?))
}

#[pyfunction]
pub fn split(py: Python, keys: TableInput, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let source = keys.source()?;
        let (settings, table): (SplitSettings, _) = open(&source, &call)?;
        let (keys, read) = Keys::read(&table)?;
        let split = settings.run(&keys)?;
        let result = (
            pages::tasks::split(&split, &settings.slots, true),
            json::split(&split, &read),
        );
        Ok(call.finished(result).with_inputs([source], &read))
    })
}

#[pyfunction]
pub fn tasks(
    py: Python,
    tasks: TableInput,
    queues: Option<PathBuf>,
    call: Call,
) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let source = tasks.source()?;
        let (settings, table): (TaskSettings, _) = open(&source, &call)?;
        let queues = queues.map(|path| read_queues(&Source::open(&path)?));
        let (queues, queues_read) = queues.transpose()?.unzip();
        let (set, read) = TaskSet::read(&table)?;
        let found = settings.run(&set, queues)?;
        let result = (
            pages::tasks::runs(&set, &found.cluster, &found.runs, true),
            json::tasks(&set, &found, &read),
        );
        let answer = call.finished(result).with_inputs([source], &read);
        Ok(answer
            .with_warnings(queues_read.unwrap_or_default().warnings)
            .with_warnings(found.warnings))
    })
}
