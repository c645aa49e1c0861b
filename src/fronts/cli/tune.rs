//! `ares tune`

use std::cell::Cell;
use std::path::PathBuf;

use indicatif::ProgressBar;
use serde_json::Value;

use super::console;
use super::context::{Context, ReportOptions};
use super::options::{ReplayOptions, SearchOptions};
use crate::core::error::{Error, Result};
use crate::edges::output::{Audience, Destination};
use crate::fronts::report::{Document, json, pages, tables};
use crate::studies::tune::{Form, Progress, Step, TuneSettings, Tuner, Tuning};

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
    #[command(flatten)]
    search: SearchOptions,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    replay: ReplayOptions,
}

/// A bar on a terminal; elsewhere, a line for each fifth of the budget.
struct Bar(ProgressBar, Cell<u64>);

impl Progress for Bar {
    fn step(&self, step: &Step, done: f64) {
        let (percent, message) = (
            (done.min(1.0) * 100.0) as u64,
            format!(
                "{} candidates, best objective {:.3}",
                step.evaluations,
                step.best_loss.exp()
            ),
        );
        if self.0.is_hidden() && self.1.replace(percent / 20) < percent / 20 {
            console::note(format!("Searching: {percent}%, {message}"));
        }
        self.0.set_position(percent);
        self.0.set_message(message);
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
        true => context.configuration_destination(&args.output)?,
        false => context.model_destination(&args.output)?,
    };
    let (labels_out, name) = (
        context.table_destination(args.labels_out.as_ref())?,
        args.output.to_string_lossy(),
    );
    context.plan_report(&args.report)?;
    let tuner = Tuner::prepare(&args.trace, &settings)?;
    if is_conf && labels_out.is_none() {
        return propose(&tuner, &output, &name, context);
    }
    let (document, json, _) = step(
        &tuner,
        [Some(&output), labels_out.as_ref()],
        &name,
        &mut context,
    )?;
    context.finish(&document, json)
}

fn propose(tuner: &Tuner, output: &Destination, name: &str, mut context: Context) -> Result<()> {
    context.take_up(&tuner.replays, tuner.sources.clone())?;
    let proposal = tuner.propose(name, &Bar(console::progress_bar(100), Cell::new(0)))?;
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
    context.warn(proposal.warnings.iter().cloned());
    let document =
        pages::weights::document(&tuner.replays.setup, &proposal, name, context.has_page());
    context.finish(&document, json::weights(&tuner.replays, &proposal))
}

/// `name` is what the model will be called as a policy.
pub fn step(
    tuner: &Tuner,
    [output, labels_out]: [Option<&Destination>; 2],
    name: &str,
    context: &mut Context,
) -> Result<(Document, Value, Tuning)> {
    if labels_out.is_some() && !tuner.makes_labels() {
        return Err(Error::setting(
            "only a forest has labels: %s needs %s forest",
            &["labels-out", "learner"],
        ));
    }
    context.take_up(&tuner.replays, tuner.sources.clone())?;
    let tuning = tuner.tune(&Bar(console::progress_bar(100), Cell::new(0)))?;
    if let Some(output) = output {
        context.stage_model(&tuning.model, output)?;
    }
    if let Some((labelled, output)) = tuning.labelled.as_ref().zip(labels_out) {
        context.stage(tables::labels(output, &tuner.replays.setup, labelled)?);
    }
    context.warn(tuning.warnings(name));
    let document = pages::tune::document(&tuner.replays.setup, &tuning, name, context.has_page());
    Ok((document, json::tune(&tuner.replays, &tuning), tuning))
}
