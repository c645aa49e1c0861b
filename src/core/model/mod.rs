//! A `Model` scores waiting jobs, and a lower score is more urgent. It consists of a scorer (trees,
//! a rule or a linear score), settings for the rest of the policy, and a record of how it was made.
//!
//! - `rule` and `formula` implement scores that are written as formulas. `linear` is the score that
//!   `tune` learns.
//! - `link` and `wait_steps` support trees, which are fitted in `core::learn` or imported.
//! - `guard` decides which jobs are overdue, and `priority` combines that with the score.
//! - `steering` holds the settings.

pub mod formula;
mod guard;
mod linear;
mod link;
pub mod priority;
mod rule;
mod steering;
mod wait_steps;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

pub use self::guard::{Guard, Load, Overdue};
pub use self::linear::{Course, LinearScore, Term};
pub use self::link::Link;
pub use self::priority::{GivenLoad, Rating};
pub use self::rule::{Reading, Rule, RuleFile, VARIABLES, Variable};
pub use self::steering::{
    Conditions, PlanSettings, Reserve, SchedulerSettings, SiteMap, SlurmWeights, Steering,
    VictimWeights,
};
pub use self::wait_steps::WaitSteps;
use crate::core::features::{
    Extra, Feature, Input, Needs, Origin, RangeCount, RefusedGaps, Schema,
};
use crate::core::learn::validate::Scores;
use crate::core::learn::{Ensemble, ValidEnsembleParams};
use crate::core::limits;
use crate::core::stats::Interval;
use crate::core::workload::time::{HOUR, Millis, Span, seconds};

/// The ids of the jobs that `ares generate` makes start with this prefix, so that a model can
/// record that it was trained on synthetic data.
pub const SYNTHETIC_PREFIX: &str = "synthetic-";

#[derive(Debug, Clone)]
pub struct Model {
    pub scorer: Scorer,
    pub steering: Steering,
    /// This is `None` for a rule file, which was not trained.
    pub provenance: Option<Provenance>,
}

#[derive(Debug, Clone)]
pub enum Scorer {
    Trees(Box<Trees>),
    Rule(Box<Rule>),
    Linear(LinearScore),
}

#[derive(Debug, Clone)]
pub struct Trees {
    pub schema: Schema,
    /// This is `None` for imported trees.
    pub params: Option<ValidEnsembleParams>,
    pub ensemble: Ensemble,
    pub link: Option<Link>,
    pub aging: Option<Aging>,
}

impl Trees {
    /// Wraps trees that another library has fitted.
    pub fn imported(schema: Schema, ensemble: Ensemble, link: Option<Link>) -> Self {
        Self {
            schema,
            params: None,
            ensemble,
            link,
            aging: None,
        }
    }

    #[inline]
    fn linked(&self, sum: f64) -> f64 {
        self.link.map_or(sum, |link| link.apply(sum))
    }
}

/// The score of trees is flat beyond the longest wait that they were trained on. Aging makes the
/// score keep falling after that point.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Aging {
    pub after: Span,
    pub points_per_hour: f64,
}

/// Identifies an input file, so that a run can be repeated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub file: String,
    pub sha256: String,
}

/// Records how a model was made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub ares_version: String,
    pub seed: u64,
    pub trained_on: Fingerprint,
    pub rows: usize,
    pub synthetic: bool,
    pub cv: Option<Scores>,
    /// The trace on which the model was tuned, if its scores were trained on other data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuned_on: Option<Fingerprint>,
    /// For a tuned model, the period of the submissions that it learned from, as offsets in its
    /// trace.
    pub window_ms: Option<(Millis, Millis)>,
    /// The last of those jobs, identified by
    /// [`Trace::landmark`](crate::core::workload::Trace::landmark).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_job: Option<(Millis, Millis)>,
    /// For a tuned model, the policy that it was tuned against.
    pub baseline: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promise: Option<Promise>,
}

/// How a tuned model performed in the simulator.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    /// Both waits cover the training jobs and the held-out jobs. The longest excludes downtime.
    pub mean_wait_min: f64,
    pub longest_wait_min: f64,
    /// The reasons to keep the baseline. This is empty if the advice was to adopt the model.
    pub shortfalls: Vec<String>,
}

impl Provenance {
    pub fn new(trained_on: Fingerprint, rows: usize, synthetic: bool, seed: u64) -> Self {
        Self {
            ares_version: env!("CARGO_PKG_VERSION").into(),
            seed,
            trained_on,
            rows,
            synthetic,
            cv: None,
            tuned_on: None,
            window_ms: None,
            last_job: None,
            baseline: None,
            promise: None,
        }
    }
}

/// Predictions that are split into a common start value and one part for each feature. The start
/// and a row's parts add up to that row's prediction.
pub struct Contributions {
    pub start: f64,
    pub names: Vec<String>,
    pub parts: Vec<Vec<f64>>,
}

fn rows(inputs: &Array2<f64>) -> impl Iterator<Item = &[f64]> {
    inputs.rows().into_iter().filter_map(|row| row.to_slice())
}

impl Model {
    pub fn of_rule(rule: Rule) -> Self {
        Self {
            scorer: Scorer::Rule(Box::new(rule)),
            steering: Steering::default(),
            provenance: None,
        }
    }

    /// Returns a warning for a caller that uses only the scores, if they do not represent the
    /// model.
    pub fn warning_about_scores(&self) -> Option<String> {
        let note = "the model is a plan, which only a replay or a service carries out; these \
                    scores just rank jobs by area";
        self.steering.plan.map(|_| note.into())
    }

    pub fn promise(&self) -> Option<&Promise> {
        self.provenance.as_ref()?.promise.as_ref()
    }

    /// Returns a warning if `tune` advised against deploying the model.
    pub fn objection(&self) -> Option<String> {
        let reasons = Some(&self.promise()?.shortfalls).filter(|reasons| !reasons.is_empty())?;
        Some(format!(
            "`ares tune` advised against this model, since {}",
            reasons.join(", and ")
        ))
    }

    /// Whether `tune` made this model, and so has judged it against a baseline.
    pub fn is_tuned(&self) -> bool {
        self.provenance
            .as_ref()
            .is_some_and(|provenance| provenance.baseline.is_some())
    }

    pub fn is_imported(&self) -> bool {
        matches!(&self.scorer, Scorer::Trees(trees) if trees.schema.is_foreign())
    }

    /// Returns the trees if Ares trained them, in which case their training range is known.
    pub fn trained_trees(&self) -> Option<&Trees> {
        if let Scorer::Trees(trees) = &self.scorer {
            trees.params.is_some().then_some(trees)
        } else {
            None
        }
    }

    pub fn extras(&self) -> &[Extra] {
        match &self.scorer {
            Scorer::Trees(trees) => &trees.schema.extras,
            Scorer::Rule(rule) => rule.extras(),
            Scorer::Linear(_) => &[],
        }
    }

    pub fn reads(&self, input: Input) -> bool {
        match &self.scorer {
            Scorer::Trees(trees) => trees
                .schema
                .features
                .iter()
                .any(|feature| feature.reads(input)),
            Scorer::Rule(rule) => rule.reads(input),
            Scorer::Linear(score) => score.reads(input),
        }
    }

    /// Returns the inputs that must not be missing when the model scores a job.
    pub fn refused_gaps(&self) -> RefusedGaps {
        let Scorer::Trees(trees) = &self.scorer else {
            return RefusedGaps::default();
        };
        let features = trees
            .schema
            .features
            .iter()
            .filter(|feature| feature.refuses_gaps);
        RefusedGaps(
            features
                .map(|feature| (feature.origin.position(), feature.name.clone()))
                .collect(),
        )
    }

    /// Returns what a table of jobs must provide for this model to score it.
    pub fn needs(&self, labels: bool) -> Needs {
        let guard = self.steering.guard;
        let inputs = Input::STANDARD
            .into_iter()
            .chain([Input::Submit])
            .filter(|&input| {
                self.reads(input)
                    || (input == Input::Remaining && self.reads(Input::Estimate))
                    || (input == Input::Waiting && guard.is_some())
                    || (input == Input::Tokens && guard.is_some_and(|guard| guard.reads_capacity()))
            });
        let takes_minutes = |input: Input| {
            let input = if input == Input::Estimate {
                Input::Remaining
            } else {
                input
            };
            let is_in_minutes = |feature: &Feature| match feature.origin {
                Origin::Raw(source, unit) => source == input && unit.get() == 60,
                _ => false,
            };
            match &self.scorer {
                Scorer::Trees(trees) => trees.schema.features.iter().any(is_in_minutes),
                _ => false,
            }
        };
        let in_minutes = VARIABLES
            .iter()
            .filter(|&&(_, input, reading)| reading == Reading::Minutes && takes_minutes(input));
        Needs {
            inputs: inputs.collect(),
            extras: self.extras().to_vec(),
            labels,
            keeps_gaps: self.is_imported(),
            no_gaps: self.refused_gaps(),
            capacity: guard
                .filter(Guard::reads_capacity)
                .map(|_| self.usual_load().capacity),
            backlog: guard
                .filter(Guard::reads_backlog)
                .map(|_| self.usual_load().peak_backlog.0),
            in_minutes: in_minutes.map(|&(name, input, _)| (name, input)).collect(),
        }
    }

    /// Returns the score of one job, before any guard is applied. A lower score is more urgent.
    #[inline]
    pub fn score(&self, inputs: &[f64]) -> f64 {
        self.score_before_aging(inputs) + self.aged(inputs)
    }

    /// Returns the amount that aging adds to a job's score.
    #[inline]
    fn aged(&self, inputs: &[f64]) -> f64 {
        self.aging().map_or(0.0, |aging| {
            let aged_for = (Input::Waiting.of(inputs) - seconds(aging.after.0)).max(0.0);
            -aging.points_per_hour * aged_for / seconds(HOUR)
        })
    }

    pub fn aging(&self) -> Option<Aging> {
        if let Scorer::Trees(trees) = &self.scorer {
            trees.aging
        } else {
            None
        }
    }

    #[inline]
    pub fn score_before_aging(&self, inputs: &[f64]) -> f64 {
        match &self.scorer {
            Scorer::Trees(trees) => {
                let mut columns = [0.0; limits::MODEL_COLUMNS];
                trees.schema.encode(inputs, &mut columns);
                trees.linked(trees.ensemble.predict_row(&columns[..trees.schema.width()]))
            }
            Scorer::Rule(rule) => rule.score(inputs),
            Scorer::Linear(score) => score.score(inputs),
        }
    }

    /// If the model has trained trees, counts this row and whether it lies outside their training
    /// range.
    #[inline]
    pub fn count_row(&self, inputs: &[f64], outside: &mut RangeCount) {
        if let Some(trees) = self.trained_trees() {
            outside.add(&trees.schema, inputs, trees.aging.is_some());
        }
    }

    /// Calls [`Self::count_row`], and returns [`Self::score`].
    #[inline]
    pub fn score_counting(&self, inputs: &[f64], outside: &mut RangeCount) -> f64 {
        self.count_row(inputs, outside);
        self.score(inputs)
    }

    /// Returns the waits at which the score before aging can change, or `None` if it can change at
    /// any wait.
    pub fn wait_steps(&self) -> Option<WaitSteps> {
        match &self.scorer {
            Scorer::Trees(trees) => WaitSteps::of(trees),
            _ => (!self.reads(Input::Waiting)).then(WaitSteps::default),
        }
    }

    /// Whether [`Self::lower_bound`] can give a finite bound for this model.
    pub fn has_lower_bound(&self) -> bool {
        !matches!(self.scorer, Scorer::Trees(_)) && self.extras().is_empty()
    }

    /// Returns a lower bound on the score of any job whose inputs lie in this interval. X and Y
    /// must be the same at both ends.
    pub fn lower_bound(&self, inputs: &Interval<[f64; Input::COUNT]>) -> f64 {
        match &self.scorer {
            Scorer::Linear(score) => score.lower_bound(&inputs.least, &inputs.most),
            _ => self
                .bounds_of_rule(inputs)
                .map_or(f64::NEG_INFINITY, |bounds| bounds.least),
        }
    }

    /// Returns the corresponding upper bound. It is infinite unless the scorer is a rule.
    pub fn upper_bound(&self, inputs: &Interval<[f64; Input::COUNT]>) -> f64 {
        self.bounds_of_rule(inputs)
            .map_or(f64::INFINITY, |bounds| bounds.most)
    }

    fn bounds_of_rule(&self, inputs: &Interval<[f64; Input::COUNT]>) -> Option<Interval<f64>> {
        match &self.scorer {
            Scorer::Rule(rule) if self.has_lower_bound() => {
                rule.bounds(&inputs.least, &inputs.most)
            }
            _ => None,
        }
    }

    /// Gives the same results as [`Self::score`] on each row, but is faster.
    pub fn score_all(&self, inputs: &Array2<f64>) -> Vec<f64> {
        match &self.scorer {
            Scorer::Trees(trees) => {
                let of_trees = trees
                    .ensemble
                    .predict_with(trees.schema.encode_all(inputs).view(), usize::MAX);
                of_trees
                    .into_iter()
                    .zip(rows(inputs))
                    .map(|(sum, row)| trees.linked(sum) + self.aged(row))
                    .collect()
            }
            _ => rows(inputs).map(|row| self.score(row)).collect(),
        }
    }

    /// Counts the rows outside the training range. Returns `None` for a formula or imported trees,
    /// which have no such range.
    pub fn outside_range(&self, inputs: &Array2<f64>) -> Option<RangeCount> {
        let (trees, mut count) = (self.trained_trees()?, RangeCount::default());
        rows(inputs).for_each(|row| count.add(&trees.schema, row, trees.aging.is_some()));
        Some(count)
    }

    pub fn contributions(&self, inputs: &Array2<f64>) -> Contributions {
        match &self.scorer {
            Scorer::Trees(trees) => {
                let (start, by_column) = trees
                    .ensemble
                    .contributions(trees.schema.encode_all(inputs).view());
                let owners = trees.schema.owners();
                let waiting = trees
                    .schema
                    .features
                    .iter()
                    .position(|feature| feature.reads(Input::Waiting));
                let by_feature = |(mut columns, row): (Vec<f64>, &[f64])| {
                    if let Some(link) = trees.link {
                        link.rescale(start, &mut columns);
                    }
                    let mut parts = vec![0.0; trees.schema.features.len()];
                    if let Some(feature) = waiting {
                        parts[feature] += self.aged(row);
                    }
                    for (&feature, part) in owners.iter().zip(columns) {
                        parts[feature] += part;
                    }
                    parts
                };
                let names = trees
                    .schema
                    .features
                    .iter()
                    .map(|feature| feature.name.clone())
                    .collect();
                Contributions {
                    start: trees.linked(start),
                    names,
                    parts: by_column
                        .into_iter()
                        .zip(rows(inputs))
                        .map(by_feature)
                        .collect(),
                }
            }
            Scorer::Rule(rule) => rule.contributions(&rows(inputs).collect::<Vec<_>>()),
            Scorer::Linear(score) => Contributions {
                start: 0.0,
                names: score
                    .terms
                    .iter()
                    .map(|(term, _)| term.name().into())
                    .collect(),
                parts: rows(inputs)
                    .map(|row| {
                        score
                            .terms
                            .iter()
                            .map(|(term, weight)| weight * term.value(row))
                            .collect()
                    })
                    .collect(),
            },
        }
    }

    /// Returns the scoring function as text, unless it consists of trees.
    pub fn formula(&self) -> Option<String> {
        match &self.scorer {
            Scorer::Trees(_) => None,
            Scorer::Rule(rule) => Some(rule.to_string()),
            Scorer::Linear(score) => Some(score.to_string()),
        }
    }
}
