//! `ares compare`

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::context::{Context, ReportOptions};
use super::options::ReplayOptions;
use crate::core::error::Result;
use crate::core::model::Model;
use crate::edges::input::JobTable;
use crate::edges::output::Destination;
use crate::edges::table::{Table, TableSettings};
use crate::fronts::report::job_columns::JobColumns;
use crate::fronts::report::{Document, json, pages, tables, workbook};
use crate::studies::comparison::Comparison;
use crate::studies::replay::{Moment, PolicyReader, Replays};

#[derive(clap::Args)]
pub struct Args {
    /// A model file, a rule in a .toml file, or any other policy, such as sjf
    model: String,
    /// A table of queued jobs. Without --baseline, it needs the scheduler's own Priority
    #[arg(required_unless_present = "trace", conflicts_with = "trace")]
    snapshot: Option<PathBuf>,
    /// Write each job with both priorities and both ranks. A .xlsx file also gets the summary, the
    /// groups and the largest disagreements
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// In place of a snapshot, take one round of a replay of this trace
    #[arg(long, value_name = "FILE", requires = "at")]
    trace: Option<PathBuf>,
    /// The first round from this time on: an offset (1d), a share (50%) or a timestamp
    #[arg(long, value_name = "T", requires = "trace")]
    at: Option<Moment>,
    /// The policy or model to compare with; a trace is replayed under it [default: the snapshot's
    /// Priority; for a trace, quota or fcfs+easy]
    #[arg(long, value_name = "POLICY")]
    baseline: Option<String>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    replay: ReplayOptions,
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let is_workbook = |path: &&PathBuf| {
        path.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("xlsx"))
    };
    context.plan_workbook(args.output.as_ref().filter(is_workbook))?;
    let output =
        context.table_destination(args.output.as_ref().filter(|path| !is_workbook(path)))?;
    context.plan_report(&args.report)?;
    let (document, json) = match args.trace.as_ref().zip(args.at.as_ref()) {
        Some((trace, at)) => of_round(&args, trace, at, output.as_ref(), &mut context)?,
        None => of_snapshot(&args, output.as_ref(), &mut context)?,
    };
    context.finish(&document, json)
}

fn of_snapshot(
    args: &Args,
    output: Option<&Destination>,
    context: &mut Context,
) -> Result<(Document, Value)> {
    let settings = args.replay.settings();
    let mut reader = PolicyReader::without_trace(&settings, context.seed())?;
    let policies = reader.read_all(&Vec::from_iter(
        [&args.model].into_iter().chain(&args.baseline),
    ))?;
    context.add_inputs(reader.sources)?;
    let snapshot = context.open(args.snapshot.as_deref().unwrap_or(Path::new("-")))?;
    let table = Table::open(&snapshot, &settings.table)?;
    conclude(
        Comparison::of_policies(&policies[0], policies.get(1), &table)?,
        &table,
        output,
        context,
    )
}

/// The step of a scenario.
pub fn step(
    model: &Model,
    snapshot: &Path,
    output: Option<&Destination>,
    settings: &TableSettings,
    context: &mut Context,
) -> Result<(Document, Value)> {
    let table = Table::open(&context.open(snapshot)?, settings)?;
    conclude(
        Comparison::of_snapshot(model, &table)?,
        &table,
        output,
        context,
    )
}

fn conclude(
    (comparison, jobs): (Comparison, JobTable),
    table: &Table,
    output: Option<&Destination>,
    context: &mut Context,
) -> Result<(Document, Value)> {
    context.account(&jobs.read);
    write(
        &comparison,
        &JobColumns::Copied(table, &jobs),
        output,
        context,
    )?;
    Ok((
        pages::compare::document(&comparison, context.has_page()),
        json::compare(&comparison, &jobs.read),
    ))
}

fn of_round(
    args: &Args,
    trace: &Path,
    at: &Moment,
    output: Option<&Destination>,
    context: &mut Context,
) -> Result<(Document, Value)> {
    let trace = context.open_trace(trace, &args.replay.settings())?;
    let mut reader = PolicyReader::new(&trace, Path::new(""))?;
    let own = [reader.read(&args.model)?];
    let replays = Replays::prepare(&trace, &mut reader, args.baseline.as_slice(), &own)?;
    context.take_up(&replays, reader.sources)?;
    let (setup, (comparison, queue)) =
        (&replays.setup, Comparison::of_round(&own[0], &replays, at)?);
    write(&comparison, &JobColumns::Round(&queue), output, context)?;
    Ok((
        pages::compare::of_round(&comparison, setup, queue.time, context.has_page()),
        json::compare_round(&comparison, setup, queue.time),
    ))
}

fn write(
    comparison: &Comparison,
    jobs: &JobColumns,
    output: Option<&Destination>,
    context: &mut Context,
) -> Result<()> {
    if let Some(output) = output {
        context.stage(tables::rankings(output, jobs, comparison)?);
    }
    context.add_sheets(|| workbook::of_comparison(comparison, jobs))
}
