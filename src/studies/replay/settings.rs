//! Defines the settings of a replay. The command line, scenario files, sweep files and Rust callers
//! all fill the same types.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::moment::Moment;
use crate::core::error::Result;
use crate::core::keyword::{keywords, serde_as_text};
use crate::core::model::Guard;
use crate::core::workload::time::Span;
use crate::edges::settings_file::Section;
use crate::edges::table::{ClusterSettings, Pair, TableSettings};
use crate::studies::verdict::Repeats;

/// Every setting of a replay but its policies.
///
/// With serde, the keys are those of a scenario file's `[replay]` table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplaySettings {
    #[serde(flatten)]
    pub(crate) cluster: ClusterSettings,
    #[serde(flatten)]
    pub(crate) window: WindowSettings,
    #[serde(flatten)]
    pub(crate) policy: PolicySettings,
    #[serde(flatten)]
    pub(crate) table: TableSettings,
}

impl ReplaySettings {
    /// Reads the settings from all the remaining keys of the section. An unknown key is an error.
    pub(crate) fn of_section(mut section: Section) -> Result<Self> {
        let settings = Self {
            cluster: section.settings()?,
            window: section.settings()?,
            policy: section.settings()?,
            table: section.settings()?,
        };
        section.finish().map(|()| settings)
    }

    /// Resolves every path in the settings relative to `folder`.
    pub(crate) fn relative_to(mut self, folder: &Path) -> Self {
        let PolicySettings {
            slurm_conf,
            shares,
            qos,
            assoc,
            events,
            reservations,
            capacity_conf,
            ..
        } = &mut self.policy;
        for file in [
            &mut self.cluster.cluster,
            &mut self.cluster.quotas,
            slurm_conf,
            shares,
            qos,
            assoc,
            events,
            reservations,
            capacity_conf,
        ]
        .into_iter()
        .flatten()
        {
            *file = folder.join(&*file);
        }
        self
    }
}

/// The rounds and the window of a replay.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct WindowSettings {
    pub round: Option<Span>,
    pub yield_limit: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub yield_cost: Option<Span>,
    pub from: Option<Moment>,
    pub until: Option<Moment>,
    pub warmup: Option<Span>,
}

impl WindowSettings {
    /// The names of the settings that are set and that only apply to a plain pool.
    pub fn of_plain_pool(&self) -> impl Iterator<Item = &'static str> {
        let all = [
            ("round", self.round.is_some_and(|round| round.0 > 0)),
            ("yield-limit", self.yield_limit.is_some()),
            ("yield-cost", self.yield_cost.is_some()),
        ];
        all.into_iter()
            .filter_map(|(setting, is_set)| is_set.then_some(setting))
    }
}

/// The settings that all the policies of one call share.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct PolicySettings {
    /// Parameters for every policy that has them.
    #[serde(alias = "param")]
    pub set: Vec<Pair>,
    pub slurm_conf: Option<PathBuf>,
    pub shares: Option<PathBuf>,
    pub qos: Option<PathBuf>,
    pub assoc: Option<PathBuf>,
    pub events: Option<PathBuf>,
    pub reservations: Option<PathBuf>,
    pub capacity_conf: Option<PathBuf>,
    pub depth: Option<u32>,
    pub estimates: Option<Estimates>,
    pub guard: Option<GuardSetting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<u8>,
}

impl PolicySettings {
    pub fn repeats(&self, seed: u64) -> Repeats {
        Repeats {
            asked: self.repeats.map(usize::from),
            seed,
        }
    }
}

keywords! {
    /// Where run-time estimates come from.
    #[non_exhaustive]
    pub enum Estimates {
        /// The estimate that each job declares, or else its time limit
        Declared = "declared",
        /// Estimates that are learned from the jobs that have finished
        History = "history",
        /// Learned estimates for ranking, and declared estimates for backfilling
        HistoryRank = "history-rank",
        /// The true run times, which no real scheduler knows
        Exact = "exact",
    }
}

/// The wait after which the guard moves a job to the front, or `None` for `off`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GuardSetting(pub Option<Span>);

impl GuardSetting {
    pub fn guard(self) -> Option<Guard> {
        self.0.map(|Span(wait)| Guard::fixed(wait))
    }
}

impl FromStr for GuardSetting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "off" {
            Ok(Self(None))
        } else {
            text.parse()
                .map(Some)
                .map(Self)
                .map_err(|problem| problem + "; or `off`")
        }
    }
}

impl fmt::Display for GuardSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(wait) => wait.fmt(f),
            None => f.write_str("off"),
        }
    }
}

serde_as_text!(GuardSetting);
