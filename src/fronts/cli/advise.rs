//! `ares advise`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::console;
use super::context::Context;
use super::options::{ClusterOptions, TableOptions};
use crate::core::error::{Error, Result};
use crate::core::limits::SLURM_FACTOR;
use crate::core::model::Model;
use crate::core::workload::time::{SECOND, Span, spoken_minutes};
use crate::edges::slurm::journal::Lever;
use crate::fronts::report::numbers::{count, figure};
use crate::fronts::report::{self, Document};
use crate::studies::advise::steer::Proposal;
use crate::studies::advise::{AdviseSettings, Adviser, Cycle};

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
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(SLURM_FACTOR)))]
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
    cluster: ClusterOptions,
    #[command(flatten)]
    table: TableOptions,
}

impl Args {
    fn lever(&self) -> Lever {
        if self.nice { Lever::Nice } else { Lever::SiteFactor }
    }

    fn settings(&self) -> AdviseSettings {
        AdviseSettings {
            apply: self.apply,
            force: self.force,
            lever: self.lever(),
            range: self.range,
            max_updates: self.max_updates,
            journal: self.journal.clone(),
            history: self.history.clone(),
            since: self.since,
            cluster: self.cluster.settings(),
            table: self.table.settings(),
        }
    }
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
    let mut adviser = Adviser::new(args.settings());
    let Some(model) = model else {
        let (tally, journal) = adviser.undo()?;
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
        return context.finish(&document, json!({"updates": tally, "journal": journal}));
    };
    let Some(every) = args.every else { return cycle(args, &model, &mut adviser, context) };
    loop {
        match cycle(args, &model, &mut adviser, Context::new(context.json, context.given_seed)) {
            // A missing command will not mend itself; a controller that is down may.
            Err(Error::Slurm(problem)) => console::note(format!("warning: {problem}. Trying again in {every}.")),
            outcome => outcome?,
        }
        std::thread::sleep(Duration::from_millis(every.0 as u64));
    }
}

fn cycle(args: &Args, model: &Arc<Model>, adviser: &mut Adviser, mut context: Context) -> Result<()> {
    let Cycle { proposals, running, left_alone, range, outside_range: outside, tally, journal, read, warnings } =
        adviser.cycle(model)?;
    read.iter().for_each(|read| context.account(read));
    context.warn(warnings);
    let lever = args.lever();
    let mut document = Document::default();
    document.text(format!(
        "{} jobs are pending and {} running; {} more are held or not yet eligible, and are left alone. {lever:?} runs from 0 to {}.",
        count(proposals.len()),
        count(running),
        count(left_alone),
        range
    ));
    document.table(table(&proposals[..proposals.len().min(args.top)], lever));
    (outside.inputs > 0).then(|| document.text(outside.sentence()));
    document.text(match tally {
        None => "This was a dry run, and nothing was changed. --apply writes these values.".into(),
        Some(tally) => format!(
            "Updated {} jobs; {} had ended, {} wait for the next cycle, and {} are left as someone else set them. `ares advise --undo` restores them from {}.",
            tally.sent, tally.ended, tally.postponed, tally.not_ours, journal.display()
        ),
    });
    let json = json!({"lever": lever, "range": range, "applied": args.apply, "updates": tally, "jobs": proposals, "outside_training_range": outside});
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
