//! The bare forest, on matrices.

use linfa::traits::Fit;
use linfa::{DatasetBase, ParamGuard};
use ndarray::{ArrayView1, ArrayView2};
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::work::{AresError, in_parallel};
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
}

fn matrix<'a>(records: &'a PyReadonlyArray2<f64>) -> PyResult<ArrayView2<'a, f64>> {
    let (shape, values) = (
        (records.shape()[0], records.shape()[1]),
        records.as_slice()?,
    );
    let view = ArrayView2::from_shape(shape, values)
        .ok()
        .filter(|_| records.is_c_contiguous());
    view.ok_or_else(|| AresError::new_err("expected a matrix in C order"))
}

#[pymethods]
impl Forest {
    /// Takes what [`Self::__getnewargs__`] gives.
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

    #[staticmethod]
    fn fit(
        py: Python,
        records: PyReadonlyArray2<f64>,
        targets: PyReadonlyArray1<f64>,
        params: Params,
        threads: usize,
    ) -> PyResult<Self> {
        let Params {
            trees,
            max_features,
            max_depth,
            min_leaf,
            bootstrap,
            seed,
            directions,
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
        let (records, targets) = (matrix(&records)?, ArrayView1::from(targets.as_slice()?));
        let ensemble = in_parallel(py, threads, || {
            EnsembleParams(params)
                .check()?
                .fit(&DatasetBase::new(records, targets))
        })?;
        Ok(Self {
            ensemble,
            width: records.ncols(),
        })
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        records: PyReadonlyArray2<f64>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        /// Below this, starting threads would take longer than the work.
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
