//! The `ares advise` command, which ranks the pending jobs of a live Slurm cluster with a model and
//! can write the resulting priorities back. `studies::advise` does the work of one cycle. This
//! module repeats the cycles, handles signals, and writes the metrics file and the dry-run log.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::console;
use super::context::Context;
use super::options::{ClusterOptions, TableOptions};
use crate::core::error::{Error, Result};
use crate::core::limits::SLURM_FACTOR;
use crate::core::model::{Model, SiteMap};
use crate::core::workload::time::{SECOND, Span};
use crate::edges::output::Destination;
use crate::edges::output::protection::{append_privately, refuse_same};
use crate::edges::slurm::live::journal::Lever;
use crate::fronts::report::{Document, pages, prometheus};
use crate::studies::advise::{AdviseSettings, Adviser, Cycle, Proposal};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum WhenLate {
    /// Give the job the largest priority boost, print a warning, and keep running
    Warn,
    /// Restore the original values, and exit with an error
    Undo,
}

#[derive(clap::Args)]
pub struct Args {
    /// A model file, or a rule (a .toml file with a scoring formula)
    #[arg(required_unless_present = "undo")]
    model: Option<PathBuf>,
    /// Set each pending job's SiteFactor, a term of its Slurm priority, to the proposed value.
    /// Without this option, nothing is changed
    #[arg(long)]
    apply: bool,
    /// Restore the values that --apply replaced, except those that someone has changed since
    #[arg(long, conflicts_with_all = ["apply", "every"])]
    undo: bool,
    /// Change priorities through a non-negative Nice value, instead of SiteFactor
    #[arg(long)]
    nice: bool,
    /// The proposed values range from 0 to N [default: the range stored in the model, else the sum
    /// of the cluster's priority weights]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(SLURM_FACTOR)), visible_alias = "range")]
    site_range: Option<u32>,
    /// The most jobs to update in one cycle (one pass over the queue). The largest changes are made
    /// first [default: the number stored in the model, else 200]
    #[arg(long, value_name = "N")]
    max_updates: Option<u32>,
    /// Keep running, and start a new cycle at this interval, even while the Slurm controller is
    /// down
    #[arg(long, value_name = "DURATION")]
    every: Option<Span>,
    /// With --every: leave the values in place when the command is stopped, instead of restoring
    /// them
    #[arg(long, requires_all = ["every", "apply"])]
    keep: bool,
    /// Do a dry run: change nothing, and in each cycle append a line of JSON to this file with the
    /// values that --apply would have written
    #[arg(long, value_name = "FILE", conflicts_with_all = ["apply", "undo"])]
    shadow: Option<PathBuf>,
    /// A job counts as late once it has waited longer than this [default: the longest wait under
    /// the model in the simulations of `ares tune`]
    #[arg(long, value_name = "DURATION")]
    max_wait: Option<Span>,
    /// What to do when a job is late, as defined by --max-wait
    #[arg(long, value_enum, default_value = "warn")]
    when_late: WhenLate,
    /// In each cycle, write metrics for Prometheus to this text file
    #[arg(long, value_name = "FILE.prom", conflicts_with = "undo")]
    metrics: Option<PathBuf>,
    /// Apply the values even if the safety checks refuse the model or the cluster
    #[arg(long)]
    force: bool,
    /// The file in which Ares records its changes, so that they can be undone [default:
    /// ~/.local/state/ares/advise-CLUSTER.json]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Learn run-time estimates from the finished jobs in this trace, instead of asking sacct
    #[arg(long, value_name = "TRACE")]
    history: Option<PathBuf>,
    /// How much job history to request from sacct, for a model that estimates run times
    #[arg(long, value_name = "DURATION", default_value = "7d")]
    since: Span,
    /// The most jobs to print. The output of --json has all jobs
    #[arg(long, value_name = "N", default_value_t = 40)]
    top: usize,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    table: TableOptions,
}

impl Args {
    fn lever(&self) -> Lever {
        if self.nice {
            Lever::Nice
        } else {
            Lever::SiteFactor
        }
    }

    fn settings(&self) -> AdviseSettings {
        AdviseSettings {
            apply: self.apply,
            force: self.force,
            lever: self.lever(),
            range: self.site_range,
            max_updates: self.max_updates,
            every: self.every,
            max_wait: self.max_wait,
            undoes_when_late: self.when_late == WhenLate::Undo,
            journal: self.journal.clone(),
            history: self.history.clone(),
            since: self.since,
            cluster: self.cluster.settings(),
            table: self.table.settings(),
        }
    }
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let shortest = SiteMap::SHORTEST_REFRESH;
    if args.every.is_some_and(|every| every.0 < shortest.0) {
        return Err(Error::Usage(format!("--every must be at least {shortest}")));
    }
    let model = args
        .model
        .as_deref()
        .filter(|_| !args.undo)
        .map(|path| Model::read(&context.open(path)?))
        .transpose()?;
    let Some(model) = model.map(Arc::new) else {
        return undo(&mut Adviser::new(args.settings()), context);
    };
    let settings = args.settings().for_model(&model)?;
    for output in [&args.metrics, &args.shadow].into_iter().flatten() {
        context.destination(output)?;
        let inputs = [
            &settings.history,
            &settings.journal,
            &settings.cluster.quotas,
        ];
        inputs
            .into_iter()
            .flatten()
            .try_for_each(|input| refuse_same(output, input, "an input"))?;
    }
    let mut adviser = Adviser::new(settings);
    let Some(every) = args.every else {
        return cycle(args, &model, &mut adviser, context);
    };

    let must_stop = Arc::new(AtomicBool::new(false));
    // Closing the terminal also stops the command. Under nohup there is no terminal, and SIGHUP
    // stays ignored.
    #[cfg(unix)]
    let hangup =
        std::io::IsTerminal::is_terminal(&std::io::stderr()).then_some(signal_hook::consts::SIGHUP);
    #[cfg(not(unix))]
    let hangup = None;
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        // A second signal ends the process at once.
        _ = signal_hook::flag::register_conditional_default(signal, must_stop.clone());
        _ = signal_hook::flag::register(signal, must_stop.clone());
    }
    let new_context = || Context::new(context.json, context.given_seed).logged();
    let mut outcome = Ok(());
    let interval = Duration::from_millis(every.0 as u64);
    while !must_stop.load(Ordering::SeqCst) {
        let began = Instant::now();
        match cycle(args, &model, &mut adviser, new_context()) {
            Ok(()) => {}
            // Ctrl-C also reaches the Slurm command that is running, and makes it fail.
            Err(Error::Slurm(_)) if must_stop.load(Ordering::SeqCst) => break,
            // A controller that is down may come back, so this error is retried. Other errors, such
            // as a missing Slurm command, will not go away.
            Err(Error::Slurm(problem)) => {
                console::log(format!("warning: {problem}. Trying again in {every}."))
            }
            Err(error) => {
                outcome = Err(error);
                break;
            }
        }
        if began.elapsed() > interval {
            let took = began.elapsed().as_secs_f64();
            console::log(format!(
                "warning: this cycle took {took:.1} s, which is longer than --every {every}."
            ));
        }
        while !must_stop.load(Ordering::SeqCst) && began.elapsed() < interval {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
    let (restores, values) = match (args.apply, adviser.has_changes(), args.keep) {
        (false, ..) => (false, ". Nothing was changed."),
        (true, false, _) => (false, ". No value is left to restore."),
        (true, true, true) => (
            false,
            ". The values stay in place, and `ares advise --undo` restores them.",
        ),
        (true, true, false) => (true, ", and restoring the values."),
    };
    console::log(format!(
        "Stopping{}{values}",
        if outcome.is_ok() { ", as asked" } else { "" }
    ));
    new_context().warn(
        write_metrics(args, None)
            .err()
            .map(|error| error.to_string()),
    );
    outcome.and(if restores {
        undo(&mut adviser, new_context())
    } else {
        Ok(())
    })
}

fn undo(adviser: &mut Adviser, mut context: Context) -> Result<()> {
    let undo = adviser.undo()?;
    let mut document = Document::default();
    match &undo.tally {
        Some(tally) => document.text(pages::advise::restored(tally)),
        None => {
            context.warn([pages::advise::no_journal(&undo)]);
            document.text("Nothing was restored.");
        }
    }
    let tally = undo.tally.unwrap_or_default();
    context.finish(
        &document,
        json!({"updates": tally, "journal": undo.journal}),
    )?;
    pages::advise::not_restored(&tally).map_or(Ok(()), |problem| Err(Error::Unsuitable(problem)))
}

/// Writes the file of `--metrics`, if there is one. `cycle` is `None` if the cycle failed or the
/// command is stopping.
fn write_metrics(args: &Args, cycle: Option<&Cycle>) -> Result<()> {
    let Some(path) = &args.metrics else {
        return Ok(());
    };
    Destination::unchecked(path.clone())
        .staged_with(prometheus::advice(cycle).as_bytes())?
        .commit()
}

/// Appends the changes that a cycle proposes to the log of `--shadow`.
fn record(path: &Path, cycle: &Cycle, lever: Lever) -> Result<()> {
    let changed = cycle
        .proposals
        .iter()
        .filter(|job| job.proposed.is_some() && job.proposed != job.current);
    let line = json!({"time": cycle.time / SECOND, "lever": lever, "waits": cycle.waits, "jobs": changed.collect::<Vec<_>>()});
    let append = || append_privately(path)?.write_all(format!("{line}\n").as_bytes());
    append().map_err(|source| Error::io("write", path, source))
}

/// Runs one cycle and prints its result.
fn cycle(
    args: &Args,
    model: &Arc<Model>,
    adviser: &mut Adviser,
    mut context: Context,
) -> Result<()> {
    let (outcome, lever) = (adviser.cycle(model), args.lever());
    let shadow = args.shadow.as_ref().zip(outcome.as_ref().ok());
    let written = write_metrics(args, outcome.as_ref().ok())
        .and(shadow.map_or(Ok(()), |(path, cycle)| record(path, cycle, lever)));
    match written {
        // A full disk must not stop the loop, because the queue would be left with stale values.
        Err(error) if args.every.is_some() => context.warn([error.to_string()]),
        written => written?,
    }
    let cycle = outcome?;
    cycle.read.iter().for_each(|read| context.report_read(read));
    context.warn(cycle.warnings.iter().cloned());
    context.warn(pages::advise::lateness(&cycle));
    context.warn(cycle.undone.as_ref().and_then(pages::advise::not_restored));
    // The cycle fails if Slurm refused every update. If it refused only some, that is a warning.
    let refusals = cycle.tally.as_ref().and_then(pages::advise::refusals);
    let has_failed = cycle.tally.as_ref().is_some_and(|tally| tally.sent == 0);
    context.warn(refusals.clone().filter(|_| !has_failed));
    let summary = json!({
        "time": cycle.time / SECOND, "lever": lever, "range": cycle.range, "applied": cycle.tally.is_some(),
        "updates": cycle.tally, "undone": cycle.undone, "waits": cycle.waits, "left_alone": cycle.left_alone,
        "not_rated": cycle.not_rated, "outside_training_range": cycle.outside_range,
    });
    context.finish(
        &pages::advise::document(&cycle, lever, args.top),
        CycleJson {
            summary,
            jobs: &cycle.proposals,
        },
    )?;
    if cycle.undone.is_some() {
        return Err(Error::Unsuitable(
            "a job has waited past the limit, so the advice was undone; raise --max-wait, or tune \
             again"
                .into(),
        ));
    }
    refusals
        .filter(|_| has_failed)
        .map_or(Ok(()), |problem| Err(Error::Slurm(problem)))
}

/// The JSON output of one cycle. The jobs are serialized straight from the proposals, because
/// `serde_json::Value`s for a long queue would take gigabytes.
#[derive(serde::Serialize)]
struct CycleJson<'c> {
    #[serde(flatten)]
    summary: serde_json::Value,
    jobs: &'c [Proposal],
}
