//! `ares tune`

use std::cell::Cell;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use serde_json::json;

use super::console;
use super::context::{Context, ReportOptions};
use crate::error::{Error, Result};
use crate::model::{Guard, Model, Rule};
use crate::policy::Policy;
use crate::replay::setup::ReplayOptions;
use crate::report::pages;
use crate::tune::{Fixed, Progress, Step, TuneOptions, tune};
use crate::workload::time::Span;

const CLASSICAL: [&str; 7] = ["fcfs", "quota", "sjf", "saf", "wfp3", "f1", "priority"];

#[derive(clap::Args)]
pub struct Args {
    /// The trace to learn from
    trace: PathBuf,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    search: TuneOptions,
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

pub fn run(mut args: Args, mut context: Context) -> Result<()> {
    args.search.check()?;
    let output = context.destination(&args.output)?;
    context.plan_report(&args.report)?;
    // Here these two describe the model to be learned, and must not change the baseline.
    let (guard, estimates) = (args.replay.policy.guard.take(), args.replay.policy.estimates.take());
    let guard = guard
        .map(|text| if text == "off" { Ok(None) } else { text.parse().map(|Span(wait)| Some(Guard::fixed(wait))) });
    let fixed = Fixed {
        rule: args.search.rule.as_deref().map(|path| Rule::read(&context.open(path)?)).transpose()?,
        guard: guard.transpose().map_err(|problem| Error::Usage(format!("--guard: {problem}")))?,
        declared_estimates: match estimates.as_deref() {
            None | Some("history") => false,
            Some("declared") => true,
            Some(other) => return Err(Error::unknown("source of estimates", other, ["declared", "history"])),
        },
        as_site_term: args.replay.policy.slurm_conf.is_some(),
    };
    let own: Vec<Policy> =
        fixed.rule.iter().map(|rule| Policy::of_model("", Model::of_rule(rule.clone()).into())).collect();
    let (source, mut reader) = (context.open(&args.trace)?, args.replay.policy_reader(Path::new(""))?);
    let (setup, policies) = context.load(&source, &args.replay, &mut reader, args.search.baseline.as_slice(), &own)?;
    let baseline = &policies[0];
    let admission = setup.replay(baseline).admission();
    let rival = |order: &&str| {
        Ok(Policy { admission: Some(admission), ..reader.read(&format!("{order}+{}", admission.name()))? })
    };
    let rivals = CLASSICAL.iter().map(rival).collect::<Result<Vec<_>>>()?;
    let tuning = tune(
        &setup,
        baseline,
        &rivals,
        fixed,
        &args.search,
        context.seed(),
        &Bar(console::progress_bar(100), Cell::new(0)),
    )?;

    context.stage(output.staged_with(&tuning.model.to_bytes()?)?);
    let is_usual = admission == setup.rules.admission || tuning.model.steering.site.is_some();
    context.warn((!is_usual).then(|| {
        format!("the model is tuned for {0} admission; replay it as {1}+{0}", admission.name(), args.output.display())
    }));
    context.warn(tuning.verdict.mock_warning.clone());
    let json = json!({
        "read": setup.read, "baseline": baseline.name, "rule": pages::tune::rule_json(&tuning.model),
        "recommended": tuning.verdict.recommended, "shortfalls": tuning.verdict.shortfalls,
        "unseen": tuning.verdict.unseen, "training": tuning.verdict.training, "search": tuning.steps,
    });
    let document = pages::tune::document(&setup, &tuning, context.has_page());
    context.finish(&document, json)
}
