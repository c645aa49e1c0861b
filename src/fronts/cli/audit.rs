//! The `ares audit` command, which checks that each feature moves the labels of a table, or the
//! scores of a model, in the expected direction.

use std::path::PathBuf;

use super::context::{Context, ReportOptions};
use super::options::TableOptions;
use crate::core::error::Result;
use crate::edges::input::JobTable;
use crate::edges::table::Table;
use crate::fronts::report::{json, pages};
use crate::studies::labels::review::Review;

#[derive(clap::Args)]
pub struct Args {
    /// A table of jobs with their labels in a Priority column. With --model, the jobs on which to
    /// test the model [default: synthetic jobs that cover the model's range of inputs]
    #[arg(value_name = "TABLE", required_unless_present = "model")]
    labelled: Option<PathBuf>,
    /// Check this model's scores, instead of the table's labels
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let model = args
        .model
        .as_deref()
        .map(|path| context.scoring_model(path))
        .transpose()?;
    let needs = Review::needs(model.as_ref());
    let jobs = match &args.labelled {
        Some(path) => {
            let table = Table::open(&context.open(path)?, &args.table.settings())?;
            Some(JobTable::read(&table, &needs)?)
        }
        None => None,
    };
    jobs.iter().for_each(|jobs| context.report_read(&jobs.read));
    let review = Review::of(model.as_ref(), jobs, context.seed())?;
    let document = pages::audit::document(&review, context.has_page());
    context.finish(&document, json::audit(&review))
}
