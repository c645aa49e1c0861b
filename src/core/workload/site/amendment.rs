//! A correction that the record makes to a site's files.

use std::sync::Arc;

use super::{Amounts, Node, Outage, SitePlan};
use crate::core::workload::time::Millis;

/// It goes by names, so that it can also be made to the files of a trial. There it gives way to a
/// value that the trial has changed.
#[derive(Debug, Clone)]
pub enum Amendment {
    AddNode {
        added: Node,
        absences: Vec<(Millis, Millis)>,
    },
    NodeUp(String),
    /// `written` is the size that the files give the node.
    Enlarge {
        name: String,
        written: Amounts,
        size: Amounts,
    },
    PartitionUp(String),
    /// `listed` are the nodes that the files give the partition.
    Widen {
        partition: String,
        listed: Vec<String>,
        nodes: Vec<String>,
    },
    Licence {
        name: String,
        written: Option<u64>,
        count: u64,
    },
}

impl Amendment {
    pub fn apply(&self, plan: &mut SitePlan) {
        let config = Arc::make_mut(&mut plan.config);
        match self {
            Self::AddNode { added, absences } if !config.node_numbers.contains_key(&added.name) => {
                let node = config.nodes.len();
                config.nodes.push(added.clone());
                config.node_numbers.insert(added.name.clone(), node as u32);
                for partition in &mut config.partitions {
                    partition.nodes.grow(node + 1);
                    partition.nodes.set(node, partition.name.is_empty());
                }
                plan.outages
                    .extend(absences.iter().map(|&(from, until)| Outage {
                        node: node as u32,
                        from,
                        until,
                    }));
            }
            Self::NodeUp(name) if let Some(&node) = config.node_numbers.get(name) => {
                let own = &mut config.nodes[node as usize];
                own.size = own.dormant.take().unwrap_or(own.size);
                let listing = config
                    .partitions
                    .iter_mut()
                    .filter(|own| own.name.is_empty() || own.listed.contains(node as usize));
                listing.for_each(|partition| partition.nodes.insert(node as usize));
            }
            Self::Enlarge {
                name,
                written,
                size,
            } if let Some(&node) = config.node_numbers.get(name)
                && config.nodes[node as usize].size == *written =>
            {
                config.nodes[node as usize].size = *size
            }
            Self::PartitionUp(name) if let Some(at) = config.partition_named(name) => {
                config.partitions[at].is_up = true
            }
            Self::Widen {
                partition,
                listed,
                nodes,
            } if let Some(at) = config.partition_named(partition)
                && config.names_listed_in(at) == *listed =>
            {
                let known = nodes
                    .iter()
                    .filter_map(|name| config.node_numbers.get(name))
                    .map(|&node| node as usize);
                config.partitions[at]
                    .nodes
                    .extend(known.filter(|&node| config.nodes[node].dormant.is_none()));
            }
            Self::Licence {
                name,
                written,
                count,
            } if config.licence_count(name) == *written => {
                config.licences.retain(|(own, _)| own != name);
                config.licences.push((name.clone(), *count));
            }
            _ => {}
        }
    }
}
