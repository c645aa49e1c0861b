//! `ares compare`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::context::{Context, ReportOptions};
use super::options::ReplayOptions;
use crate::core::error::Result;
use crate::core::model::Model;
use crate::core::policy::Policy;
use crate::core::workload::time::seconds;
use crate::edges::input::{ReadSummary, Table, TableSettings};
use crate::edges::output::Destination;
use crate::fronts::report::job_columns::JobColumns;
use crate::fronts::report::{Document, json, pages, tables};
use crate::studies::comparison::Comparison;
use crate::studies::replay::Moment;

#[derive(clap::Args)]
pub struct Args {
    /// A model file, or a rule in a .toml file
    model: PathBuf,
    /// A table of queued jobs, with the scheduler's own Priority
    #[arg(required_unless_present = "trace", conflicts_with = "trace")]
    snapshot: Option<PathBuf>,
    /// Write each job with both priorities, both ranks and their difference
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// In place of a snapshot, take one round of a replay of this trace
    #[arg(long, value_name = "FILE", requires = "at")]
    trace: Option<PathBuf>,
    /// The first round from this time on: an offset (1d), a share (50%) or a timestamp
    #[arg(long, value_name = "T", requires = "trace")]
    at: Option<Moment>,
    /// The policy that the trace is replayed under [default: quota, or fcfs+easy]
    #[arg(long, value_name = "POLICY", requires = "trace")]
    baseline: Option<String>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    replay: ReplayOptions,
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let output = context.table_destination(args.output.as_ref())?;
    context.plan_report(&args.report)?;
    let model = Arc::new(context.scoring_model(&args.model)?);
    let (document, json) = match (&args.snapshot, args.trace.as_ref().zip(args.at.as_ref())) {
        (_, Some((trace, at))) => {
            of_round(&args, &model, trace, at, output.as_ref(), &mut context)?
        }
        (snapshot, None) => step(
            &model,
            snapshot.as_deref().unwrap_or(Path::new("-")),
            output.as_ref(),
            &args.replay.settings().table,
            &mut context,
        )?,
    };
    context.finish(&document, json)
}

pub fn step(
    model: &Model,
    snapshot: &Path,
    output: Option<&Destination>,
    settings: &TableSettings,
    context: &mut Context,
) -> Result<(Document, Value)> {
    let table = Table::open(&context.open(snapshot)?, settings)?;
    let (comparison, jobs) = Comparison::of_snapshot(model, &table)?;
    context.account(&jobs.read);
    conclude(
        &comparison,
        "the scheduler",
        &jobs.read,
        &JobColumns::Copied(&table, &jobs),
        output,
        context,
    )
}

fn of_round(
    args: &Args,
    model: &Arc<Model>,
    trace: &Path,
    at: &Moment,
    output: Option<&Destination>,
    context: &mut Context,
) -> Result<(Document, Value)> {
    let (trace, own) = (
        context.open_trace(trace, &args.replay.settings())?,
        [Policy::of_model("", model.clone())],
    );
    let replays = context.load(&trace, args.baseline.as_slice(), &own)?;
    let (setup, (comparison, queue)) = (&replays.setup, Comparison::of_round(model, &replays, at)?);
    let columns = JobColumns::Round(&queue, model);
    let (mut document, mut json) = conclude(
        &comparison,
        &replays.policies[0].name,
        &setup.read,
        &columns,
        output,
        context,
    )?;
    document.verdict.insert(
        0,
        format!(
            "This is the queue in the round at {}.",
            setup.trace.moment(queue.time)
        ),
    );
    json["at_s"] = json!(seconds(queue.time - setup.workload().origin()));
    Ok((document, json))
}

fn conclude(
    comparison: &Comparison,
    scheduler: &str,
    read: &ReadSummary,
    columns: &JobColumns,
    output: Option<&Destination>,
    context: &mut Context,
) -> Result<(Document, Value)> {
    if let Some(output) = output {
        context.stage(tables::rankings(output, columns, comparison)?);
    }
    Ok((
        pages::compare::document(comparison, scheduler, context.has_page()),
        json::compare(comparison, read),
    ))
}
