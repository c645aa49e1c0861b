//! `ares replay`

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::context::{Context, ReportOptions};
use crate::error::{Error, Result};
use crate::output::{Destination, Seconds, Staged, TableWriter};
use crate::policy::PolicyReader;
use crate::replay::check::check;
use crate::replay::setup::{ReplayOptions, Run, Setup};
use crate::report::{Document, pages};
use crate::workload::time::seconds;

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
    /// Verify each schedule with the independent check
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
    let mut reader = args.options.policy_reader(Path::new(""))?;
    let (document, json, setup, runs) =
        step(&args.trace, &args.policy, jobs_out.as_ref(), &args.options, &mut reader, &mut context)?;
    for run in runs.iter().filter(|run| args.check && run.admission.is_some()) {
        check(&setup.workload(), &run.schedule, setup.rules.yield_limit).map_err(|fault| {
            Error::Unsuitable(format!("the schedule of `{}` is wrong: {fault}. Please report this", run.policy))
        })?;
    }
    context.finish(&document, json)
}

pub fn step(
    trace: &Path,
    policies: &[String],
    jobs_out: Option<&Destination>,
    options: &ReplayOptions,
    reader: &mut PolicyReader,
    context: &mut Context,
) -> Result<(Document, Value, Setup, Vec<Run>)> {
    let source = context.open(trace)?;
    let (setup, policies) = context.load(&source, options, reader, policies, &[])?;
    let runs = setup.run_all(&policies)?;
    for run in runs.iter().filter(|run| run.metrics.rejected > 0) {
        context.warn([format!(
            "`{}` rejects {} jobs that it could never start, so its delays cover fewer jobs",
            run.policy, run.metrics.rejected
        )]);
    }
    if let Some(destination) = jobs_out {
        context.stage(write_jobs(destination, &setup, &runs)?);
    }
    let document = pages::replay::document(&setup, &policies, &runs, context.has_page())?;
    let settings = json!({
        "capacity": setup.trace.catalog.capacity, "capacity_from": setup.capacity_origin,
        "round_s": seconds(setup.rules.round), "yield_limit": setup.rules.yield_limit,
    });
    let json = json!({"read": setup.read, "settings": settings, "runs": runs});
    Ok((document, json, setup, runs))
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
            let (request, slot) = (&workload.requests[job], &run.schedule.slots[job]);
            writer.cell(&run.policy)?;
            writer.cell(setup.trace.id(request))?;
            writer.cell(Seconds(request.submit - origin))?;
            [slot.first_start, slot.finish]
                .into_iter()
                .try_for_each(|time| writer.optional(slot.ran().then_some(Seconds(time - origin))))?;
            writer.cell(slot.yields)?;
            writer.cell(slot.state.name())?;
            writer.optional(run.schedule.delay(&workload, job).map(Seconds))?;
            writer.cell(Seconds(workload.run_time(job)))?;
            writer.cell(request.tokens)?;
            writer.optional(request.x.value())?;
            writer.row(&[&catalog.aus.name(request.au), &catalog.users.get(request.user)])?;
        }
    }
    writer.finish()
}
