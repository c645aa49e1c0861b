//! This module fits linear, ridge and lasso regression, so that their errors can be compared with
//! those of the trees.

use linfa::Dataset;
use linfa::traits::{Fit, Predict};
use linfa_elasticnet::ElasticNet;
use linfa_linalg::qr::LeastSquaresQrInto;
use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::validate::Examples;
use crate::core::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Baseline {
    Linear,
    Ridge,
    Lasso,
}

impl Baseline {
    pub const ALL: [Self; 3] = [Self::Linear, Self::Ridge, Self::Lasso];
    /// The penalty of ridge and lasso, on standardised columns and targets.
    const PENALTY: f64 = 0.01;

    pub fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Ridge => "ridge",
            Self::Lasso => "lasso",
        }
    }

    pub fn fit_and_predict(self, training: &Examples, records: &Array2<f64>) -> Result<Vec<f64>> {
        let (centre, spread) = (
            training.targets.mean().unwrap_or(0.0),
            training.targets.std(0.0),
        );
        let standard = Standardiser::new(&training.records);
        if standard.columns.is_empty() || spread == 0.0 {
            return Ok(vec![centre; records.nrows()]);
        }
        let dataset = Dataset::new(
            standard.apply(&training.records),
            (&training.targets - centre) / spread,
        );
        let records = standard.apply(records);
        let failed = |error: &dyn std::fmt::Display| {
            Error::Unsuitable(format!(
                "the {} baseline could not be fitted: {error}",
                self.name()
            ))
        };
        let predictions: Array1<f64> = match self {
            Self::Linear => {
                let with_intercept =
                    concatenate![Axis(1), dataset.records, Array2::ones((training.len(), 1))];
                let solved =
                    with_intercept.least_squares_into(dataset.targets.insert_axis(Axis(1)));
                let weights = solved.map_err(|error| failed(&error))?.remove_axis(Axis(1));
                records.dot(&weights.slice(s![..-1])) + weights[weights.len() - 1]
            }
            Self::Ridge | Self::Lasso => {
                let params = ElasticNet::params()
                    .penalty(Self::PENALTY)
                    .l1_ratio(f64::from(self == Self::Lasso));
                params
                    .fit(&dataset)
                    .map_err(|error| failed(&error))?
                    .predict(&records)
            }
        };
        Ok((predictions * spread + centre).to_vec())
    }
}

/// Standardises the columns, and drops any column that is linearly dependent on earlier ones. The
/// columns of a one-hot feature always include such a column.
struct Standardiser {
    /// Each kept column with its mean and standard deviation.
    columns: Vec<(usize, f64, f64)>,
}

impl Standardiser {
    fn new(records: &Array2<f64>) -> Self {
        let (mut columns, mut basis) = (Vec::new(), Vec::<Array1<f64>>::new());
        for (index, column) in records.axis_iter(Axis(1)).enumerate() {
            let (centre, spread) = (column.mean().unwrap_or(0.0), column.std(0.0));
            let mut rest = (&column - centre) / spread;
            basis
                .iter()
                .for_each(|direction| rest.scaled_add(-rest.dot(direction), direction));
            let length = rest.dot(&rest).sqrt();
            if spread.is_normal() && length > 1e-6 * (records.nrows() as f64).sqrt() {
                basis.push(rest / length);
                columns.push((index, centre, spread));
            }
        }
        Self { columns }
    }

    fn apply(&self, records: &Array2<f64>) -> Array2<f64> {
        Array2::from_shape_fn((records.nrows(), self.columns.len()), |(row, kept)| {
            let (column, centre, spread) = self.columns[kept];
            (records[(row, column)] - centre) / spread
        })
    }
}
