//! These types describe the hardware in a `ClusterSpec`. A cluster consists of nodes or, if its
//! nodes are not known, of pools of tokens.

use serde::{Deserialize, Serialize};

use super::hosts::Hosts;
use super::timestamp::Timestamp;
use crate::core::keyword::keywords;
use crate::core::workload::site::{Amounts, Gres};

/// A group of identical nodes.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct NodeGroup {
    pub names: Hosts,
    pub cpus: u32,
    pub cpus_per_core: u32,
    /// The cores that are kept for the system.
    pub reserved_cores: u32,
    /// The memory in megabytes. As in Slurm, 1 means that it is not known.
    pub memory: u32,
    pub reserved_memory: u32,
    pub gres: Vec<Gres>,
    pub features: Vec<String>,
    pub weight: u32,
    pub state: NodeState,
}

keywords! {
    #[derive(Hash)]
    pub enum NodeState {
        /// It takes jobs
        Up = "up",
        /// It belongs to the cluster, but takes no jobs
        Down = "down",
        /// It does not belong to the cluster yet
        Future = "future",
    }
}

impl Default for NodeGroup {
    fn default() -> Self {
        Self {
            names: Hosts::default(),
            cpus: 1,
            cpus_per_core: 1,
            reserved_cores: 0,
            memory: 1,
            reserved_memory: 0,
            gres: Vec::new(),
            features: Vec::new(),
            weight: 1,
            state: NodeState::Up,
        }
    }
}

impl NodeGroup {
    /// Returns the resources that jobs can use on each node. `core/compile` fills in the slots.
    pub fn size(&self) -> Amounts {
        let reserved_cpus = self.reserved_cores.saturating_mul(self.cpus_per_core);
        let gpus = self
            .gres
            .iter()
            .filter(|gres| gres.is_gpu())
            .map(|gres| gres.count);
        Amounts {
            cpus: self.cpus.saturating_sub(reserved_cpus).min(u16::MAX.into()),
            memory: self
                .memory
                .saturating_sub(self.reserved_memory)
                .min(Amounts::MOST_MEMORY),
            gpus: gpus.fold(0, u32::saturating_add).min(u16::MAX.into()),
            ..Amounts::default()
        }
    }

    /// Returns a group with the same hardware but other names.
    pub fn named(&self, names: Hosts) -> Self {
        Self {
            names,
            gres: self.gres.clone(),
            features: self.features.clone(),
            ..*self
        }
    }
}

/// A name that stands for several nodes in the lists of partitions.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NamedNodes {
    pub name: String,
    pub nodes: Hosts,
    /// If this is set, the set also includes every node with this feature.
    pub feature: Option<String>,
}

/// A pool of interchangeable tokens. A job takes all its tokens from one pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Pool {
    pub name: String,
    /// The current size in tokens.
    pub size: u32,
    /// How many tokens one more node would add, if that is known.
    #[serde(default)]
    pub tokens_per_node: Option<u32>,
    /// The pool's previous sizes, oldest first.
    #[serde(default)]
    pub earlier: Vec<EarlierSize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EarlierSize {
    pub until: Timestamp,
    pub size: u32,
}

impl Pool {
    pub fn largest_size(&self) -> u32 {
        self.earlier
            .iter()
            .map(|earlier| earlier.size)
            .fold(self.size, u32::max)
    }
}
