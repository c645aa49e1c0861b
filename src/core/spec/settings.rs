//! These are the priority and scheduling settings in a `ClusterSpec`. Their defaults are Slurm's,
//! except for the admission rule.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::core::keyword::keywords;
use crate::core::model::SlurmWeights;
use crate::core::policy::Admission;
use crate::core::workload::site::{Passes, Preemption, Weights};
use crate::core::workload::time::{SECOND, Span};

/// The formula that orders the queue. With no weights, jobs go in order of submission.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Priority {
    pub weight_age: u32,
    pub weight_fairshare: u32,
    pub weight_size: u32,
    pub weight_partition: u32,
    pub weight_qos: u32,
    pub weight_association: u32,
    pub weight_resources: Weights,
    pub max_age: Span,
    pub half_life: Span,
    pub period: Span,
    pub favor_small: bool,
    pub size_relative_to_time: bool,
    /// Whether to use Slurm's classic fair-share formula instead of Fair Tree.
    pub classic: bool,
    pub dampening: u32,
    /// Each `raw_` flag means that a factor is used as it is, instead of being divided by the
    /// largest factor of its kind.
    pub raw_partition: bool,
    pub raw_qos: bool,
    pub raw_association: bool,
    pub raw_resources: bool,
    /// Age counts from the submission, even while a job is not eligible.
    pub accrue_always: bool,
    /// Whether a job is billed for its most expensive resource instead of the sum of all.
    pub bill_dearest: bool,
    /// Whether the cluster uses Slurm's `priority/basic`, which ignores all weights.
    pub basic: bool,
    /// Slurm ignores the weights of age and fair share if it has no accounting database.
    pub has_database: bool,
}

impl Default for Priority {
    fn default() -> Self {
        let SlurmWeights {
            max_age,
            half_life,
            period,
            ..
        } = SlurmWeights::UNSET;
        Self {
            weight_age: 0,
            weight_fairshare: 0,
            weight_size: 0,
            weight_partition: 0,
            weight_qos: 0,
            weight_association: 0,
            weight_resources: Weights::new(),
            max_age,
            half_life,
            period,
            favor_small: false,
            size_relative_to_time: false,
            classic: false,
            dampening: 1,
            raw_partition: false,
            raw_qos: false,
            raw_association: false,
            raw_resources: false,
            accrue_always: false,
            bill_dearest: false,
            basic: false,
            has_database: true,
        }
    }
}

impl Priority {
    /// Returns the weights that are in effect.
    pub fn weights(&self) -> SlurmWeights {
        if self.basic {
            return SlurmWeights::UNSET;
        }
        SlurmWeights {
            age: self.weight_age * u32::from(self.has_database),
            fairshare: self.weight_fairshare * u32::from(self.has_database),
            size: self.weight_size,
            partition: self.weight_partition,
            qos: self.weight_qos,
            max_age: self.max_age,
            half_life: self.half_life,
            period: self.period,
            favor_small: self.favor_small,
            size_relative_to_time: self.size_relative_to_time,
            classic: self.classic,
            dampening: self.dampening.max(1).into(),
        }
    }

    pub fn has_weights(&self) -> bool {
        let weights = [
            self.weight_age,
            self.weight_fairshare,
            self.weight_size,
            self.weight_partition,
            self.weight_qos,
            self.weight_association,
        ];
        weights != [0; 6] || !self.weight_resources.is_empty()
    }

    /// Returns a warning if some of the weights have no effect.
    pub fn warning(&self) -> Option<&'static str> {
        if self.basic {
            return self
                .has_weights()
                .then_some("under priority/basic its PriorityWeight settings have no effect");
        }
        (!self.has_database && [self.weight_age, self.weight_fairshare] != [0; 2]).then_some(
            "without slurmdbd as its AccountingStorageType, Slurm ignores the weights of age and \
             fair share, and so does the replay",
        )
    }
}

/// The settings for how jobs are taken from the queue, and which resources they get.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Scheduling {
    pub admission: Admission,
    /// This and `passes` only apply under the admission rule `slurm`.
    pub backfill: bool,
    pub passes: Passes,
    pub whole_nodes: bool,
    pub whole_cores: bool,
    /// If this is not set, memory counts unless jobs get whole nodes.
    pub count_memory: Option<bool>,
    pub least_loaded: bool,
    pub default_memory: DefaultMemory,
    /// How long a job may run past its limit. Killing it then takes a further `kill_wait`.
    pub overtime: Span,
    pub kill_wait: Span,
    pub preemption: Preemption,
    pub preempt_mode: PreemptMode,
    /// How long a job runs before it can be preempted.
    pub preempt_exempt_time: Span,
    pub requeue: bool,
    /// Whether the limits of QOS and associations are enforced.
    pub enforce_limits: bool,
    pub licences: BTreeMap<String, u64>,
}

impl Default for Scheduling {
    fn default() -> Self {
        Self {
            admission: Admission::Easy,
            backfill: true,
            passes: Passes::default(),
            whole_nodes: false,
            whole_cores: true,
            count_memory: None,
            least_loaded: false,
            default_memory: DefaultMemory::default(),
            overtime: Span(0),
            kill_wait: Span(30 * SECOND),
            preemption: Preemption::Off,
            preempt_mode: PreemptMode::Off,
            preempt_exempt_time: Span(0),
            requeue: true,
            enforce_limits: true,
            licences: BTreeMap::new(),
        }
    }
}

impl Scheduling {
    /// Returns the parameters of the passes that are in effect.
    pub fn passes(&self) -> Passes {
        let mut passes = self.passes.clone();
        passes.backfill_interval = passes.backfill_interval.filter(|_| self.backfill);
        // If the tests are limited both per user and per association, Slurm drops the limit per
        // user.
        if passes.tests_each[2] != Passes::ALL {
            passes.tests_each[0] = Passes::ALL;
        }
        passes
    }
}

/// The megabytes for a job that requests no memory. If both are set, `per_node` applies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct DefaultMemory {
    pub per_cpu: u32,
    pub per_node: u32,
}

keywords! {
    pub enum PreemptMode {
        /// Its jobs are not preempted
        Off = "off",
        /// A preempted job is cancelled
        Cancel = "cancel",
        /// A preempted job goes back to the queue
        Requeue = "requeue",
    }
}

impl PreemptMode {
    /// Returns the mode that a list of Slurm's keywords selects, if it contains a known mode.
    pub fn among(words: &[String]) -> Option<Self> {
        let modes = [
            ("requeue", Self::Requeue),
            ("cancel", Self::Cancel),
            ("off", Self::Off),
            ("suspend", Self::Off),
        ];
        let found = modes
            .into_iter()
            .find(|(name, _)| words.iter().any(|word| word == name));
        found.map(|(_, mode)| mode)
    }

    /// Returns whether a preempted job is requeued, or `None` if jobs are not preempted.
    pub fn requeues(self) -> Option<bool> {
        (self != Self::Off).then_some(self == Self::Requeue)
    }
}
