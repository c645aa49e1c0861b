//! More or fewer nodes of a kind, and more memory in them.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::core::error::{Error, Result, quoted, some_of};
use crate::core::limits;
use crate::core::workload::site::{Amounts, Node, SiteConfig, SitePlan};

/// As in `+2` and `-10%`.
#[derive(Debug, Clone, Copy)]
pub enum Amount {
    Count(i32),
    Share(f64),
}

impl Amount {
    /// The sign is needed, since `4` could be the new number or the change.
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            _ if !text.starts_with(['+', '-']) => None,
            Some(percent) => percent
                .parse()
                .ok()
                .filter(|own| (-100.0..=1e4).contains(own))
                .map(|own: f64| Self::Share(own / 100.0)),
            None => text.parse().ok().map(Self::Count),
        }
    }
}

/// Each with the partition, feature or node that it is for; empty for the whole cluster.
#[derive(Debug, Clone)]
pub enum NodeChange {
    Count(Amount, String),
    Memory(f64, String),
}

impl NodeChange {
    /// Says what it has done. Every node keeps its position, so that outages and reservations still
    /// name the same.
    pub fn apply(&self, plan: &mut SitePlan) -> Result<String> {
        let config = Arc::make_mut(&mut plan.config);
        let (amount, kind) = match self {
            Self::Count(amount, kind) => (*amount, kind),
            Self::Memory(factor, kind) => {
                let nodes = named(config, kind)?;
                for &node in &nodes {
                    let memory = &mut config.nodes[node].size.memory;
                    *memory = (f64::from(*memory) * factor)
                        .clamp(1.0, f64::from(Amounts::MOST_MEMORY))
                        as u32;
                }
                return Ok(format!(
                    "It changes the memory of {}.",
                    names(config, &nodes)
                ));
            }
        };
        let all = named(config, kind)?;
        let alike = commonest(config, &all);
        let count = match amount {
            Amount::Count(count) => i64::from(count),
            Amount::Share(0.0) => 0,
            Amount::Share(share) => {
                ((share.abs() * all.len() as f64).round().max(1.0) * share.signum()) as i64
            }
        };
        let (model, number) = (alike[0], count.unsigned_abs() as usize);
        let size = described(config.nodes[model].size);
        let like = format!("like {} ({size})", config.nodes[model].name);
        if count < 0 {
            let Some(gone) = alike
                .len()
                .checked_sub(number)
                .map(|kept| &alike[kept..])
                .filter(|_| number < usable(config).count())
            else {
                return Err(Error::Usage(format!(
                    "only {} nodes are {like}, and the cluster must keep one",
                    alike.len()
                )));
            };
            for &node in gone {
                config.nodes[node].size = Amounts::default();
                config
                    .partitions
                    .iter_mut()
                    .for_each(|partition| partition.nodes.remove(node));
            }
            return Ok(format!("It takes away {} ({size}).", names(config, gone)));
        }
        if (config.nodes.len() + number) as u64 > limits::NODES {
            return Err(Error::Usage(format!(
                "that is past the limit of {} nodes",
                limits::NODES
            )));
        }
        let new = config.nodes.len()..config.nodes.len() + number;
        for at in new.clone() {
            let node = Node {
                name: format!("new{}", at + 1),
                ..config.nodes[model].clone()
            };
            config.nodes.push(node);
        }
        for partition in &mut config.partitions {
            partition.nodes.grow(new.end);
            partition
                .nodes
                .set_range(new.clone(), partition.nodes.contains(model));
        }
        let maintenance = plan
            .bookings
            .iter_mut()
            .filter(|own| own.is_maintenance && own.nodes.contains(&(model as u32)));
        maintenance.for_each(|booking| booking.nodes.extend(new.clone().map(|node| node as u32)));
        Ok(format!(
            "It adds {number} {} {like}.",
            if number == 1 { "node" } else { "nodes" }
        ))
    }
}

fn described(
    Amounts {
        cpus, memory, gpus, ..
    }: Amounts,
) -> String {
    let others = [
        (memory >= 512).then(|| format!(", {:.0} GB", f64::from(memory) / 1024.0)),
        (gpus > 0).then(|| format!(", {gpus} GPUs")),
    ];
    format!(
        "{cpus} CPUs{}",
        others.into_iter().flatten().collect::<String>()
    )
}

fn names(config: &SiteConfig, nodes: &[usize]) -> String {
    some_of(&Vec::from_iter(
        nodes.iter().map(|&node| &config.nodes[node].name),
    ))
}

fn usable(config: &SiteConfig) -> impl Iterator<Item = usize> {
    config
        .partitions
        .last()
        .into_iter()
        .flat_map(|all| all.nodes.ones())
}

/// What makes nodes one kind: their size, types of GPU, features and partitions.
fn kind_of(config: &SiteConfig, node: usize) -> impl Eq + std::hash::Hash {
    let Node {
        size,
        features,
        gpu_types,
        ..
    } = &config.nodes[node];
    let partitions: Vec<bool> = config
        .partitions
        .iter()
        .map(|own| own.nodes.contains(node))
        .collect();
    (*size, gpu_types.clone(), features.clone(), partitions)
}

/// The nodes of a partition, those with a feature, or those like a node. Never none.
fn named(config: &SiteConfig, name: &str) -> Result<Vec<usize>> {
    let (partition, node) = (config.partition_named(name), config.node_numbers.get(name));
    let kind = node.map(|&node| kind_of(config, node as usize));
    let is_named = |&other: &usize| match (partition, &kind) {
        (Some(partition), _) => config.partitions[partition].nodes.contains(other),
        (_, Some(kind)) => kind_of(config, other) == *kind,
        _ => {
            name.is_empty()
                || config.nodes[other]
                    .features
                    .iter()
                    .any(|feature| feature == name)
        }
    };
    let nodes: Vec<usize> = usable(config).filter(is_named).collect();
    if nodes.is_empty() && (partition.is_some() || node.is_some()) {
        return Err(Error::Usage(format!(
            "{} has no node that takes jobs",
            quoted(name)
        )));
    }
    let features = config.nodes.iter().flat_map(|node| node.features.iter());
    let known = || {
        BTreeSet::from_iter(
            config
                .partitions
                .iter()
                .map(|own| &own.name)
                .chain(features)
                .filter(|own| !own.is_empty()),
        )
    };
    if nodes.is_empty() {
        Err(Error::unknown("partition, feature or node", name, known()))
    } else {
        Ok(nodes)
    }
}

/// Those of the nodes that are of the kind that most of them are.
fn commonest(config: &SiteConfig, nodes: &[usize]) -> Vec<usize> {
    let mut kinds = FxHashMap::<_, Vec<usize>>::default();
    nodes
        .iter()
        .for_each(|&node| kinds.entry(kind_of(config, node)).or_default().push(node));
    kinds
        .into_values()
        .max_by_key(|own| (own.len(), std::cmp::Reverse(own[0])))
        .unwrap_or_default()
}
