//! The `ares run` command, which runs the train, tune, replay and compare steps of a scenario file
//! and joins their results in one report. Each step calls the code of the command with the same
//! name.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::context::{Context, ReportOptions};
use super::{compare, replay, train, tune};
use crate::core::error::Result;
use crate::core::model::Model;
use crate::core::policy::Policy;
use crate::fronts::report::pages::words::named;
use crate::studies::batches::Batches;
use crate::studies::replay::{PolicyReader, Replays, TraceFile};
use crate::studies::scenario::Scenario;
use crate::studies::tune::{TuneSettings, Tuner};

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with any of the sections [train], [tune], [replay] and [compare]. Paths in the
    /// file are relative to its folder
    pub scenario: PathBuf,
    /// Write an Excel workbook with the summary, the jobs, the results by job group and the largest
    /// disagreements between the policies
    #[arg(short, long, value_name = "FILE.xlsx")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub report: ReportOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let scenario = Scenario::read(&args.scenario)?;
    context.add_inputs([scenario.source.clone()])?;
    context.given_seed = context.given_seed.or(scenario.seed);
    // A scenario should run in a fresh checkout, where its output folders do not exist yet.
    context.makes_folders = true;
    context.plan_workbook(args.output.as_ref())?;
    context.plan_report(&ReportOptions {
        report: args.report.report.clone().or(scenario.report.clone()),
        svg: args.report.svg.clone().or(scenario.svg.clone()),
    })?;

    // Every path is checked before the first step starts.
    let (mut training, mut replaying, mut comparing) = (None, None, None);
    if let Some(step) = &scenario.train {
        let model_out = step
            .output
            .as_ref()
            .map(|path| context.model_destination(path))
            .transpose()?;
        training = Some((step, model_out));
    }
    let (mut tuned_out, mut labels_out) = (None, None);
    if let Some(step) = &scenario.tune {
        tuned_out = step
            .output
            .as_ref()
            .map(|path| context.model_destination(path))
            .transpose()?;
        labels_out = context.table_destination(step.labels_out.as_ref())?;
    }
    if let Some(step) = &scenario.replay {
        let jobs_out = replay::jobs_out(
            &mut context,
            step.jobs_out.as_ref(),
            None,
            step.policies.len(),
        )?;
        let trace = context.open_trace(&step.trace, &step.settings)?;
        let reader = PolicyReader::new(&trace, &scenario.folder)?;
        replaying = Some((step, trace, jobs_out, reader));
    }
    let named_model = scenario
        .compare
        .as_ref()
        .and_then(|step| step.model.as_ref());
    let compares_tuned =
        scenario.tune.is_some() && named_model == Some(&scenario.folder.join(Scenario::TUNED));
    if let Some(step) = &scenario.compare {
        let model = named_model
            .filter(|_| !compares_tuned)
            .map(|path| context.scoring_model(path).map(Arc::new))
            .transpose()?;
        comparing = Some((
            step,
            model,
            context.table_destination(step.output.as_ref())?,
        ));
    }

    let (mut parts, mut json, mut trained) = (Vec::new(), json!({}), None);
    // A later step refers to a model either by a keyword (`model` or `tuned`) or by the path of its
    // output file, which is not written until the end.
    let mut models: Vec<(String, Arc<Model>)> = Vec::new();
    let names = |word: &str, output: &Option<PathBuf>, model: &Arc<Model>| {
        let path = output
            .as_ref()
            .and_then(|file| file.strip_prefix(&scenario.folder).ok()?.to_str());
        [word]
            .into_iter()
            .chain(path)
            .map(|name| (name.to_owned(), model.clone()))
            .collect::<Vec<_>>()
    };
    if let Some((step, model_out)) = training {
        let (document, result, model) = train::step(
            &step.labelled,
            model_out.as_ref(),
            step.settings.clone(),
            &mut context,
        )?;
        models.extend(names(
            Scenario::TRAINED,
            &step.output,
            trained.insert(Arc::new(model)),
        ));
        json["train"] = result;
        parts.push(document);
    }
    let (mut tuning, mut replayed, mut tuned_model) = (None, None, None);
    if let Some(step) = &scenario.tune {
        let settings = TuneSettings {
            seed: context.given_seed,
            ..step.settings.clone()
        };
        let tuner = Tuner::prepare_in(
            &scenario.folder,
            |replay| TraceFile::open(&step.trace, replay),
            &settings,
            &models,
        )?;
        tune::register_inputs(&tuner, labels_out.as_ref(), &mut context)?;
        let tuned = match context.is_silent() {
            true => tuner.tune(&(), &Batches::unstored())?,
            false => tuner.tune(&tune::SearchLog::default(), &Batches::unstored())?,
        };
        let (document, result) = tune::present(
            &tuner,
            &tuned,
            [tuned_out.as_ref(), labels_out.as_ref()],
            Scenario::TUNED,
            &mut context,
        )?;
        let model = Arc::new(tuned.model);
        models.extend(names(Scenario::TUNED, &step.output, &model));
        tuned_model = Some(model.clone());
        if trained.is_none() || compares_tuned {
            trained = Some(model);
        }
        (json["tune"], tuning) = (result, Some(document));
    }
    if let Some((step, trace, jobs_out, mut reader)) = replaying {
        reader.models.extend(models);
        let replays = Replays::prepare(&trace, &mut reader, &step.policies, &[])?;
        context.register_replays(&replays, reader.sources)?;
        let (document, mut result) =
            replay::step(&replays, false, jobs_out.as_ref(), &mut context)?;
        let is_tuned = |model: &Arc<Model>| {
            tuned_model
                .as_ref()
                .is_some_and(|tuned| Arc::ptr_eq(tuned, model))
        };
        let mut candidate_models = replays
            .policies
            .iter()
            .skip(1)
            .filter_map(Policy::source_model);
        if candidate_models.any(is_tuned) {
            // The replay compares the tuned model with the other policies, so the replay's result
            // leads the report and the tuning's result follows.
            parts.extend(tuning.take());
        }
        let is_replayed = |run: &&serde_json::Value| !run["admission"].is_null();
        let candidate = result["runs"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(is_replayed)
            .nth(1);
        replayed = candidate
            .and_then(|run| run["policy"].as_str().zip(run["verdict"].as_str()))
            .map(|(policy, verdict)| {
                format!(
                    "In the scenario's replay, the verdict on {} is {verdict}.",
                    named(policy)
                )
            });
        result
            .as_object_mut()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| json[key] = value.take());
        parts.insert(0, document);
    }
    if let Some((step, model, table_out)) = comparing
        && let Some(model) = model.or(trained)
    {
        let (document, result) = compare::step(
            &model,
            &step.snapshot,
            table_out.as_ref(),
            &step.table,
            &mut context,
        )?;
        json["compare"] = result;
        parts.push(document);
    }
    if let Some(mut tuning) = tuning {
        // The tuning's result leads the report here, so it gets one sentence with the replay's
        // verdict.
        tuning.verdict.extend(replayed);
        parts.insert(0, tuning);
    }
    let mut document = parts.remove(0);
    parts.into_iter().for_each(|part| document.append(part));
    context.finish(&document, json)
}
