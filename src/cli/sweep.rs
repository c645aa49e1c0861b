//! `ares sweep`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::console;
use super::context::{Context, ReportOptions};
use crate::error::{Error, Result};
use crate::experiment::sweep::{Cell, Sweep};
use crate::output::{Destination, Staged, TableWriter};
use crate::report::pages::sweep::{Done, document};
use crate::slurm::array::{self, ArrayOptions};
use crate::workload::time::seconds;

/// The table's columns after those that name the cell, and where each is in a run's JSON.
const METRICS: [(&str, &str); 14] = [
    ("jobs", "/delay_min/jobs"),
    ("rejected", "/rejected"),
    ("mean_delay_min", "/delay_min/mean"),
    ("p95_delay_min", "/delay_min/p95"),
    ("p99_delay_min", "/delay_min/p99"),
    ("max_delay_min", "/delay_min/max"),
    ("important_mean_delay_min", "/important_delay_min/mean"),
    ("mean_bounded_slowdown", "/mean_bounded_slowdown"),
    ("idle_token_min_while_queued", "/idle_token_min_while_queued"),
    ("idle_token_min_while_passed_over", "/idle_token_min_while_passed_over"),
    ("important_held_job_min_at_high_usage", "/important_held_job_min_at_high_usage"),
    ("makespan_min", "/makespan_min"),
    ("utilization", "/utilization"),
    ("yields", "/yields"),
];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Executor {
    /// Threads of this process
    Local,
    /// A job array; the nodes must see this binary and all files at the same paths
    Slurm,
}

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with the lists traces, policies, windows, capacities and rounds
    sweep: PathBuf,
    /// Write one row for each cell
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The folder that keeps each cell's result [default: SWEEP with the extension .cells]
    #[arg(long, value_name = "DIR")]
    cells: Option<PathBuf>,
    /// Where the cells run
    #[arg(long, value_enum, default_value = "local")]
    executor: Executor,
    /// Run one task of a job array: the cells on its line of this file
    #[arg(long, value_name = "FILE", hide = true)]
    task: Option<PathBuf>,
    #[command(flatten)]
    array: ArrayOptions,
    #[command(flatten)]
    report: ReportOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let output = context.table_destination(args.output.as_ref())?;
    context.plan_report(&args.report)?;
    let sweep = Sweep::read(&args.sweep, args.cells.as_deref())?;
    context.add_inputs(sweep.sources.iter().cloned())?;
    if let Some(list) = &args.task {
        return array::run_task(&sweep, list);
    }
    let array = args.array.or(sweep.slurm.as_ref().map(|section| section.options()).transpose()?.unwrap_or_default());
    let pending = sweep.pending()?;
    console::note(format!(
        "{} cells: {} have a stored result, {} to run.",
        sweep.cells.len(),
        sweep.cells.len() - pending.len(),
        pending.len()
    ));
    if args.executor == Executor::Local {
        let bar = console::progress_bar(pending.len() as u64);
        sweep.run(&pending, &|| bar.inc(1))?;
    } else if !pending.is_empty() {
        array::submit_and_wait(&sweep, &args.sweep, &pending, &array, &console::note)?;
    }

    let (mut done, mut failures) = (Vec::new(), Vec::new());
    for cell in &sweep.cells {
        match sweep.result(cell) {
            Some(result) => done.push((cell, result)),
            None => failures.push(sweep.failure(cell)),
        }
    }
    if let Some(output) = output.filter(|_| failures.is_empty()) {
        context.stage(write_table(&output, &done)?);
    }
    let cell_json = |(cell, result): &(&Cell, _)| {
        let crate::experiment::sweep::CellResult { capacity, round, read, run } = result;
        let place = json!({"trace": cell.trace, "window": cell.window, "capacity": capacity, "round_s": seconds(round.0), "read": read});
        [&place, run]
            .into_iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(key, value)| (key, value.clone()))
            .collect::<Value>()
    };
    let json = json!({"cells": done.iter().map(cell_json).collect::<Vec<_>>(), "failed": failures});
    let document = document(&done, &failures, context.has_page());
    if failures.is_empty() {
        return context.finish(&document, json);
    }
    context.plan_report(&ReportOptions::default())?;
    context.finish(&document, json)?;
    Err(Error::Unsuitable(format!(
        "{} cells failed, so no file was written; run the sweep again to retry only those:\n{}",
        failures.len(),
        failures.join("\n")
    )))
}

fn write_table(destination: &Destination, done: &[Done]) -> Result<Staged> {
    let mut writer = TableWriter::create(
        destination,
        ["trace", "window", "capacity", "round_s", "policy"].into_iter().chain(METRICS.map(|(name, _)| name)),
    )?;
    for (cell, result) in done {
        let names: [&dyn std::fmt::Display; 5] =
            [&cell.trace, &cell.window, &result.capacity, &seconds(result.round.0), &cell.policy];
        names.into_iter().try_for_each(|name| writer.cell(name))?;
        METRICS
            .into_iter()
            .try_for_each(|(_, pointer)| writer.optional(result.run.pointer(pointer).and_then(Value::as_f64)))?;
        writer.end_row()?;
    }
    writer.finish()
}
