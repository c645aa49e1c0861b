//! Regression trees, forests, boosting and validation. This module knows numbers, and nothing of
//! jobs.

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
