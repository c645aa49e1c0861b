//! The options that say where the replays of `whatif` and `tune` run and where their results are
//! stored. Stored results let a stopped command resume, and let the tasks of a Slurm job array hand
//! their results back.

use std::path::PathBuf;
use std::time::Duration;

use super::console;
use super::context::Context;
use super::options::{ArrayOptions, Executor, flag};
use crate::core::error::{Error, Result};
use crate::edges::slurm::live::array::{self, ArraySettings};
use crate::edges::store::Store;
use crate::studies::batches::{Batches, Worker};

/// Work that finishes within this time is not worth resuming, so no folder is created for it.
const SHORT_WORK: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Long runs")]
pub struct BatchOptions {
    /// Where to run the replays
    #[arg(long, value_enum, default_value = "local")]
    executor: Executor,
    /// The folder that stores the results of finished replays, so that an interrupted run can
    /// resume [default: COMMAND.cells, which a local run removes when it finishes]
    #[arg(long, value_name = "DIR")]
    cells: Option<PathBuf>,
    /// Run as one task of a job array, and do the replays on that task's line of this file
    #[arg(long, value_name = "FILE", hide = true)]
    task: Option<PathBuf>,
    #[command(flatten)]
    array: ArrayOptions,
}

impl BatchOptions {
    /// Runs a command's `search`. The context must already have all the inputs, because their
    /// checksums identify the stored results. Returns `None` in a task of a job array, which has
    /// nothing to report.
    pub fn run<T>(
        &self,
        command: &str,
        settings: &str,
        context: &Context,
        search: impl FnOnce(&Batches) -> Result<T>,
    ) -> Result<Option<T>> {
        let store = Store(
            self.cells
                .clone()
                .unwrap_or_else(|| format!("{command}.cells").into()),
        );
        let inputs = format!(
            "{command} {} {} {settings}",
            context.seed(),
            context.checksums()?
        );
        if let Some(list) = &self.task {
            let keys = array::keys_of_task(list)?;
            let outcome = search(&Batches::new(&store, &inputs, Worker::Task(&keys)));
            return record_failure(&store, &keys, outcome.err()).map(|()| None);
        }
        if self.executor == Executor::Slurm {
            let (call, program) = (context.call.words(), context.call.program.clone());
            let settings = ArraySettings {
                program,
                ..self.array.settings()
            };
            let submit = |keys: &[&str]| {
                array::submit_and_wait(&store, command, &call, keys, &settings, &console::note)
            };
            return search(&Batches::new(&store, &inputs, Worker::Array(&submit))).map(Some);
        }
        if store.0.is_dir() {
            console::note(format!(
                "Any results in {} that are of the same inputs are used again.",
                store.0.display()
            ));
        }
        if self.cells.is_some() {
            store.create()?;
            return search(&Batches::new(&store, &inputs, Worker::here(Duration::ZERO))).map(Some);
        }
        let batches = Batches::new(&store, &inputs, Worker::here(SHORT_WORK));
        let result = search(&batches)?;
        store.remove(batches.keys_used().iter());
        Ok(Some(result))
    }
}

/// Stores a task's error in place of each result that is missing. A task whose results are all
/// stored has succeeded, even if its search ended with an error.
fn record_failure(store: &Store, keys: &[String], error: Option<Error>) -> Result<()> {
    let missing = Vec::from_iter(keys.iter().filter(|key| !store.has_result(key)));
    let Some(error) = error
        .filter(|_| !missing.is_empty())
        .map(|error| error.spelled(flag))
    else {
        return Ok(());
    };
    missing
        .into_iter()
        .try_for_each(|key| store.put(key, Err::<(), _>(error.to_string())))?;
    Err(error)
}
