//! This module provides shuffled k-fold cross-validation. linfa's version is not used because it
//! does not shuffle, and leaves out the last rows.

use std::hash::BuildHasher;

use linfa::DatasetBase;
use linfa::traits::Fit;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::{Ensemble, ValidEnsembleParams};
use crate::core::error::{Error, Result};
use crate::core::message::Message;
use crate::core::stats::{mean, ratio};

/// Rows with their targets.
#[derive(Debug, Clone)]
pub struct Examples {
    pub records: Array2<f64>,
    pub targets: Array1<f64>,
    /// Rows with the same number are copies of one job.
    origins: Vec<u32>,
}

/// Gives each row the index of the first row that has the same values.
fn number_rows(rows: &Array2<f64>) -> Vec<u32> {
    let bits = |row: u32| {
        rows.row(row as usize)
            .into_iter()
            .map(|value| (value + 0.0).to_bits())
    };
    let hash = |&row: &u32| FxBuildHasher.hash_one(bits(row).collect::<Vec<_>>());
    let mut firsts = hashbrown::HashTable::new();
    let first = |row| {
        *firsts
            .entry(hash(&row), |&other| bits(other).eq(bits(row)), hash)
            .or_insert(row)
            .get()
    };
    (0..rows.nrows() as u32).map(first).collect()
}

impl Examples {
    pub fn new(records: Array2<f64>, targets: Array1<f64>) -> Self {
        Self {
            origins: (0..targets.len() as u32).collect(),
            records,
            targets,
        }
    }

    /// Marks rows as copies of one job if they have the same id, or if their `inputs` are all
    /// equal.
    pub fn with_copies<'i>(self, inputs: &Array2<f64>, ids: impl Iterator<Item = &'i str>) -> Self {
        // This is a union-find structure, in which each row points to an earlier copy or to itself.
        let mut origins = number_rows(inputs);
        let first_copy = |origins: &mut [u32], mut row: usize| {
            while origins[row] as usize != row {
                origins[row] = origins[origins[row] as usize];
                row = origins[row] as usize;
            }
            row
        };
        let mut first_with_id = FxHashMap::default();
        for (row, id) in ids.enumerate().filter(|(_, id)| !id.is_empty()) {
            let [a, b] = [row, *first_with_id.entry(id).or_insert(row)]
                .map(|row| first_copy(&mut origins, row));
            origins[a.max(b)] = a.min(b) as u32;
        }
        (0..origins.len()).for_each(|row| origins[row] = origins[origins[row] as usize]);
        Self { origins, ..self }
    }

    /// Groups the rows by job. The jobs are ordered by their first row.
    pub fn jobs(&self) -> Vec<Vec<usize>> {
        let mut rows: Vec<usize> = (0..self.len()).collect();
        rows.sort_by_key(|&row| self.origins[row]);
        let mut jobs: Vec<Vec<usize>> = rows
            .chunk_by(|&a, &b| self.origins[a] == self.origins[b])
            .map(<[usize]>::to_vec)
            .collect();
        jobs.sort_unstable_by_key(|rows| rows[0]);
        jobs
    }

    pub fn len(&self) -> usize {
        self.targets.len()
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            records: self.records.select(Axis(0), rows),
            targets: self.targets.select(Axis(0), rows),
            origins: rows.iter().map(|&row| self.origins[row]).collect(),
        }
    }

    pub fn dataset(&self) -> DatasetBase<ArrayView2<'_, f64>, ArrayView1<'_, f64>> {
        DatasetBase::new(self.records.view(), self.targets.view())
    }

    pub fn fit(&self, params: &ValidEnsembleParams) -> Result<Ensemble> {
        params.fit(&self.dataset())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub rmse: f64,
    pub mae: f64,
    pub r2: Option<f64>,
}

impl Scores {
    pub fn of(predictions: &[f64], targets: &Array1<f64>) -> Self {
        let errors = || {
            predictions
                .iter()
                .zip(targets)
                .map(|(prediction, target)| prediction - target)
        };
        let squared = mean(errors().map(|error| error * error)).unwrap_or(0.0);
        Self {
            rmse: squared.sqrt(),
            mae: mean(errors().map(f64::abs)).unwrap_or(0.0),
            r2: ratio(squared, targets.var(0.0)).map(|lost| 1.0 - lost),
        }
    }
}

pub fn shuffled(rows: usize, seed: u64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rows).collect();
    order.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    order
}

/// The held-out rows of each fold. Every row is in exactly one fold, together with its copies.
pub struct Folds(Vec<Vec<usize>>);

impl Folds {
    pub fn new(examples: &Examples, count: usize, seed: u64) -> Result<Self> {
        let jobs = examples.jobs();
        let rows = jobs.len();
        if count < 2 {
            return Err(Error::setting("%s needs at least 2 folds", &["cv"]));
        }
        if count > rows {
            return Err(Error::unsuitable(Message::new(
                format!(
                    "too few rows: {count} folds need at least {count} that differ, and there are \
                     {rows}; lower %s"
                ),
                &["cv"],
            )));
        }
        let order = shuffled(rows, seed);
        let part = |fold: usize| &order[fold * rows / count..(fold + 1) * rows / count];
        let rows_of_fold = |fold: usize| -> Vec<usize> {
            part(fold)
                .iter()
                .flat_map(|&job| &jobs[job])
                .copied()
                .collect()
        };
        Ok(Self((0..count).map(rows_of_fold).collect()))
    }

    /// Returns each fold's training rows and held-out rows.
    pub fn splits<'a>(&'a self, all: &'a Examples) -> impl Iterator<Item = (Examples, Examples)> {
        (0..self.0.len()).map(|fold| {
            let others: Vec<usize> = self
                .0
                .iter()
                .enumerate()
                .filter(|(other, _)| *other != fold)
                .flat_map(|(_, rows)| rows.iter().copied())
                .collect();
            (all.select(&others), all.select(&self.0[fold]))
        })
    }

    /// Predicts each row with a fit that did not see that row.
    pub fn predict(
        &self,
        all: &Examples,
        mut fit_and_predict: impl FnMut(&Examples, &Examples) -> Result<Vec<f64>>,
    ) -> Result<Vec<f64>> {
        let mut predictions = vec![0.0; all.len()];
        for ((training, held_out), rows) in self.splits(all).zip(&self.0) {
            rows.iter()
                .zip(fit_and_predict(&training, &held_out)?)
                .for_each(|(&row, prediction)| predictions[row] = prediction);
        }
        Ok(predictions)
    }
}
