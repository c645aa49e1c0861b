//! The settings of a cluster's scheduler. The defaults are those of Slurm, but for the admission
//! rule.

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
    /// Slurm's classic formula for fair share, in place of Fair Tree.
    pub classic: bool,
    pub dampening: u32,
    /// These say that a factor counts as it is, and is not divided by the largest of its kind.
    pub raw_partition: bool,
    pub raw_qos: bool,
    pub raw_association: bool,
    pub raw_resources: bool,
    /// Age counts from the submission, even while a job is not eligible.
    pub accrue_always: bool,
    /// A job is billed for its dearest resource, and not for their sum.
    pub bill_dearest: bool,
    /// Slurm's `priority/basic`, under which no weight counts.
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
    /// The weights that really count.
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

    /// Says so if some of its weights do not count.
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

/// How jobs are taken from the queue, and what they get.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Scheduling {
    pub admission: Admission,
    /// These two only count under the admission rule `slurm`.
    pub backfill: bool,
    pub passes: Passes,
    pub whole_nodes: bool,
    pub whole_cores: bool,
    /// If this is not set, memory counts unless jobs get whole nodes.
    pub count_memory: Option<bool>,
    pub least_loaded: bool,
    pub default_memory: DefaultMemory,
    /// How long past its limit a job may go on, and how long it then takes to end it.
    pub overtime: Span,
    pub kill_wait: Span,
    pub preemption: Preemption,
    pub preempt_mode: PreemptMode,
    /// How long a job runs before it can be preempted.
    pub preempt_exempt_time: Span,
    pub requeue: bool,
    /// Whether the limits of QOS and associations hold.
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
    /// The passes that are really held.
    pub fn passes(&self) -> Passes {
        let mut passes = self.passes.clone();
        passes.backfill_interval = passes.backfill_interval.filter(|_| self.backfill);
        // Of the limits on tests for each user and for each association, Slurm keeps the second.
        if passes.tests_each[2] != Passes::ALL {
            passes.tests_each[0] = Passes::ALL;
        }
        passes
    }
}

/// The megabytes of a job that asks for none. If both are set, the one for each node counts.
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
    /// The mode that a list of Slurm's words sets, if it has one of these.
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

    /// `None` if jobs are not preempted.
    pub fn requeues(self) -> Option<bool> {
        (self != Self::Off).then_some(self == Self::Requeue)
    }
}
