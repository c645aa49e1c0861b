//! `ares tune`

use std::cell::Cell;
use std::path::PathBuf;

use indicatif::ProgressBar;
use serde_json::json;

use super::console;
use super::context::{Context, ReportOptions};
use super::options::{ReplayOptions, SearchOptions};
use crate::core::error::Result;
use crate::fronts::report::pages;
use crate::studies::tune::{Progress, Step, TuneSettings, Tuner};

#[derive(clap::Args)]
pub struct Args {
    /// The trace or the site to learn from
    trace: PathBuf,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    search: SearchOptions,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    replay: ReplayOptions,
}

/// A bar on a terminal; elsewhere, a line for each fifth of the budget.
struct Bar(ProgressBar, Cell<u64>);

impl Progress for Bar {
    fn step(&self, step: &Step, done: f64) {
        let (percent, message) = (
            (done.min(1.0) * 100.0) as u64,
            format!("{} candidates, best objective {:.3}", step.evaluations, step.best_loss.exp()),
        );
        if self.0.is_hidden() && self.1.replace(percent / 20) < percent / 20 {
            console::note(format!("Searching: {percent}%, {message}"));
        }
        self.0.set_position(percent);
        self.0.set_message(message);
    }
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let output = context.model_destination(&args.output)?;
    context.plan_report(&args.report)?;
    let settings =
        TuneSettings { search: args.search.settings(), replay: args.replay.settings(), seed: context.given_seed };
    let tuner = Tuner::prepare(&args.trace, &settings)?;
    context.take_up(&tuner.replays, tuner.sources.clone())?;
    let tuning = tuner.tune(&Bar(console::progress_bar(100), Cell::new(0)))?;
    context.stage(output.staged_with(&tuning.model.to_bytes()?)?);
    context.warn(tuning.warnings(&args.output.display().to_string()));
    let (setup, baseline) = (&tuner.replays.setup, &tuner.replays.policies[0]);
    let assessment = &tuning.assessment;
    let mut json = json!({
        "read": setup.read, "baseline": baseline.name, "rule": pages::rule::json(&tuning.model),
        "recommended": assessment.recommended, "shortfalls": assessment.shortfalls,
        "unseen": assessment.unseen, "training": assessment.training, "search": tuning.steps,
        "fidelity": tuning.fidelity,
    });
    let judged = if assessment.unseen.is_some() { "unseen" } else { "training" };
    pages::verdict::add_reasons(&mut json[judged]["runs"], &assessment.judged().runs, setup.words);
    for key in ["verdict", "advice", "reason"] {
        json[key] = json[judged]["runs"][1][key].clone();
    }
    let document = pages::tune::document(setup, &tuning, &args.output.to_string_lossy(), context.has_page());
    context.finish(&document, json)
}
