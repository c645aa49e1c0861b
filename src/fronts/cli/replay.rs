//! The `ares replay` command, which simulates a trace under several policies and compares the
//! results. `ares run` reuses its `step` and `jobs_out` functions.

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

/// The part of the help for `--policy` that `replay` and `explain` share.
pub const POLICY_HELP: &str = "A policy is written ORDER[+ADMISSION][:NAME=VALUE,...]. The order \
    ranks the waiting jobs: quota, fcfs, sjf, saf, wfp3, f1, plan, priority, fairshare, \
    multifactor, slurm, capacity, static, recorded, a model file, a rule in a .toml file, or an \
    exported .onnx file. The admission rule decides which of the ranked jobs start: first-fit, \
    strict, hold, easy, conservative or slurm. NAME=VALUE sets a parameter [default: slurm on a \
    site, quota for a trace in Ares's format, else fcfs+easy]";

#[derive(clap::Args)]
pub struct Args {
    /// A trace (job log) in Ares's format, from sacct or another scheduler, in the Standard
    /// Workload Format (SWF), or as any table. This can also be a site (a folder written by `ares
    /// collect`), a folder of logs, or `-` for standard input
    trace: PathBuf,
    #[arg(long, short, help = format!("A policy to replay the trace under (repeatable). The first is the baseline, with which the others are compared. {POLICY_HELP}"))]
    policy: Vec<String>,
    /// Write an Excel workbook with the summary, the jobs, the results by job group and the largest
    /// disagreements between the policies
    #[arg(short, long, value_name = "FILE.xlsx", conflicts_with_all = ["sample", "sample_at"])]
    output: Option<PathBuf>,
    /// Write the simulated schedules as a table, with one row for each policy and job
    #[arg(long, value_name = "FILE", conflicts_with_all = ["sample", "sample_at"])]
    jobs_out: Option<PathBuf>,
    /// The format of the --jobs-out file [default: swf for a .swf file, else table]
    #[arg(long, value_name = "FORMAT", value_parser = keyword::<JobsFormat>(), requires = "jobs_out")]
    jobs_format: Option<JobsFormat>,
    /// Verify each simulated schedule, and the reasons given for its waits, with code that is
    /// independent of the simulator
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

/// Declares the output of `--jobs-out`, and checks that its format suits the file's name and the
/// number of policies.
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
    let replays = context.load(&trace, &args.policy, &[])?;
    let sample = args.sample.settings();
    if !sample.is_set() {
        let (document, json) = step(&replays, args.check, jobs_out.as_ref(), &mut context)?;
        return context.finish(&document, json);
    }
    let setup = &replays.setup;
    let Sampled {
        sampling,
        runs,
        warnings,
    } = sample.compare(&replays, args.check, context.seed())?;
    context.warn(warnings);
    let document = pages::sampled::document(setup, &sampling, &runs, context.has_page());
    context.finish(&document, json::sampled(setup, &sampling, &runs))
}

/// Replays every policy, stages the outputs, and returns the report and its JSON.
pub fn step(
    replays: &Replays,
    checks: bool,
    jobs_out: Option<&JobsOut>,
    context: &mut Context,
) -> Result<(Document, Value)> {
    let setup = &replays.setup;
    let (runs, fidelity) = replays.compare()?;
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
