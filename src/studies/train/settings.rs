//! Defines the settings of a training, and turns them into the learner's parameters and the model's
//! schema.

use serde::{Deserialize, Serialize};

use super::features::FeatureSettings;
use crate::core::error::Result;
use crate::core::features::{Extra, Input, Needs, Schema};
use crate::core::learn::{EnsembleParams, Learner, ValidEnsembleParams};
use crate::edges::settings_file::Section;
use crate::edges::table::TableSettings;

/// How to learn a priority from labelled jobs.
///
/// With serde, the keys are those of a scenario file's `[train]` table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TrainSettings {
    #[serde(flatten)]
    pub(crate) learning: LearningSettings,
    #[serde(flatten)]
    pub(crate) features: FeatureSettings,
    #[serde(flatten)]
    pub(crate) table: TableSettings,
    /// A scenario file sets the seed at its top level, not under `[train]`.
    pub(crate) seed: Option<u64>,
}

/// The settings of the learner. A field that is `None` takes the learner's default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct LearningSettings {
    pub learner: Option<Learner>,
    pub trees: Option<usize>,
    pub max_features: Option<f64>,
    pub max_depth: Option<usize>,
    pub min_leaf: Option<usize>,
    pub no_bootstrap: bool,
    pub learning_rate: Option<f64>,
    pub monotone: bool,
    /// The number of folds for cross-validation.
    pub cv: Option<usize>,
    pub search: bool,
}

impl TrainSettings {
    /// Reads the settings from all the remaining keys of the section. An unknown key is an error.
    pub(crate) fn of_section(mut section: Section) -> Result<Self> {
        let settings = Self {
            learning: section.settings()?,
            features: section.settings()?,
            table: section.settings()?,
            seed: None,
        };
        section.finish().map(|()| settings)
    }

    pub(super) fn params_for(&self, schema: &Schema, seed: u64) -> Result<ValidEnsembleParams> {
        let signs = schema
            .owners()
            .into_iter()
            .map(|feature| schema.features[feature].direction.sign());
        Ok(ValidEnsembleParams {
            directions: signs.filter(|_| self.learning.monotone).collect(),
            ..self.params(seed)?
        })
    }

    fn params(&self, seed: u64) -> Result<ValidEnsembleParams> {
        let defaults = if self.learning.learner == Some(Learner::Boosted) {
            EnsembleParams::boosted()
        } else {
            EnsembleParams::forest()
        }
        .0;
        let params = ValidEnsembleParams {
            trees: self.learning.trees.unwrap_or(defaults.trees),
            max_features: self.learning.max_features.unwrap_or(defaults.max_features),
            max_depth: self.learning.max_depth.or(defaults.max_depth),
            min_leaf: self.learning.min_leaf.unwrap_or(defaults.min_leaf),
            learning_rate: self
                .learning
                .learning_rate
                .unwrap_or(defaults.learning_rate),
            bootstrap: !self.learning.no_bootstrap,
            seed,
            ..defaults
        };
        params.verify().map(|()| params)
    }

    pub(super) fn schema(&self, extras: Vec<Extra>, monotone: bool) -> Result<Schema> {
        let mut choice = self.features.clone();
        if self.learning.learner == Some(Learner::Boosted)
            && choice.keeps("quota")
            && choice.keeps("tokens")
        {
            choice.add_ratio.push("quota/tokens".into());
        }
        choice.schema(extras, monotone)
    }

    /// Checks the settings, and says what the labelled table must hold.
    pub(super) fn needs(&self) -> Result<Needs> {
        self.params(0)?;
        let extras = self.features.extras();
        let schema = self.schema(extras.clone(), self.learning.monotone)?;
        let inputs = Input::STANDARD
            .into_iter()
            .filter(|&input| schema.features.iter().any(|feature| feature.reads(input)));
        Ok(Needs {
            inputs: inputs.collect(),
            extras,
            labels: true,
            ..Needs::default()
        })
    }
}
