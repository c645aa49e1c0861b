//! The native functions that learn and apply models: `label`, `train`, `predict`, `audit` and
//! `tune`. Each runs the same study as the command with that name.

use std::path::Path;
use std::sync::Arc;

use pyo3::prelude::*;

use super::answer::{Answer, Call};
use super::frames::{Lists, TableInput, lists};
use super::model::{Model, warnings_of};
use super::work::in_parallel;
use crate::core::error::Result;
use crate::edges::input::JobTable;
use crate::edges::output::{Frame, Memory};
use crate::edges::table::Table;
use crate::fronts::report::{json, pages, tables};
use crate::studies::batches::Batches;
use crate::studies::labels::labelling::{LabelSettings, LabelledJobs};
use crate::studies::labels::review::Review;
use crate::studies::prediction::Prediction;
use crate::studies::train::{self as training, TrainSettings, read_labelled};
use crate::studies::tune::{Assessment, Form, TuneSettings, Tuner};

#[pyfunction]
pub fn label(py: Python, jobs: TableInput, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let mut section = call.section()?;
        let settings: LabelSettings = section.settings()?;
        let file = call.trace(&jobs, section)?;
        let labelling = settings.label(&file)?;
        let answer = call
            .finished(pages::label::document(&labelling))
            .with_frame("jobs", tables::rule_labels(&Memory, &labelling)?);
        Ok(match &labelling.jobs {
            LabelledJobs::Sampled { replays, .. } => {
                answer.with_replays(replays, &labelling.sources)
            }
            jobs => answer.with_inputs([file.source], jobs.read()),
        })
    })
}

#[pyfunction]
pub fn train(py: Python, labelled: TableInput, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let source = labelled.source()?;
        let settings = TrainSettings::of_section(call.section()?)?.seed(call.seed);
        let jobs = read_labelled(&source, &settings)?;
        let training = training::train(&jobs, source.fingerprint()?, &settings)?;
        let (model, read, warnings) = (
            Arc::new(training.model.clone()),
            jobs.read.clone(),
            training.warnings.clone(),
        );
        let (json, seed) = (json::train(&jobs, &training), call.seed);
        let mut answer = call.answer(json, move |has_page| {
            Ok(pages::train::document(
                &jobs,
                &training,
                has_page.then(|| training.look_closer(&jobs, seed)).as_ref(),
            ))
        });
        answer.model = Some(model);
        Ok(answer.with_inputs([source], &read).with_warnings(warnings))
    })
}

/// Returns the table with its predicted priorities, and the warnings.
#[pyfunction]
pub fn predict(
    py: Python,
    model: Model,
    jobs: TableInput,
    explains: bool,
    call: Call,
) -> PyResult<(Lists, Vec<String>)> {
    let (frame, warnings) = in_parallel(py, call.threads, || {
        let model = &model.0;
        let table = Table::open(&jobs.source()?, &call.table_settings()?)?;
        let prediction = Prediction::of(model, &table, explains)?;
        let frame = tables::predictions(&Memory, &table, &prediction)?;
        Ok((frame, warnings_of(model, prediction.jobs)))
    })?;
    Ok((lists(py, frame)?, warnings))
}

#[pyfunction]
pub fn audit(
    py: Python,
    model: Option<Model>,
    jobs: Option<TableInput>,
    call: Call,
) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let model = model.as_ref().map(|model| &*model.0);
        let settings = call.table_settings()?;
        let source = jobs.as_ref().map(TableInput::source).transpose()?;
        let jobs = source
            .as_ref()
            .map(|source| JobTable::read(&Table::open(source, &settings)?, &Review::needs(model)))
            .transpose()?;
        let read = jobs.as_ref().map(|jobs| jobs.read.clone());
        let review = Review::of(model, jobs, call.seed)?;
        let answer = call.answer(json::audit(&review), move |has_page| {
            Ok(pages::audit::document(&review, has_page))
        });
        let answer = answer.with_warnings(model.and_then(|model| model.warning_about_scores()));
        Ok(read.iter().fold(answer, |answer, read| {
            answer.with_inputs(source.clone(), read)
        }))
    })
}

/// Returns the two schedules on which the verdict is based: the baseline's and the tuned policy's.
fn judged_jobs(tuner: &Tuner, assessment: &Assessment) -> Result<Frame> {
    let (setup, judged) = (&tuner.replays.setup, assessment.judged());
    tables::schedules(
        &Memory,
        setup,
        setup.trace.workload(&judged.window),
        &judged.runs[..2],
    )
}

/// Tunes Slurm's priority weights. The answer's text is the proposed `slurm.conf`.
fn propose(tuner: Tuner, call: &Call) -> Result<Answer> {
    const NAME: &str = "proposed.conf";
    let proposal = tuner.propose(NAME, &(), &Batches::unstored())?;
    let json = json::weights(&tuner.replays, &proposal);
    let all = Arc::new((tuner, proposal));
    let (for_page, for_table) = (all.clone(), all.clone());
    let (tuner, proposal) = &*all;
    let document = move |has_page| {
        Ok(pages::weights::document(
            &for_page.0.replays.setup,
            &for_page.1,
            NAME,
            has_page,
        ))
    };
    let mut answer = call.answer(json, document).with_table("jobs", move || {
        judged_jobs(&for_table.0, &for_table.1.assessment)
    });
    answer.text = Some(String::from_utf8_lossy(&proposal.file.bytes).into());
    Ok(answer
        .with_replays(&tuner.replays, &tuner.sources)
        .with_warnings(proposal.warnings.clone()))
}

/// Tunes a policy. `known` holds the model objects that the caller passed, each with the name by
/// which the settings refer to it.
#[pyfunction]
pub fn tune(
    py: Python,
    trace: TableInput,
    known: Vec<(String, Model)>,
    call: Call,
) -> PyResult<Answer> {
    const NAME: &str = "tuned";
    in_parallel(py, call.threads, || {
        let settings = TuneSettings {
            seed: Some(call.seed),
            ..TuneSettings::of_section(call.section()?)?
        };
        let known: Vec<_> = known
            .into_iter()
            .map(|(name, model)| (name, model.0))
            .collect();
        let tuner = Tuner::prepare_in(
            Path::new(""),
            |replay| trace.trace(replay, &call.frames),
            &settings,
            &known,
        )?;
        if settings.search.learner == Some(Form::Weights) {
            return propose(tuner, &call);
        }
        let tuning = tuner.tune(&(), &Batches::unstored())?;
        let json = json::tune(&tuner.replays, &tuning);
        let all = Arc::new((tuner, tuning));
        let (for_page, for_table) = (all.clone(), all.clone());
        let (tuner, tuning) = &*all;
        let document = move |has_page| {
            Ok(pages::tune::document(
                &for_page.0.replays.setup,
                &for_page.1,
                NAME,
                has_page,
            ))
        };
        let table = move || {
            let labelled = for_table.1.labelled.as_ref();
            labelled.map_or(Ok(Vec::new()), |labelled| {
                tables::labels(&Memory, &for_table.0.replays.setup, labelled)
            })
        };
        let for_jobs = all.clone();
        let jobs = move || judged_jobs(&for_jobs.0, &for_jobs.1.assessment);
        let mut answer = call
            .answer(json, document)
            .with_table("labels", table)
            .with_table("jobs", jobs)
            .with_replays(&tuner.replays, &tuner.sources);
        answer.model = Some(Arc::new(tuning.model.clone()));
        Ok(answer.with_warnings(tuning.warnings(NAME)))
    })
}
