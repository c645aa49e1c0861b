//! `ares audit`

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
    /// A table of labelled jobs; with --model, the jobs to try the model on [default: made-up jobs
    /// over its range]
    #[arg(required_unless_present = "model")]
    labelled: Option<PathBuf>,
    /// Check this model, in place of the labels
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
    let jobs = args
        .labelled
        .as_deref()
        .map(|path| {
            JobTable::read(
                &Table::open(&context.open(path)?, &args.table.settings())?,
                &needs,
            )
        })
        .transpose()?;
    jobs.iter().for_each(|jobs| context.account(&jobs.read));
    let review = Review::of(model.as_ref(), jobs, context.seed())?;
    let document = pages::audit::document(&review, context.has_page());
    context.finish(&document, json::audit(&review))
}
