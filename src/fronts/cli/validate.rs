//! The `ares validate` command, which compares the waits in a replay with those that the real
//! cluster recorded.

use std::path::PathBuf;

use super::context::{Context, ReportOptions};
use super::options::{ReplayOptions, flag};
use crate::core::error::Result;
use crate::fronts::report::{json, pages};
use crate::studies::validate::Validator;

#[derive(clap::Args)]
pub struct Args {
    /// A site (a folder written by `ares collect`), or any trace (job log) that records each job's
    /// start time or wait
    trace: PathBuf,
    /// The policy that the real cluster ran, written as for `ares replay --policy` [default:
    /// Slurm's policy if there is a slurm.conf, else quota for a trace in Ares's format, else
    /// fcfs+easy]
    #[arg(long, short)]
    policy: Option<String>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    options: ReplayOptions,
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let validator = Validator::prepare(
        context.open_trace(&args.trace, &args.options.settings())?,
        args.policy,
    )?;
    context.register_replays(&validator.replays, validator.sources.clone())?;
    let (setup, validation) = (&validator.replays.setup, validator.validate()?);
    context.warn(validation.run.warnings());
    let causes: Vec<String> = validation
        .causes
        .iter()
        .map(|cause| cause.spelled(flag))
        .collect();
    let document = pages::validate::document(setup, &validation, &causes, context.has_page());
    context.finish(&document, json::validate(setup, &validation, &causes))
}
