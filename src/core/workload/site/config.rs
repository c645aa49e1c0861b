//! A cluster as the engine reads it, with nodes, partitions and QOS by their positions.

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
    /// In Slurm's order, which is by name with `n2` before `n10`.
    pub nodes: Vec<Node>,
    /// Set if each "node" is a pool, whose CPUs are its tokens.
    pub is_pooled: bool,
    /// The limits that belong to no QOS and no association, each with its partition if it has one.
    pub limits: Vec<(TresLimit, Option<usize>)>,
    pub node_numbers: FxHashMap<String, u32>,
    /// The last has every node and no name. It takes the jobs of a partition that is not listed.
    pub partitions: Vec<Partition>,
    pub counts_memory: bool,
    pub passes: Passes,
    pub preemption: Preemption,
    /// How long a job runs before it can be preempted.
    pub preemption_exempt: Millis,
    /// For a QOS that names no mode of its own.
    pub eviction: Option<Eviction>,
    pub may_requeue: bool,
    pub terms: PriorityTerms,
    pub enforces_limits: bool,
    pub qos: Vec<Qos>,
    pub associations: Associations,
    /// By Slurm's names, such as `license/solver`.
    pub licences: Vec<(String, u64)>,
}

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub name: String,
    pub size: Amounts,
    pub weight: u32,
    pub features: Arc<[String]>,
    /// How many of its GPUs are of each named type.
    pub gpu_types: Arc<[(String, u32)]>,
    /// Empty if it has only GPUs of one type, or no devices.
    pub slots: Arc<[Slot]>,
    /// A job gets a multiple of this many CPUs.
    pub cpus_per_core: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Partition {
    pub name: String,
    /// Those of its nodes that take jobs.
    pub nodes: NodeSet,
    /// How long past its limit a job may go on, with the time that it takes to end it.
    pub overtime: Millis,
    pub tier: u16,
    /// The fewest and the most nodes of a job.
    pub node_counts: (u64, u64),
    /// Set if only some accounts, groups or QOS may use it.
    pub is_restricted: bool,
    pub is_default: bool,
    pub is_up: bool,
    pub gives_whole_nodes: bool,
    pub prefers_least_loaded: bool,
    /// The limit of a job that gives none.
    pub default_limit: Option<Millis>,
    /// No replay holds a recorded job to it, since Slurm let that job run.
    pub longest_limit: Option<Millis>,
    /// The megabytes of a job that asks for none: for each CPU, and for each node.
    pub default_memory: (u64, u64),
    /// In lower case; empty for none.
    pub qos: String,
    pub billing: Weights,
    pub eviction: Option<Eviction>,
}

impl Partition {
    /// The megabytes of a job of this size that asks for none.
    pub fn memory_by_default(&self, job: Totals) -> u64 {
        let (for_cpu, for_node) = self.default_memory;
        if for_cpu > 0 {
            for_cpu.saturating_mul(job.cpus)
        } else {
            for_node.saturating_mul(job.nodes.max(1))
        }
    }
}

/// A number for each of some resources. Memory is in megabytes.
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
    /// Otherwise it is cancelled.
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
    /// `MAX_TRES`: a job is billed for its dearest resource, not for their sum.
    pub bills_dearest: bool,
}

/// The parameters of the main and the backfill pass. A count with no bound is [`Self::ALL`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Passes {
    /// Between main passes over the whole queue; `None` for no main pass at all.
    #[serde(with = "as_span::or_off")]
    pub main_interval: Option<Millis>,
    /// The jobs that the main pass after an event sees.
    pub event_depth: usize,
    pub partition_depth: usize,
    /// Whether a job that does not fit stops its partition.
    pub blocks: bool,
    /// Whether a job that is over a limit stops its partition, and reserves.
    pub limits_block: bool,
    /// 0 for a pass at every event; `None` for never.
    #[serde(with = "as_span::or_off")]
    pub backfill_interval: Option<Millis>,
    #[serde(with = "as_span")]
    pub window: Millis,
    /// The grid of the plan; 0 for none.
    #[serde(with = "as_span")]
    pub resolution: Millis,
    pub tests: usize,
    /// The tests for each user, partition, association, and user in a partition.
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

    /// A main pass over the whole queue at every event, and nothing else.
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

/// Slurm's own defaults.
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
            .position(|own| own.name == name && !name.is_empty())
    }

    /// The first of the named partitions that exists. An empty name is the default partition.
    pub fn partition_for(&self, names: &[String]) -> usize {
        let named = |name: &String| {
            self.partitions.iter().position(|own| {
                if name.is_empty() {
                    own.is_default
                } else {
                    own.name == *name
                }
            })
        };
        names
            .iter()
            .find_map(named)
            .unwrap_or(self.partitions.len() - 1)
    }

    /// The CPUs that a job gets for these, where Slurm gives out whole cores.
    pub fn in_whole_cores(&self, partition: usize, cpus: u64) -> u64 {
        let steps = self.partitions[partition]
            .nodes
            .ones()
            .map(|node| self.nodes[node].cpus_per_core);
        cpus.next_multiple_of(steps.min().unwrap_or(1).max(1).into())
    }

    /// The most time that a job of this partition and QOS may ask for.
    pub fn longest_limit(&self, partition: usize, qos: Option<usize>) -> Option<Millis> {
        let (partition, own) = (&self.partitions[partition], qos.map(|qos| &self.qos[qos]));
        let mut both = [
            self.qos_named(&partition.qos).map(|qos| &self.qos[qos]),
            own,
        ];
        if own.is_some_and(|own| own.overrides_partition) {
            both.reverse();
        }
        let of_qos = both
            .into_iter()
            .flatten()
            .find_map(|qos| qos.longest_limit)
            .filter(|_| self.enforces_limits);
        let of_partition = partition
            .longest_limit
            .filter(|_| !own.is_some_and(|own| own.overrides_longest_limit));
        of_qos.into_iter().chain(of_partition).min()
    }

    pub fn licence_count(&self, name: &str) -> Option<u64> {
        self.licences
            .iter()
            .find(|(own, _)| own == name)
            .map(|&(_, count)| count)
    }

    pub fn qos_named(&self, name: &str) -> Option<usize> {
        self.qos
            .iter()
            .position(|qos| qos.name.eq_ignore_ascii_case(name))
    }
}
