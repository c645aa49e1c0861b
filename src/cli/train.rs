//! `ares train`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::context::{Context, ReportOptions};
use crate::error::Result;
use crate::features::JobTable;
use crate::input::{Table, TableOptions};
use crate::labels::audit::{Audit, FEWEST_LABELS};
use crate::model::train::{TrainOptions, train};
use crate::model::{Model, Scorer};
use crate::output::Destination;
use crate::report::{Document, pages};

#[derive(clap::Args)]
pub struct Args {
    /// A table of jobs with a Priority column; lower is more urgent
    labelled: PathBuf,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    report: ReportOptions,
}

/// The options that a scenario's `[train]` takes too.
#[derive(clap::Args)]
#[group(id = "training")]
pub struct Options {
    #[command(flatten)]
    learning: TrainOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let output = context.destination(&args.output)?;
    context.plan_report(&args.report)?;
    let (document, json, _) = step(&args.labelled, Some(&output), &args.options, &mut context)?;
    context.finish(&document, json)
}

pub fn step(
    labelled: &std::path::Path,
    output: Option<&Destination>,
    options: &Options,
    context: &mut Context,
) -> Result<(Document, Value, Model)> {
    let needs = options.learning.needs()?;
    let source = context.open(labelled)?;
    let jobs = JobTable::read(&Table::open(&source, &options.table)?, &needs)?;
    context.account(&jobs.read);
    let training = train(&jobs, source.fingerprint()?, &options.learning, context.seed())?;
    let audit = if jobs.len() >= FEWEST_LABELS { Audit::of_labels(&jobs, context.seed())? } else { Audit::default() };
    let remedy = if options.learning.monotone {
        "--monotone keeps that out of the model"
    } else {
        "See `ares audit`, or train with --monotone"
    };
    context.warn(
        training
            .warnings
            .iter()
            .cloned()
            .chain(audit.violations.iter().map(|found| format!("in the labels, {}. {remedy}", found.message))),
    );
    if let Some(output) = output {
        context.stage(output.staged_with(&training.model.to_bytes()?)?);
    }
    let mut json = json!({"rows": jobs.len(), "read": jobs.read, "importance": training.importances, "violations": audit.violations});
    if let Scorer::Trees(trees) = &training.model.scorer {
        json["parameters"] = json!(trees.params);
    }
    if let Some((folds, scores)) = training.validation {
        // Scripts may take the presence of `cv` to mean that --cv was given.
        json[if options.learning.cv.is_some() { "cv" } else { "validation" }] =
            json!({"folds": folds, "rmse": scores.rmse, "mae": scores.mae, "r2": scores.r2});
        json["rivals"] = json!(training.rivals);
    }
    if let Some(search) = &training.search {
        json["search"] = json!(search);
    }
    Ok((pages::train::document(&jobs, &training, &audit, context.seed(), context.has_page()), json, training.model))
}
