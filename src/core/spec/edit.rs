//! An `Edit` is one change to the description of a cluster. `whatif` and the search for weights use
//! edits to build the clusters that they try.

use super::accounts::{AssociationSpec, QosSpec};
use super::cluster::{ClusterSpec, Limit, PartitionSpec};
use super::hosts::natural_key;
use super::node_edits::{Amount, count_nodes, scale_memory};
use super::nodes::NodeGroup;
use super::settings::{Priority, Scheduling};
use super::timestamp::Timestamp;
use crate::core::error::Result;

/// One change to a cluster. A named part replaces the part of that name, or is added if it is new.
#[derive(Debug, Clone, PartialEq)]
pub enum Edit {
    Priority(Priority),
    Scheduling(Scheduling),
    Limits(Vec<Limit>),
    Partition(PartitionSpec),
    Nodes(Vec<NodeGroup>),
    Qos(QosSpec),
    Association(AssociationSpec),
    /// Adds or removes nodes. The string names a pool, a partition, a feature or a node, and is
    /// empty for the whole cluster.
    CountNodes(Amount, String),
    /// Multiplies the memory of some nodes, which the string selects as for `CountNodes`.
    ScaleMemory(f64, String),
    DropReservations,
}

fn replace_or_add<T: Clone>(all: &mut Vec<T>, new: &T, is_same: impl Fn(&T) -> bool) {
    match all.iter_mut().find(|known| is_same(known)) {
        Some(known) => known.clone_from(new),
        None => all.push(new.clone()),
    }
}

impl Edit {
    /// Applies the edit. Returns a sentence about its effect, unless the edit makes that obvious.
    pub fn apply(&self, cluster: &mut ClusterSpec) -> Result<Option<String>> {
        match self {
            Self::Priority(priority) => cluster.priority.clone_from(priority),
            Self::Scheduling(scheduling) => cluster.scheduling.clone_from(scheduling),
            Self::Limits(limits) => cluster.limits.clone_from(limits),
            Self::Partition(new) => {
                replace_or_add(&mut cluster.partitions, new, |known| known.name == new.name)
            }
            Self::Qos(new) => replace_or_add(&mut cluster.qos, new, |known| known.name == new.name),
            Self::Association(new) => replace_or_add(&mut cluster.associations, new, |known| {
                known.key() == new.key()
            }),
            Self::Nodes(groups) => put_nodes(cluster, groups),
            Self::CountNodes(amount, kind) => return count_nodes(cluster, *amount, kind).map(Some),
            Self::ScaleMemory(factor, kind) => {
                return scale_memory(cluster, *factor, kind).map(Some);
            }
            Self::DropReservations => {
                // Each reservation is moved into the past, so it holds no nodes and its jobs run as
                // ordinary jobs.
                for reservation in &mut cluster.reservations {
                    (reservation.from, reservation.until) = (Timestamp(0), Some(Timestamp(1)));
                }
            }
        }
        Ok(None)
    }
}

/// Replaces or adds nodes. If any node is new, all nodes are sorted in Slurm's order of names.
fn put_nodes(cluster: &mut ClusterSpec, groups: &[NodeGroup]) {
    let mut changed = std::collections::BTreeMap::new();
    for group in groups {
        let hardware = group.named(Default::default());
        changed.extend(
            group
                .names
                .names()
                .into_iter()
                .map(|name| (name, hardware.clone())),
        );
    }
    cluster.change_nodes(|nodes| {
        for (name, hardware) in nodes.iter_mut() {
            if let Some(new) = changed.remove(name) {
                *hardware = new;
            }
        }
        if !changed.is_empty() {
            nodes.extend(changed);
            nodes.sort_by_cached_key(|(name, _)| natural_key(name));
        }
    });
}
