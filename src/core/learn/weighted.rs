//! This module fits a forest on weighted rows, and computes its out-of-bag predictions. Only the
//! Python bindings use it.

use ndarray::ArrayView2;
use rand::Rng;
use rayon::prelude::*;

use super::ValidEnsembleParams;
use super::ensemble::Ensemble;
use crate::core::error::Result;

/// How many times each row counts.
pub struct Weights {
    /// The running sum of the weights.
    sums: Vec<u64>,
    /// How many rows a tree draws under bootstrap.
    draws: usize,
}

impl Weights {
    /// Returns `None` unless `draws` and every weight are above 0.
    pub fn new(weights: &[u32], draws: usize) -> Option<Self> {
        let sums = weights.iter().scan(0, |sum, &weight| {
            *sum += u64::from(weight);
            Some(*sum)
        });
        (draws > 0 && !weights.contains(&0)).then(|| Self {
            sums: sums.collect(),
            draws,
        })
    }
}

impl ValidEnsembleParams {
    /// Fills `counts` with the number of times that one tree uses each row.
    fn fill_bag(&self, weights: &Weights, random: &mut impl Rng, counts: &mut [u32]) {
        let sums = &weights.sums;
        if !self.bootstrap {
            let before = std::iter::once(&0).chain(sums);
            counts
                .iter_mut()
                .zip(sums.iter().zip(before))
                .for_each(|(count, (sum, before))| *count = (sum - before) as u32);
            return;
        }
        let total = sums[sums.len() - 1];
        let is_unweighted = total == sums.len() as u64;
        counts.fill(0);
        for _ in 0..weights.draws {
            let drawn = random.random_range(0..total);
            let row = if is_unweighted {
                drawn as usize
            } else {
                sums.partition_point(|&sum| sum <= drawn)
            };
            counts[row] += 1;
        }
    }

    /// There must be one weight for each row.
    pub(crate) fn fit_weighted(
        &self,
        records: ArrayView2<f64>,
        targets: &[f64],
        weights: &Weights,
    ) -> Result<Ensemble> {
        self.fit_with_bags(records, targets, &|random, counts| {
            self.fill_bag(weights, random, counts)
        })
    }

    /// For each row, returns the mean prediction of the trees that did not draw it, or NaN if all
    /// did. `forest` must have been fitted with these settings and weights.
    pub(crate) fn out_of_bag(
        &self,
        forest: &Ensemble,
        records: ArrayView2<f64>,
        weights: &Weights,
    ) -> Vec<f64> {
        let mut counts = vec![0; records.nrows()];
        let mut totals = vec![(0.0, 0.0); records.nrows()];
        for tree in 0..forest.tree_count() {
            self.fill_bag(weights, &mut self.random(tree), &mut counts);
            let left_out = totals
                .par_iter_mut()
                .enumerate()
                .filter(|&(row, _)| counts[row] == 0);
            left_out.for_each(|(row, (sum, trees))| {
                *sum += forest.leaf_of(tree, |column| records[(row, column)]);
                *trees += 1.0;
            });
        }
        totals.into_iter().map(|(sum, trees)| sum / trees).collect()
    }
}
