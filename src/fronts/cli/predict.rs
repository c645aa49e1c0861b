//! The `ares predict` command, which copies a table of jobs and adds a model's priority to each
//! row.

use std::path::PathBuf;

use serde_json::json;

use super::context::Context;
use super::options::TableOptions;
use crate::core::error::Result;
use crate::edges::table::Table;
use crate::fronts::report::{Document, tables};
use crate::studies::prediction::Prediction;

#[derive(clap::Args)]
pub struct Args {
    /// A model file, or a rule (a .toml file with a scoring formula)
    model: PathBuf,
    /// A table of the jobs to score
    #[arg(value_name = "TABLE")]
    jobs: PathBuf,
    /// Write the table with its priorities to this file, whose extension selects the format
    /// [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add a column with each feature's contribution. The contributions and the column
    /// base_priority add up to the predicted priority
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let path = args
        .output
        .clone()
        .or_else(|| (!context.json).then(|| "-".into()));
    let output = context.table_destination(path.as_ref())?;
    let model = context.scoring_model(&args.model)?;
    let table = Table::open(&context.open(&args.jobs)?, &args.table.settings())?;
    let prediction = Prediction::of(&model, &table, args.explain)?;
    let jobs = &prediction.jobs;
    context.report_read(&jobs.read);
    if let Some(output) = &output {
        context.stage(tables::predictions(output, &table, &prediction)?);
    }
    let outside = model.outside_range(&jobs.inputs);
    let mut document = Document::default();
    outside
        .iter()
        .for_each(|range| document.text(range.sentence()));
    let mut json =
        json!({"rows": jobs.len(), "read": jobs.read, "outside_training_range": outside});
    if context.json {
        json["predictions"] = json!(prediction.priorities());
        if let Some(all) = &prediction.contributions {
            json["contributions"] =
                json!({"base": all.start, "features": all.names, "rows": all.parts});
        }
    }
    context.finish(&document, json)
}
