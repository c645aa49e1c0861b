//! The studies as calls.

use std::path::Path;
use std::sync::Arc;

use pyo3::prelude::*;

use super::answer::{Answer, Call, spelled};
use super::frames::{Given, Lists, lists};
use super::model::Model;
use super::policy::{Entry, Lent};
use super::work::{in_parallel, on_this_thread};
use crate::core::error::Result;
use crate::edges::input::{JobTable, Table};
use crate::edges::output::Memory;
use crate::fronts::report::job_columns::JobColumns;
use crate::fronts::report::{json, pages, tables};
use crate::studies::comparison::Comparison;
use crate::studies::labels::review::Review;
use crate::studies::prediction::Prediction;
use crate::studies::replay::{PolicyReader, ReplaySettings, Replays, Run, TraceFile};
use crate::studies::train::{self as training, TrainSettings, read_labelled};
use crate::studies::tune::{TuneSettings, Tuner};
use crate::studies::validate::Validator;

#[pyfunction]
pub fn train(py: Python, labelled: Given, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let (source, settings) = (
            labelled.source()?,
            TrainSettings::of_section(call.section()?)?.seed(call.seed),
        );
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
        Ok(answer.reading([source], &read).warning(warnings))
    })
}

/// The table, and warnings.
#[pyfunction]
pub fn predict(
    py: Python,
    model: Model,
    jobs: Given,
    explains: bool,
    call: Call,
) -> PyResult<(Lists, Vec<String>)> {
    let (frame, warnings) = in_parallel(py, call.threads, || {
        let (model, table) = (
            &model.0,
            Table::open(&jobs.source()?, &call.table_settings()?)?,
        );
        let prediction = Prediction::of(model, &table, explains)?;
        let frame = tables::predictions(&Memory, &table, &prediction)?;
        let jobs = prediction.jobs;
        let skipped = (!jobs.read.skipped.is_empty()).then(|| jobs.read.sentence());
        Ok((
            frame,
            jobs.read
                .warnings
                .into_iter()
                .chain(skipped)
                .chain(model.doubt_of_scores())
                .collect(),
        ))
    })?;
    Ok((lists(py, frame)?, warnings))
}

#[pyfunction]
pub fn compare(py: Python, model: Model, snapshot: Given, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let source = snapshot.source()?;
        let table = Table::open(&source, &call.table_settings()?)?;
        let (comparison, jobs) = Comparison::of_snapshot(&model.0, &table)?;
        // The file may have changed by the time that the table is asked for.
        let frame = tables::rankings(&Memory, &JobColumns::Copied(&table, &jobs), &comparison)?;
        let json = json::compare(&comparison, &jobs.read);
        let answer = call.answer(json, move |has_page| {
            Ok(pages::compare::document(
                &comparison,
                "the scheduler",
                has_page,
            ))
        });
        Ok(answer
            .with_table(move || Ok(frame.clone()))
            .reading([source], &jobs.read)
            .warning(model.0.doubt_of_scores()))
    })
}

#[pyfunction]
pub fn audit(
    py: Python,
    model: Option<Model>,
    jobs: Option<Given>,
    call: Call,
) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let (model, settings) = (
            model.as_ref().map(|model| &*model.0),
            call.table_settings()?,
        );
        let source = jobs.as_ref().map(Given::source).transpose()?;
        let jobs = source
            .as_ref()
            .map(|source| JobTable::read(&Table::open(source, &settings)?, &Review::needs(model)))
            .transpose()?;
        let read = jobs.as_ref().map(|jobs| jobs.read.clone());
        let review = Review::of(model, jobs, call.seed)?;
        let answer = call.answer(json::audit(&review), move |has_page| {
            Ok(pages::audit::document(&review, has_page))
        });
        let answer = answer.warning(model.and_then(|model| model.doubt_of_scores()));
        Ok(read
            .iter()
            .fold(answer, |answer, read| answer.reading(source.clone(), read)))
    })
}

#[pyfunction]
pub fn replay(
    py: Python,
    trace: Given,
    policies: Vec<Entry>,
    checks: bool,
    call: Call,
) -> PyResult<Answer> {
    let (lent, calls_python) = (Lent::default(), policies.iter().any(Entry::calls_python));
    let work = || {
        let trace = trace.trace(&ReplaySettings::of_section(call.section()?)?, &call.frames)?;
        let trace = TraceFile {
            seed: call.seed,
            ..trace
        };
        let mut reader = PolicyReader::new(&trace, Path::new(""))?;
        let specs = policies
            .into_iter()
            .map(|entry| entry.enter(&mut reader, &lent))
            .collect::<Result<Vec<_>>>()?;
        let replays = Replays::of_specs(&trace, &mut reader, &specs, &[])?;
        calls_python.then(|| lent.ids.set(replays.setup.trace.ids.clone()));
        let (runs, fidelity) = replays.compare()?;
        if checks {
            replays.check(&runs)?;
        }

        let (json, all) = (
            json::replay(&replays.setup, &runs, fidelity.as_ref()),
            Arc::new((replays, runs)),
        );
        let (for_page, for_table) = (all.clone(), all.clone());
        let document = move |has_page: bool| {
            let (replays, runs) = &*for_page;
            let longest_waits = has_page.then(|| replays.longest_waits(runs)).transpose()?;
            Ok(pages::replay::document(
                &replays.setup,
                runs,
                fidelity.as_ref(),
                longest_waits.as_deref(),
            ))
        };
        let table = move || {
            tables::schedules(
                &Memory,
                &for_table.0.setup,
                for_table.0.setup.workload(),
                &for_table.1,
            )
        };
        let mut answer = call
            .answer(json, document)
            .with_table(table)
            .replaying(&all.0, &reader.sources);
        answer.raised = lent.raised.clone();
        Ok(answer.warning(all.1.iter().flat_map(Run::warnings)))
    };
    if calls_python {
        on_this_thread(py, &lent.raised, work)
    } else {
        in_parallel(py, call.threads, work)
    }
}

/// `known` are models by the names that the settings have for them.
#[pyfunction]
pub fn tune(py: Python, trace: Given, known: Vec<(String, Model)>, call: Call) -> PyResult<Answer> {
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
        let tuning = tuner.tune(&())?;
        let (json, all) = (
            json::tune(&tuner.replays, &tuning),
            Arc::new((tuner, tuning)),
        );
        let (for_page, for_table, (tuner, tuning)) = (all.clone(), all.clone(), &*all);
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
        let mut answer = call
            .answer(json, document)
            .with_table(table)
            .replaying(&tuner.replays, &tuner.sources);
        answer.model = Some(Arc::new(tuning.model.clone()));
        Ok(answer.warning(tuning.warnings(NAME)))
    })
}

#[pyfunction]
pub fn validate(py: Python, trace: Given, policy: Option<String>, call: Call) -> PyResult<Answer> {
    in_parallel(py, call.threads, || {
        let validator = Arc::new(Validator::prepare(
            trace.trace(&ReplaySettings::of_section(call.section()?)?, &call.frames)?,
            policy,
        )?);
        let validation = validator.validate()?;
        let (causes, warnings) = (
            Vec::from_iter(spelled(validation.causes.clone())),
            validation.run.warnings(),
        );
        let (json, for_page) = (
            json::validate(&validator.replays.setup, &validation, &causes),
            validator.clone(),
        );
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
            .replaying(&validator.replays, &validator.sources)
            .warning(warnings))
    })
}
