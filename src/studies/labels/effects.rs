//! What one feature does to a priority while the others are held fixed.

use ndarray::{Array2, Axis};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::core::features::{Feature, Input, Origin, Schema};
use crate::core::learn::validate::shuffled;
use crate::core::stats::{mean, nearest_rank};

/// A value needs this many rows before anything is said of it.
pub const FEWEST_ROWS: usize = 10;

/// The mean priority of the same jobs with one feature set to each of some values.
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

/// Made-up jobs over the features' ranges, for looking at a model without its data.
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
            let usual = if feature.is_continuous() {
                (1.0, 2000.0)
            } else {
                (0.0, if feature.origin.is_level() { 3.0 } else { 1.0 })
            };
            let (least, most) = feature.range.unwrap_or(usual);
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

/// Values that the data covers: percentiles of a number, or each frequent enough level.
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

/// The priority of each of `jobs` at each of `values`.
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
