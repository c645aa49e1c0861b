//! The `ares split` command, which finds how many tasks a job's work should be divided into.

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
    /// A table with the columns key and work. Each key's work is assigned to a task by a hash of
    /// the key
    #[arg(value_name = "TABLE")]
    keys: PathBuf,
    /// The numbers of tasks to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_values_t = SplitSettings::default().tasks)]
    tasks: Vec<u32>,
    /// The numbers of slots to try. A slot runs one task at a time
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_values_t = SplitSettings::default().slots)]
    slots: Vec<u32>,
    /// The fixed cost of each task, in the same unit as the work column
    #[arg(long, value_name = "WORK", default_value_t = SplitSettings::default().overhead, allow_negative_numbers = true)]
    overhead: f64,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let table = Table::open(&context.open(&args.keys)?, &args.table.settings())?;
    let (keys, read) = Keys::read(&table)?;
    context.report_read(&read);
    let split = SplitSettings {
        tasks: args.tasks.clone(),
        slots: args.slots.clone(),
        overhead: args.overhead,
    }
    .run(&keys)?;
    let document = pages::tasks::split(&split, &args.slots, context.has_page());
    context.finish(&document, json::split(&split, &read))
}
