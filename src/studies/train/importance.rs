//! Measures how much each feature matters to a model, by shuffling the feature and seeing how far
//! the error rises. `train` reports the result.

use ndarray::{Axis, s};
use serde::Serialize;

use crate::core::features::Schema;
use crate::core::learn::Ensemble;
use crate::core::learn::validate::{Examples, Scores, shuffled};

#[derive(Debug, Clone, Serialize)]
pub struct Importance {
    pub feature: String,
    /// How much the RMSE rises when the feature is shuffled.
    pub rmse_increase: f64,
}

/// Accumulates permutation importance over one or more folds. A feature's one-hot columns are
/// shuffled together.
pub struct Shuffler<'s> {
    schema: &'s Schema,
    seed: u64,
    rows_per_call: usize,
    rows: usize,
    /// The sum of squared errors with each feature shuffled. The last entry is the sum with no
    /// feature shuffled.
    squares: Vec<f64>,
}

impl<'s> Shuffler<'s> {
    pub fn new(schema: &'s Schema, seed: u64, calls: usize) -> Self {
        const MOST_ROWS: usize = 1000;
        Self {
            schema,
            seed,
            rows_per_call: (MOST_ROWS / calls.max(1)).max(20),
            rows: 0,
            squares: vec![0.0; schema.features.len() + 1],
        }
    }

    /// Adds the errors of `ensemble` on a sample of the `examples`.
    pub fn measure(&mut self, ensemble: &Ensemble, examples: &Examples) {
        let order = shuffled(examples.len(), self.seed);
        let sample = examples.select(&order[..order.len().min(self.rows_per_call)]);
        let donors = sample
            .records
            .select(Axis(0), &shuffled(sample.len(), self.seed.wrapping_add(1)));
        let owners = self.schema.owners();
        // There is one copy of the sample for each feature, and one that stays unchanged.
        // Predicting them in a single batch fetches each tree from memory only once.
        let mut records = sample.records.select(
            Axis(0),
            &Vec::from_iter(0..sample.len()).repeat(self.squares.len()),
        );
        for (column, &feature) in owners.iter().enumerate() {
            records
                .slice_mut(s![
                    feature * sample.len()..(feature + 1) * sample.len(),
                    column
                ])
                .assign(&donors.column(column));
        }
        let predictions = ensemble.predict_with(records.view(), usize::MAX);
        for (square, predictions) in self
            .squares
            .iter_mut()
            .zip(predictions.chunks(sample.len().max(1)))
        {
            *square += Scores::of(predictions, &sample.targets).rmse.powi(2) * sample.len() as f64;
        }
        self.rows += sample.len();
    }

    pub fn importances(&self) -> Vec<Importance> {
        let rmse = |index: usize| (self.squares[index] / self.rows as f64).sqrt();
        let features = self.schema.features.iter().enumerate();
        let mut importances: Vec<Importance> = features
            .map(|(index, feature)| Importance {
                feature: feature.name.clone(),
                rmse_increase: rmse(index) - rmse(self.squares.len() - 1),
            })
            .collect();
        importances.sort_by(|a, b| b.rmse_increase.total_cmp(&a.rmse_increase));
        importances
    }
}
