//! A `SiteConfig` is a cluster's configuration in the form that the scheduler reads.
//! `core::compile` builds it from a `ClusterSpec`, and replaces the names of nodes, partitions and
//! QOS by positions.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::NodeSet;
use super::devices::Slot;
use super::shape::{Amounts, Totals};
use super::tres_limits::{Associations, Qos, Tres, TresLimit};
use crate::core::workload::time::{DAY, MINUTE, Millis, SECOND, as_span};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default)]
pub struct SiteConfig {
    pub name: String,
    /// The nodes in Slurm's order, which is by name with `n2` before `n10`.
    pub nodes: Vec<Node>,
    /// Whether each "node" is really a pool, whose CPUs stand for its tokens.
    pub is_pooled: bool,
    /// The limits that belong to no QOS and no association, each with its partition if it has one.
    pub limits: Vec<(TresLimit, Option<usize>)>,
    pub node_numbers: FxHashMap<String, u32>,
    /// The last partition has every node and no name. It takes the jobs of unlisted partitions.
    pub partitions: Vec<Partition>,
    pub counts_memory: bool,
    pub passes: Passes,
    pub preemption: Preemption,
    /// How long a job runs before it can be preempted.
    pub preemption_exempt: Millis,
    /// The default for a QOS that sets no preemption mode.
    pub eviction: Option<Eviction>,
    pub may_requeue: bool,
    pub terms: PriorityTerms,
    pub enforces_limits: bool,
    pub qos: Vec<Qos>,
    pub associations: Associations,
    /// The count of each licence, under Slurm's name such as `license/solver`.
    pub licences: Vec<(String, u64)>,
}

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub name: String,
    pub size: Amounts,
    pub weight: u32,
    pub features: Arc<[String]>,
    /// The number of GPUs of each type.
    pub gpu_types: Arc<[(String, u32)]>,
    /// This is empty if the node has no devices, or only GPUs of one type.
    pub slots: Arc<[Slot]>,
    /// A job gets a multiple of this many CPUs.
    pub cpus_per_core: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Partition {
    pub name: String,
    /// The partition's nodes, without those that take no jobs.
    pub nodes: NodeSet,
    /// How long a job may run past its limit, including the time that Slurm takes to kill it.
    pub overtime: Millis,
    pub tier: u16,
    /// The minimum and the maximum number of nodes for a job.
    pub node_counts: (u64, u64),
    /// Whether only some accounts, groups or QOS may use the partition.
    pub is_restricted: bool,
    pub is_default: bool,
    pub is_up: bool,
    pub gives_whole_nodes: bool,
    pub prefers_least_loaded: bool,
    /// The time limit of a job that requests none.
    pub default_limit: Option<Millis>,
    /// The maximum time limit. A replay does not apply it to a job that Slurm really ran.
    pub longest_limit: Option<Millis>,
    /// The megabytes per CPU and per node for a job that requests no memory.
    pub default_memory: (u64, u64),
    /// The partition's QOS in lower case, or an empty string if it has none.
    pub qos: String,
    pub billing: Weights,
    pub eviction: Option<Eviction>,
}

impl Partition {
    /// Returns the megabytes that a job of this size gets if it requests no memory.
    pub fn memory_by_default(&self, job: Totals) -> u64 {
        let (for_cpu, for_node) = self.default_memory;
        if for_cpu > 0 {
            for_cpu.saturating_mul(job.cpus)
        } else {
            for_node.saturating_mul(job.nodes.max(1))
        }
    }
}

/// A weight for each listed resource. The weight of memory is per megabyte.
pub type Weights = Vec<(Tres, f64)>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preemption {
    #[default]
    Off,
    ByPartition,
    ByQos,
}

/// What happens to a job that is preempted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Eviction {
    /// Whether the job is requeued. Otherwise it is cancelled.
    pub requeues: bool,
    pub grace: Millis,
}

/// The parts of the priority formula that only a cluster of nodes has.
#[derive(Debug, Clone, Default)]
pub struct PriorityTerms {
    pub period: Millis,
    pub half_life: Millis,
    pub tres: Weights,
    pub raw_tres: bool,
    pub association: u32,
    pub raw_association: bool,
    /// Age counts from the submission, even while a job is not eligible.
    pub accrues_always: bool,
    /// This is Slurm's `MAX_TRES`, which bills a job for its most expensive resource instead of the
    /// sum.
    pub bills_dearest: bool,
}

/// The parameters of the main pass and the backfill pass. An unlimited count is [`Self::ALL`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Passes {
    /// The time between main passes over the whole queue. `None` disables the main pass entirely.
    #[serde(with = "as_span::or_off")]
    pub main_interval: Option<Millis>,
    /// How many jobs the main pass examines after an event.
    pub event_depth: usize,
    pub partition_depth: usize,
    /// Whether a job that does not fit blocks the later jobs of its partition.
    pub blocks: bool,
    /// Whether a job that is over a limit also blocks its partition and gets a reservation.
    pub limits_block: bool,
    /// The time between backfill passes. 0 runs a pass at every event, and `None` disables
    /// backfill.
    #[serde(with = "as_span::or_off")]
    pub backfill_interval: Option<Millis>,
    #[serde(with = "as_span")]
    pub window: Millis,
    /// The time resolution of the backfill plan. 0 means that times are not rounded.
    #[serde(with = "as_span")]
    pub resolution: Millis,
    /// The most jobs that one backfill pass tests.
    pub tests: usize,
    /// The most jobs tested per user, per partition, per association, and per user in a partition.
    pub tests_each: [usize; 4],
    #[serde(with = "as_span")]
    pub least_age_to_reserve: Millis,
    pub least_priority_to_reserve: u32,
    pub partition_reservations: usize,
    pub array_reservations: usize,
    pub backfill_starts: usize,
}

impl Passes {
    pub const ALL: usize = usize::MAX;

    /// These parameters run a main pass over the whole queue at every event, and never backfill.
    pub const PLAIN: Self = Self {
        main_interval: Some(0),
        event_depth: Self::ALL,
        partition_depth: Self::ALL,
        blocks: true,
        limits_block: false,
        backfill_interval: None,
        window: crate::core::limits::TIME_SPAN,
        resolution: 0,
        tests: Self::ALL,
        tests_each: [Self::ALL; 4],
        least_age_to_reserve: 0,
        least_priority_to_reserve: 0,
        partition_reservations: Self::ALL,
        array_reservations: Self::ALL,
        backfill_starts: Self::ALL,
    };
}

/// These are Slurm's defaults.
impl Default for Passes {
    fn default() -> Self {
        Self {
            main_interval: Some(MINUTE),
            event_depth: 101,
            backfill_interval: Some(30 * SECOND),
            window: DAY,
            resolution: MINUTE,
            tests: 500,
            array_reservations: 20,
            ..Self::PLAIN
        }
    }
}

impl SiteConfig {
    pub fn size_of(&self, nodes: impl IntoIterator<Item = usize>) -> Totals {
        nodes
            .into_iter()
            .map(|node| Totals::of_node(self.nodes[node].size))
            .sum()
    }

    pub fn names_of(&self, mut nodes: Vec<u32>) -> String {
        nodes.sort_unstable();
        nodes.dedup();
        nodes
            .iter()
            .map(|&node| self.nodes[node as usize].name.as_str())
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn partition_named(&self, name: &str) -> Option<usize> {
        self.partitions
            .iter()
            .position(|partition| partition.name == name && !name.is_empty())
    }

    /// Returns the first of the named partitions that exists, or else the catch-all last partition.
    /// An empty name means the default partition.
    pub fn partition_for(&self, names: &[String]) -> usize {
        let named = |name: &String| {
            self.partitions.iter().position(|partition| {
                if name.is_empty() {
                    partition.is_default
                } else {
                    partition.name == *name
                }
            })
        };
        names
            .iter()
            .find_map(named)
            .unwrap_or(self.partitions.len() - 1)
    }

    /// Rounds a number of CPUs up to whole cores, as Slurm allocates them in this partition.
    pub fn in_whole_cores(&self, partition: usize, cpus: u64) -> u64 {
        let steps = self.partitions[partition]
            .nodes
            .ones()
            .map(|node| self.nodes[node].cpus_per_core);
        cpus.next_multiple_of(steps.min().unwrap_or(1).max(1).into())
    }

    /// Returns the longest time limit that a job of this partition and QOS may request.
    pub fn longest_limit(&self, partition: usize, qos: Option<usize>) -> Option<Millis> {
        let (partition, job_qos) = (&self.partitions[partition], qos.map(|qos| &self.qos[qos]));
        let mut by_precedence = [
            self.qos_named(&partition.qos).map(|qos| &self.qos[qos]),
            job_qos,
        ];
        if job_qos.is_some_and(|job_qos| job_qos.overrides_partition) {
            by_precedence.reverse();
        }
        let of_qos = by_precedence
            .into_iter()
            .flatten()
            .find_map(|qos| qos.longest_limit)
            .filter(|_| self.enforces_limits);
        let of_partition = partition
            .longest_limit
            .filter(|_| !job_qos.is_some_and(|job_qos| job_qos.overrides_longest_limit));
        of_qos.into_iter().chain(of_partition).min()
    }

    pub fn licence_count(&self, name: &str) -> Option<u64> {
        self.licences
            .iter()
            .find(|(licence, _)| licence == name)
            .map(|&(_, count)| count)
    }

    pub fn qos_named(&self, name: &str) -> Option<usize> {
        self.qos
            .iter()
            .position(|qos| qos.name.eq_ignore_ascii_case(name))
    }
}
