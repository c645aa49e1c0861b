//! Computes the priority that a model gives each job of a table, for `ares predict`. It can also
//! split each priority into the contributions of the features.

use ndarray::{Array2, Axis};

use crate::core::error::Result;
use crate::core::model::{Contributions, Model, Rating};
use crate::edges::input::JobTable;
use crate::edges::table::Table;

/// The name of the guard among the contributions.
pub const GUARD: &str = "guard";

pub struct Prediction {
    pub jobs: JobTable,
    pub ratings: Vec<Rating>,
    /// Whether the model has a guard, so that a priority can differ from the score.
    pub is_guarded: bool,
    pub contributions: Option<Contributions>,
}

impl Prediction {
    /// Rates all the rows of the table as if they were one queue.
    pub fn of(model: &Model, table: &Table, explains: bool) -> Result<Self> {
        let jobs = JobTable::read(table, &model.needs(false))?;
        let ratings = model.rate(&jobs.inputs, &jobs.loads);
        let every_row = Vec::from_iter(0..jobs.len());
        Ok(Self {
            contributions: explains.then(|| explain(model, &jobs.inputs, &ratings, &every_row)),
            is_guarded: model.steering.guard.is_some(),
            ratings,
            jobs,
        })
    }

    pub fn priorities(&self) -> Vec<f64> {
        self.ratings.iter().map(|rating| rating.priority).collect()
    }
}

/// Splits the priority of each of the `rows` into contributions. If the model has a guard, the last
/// contribution is what the guard adds.
pub fn explain(
    model: &Model,
    inputs: &Array2<f64>,
    ratings: &[Rating],
    rows: &[usize],
) -> Contributions {
    let mut contributions = model.contributions(&inputs.select(Axis(0), rows));
    if model.steering.guard.is_some() {
        contributions.names.push(GUARD.into());
        for (parts, &row) in contributions.parts.iter_mut().zip(rows) {
            parts.push(ratings[row].priority - ratings[row].score);
        }
    }
    contributions
}
