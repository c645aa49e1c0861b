//! The `ares tune` command, which searches for a better policy by replaying a trace. It writes a
//! model, or a `slurm.conf` if it tunes Slurm's weights.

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
    /// The trace (job log) or the site (a folder written by `ares collect`) to learn from
    trace: PathBuf,
    /// Write the model to this file. With --learner weights, write the new slurm.conf to it
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// With --learner forest: also write the table of labelled jobs on which the forest is trained
    #[arg(long, value_name = "FILE")]
    labels_out: Option<PathBuf>,
    /// Write the simulated schedules of the jobs on which the result was tested, with one row for
    /// each job under the baseline and one under the tuned policy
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

/// Prints a line after each fifth of the search budget, if there is no terminal for a progress bar.
#[derive(Default)]
pub struct SearchLog {
    fifths_done: Cell<u64>,
}

impl Progress for SearchLog {
    fn step(&self, step: &Step, done: f64) {
        let percent = (done.min(1.0) * 100.0) as u64;
        let fifths = percent / 20;
        let is_new_fifth = self.fifths_done.replace(fifths) < fifths;
        if is_new_fifth && !std::io::stderr().is_terminal() {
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
    let labels_out = context.table_destination(args.labels_out.as_ref())?;
    let name = args.output.to_string_lossy();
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
    register_inputs(&tuner, labels_out.as_ref(), &mut context)?;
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

/// Writes and reports the `slurm.conf` that `--learner weights` has found.
fn present_proposal(
    tuner: &Tuner,
    proposal: &Proposal,
    output: &Destination,
    jobs_out: Option<&Destination>,
    name: &str,
    mut context: Context,
) -> Result<()> {
    // Slurm's client commands must be able to read slurm.conf, even if the trace is private. Only a
    // file that holds a password is restricted to its owner.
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

/// Checks that the requested outputs suit the kind of result, records the tuner's input files, and
/// prints what was read.
pub fn register_inputs(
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
    context.register_replays(&tuner.replays, tuner.sources.clone())
}

/// Stages the tuned model and its labels, and returns the report and its JSON. `name` is the policy
/// name under which the report refers to the model.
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
