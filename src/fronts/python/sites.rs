//! The native functions that study a real cluster: `validate`, `calibrate`, `whatif` and
//! `forecast`. Each runs the same study as the command with that name.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;

use super::answer::{Answer, Call, spelled};
use super::frames::TableInput;
use super::work::{exception, in_parallel};
use crate::edges::output::{Destination, Memory, Staged};
use crate::edges::table::ClusterSettings;
use crate::fronts::report::{json, pages, tables};
use crate::studies::batches::Batches;
use crate::studies::calibrate::Calibrator;
use crate::studies::forecast::{self as forecasting, ForecastSettings};
use crate::studies::replay::ReplaySettings;
use crate::studies::validate::Validator;
use crate::studies::whatif::WhatIf;

#[pyfunction]
pub fn validate(
    py: Python,
    trace: TableInput,
    policy: Option<String>,
    call: Call,
) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let validator = Arc::new(Validator::prepare(
            call.trace(&trace, call.section()?)?,
            policy,
        )?);
        let validation = validator.validate()?;
        let causes = Vec::from_iter(spelled(validation.causes.clone()));
        let warnings = validation.run.warnings();
        let json = json::validate(&validator.replays.setup, &validation, &causes);
        let for_page = validator.clone();
        let document = move |has_page| {
            Ok(pages::validate::document(
                &for_page.replays.setup,
                &validation,
                &causes,
                has_page,
            ))
        };
        Ok(call
            .answer(json, document)
            .with_replays(&validator.replays, &validator.sources)
            .with_warnings(warnings))
    })
}

#[pyfunction]
pub fn calibrate(py: Python, trace: TableInput, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let calibrator = Calibrator::prepare(call.trace(&trace, call.section()?)?)?;
        let (setup, found) = (&calibrator.replays.setup, calibrator.calibrate()?);
        let mut document = pages::calibrate::document(setup, &found, None, true);
        document.next = None;
        Ok(call
            .finished((document, json::calibrate(setup, &found)))
            .with_replays(&calibrator.replays, &[]))
    })
}

#[pyfunction]
pub fn whatif(py: Python, site: TableInput, changes: Vec<String>, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let mut section = call.section()?;
        let purchase = section.settings()?;
        let whatif = WhatIf::prepare(call.trace(&site, section)?, &changes, &purchase)?;
        let (setup, found) = (&whatif.replays.setup, whatif.answer(&Batches::unstored())?);
        let answer = call.finished((
            pages::whatif::document(setup, &found, true),
            json::whatif(setup, &found),
        ));
        Ok(answer
            .with_replays(&whatif.replays, &whatif.sources)
            .with_warnings(found.warnings.clone()))
    })
}

#[pyfunction]
pub fn forecast(py: Python, top: Option<usize>, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let mut section = call.section()?;
        let (settings, new_job) = (section.settings()?, section.settings()?);
        let replay = ReplaySettings {
            cluster: ClusterSettings {
                cluster: section.path("cluster"),
                ..ClusterSettings::default()
            },
            policy: section.settings()?,
            table: section.settings()?,
            ..ReplaySettings::default()
        };
        section.finish()?;
        let found = forecasting::forecast(&ForecastSettings {
            new_job,
            seed: call.seed,
            replay,
            ..settings
        })?;
        let document =
            pages::forecast::document(&found, top.unwrap_or(pages::forecast::JOBS_SHOWN));
        let mut answer = call.finished((document, json::forecast(&found)));
        let mut sources = found.sources.iter().cloned();
        for read in &found.reads {
            answer = answer.with_inputs(sources.by_ref(), read);
        }
        Ok(answer
            .with_frame("jobs", tables::starts(&Memory, &found.starts)?)
            .with_warnings(found.warnings.clone()))
    })
}

/// Writes a cluster file, with the same protection of existing files as `ares calibrate`.
#[pyfunction]
pub fn write_cluster(path: PathBuf, text: &str) -> PyResult<()> {
    let write = || {
        Destination::check_extension(&path, "a cluster file", &["toml"])?;
        let destination = Destination::unchecked(path.clone()).for_configuration()?;
        Staged::commit_all(destination.staged_configuration(text.as_bytes())?)
    };
    write().map_err(exception)
}
