//! Learning a priority from replays alone.

mod objective;
mod scenarios;
mod search;
mod space;
mod verdict;

use std::path::PathBuf;
use std::sync::Arc;

use self::objective::Objective;
use self::scenarios::Scenarios;
pub use self::search::{Progress, Step};
use self::space::Space;
pub use self::verdict::{Ratios, Trial, Verdict};
use crate::error::{Error, Result};
use crate::estimate::{Classes, History, Memory};
use crate::model::{Guard, Model, Provenance, Rule};
use crate::policy::{OrderKind, Policy};
use crate::replay::setup::Setup;
use crate::workload::time::Span;
use crate::workload::{Window, Workload};

const FEWEST_JOBS: usize = 20;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Search")]
pub struct TuneOptions {
    /// The policy to beat, whose admission rule is used throughout [default: quota, fcfs+easy, or multifactor with --slurm-conf]
    #[arg(long, value_name = "POLICY")]
    pub baseline: Option<String>,
    /// Tune the constants of this rule file, in place of the built-in score
    #[arg(long, value_name = "FILE")]
    pub rule: Option<PathBuf>,
    /// The most candidates to try [default: by the size of the trace]
    #[arg(long, value_name = "N", alias = "evals", value_parser = clap::value_parser!(u32).range(1..))]
    pub evaluations: Option<u32>,
    /// The longest time to search; the result then depends on the machine
    #[arg(long, value_name = "DURATION", alias = "budget")]
    pub time: Option<Span>,
    /// The last part of the window, in percent of its jobs, on which the result is judged and not trained
    #[arg(long, value_name = "PERCENT", default_value = "20", alias = "holdout", value_parser = percent)]
    pub holdback: f64,
    /// What to lower, with weights: delay, slowdown, important, p99, max
    #[arg(long, value_name = "NAME=WEIGHT,...", default_value = "delay=1,slowdown=1,important=0.5")]
    pub objective: String,
    /// The most that the longest delay may be, as a ratio to the baseline's
    #[arg(long, value_name = "RATIO", default_value = "1")]
    pub max_delay_ratio: f64,
    /// The most that the mean delay of important jobs may be, as a ratio to the baseline's
    #[arg(long, value_name = "RATIO", default_value = "1")]
    pub important_ratio: f64,
    /// With --slurm-conf: the bound of the site factor [default: the sum of the other weights]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=2_147_483_645))]
    pub site_range: Option<u32>,
}

fn percent(text: &str) -> Result<f64, String> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|percent| (0.0..=90.0).contains(percent))
        .ok_or("expected a percentage from 0 to 90".into())
}

impl TuneOptions {
    pub fn check(&self) -> Result<()> {
        Objective::new(self).map(drop)
    }
}

/// What the user has fixed, and the search must leave alone.
#[derive(Debug, Clone, Default)]
pub struct Fixed {
    pub rule: Option<Rule>,
    /// `Some(None)` for no guard at all.
    pub guard: Option<Option<Guard>>,
    pub declared_estimates: bool,
    /// Whether to search what Slurm can do: the baseline's multifactor sum plus a site term.
    pub as_site_term: bool,
}

pub struct Tuning {
    pub model: Model,
    pub steps: Vec<Step>,
    pub verdict: Verdict,
}

/// `rivals` are the classical orders that the result is also set against.
pub fn tune(
    setup: &Setup,
    baseline: &Policy,
    rivals: &[Policy],
    fixed: Fixed,
    options: &TuneOptions,
    seed: u64,
    progress: &dyn Progress,
) -> Result<Tuning> {
    let (trace, counted) = (&setup.trace, setup.window.counted.clone());
    let split = counted.end - (counted.len() as f64 * options.holdback / 100.0) as usize;
    if split - counted.start < FEWEST_JOBS {
        return Err(Error::Unsuitable(format!(
            "too few jobs to tune on: {} are left for training, and it takes {FEWEST_JOBS}",
            split - counted.start
        )));
    }
    if matches!(baseline.order, OrderKind::Recorded) {
        return Err(Error::Usage(
            "--baseline must be a policy that can be replayed at other loads, which `recorded` is not".into(),
        ));
    }
    let training = trace.workload(&Window { warm_from: setup.window.warm_from, counted: counted.start..split });
    let held_back = trace.workload(&Window { warm_from: split, counted: split..counted.end });
    let objective = Objective::new(options)?;
    let scenarios = Scenarios::new(&training, baseline, setup.rules)?;
    let space = Space::new(&training, baseline, setup.rules, fixed, options.site_range, scenarios.longest_delay)?;
    let (point, steps) = search::run(&space, &scenarios, &objective, options, seed, progress)?;

    let mut model = space.model(&point);
    let with_memory = |mut model: Model, seen: &Workload| {
        model.steering.history = model.steering.history.map(|_| memory_of(seen));
        model
    };
    let [from_scratch, trained] =
        [model.clone(), with_memory(model.clone(), &training)].map(|model| space.policy(Arc::new(model)));
    let judge = |workload, tuned| Trial::run(workload, setup.rules, baseline, tuned, rivals);
    let unseen = (!held_back.requests.is_empty()).then(|| judge(held_back, &trained)).transpose()?;
    let verdict = Verdict::new(judge(training, &from_scratch)?, unseen, options, &setup.workload());

    // The rule stays as it was judged; only the run times of the held-back jobs are added to what it remembers.
    let whole = setup.workload();
    model = with_memory(model, &whole);
    model.provenance = Some(Provenance {
        window_ms: Some((whole.origin(), whole.origin() + whole.span())),
        baseline: Some(baseline.name.clone()),
        ..Provenance::new(setup.sources[0].fingerprint()?, split - counted.start, trace.ids.get(0), seed)
    });
    Ok(Tuning { model, steps, verdict })
}

/// What a history has learned once every job of the workload is over.
fn memory_of(workload: &Workload) -> Memory {
    let classes = Classes::new(workload.catalog, workload.requests);
    let mut history = History::new(&classes, &Memory::default());
    history.learn_from(workload, 0..workload.requests.len());
    history.memory()
}
