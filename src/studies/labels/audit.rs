//! Checks that labels, or a model's priorities, move in the expected direction with each feature.
//! It varies one feature at a time, and reports the largest move the wrong way as a `Violation`.

use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;
use serde::Serialize;

use super::coverage::is_confounded;
use super::effects::{Curve, FEWEST_ROWS, grid, responses, sample};
use crate::core::error::{Error, Result};
use crate::core::features::{Direction, Feature, Input, Schema};
use crate::core::learn::validate::{Examples, shuffled};
use crate::core::learn::{EnsembleParams, ValidEnsembleParams};
use crate::core::model::{Model, Scorer};
use crate::edges::input::JobTable;

const PERCENTILES: [usize; 7] = [5, 20, 35, 50, 65, 80, 95];
/// The number of sampled jobs on which each feature is varied while the others are held fixed.
const HELD_JOBS: usize = 64;
/// A wrong-way move smaller than this share of the priorities' standard deviation is not reported.
const TOLERANCE: f64 = 0.05;
/// The tolerance for a local wrong-way move in a feature that goes the right way overall. It is
/// higher because such a move is more often an artefact of the fit.
const LOCAL_TOLERANCE: f64 = 0.25;
/// Labels are judged by fits on this many random halves of the rows, which must all agree.
const HALVES: u64 = 6;
const MOST_ROWS_IN_HALF: usize = 1500;
pub const FEWEST_LABELS: usize = 20;

#[derive(Debug, Clone, Serialize)]
pub struct Violation {
    pub feature: String,
    pub expected: Direction,
    /// The two values of the feature between which the move happens. Times are in minutes.
    pub from: f64,
    pub to: f64,
    /// How far the priority moves the wrong way between them.
    pub size: f64,
    pub message: String,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Audit {
    pub violations: Vec<Violation>,
    pub effects: Vec<Curve>,
}

/// Refuses labels that nothing can be learned from.
pub fn check_labels(jobs: &JobTable, fewest: usize) -> Result<()> {
    let problem = match jobs.labels.as_slice() {
        labels if labels.len() < fewest => {
            format!(
                "too few rows: {} have a label, and at least {fewest} are needed",
                labels.len()
            )
        }
        [first, rest @ ..] if rest.iter().all(|label| label == first) => {
            format!("the label is constant ({first} on every row), so there is nothing to learn")
        }
        _ => return Ok(()),
    };
    Err(Error::in_file(&jobs.read.file, problem))
}

impl Audit {
    /// Audits the labels. They have no value for a job whose features are changed, so shallow
    /// boosted trees are fitted to them and audited instead.
    pub fn of_labels(jobs: &JobTable, seed: u64) -> Result<Self> {
        let schema = Schema::standard();
        let examples = Examples::new(
            schema.encode_all(&jobs.inputs),
            Array1::from(jobs.labels.clone()),
        );
        let fit_half = |half: u64| {
            let rows = shuffled(examples.len(), seed.wrapping_add(half / 2));
            let count = (rows.len() / 2).clamp(1, MOST_ROWS_IN_HALF);
            let rows = if half.is_multiple_of(2) {
                &rows[..count]
            } else {
                &rows[rows.len() - count..]
            };
            let params = ValidEnsembleParams {
                trees: 100,
                learning_rate: 0.3,
                max_features: 1.0,
                bootstrap: false,
                min_leaf: 3,
                seed,
                ..EnsembleParams::boosted().0
            };
            examples.select(rows).fit(&params)
        };
        let fits = (0..HALVES)
            .into_par_iter()
            .map(fit_half)
            .collect::<Result<Vec<_>>>()?;
        let score = |fit: usize, inputs: &Array2<f64>| {
            fits[fit].predict_with(schema.encode_all(inputs).view(), usize::MAX)
        };
        let can_judge =
            |feature: &Feature, values| !is_confounded(&schema, &jobs.inputs, feature, values);
        Ok(Self::of_scorers(
            &schema,
            &jobs.inputs,
            examples.targets.std(0.0),
            fits.len(),
            score,
            &can_judge,
            seed,
        ))
    }

    /// Audits the model on jobs that are sampled from `inputs`.
    pub fn of_model(model: &Model, inputs: &Array2<f64>, seed: u64) -> Self {
        let scores: Array1<f64> = model
            .score_all(&sample(inputs, 1000, seed))
            .into_iter()
            .filter(|score| score.is_finite())
            .collect();
        let spread = if scores.is_empty() {
            0.0
        } else {
            scores.std(0.0)
        };
        Self::of_scorers(
            &schema_of(model),
            inputs,
            spread,
            1,
            |_, inputs| model.score_all(inputs),
            &|_, _| true,
            seed,
        )
    }

    /// Audits several scoring functions together. `can_judge` says whether they can be trusted on a
    /// move between two values of a feature.
    fn of_scorers(
        schema: &Schema,
        inputs: &Array2<f64>,
        spread: f64,
        scorers: usize,
        score: impl Fn(usize, &Array2<f64>) -> Vec<f64>,
        can_judge: &dyn Fn(&Feature, [f64; 2]) -> bool,
        seed: u64,
    ) -> Self {
        let (held, covered) = (
            sample(inputs, HELD_JOBS, seed),
            sample(inputs, 20_000, seed),
        );
        let declared = declared_if_missing_together(&covered)
            .map(|declared| sample(&declared, HELD_JOBS, seed));
        let mut audit = Self::default();
        for feature in schema
            .features
            .iter()
            .filter(|feature| feature.divisor.is_none())
        {
            let values = grid(feature, &covered, &PERCENTILES);
            let declared = declared.as_ref().filter(|_| feature.origin.is_level());
            let curve = |scorer| {
                let score = |inputs: &Array2<f64>| {
                    if declared.is_some() {
                        score(scorer, &missing_together(inputs))
                    } else {
                        score(scorer, inputs)
                    }
                };
                Curve::of(
                    feature,
                    values.clone(),
                    &responses(feature.origin, &values, declared.unwrap_or(&held), score),
                )
            };
            let curves: Vec<Curve> = (0..scorers).map(curve).collect();
            audit
                .violations
                .extend(worst_move(schema, feature, &curves, spread, can_judge));
            let mean_at = |at: usize| {
                curves.iter().map(|curve| curve.priorities[at]).sum::<f64>() / scorers as f64
            };
            audit.effects.push(Curve {
                feature: feature.name.clone(),
                priorities: (0..values.len()).map(mean_at).collect(),
                values,
            });
        }
        audit
    }
}

/// Returns the jobs that declare both X and Y, if hardly any job declares only one of them. Such
/// data cannot show which of the two missing values matters, so the audit then treats them as
/// missing together.
fn declared_if_missing_together(inputs: &Array2<f64>) -> Option<Array2<f64>> {
    let missing = |job: usize| {
        [Input::X, Input::Y]
            .into_iter()
            .filter(|&input| inputs[(job, input as usize)].is_nan())
            .count()
    };
    let declared: Vec<usize> = (0..inputs.nrows())
        .filter(|&job| missing(job) == 0)
        .collect();
    let halves = (0..inputs.nrows()).filter(|&job| missing(job) == 1).count();
    (halves < FEWEST_ROWS && declared.len() >= FEWEST_ROWS)
        .then(|| inputs.select(Axis(0), &declared))
}

/// Returns a copy in which a job that lacks X or Y lacks both.
fn missing_together(inputs: &Array2<f64>) -> Array2<f64> {
    let (mut inputs, levels) = (inputs.clone(), [Input::X as usize, Input::Y as usize]);
    for mut job in inputs
        .rows_mut()
        .into_iter()
        .filter(|job| levels.iter().any(|&level| job[level].is_nan()))
    {
        levels.iter().for_each(|&level| job[level] = f64::NAN);
    }
    inputs
}

/// The features to vary: those of a tree model's schema, or the standard features for any other
/// model.
pub fn schema_of(model: &Model) -> Schema {
    match &model.scorer {
        Scorer::Trees(trees) => trees.schema.clone(),
        _ => Schema {
            extras: model.extras().to_vec(),
            ..Schema::standard()
        },
    }
}

/// The largest wrong-way move between two values, among the moves that are clearly larger than the
/// disagreement between the curves.
fn worst_move(
    schema: &Schema,
    feature: &Feature,
    curves: &[Curve],
    spread: f64,
    can_judge: &dyn Fn(&Feature, [f64; 2]) -> bool,
) -> Option<Violation> {
    let values = Some(&curves.first()?.values).filter(|values| values.len() > 1)?;
    let wrong_way = |curve: &Curve, from: usize, to: usize| {
        (curve.priorities[from] - curve.priorities[to]) * f64::from(feature.direction.sign())
    };
    let overall: f64 = curves
        .iter()
        .map(|curve| wrong_way(curve, 0, values.len() - 1))
        .sum();
    let tolerated_share = if overall > 0.0 {
        TOLERANCE
    } else {
        LOCAL_TOLERANCE
    };
    let tolerance = spread * tolerated_share;
    let pairs = (0..values.len()).flat_map(|to| (0..to).map(move |from| (from, to)));
    let moves = pairs.filter_map(|(from, to)| {
        let sizes: Array1<f64> = curves
            .iter()
            .map(|curve| wrong_way(curve, from, to))
            .collect();
        let size = sizes.mean()?;
        let is_clear = size > tolerance && size > 3.0 * sizes.std(0.0) && size > 1e-9;
        is_clear.then_some((size, values[from], values[to]))
    });
    let moves = moves.filter(|&(_, from, to)| can_judge(feature, [from, to]));
    let (size, from, to) = moves.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let (moves, effect) = if feature.direction == Direction::MoreUrgent {
        ("raises", "less")
    } else {
        ("lowers", "more")
    };
    let message = format!(
        "{} going from {} to {} {moves} the priority number by {size:.1} with the other features \
         held fixed: the job becomes {effect} urgent, which is the wrong way",
        feature.name,
        schema.show(feature, from),
        schema.show(feature, to),
    );
    Some(Violation {
        feature: feature.name.clone(),
        expected: feature.direction,
        from,
        to,
        size,
        message,
    })
}
