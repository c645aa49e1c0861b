//! This module implements linfa's `Fit` for forests and boosted trees. Both use the same tree
//! grower. A forest grows its trees in parallel, and boosting grows them one after another.

use linfa::DatasetBase;
use linfa::traits::Fit;
use ndarray::{ArrayBase, ArrayView2, Data, Ix1, Ix2};
use rand::{Rng, RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::columns::Columns;
use super::ensemble::{Ensemble, Node, leaf_value};
use super::grow::Grower;
use super::{Learner, ValidEnsembleParams};
use crate::core::error::{Error, Result};
use crate::core::progress::Stage;
use crate::core::{caller, limits};

impl<R: Data<Elem = f64>, T: Data<Elem = f64>> Fit<ArrayBase<R, Ix2>, ArrayBase<T, Ix1>, Error>
    for ValidEnsembleParams
{
    type Object = Ensemble;

    fn fit(&self, dataset: &DatasetBase<ArrayBase<R, Ix2>, ArrayBase<T, Ix1>>) -> Result<Ensemble> {
        let rows = dataset.targets.len() as u32;
        let fill_bag = |random: &mut ChaCha8Rng, counts: &mut [u32]| {
            counts.fill((!self.bootstrap).into());
            for _ in (0..rows).take_while(|_| self.bootstrap) {
                counts[random.random_range(0..rows) as usize] += 1;
            }
        };
        self.fit_with_bags(dataset.records.view(), &dataset.targets.to_vec(), &fill_bag)
    }
}

/// A function that fills in how many times one tree of a forest uses each row.
type FillBag<'f> = &'f (dyn Fn(&mut ChaCha8Rng, &mut [u32]) + Sync);

impl ValidEnsembleParams {
    pub(super) fn fit_with_bags(
        &self,
        records: ArrayView2<f64>,
        targets: &[f64],
        fill_bag: FillBag,
    ) -> Result<Ensemble> {
        let checks = [
            (
                !targets.is_empty() && targets.len() == records.nrows(),
                "there must be one target for each row, and at least one row",
            ),
            (targets.len() <= limits::ROWS, "there are too many rows"),
            (
                (1..=limits::MODEL_COLUMNS).contains(&records.ncols()),
                "there must be 1 to 255 columns",
            ),
            (
                self.directions.is_empty() || self.directions.len() == records.ncols(),
                "there must be one direction for each column",
            ),
            (
                records.iter().all(|value| value.is_finite()),
                "every value must be finite",
            ),
            (
                targets.iter().all(|target| target.abs() < 1e100),
                "every target must be finite, and below 1e100 in size",
            ),
            (
                self.node_bound(targets.len()) <= Ensemble::MOST_NODES,
                "the model could outgrow its size limit; take fewer trees, or more rows in a leaf",
            ),
        ];
        if let Some((_, problem)) = checks.into_iter().find(|(holds, _)| !holds) {
            return Err(Error::Unsuitable(format!("cannot fit: {problem}")));
        }
        let columns = Columns::new(records);
        let ensemble = match self.learner {
            Learner::Forest => self.fit_forest(&columns, targets, fill_bag),
            Learner::Boosted => self.fit_boosted(&columns, records, targets),
        };
        caller::check_interrupted().map(|()| ensemble)
    }

    /// Returns an approximate upper bound on the number of nodes in a fit on this many rows.
    pub(crate) fn node_bound(&self, rows: usize) -> usize {
        let distinct = if self.bootstrap {
            rows * 2 / 3 + 1
        } else {
            rows
        };
        self.most_nodes_of_tree(distinct).saturating_mul(self.trees)
    }

    pub(super) fn most_nodes_of_tree(&self, distinct_rows: usize) -> usize {
        let by_depth = self
            .max_depth
            .and_then(|depth| 1usize.checked_shl(depth.min(64) as u32))
            .unwrap_or(usize::MAX);
        2 * (distinct_rows / self.min_leaf).min(by_depth)
    }

    /// Returns the random stream of one tree. Each tree has a separate stream, so the result does
    /// not depend on which thread grows it.
    pub(super) fn random(&self, tree: usize) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(tree as u64);
        random
    }

    fn fit_forest(&self, columns: &Columns, targets: &[f64], fill_bag: FillBag) -> Ensemble {
        const TREES_AT_ONCE: usize = 64;
        let mut forest = Ensemble::empty(columns.width, None);
        let buffers = || (Grower::new(columns, self), vec![1; targets.len()]);
        let stage = Stage::of_steps("Growing trees", self.trees);
        let grow = |(grower, counts): &mut (Grower, Vec<u32>), tree| {
            stage.step();
            if caller::wants_to_stop() {
                return vec![Node::leaf(0, 0.0, 0)];
            }
            let mut random = self.random(tree);
            fill_bag(&mut random, counts);
            grower.grow(targets, counts, &mut random)
        };
        // Growing in batches avoids holding all trees in memory twice. Each batch is copied into
        // the flat array while the next one grows.
        let mut grown: Vec<Vec<Node>> = Vec::new();
        for first in (0..self.trees + TREES_AT_ONCE).step_by(TREES_AT_ONCE) {
            let batch = (first..self.trees.min(first + TREES_AT_ONCE))
                .into_par_iter()
                .with_max_len(2);
            let store = || grown.into_iter().for_each(|tree| forest.push(&tree));
            grown = rayon::join(store, || batch.map_init(buffers, grow).collect()).1;
        }
        forest
    }

    fn fit_boosted(
        &self,
        columns: &Columns,
        records: ArrayView2<f64>,
        targets: &[f64],
    ) -> Ensemble {
        let mean = targets.iter().sum::<f64>() / targets.len() as f64;
        let mut ensemble = Ensemble::empty(columns.width, Some(mean));
        let mut residuals: Vec<f64> = targets.iter().map(|target| target - mean).collect();
        let (mut grower, mut weights) = (Grower::new(columns, self), vec![1; targets.len()]);
        let stage = Stage::of_steps("Growing trees", self.trees);
        for tree in (0..self.trees).take_while(|_| !caller::wants_to_stop()) {
            stage.step();
            let mut random = self.random(tree);
            if self.bootstrap {
                weights
                    .iter_mut()
                    .for_each(|weight| *weight = random.next_u32() & 1);
                weights[tree % targets.len()] = 1;
            }
            let mut nodes = grower.grow(&residuals, &weights, &mut random);
            nodes
                .iter_mut()
                .filter(|node| node.is_leaf())
                .for_each(|leaf| leaf.value *= self.learning_rate);
            for (residual, row) in residuals.iter_mut().zip(records.rows()) {
                *residual -= leaf_value(&nodes, |column| row[column]);
            }
            ensemble.push(&nodes);
        }
        ensemble
    }
}
