//! The `ares train` command, which fits a model to a table of labelled jobs.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::context::{Context, ReportOptions};
use super::options::{FeatureOptions, LearningOptions, TableOptions};
use crate::core::error::Result;
use crate::core::model::Model;
use crate::edges::output::Destination;
use crate::fronts::report::{Document, json, pages};
use crate::studies::train::{TrainSettings, read_labelled, train};

#[derive(clap::Args)]
pub struct Args {
    /// A table of jobs with their labels in a Priority column. A lower priority is more urgent
    #[arg(value_name = "TABLE")]
    labelled: PathBuf,
    /// Write the model to this file
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    learning: LearningOptions,
    #[command(flatten)]
    features: FeatureOptions,
    #[command(flatten)]
    table: TableOptions,
    #[command(flatten)]
    report: ReportOptions,
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let output = context.model_destination(&args.output)?;
    context.plan_report(&args.report)?;
    let Args {
        learning,
        features,
        table,
        ..
    } = &args;
    let settings = TrainSettings {
        learning: learning.settings(),
        features: features.settings(),
        table: table.settings(),
        seed: None,
    };
    let (document, json, _) = step(&args.labelled, Some(&output), settings, &mut context)?;
    context.finish(&document, json)
}

/// Trains a model and stages its file. Returns the report, its JSON and the model. `ares run` and
/// `ares tune --around` call this too.
pub fn step(
    labelled: &Path,
    output: Option<&Destination>,
    settings: TrainSettings,
    context: &mut Context,
) -> Result<(Document, Value, Model)> {
    let (source, settings) = (context.open(labelled)?, settings.seed(context.seed()));
    let jobs = read_labelled(&source, &settings)?;
    context.report_read(&jobs.read);
    let training = train(&jobs, source.fingerprint()?, &settings)?;
    context.warn(training.warnings.iter().cloned());
    if let Some(output) = output {
        context.stage_model(&training.model, output)?;
    }
    let json = json::train(&jobs, &training);
    let look = context
        .has_page()
        .then(|| training.look_closer(&jobs, context.seed()));
    Ok((
        pages::train::document(&jobs, &training, look.as_ref()),
        json,
        training.model,
    ))
}
