//! Besides its score, a tuned model carries settings for the rest of the policy, such as the guard
//! and the source of estimates. `Steering` holds them, and is stored in the model file.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::guard::{Guard, Load};
use crate::core::estimate::Memory;
use crate::core::workload::TokenKind;
use crate::core::workload::time::{DAY, MINUTE, SECOND, Span};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Steering {
    pub guard: Option<Guard>,
    /// If the model ranks by estimates from history, what it had learned about the sizes and limits
    /// of jobs.
    pub history: Option<Memory>,
    /// This is set if backfilling also plans with those estimates.
    pub reserve: Option<Reserve>,
    pub victims: Option<VictimWeights>,
    /// Whether jobs also start between rounds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fills: bool,
    /// This is set if the model is meant to be the site factor in Slurm's multifactor sum.
    pub site: Option<SiteMap>,
    /// This is set if a replay orders the queue by planning ahead. The score then only indicates
    /// which jobs a plan would favour.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanSettings>,
    /// What a token was in the training jobs, if their trace said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<TokenKind>,
    /// How the training jobs got their X from a QOS or a partition, as lists such as
    /// `high=0,normal=2`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub importance: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Conditions>,
}

impl Steering {
    /// Lists, in words for the user, what the model needs in addition to a score for each job.
    pub fn needs_besides_a_score(&self) -> Vec<&'static str> {
        let parts = [
            self.plan.map(|_| "the order `plan`"),
            self.history.as_ref().map(|_| "estimates from history"),
            self.victims.map(|_| "its own choice of jobs to yield"),
            self.site.as_ref().map(|_| "Slurm's priority as its base"),
        ];
        parts.into_iter().flatten().collect()
    }
}

/// The conditions under which a model was evaluated. They are stored because a service or an
/// exported file has no trace to take them from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub load: Load,
    pub round: Span,
    pub yield_limit: usize,
    pub yield_cost: Span,
    /// The model's admission rule and the trace's default rule, under the names that results use.
    pub admission: String,
    pub default_admission: String,
}

impl Conditions {
    /// The search replays a model at up to about this much more or less load than the recorded one.
    const TESTED_CHANGE_OF_LOAD: f64 = 0.15;

    /// Whether the same jobs would load a cluster of this capacity much more, or much less, than
    /// the cluster on which the model was tuned.
    pub fn is_far_from(&self, capacity: u64) -> bool {
        let change = capacity as f64 / f64::from(self.load.capacity) - 1.0;
        change.abs() > Self::TESTED_CHANGE_OF_LOAD
    }
}

/// The settings of the order `plan`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PlanSettings {
    /// The wait that a job should not exceed, as a fraction of the baseline's longest recent wait.
    pub deadline: f64,
    /// The number of changes to the order that one round tries.
    pub moves: u32,
    pub seed: u64,
}

impl PlanSettings {
    pub const DEFAULT: Self = Self {
        // A plan cannot keep every deadline, so this leaves a margin below the baseline's longest
        // wait. A higher share lowers the mean delay further, but passes that wait more often.
        deadline: 0.6,
        moves: 20,
        seed: crate::core::workload::DEFAULT_SEED,
    };
    pub const DEADLINES: std::ops::RangeInclusive<f64> = 0.01..=100.0;
    pub const MOST_MOVES: u32 = 10_000;

    pub fn is_sound(&self) -> bool {
        Self::DEADLINES.contains(&self.deadline) && self.moves <= Self::MOST_MOVES
    }
}

/// The run time that backfilling plans with is the estimate from history times one of these
/// factors, but never more than the job's limit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reserve {
    /// The factor for a waiting job that could be backfilled.
    pub waiting_factor: f64,
    /// The factor for the expected end of a running job.
    pub running_factor: f64,
}

impl Reserve {
    /// This factor is so large that the job's limit is used instead of the estimate.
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

/// Keys of `slurm.conf`, each with its value.
pub type SchedulerSettings = BTreeMap<String, String>;

/// How a score becomes Slurm's site factor.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SiteMap {
    /// The factor runs from 0 to this value.
    pub range: u32,
    /// The score that maps to the highest factor, and the score that maps to 0. If they are not
    /// set, the best and the worst score in the queue are used.
    pub scores: Option<(f64, f64)>,
    /// The priority weights that the mapping was tuned for.
    pub tuned_for: SlurmWeights,
    /// The other settings of the scheduler in the replays. It is empty if no `slurm.conf` stated
    /// them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scheduler: SchedulerSettings,
    /// Whether a filter removed jobs from the replays.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_filtered: bool,
    /// That filter's conditions on the partition and the QOS, such as `partition=gpu`. Its other
    /// conditions are not stored, because they could name users.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filter: Vec<String>,
    /// How often the factors were written in the replays, if that was not the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refresh: Option<Span>,
    /// The most jobs that were updated at a time in the replays, if that was not the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most_updates: Option<u32>,
}

impl SiteMap {
    pub const DEFAULT_REFRESH: Span = Span(5 * MINUTE);
    /// The shortest interval at which `advise` can write the factors.
    pub const SHORTEST_REFRESH: Span = Span(SECOND);
    pub const DEFAULT_UPDATES: u32 = 200;

    pub fn most_updates(&self) -> u32 {
        self.most_updates.unwrap_or(Self::DEFAULT_UPDATES)
    }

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
    /// A half-life of 0 means that usage does not decay.
    pub half_life: Span,
    pub period: Span,
    pub favor_small: bool,
    pub size_relative_to_time: bool,
    /// Whether to use classic fair share instead of Fair Tree.
    pub classic: bool,
    pub dampening: f64,
}

impl SlurmWeights {
    /// The settings of a `slurm.conf` that sets nothing.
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

    /// The weights to assume without a `slurm.conf`. Slurm's default weights are all 0, which would
    /// give plain first-come, first-served order.
    pub const TYPICAL: Self = Self {
        age: 1000,
        fairshare: 10_000,
        size: 1000,
        partition: 1000,
        qos: 1000,
        ..Self::UNSET
    };

    /// Returns the largest possible sum of the weighted factors.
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

    /// Returns the default range of the site factor. It equals all other factors together, but is
    /// at least 1000 and at most what Slurm accepts.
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
            half_life,
            period,
            favor_small,
            size_relative_to_time,
            classic,
            dampening,
        } = self;
        write!(
            f,
            "age {age} (full at {max_age}), fair share {fairshare}, size {size}, partition \
             {partition}, QOS {qos}"
        )?;
        // The other settings are only named if they differ from Slurm's defaults.
        let others = [
            (*half_life != Self::UNSET.half_life).then(|| format!("half-life {half_life}")),
            (*period != Self::UNSET.period).then(|| format!("calculation period {period}")),
            (*dampening != Self::UNSET.dampening).then(|| format!("dampening {dampening}")),
            favor_small.then(|| "small jobs favoured".into()),
            size_relative_to_time.then(|| "size relative to time".into()),
            classic.then(|| "classic fair share".into()),
        ];
        let mut others = others.iter().flatten();
        others.try_for_each(|setting| write!(f, ", {setting}"))
    }
}
