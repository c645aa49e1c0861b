//! `ares tune`

use std::cell::Cell;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::batches::BatchOptions;
use super::context::{Context, ReportOptions};
use super::options::{ReplayOptions, SearchOptions};
use super::{console, train};
use crate::core::error::{Error, Result};
use crate::edges::model_file::is_model_or_rule;
use crate::edges::output::{Audience, Destination};
use crate::edges::table::Source;
use crate::fronts::report::{Document, json, pages, tables};
use crate::studies::replay::TraceFile;
use crate::studies::train::TrainSettings;
use crate::studies::tune::{
    Assessment, Form, Progress, Proposal, Step, TuneSettings, Tuner, Tuning,
};

#[derive(clap::Args)]
pub struct Args {
    /// The trace or the site to learn from
    trace: PathBuf,
    /// The model file to write; with --learner weights, the new slurm.conf
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// With --learner forest: also write the labelled table that the forest is trained on
    #[arg(long, value_name = "FILE")]
    labels_out: Option<PathBuf>,
    /// Write one row for each job that was judged, under the baseline and under the result
    #[arg(long, value_name = "FILE")]
    jobs_out: Option<PathBuf>,
    #[command(flatten)]
    search: SearchOptions,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    replay: ReplayOptions,
    #[command(flatten)]
    batches: BatchOptions,
}

/// Where there is no terminal for a bar, this prints a line for each fifth of the budget.
#[derive(Default)]
pub struct SearchLog {
    fifths_done: Cell<u64>,
}

impl Progress for SearchLog {
    fn step(&self, step: &Step, done: f64) {
        let percent = (done.min(1.0) * 100.0) as u64;
        if self.fifths_done.replace(percent / 20) < percent / 20 && !std::io::stderr().is_terminal()
        {
            console::note(format!(
                "Searching: {percent}%, {} candidates, best objective {:.3}",
                step.evaluations,
                step.best_loss.exp()
            ));
        }
    }
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let settings = TuneSettings {
        search: args.search.settings(),
        replay: args.replay.settings(),
        seed: context.given_seed,
    };
    let is_conf = settings.search.learner == Some(Form::Weights);
    let output = match is_conf {
        true => context.configuration_destination(&args.output, "a slurm.conf", "conf")?,
        false => context.model_destination(&args.output)?,
    };
    let (labels_out, name) = (
        context.table_destination(args.labels_out.as_ref())?,
        args.output.to_string_lossy(),
    );
    let jobs_out = context.table_destination(args.jobs_out.as_ref())?;
    context.plan_report(&args.report)?;

    let (mut known, mut training) = (Vec::new(), None);
    if let Some(labelled) = settings.search.around.as_ref()
        && !is_model_or_rule(&Source::open(labelled)?)?
    {
        console::note(format!(
            "Training a forest on {} with the defaults of `ares train`. If it needs any option, run \
             that command, and give --around the model.",
            labelled.display()
        ));
        let (document, json, model) =
            train::step(labelled, None, TrainSettings::default(), &mut context)?;
        known.push((labelled.to_string_lossy().into(), Arc::new(model)));
        training = Some((document, json));
    }
    let tuner = Tuner::prepare_in(
        Path::new(""),
        |replay| TraceFile::open(&args.trace, replay),
        &settings,
        &known,
    )?;
    take_up(&tuner, labels_out.as_ref(), &mut context)?;
    let (settings_key, log) = (tuner.settings_key(&settings), SearchLog::default());
    if is_conf {
        let proposal = args
            .batches
            .run("tune", &settings_key, &context, |batches| {
                tuner.propose(&name, &log, batches)
            })?;
        return proposal.map_or(Ok(()), |proposal| {
            present_proposal(
                &tuner,
                &proposal,
                &output,
                jobs_out.as_ref(),
                &name,
                context,
            )
        });
    }

    let Some(tuning) = args
        .batches
        .run("tune", &settings_key, &context, |batches| {
            tuner.tune(&log, batches)
        })?
    else {
        return Ok(());
    };
    let (mut document, mut json) = present(
        &tuner,
        &tuning,
        [Some(&output), labels_out.as_ref()],
        &name,
        &mut context,
    )?;
    stage_jobs(jobs_out.as_ref(), &tuner, &tuning.assessment, &mut context)?;
    if let Some((page, result)) = training {
        document.append(page);
        json["train"] = result;
    }
    context.finish(&document, json)
}

fn stage_jobs(
    output: Option<&Destination>,
    tuner: &Tuner,
    assessment: &Assessment,
    context: &mut Context,
) -> Result<()> {
    if let Some(output) = output {
        let (setup, judged) = (&tuner.replays.setup, assessment.judged());
        context.stage(tables::schedules(
            output,
            setup,
            setup.trace.workload(&judged.window),
            &judged.runs[..2],
        )?);
    }
    Ok(())
}

fn present_proposal(
    tuner: &Tuner,
    proposal: &Proposal,
    output: &Destination,
    jobs_out: Option<&Destination>,
    name: &str,
    mut context: Context,
) -> Result<()> {
    // Slurm's clients must be able to read an ordinary slurm.conf, however private the jobs are.
    let audience = if proposal.is_secret {
        Audience::Owner
    } else {
        Audience::Anyone
    };
    for file in output
        .clone()
        .readable_by(audience)
        .staged_configuration(&proposal.file.bytes)?
    {
        context.stage(file);
    }
    stage_jobs(jobs_out, tuner, &proposal.assessment, &mut context)?;
    context.warn(proposal.warnings.iter().cloned());
    let document =
        pages::weights::document(&tuner.replays.setup, proposal, name, context.has_page());
    context.finish(&document, json::weights(&tuner.replays, proposal))
}

/// Checks the outputs against what is tuned, and says what was read.
pub fn take_up(
    tuner: &Tuner,
    labels_out: Option<&Destination>,
    context: &mut Context,
) -> Result<()> {
    if labels_out.is_some() && !tuner.makes_labels() {
        return Err(Error::setting(
            "only a forest has labels: %s needs %s forest",
            &["labels-out", "learner"],
        ));
    }
    context.take_up(&tuner.replays, tuner.sources.clone())
}

/// `name` is what the model will be called as a policy.
pub fn present(
    tuner: &Tuner,
    tuning: &Tuning,
    [output, labels_out]: [Option<&Destination>; 2],
    name: &str,
    context: &mut Context,
) -> Result<(Document, Value)> {
    if let Some(output) = output {
        context.stage_model(&tuning.model, output)?;
    }
    if let Some((labelled, output)) = tuning.labelled.as_ref().zip(labels_out) {
        context.stage(tables::labels(output, &tuner.replays.setup, labelled)?);
    }
    context.warn(tuning.warnings(name));
    let document = pages::tune::document(&tuner.replays.setup, tuning, name, context.has_page());
    Ok((document, json::tune(&tuner.replays, tuning)))
}
