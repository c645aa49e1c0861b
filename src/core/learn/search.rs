//! This module uses cross-validation to choose the number of trees and the fraction of the columns
//! that each split considers.

use serde::Serialize;

use super::ValidEnsembleParams;
use super::validate::{Examples, Folds};
use crate::core::error::Result;

const SHARES: [f64; 5] = [0.2, 0.35, 0.5, 0.75, 1.0];
/// The tree counts to try, in ninths of the given count. The given count is therefore among them.
const NINTHS: [usize; 6] = [1, 2, 4, 6, 9, 14];
const FOLDS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Trial {
    pub trees: usize,
    pub max_features: f64,
    pub rmse: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Search {
    pub best: Trial,
    /// The error for each number of trees, at the best `max_features`.
    pub by_trees: Vec<Trial>,
    /// The error for each `max_features`, at the best number of trees.
    pub by_max_features: Vec<Trial>,
}

impl Search {
    /// Runs the search. The first trees of an ensemble form a smaller ensemble, so one fit serves
    /// for every tree count.
    pub fn run(examples: &Examples, params: &ValidEnsembleParams) -> Result<Self> {
        let mut counts: Vec<usize> = NINTHS
            .iter()
            .map(|ninths| (params.trees * ninths / 9).clamp(1, crate::core::limits::TREES))
            .collect();
        counts.dedup();
        let folds = Folds::new(examples, FOLDS, params.seed)?;
        let mut trials = Vec::new();
        for max_features in SHARES {
            let mut squares = vec![0.0; counts.len()];
            for (training, held_out) in folds.splits(examples) {
                let ensemble = training.fit(&ValidEnsembleParams {
                    trees: counts[counts.len() - 1],
                    max_features,
                    ..params.clone()
                })?;
                for (sum, &trees) in squares.iter_mut().zip(&counts) {
                    let predictions = ensemble.predict_with(held_out.records.view(), trees);
                    *sum += predictions
                        .iter()
                        .zip(&held_out.targets)
                        .map(|(prediction, target)| (prediction - target).powi(2))
                        .sum::<f64>();
                }
            }
            trials.extend(counts.iter().zip(squares).map(|(&trees, sum)| Trial {
                trees,
                max_features,
                rmse: (sum / examples.len() as f64).sqrt(),
            }));
        }
        let best = trials.iter().fold(trials[0], |best, trial| {
            if trial.rmse < best.rmse { *trial } else { best }
        });
        Ok(Self {
            best,
            by_trees: trials
                .iter()
                .copied()
                .filter(|trial| trial.max_features == best.max_features)
                .collect(),
            by_max_features: trials
                .iter()
                .copied()
                .filter(|trial| trial.trees == best.trees)
                .collect(),
        })
    }

    pub fn chosen(&self, params: &ValidEnsembleParams) -> ValidEnsembleParams {
        ValidEnsembleParams {
            trees: self.best.trees,
            max_features: self.best.max_features,
            ..params.clone()
        }
    }
}
