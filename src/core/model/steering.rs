//! What a tuned model sets besides the order of the queue.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::guard::{Guard, Load};
use crate::core::estimate::Memory;
use crate::core::workload::TokenKind;
use crate::core::workload::time::{DAY, MINUTE, Span};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Steering {
    pub guard: Option<Guard>,
    /// Set if the model ranks by estimates from history: what it had learned about sizes and
    /// limits of jobs.
    pub history: Option<Memory>,
    /// Set if backfilling plans on those estimates too.
    pub reserve: Option<Reserve>,
    pub victims: Option<VictimWeights>,
    /// Whether jobs also start between rounds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fills: bool,
    /// Set if the model is meant as the site term of Slurm's multifactor sum.
    pub site: Option<SiteMap>,
    /// Set if a replay orders the queue by looking ahead. The score then only says which jobs a
    /// plan would favour.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanSettings>,
    /// What a token was in the jobs that the model learned from, if they said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<TokenKind>,
    /// How those jobs got their X from a QOS or a partition, as lists of the form
    /// `high=0,normal=2`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub importance: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Conditions>,
}

/// The cluster on which a model was judged. A service or an exported file has no trace from which
/// to take these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub load: Load,
    pub round: Span,
    pub yield_limit: usize,
    pub yield_cost: Span,
    /// The model's admission rule and the trace's default one, as results name them.
    pub admission: String,
    pub default_admission: String,
}

/// The settings of the order `plan`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PlanSettings {
    /// The wait that a job should not pass, as a share of the longest that the baseline has had
    /// lately.
    pub deadline: f64,
    /// The changes to the order that one round tries.
    pub moves: u32,
    pub seed: u64,
}

impl PlanSettings {
    pub const DEFAULT: Self = Self {
        deadline: 0.8,
        moves: 20,
        seed: crate::core::workload::DEFAULT_SEED,
    };
    pub const DEADLINES: std::ops::RangeInclusive<f64> = 0.01..=100.0;
    pub const MOST_MOVES: u32 = 10_000;

    pub fn is_sound(&self) -> bool {
        Self::DEADLINES.contains(&self.deadline) && self.moves <= Self::MOST_MOVES
    }
}

/// The estimate that reserves: the one from history times a factor, and never more than the limit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reserve {
    /// For a job that asks to be backfilled.
    pub waiting_factor: f64,
    /// For the expected end of a running job.
    pub running_factor: f64,
}

impl Reserve {
    /// A factor so large that the job's limit takes over.
    pub const UP_TO_LIMIT: f64 = 1e6;
    pub const AS_ESTIMATED: Self = Self {
        waiting_factor: 1.0,
        running_factor: 1.0,
    };
}

/// Among running jobs of the same X, the one with the highest weighted sum yields first.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct VictimWeights {
    pub log_tokens: f64,
    pub log_remaining: f64,
    pub log_waited: f64,
}

/// How a score becomes Slurm's site factor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SiteMap {
    /// The factor runs from 0 to this.
    pub range: u32,
    /// The score that gets the whole range, and the score that gets none of it. If they are not
    /// set, they are the best and the worst score in the queue.
    pub scores: Option<(f64, f64)>,
    /// The cluster's settings that the mapping was tuned for.
    pub tuned_for: SlurmWeights,
    /// How often the factors were written in the replays, if that was not the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh: Option<Span>,
}

impl SiteMap {
    pub const DEFAULT_REFRESH: Span = Span(5 * MINUTE);

    pub fn refresh(&self) -> Span {
        self.refresh.unwrap_or(Self::DEFAULT_REFRESH)
    }

    pub fn factor(score: f64, (best, worst): (f64, f64), range: u32) -> u32 {
        let share = if worst > best {
            (worst - score) / (worst - best)
        } else {
            0.0
        };
        (share.clamp(0.0, 1.0) * f64::from(range)).round() as u32
    }
}

/// The settings of Slurm's multifactor sum.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SlurmWeights {
    pub age: u32,
    pub fairshare: u32,
    pub size: u32,
    pub partition: u32,
    pub qos: u32,
    pub max_age: Span,
    /// 0 for no decay.
    pub half_life: Span,
    pub period: Span,
    pub favor_small: bool,
    pub size_relative_to_time: bool,
    /// Classic fair share in place of Fair Tree.
    pub classic: bool,
    pub dampening: f64,
}

impl SlurmWeights {
    /// What a `slurm.conf` that sets nothing means.
    pub const UNSET: Self = Self {
        age: 0,
        fairshare: 0,
        size: 0,
        partition: 0,
        qos: 0,
        max_age: Span(7 * DAY),
        half_life: Span(7 * DAY),
        period: Span(5 * MINUTE),
        favor_small: false,
        size_relative_to_time: false,
        classic: false,
        dampening: 1.0,
    };

    /// For want of a `slurm.conf`: Slurm's own weights are all 0, which would be plain FCFS.
    pub const TYPICAL: Self = Self {
        age: 1000,
        fairshare: 10_000,
        size: 1000,
        partition: 1000,
        qos: 1000,
        ..Self::UNSET
    };

    /// The most that the weighted factors can add up to.
    pub fn total(&self) -> u64 {
        [
            self.age,
            self.fairshare,
            self.size,
            self.partition,
            self.qos,
        ]
        .into_iter()
        .map(u64::from)
        .sum()
    }

    /// The default bound of the site term: as much as all other factors together, within what Slurm
    /// takes.
    pub fn site_range(&self) -> u32 {
        self.total()
            .clamp(1000, crate::core::limits::SLURM_FACTOR.into()) as u32
    }
}

impl fmt::Display for SlurmWeights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            age,
            fairshare,
            size,
            partition,
            qos,
            max_age,
            ..
        } = self;
        write!(
            f,
            "age {age} (full at {max_age}), fair share {fairshare}, size {size}, partition \
             {partition}, QOS {qos}"
        )
    }
}
