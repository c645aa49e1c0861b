//! Learns a priority from replays alone, with no labels from the user. `Tuner::tune` is the entry
//! point for `ares tune`.
//!
//! A tuning goes through these steps:
//!
//! 1. `prepare` checks the `settings` and reads the inputs, and `holdback` sets the latest jobs
//!    aside.
//! 2. `search` looks for the best point in a `space` of models. It replays each candidate in
//!    several `scenarios`, and `objective` turns the metrics into a loss, with the help of `longest`.
//! 3. `finalists` picks the winner among the search's result, its variants under other `guards`,
//!    and some untrained policies. The finalists can also come from `forest` or `around`.
//! 4. `trial` replays the winner on the held-back jobs, `windows` splits up those results, and
//!    `assessment` gives the advice.
//!
//! `weights` is a separate search, which proposes settings for `slurm.conf` instead of a model.

mod around;
mod assessment;
mod finalists;
mod forest;
mod guards;
mod holdback;
mod longest;
mod objective;
mod prepare;
mod scenarios;
mod search;
mod settings;
mod space;
mod trial;
mod weights;
mod windows;

use std::sync::Arc;

pub use self::assessment::Assessment;
pub use self::finalists::Standing;
use self::finalists::{Finalist, LEAST_AREA, TRAINING_WINDOWS};
pub use self::forest::Labelled;
use self::guards::Guards;
use self::holdback::Split;
use self::objective::Objective;
use self::scenarios::Scenarios;
use self::search::Budget;
pub use self::search::{Progress, Step};
pub use self::settings::{Form, SearchSettings, Target, TuneSettings};
use self::space::{Fixed, Space};
pub use self::trial::{Ratios, Trial};
pub use self::weights::{AccountUse, Proposal};
use self::windows::Windows;
use crate::core::error::{Error, Result};
use crate::core::estimate::{Memory, RunTimes};
use crate::core::message::Message;
use crate::core::model::{Conditions, Load, Model, Provenance, Scorer};
use crate::core::policy::{Admission, Policy};
use crate::core::replay::{Opening, Replay};
use crate::core::workload::time::{Span, round_millis};

use crate::core::workload::{Window, Workload};
use crate::edges::table::Source;

use crate::studies::batches::Batches;
use crate::studies::replay::Replays;

use crate::studies::verdict::Objection;

/// The held-back jobs are cut into at most this many windows.
const UNSEEN_WINDOWS: usize = 2;
/// Finalists are replayed on at most this many of the latest training jobs. The limit for trees is
/// lower, because they take far longer per job.
const MOST_JOBS_IN_FINAL: usize = 250_000;
const MOST_JOBS_FOR_TREES: usize = 16_000;
const FEWEST_JOBS: usize = 20;

const CLASSICAL: [&str; 7] = ["fcfs", "quota", "sjf", "saf", "wfp3", "f1", "priority"];

/// The result of a tuning.
pub struct Tuning {
    pub model: Model,
    pub steps: Vec<Step>,
    /// The standings of all the finalists. The first belongs to `model`.
    pub finalists: Vec<Standing>,
    /// The training samples, if the model is a forest that was grown here.
    pub labelled: Option<Labelled>,
    pub assessment: Assessment,
    /// Where the model can run, if it is recommended.
    pub target: Target,
    /// Set if the model was tuned for an admission rule other than the trace's default, and must be
    /// replayed with that rule.
    unusual_admission: Option<Admission>,
}

impl Tuning {
    /// `name` is what the model will be called as a policy.
    pub fn warnings(&self, name: &str) -> Vec<Message> {
        let rule = self.unusual_admission.map(|rule| match rule {
            Admission::Hold { backfills: true } => "hold:backfill=yes",
            rule => rule.name(),
        });
        let unusual = rule.map(|rule| {
            format!("the model is tuned for {rule} admission; replay it as {name}+{rule}")
        });
        unusual.into_iter().map(Message::from).collect()
    }
}

/// A trace and its baseline, ready to be tuned on.
pub struct Tuner {
    pub replays: Replays,
    /// Every file that was read apart from the trace.
    pub sources: Vec<Source>,
    /// The classical orders with which the result is also compared.
    rivals: Vec<Policy>,
    fixed: Fixed,
    /// The user's model, if the tuning must keep its scores.
    kept: Option<Arc<Model>>,
    /// The `slurm.conf`, if its settings are tuned instead of a model.
    conf: Option<Source>,
    search: SearchSettings,
    /// The mapping that gave the jobs their X. The model stores it for use on a live queue.
    importance: Vec<String>,
    seed: u64,
}

impl Tuner {
    pub fn makes_labels(&self) -> bool {
        self.fixed.is_for_forest
    }

    /// A key for everything that the replays' results depend on, apart from the files read.
    pub fn settings_key(&self, settings: &TuneSettings) -> String {
        format!(
            "{} {}",
            self.replays.setup.trace.complete_from,
            serde_json::json!(settings)
        )
    }

    fn split(&self, batches: &Batches) -> Result<Split> {
        let setup = &self.replays.setup;
        if self.replays.policies[0].is_recorded() {
            return Err(Error::setting(
                "%s must be a policy that can be replayed at other loads, which `recorded` is not",
                &["baseline"],
            ));
        }
        let split = Split::of(&self.replays, &self.search, batches)?;
        let trained_on = setup.trace.count_measured(split.training.counted.clone());
        if trained_on < FEWEST_JOBS {
            return Err(Error::Unsuitable(format!(
                "too few jobs to tune on: {trained_on} were submitted before the jobs that are held \
                 back for testing, and training needs at least {FEWEST_JOBS}"
            )));
        }
        Ok(split)
    }

    /// The window of the latest `most` training jobs, or of all of them if there are fewer.
    fn latest(&self, training: &Window, most: usize) -> Window {
        let (setup, counted) = (&self.replays.setup, &training.counted);
        if counted.len() <= most {
            return training.clone();
        }
        let [first, last] =
            [counted.end - most, counted.end - 1].map(|job| setup.trace.requests[job].submit);
        Window {
            cooldown: 0,
            ..setup.trace.window(first, last + 1, setup.warmup)
        }
    }

    /// Replays a result on the training jobs in `seen` and on the held-back jobs. `policies` has
    /// one policy for each of the two, because a model must not know the run times of the training
    /// jobs in advance when it is replayed on them.
    fn try_out(
        &self,
        split: &Split,
        seen: &Window,
        policies: [&Policy; 2],
        rivals: &[Policy],
    ) -> Result<(Trial, Option<Trial>, Windows)> {
        let trace = &self.replays.setup.trace;
        let held_back = trace.workload(&split.held_back);
        let has_unseen = !held_back.counted().is_empty();
        let training = Trial::run(
            &self.replays,
            seen,
            policies[0],
            rivals,
            (!has_unseen).then_some(&split.survey),
        )?;
        let run_unseen = || {
            Trial::run(
                &self.replays,
                &split.held_back,
                policies[1],
                rivals,
                Some(&split.survey),
            )
        };
        let unseen = has_unseen.then(run_unseen).transpose()?;
        let mut windows = Windows::default();
        windows.add(
            &trace.workload(seen),
            training.schedules(),
            TRAINING_WINDOWS,
            false,
        );
        if let Some(trial) = &unseen {
            windows.add(&held_back, trial.schedules(), UNSEEN_WINDOWS, true);
        }
        Ok((training, unseen, windows))
    }

    /// Returns the finalists, the steps of the search that led to them, and a forest's training
    /// samples.
    fn finalists(
        &self,
        training: &Replay,
        space: &Space,
        scenarios: &Scenarios,
        progress: &dyn Progress,
        batches: &Batches,
    ) -> Result<(Vec<Finalist>, Vec<Step>, Option<Labelled>)> {
        let Self {
            fixed,
            search: settings,
            seed,
            ..
        } = self;
        let guarded = |name: &str, model: &Model| {
            // Only a tuned score is known to favour important jobs and those with an SLA.
            let is_untuned = self.kept.is_some() || name == LEAST_AREA;
            let guards = match (fixed.guard, fixed.target == Target::Slurm) {
                (Some(_), _) => None,
                // `advise` keeps no state between runs, so the guard cannot follow the backlog.
                (None, true) => Some(Guards::fixed(scenarios)),
                (None, false) => Some(Guards::following(
                    training,
                    scenarios,
                    model.steering.history.is_some(),
                )?),
            };
            Ok::<_, Error>(finalists::with_guards(
                name,
                model,
                guards.as_ref(),
                is_untuned && space.has_urgent_jobs(),
            ))
        };
        if let Some(kept) = &self.kept {
            let mut all = Vec::new();
            for (name, model) in around::variants(kept, training, space, fixed, *seed)? {
                all.extend(guarded(name, &model)?);
            }
            // The user's model must be protected by a guard, unless the user has turned the guard
            // off.
            all.retain(|finalist| fixed.guard.is_some() || finalist.model.steering.guard.is_some());
            return Ok((all, Vec::new(), None));
        }
        let has_rivals =
            matches!(settings.learner, None | Some(Form::Best)) && fixed.rule.is_none();
        let has_plans = has_rivals && space.plans_on_history();
        // Replaying `plan` is slow, so the search gives up half of its budget for it.
        let budget_share = if has_plans { 0.5 } else { 1.0 };
        let (point, steps) = search::run(
            space,
            scenarios,
            &Objective::new(settings)?,
            &Budget::new(settings, budget_share),
            *seed,
            progress,
            batches,
        )?;
        let model = space.model(&point);
        if let (true, Scorer::Linear(formula)) = (fixed.is_for_forest, &model.scorer) {
            let policy = space.policy(Arc::new(model.clone()));
            let teaching = Replay {
                policy: &policy,
                ..*training
            };
            let (forest, labelled) =
                forest::grow(&teaching, formula, scenarios.longest_delay, *seed)?;
            let model = Model {
                scorer: forest,
                ..model
            };
            return Ok((guarded("the forest", &model)?, steps, Some(labelled)));
        }
        let mut all = guarded("the formula", &model)?;
        all.extend(has_plans.then(|| finalists::plan(fixed, *seed)));
        if has_rivals && fixed.target != Target::Slurm {
            all.extend(finalists::classical(fixed)?);
        }
        if has_rivals && fixed.target != Target::Ares {
            let rule = finalists::least_area(&model, space)?;
            all.extend(guarded(LEAST_AREA, &rule)?);
            // A site factor is bounded, so Slurm's other factors can keep a job from starving.
            if fixed.target == Target::Slurm && fixed.has_conf && fixed.guard.is_none() {
                all.push(finalists::without_guard("the formula", &model));
                all.push(finalists::without_guard(LEAST_AREA, &rule));
            }
        }
        Ok((all, steps, None))
    }

    pub fn tune(&self, progress: &dyn Progress, batches: &Batches) -> Result<Tuning> {
        let Replays {
            setup, policies, ..
        } = &self.replays;
        let Self {
            rivals,
            fixed,
            search: settings,
            ..
        } = self;
        let (baseline, seed) = (&policies[0], self.seed);
        if self.conf.is_some() {
            return Err(Error::setting(
                "%s weights gives a slurm.conf and no model, and only `ares tune` writes that",
                &["learner"],
            ));
        }
        let split = self.split(batches)?;
        let training = setup.trace.workload(&split.training);
        let objective = Objective::new(settings)?;
        let scenarios = Scenarios::new(&split, baseline, setup)?;
        let space = Space::new(
            &training,
            baseline,
            setup.rules,
            Fixed {
                site_refresh: fixed
                    .site_refresh
                    .or_else(|| space::shorter_refresh(split.survey.mean_queueing(&training))),
                ..fixed.clone()
            },
            settings.site_range,
            scenarios.longest_delay,
        )?;
        let on_training = Replay::new(training, baseline, setup.rules);
        let training_opening = Opening::of(&on_training)?;
        let (finalists, steps, labelled) = self.finalists(
            &on_training.after(training_opening.as_ref()),
            &space,
            &scenarios,
            progress,
            batches,
        )?;

        let has_trees = matches!(finalists[0].model.scorer, Scorer::Trees(_));
        let latest = self.latest(
            &split.training,
            if has_trees {
                MOST_JOBS_FOR_TREES
            } else {
                MOST_JOBS_IN_FINAL
            },
        );
        let on_latest = Replay::new(setup.trace.workload(&latest), baseline, setup.rules);
        let opening = Opening::of(&on_latest)?;
        let mut standings = finalists::standings(
            &finalists,
            &on_latest.after(opening.as_ref()),
            &space,
            &scenarios,
            &objective,
            batches,
        )?;
        let contenders = finalists::contenders(&finalists, &standings);
        let field = Vec::from_iter(contenders.iter().map(|&at| standings[at].clone()));
        let winner = contenders[finalists::winner(&field, &objective)];
        let mut model = Model::clone(&finalists[winner].model);
        standings.swap(0, winner);
        standings[1..].sort_by(|a, b| a.loss.total_cmp(&b.loss));

        let from_scratch = space.policy(Arc::new(model.clone()));
        model.steering.history = model.steering.history.map(|_| memory_of(&training));
        let trained = space.policy(Arc::new(model.clone()));
        let (seen, unseen, windows) =
            self.try_out(&split, &latest, [&from_scratch, &trained], rivals)?;
        // The user's model may have been tuned before, on more of this trace than it is tuned on
        // now.
        let earlier = self
            .kept
            .as_ref()
            .map_or(Ok(None), |kept| setup.tuning_period(kept))?;
        let held_back = setup.trace.workload(&split.held_back);
        let saw_held_back_jobs = earlier.is_some_and(|period| held_back.overlaps(period));
        let objection = saw_held_back_jobs.then(Objection::to_training_jobs);
        let assessment = Assessment::new(seen, unseen, &split, windows, &objective, objection);
        let period = (training.origin(), training.origin() + training.span());
        let (from, until) = earlier.map_or(period, |(from, until)| {
            (from.min(period.0), until.max(period.1))
        });

        let on_training = on_training.after(training_opening.as_ref());
        model.steering.conditions = Some(conditions(&model, &trained, &on_training)?);
        model.steering.tokens = setup.tokens;
        model.steering.importance.clone_from(&self.importance);
        let tuned = Provenance {
            window_ms: Some((from, until)),
            last_job: Some(setup.trace.landmark(setup.trace.first_at(until + 1) - 1)),
            baseline: Some(baseline.name.clone()),
            promise: Some(assessment.promise()),
            ..Provenance::new(
                setup.sources[0].fingerprint()?,
                training.measured().count(),
                setup.is_synthetic,
                seed,
            )
        };
        model.provenance = Some(
            match self.kept.as_ref().and_then(|kept| kept.provenance.clone()) {
                Some(kept) => Provenance {
                    synthetic: kept.synthetic || tuned.synthetic,
                    tuned_on: Some(tuned.trained_on),
                    window_ms: tuned.window_ms,
                    last_job: tuned.last_job,
                    baseline: tuned.baseline,
                    promise: tuned.promise,
                    ..kept
                },
                None => tuned,
            },
        );
        let admission = self.replays.baseline().admission();
        let unusual_admission = (admission != setup.rules.admission
            && model.steering.site.is_none()
            && model.steering.plan.is_none())
        .then_some(admission);
        Ok(Tuning {
            model,
            steps,
            finalists: standings,
            labelled,
            assessment,
            target: match fixed.target {
                // If a service cannot schedule this cluster, only a model that can be exported is
                // recommended, so the user's next step is to export it.
                Target::Ares if on_training.under(&trained).unknown_to_a_service().is_some() => {
                    Target::Onnx
                }
                target => target,
            },
            unusual_admission,
        })
    }
}

/// Describes the cluster and the rules under which the model was tuned, where it ran as `policy`.
fn conditions(model: &Model, policy: &Policy, training: &Replay) -> Result<Conditions> {
    let (steering, rules) = (&model.steering, training.rules);
    let follows_backlog = steering.guard.is_some_and(|guard| guard.reads_backlog());
    let backlog = follows_backlog
        .then(|| guards::peak_backlog(training, steering.history.is_some()))
        .transpose()?;
    Ok(Conditions {
        load: Load {
            capacity: training.workload.catalog.capacity,
            peak_backlog: Span(round_millis(backlog.unwrap_or(0.0))),
        },
        round: Span(rules.round),
        yield_limit: rules.yield_limit,
        yield_cost: Span(rules.yield_cost),
        admission: rules.admission_of(policy).to_string(),
        default_admission: rules.admission.to_string(),
    })
}

/// What the run-time predictor has learned once every job of the workload has finished.
fn memory_of(workload: &Workload) -> Memory {
    let mut run_times = RunTimes::default();
    run_times.learn_from(workload);
    run_times.memory()
}
