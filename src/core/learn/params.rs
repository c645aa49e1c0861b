//! These are the settings for fitting a forest or boosted trees. Following linfa's convention,
//! `EnsembleParams` is the unchecked builder and `ValidEnsembleParams` is the checked result.

use linfa::ParamGuard;
use serde::{Deserialize, Serialize};

use crate::core::error::Error;
use crate::core::keyword::keywords;
use crate::core::limits;

keywords! {
    /// The kind of model.
    #[non_exhaustive]
    pub enum Learner {
        /// A random forest
        Forest = "forest",
        /// Gradient-boosted shallow trees
        Boosted = "boosted",
    }
}

/// Settings that have been checked. This is the type that implements linfa's `Fit`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ValidEnsembleParams {
    pub(crate) learner: Learner,
    pub(crate) trees: usize,
    pub(crate) max_features: f64,
    pub(crate) max_depth: Option<usize>,
    pub(crate) min_leaf: usize,
    /// If this is set, a forest draws rows with replacement, and boosting uses a random half of the
    /// rows for each tree.
    pub(crate) bootstrap: bool,
    pub(crate) learning_rate: f64,
    pub(crate) seed: u64,
    /// For each column, +1 if predictions may only rise with it, -1 if they may only fall, and 0 if
    /// they are free. An empty list means no constraints.
    pub(crate) directions: Vec<i8>,
}

/// The settings of a forest or of boosted trees. Fit them with linfa's `Fit`.
#[derive(Debug, Clone, PartialEq)]
pub struct EnsembleParams(pub(crate) ValidEnsembleParams);

impl EnsembleParams {
    /// A random forest of 225 full-depth trees, in which each split considers three quarters of the
    /// columns.
    pub fn forest() -> Self {
        Self(ValidEnsembleParams {
            learner: Learner::Forest,
            trees: 225,
            max_features: 0.75,
            max_depth: None,
            min_leaf: 1,
            bootstrap: true,
            learning_rate: 1.0,
            seed: crate::core::workload::DEFAULT_SEED,
            directions: Vec::new(),
        })
    }

    /// Gradient-boosted trees of depth 2.
    pub fn boosted() -> Self {
        Self(ValidEnsembleParams {
            learner: Learner::Boosted,
            trees: 1000,
            max_depth: Some(2),
            learning_rate: 0.1,
            ..Self::forest().0
        })
    }

    /// Sets the number of trees.
    #[must_use]
    pub fn trees(mut self, trees: usize) -> Self {
        self.0.trees = trees;
        self
    }

    /// Sets the share of the columns that each split may choose from.
    #[must_use]
    pub fn max_features(mut self, share: f64) -> Self {
        self.0.max_features = share;
        self
    }

    /// Sets the seed. One seed gives the same trees on any number of threads.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.0.seed = seed;
        self
    }
}

impl ValidEnsembleParams {
    /// Refuses settings that no fit could use.
    pub(crate) fn verify(&self) -> Result<(), Error> {
        let is_share = |value: f64| value > 0.0 && value <= 1.0;
        let checks = [
            (
                "trees",
                (1..=limits::TREES).contains(&self.trees),
                format!("%s must be from 1 to {}", limits::TREES),
            ),
            (
                "max-features",
                is_share(self.max_features),
                "%s is a share of the features: above 0, and at most 1".into(),
            ),
            (
                "max-depth",
                self.max_depth != Some(0),
                "%s must be at least 1".into(),
            ),
            (
                "min-leaf",
                self.min_leaf > 0,
                "%s must be at least 1".into(),
            ),
            (
                "learning-rate",
                is_share(self.learning_rate),
                "%s must be above 0, and at most 1".into(),
            ),
        ];
        let broken = checks.into_iter().find(|(_, holds, _)| !holds);
        broken.map_or(Ok(()), |(setting, _, problem)| {
            Err(Error::setting(problem, &[setting]))
        })
    }
}

impl ParamGuard for EnsembleParams {
    type Checked = ValidEnsembleParams;
    type Error = Error;

    fn check_ref(&self) -> Result<&ValidEnsembleParams, Error> {
        self.0
            .verify()
            .map(|()| &self.0)
            .map_err(|error| error.spelled(|setting| setting.replace('-', "_")))
    }

    fn check(self) -> Result<ValidEnsembleParams, Error> {
        self.check_ref()?;
        Ok(self.0)
    }
}
