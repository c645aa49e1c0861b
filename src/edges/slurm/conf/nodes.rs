//! Reads the `NodeName`, `NodeSet` and `DownNodes` lines of a `slurm.conf`.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::records::{Record, with_defaults};
use super::syntax::Setting;
use crate::core::error::{Result, quoted, some_of};
use crate::core::limits;
use crate::core::spec::hosts::natural_key;
use crate::core::spec::{ClusterSpec, Hosts, NamedNodes, NodeGroup, NodeState};
use crate::edges::slurm::tres::gres_in;
use crate::edges::table::ReadSummary;

/// Adds the nodes to the cluster, in Slurm's order, together with the node sets.
pub fn read(
    lines: &[Vec<Setting>],
    cluster: &mut ClusterSpec,
    read: &mut ReadSummary,
) -> Result<()> {
    let mut known = FxHashSet::default();
    for record in with_defaults(lines, "nodename") {
        let count = record.name.host_list()?.count();
        if count.saturating_add(known.len() as u64) > limits::NODES {
            return Err(record.name.fault(format!(
                "with this line it names more than the limit of {} nodes; check the ranges in \
                 its NodeName",
                limits::NODES
            )));
        }
        let group = group_on(&record)?;
        if let Some(name) = group
            .names
            .names()
            .into_iter()
            .find_map(|name| known.replace(name))
        {
            return Err(record.name.fault(format!(
                "the node {} is listed twice, which Slurm refuses; keep one line for it",
                quoted(&name)
            )));
        }
        cluster.nodes.push(group);
    }

    let (mut listed, mut unknown) = (0, BTreeSet::new());
    let mut list_in = |setting: &Setting, cluster: &ClusterSpec| {
        setting.count_hosts(&mut listed)?;
        let is_known = |name: &String| {
            known.contains(name)
                || name.eq_ignore_ascii_case(Hosts::ALL)
                || cluster.node_sets.iter().any(|set| set.name == *name)
        };
        let hosts = setting.hosts()?;
        let room = limits::NODES as usize - unknown.len();
        unknown.extend(
            hosts
                .names()
                .into_iter()
                .filter(|name| !is_known(name))
                .take(room),
        );
        Ok::<_, crate::core::error::Error>(hosts)
    };
    for record in with_defaults(lines, "nodeset") {
        if cluster.node_sets.len() == limits::PARTITIONS {
            return Err(record.name.fault(format!(
                "it has more than the limit of {} sets of nodes",
                limits::PARTITIONS
            )));
        }
        let nodes = record
            .get("nodes")
            .map(|list| list_in(list, cluster))
            .transpose()?
            .unwrap_or_default();
        let feature = record.get("feature").map(|feature| feature.value.clone());
        cluster.node_sets.push(NamedNodes {
            name: record.name.value.clone(),
            nodes,
            feature,
        });
    }
    let mut down = Hosts::default();
    for record in with_defaults(lines, "downnodes") {
        down.extend(list_in(record.name, cluster)?.names());
    }

    let (down, mut unavailable) = (cluster.members(&down), Vec::new());
    cluster.change_nodes(|nodes| {
        nodes.sort_by_cached_key(|(name, _)| natural_key(name));
        for (name, node) in nodes {
            if node.state == NodeState::Up && down.contains(name) {
                node.state = NodeState::Down;
            }
            unavailable.extend((node.state != NodeState::Up).then(|| name.clone()));
        }
    });
    if !unavailable.is_empty() {
        read.warn(format!(
            "{} nodes are down, drained or yet to come, so they take no job unless the record \
             shows one on them: {}",
            unavailable.len(),
            some_of(&unavailable)
        ));
    }
    if !unknown.is_empty() {
        read.warn(format!(
            "{} nodes are in a list and on no NodeName line, so they are left out: {}",
            unknown.len(),
            some_of(&Vec::from_iter(&unknown))
        ));
    }
    Ok(())
}

fn group_on(record: &Record) -> Result<NodeGroup> {
    let mut group = NodeGroup {
        names: record.name.hosts()?,
        ..record.processors()?
    };
    let plain =
        ["realmemory", "memspeclimit", "gres", "weight", "state"].map(|key| record.get(key));
    for setting in plain
        .into_iter()
        .chain([record.get_either("feature", "features")])
        .flatten()
    {
        set(&mut group, setting)?;
    }
    Ok(group)
}

/// Applies one setting to a node. Keys that do not affect a schedule are ignored.
pub fn set(node: &mut NodeGroup, setting: &Setting) -> Result<()> {
    match setting.key.to_lowercase().as_str() {
        "cpus" => node.cpus = setting.small_number()?.max(1).into(),
        "corespeccount" => node.reserved_cores = setting.small_number()?.into(),
        "realmemory" => node.memory = setting.number()?,
        "memspeclimit" => node.reserved_memory = setting.number()?,
        "gres" => {
            node.gres = gres_in(&setting.value)
                .ok_or_else(|| setting.expects("a list such as gpu:a100:4"))?
        }
        "weight" => node.weight = setting.number()?,
        "feature" | "features" => {
            let features = setting
                .value
                .split(',')
                .map(str::trim)
                .filter(|feature| !feature.is_empty());
            node.features = features.map(String::from).collect();
        }
        "state" => {
            node.state = match setting.lower() {
                state if state == "future" => NodeState::Future,
                state
                    if ["down", "drain", "fail", "future"]
                        .iter()
                        .any(|out| state.starts_with(out)) =>
                {
                    NodeState::Down
                }
                _ => NodeState::Up,
            }
        }
        _ => {}
    }
    Ok(())
}
