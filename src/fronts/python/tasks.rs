//! The calls on the tasks within a job.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde::de::DeserializeOwned;

use super::answer::{Answer, Call};
use super::frames::Given;
use super::work::in_parallel;
use crate::core::error::Result;
use crate::edges::hadoop::read_queues;
use crate::edges::table::{Source, Table};
use crate::fronts::report::{json, pages};
use crate::studies::tasks::split::Keys;
use crate::studies::tasks::{SplitSettings, TaskSet, TaskSettings};

/// The call's own settings, and its table as the other keywords say to read it.
fn open<T: DeserializeOwned>(source: &Source, call: &Call) -> Result<(T, Table)> {
    let mut section = call.section()?;
    let (own, of_table) = (section.settings()?, section.settings()?);
    section.finish()?;
    Ok((own, Table::open(source, &of_table)?))
}

#[pyfunction]
pub fn split(py: Python, keys: Given, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let source = keys.source()?;
        let (settings, table): (SplitSettings, _) = open(&source, &call)?;
        let (keys, read) = Keys::read(&table)?;
        let split = settings.run(&keys)?;
        let result = (
            pages::tasks::split(&split, &settings.slots, true),
            json::split(&split, &read),
        );
        Ok(call.finished(result).reading([source], &read))
    })
}

#[pyfunction]
pub fn tasks(py: Python, tasks: Given, queues: Option<PathBuf>, call: Call) -> PyResult<Answer> {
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
        let answer = call.finished(result).reading([source], &read);
        Ok(answer
            .warning(queues_read.unwrap_or_default().warnings)
            .warning(found.warnings))
    })
}
