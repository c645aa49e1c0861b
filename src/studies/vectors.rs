//! Generates test vectors for an exported model: random inputs, and the scores that the model must
//! give them. Users run them to check that they call the exported file correctly.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::core::error::Result;
use crate::core::features::Input;
use crate::core::model::Model;
use crate::edges::input::JobTable;
use crate::edges::onnx::{Content, RawField};
use crate::edges::table::{Field, Grid, Pair, Source, Table, TableSettings};

const ROWS: usize = 500;
const NAME: &str = "the test vectors";

pub struct Vectors {
    /// Each row has one value for each field. NaN stands for a missing value.
    pub rows: Vec<Vec<f64>>,
    pub scores: Vec<f64>,
}

/// Draws a random value for a field. Many values lie on a threshold or just above it, where a
/// rounding error in the caller would change the score.
fn draw(field: &RawField, thresholds: &[f64], random: &mut impl Rng) -> f64 {
    let spread = (random.random::<f64>() * 9.0).exp();
    let near = thresholds
        .choose(random)
        .filter(|_| random.random_bool(0.7))
        .copied();
    let step = f64::from(random.random_bool(0.5));
    let whole = near.map_or(spread, |near| near + step).floor();
    match (&field.content, field.content.levels()) {
        (Content::Job(Input::Tokens), _) => whole.clamp(1.0, 1e9),
        (Content::Job(Input::Quota), _) => whole.clamp(0.0, 1e9),
        (Content::Job(Input::Submit), _) => whole.clamp(0.0, 1e7),
        _ if random.random_bool(0.1) && !field.refuses_gaps => f64::NAN,
        (Content::Capacity, _) => (10.0 * spread).floor(),
        (Content::Job(Input::X | Input::Y), _) => random.random_range(0..5).into(),
        (Content::Job(input), _) if input.is_flag() => step,
        (_, Some(levels)) => random.random_range(0..levels.len().max(1)) as f64,
        (content, None) => {
            let value = near.map_or((spread * 100.0).round() / 100.0, |near| {
                if step > 0.0 { near.next_up() } else { near }
            });
            if content.is_time() {
                value.clamp(0.0, 1e7)
            } else {
                value
            }
        }
    }
}

/// The column header for a field. The submission time is renamed, because a table would count a
/// `submit` column from its earliest value.
fn header(field: &RawField) -> &str {
    match field.content {
        Content::Job(Input::Submit) => Field::SubmitOffset.name(),
        _ => &field.name,
    }
}

impl Vectors {
    /// Draws the rows and scores them as `predict` would, by reading them back from a table.
    pub fn of(model: &Model, fields: &[RawField], seed: u64) -> Result<Self> {
        let sorted_thresholds = |field: &RawField| {
            let mut thresholds: Vec<f64> = field
                .thresholds
                .iter()
                .copied()
                .filter(|limit| limit.abs() < 1e15)
                .collect();
            thresholds.sort_by(f64::total_cmp);
            thresholds
        };
        let (thresholds, mut random) = (
            Vec::from_iter(fields.iter().map(sorted_thresholds)),
            ChaCha8Rng::seed_from_u64(seed),
        );
        let row = |_| {
            fields
                .iter()
                .zip(&thresholds)
                .map(|(field, field_thresholds)| draw(field, field_thresholds, &mut random))
                .collect()
        };
        let rows: Vec<Vec<f64>> = (0..ROWS).map(row).collect();

        let mut grid = Grid::default();
        fields.iter().map(header).for_each(|name| grid.push(name));
        // The extra column holds a row number. Without it, a row that has only missing values would
        // count as a blank line.
        grid.push("ares_row");
        grid.end_row(NAME, 1)?;
        for (row, line) in rows.iter().zip(2..) {
            for (field, &value) in fields.iter().zip(row) {
                match field.content.levels().filter(|_| !value.is_nan()) {
                    Some(levels) => grid.push(levels.get(value as usize).map(String::as_str)),
                    None => grid.push(value),
                }
            }
            grid.push(line as f64);
            grid.end_row(NAME, line)?;
        }
        let times = fields.iter().filter(|field| field.content.is_time());
        let settings = TableSettings {
            unit: times.map(|field| Pair::new(header(field), "m")).collect(),
            ..Default::default()
        };
        let table = Table::open(&Source::from_grid(NAME, grid), &settings)?;
        let jobs = JobTable::read(&table, &model.needs(false))?;
        Ok(Self {
            rows,
            scores: model
                .rate(&jobs.inputs, &jobs.loads)
                .iter()
                .map(|job| job.priority)
                .collect(),
        })
    }
}
