//! This module fits and validates random forests and boosted regression trees. It works on plain
//! numbers, and knows nothing about jobs.
//!
//! - `fit` fits an ensemble with the settings in `params`, and `weighted` adds row weights.
//! - `grow` grows one tree on the presorted data in `columns`.
//! - `ensemble` holds the fitted trees and predicts from them, and `storage` converts them to
//!   bytes.
//! - `validate`, `search` and `baselines` provide cross-validation, a search for good settings, and
//!   linear models to compare with.

pub mod baselines;
mod columns;
mod ensemble;
mod fit;
mod grow;
mod params;
pub mod search;
mod storage;
pub mod validate;
#[cfg(feature = "python")]
pub mod weighted;

#[cfg(test)]
mod tests;

pub use ensemble::{Ensemble, Node};
pub use params::{EnsembleParams, Learner, ValidEnsembleParams};

impl From<linfa::Error> for crate::core::error::Error {
    fn from(error: linfa::Error) -> Self {
        Self::Unsuitable(error.to_string())
    }
}
