//! `ares split`

use std::path::PathBuf;

use super::context::{Context, ReportOptions};
use super::options::TableOptions;
use crate::core::error::Result;
use crate::edges::table::Table;
use crate::fronts::report::{json, pages};
use crate::studies::tasks::SplitSettings;
use crate::studies::tasks::split::Keys;

#[derive(clap::Args)]
pub struct Args {
    /// A table with the columns key and work
    keys: PathBuf,
    /// The task counts to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_values_t = SplitSettings::default().tasks)]
    tasks: Vec<u32>,
    /// The slot counts to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_values_t = SplitSettings::default().slots)]
    slots: Vec<u32>,
    /// The fixed cost of each task, in the unit of the work
    #[arg(long, value_name = "WORK", default_value_t = SplitSettings::default().overhead, allow_negative_numbers = true)]
    overhead: f64,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let (keys, read) = Keys::read(&Table::open(
        &context.open(&args.keys)?,
        &args.table.settings(),
    )?)?;
    context.account(&read);
    let split = SplitSettings {
        tasks: args.tasks.clone(),
        slots: args.slots.clone(),
        overhead: args.overhead,
    }
    .run(&keys)?;
    let document = pages::tasks::split(&split, &args.slots, context.has_page());
    context.finish(&document, json::split(&split, &read))
}
