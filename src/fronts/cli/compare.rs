//! The `ares compare` command, which compares two rankings of one queue. The queue is either a
//! table of waiting jobs (a snapshot) or one round of a replay.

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
    /// The policy whose ranking to examine: a model file, a rule (a .toml file with a scoring
    /// formula), or a built-in policy such as sjf
    #[arg(value_name = "POLICY")]
    model: String,
    /// A snapshot of a queue: a table of waiting jobs. Without --baseline, it needs a Priority
    /// column with the scheduler's priorities
    #[arg(
        value_name = "TABLE",
        required_unless_present = "trace",
        conflicts_with = "trace"
    )]
    snapshot: Option<PathBuf>,
    /// Write a table with each job's two priorities and two ranks. An .xlsx file also gets the
    /// summary, the results by job group and the largest disagreements
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Take the queue from one scheduling round in a replay of this trace, instead of from a table
    #[arg(long, value_name = "TRACE", requires = "at")]
    trace: Option<PathBuf>,
    /// With --trace: use the first round from this time on, given as an offset from the start of
    /// the trace (1d), a percentage of its length (50%) or a timestamp
    #[arg(long, value_name = "TIME", requires = "trace")]
    at: Option<Moment>,
    /// The policy or model to compare with. With --trace, the trace is replayed under this policy
    /// [default: the table's Priority column; with --trace, quota for a trace in Ares's format,
    /// else fcfs+easy]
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
    let names = Vec::from_iter([&args.model].into_iter().chain(&args.baseline));
    let policies = reader.read_all(&names)?;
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

/// Runs the `[compare]` step of a scenario.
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
    context.report_read(&jobs.read);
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
    let candidate = [reader.read(&args.model)?];
    let replays = Replays::prepare(&trace, &mut reader, args.baseline.as_slice(), &candidate)?;
    context.register_replays(&replays, reader.sources)?;
    let setup = &replays.setup;
    let (comparison, queue) = Comparison::of_round(&candidate[0], &replays, at)?;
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
