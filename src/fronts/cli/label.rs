//! `ares label`

use std::path::PathBuf;

use super::console;
use super::context::Context;
use super::options::ReplayOptions;
use crate::core::error::Result;
use crate::edges::table::Pair;
use crate::fronts::report::{pages, tables};
use crate::studies::labels::LabelRules;
use crate::studies::labels::labelling::{LabelSettings, LabelledJobs};
use crate::studies::replay::Moment;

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
    /// From a trace: how many queue states to sample, spread over short and long waits [default:
    /// 2000]
    #[arg(long, value_name = "N")]
    samples: Option<u32>,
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
    let trace = context.open_trace(path, &args.replay.settings())?;
    let Args {
        rules,
        weight,
        samples,
        at,
        policy,
        ..
    } = args;
    let labelling = LabelSettings {
        rules,
        weight,
        samples,
        at,
        policy,
    }
    .label(&trace)?;
    context.add_inputs(labelling.sources.iter().cloned())?;
    match &labelling.jobs {
        LabelledJobs::Table(_) => context.account(labelling.jobs.read()),
        LabelledJobs::Sampled { replays, .. } => context.take_up(replays, Vec::new())?,
    }
    if let Some(output) = &output {
        context.stage(tables::rule_labels(output, &labelling)?);
    }
    let (document, json) = pages::label::document(&labelling);
    context.finish(&document, json)
}
