//! The nodes of a `slurm.conf`, and the lists that name them.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::records::{Record, with_defaults};
use super::syntax::Setting;
use crate::core::error::{Result, quoted, some_of};
use crate::core::limits;
use crate::core::workload::site::{Amounts, Node, NodeSet, devices};
use crate::edges::slurm::hosts::natural_key;
use crate::edges::slurm::tres::gres_in;
use crate::edges::table::ReadSummary;

#[derive(Default)]
pub struct Nodes {
    pub all: Vec<Node>,
    pub numbers: FxHashMap<String, u32>,
    /// Those whose state in the file lets them take jobs.
    pub usable: NodeSet,
    pub not_modelled: BTreeSet<&'static str>,
    sets: FxHashMap<String, NodeSet>,
    listed: u64,
    unknown: BTreeSet<String>,
}

impl Nodes {
    pub fn read(lines: &[Vec<Setting>], read: &mut ReadSummary) -> Result<Self> {
        let (mut nodes, mut found, mut names) = (Self::default(), Vec::new(), FxHashSet::default());
        for record in with_defaults(lines, "nodename") {
            let hosts = record.name.hosts()?;
            if hosts.count().saturating_add(found.len() as u64) > limits::NODES {
                return Err(record.name.fault(format!(
                    "with this line it names more than the limit of {} nodes; check the ranges in \
                     its NodeName",
                    limits::NODES
                )));
            }
            let node = nodes.of_line(&record)?;
            let is_usable = node.dormant.is_none();
            let mut repeated = None;
            hosts.for_each(|name| {
                if !names.insert(name.to_owned()) {
                    repeated.get_or_insert_with(|| quoted(name));
                }
                found.push((
                    Node {
                        name: name.into(),
                        ..node.clone()
                    },
                    is_usable,
                ));
            });
            if let Some(name) = repeated {
                return Err(record.name.fault(format!(
                    "the node {name} is listed twice, which Slurm refuses; keep one line for it"
                )));
            }
        }
        found.sort_by_cached_key(|(node, _)| natural_key(&node.name));

        nodes.usable = NodeSet::with_capacity(found.len());
        for ((node, is_usable), number) in found.into_iter().zip(0..) {
            nodes.usable.set(number as usize, is_usable);
            nodes.numbers.insert(node.name.clone(), number);
            nodes.all.push(node);
        }
        for record in with_defaults(lines, "nodeset") {
            let mut set = nodes.named(record.get("nodes"))?;
            if let Some(feature) = record.get("feature") {
                nodes.count_listed(feature, nodes.all.len() as u64)?;
                set.extend(
                    (0..nodes.all.len())
                        .filter(|&node| nodes.all[node].features.contains(&feature.value)),
                );
            }
            nodes.sets.insert(record.name.value.clone(), set);
        }
        for record in with_defaults(lines, "downnodes") {
            let down = nodes.named(Some(record.name))?;
            nodes.usable.difference_with(&down);
            for node in down.ones() {
                let node = &mut nodes.all[node];
                node.dormant.get_or_insert(node.size);
            }
        }
        let out: Vec<&str> = nodes
            .usable
            .zeroes()
            .map(|node| &*nodes.all[node].name)
            .collect();
        if !out.is_empty() {
            read.warn(format!(
                "{} nodes are down, drained or yet to come, so they take no job unless the record \
                 shows one on them: {}",
                out.len(),
                some_of(&out)
            ));
        }
        Ok(nodes)
    }

    fn of_line(&mut self, record: &Record) -> Result<Node> {
        let number = |key, default| record.get(key).map_or(Ok(default), Setting::number);
        let gres = record.get("gres").map(|gres| {
            gres_in(&gres.value).ok_or_else(|| gres.expects("a list such as gpu:a100:4"))
        });
        let gres = gres.transpose()?.unwrap_or_default();
        let gpu_types = Vec::from_iter(
            gres.iter()
                .filter(|own| own.is_gpu())
                .map(|own| (own.kind.clone(), own.count)),
        );
        let (slots, slot_sizes) = devices::slots_for(&gres).unwrap_or_else(|| {
            self.not_modelled
                .insert("a node's Gres of more than 8 kinds, or with a count above 65,535");
            Default::default()
        });
        let features = record
            .get_either("feature", "features")
            .map_or("", |features| &features.value);
        let size = Amounts {
            cpus: record.nodes()?.1.min(u16::MAX.into()) as u32,
            memory: number("realmemory", 1)?
                .saturating_sub(number("memspeclimit", 0)?)
                .min(Amounts::MOST_MEMORY),
            gpus: gpu_types
                .iter()
                .map(|&(_, count)| count)
                .fold(0, u32::saturating_add)
                .min(u16::MAX.into()),
            slots: slot_sizes,
        };
        let is_future = record
            .get("state")
            .is_some_and(|state| state.lower() == "future");
        Ok(Node {
            name: String::new(),
            size: if is_future { Amounts::default() } else { size },
            dormant: record.get("state").is_some_and(is_out).then_some(size),
            slots: slots.into(),
            cpus_per_core: record.cpus()?.1 as u32,
            weight: number("weight", 1)?,
            features: features
                .split(',')
                .map(|feature| feature.trim().to_owned())
                .collect(),
            gpu_types: Arc::from(gpu_types),
        })
    }

    fn count_listed(&mut self, setting: &Setting, hosts: u64) -> Result<()> {
        self.listed = self.listed.saturating_add(hosts);
        match hosts > limits::NODES || self.listed > limits::LISTED_HOSTS {
            true => Err(setting.fault(format!(
                "this list is past the limit of {} nodes, or of {} in all lists together; check \
                 its ranges",
                limits::NODES,
                limits::LISTED_HOSTS
            ))),
            false => Ok(()),
        }
    }

    /// The nodes in a list of hosts and of sets.
    pub fn named(&mut self, list: Option<&Setting>) -> Result<NodeSet> {
        let mut set = NodeSet::with_capacity(self.all.len());
        let Some(list) = list else { return Ok(set) };
        let hosts = list.hosts()?;
        self.count_listed(list, hosts.count())?;
        hosts.for_each(|name| match (self.numbers.get(name), self.sets.get(name)) {
            (Some(&node), _) => set.insert(node as usize),
            (_, Some(nodes)) => set.union_with(nodes),
            _ if name.eq_ignore_ascii_case("all") => set.insert_range(..),
            _ if self.unknown.len() < limits::NODES as usize => {
                _ = self.unknown.insert(name.into())
            }
            _ => {}
        });
        Ok(set)
    }

    /// The same for a partition, all of whose nodes must exist.
    pub fn of_partition(&mut self, list: Option<&Setting>) -> Result<NodeSet> {
        let of_other_lists = std::mem::take(&mut self.unknown);
        let set = self.named(list)?;
        let unknown = Vec::from_iter(std::mem::replace(&mut self.unknown, of_other_lists));
        match list.filter(|_| !unknown.is_empty()) {
            None => Ok(set),
            Some(list) => Err(list.fault(format!(
                "this partition has nodes that are on no NodeName line, which Slurm refuses; add \
                 them, or take them out of the list: {}",
                some_of(&unknown)
            ))),
        }
    }

    pub fn warn_of_unknown(&self, read: &mut ReadSummary) {
        let unknown = Vec::from_iter(&self.unknown);
        if !unknown.is_empty() {
            read.warn(format!(
                "{} nodes are in a list and on no NodeName line, so they are left out: {}",
                unknown.len(),
                some_of(&unknown)
            ));
        }
    }
}

fn is_out(state: &Setting) -> bool {
    ["down", "drain", "fail", "future"]
        .iter()
        .any(|out| state.lower().starts_with(out))
}
