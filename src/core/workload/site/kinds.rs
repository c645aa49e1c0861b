//! This module groups identical nodes into kinds, and finds what restricts a job to some nodes. The
//! explanations of why jobs wait use both.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::config::SiteConfig;
use super::shape::Part;

/// Why a job can use only some of the nodes of its partition.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// The job can use all the nodes.
    Nothing,
    Feature(String),
    /// The job needs GPUs of this type, or of any type if the string is empty.
    Gpus(String),
    Memory,
    Cpus,
    /// The job names specific nodes, or needs a device other than a GPU.
    CertainNodes,
}

impl Need {
    pub fn of(part: &Part, config: &SiteConfig) -> Self {
        let partition_nodes = || {
            config.partitions[part.partition]
                .nodes
                .ones()
                .map(|node| &config.nodes[node])
        };
        let eligible = part.eligible.count_ones(..);
        let large_enough = partition_nodes()
            .filter(|node| part.suits(node.size, node))
            .count();
        if part.is_constrained {
            Self::Feature(part.constraint.to_string())
        } else if part.gpus > 0 {
            let typed = part
                .needs
                .iter()
                .find(|need| need.is_gpu() && !need.kind.is_empty());
            Self::Gpus(typed.map(|need| need.kind.clone()).unwrap_or_default())
        } else if eligible == partition_nodes().count() || config.is_pooled {
            Self::Nothing
        } else if eligible < large_enough {
            Self::CertainNodes
        } else if partition_nodes()
            .any(|node| node.size.cpus >= part.least.cpus && node.size.memory < part.least.memory)
        {
            Self::Memory
        } else {
            Self::Cpus
        }
    }
}

/// Groups the usable nodes by size, devices, features and partitions. Each pool is a separate kind.
pub struct NodeKinds {
    /// The nodes of each kind, in ascending order.
    pub members: Vec<Vec<usize>>,
    /// The kind of each node, or `None` for a node that takes no jobs.
    pub of_node: Vec<Option<usize>>,
}

impl NodeKinds {
    pub fn of(config: &SiteConfig) -> Self {
        let mut kinds = Self {
            members: Vec::new(),
            of_node: vec![None; config.nodes.len()],
        };
        let mut numbers = FxHashMap::default();
        for (position, node) in config.nodes.iter().enumerate() {
            let partitions = Vec::from_iter(
                config
                    .partitions
                    .iter()
                    .map(|partition| partition.nodes.contains(position)),
            );
            if !partitions.contains(&true) {
                continue;
            }
            let pool = config.is_pooled.then_some(position);
            let kind = *numbers
                .entry((node.size, &node.gpu_types, &node.features, partitions, pool))
                .or_insert(kinds.members.len());
            kinds
                .members
                .resize(kinds.members.len().max(kind + 1), Vec::new());
            kinds.members[kind].push(position);
            kinds.of_node[position] = Some(kind);
        }
        kinds
    }

    /// Returns the most common kind among the nodes on which this part of a job can run.
    pub fn commonest_for(&self, part: &Part) -> Option<usize> {
        let mut counts = vec![0; self.members.len()];
        part.eligible
            .ones()
            .filter_map(|node| self.of_node[node])
            .for_each(|kind| counts[kind] += 1);
        (0..counts.len())
            .rev()
            .filter(|&kind| counts[kind] > 0)
            .max_by_key(|&kind| counts[kind])
    }
}
