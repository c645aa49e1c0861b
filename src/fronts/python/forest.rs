//! The native class behind `ares.ForestRegressor`. It fits and applies a random forest on plain
//! matrices, without job fields or feature encoding.

use linfa::ParamGuard;
use ndarray::ArrayView2;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::work::{AresError, in_parallel};
use crate::core::learn::weighted::Weights;
use crate::core::learn::{Ensemble, EnsembleParams, ValidEnsembleParams};
use crate::core::limits;

#[pyclass(frozen, module = "ares._native")]
pub struct Forest {
    ensemble: Ensemble,
    width: usize,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Params {
    trees: usize,
    max_features: f64,
    max_depth: Option<usize>,
    min_leaf: usize,
    bootstrap: bool,
    seed: u64,
    directions: Vec<i8>,
    /// The number of rows that are sampled for each tree.
    draws: usize,
    out_of_bag: bool,
}

/// The nodes of all trees, one tree after another. `python/ares/_nodes.py` reads them.
#[derive(IntoPyObject)]
pub struct Nodes<'py> {
    roots: Bound<'py, PyArray1<i64>>,
    /// Each node's left child, which the right child follows. Both `left` and `column` are -1 in a
    /// leaf.
    left: Bound<'py, PyArray1<i64>>,
    column: Bound<'py, PyArray1<i64>>,
    threshold: Bound<'py, PyArray1<f64>>,
    /// The mean target of the training rows below each node. `weight` is their total weight.
    mean: Bound<'py, PyArray1<f64>>,
    weight: Bound<'py, PyArray1<f64>>,
    /// The constant to which boosted trees are added, or `None` for a forest.
    base: Option<f64>,
}

impl<'py> Nodes<'py> {
    pub fn of(py: Python<'py>, ensemble: &Ensemble) -> Self {
        let ((nodes, roots, base), means) = (ensemble.parts(), ensemble.node_means());
        let left = nodes
            .iter()
            .map(|node| if node.is_leaf() { -1 } else { node.left.into() });
        Self {
            roots: PyArray1::from_iter(py, roots.iter().map(|&root| root.into())),
            left: PyArray1::from_iter(py, left),
            column: PyArray1::from_iter(py, nodes.iter().map(|node| node.slot() as i64 - 1)),
            threshold: PyArray1::from_iter(py, nodes.iter().map(|node| node.value)),
            mean: PyArray1::from_iter(py, means.iter().map(|&(mean, _)| mean)),
            weight: PyArray1::from_iter(py, means.iter().map(|&(_, weight)| weight)),
            base,
        }
    }
}

fn matrix<'a>(records: &'a PyReadonlyArray2<f64>) -> PyResult<ArrayView2<'a, f64>> {
    let shape = (records.shape()[0], records.shape()[1]);
    let values = records.as_slice()?;
    let view = ArrayView2::from_shape(shape, values)
        .ok()
        .filter(|_| records.is_c_contiguous());
    view.ok_or_else(|| AresError::new_err("expected a matrix in C order"))
}

#[pymethods]
impl Forest {
    /// Restores a pickled forest from the values that [`Self::__getnewargs__`] returns.
    #[new]
    fn new(bytes: &[u8], width: usize) -> PyResult<Self> {
        let ensemble = Ensemble::read_from(bytes, width.min(limits::MODEL_COLUMNS));
        Ok(Self {
            ensemble: ensemble
                .ok_or_else(|| AresError::new_err("the pickled forest is damaged"))?,
            width,
        })
    }

    fn __getnewargs__(&self) -> (Vec<u8>, usize) {
        let mut bytes = Vec::new();
        self.ensemble.write_to(&mut bytes);
        (bytes, self.width)
    }

    fn nodes<'py>(&self, py: Python<'py>) -> Nodes<'py> {
        Nodes::of(py, &self.ensemble)
    }

    /// Fits a forest. Also returns the out-of-bag predictions, if they are requested.
    #[staticmethod]
    fn fit(
        py: Python,
        records: PyReadonlyArray2<f64>,
        targets: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<u32>,
        params: Params,
        threads: usize,
    ) -> PyResult<(Self, Option<Vec<f64>>)> {
        let Params {
            trees,
            max_features,
            max_depth,
            min_leaf,
            bootstrap,
            seed,
            directions,
            draws,
            out_of_bag,
        } = params;
        let params = ValidEnsembleParams {
            trees,
            max_features,
            max_depth,
            min_leaf,
            bootstrap,
            seed,
            directions,
            ..EnsembleParams::forest().0
        };
        let (records, targets, weights) =
            (matrix(&records)?, targets.as_slice()?, weights.as_slice()?);
        let weights = Weights::new(weights, draws).filter(|_| weights.len() == targets.len());
        let weights =
            weights.ok_or_else(|| AresError::new_err("each row needs a weight above 0"))?;
        in_parallel(py, threads, || {
            let params = EnsembleParams(params).check()?;
            let ensemble = params.fit_weighted(records, targets, &weights)?;
            let left_out = out_of_bag.then(|| params.out_of_bag(&ensemble, records, &weights));
            Ok((
                Self {
                    ensemble,
                    width: records.ncols(),
                },
                left_out,
            ))
        })
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        records: PyReadonlyArray2<f64>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        /// For fewer rows than this, starting threads would take longer than the work.
        const FEW_ROWS: usize = 64;
        let records = matrix(&records)?;
        let scores = if records.nrows() < FEW_ROWS {
            records
                .rows()
                .into_iter()
                .filter_map(|row| row.to_slice())
                .map(|row| self.ensemble.predict_row(row))
                .collect()
        } else {
            in_parallel(py, threads, || {
                Ok(self.ensemble.predict_with(records, usize::MAX))
            })?
        };
        Ok(PyArray1::from_vec(py, scores))
    }
}
