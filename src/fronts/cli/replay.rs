//! `ares replay`

use std::path::PathBuf;

use serde_json::Value;

use super::context::{Context, ReportOptions};
use super::options::{ReplayOptions, SampleOptions, keyword};
use crate::core::error::{Error, Result};
use crate::edges::output::{Destination, TableWriter};
use crate::fronts::report::schedule_files::{self, JobsFormat};
use crate::fronts::report::{Document, json, pages, workbook};
use crate::studies::replay::sampling::Sampled;
use crate::studies::replay::{Replays, Run};

pub const POLICY_HELP: &str = "ORDER[+ADMISSION][:NAME=VALUE,...]. Orders: quota, fcfs, sjf, saf, \
                               wfp3, f1, plan, priority, fairshare, multifactor, slurm, capacity, \
                               static, recorded, a model, a rule.toml, an exported .onnx file. \
                               Admission: first-fit, \
                               strict, hold, easy, conservative, slurm [default: quota, \
                               fcfs+easy, or on a site slurm]";

#[derive(clap::Args)]
pub struct Args {
    /// The jobs: an Ares export, sacct output, the log of another scheduler, SWF, any table, or a
    /// folder with a site or logs; `-` for standard input
    trace: PathBuf,
    #[arg(long, short, help = format!("Repeatable; the first is the baseline. {POLICY_HELP}"))]
    policy: Vec<String>,
    /// Write one workbook with the summary, the jobs, the groups and the largest disagreements
    #[arg(short, long, value_name = "FILE.xlsx", conflicts_with_all = ["sample", "sample_at"])]
    output: Option<PathBuf>,
    /// Write one row for each policy and job
    #[arg(long, value_name = "FILE", conflicts_with_all = ["sample", "sample_at"])]
    jobs_out: Option<PathBuf>,
    /// The form of --jobs-out [default: swf for a .swf file, else table]
    #[arg(long, value_name = "FORM", value_parser = keyword::<JobsFormat>(), requires = "jobs_out")]
    jobs_format: Option<JobsFormat>,
    /// Verify each schedule, and the reasons for its waits, with the independent check
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    options: ReplayOptions,
    #[command(flatten)]
    sample: SampleOptions,
}

pub type JobsOut = (Destination, JobsFormat);

pub fn jobs_out(
    context: &mut Context,
    path: Option<&PathBuf>,
    format: Option<JobsFormat>,
    policies: usize,
) -> Result<Option<JobsOut>> {
    let Some(path) = path else { return Ok(None) };
    let format = format.unwrap_or(if TableWriter::is_log(path) {
        JobsFormat::Swf
    } else {
        JobsFormat::Table
    });
    if format != JobsFormat::Table && policies > 1 {
        return Err(Error::Usage(format!(
            "{} can hold one schedule; replay one policy at a time",
            path.display()
        )));
    }
    if format != JobsFormat::Swf {
        TableWriter::check_format(path)?;
    } else if !TableWriter::is_log(path) && path.extension().is_some() {
        return Err(Error::Usage(format!(
            "an SWF log needs a name that ends in .swf, not {}",
            path.display()
        )));
    }
    Ok(Some((context.destination(path)?, format)))
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let jobs_out = jobs_out(
        &mut context,
        args.jobs_out.as_ref(),
        args.jobs_format,
        args.policy.len(),
    )?;
    context.plan_workbook(args.output.as_ref())?;
    context.plan_report(&args.report)?;
    let trace = context.open_trace(&args.trace, &args.options.settings())?;
    let (replays, sample) = (
        context.load(&trace, &args.policy, &[])?,
        args.sample.settings(),
    );
    if !sample.is_set() {
        let (document, json) = step(&replays, args.check, jobs_out.as_ref(), &mut context)?;
        return context.finish(&document, json);
    }
    let (
        setup,
        Sampled {
            sampling,
            runs,
            warnings,
        },
    ) = (
        &replays.setup,
        sample.compare(&replays, args.check, context.seed())?,
    );
    context.warn(warnings);
    let document = pages::sampled::document(setup, &sampling, &runs, context.has_page());
    context.finish(&document, json::sampled(setup, &sampling, &runs))
}

pub fn step(
    replays: &Replays,
    checks: bool,
    jobs_out: Option<&JobsOut>,
    context: &mut Context,
) -> Result<(Document, Value)> {
    let (setup, (runs, fidelity)) = (&replays.setup, replays.compare()?);
    context.warn(runs.iter().flat_map(Run::warnings));
    if checks {
        replays.check(&runs)?;
    }
    if let Some((destination, format)) = jobs_out {
        context.stage(schedule_files::write(destination, *format, setup, &runs)?);
    }
    context.add_sheets(|| workbook::of_replays(replays, &runs))?;
    let longest_waits = context
        .has_page()
        .then(|| replays.longest_waits(&runs))
        .transpose()?;

    let document =
        pages::replay::document(setup, &runs, fidelity.as_ref(), longest_waits.as_deref());
    Ok((document, json::replay(setup, &runs, fidelity.as_ref())))
}
