//! Defines the settings of a tuning, with their defaults and the checks on their values.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::holdback::MOST_HELD_BACK;
use super::objective::Objective;
use crate::core::error::{Error, Result};
use crate::core::keyword::keywords;
use crate::core::limits::SLURM_FACTOR;
use crate::core::workload::time::Span;
use crate::edges::settings_file::Section;
use crate::edges::table::Pair;
use crate::studies::replay::{Moment, ReplaySettings};

/// How to learn a priority from replays alone.
///
/// With serde, the keys are the options of `ares tune` without their dashes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TuneSettings {
    #[serde(flatten)]
    pub(crate) search: SearchSettings,
    #[serde(flatten)]
    pub(crate) replay: ReplaySettings,
    pub(crate) seed: Option<u64>,
}

impl TuneSettings {
    /// Reads the settings from all the remaining keys of the section.
    pub(crate) fn of_section(mut section: Section) -> Result<Self> {
        let (search, folder): (_, &Path) = (section.settings()?, &section.folder.clone());
        Ok(Self {
            search,
            replay: ReplaySettings::of_section(section)?.relative_to(folder),
            seed: None,
        })
    }
}

keywords! {
    /// What a tuning may return.
    #[non_exhaustive]
    pub enum Form {
        /// The best of a formula, `plan` and the classical orders
        Best = "best",
        /// A short formula
        Formula = "formula",
        /// A random forest, on labels that come from replays
        Forest = "forest",
        /// Settings for Slurm itself, as a slurm.conf
        Weights = "weights",
    }
}

keywords! {
    /// Where a tuned policy is going to run.
    #[non_exhaustive]
    pub enum Target {
        /// `ares serve`, which carries out any policy
        Ares = "ares",
        /// An exported file: a score and a guard, on the declared estimates
        Onnx = "onnx",
        /// `ares advise`: a site factor that is added to Slurm's priority
        Slurm = "slurm",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct SearchSettings {
    /// Where the policy will run. The search only considers policies that can run there.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
    /// The policy to beat, whose admission rule is used throughout.
    pub baseline: Option<String>,
    /// A rule file whose constants are tuned, in place of the built-in score.
    pub rule: Option<PathBuf>,
    pub learner: Option<Form>,
    /// A model whose scores are kept.
    pub around: Option<PathBuf>,
    /// Whether the tuned policy also starts jobs between rounds.
    pub fill: bool,
    pub evaluations: Option<u32>,
    pub time: Option<Span>,
    /// The percentage of the jobs, at the end of the window, on which the result is judged and not
    /// trained.
    pub holdback: f64,
    /// The moment at which the held-back part begins. It takes precedence over `holdback`.
    pub holdback_from: Option<Moment>,
    /// The metrics to lower, as `NAME=WEIGHT,...`.
    pub objective: String,
    pub max_delay_ratio: f64,
    pub important_ratio: f64,
    /// Upper limits on other metrics, as ratios to the baseline's values.
    pub allow: Vec<Pair>,
    pub site_range: Option<u32>,
}

impl Default for SearchSettings {
    fn default() -> Self {
        Self {
            target: None,
            baseline: None,
            rule: None,
            learner: None,
            around: None,
            fill: false,
            holdback_from: None,
            allow: Vec::new(),
            evaluations: None,
            time: None,
            holdback: 20.0,
            objective: "delay=1,slowdown=1,important=0.5".into(),
            max_delay_ratio: 1.0,
            important_ratio: 1.0,
            site_range: None,
        }
    }
}

impl SearchSettings {
    pub(super) fn check(&self) -> Result<()> {
        let forms = [
            ("rule", self.rule.is_some()),
            ("around", self.around.is_some()),
            ("learner", self.learner.is_some()),
        ];
        let given = Vec::from_iter(forms.into_iter().filter(|&(_, is_set)| is_set));
        if let [(first, _), (second, _), ..] = given[..] {
            return Err(Error::setting(
                "%s and %s each say what to learn; give one of them",
                &[first, second],
            ));
        }
        let checks = [
            (
                "for",
                self.learner != Some(Form::Weights)
                    || self.target.is_none_or(|target| target == Target::Slurm),
                "the weights of a slurm.conf are for Slurm alone, so leave out %s".into(),
            ),
            (
                "evaluations",
                self.evaluations != Some(0),
                "%s must be at least 1".into(),
            ),
            (
                "holdback",
                (0.0..=MOST_HELD_BACK).contains(&self.holdback),
                format!("%s must be a percentage from 0 to {MOST_HELD_BACK}"),
            ),
            (
                "site-range",
                self.site_range
                    .is_none_or(|range| (1..=SLURM_FACTOR).contains(&range)),
                format!("%s must be from 1 to {SLURM_FACTOR}"),
            ),
        ];
        match checks.into_iter().find(|(_, holds, _)| !holds) {
            Some((setting, _, problem)) => Err(Error::setting(problem, &[setting])),
            None => Objective::new(self).map(drop),
        }
    }
}
