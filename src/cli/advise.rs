//! `ares advise`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::console;
use super::context::Context;
use crate::error::{Error, Result};
use crate::input::{ImportanceMap, Source, Table, TableOptions, TraceOptions, read_quotas};
use crate::model::Model;
use crate::policy::orders::SiteTerm;
use crate::policy::site::SlurmConf;
use crate::replay::setup::load_trace;
use crate::report::numbers::{count, figure};
use crate::report::{self, Document};
use crate::slurm::advice::{objections, rate};
use crate::slurm::journal::{Journal, Lever};
use crate::slurm::live::{self, LiveJob};
use crate::slurm::steer::{self, LARGEST_VALUE, Proposal};
use crate::workload::Trace;
use crate::workload::time::{SECOND, Span, spoken_minutes};

#[derive(clap::Args)]
pub struct Args {
    /// A model file, or a rule in a .toml file
    #[arg(required_unless_present = "undo")]
    model: Option<PathBuf>,
    /// Write the factors to the cluster; without this nothing is changed
    #[arg(long)]
    apply: bool,
    /// Restore the values that are still those that --apply wrote
    #[arg(long, conflicts_with_all = ["apply", "every"])]
    undo: bool,
    /// Set a non-negative Nice, in place of SiteFactor
    #[arg(long)]
    nice: bool,
    /// Factors run from 0 to N [default: the model's own bound, or the sum of the cluster's weights]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(LARGEST_VALUE)))]
    range: Option<u32>,
    /// The most jobs to update in one cycle; the largest changes go first
    #[arg(long, value_name = "N", default_value_t = 200)]
    max_updates: usize,
    /// Keep going at this interval, through any time that the controller is down
    #[arg(long, value_name = "DURATION")]
    every: Option<Span>,
    /// Apply even a model, or on a cluster, that would be refused
    #[arg(long)]
    force: bool,
    /// The record of what was written [default: ~/.local/state/ares/advise-CLUSTER.json]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// A trace of finished jobs to estimate run times from, in place of sacct
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// How far back sacct is asked, for a model that estimates run times
    #[arg(long, value_name = "DURATION", default_value = "7d")]
    since: Span,
    /// The most jobs to print; --json has all
    #[arg(long, value_name = "N", default_value_t = 40)]
    top: usize,
    #[command(flatten)]
    cluster: TraceOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    if args.every.is_some_and(|every| every.0 < SECOND) {
        return Err(Error::Usage("--every must be at least 1s".into()));
    }
    let model = args
        .model
        .as_deref()
        .filter(|_| !args.undo)
        .map(|path| Model::read(&context.open(path)?))
        .transpose()?
        .map(Arc::new);
    let mut journal = None;
    let Some(model) = model else {
        let (jobs, _, journal) = look(args, &mut journal)?;
        let tally = steer::undo(&jobs, journal)?;
        let mut document = Document::default();
        document.text(format!(
            "Restored {} jobs. {} had ended, and {} were left as someone else has since set them.",
            tally.sent, tally.ended, tally.not_ours
        ));
        context.warn((tally.postponed > 0).then(|| {
            format!(
                "Slurm does not show the factors of {} held jobs; run --undo again once they are released",
                tally.postponed
            )
        }));
        return context.finish(&document, json!({"updates": tally, "journal": journal.path}));
    };
    let Some(every) = args.every else { return cycle(args, &model, &mut journal, context) };
    loop {
        match cycle(args, &model, &mut journal, Context::new(context.json, context.given_seed)) {
            // A missing command will not mend itself; a controller that is down may.
            Err(Error::Slurm(problem)) if !problem.contains("was not found") => {
                console::note(format!("warning: {problem}. Trying again in {every}."))
            }
            outcome => outcome?,
        }
        std::thread::sleep(Duration::from_millis(every.0 as u64));
    }
}

/// The queue and the controller's settings now, and the journal, which is opened and locked only once.
fn look<'j>(args: &Args, journal: &'j mut Option<Journal>) -> Result<(Vec<LiveJob>, SlurmConf, &'j mut Journal)> {
    let mut jobs = live::queue(args.cluster.tokens)?;
    let conf = live::configuration()?;
    if !conf.is_basic {
        live::read_site_factors(&mut jobs)?;
    }
    let open = || {
        Journal::open(
            &args.journal.clone().map_or_else(|| Journal::usual_path(&conf.cluster_name), Ok)?,
            args.apply || args.undo,
        )
    };
    let opened = journal.take().map_or_else(open, Ok)?;
    Ok((jobs, conf, journal.insert(opened)))
}

/// The finished jobs that the model can use, on a cluster of the right size.
fn past(args: &Args, model: &Model, context: &mut Context) -> Result<Trace> {
    let mut cluster = args.cluster.clone();
    if cluster.capacity.is_none() && cluster.quotas.is_none() {
        cluster.capacity = Some(live::capacity(cluster.tokens)?);
    }
    let source = match &args.history {
        Some(path) => Some(Source::open(path)?),
        None if model.steering.history.is_none() => None,
        None => live::history(args.since)
            .map_err(|error| {
                context.warn([format!(
                    "{error}. Run times are estimated from what the model remembers; --history gives it more"
                )])
            })
            .ok(),
    };
    if let Some(source) = source {
        let (loaded, _) = load_trace(&Table::open(&source, &args.table)?, &cluster, &args.table, &[])?;
        context.account(&loaded.read);
        return Ok(loaded.trace);
    }
    let mut trace = Trace::default();
    if let Some(path) = &cluster.quotas {
        trace.catalog.aus = read_quotas(&Source::open(path)?, &args.table.for_companion())?;
    }
    trace.catalog.capacity =
        cluster.capacity.unwrap_or(trace.catalog.aus.root_quota()).clamp(1, crate::limits::TOKENS.into()) as u32;
    Ok(trace)
}

fn cycle(args: &Args, model: &Arc<Model>, journal: &mut Option<Journal>, mut context: Context) -> Result<()> {
    let (jobs, conf, journal) = look(args, journal)?;
    let lever = if args.nice { Lever::Nice } else { Lever::SiteFactor };
    let objections = objections(model, &conf, lever == Lever::SiteFactor);
    if args.apply && !args.force && !objections.is_empty() {
        return Err(Error::Unsuitable(format!(
            "refusing to apply: {}. Pass --force to apply all the same",
            objections.join("; ")
        )));
    }
    context.warn(objections);
    let (map, weights) = (model.steering.site.as_ref(), &conf.site.weights);
    context.warn(map.filter(|map| map.tuned_for != *weights).map(|map| {
        format!("the model was tuned for the weights {}, and the cluster has {weights}; tune it again", map.tuned_for)
    }));
    let term = SiteTerm {
        model: model.clone(),
        range: args.range.unwrap_or(map.map_or(weights.site_range(), |map| map.range)),
        refresh: 0,
    };
    let importance = ImportanceMap::parse(&args.cluster.importance, &[])?;
    let (advice, outside) = rate(&term, &jobs, past(args, model, &mut context)?, &importance, live::now())?;
    let proposals = steer::propose(&jobs, advice, lever, journal);
    let flattened = proposals
        .iter()
        .filter(|proposal| lever == Lever::Nice && proposal.proposed_priority == 1 && proposal.proposed > Some(0))
        .count();
    context.warn((flattened > 1).then(|| {
        format!(
            "Nice would push {flattened} jobs to Slurm's lowest priority, where they go by submission; lower --range"
        )
    }));
    let tally = args.apply.then(|| steer::apply(&jobs, &proposals, lever, args.max_updates, journal)).transpose()?;

    let running = jobs.iter().filter(|job| job.is_running).count();
    let mut document = Document::default();
    document.text(format!(
        "{} jobs are pending and {} running; {} more are held or not yet eligible, and are left alone. {lever:?} runs from 0 to {}.",
        count(proposals.len()),
        count(running),
        count(jobs.len() - running - proposals.len()),
        term.range
    ));
    document.table(table(&proposals[..proposals.len().min(args.top)], lever));
    (outside.inputs > 0).then(|| document.text(outside.sentence()));
    document.text(match tally {
        None => "This was a dry run, and nothing was changed. --apply writes these values.".into(),
        Some(tally) => format!(
            "Updated {} jobs; {} had ended, {} wait for the next cycle, and {} are left as someone else set them. `ares advise --undo` restores them from {}.",
            tally.sent, tally.ended, tally.postponed, tally.not_ours, journal.path.display()
        ),
    });
    let json = json!({"lever": lever, "range": term.range, "applied": args.apply, "updates": tally, "jobs": proposals, "outside_training_range": outside});
    context.finish(&document, json)
}

fn table(proposals: &[Proposal], lever: Lever) -> report::Table {
    let row = |proposal: &Proposal| {
        let value = match (proposal.current, proposal.proposed) {
            (Some(current), Some(proposed)) if current != proposed => format!("{current} -> {proposed}"),
            (current, _) => current.map_or("-".into(), |current| current.to_string()),
        };
        let Proposal { proposed_rank, slurm_rank, id, user, tokens, advice, name, .. } = proposal;
        let score = if advice.is_overdue { "overdue".into() } else { figure(advice.score) };
        [
            proposed_rank.to_string(),
            slurm_rank.to_string(),
            id.clone(),
            user.clone(),
            tokens.to_string(),
            spoken_minutes(advice.waited_min),
            score,
            value,
            name.chars().take(30).collect(),
        ]
    };
    report::Table::new([
        "Proposed",
        "Slurm's",
        "Job",
        "User",
        "Tokens",
        "Waited",
        "Score",
        &format!("{lever:?}"),
        "Name",
    ])
    .with_rows(proposals.iter().map(row))
}
