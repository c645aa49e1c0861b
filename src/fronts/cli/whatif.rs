//! `ares whatif`

use std::path::PathBuf;

use super::console;
use super::context::{Context, ReportOptions};
use super::options::{ArrayOptions, Executor, ReplayOptions, flag};
use crate::core::error::{Error, Result, quoted};
use crate::edges::slurm::live::array;
use crate::edges::slurm::live::array::ArraySettings;
use crate::edges::store::Store;
use crate::fronts::report::{json, pages};
use crate::studies::whatif::{Outcome, Trial, WhatIf};

const CHANGES: &str = "A change to try (repeatable). Join several in one trial with `;`. With \
                       none, the obvious remedies are tried.
  other.conf                          another slurm.conf, or with --cluster another cluster file
  PriorityWeightAge=5000              a setting, or a parameter such as bf_window=2880
  'PartitionName=gpu MaxTime=1-0'     a partition; likewise NodeName=
  'QOS=normal MaxJobsPU=20'           a limit; likewise Account= and User=
  MaxJobsPU=12                        a limit for all users, in whatever QOS
  'Account=bio Share=50'              a share
  nodes=+2:gpu  memory=+50%:gpu       for a partition, a feature, or nodes like one
  load=+20%  limits=honest  reservations=off";

#[derive(clap::Args)]
pub struct Args {
    /// The folder of a site, a dump of sacct with --slurm-conf, or any log with --cluster
    site: PathBuf,
    #[arg(long = "try", value_name = "CHANGE", help = CHANGES)]
    tries: Vec<String>,
    /// Where the trials run
    #[arg(long, value_enum, default_value = "local")]
    executor: Executor,
    /// With --executor slurm: the folder that keeps each trial's result
    #[arg(long, value_name = "DIR", default_value = "whatif.cells")]
    cells: PathBuf,
    /// Run one task of a job array: the trials on its line of this file
    #[arg(long, value_name = "FILE", hide = true)]
    task: Option<PathBuf>,
    #[command(flatten)]
    array: ArrayOptions,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    options: ReplayOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let whatif = WhatIf::prepare(context.open_trace(&args.site, &args.options.settings())?)?;
    context.take_up(&whatif.replays, whatif.sources.clone())?;
    let (trials, diagnosis) = match args.task {
        Some(_) => (whatif.trials(&args.tries)?, None),
        None => whatif.plan(&args.tries)?,
    };
    context.add_inputs(trials.iter().flat_map(|trial| trial.sources.clone()))?;
    let store = Store(args.cells.clone());
    if let Some(list) = &args.task {
        let changed =
            || Error::Unsuitable("the inputs have changed since this array was submitted".into());
        return array::keys_of_task(list)?.iter().try_for_each(|key| {
            let trial = trials
                .iter()
                .find(|trial| trial.key == *key)
                .ok_or_else(changed)?;
            store.put(
                key,
                whatif
                    .run(trial)
                    .map_err(|error| error.spelled(flag).to_string()),
            )
        });
    }
    let outcomes = match args.executor {
        Executor::Slurm => on_slurm(args, &store, &trials, &context)?,
        Executor::Local => {
            let bar = console::progress_bar(trials.len() as u64);
            trials
                .iter()
                .map(|trial| whatif.run(trial).inspect(|_| bar.inc(1)))
                .collect::<Result<_>>()?
        }
    };
    let (setup, answer) = (
        &whatif.replays.setup,
        whatif.answer(&trials, outcomes, diagnosis)?,
    );
    context.warn(answer.warnings.iter().cloned());
    let document = pages::whatif::document(setup, &answer, context.has_page());
    context.finish(&document, json::whatif(setup, &answer))
}

fn on_slurm(
    args: &Args,
    store: &Store,
    trials: &[Trial],
    context: &Context,
) -> Result<Vec<Outcome>> {
    store.create()?;
    let keys = trials.iter().map(|trial| trial.key.as_str());
    let pending: Vec<&str> = keys
        .filter(|key| store.result::<Outcome>(key).is_none())
        .collect();
    if !pending.is_empty() {
        pending.iter().for_each(|key| store.clear_failure(key));
        // A task is told the remedies, so that it need not find them again.
        let remedies = trials[1..]
            .iter()
            .filter(|_| args.tries.is_empty())
            .map(|trial| format!("--try={}", trial.text));
        let call: Vec<String> = context.call.words().into_iter().chain(remedies).collect();
        let settings = ArraySettings {
            program: context.call.program.clone(),
            ..args.array.settings()
        };
        array::submit_and_wait(store, "whatif", &call, &pending, &settings, &console::note)?;
    }
    let stored = |Trial { text, key, .. }: &Trial| {
        let name = if text.is_empty() {
            "the site as it is".into()
        } else {
            format!("the trial {}", quoted(text))
        };
        let failed = || {
            format!(
                "{name} has no result: {}. The same call retries only what is missing",
                store.failure(key)
            )
        };
        store.result(key).ok_or_else(|| Error::Unsuitable(failed()))
    };
    trials.iter().map(stored).collect()
}
