//! The native functions `inspect`, `run`, `sweep` and `generate`. They describe a file, run a
//! scenario or sweep file, or create synthetic data, as the commands with those names do.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::answer::{Answer, Call};
use super::frames::{Lists, TableInput, lists};
use super::work::{in_parallel, keyword};
use crate::core::error::Error;
use crate::edges::output::Memory;
use crate::fronts::cli;
use crate::fronts::report::synthetic::Synthetic;
use crate::fronts::report::{json, pages, tables};
use crate::studies::inspection::Inspection;
use crate::studies::replay::ReplaySettings;
use crate::studies::sweep::{Results, Sweep};

#[pyfunction]
pub fn inspect(py: Python, file: TableInput, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let mut section = call.section()?;
        let settings = ReplaySettings {
            cluster: section.settings()?,
            table: section.settings()?,
            ..Default::default()
        };
        section.finish()?;
        let file = file.trace(&settings, &call.frames)?;
        let inspection = Inspection::of(&file)?;
        let answer = call.finished(pages::inspection::document(&inspection));
        Ok(inspection.read().into_iter().fold(answer, |answer, read| {
            answer.with_inputs([file.source.clone()], read)
        }))
    })
}

#[pyfunction]
pub fn run(
    py: Python,
    scenario: PathBuf,
    output: Option<PathBuf>,
    seed: Option<u64>,
    call: Call,
) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let done = cli::run_scenario(scenario, output, seed)?;
        Ok(call
            .finished((done.document, done.json))
            .with_record(done.recipe, done.sources))
    })
}

#[pyfunction]
pub fn sweep(py: Python, file: PathBuf, cells: Option<PathBuf>, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let mut section = call.section()?;
        let sample = section.settings()?;
        section.finish()?;
        let sweep = Sweep::read(&file, cells.as_deref(), sample, call.seed, |error| {
            error.spelled(keyword).to_string()
        })?;
        sweep.run(&sweep.pending()?)?;
        let Results {
            done,
            failures,
            warnings,
        } = sweep.results();
        if !failures.is_empty() {
            return Err(Error::Unsuitable(format!(
                "{} cells failed; run the sweep again to retry only those:\n{}",
                failures.len(),
                failures.join("\n")
            )));
        }
        let json = serde_json::json!(json::sweep(&sweep, &done, &failures));
        let answer = call.finished((pages::sweep::document(&done, &failures, true), json));
        let answer = answer.with_record(Default::default(), sweep.sources.clone());
        Ok(answer
            .with_frame("cells", tables::sweep(&Memory, &done)?)
            .with_warnings(warnings))
    })
}

/// Returns a synthetic trace and its quota tree.
#[pyfunction]
pub fn generate(py: Python, call: Call) -> PyResult<(Lists, Lists)> {
    let (jobs, quotas) = in_parallel(py, 1, || {
        let synthetic = Synthetic {
            seed: call.seed,
            ..call.section()?.settings()?
        }
        .checked()?;
        Ok((
            synthetic.trace(&Memory, || true)?,
            synthetic.quotas(&Memory)?,
        ))
    })?;
    Ok((lists(py, jobs)?, lists(py, quotas)?))
}
