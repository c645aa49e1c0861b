//! Reads the `PartitionName` lines of a `slurm.conf`.

use rustc_hash::FxHashSet;

use super::priority::weights_in;
use super::records::with_defaults;
use super::scheduling::{megabytes, overtime, preempt_mode, seconds};
use super::syntax::Setting;
use crate::core::error::{Result, quoted, some_of};
use crate::core::limits;
use crate::core::spec::{ClusterSpec, Hosts, PartitionSpec};
use crate::core::workload::time::Span;

/// Adds the partitions to the cluster, after its nodes have been read. If the cluster has no nodes,
/// only the partitions' priorities are read.
pub fn read(lines: &[Vec<Setting>], cluster: &mut ClusterSpec) -> Result<()> {
    let (mut names, nodes, mut listed) = (FxHashSet::default(), cluster.node_names(), 0);
    for record in with_defaults(lines, "partitionname") {
        let name = &record.name.value;
        if !names.insert(name) {
            return Err(record.name.fault(format!(
                "the partition {} is listed twice, which Slurm refuses; keep one line for it",
                quoted(name)
            )));
        }
        if names.len() > limits::PARTITIONS && !nodes.is_empty() {
            return Err(record.name.fault(format!(
                "it has more than the limit of {} partitions",
                limits::PARTITIONS
            )));
        }
        let mut partition = PartitionSpec {
            name: name.clone(),
            ..PartitionSpec::default()
        };
        let mut settings = Vec::from_iter(record.settings());
        // These keys override others regardless of their position on the line, so apply them last.
        settings.sort_by_key(|setting| {
            (
                setting.is("priority") || setting.is("exclusive"),
                setting.is("oversubscribe"),
            )
        });
        for setting in settings {
            set_priority(&mut partition, setting)?;
            if !nodes.is_empty() {
                set_for_nodes(&mut partition, setting)?;
            }
        }
        if let Some(list) = record.get("nodes").filter(|_| !nodes.is_empty()) {
            list.count_hosts(&mut listed)?;
            check_nodes(list, &partition.nodes, cluster, &nodes)?;
        }
        cluster.partitions.push(partition);
    }
    Ok(())
}

/// Rejects a list that names a node which is not among the `known` ones.
pub fn check_nodes(
    setting: &Setting,
    list: &Hosts,
    cluster: &ClusterSpec,
    known: &FxHashSet<String>,
) -> Result<()> {
    let is_set = |name: &String| cluster.node_sets.iter().any(|set| set.name == *name);
    let mut unknown = list.names();
    unknown.retain(|name| {
        !known.contains(name) && !is_set(name) && !name.eq_ignore_ascii_case(Hosts::ALL)
    });
    if unknown.is_empty() {
        return Ok(());
    }
    Err(setting.fault(format!(
        "this partition has nodes that are on no NodeName line, which Slurm refuses; add them, \
         or take them out of the list: {}",
        some_of(&unknown)
    )))
}

pub fn set_priority(partition: &mut PartitionSpec, setting: &Setting) -> Result<()> {
    // The old key `Priority` sets both.
    if setting.is("prioritytier") || setting.is("priority") {
        partition.tier = setting.small_number()?;
    }
    if setting.is("priorityjobfactor") || setting.is("priority") {
        partition.job_factor = setting.small_number()?.into();
    }
    Ok(())
}

pub fn set_for_nodes(partition: &mut PartitionSpec, setting: &Setting) -> Result<()> {
    let value = setting.lower();
    let count = || {
        (!setting.is_unlimited())
            .then(|| setting.number())
            .transpose()
    };
    let time = || (!setting.is_off()).then(|| setting.span()).transpose();
    match setting.key.to_lowercase().as_str() {
        "nodes" => partition.nodes = setting.hosts()?,
        "default" => partition.default = setting.is_yes(),
        "state" => partition.up = !["down", "inactive"].contains(&value.as_str()),
        "minnodes" => partition.min_nodes = count()?.unwrap_or(0),
        "maxnodes" => partition.max_nodes = count()?,
        "oversubscribe" | "shared" => partition.whole_nodes = value == "exclusive",
        "exclusive" => partition.whole_nodes |= value == "node",
        "lln" => partition.least_loaded = setting.is_yes(),
        "defaulttime" => partition.default_time = time()?,
        "maxtime" if ["0", "00:00:00"].contains(&value.as_str()) => {
            partition.max_time = Some(Span(0))
        }
        "maxtime" => partition.max_time = time()?,
        "qos" => partition.qos = if value == "n/a" { String::new() } else { value },
        "tresbillingweights" => partition.billing = weights_in(setting)?,
        "gracetime" => partition.grace_time = seconds(setting)?,
        "defmempercpu" => partition.default_memory.per_cpu = megabytes(setting)?,
        "defmempernode" => partition.default_memory.per_node = megabytes(setting)?,
        "overtimelimit" => {
            partition.overtime = (value != "none").then(|| overtime(setting)).transpose()?
        }
        "preemptmode" => partition.preempt_mode = Some(preempt_mode(setting)),
        key if key.starts_with("allow") || key.starts_with("deny") => {
            partition.restricted |= value != "all"
        }
        _ => {}
    }
    Ok(())
}
