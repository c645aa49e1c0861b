//! Converts a change that is written in `slurm.conf` syntax into edits of a cluster, for `whatif`
//! and `tune`. The change is parsed by the same code as a file, so it means exactly what it would
//! mean in the file.

use rustc_hash::FxHashSet;

use super::syntax::Setting;
use super::validity::check_value;
use super::{left_out, nodes, partitions, passes, priority, scheduling};
use crate::core::error::{Error, Result, listed, quoted};
use crate::core::policy::Admission;
use crate::core::spec::{ClusterSpec, DefaultMemory, Edit, Hosts, NodeGroup, PartitionSpec};

/// This list and the following ones hold the keys that affect a replay.
const OF_PRIORITY: [&str; 14] = [
    "PriorityType",
    "PriorityWeightAge",
    "PriorityWeightFairshare",
    "PriorityWeightJobSize",
    "PriorityWeightPartition",
    "PriorityWeightQOS",
    "PriorityWeightAssoc",
    "PriorityWeightTRES",
    "PriorityMaxAge",
    "PriorityDecayHalfLife",
    "PriorityCalcPeriod",
    "PriorityFavorSmall",
    "PriorityFlags",
    "FairShareDampeningFactor",
];
const OF_PASSES: [&str; 2] = ["SchedulerType", "SchedulerParameters"];
const OF_SCHEDULING: [&str; 12] = [
    "DefMemPerCPU",
    "DefMemPerNode",
    "Licenses",
    "OverTimeLimit",
    "KillWait",
    "PreemptType",
    "PreemptMode",
    "PreemptExemptTime",
    "JobRequeue",
    "SelectType",
    "SelectTypeParameters",
    "AccountingStorageEnforce",
];
const OF_PARTITIONS: [&str; 16] = [
    "DefMemPerCPU",
    "DefMemPerNode",
    "OverTimeLimit",
    "Nodes",
    "MaxTime",
    "DefaultTime",
    "PriorityTier",
    "PriorityJobFactor",
    "Priority",
    "QOS",
    "State",
    "OverSubscribe",
    "LLN",
    "TRESBillingWeights",
    "PreemptMode",
    "GraceTime",
];
const OF_NODES: [&str; 8] = [
    "CPUs",
    "RealMemory",
    "Gres",
    "Features",
    "Weight",
    "State",
    "MemSpecLimit",
    "CoreSpecCount",
];

/// The keys that [`of_setting`] takes.
pub fn keys() -> impl Iterator<Item = &'static str> {
    OF_PRIORITY
        .into_iter()
        .chain(OF_PASSES)
        .chain(OF_SCHEDULING)
        .chain(passes::PARAMETERS)
}

fn is_among(setting: &Setting, keys: &[&str]) -> bool {
    keys.iter().any(|key| setting.is(key))
}

fn check_keys(changes: &[Setting], kind: &str, known: &[&str]) -> Result<()> {
    let unknown = changes.iter().find(|change| !is_among(change, known));
    unknown.map_or(Ok(()), |change| {
        Err(Error::unknown(kind, &change.key, known))
    })
}

/// Slurm allows only one of the two memory defaults, so changing either clears both first.
fn clear_default_memory(memory: &mut DefaultMemory, setting: &Setting) {
    if is_among(setting, &["DefMemPerCPU", "DefMemPerNode"]) {
        *memory = DefaultMemory::default();
    }
}

/// Rejects a line that has a setting which the simulator does not model, unless that setting is
/// already in `known`.
pub fn require_modelled(line: &[Setting], known: &[String]) -> Result<()> {
    let is_of_partition = line.first().is_some_and(|first| first.is("partitionname"));
    let of_setting = |setting: &Setting| match setting {
        _ if passes::is_parameter(&setting.key) => {
            Vec::from_iter(passes::left_out(setting.to_string().to_lowercase()))
        }
        _ if !is_of_partition || is_among(setting, &["PreemptMode", "TRESBillingWeights"]) => {
            left_out::of_site_setting(setting)
        }
        _ => {
            Vec::from_iter(left_out::is_left_out_of_partition(setting).then(|| setting.to_string()))
        }
    };
    let new = Vec::from_iter(
        line.iter()
            .flat_map(of_setting)
            .filter(|name| !known.contains(name)),
    );
    match new.is_empty() {
        true => Ok(()),
        false => Err(Error::Usage(format!(
            "the simulation leaves out {}, so it cannot show what that does",
            listed(new)
        ))),
    }
}

/// Builds the edit for one of the [`keys`]. A scheduler parameter is added to the parameters that
/// are already set.
pub fn of_setting(setting: &Setting, cluster: &ClusterSpec) -> Result<Edit> {
    check_value(setting, false)?;
    if is_among(setting, &OF_PRIORITY) {
        let mut changed = cluster.priority.clone();
        return priority::set(&mut changed, setting).map(|()| Edit::Priority(changed));
    }
    let mut changed = cluster.scheduling.clone();
    if !is_among(setting, &OF_SCHEDULING) && changed.admission != Admission::Slurm {
        return Err(Error::Usage(format!(
            "{} is a setting of Slurm's passes, and this cluster has the admission rule \
                 `{}`; put admission=slurm before it",
            setting.key, changed.admission
        )));
    }
    if passes::is_parameter(&setting.key) {
        passes::apply(&setting.to_string().to_lowercase(), &mut changed.passes);
    }
    clear_default_memory(&mut changed.default_memory, setting);
    scheduling::set_passes(&mut changed, setting)?;
    scheduling::set_for_nodes(&mut changed, setting)?;
    Ok(Edit::Scheduling(changed))
}

/// Builds the edits for the partition `name`, or for all partitions if the name is `ALL`. An
/// unknown name adds a partition if `changes` sets `Nodes`.
pub fn of_partitions(
    name: &Setting,
    changes: &[Setting],
    cluster: &ClusterSpec,
) -> Result<Vec<Edit>> {
    check_keys(changes, "setting of a partition", &OF_PARTITIONS)?;
    let is_named =
        |partition: &&PartitionSpec| partition.name == name.value || name.value == Hosts::ALL;
    let mut named = Vec::from_iter(cluster.partitions.iter().filter(is_named).cloned());
    if named.is_empty() && changes.iter().any(|change| change.is("nodes")) {
        named.push(PartitionSpec {
            name: name.value.clone(),
            ..PartitionSpec::default()
        });
    }
    if named.is_empty() {
        let known = cluster
            .partitions
            .iter()
            .map(|partition| partition.name.as_str());
        return Err(Error::unknown(
            "partition",
            &name.value,
            known.chain([Hosts::ALL]),
        ));
    }
    for change in changes {
        check_value(change, true)?;
        if change.is("nodes") {
            partitions::check_nodes(change, &change.hosts()?, cluster, &cluster.node_names())?;
        }
        for partition in &mut named {
            clear_default_memory(&mut partition.default_memory, change);
            partitions::set_priority(partition, change)?;
            partitions::set_for_nodes(partition, change)?;
        }
    }
    Ok(named.into_iter().map(Edit::Partition).collect())
}

/// Builds the edit for the named nodes. A node that the cluster lacks is added.
pub fn of_nodes(names: &Setting, changes: &[Setting], cluster: &ClusterSpec) -> Result<Edit> {
    check_keys(changes, "setting of a node", &OF_NODES)?;
    if cluster.is_pooled() {
        return Err(Error::Usage(
            "this cluster has pools, and no nodes; change its size with nodes=+10%".into(),
        ));
    }
    let mut new = names.hosts()?.names();
    let (wanted, known) = (FxHashSet::from_iter(new.clone()), cluster.node_names());
    new.retain(|name| !known.contains(name));
    if let Some(first) = new
        .first()
        .filter(|_| !changes.iter().any(|change| change.is("cpus")))
    {
        return Err(Error::Usage(format!(
            "the cluster has no node {}; a new one needs CPUs=",
            quoted(first)
        )));
    }
    let wanted_part = |group: &NodeGroup| {
        let names = group.names.names();
        group.named(names.iter().filter(|name| wanted.contains(*name)).collect())
    };
    let mut groups = Vec::from_iter(cluster.nodes.iter().map(wanted_part));
    groups.push(NodeGroup {
        names: new.iter().collect(),
        ..NodeGroup::default()
    });
    for group in &mut groups {
        changes
            .iter()
            .try_for_each(|change| nodes::set(group, change))?;
    }
    Ok(Edit::Nodes(groups))
}
