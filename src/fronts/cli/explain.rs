//! `ares explain`

use std::path::PathBuf;

use super::context::Context;
use super::options::ReplayOptions;
use super::replay::POLICY_HELP;
use crate::core::error::Result;
use crate::fronts::report::pages;
use crate::studies::replay::inquiry::ExplainSettings;

#[derive(clap::Args)]
pub struct Args {
    /// The trace, or the folder of a site
    trace: PathBuf,
    /// The job's id
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    job: String,
    /// Forecast the start from what was known at T: an offset (1d), a share (50%), a timestamp or
    /// `submit`
    #[arg(long, value_name = "T")]
    at: Option<String>,
    #[arg(long, short, help = format!("Repeatable. {POLICY_HELP}"))]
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
