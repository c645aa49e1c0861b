//! Runs the cells of a sweep, or the trials of a what-if, as one Slurm job array. Slurm handles
//! queueing and retries, and each task writes its results to the shared `Store`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::command;
use crate::core::error::{Error, Result};
use crate::edges::output::Destination;
use crate::edges::store::Store;
use crate::edges::table::{Source, sha256_hex};

const DEFAULT_THROTTLE: u32 = 20;

/// The settings for the job array. They can also be given in a sweep file's `[slurm]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ArraySettings {
    /// The most tasks that run at once.
    pub throttle: Option<NonZeroU32>,
    /// Options for sbatch.
    pub sbatch: Vec<String>,
    /// The command that starts `ares`, if the current process is another program, such as Python.
    #[serde(skip)]
    pub program: Vec<String>,
}

impl ArraySettings {
    pub fn or(&self, defaults: Self) -> Self {
        Self {
            throttle: self.throttle.or(defaults.throttle),
            sbatch: [defaults.sbatch, self.sbatch.clone()].concat(),
            program: self.program.clone(),
        }
    }
}

pub fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|source| Error::io("find", path, source))
}

/// Submits the array, and waits until it ends. Each task runs `ares` with the arguments in `call`,
/// in the current folder, and with `--task` to select its share of the `keys`. The results go to
/// the store.
pub fn submit_and_wait(
    Store(store): &Store,
    name: &str,
    call: &[String],
    keys: &[&str],
    settings: &ArraySettings,
    note: &dyn Fn(String),
) -> Result<()> {
    let most_tasks = command::configuration()?.max_array_size;
    if most_tasks == 0 {
        return Err(Error::Slurm(
            "this cluster has job arrays turned off (MaxArraySize=0); use --executor local".into(),
        ));
    }
    // With more cells than the array may have tasks, each task takes several.
    let tasks: Vec<String> = keys
        .chunks(keys.len().div_ceil(most_tasks))
        .map(|keys| keys.join(" "))
        .collect();
    let list = tasks.join("\n");
    let store = absolute(store)?;
    let list_file = store.join(format!(
        "tasks-{:.12}.txt",
        sha256_hex(list.as_bytes()).unwrap_or_default()
    ));
    Destination::unchecked(list_file.clone())
        .staged_with(list.as_bytes())?
        .commit()?;

    // The script contains no paths or names. sbatch passes the command to it as arguments, which no
    // shell interprets again.
    let script = store.join("task.sh");
    Destination::unchecked(script.clone())
        .staged_with(b"#!/bin/sh\nexec \"$@\"\n")?
        .commit()?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let current_binary =
        std::env::current_exe().map_err(|source| Error::io("find", "the ares binary", source))?;
    let program = if settings.program.is_empty() {
        vec![text(&current_binary)]
    } else {
        settings.program.clone()
    };
    let array_options = [
        format!(
            "--array=0-{}%{}",
            tasks.len() - 1,
            settings.throttle.map_or(DEFAULT_THROTTLE, NonZeroU32::get)
        ),
        format!(
            "--output={}/task-%A_%a.log",
            text(&store).replace('%', "%%")
        ),
    ];
    let launch = [vec![text(&script)], program].concat();
    let task = [format!("--task={}", text(&list_file)), "--threads=1".into()];
    let name = format!("--job-name=ares-{name}");
    let fixed = ["--parsable", "--wait", &name].into_iter();
    let arguments: Vec<&str> = fixed
        .chain(
            array_options
                .iter()
                .chain(&settings.sbatch)
                .chain(&launch)
                .chain(call)
                .chain(&task)
                .map(String::as_str),
        )
        .collect();
    command::run_until_done("sbatch", &arguments, |id| {
        note(format!(
            "Submitted job array {id} with {} tasks; their logs go to {}.",
            tasks.len(),
            store.display()
        ))
    })
}

/// Returns the keys on the current array task's line of the list file.
pub fn keys_of_task(list_file: &Path) -> Result<Vec<String>> {
    let list = Source::open(list_file)?.text()?;
    let line = std::env::var("SLURM_ARRAY_TASK_ID")
        .ok()
        .and_then(|task| list.lines().nth(task.parse().ok()?));
    line.map(|line| line.split(' ').map(String::from).collect())
        .ok_or_else(|| {
            Error::Usage(
                "--task is for the tasks of `--executor slurm`, and needs SLURM_ARRAY_TASK_ID"
                    .into(),
            )
        })
}
