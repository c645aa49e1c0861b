//! These functions add nodes to a cluster, remove nodes, resize pools and scale memory.
//! `Edit::apply` calls them, and each returns a sentence that tells the user what changed.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cluster::{ClusterSpec, Members};
use super::hosts::Hosts;
use super::nodes::{NodeGroup, NodeState};
use crate::core::error::{Error, Result, quoted, some_of};
use crate::core::limits;
use crate::core::workload::TokenKind;
use crate::core::workload::site::Amounts;

/// A change in the number of nodes, such as `+2` or `-10%`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Amount {
    Count(i32),
    Share(f64),
}

impl Amount {
    /// Parses a change. The sign is required, because `4` could mean the new number or the change.
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            _ if !text.starts_with(['+', '-']) => None,
            Some(percent) => {
                let percent = percent
                    .parse::<f64>()
                    .ok()
                    .filter(|percent| (-100.0..=1e4).contains(percent))?;
                Some(Self::Share(percent / 100.0))
            }
            None => text.parse().ok().map(Self::Count),
        }
    }

    /// Returns the change for a current count of `all`. A nonzero share changes it by at least one.
    fn of(self, all: usize) -> i64 {
        match self {
            Self::Count(count) => count.into(),
            Self::Share(0.0) => 0,
            Self::Share(share) => {
                ((share.abs() * all as f64).round().max(1.0) * share.signum()) as i64
            }
        }
    }
}

/// The nodes that take jobs, and the partitions that they are in.
struct Inventory<'c> {
    cluster: &'c ClusterSpec,
    nodes: Vec<(String, &'c NodeGroup)>,
    partitions: Vec<Members>,
}

impl<'c> Inventory<'c> {
    fn of(cluster: &'c ClusterSpec) -> Self {
        let mut nodes = cluster.each_node();
        nodes.retain(|(_, group)| group.state == NodeState::Up);
        let partitions = cluster
            .partitions
            .iter()
            .map(|partition| cluster.members(&partition.nodes))
            .collect();
        Self {
            cluster,
            nodes,
            partitions,
        }
    }

    /// Returns a key that is equal for nodes with the same size, devices, features and partitions.
    fn kind_of(&self, node: usize) -> impl Eq + std::hash::Hash {
        let (name, group) = &self.nodes[node];
        let partitions =
            Vec::from_iter(self.partitions.iter().map(|members| members.contains(name)));
        (group.size(), &group.gres, &group.features, partitions)
    }

    /// Returns the nodes of the partition `name`, of the same kind as the node `name`, or with the
    /// feature `name`. An empty name selects all nodes. The result is never empty.
    fn named(&self, name: &str) -> Result<Vec<usize>> {
        let partition = self
            .cluster
            .partitions
            .iter()
            .position(|partition| partition.name == name);
        let kind = self
            .nodes
            .iter()
            .position(|(node, _)| node == name)
            .map(|node| self.kind_of(node));
        let is_named = |&node: &usize| match (partition, &kind) {
            (Some(partition), _) => self.partitions[partition].contains(&self.nodes[node].0),
            (_, Some(kind)) => self.kind_of(node) == *kind,
            _ => {
                let (_, group) = &self.nodes[node];
                name.is_empty() || group.features.iter().any(|feature| feature == name)
            }
        };
        let nodes = Vec::from_iter((0..self.nodes.len()).filter(is_named));
        if !nodes.is_empty() {
            return Ok(nodes);
        }
        if partition.is_some() || self.cluster.node_names().contains(name) {
            return Err(Error::Usage(format!(
                "{} has no node that takes jobs",
                quoted(name)
            )));
        }
        let features = self.cluster.nodes.iter().flat_map(|group| &group.features);
        let known = BTreeSet::from_iter(
            self.cluster
                .partitions
                .iter()
                .map(|partition| &partition.name)
                .chain(features),
        );
        let nodes = self.nodes.iter().map(|(node, _)| node);
        Err(Error::unknown(
            "partition, feature or node",
            name,
            known.into_iter().chain(nodes),
        ))
    }

    /// Finds the most common kind among `nodes`. Returns the names of those nodes and their
    /// hardware.
    fn commonest(&self, nodes: &[usize]) -> (Vec<String>, NodeGroup) {
        let mut kinds = FxHashMap::<_, Vec<usize>>::default();
        for &node in nodes {
            kinds.entry(self.kind_of(node)).or_default().push(node);
        }
        let alike = kinds
            .into_values()
            .max_by_key(|alike| (alike.len(), std::cmp::Reverse(alike[0])))
            .unwrap_or_default();
        (
            self.names(&alike),
            self.nodes[alike[0]].1.named(Hosts::default()),
        )
    }

    fn names(&self, nodes: &[usize]) -> Vec<String> {
        nodes
            .iter()
            .map(|&node| self.nodes[node].0.clone())
            .collect()
    }
}

pub fn scale_memory(cluster: &mut ClusterSpec, factor: f64, kind: &str) -> Result<String> {
    if cluster.is_pooled() {
        return Err(Error::Usage(
            "this cluster has pools of tokens, which have no memory".into(),
        ));
    }
    let inventory = Inventory::of(cluster);
    let names = inventory.names(&inventory.named(kind)?);
    let chosen = FxHashSet::from_iter(&names);
    cluster.change_nodes(|nodes| {
        for (_, node) in nodes.iter_mut().filter(|(name, _)| chosen.contains(name)) {
            let usable =
                (f64::from(node.size().memory) * factor).clamp(1.0, Amounts::MOST_MEMORY.into());
            node.memory = node.reserved_memory.saturating_add(usable as u32);
        }
    });
    Ok(format!("It changes the memory of {}.", some_of(&names)))
}

pub fn count_nodes(cluster: &mut ClusterSpec, amount: Amount, kind: &str) -> Result<String> {
    if cluster.is_pooled() {
        return resize_pool(cluster, amount, kind);
    }
    let inventory = Inventory::of(cluster);
    let all = inventory.named(kind)?;
    let ((alike, hardware), change) = (inventory.commonest(&all), amount.of(all.len()));
    let (size, count) = (hardware.size().described(), change.unsigned_abs() as usize);
    let like = format!("like {} ({size})", alike[0]);
    if change >= 0 {
        add_nodes(cluster, &alike[0], &hardware, count)?;
        return Ok(format!(
            "It adds {count} {} {like}.",
            if count == 1 { "node" } else { "nodes" }
        ));
    }
    if count > alike.len() || count >= inventory.nodes.len() {
        return Err(Error::Usage(format!(
            "only {} nodes are {like}, and the cluster must keep one",
            alike.len()
        )));
    }
    // Removed nodes stay in the lists of partitions and outages, where unknown names are ignored.
    let gone = &alike[alike.len() - count..];
    let is_gone = FxHashSet::from_iter(gone);
    cluster.change_nodes(|nodes| nodes.retain(|(name, _)| !is_gone.contains(name)));
    Ok(format!("It takes away {} ({size}).", some_of(gone)))
}

/// Adds `count` nodes. They join the partitions and maintenance reservations of the node `model`.
fn add_nodes(
    cluster: &mut ClusterSpec,
    model: &str,
    hardware: &NodeGroup,
    count: usize,
) -> Result<()> {
    let known = cluster.node_names();
    if (known.len() + count) as u64 > limits::NODES {
        return Err(Error::Usage(format!(
            "that is past the limit of {} nodes",
            limits::NODES
        )));
    }
    let names = (known.len() + 1..)
        .map(|number| format!("new{number}"))
        .filter(|name| !known.contains(name));
    let names = Vec::from_iter(names.take(count));
    let before = cluster.clone();
    let maintenance = cluster
        .reservations
        .iter_mut()
        .filter(|reservation| reservation.maintenance);
    let lists = cluster
        .partitions
        .iter_mut()
        .map(|partition| &mut partition.nodes)
        .chain(maintenance.map(|reservation| &mut reservation.nodes));
    for list in lists.filter(|list| before.members(list).contains(model)) {
        list.extend(&names);
    }
    cluster
        .change_nodes(|nodes| nodes.extend(names.into_iter().map(|name| (name, hardware.clone()))));
    Ok(())
}

/// Resizes the largest of the pools that `name` refers to. Its earlier sizes change as well.
fn resize_pool(cluster: &mut ClusterSpec, amount: Amount, name: &str) -> Result<String> {
    let members = match cluster.partition(name) {
        _ if cluster.pools.iter().any(|pool| pool.name == name) => {
            Members::Named([name.to_owned()].into_iter().collect())
        }
        Some(partition) => cluster.members(&partition.nodes),
        None if name.is_empty() => Members::All,
        None => Members::Named(FxHashSet::default()),
    };
    let known = cluster
        .pools
        .iter()
        .map(|pool| &pool.name)
        .chain(cluster.partitions.iter().map(|partition| &partition.name));
    let unknown = Error::unknown("pool or partition", name, BTreeSet::from_iter(known));
    let tokens_are_nodes = cluster.tokens == Some(TokenKind::Nodes);
    let pools = cluster
        .pools
        .iter_mut()
        .filter(|pool| members.contains(&pool.name));
    let pool = pools.max_by_key(|pool| pool.size).ok_or(unknown)?;
    let name = quoted(&pool.name);
    let step = match (
        pool.tokens_per_node.or(tokens_are_nodes.then_some(1)),
        amount,
    ) {
        (Some(step), _) => step,
        (None, Amount::Share(_)) => 1,
        (None, Amount::Count(_)) => {
            return Err(Error::Usage(format!(
                "the size of a node of the pool {name} is not known; give a share such as \
                     +10%, or set its tokens-per-node"
            )));
        }
    };

    let before = pool.size;
    for size in pool
        .earlier
        .iter_mut()
        .map(|earlier| &mut earlier.size)
        .chain([&mut pool.size])
    {
        let change = amount.of((*size / step) as usize) * i64::from(step);
        *size = (i64::from(*size) + change).clamp(0, limits::TOKENS.into()) as u32;
    }
    Ok(format!(
        "It changes the size of the pool {name} from {before} to {}{}.",
        pool.size,
        if pool.earlier.is_empty() {
            ""
        } else {
            ", and its earlier sizes likewise"
        }
    ))
}
