//! `ares split`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::context::{Context, ReportOptions};
use super::options::TableOptions;
use crate::core::error::Result;
use crate::core::limits;
use crate::edges::input::Table;
use crate::fronts::report::pages;
use crate::studies::tasks::MOST_WORK;
use crate::studies::tasks::split::Keys;

#[derive(clap::Args)]
pub struct Args {
    /// A table with the columns key and work
    keys: PathBuf,
    /// The task counts to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "4,8,16,32", value_parser = positive_count)]
    tasks: Vec<u32>,
    /// The slot counts to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,2,4,8,16", value_parser = positive_count)]
    slots: Vec<u32>,
    /// The fixed cost of each task, in the unit of the work
    #[arg(long, value_name = "WORK", default_value = "50", value_parser = amount, allow_negative_numbers = true)]
    overhead: f64,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn positive_count(text: &str) -> Result<u32, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|&count| (1..=limits::SLOTS).contains(&(count as usize)))
        .ok_or(format!(
            "expected a whole number from 1 to {}",
            limits::SLOTS
        ))
}

pub fn amount(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|value| (0.0..=MOST_WORK).contains(value))
        .map(f64::abs)
        .ok_or("expected a number of 0 or more".into())
}

/// Writes 650.0 as 650: work is mostly counted in whole units.
pub fn with_whole_numbers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_whole_numbers).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key, with_whole_numbers(value)))
            .collect(),
        other => other
            .as_f64()
            .filter(|number| number.fract() == 0.0 && number.abs() < 9e15)
            .map_or(other, |whole| json!(whole as i64)),
    }
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let (keys, read) = Keys::read(&Table::open(
        &context.open(&args.keys)?,
        &args.table.settings(),
    )?)?;
    context.account(&read);
    let split = keys.split(&args.tasks, &args.slots, args.overhead);
    let mut json = with_whole_numbers(json!(split));
    json["read"] = json!(read);
    let document = pages::tasks::split(&split, &args.slots, context.has_page());
    context.finish(&document, json)
}
