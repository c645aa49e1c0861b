//! `ares label`

use std::path::PathBuf;

use ndarray::Array2;

use super::console;
use super::context::Context;
use super::options::ReplayOptions;
use crate::core::error::Result;
use crate::core::features::{Input, Needs};
use crate::edges::input::JobTable;
use crate::edges::input::{Field, Pair, ReadSummary, Table};
use crate::edges::output::Destination;
use crate::edges::value::ColumnType;
use crate::fronts::report::job_columns::JobColumns;
use crate::fronts::report::pages;
use crate::studies::labels::LabelRules;
use crate::studies::replay::Moment;
use crate::studies::replay::snapshot::{round_at, sample_to_label};

#[derive(clap::Args)]
pub struct Args {
    /// A table of queued jobs; or a trace, which is replayed to sample its queue
    #[arg(required_unless_present = "print_rules")]
    jobs: Option<PathBuf>,
    /// The labelled table to write [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A TOML file that changes the default rules
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Change one weight of the rules, as in `tokens=5` (repeatable)
    #[arg(long, value_name = "FEATURE=WEIGHT")]
    weight: Vec<Pair>,
    /// Print the default rules, to start a file of your own from
    #[arg(long)]
    print_rules: bool,
    /// From a trace: how many queue states to sample, spread over short and long waits
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    samples: u32,
    /// From a trace: take the whole queue of one round, the first from this time on
    #[arg(long, value_name = "T", conflicts_with = "samples")]
    at: Option<Moment>,
    /// From a trace: the policy that it is replayed under [default: quota, or fcfs+easy]
    #[arg(long)]
    policy: Option<String>,
    #[command(flatten)]
    replay: ReplayOptions,
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let Some(path) = args.jobs.as_ref().filter(|_| !args.print_rules) else {
        return console::print(LabelRules::DEFAULT_TEXT);
    };
    let output = context.table_destination(
        args.output
            .clone()
            .or_else(|| (!context.json).then(|| "-".into()))
            .as_ref(),
    )?;
    let rules = LabelRules::read(
        args.rules
            .as_deref()
            .map(|path| context.open(path))
            .transpose()?
            .as_ref(),
        &args.weight,
    )?;
    let trace = context.open_trace(path, &args.replay.settings())?;
    let table = Table::open(&trace.source, &trace.settings.table)?;
    if !table.is_trace() || table.has(Field::Quota) {
        let jobs = JobTable::read(
            &table,
            &Needs {
                inputs: Input::STANDARD.into(),
                ..Needs::default()
            },
        )?;
        context.account(&jobs.read);
        return label(
            &rules,
            &jobs.inputs,
            &JobColumns::Copied(&table, &jobs),
            &jobs.read,
            output,
            context,
        );
    }
    let replays = context.load(&trace, args.policy.as_slice(), &[])?;
    let (setup, replay) = (&replays.setup, replays.baseline());
    let states = match &args.at {
        Some(at) => round_at(&replay, setup.time_of(at)?, &[])?.2,
        None => sample_to_label(&replay, args.samples as usize, context.seed())?,
    };
    label(
        &rules,
        &states.inputs,
        &JobColumns::Sampled(&states.marked_ids(setup), &states.inputs),
        &setup.read,
        output,
        context,
    )
}

fn label(
    rules: &LabelRules,
    inputs: &Array2<f64>,
    columns: &JobColumns,
    read: &ReadSummary,
    output: Option<Destination>,
    mut context: Context,
) -> Result<()> {
    let labels: Vec<(usize, f64)> = inputs
        .rows()
        .into_iter()
        .filter_map(|row| row.to_slice())
        .map(|row| rules.label(row))
        .collect();
    if let Some(output) = &output {
        let added = [
            ("PriorityGroup".into(), ColumnType::Whole),
            ("Priority".into(), ColumnType::Real),
        ];
        context.stage(columns.write(output, &added, |writer, job| {
            writer
                .cell(labels[job].0 as i64 + 1)
                .and_then(|()| writer.cell(labels[job].1))
        })?);
    }
    let (document, json) = pages::label::document(rules, inputs, &labels, read);
    context.finish(&document, json)
}
