//! An `Amendment` corrects the description of a cluster where the record contradicts it.
//! `core/compile` finds the amendments and applies them.

use std::collections::{BTreeMap, BTreeSet};

use super::accounts::set_limit;
use super::cluster::{ClusterSpec, OutageSpec};
use super::hosts::Hosts;
use super::nodes::{NodeGroup, NodeState, Pool};
use super::timestamp::Timestamp;
use crate::core::workload::site::{Amounts, EarlierUsage, TresLimit};

/// One correction. It can also be applied to the changed description that a trial uses. If the
/// trial has changed a value, so that it no longer equals `written`, the trial's value is kept.
#[derive(Debug, Clone)]
pub enum Amendment {
    /// Adds nodes, each with the periods in which it was not part of the cluster.
    AddNodes(Vec<(NodeGroup, Vec<OutageSpec>)>),
    NodesUp(BTreeSet<String>),
    /// Enlarges nodes. Each entry has the written size and then the corrected size.
    Enlarge(BTreeMap<String, [Amounts; 2]>),
    AddOutages(Vec<OutageSpec>),
    /// Moves the time at which each of these nodes joined the cluster back to the start of its
    /// first job.
    JoinEarlier(BTreeMap<String, Timestamp>),
    /// Sets the earlier usage. It follows from how the jobs were really billed, so no trial changes
    /// it.
    SettleUsage(EarlierUsage),
    /// Replaces a pool by one that also has its later sizes.
    GrowPool {
        written: Pool,
        grown: Pool,
    },
    PartitionUp(String),
    /// Adds nodes to a partition.
    Widen {
        partition: String,
        written: Hosts,
        nodes: Vec<String>,
    },
    Licence {
        name: String,
        written: Option<u64>,
        count: u64,
    },
    RaiseLimit {
        owner: LimitOwner,
        written: TresLimit,
        most: u64,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum LimitOwner {
    Qos(String),
    /// An association, identified by [`AssociationSpec::key`](super::AssociationSpec::key).
    Association([String; 3]),
}

impl Amendment {
    pub fn apply(&self, cluster: &mut ClusterSpec) {
        match self {
            Self::AddNodes(added) => {
                let known = cluster.node_names();
                for (node, absences) in added
                    .iter()
                    .filter(|(node, _)| !known.contains(&node.names.to_string()))
                {
                    cluster.nodes.push(node.clone());
                    cluster.outages.extend_from_slice(absences);
                }
            }
            Self::NodesUp(names) => cluster.change_nodes(|nodes| {
                for (_, node) in nodes.iter_mut().filter(|(name, _)| names.contains(name)) {
                    node.state = NodeState::Up;
                }
            }),
            Self::Enlarge(sizes) => cluster.change_nodes(|nodes| {
                for (name, node) in nodes {
                    if let Some([written, size]) = sizes.get(name)
                        && *written == node.size()
                    {
                        node.cpus += size.cpus - written.cpus;
                        node.memory = node.memory.saturating_add(size.memory - written.memory);
                    }
                }
            }),
            Self::AddOutages(outages) => cluster.outages.extend_from_slice(outages),
            Self::JoinEarlier(starts) => {
                for absence in cluster
                    .outages
                    .iter_mut()
                    .filter(|outage| outage.is_before_joining())
                {
                    absence.until = starts
                        .get(&absence.nodes.to_string())
                        .copied()
                        .or(absence.until);
                }
            }
            Self::SettleUsage(usage) => cluster.earlier_usage = Some(usage.clone()),
            Self::GrowPool { written, grown } => {
                cluster
                    .pools
                    .iter_mut()
                    .filter(|pool| *pool == written)
                    .for_each(|pool| pool.clone_from(grown));
            }
            Self::PartitionUp(name) => {
                for partition in cluster
                    .partitions
                    .iter_mut()
                    .filter(|partition| partition.name == *name)
                {
                    partition.up = true;
                }
            }
            Self::Widen {
                partition: name,
                written,
                nodes,
            } => {
                for partition in &mut cluster.partitions {
                    if partition.name == *name && partition.nodes == *written {
                        partition.nodes.extend(nodes);
                    }
                }
            }
            Self::Licence {
                name,
                written,
                count,
            } => {
                let licences = &mut cluster.scheduling.licences;
                if licences.get(name) == written.as_ref() {
                    licences.insert(name.clone(), *count);
                }
            }
            Self::RaiseLimit {
                owner,
                written,
                most,
            } => {
                let limits = match owner {
                    LimitOwner::Qos(name) => cluster
                        .qos
                        .iter_mut()
                        .find(|qos| qos.name == *name)
                        .map(|qos| &mut qos.limits),
                    LimitOwner::Association(key) => cluster
                        .associations
                        .iter_mut()
                        .find(|association| association.key() == *key)
                        .map(|association| &mut association.limits),
                };
                if let Some(limits) = limits.filter(|limits| limits.contains(written)) {
                    set_limit(limits, written.scope, written.tres.clone(), Some(*most));
                }
            }
        }
    }
}
