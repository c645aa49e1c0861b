//! `ares replay`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::context::{Context, ReportOptions};
use super::options::ReplayOptions;
use crate::core::error::Result;
use crate::core::workload::time::seconds;
use crate::edges::output::{Destination, Staged, TableWriter};
use crate::edges::value::{ColumnType, Scalar};
use crate::fronts::report::{Document, pages};
use crate::studies::replay::{Replays, Run, Setup};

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
        context.stage(write_jobs(destination, setup, &runs)?);
    }
    let longest_waits = context.has_page().then(|| replays.longest_waits(&runs)).transpose()?;
    let is_asked = runs.len() > 1 || setup.trace.catalog.site.is_some();
    let fidelity = if is_asked { replays.fidelity(&runs)? } else { None };
    let document = pages::replay::document(setup, &runs, fidelity.as_ref(), longest_waits.as_deref());
    let settings = json!({
        "capacity": setup.trace.catalog.capacity, "capacity_from": setup.capacity_origin,
        "round_s": seconds(setup.rules.round), "yield_limit": setup.rules.yield_limit,
    });
    let mut json = json!({"read": setup.read, "settings": settings, "runs": runs});
    pages::verdict::add_reasons(&mut json["runs"], &runs, setup.words);
    fidelity.into_iter().for_each(|fidelity| json["fidelity"] = json!(fidelity));
    Ok((document, json))
}

/// Jobs are written in the order of the input.
fn write_jobs(destination: &Destination, setup: &Setup, runs: &[Run]) -> Result<Staged> {
    use ColumnType::{Real, Text, Whole};
    let [id, au, user] = setup.name_types;
    let columns = [
        ("policy", Text),
        ("job_id", id),
        ("submit_s", Real),
        ("first_start_s", Real),
        ("finish_s", Real),
        ("yields", Whole),
        ("state", Text),
        ("delay_s", Real),
        ("run_s", Real),
        ("tokens", Whole),
        ("x", Whole),
        ("au", au),
        ("user", user),
    ];
    let (workload, catalog) = (setup.workload(), &setup.trace.catalog);
    let of_site = catalog.site.iter().flat_map(|_| [("partition", Text), ("nodes", Text)]);
    let mut writer = TableWriter::create(destination, columns.into_iter().chain(of_site))?;
    let mut jobs: Vec<u32> = workload.measured().map(|job| job as u32).collect();
    jobs.sort_by_key(|&job| workload.requests[job as usize].row);
    for run in runs {
        for &job in &jobs {
            let (job, origin) = (job as usize, workload.origin());
            let (request, record) = (&workload.requests[job], &run.schedule.jobs[job]);
            let if_ran = |time| record.ran().then_some(Scalar::Seconds(time - origin));
            let nodes = catalog.site.as_ref().map(|site| site.config.names_of(run.schedule.nodes_of(&workload, job)));
            let of_site = nodes
                .iter()
                .flat_map(|nodes| [catalog.partitions.get(request.partition).into(), nodes.as_str().into()]);
            writer.row(
                [
                    run.policy.as_str().into(),
                    setup.trace.id(request).into(),
                    Scalar::Seconds(request.submit - origin).into(),
                    if_ran(record.first_start).into(),
                    if_ran(record.finish).into(),
                    record.yields.into(),
                    record.fate.name().into(),
                    run.schedule.delay(&workload, job).map(Scalar::Seconds).into(),
                    Scalar::Seconds(run.schedule.run_time(&workload, job)).into(),
                    request.tokens.into(),
                    request.x.value().into(),
                    catalog.aus.name(request.au).into(),
                    catalog.users.get(request.user).into(),
                ]
                .into_iter()
                .chain(of_site),
            )?;
        }
    }
    writer.finish()
}
