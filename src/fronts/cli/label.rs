//! The `ares label` command, which gives jobs a priority by rule, so that `ares train` can learn
//! from them.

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
    /// A table of waiting jobs, or a trace (job log). A trace is replayed, and waiting jobs are
    /// sampled from its queue
    #[arg(value_name = "TABLE_OR_TRACE", required_unless_present = "print_rules")]
    jobs: Option<PathBuf>,
    /// Write the labelled jobs to this file, whose extension selects the format [default: CSV on
    /// standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A TOML file with changes to the default labelling rules
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Change the weight of one feature in the labelling rules, as in `tokens=5` (repeatable)
    #[arg(long, value_name = "FEATURE=WEIGHT")]
    weight: Vec<Pair>,
    /// Print the default labelling rules, as a starting point for a --rules file
    #[arg(long)]
    print_rules: bool,
    /// With a trace: the number of waiting jobs to sample, spread over short and long waits
    /// [default: 2000]
    #[arg(long, value_name = "N")]
    samples: Option<u32>,
    /// With a trace: instead of sampling, label the whole queue of the first scheduling round from
    /// this time on
    #[arg(long, value_name = "TIME", conflicts_with = "samples")]
    at: Option<Moment>,
    /// With a trace: the policy to replay it under [default: quota for a trace in Ares's format,
    /// else fcfs+easy]
    #[arg(long)]
    policy: Option<String>,
    #[command(flatten)]
    replay: ReplayOptions,
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let Some(path) = args.jobs.as_ref().filter(|_| !args.print_rules) else {
        return console::print(LabelRules::DEFAULT_TEXT);
    };
    let output_path = args
        .output
        .clone()
        .or_else(|| (!context.json).then(|| "-".into()));
    let output = context.table_destination(output_path.as_ref())?;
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
        LabelledJobs::Table(_) => context.report_read(labelling.jobs.read()),
        LabelledJobs::Sampled { replays, .. } => context.register_replays(replays, Vec::new())?,
    }
    if let Some(output) = &output {
        context.stage(tables::rule_labels(output, &labelling)?);
    }
    let (document, json) = pages::label::document(&labelling);
    context.finish(&document, json)
}
