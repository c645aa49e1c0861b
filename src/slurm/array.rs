//! A sweep's cells as one job array. Slurm does the queueing and the retrying.

use std::path::{Path, PathBuf};

use super::command;
use crate::error::{Error, Result};
use crate::experiment::sweep::{Cell, Sweep};
use crate::input::{Source, sha256_hex};
use crate::output::Destination;

const DEFAULT_THROTTLE: u32 = 20;

/// These can also stand in the sweep file's `[slurm]` table.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "With --executor slurm")]
pub struct ArrayOptions {
    /// The most tasks that run at once [default: 20]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    throttle: Option<u32>,
    /// An option for sbatch, as in `--sbatch=--partition=short` (repeatable)
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

impl ArrayOptions {
    pub fn or(&self, defaults: Self) -> Self {
        Self { throttle: self.throttle.or(defaults.throttle), sbatch: [defaults.sbatch, self.sbatch.clone()].concat() }
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|source| Error::io("find", path, source))
}

pub fn submit_and_wait(
    sweep: &Sweep,
    sweep_file: &Path,
    cells: &[&Cell],
    options: &ArrayOptions,
    note: &dyn Fn(String),
) -> Result<()> {
    let most_tasks = command::configuration()?.max_array_size;
    if most_tasks == 0 {
        return Err(Error::Slurm(
            "this cluster has job arrays turned off (MaxArraySize=0); use --executor local".into(),
        ));
    }
    // With more cells than the array may have tasks, each task takes several.
    let tasks: Vec<String> = cells
        .chunks(cells.len().div_ceil(most_tasks))
        .map(|cells| cells.iter().map(|cell| cell.key.as_str()).collect::<Vec<_>>().join(" "))
        .collect();
    let list = tasks.join("\n");
    let store = absolute(&sweep.store)?;
    let list_file = store.join(format!("tasks-{:.12}.txt", sha256_hex(list.as_bytes()).unwrap_or_default()));
    Destination::unchecked(list_file.clone()).staged_with(list.as_bytes())?.commit()?;

    // The script holds no path or name: sbatch hands it the command as arguments, which no shell reads again.
    let script = store.join("task.sh");
    Destination::unchecked(script.clone()).staged_with(b"#!/bin/sh\nexec \"$@\"\n")?.commit()?;
    let program = std::env::current_exe().map_err(|source| Error::io("find", "the ares binary", source))?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let own = [
        format!("--array=0-{}%{}", tasks.len() - 1, options.throttle.unwrap_or(DEFAULT_THROTTLE)),
        format!("--output={}/task-%A_%a.log", text(&store).replace('%', "%%")),
    ];
    let call = [
        text(&script),
        text(&program),
        "sweep".into(),
        text(&absolute(sweep_file)?),
        format!("--cells={}", text(&store)),
        format!("--task={}", text(&list_file)),
    ];
    let fixed = ["--parsable", "--wait", "--job-name=ares-sweep"].into_iter();
    let arguments: Vec<&str> = fixed
        .chain(own.iter().chain(&options.sbatch).chain(&call).map(String::as_str))
        .chain(["--threads=1"])
        .collect();
    command::run_until_done("sbatch", &arguments, |id| {
        note(format!("Submitted job array {id} with {} tasks; their logs go to {}.", tasks.len(), store.display()))
    })
}

/// Runs the cells on this task's line of the list. Running it twice does no harm.
pub fn run_task(sweep: &Sweep, list_file: &Path) -> Result<()> {
    let list = Source::open(list_file)?.text()?;
    let line = std::env::var("SLURM_ARRAY_TASK_ID").ok().and_then(|task| list.lines().nth(task.parse().ok()?));
    let keys = line
        .ok_or_else(|| {
            Error::Usage("--task is for the tasks of `--executor slurm`, and needs SLURM_ARRAY_TASK_ID".into())
        })?
        .split(' ');
    let changed = || Error::Unsuitable("the sweep's inputs have changed since this array was submitted".into());
    let cells = keys
        .map(|key| sweep.cells.iter().find(|cell| cell.key == key).ok_or_else(changed))
        .collect::<Result<Vec<&Cell>>>()?;
    let pending: Vec<&Cell> = cells.into_iter().filter(|cell| sweep.result(cell).is_none()).collect();
    sweep.run(&pending, &|| ())?;
    pending
        .into_iter()
        .find(|cell| sweep.result(cell).is_none())
        .map_or(Ok(()), |cell| Err(Error::Unsuitable(sweep.failure(cell))))
}
