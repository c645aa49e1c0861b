//! The `ares explain` command, which replays a trace and reports why one job waited.

use std::path::PathBuf;

use super::context::Context;
use super::options::ReplayOptions;
use super::replay::POLICY_HELP;
use crate::core::error::Result;
use crate::fronts::report::pages;
use crate::studies::replay::inquiry::ExplainSettings;

#[derive(clap::Args)]
pub struct Args {
    /// A trace (job log), or a site (a folder written by `ares collect`)
    trace: PathBuf,
    /// The id of the job to explain
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    job: String,
    /// Also forecast the job's start from what was known at this time: an offset from the start of
    /// the trace (1d), a percentage of its length (50%), a timestamp, or `submit` for the job's
    /// submission
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    #[arg(long, short, help = format!("A policy to replay the trace under (repeatable). {POLICY_HELP}"))]
    policy: Vec<String>,
    #[command(flatten)]
    options: ReplayOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let settings = ExplainSettings {
        job: args.job.clone(),
        at: args.at.clone(),
    };
    settings.moment()?;
    let trace = context.open_trace(&args.trace, &args.options.settings())?;
    let replays = context.load(&trace, &args.policy, &[])?;
    let inquiry = settings.inquire(&replays)?;
    context.warn(inquiry.warning.clone());
    let (document, json) = pages::job::document(&replays, inquiry);
    context.finish(&document, json)
}
