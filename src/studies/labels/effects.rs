//! Measures how one feature changes a priority while the other features are held fixed. Audits are
//! built on these curves.

use ndarray::{Array2, Axis};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::core::features::{Feature, Input, Origin, Schema};
use crate::core::learn::validate::shuffled;
use crate::core::stats::{mean, nearest_rank};

/// The minimum number of rows that a value needs before an audit draws conclusions about it.
pub const FEWEST_ROWS: usize = 10;

/// The mean priority of a fixed set of jobs, for each of several values of one feature.
#[derive(Debug, Clone, Serialize)]
pub struct Curve {
    pub feature: String,
    pub values: Vec<f64>,
    pub priorities: Vec<f64>,
}

/// At most `count` of the rows, drawn at random.
pub fn sample(inputs: &Array2<f64>, count: usize, seed: u64) -> Array2<f64> {
    inputs.select(
        Axis(0),
        &shuffled(inputs.nrows(), seed)[..count.min(inputs.nrows())],
    )
}

/// Generates random jobs that span the features' ranges, so that a model can be examined without
/// its training data.
pub fn probes(schema: &Schema, seed: u64) -> Array2<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut inputs = Array2::ones((400, Input::COUNT + schema.extras.len()));
    for row in inputs
        .rows_mut()
        .into_iter()
        .filter_map(|row| row.into_slice())
    {
        for feature in schema
            .features
            .iter()
            .filter(|feature| feature.divisor.is_none())
        {
            let default_range = if feature.is_continuous() {
                (1.0, 2000.0)
            } else {
                (0.0, if feature.origin.is_level() { 3.0 } else { 1.0 })
            };
            let (least, most) = feature.range.unwrap_or(default_range);
            let share: f64 = random.random();
            let value = if feature.is_continuous() {
                least + ((most - least).ln_1p() * share).exp_m1()
            } else {
                (least + (most - least + 1.0) * share).floor()
            };
            feature.origin.set(row, value);
        }
        row[Input::Limit as usize] = Input::Estimate.of(row);
    }
    inputs
}

/// The values at which to test a feature: percentiles of a numeric feature, or each level that
/// enough rows have.
pub fn grid(feature: &Feature, inputs: &Array2<f64>, percents: &[usize]) -> Vec<f64> {
    let mut values: Vec<f64> = inputs
        .rows()
        .into_iter()
        .filter_map(|row| row.to_slice())
        .map(|row| feature.value(row))
        .filter(|value| !value.is_nan())
        .collect();
    values.sort_by(f64::total_cmp);
    let mut grid: Vec<f64> = if feature.is_continuous() {
        percents
            .iter()
            .filter_map(|&percent| values.get(nearest_rank(values.len(), percent)).copied())
            .collect()
    } else {
        values
            .chunk_by(|a, b| a == b)
            .filter(|rows| rows.len() >= FEWEST_ROWS)
            .map(|rows| rows[0])
            .collect()
    };
    grid.dedup();
    grid
}

/// For each of the `values`, the priority of each job with the feature at `origin` set to that
/// value.
pub fn responses(
    origin: Origin,
    values: &[f64],
    jobs: &Array2<f64>,
    score: impl Fn(&Array2<f64>) -> Vec<f64>,
) -> Vec<Vec<f64>> {
    let mut changed = jobs.clone();
    let at = |&value: &f64| {
        changed
            .rows_mut()
            .into_iter()
            .filter_map(|row| row.into_slice())
            .for_each(|row| origin.set(row, value));
        score(&changed)
    };
    values.iter().map(at).collect()
}

impl Curve {
    pub fn of(feature: &Feature, values: Vec<f64>, responses: &[Vec<f64>]) -> Self {
        let average = |scores: &Vec<f64>| {
            mean(scores.iter().copied().filter(|score| score.is_finite())).unwrap_or(0.0)
        };
        Self {
            feature: feature.name.clone(),
            values,
            priorities: responses.iter().map(average).collect(),
        }
    }
}
