//! The `ares sweep` command, which replays every combination of the settings in a sweep file. Each
//! combination is a cell, and the cells run either locally or as a Slurm job array.

use std::path::PathBuf;

use super::console;
use super::context::{Context, ReportOptions};
use super::options::{ArrayOptions, Executor, SampleOptions, flag};
use crate::core::error::{Error, Result};
use crate::edges::slurm::live::array;
use crate::edges::slurm::live::array::ArraySettings;
use crate::fronts::report::pages::sweep::document;
use crate::fronts::report::{json, tables};
use crate::studies::sweep::{Results, Sweep};

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with the lists traces, policies, windows, capacities and rounds. Every
    /// combination of their values is replayed, and is called a cell
    sweep: PathBuf,
    /// Write a table with one row for each cell
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The folder that stores the results of finished replays, so that an interrupted run can
    /// resume [default: the path of SWEEP with the extension .cells]
    #[arg(long, value_name = "DIR")]
    cells: Option<PathBuf>,
    /// Where to run the replays
    #[arg(long, value_enum, default_value = "local")]
    executor: Executor,
    /// Run as one task of a job array, and do the replays on that task's line of this file
    #[arg(long, value_name = "FILE", hide = true)]
    task: Option<PathBuf>,
    #[command(flatten)]
    sample: SampleOptions,
    #[command(flatten)]
    array: ArrayOptions,
    #[command(flatten)]
    report: ReportOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let output = context.table_destination(args.output.as_ref())?;
    context.plan_report(&args.report)?;
    let sample = args.sample.settings();
    let sweep = Sweep::read(
        &args.sweep,
        args.cells.as_deref(),
        sample.clone(),
        context.seed(),
        |error| error.spelled(flag).to_string(),
    )?;
    context.add_inputs(sweep.sources.iter().cloned())?;
    if let Some(list) = &args.task {
        return sweep.run_keys(&array::keys_of_task(list)?);
    }
    let pending = sweep.pending()?;
    console::note(format!(
        "{} cells: {} have a stored result, {} to run.",
        sweep.cells.len(),
        sweep.cells.len() - pending.len(),
        pending.len()
    ));
    if args.executor == Executor::Local {
        sweep.run(&pending)?;
    } else if !pending.is_empty() {
        let keys: Vec<&str> = pending.iter().map(|cell| cell.key.as_str()).collect();
        let settings = ArraySettings {
            program: context.call.program.clone(),
            ..args.array.settings().or(sweep.slurm.clone())
        };
        let [file, store] = [
            array::absolute(&args.sweep)?,
            array::absolute(&sweep.store.0)?,
        ];
        let mut call = vec![
            "sweep".into(),
            file.display().to_string(),
            format!("--cells={}", store.display()),
            format!("--seed={}", context.seed()),
        ];
        call.extend(sample.sample.map(|size| format!("--sample={size}")));
        call.extend(
            sample
                .sample_at
                .iter()
                .map(|first| format!("--sample-at={first}")),
        );
        array::submit_and_wait(
            &sweep.store,
            "sweep",
            &call,
            &keys,
            &settings,
            &console::note,
        )?;
    }

    let Results {
        done,
        failures,
        warnings,
    } = sweep.results();
    context.warn(warnings);
    if let Some(output) = output.filter(|_| failures.is_empty()) {
        context.stage(tables::sweep(&output, &done)?);
    }
    let json = json::sweep(&sweep, &done, &failures);
    let document = document(&done, &failures, context.has_page());
    if failures.is_empty() {
        return context.finish(&document, json);
    }
    context.plan_report(&ReportOptions::default())?;
    context.finish(&document, json)?;
    Err(Error::Unsuitable(format!(
        "{} cells failed, so no file was written; run the sweep again to retry only those:\n{}",
        failures.len(),
        failures.join("\n")
    )))
}
