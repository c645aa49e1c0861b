//! `ares replay`

use std::path::PathBuf;

use serde_json::Value;

use super::context::{Context, ReportOptions};
use super::options::ReplayOptions;
use crate::core::error::Result;
use crate::edges::output::Destination;
use crate::fronts::report::{Document, json, pages, tables};
use crate::studies::replay::{Replays, Run};

pub const POLICY_HELP: &str = "ORDER[+ADMISSION][:NAME=VALUE,...]. Orders: quota, fcfs, sjf, saf, wfp3, f1, plan, priority, fairshare, multifactor, slurm, capacity, static, recorded, a model, a rule.toml. Admission: first-fit, strict, easy, conservative, slurm [default: quota, fcfs+easy, or on a site slurm]";

#[derive(clap::Args)]
pub struct Args {
    /// The jobs: an Ares export, sacct output, an SWF log, any table, or the folder of a site; `-` for standard input
    trace: PathBuf,
    #[arg(long, short, help = format!("Repeatable; the first is the baseline. {POLICY_HELP}"))]
    policy: Vec<String>,
    /// Write one row for each policy and job
    #[arg(long, value_name = "FILE")]
    jobs_out: Option<PathBuf>,
    /// Verify each schedule, and the reasons for its waits, with the independent check
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    options: ReplayOptions,
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let jobs_out = context.table_destination(args.jobs_out.as_ref())?;
    context.plan_report(&args.report)?;
    let trace = context.open_trace(&args.trace, &args.options.settings())?;
    let replays = context.load(&trace, &args.policy, &[])?;
    let (document, json) = step(&replays, args.check, jobs_out.as_ref(), &mut context)?;
    context.finish(&document, json)
}

pub fn step(
    replays: &Replays,
    checks: bool,
    jobs_out: Option<&Destination>,
    context: &mut Context,
) -> Result<(Document, Value)> {
    let (setup, runs) = (&replays.setup, replays.compare(context.seed())?);
    context.warn(runs.iter().flat_map(Run::warnings));
    if checks {
        replays.check(&runs)?;
    }
    if let Some(destination) = jobs_out {
        context.stage(tables::schedules(destination, setup, setup.workload(), &runs)?);
    }
    let longest_waits = context.has_page().then(|| replays.longest_waits(&runs)).transpose()?;
    let fidelity = replays.fidelity_to_show(&runs)?;
    let document = pages::replay::document(setup, &runs, fidelity.as_ref(), longest_waits.as_deref());
    Ok((document, json::replay(setup, &runs, fidelity.as_ref())))
}
