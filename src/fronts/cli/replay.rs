//! `ares replay`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::context::{Context, ReportOptions};
use super::options::ReplayOptions;
use crate::core::error::Result;
use crate::core::workload::time::seconds;
use crate::edges::output::{Destination, Seconds, Staged, TableWriter};
use crate::fronts::report::{Document, pages};
use crate::studies::replay::{Replays, Run, Setup};

pub const POLICY_HELP: &str = "ORDER[+ADMISSION][:NAME=VALUE,...]. Orders: quota, fcfs, sjf, saf, wfp3, f1, priority, fairshare, multifactor, capacity, static, recorded, a model, a rule.toml. Admission: first-fit, strict, easy, conservative [default: quota, or fcfs+easy]";

#[derive(clap::Args)]
pub struct Args {
    /// The jobs: an Ares export, sacct output, an SWF log or any table; `-` for standard input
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
    let source = context.open(&args.trace)?;
    let replays = context.load(&source, &args.options.settings(), &args.policy, &[])?;
    let (document, json) = step(&replays, args.check, jobs_out.as_ref(), &mut context)?;
    context.finish(&document, json)
}

pub fn step(
    replays: &Replays,
    checks: bool,
    jobs_out: Option<&Destination>,
    context: &mut Context,
) -> Result<(Document, Value)> {
    let (setup, runs) = (&replays.setup, replays.run()?);
    context.warn(runs.iter().flat_map(Run::warnings));
    if checks {
        replays.check(&runs)?;
    }
    if let Some(destination) = jobs_out {
        context.stage(write_jobs(destination, setup, &runs)?);
    }
    let longest_waits = context.has_page().then(|| replays.longest_waits(&runs)).transpose()?;
    let document = pages::replay::document(setup, &runs, longest_waits.as_deref());
    let settings = json!({
        "capacity": setup.trace.catalog.capacity, "capacity_from": setup.capacity_origin,
        "round_s": seconds(setup.rules.round), "yield_limit": setup.rules.yield_limit,
    });
    let json = json!({"read": setup.read, "settings": settings, "runs": runs});
    Ok((document, json))
}

/// Jobs are written in the order of the input.
fn write_jobs(destination: &Destination, setup: &Setup, runs: &[Run]) -> Result<Staged> {
    let headers = [
        "policy",
        "job_id",
        "submit_s",
        "first_start_s",
        "finish_s",
        "yields",
        "state",
        "delay_s",
        "run_s",
        "tokens",
        "x",
        "au",
        "user",
    ];
    let mut writer = TableWriter::create(destination, headers)?;
    let (workload, catalog) = (setup.workload(), &setup.trace.catalog);
    let mut jobs: Vec<u32> = workload.counted().map(|job| job as u32).collect();
    jobs.sort_by_key(|&job| workload.requests[job as usize].row);
    for run in runs {
        for &job in &jobs {
            let (job, origin) = (job as usize, workload.origin());
            let (request, record) = (&workload.requests[job], &run.schedule.jobs[job]);
            writer.cell(&run.policy)?;
            writer.cell(setup.trace.id(request))?;
            writer.cell(Seconds(request.submit - origin))?;
            [record.first_start, record.finish]
                .into_iter()
                .try_for_each(|time| writer.optional(record.ran().then_some(Seconds(time - origin))))?;
            writer.cell(record.yields)?;
            writer.cell(record.fate.name())?;
            writer.optional(run.schedule.delay(&workload, job).map(Seconds))?;
            writer.cell(Seconds(workload.run_time(job)))?;
            writer.cell(request.tokens)?;
            writer.optional(request.x.value())?;
            writer.row(&[&catalog.aus.name(request.au), &catalog.users.get(request.user)])?;
        }
    }
    writer.finish()
}
