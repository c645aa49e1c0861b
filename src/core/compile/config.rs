//! This module converts the description of a cluster into the `SiteConfig` that the engine reads.
//! It resolves the settings that depend on each other, and replaces names by positions.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::core::limits;
use crate::core::spec::{
    ClusterSpec, Hosts, Members, NodeGroup, NodeState, PartitionSpec, Pool, QosSpec, Timestamp,
};
use crate::core::workload::site::{
    Amounts, Association, Associations, Eviction, Node, NodeSet, Outage, Partition, PriorityTerms,
    Qos, Reservation, SiteConfig, devices,
};
use crate::core::workload::time::{MINUTE, Millis, Span};

pub fn config_of(cluster: &ClusterSpec) -> SiteConfig {
    let (scheduling, each_node) = (&cluster.scheduling, cluster.each_node());
    let mut nodes = Vec::from_iter(cluster.pools.iter().map(node_of_pool));
    for group in &cluster.nodes {
        let node = node_of(group, scheduling.whole_cores);
        nodes.extend(group.names.names().into_iter().map(|name| Node {
            name,
            ..node.clone()
        }));
    }
    let mut usable = NodeSet::with_capacity(nodes.len());
    usable.extend((0..nodes.len()).filter(|&node| {
        each_node
            .get(node)
            .is_none_or(|(_, group)| group.state == NodeState::Up)
    }));
    let knows_memory = nodes.iter().any(|node| node.size.memory > 1);
    let mut config = SiteConfig {
        name: cluster.name.clone(),
        node_numbers: nodes
            .iter()
            .zip(0..)
            .map(|(node, number)| (node.name.clone(), number))
            .collect(),
        nodes,
        is_pooled: cluster.is_pooled(),
        limits: Vec::new(),
        partitions: Vec::new(),
        counts_memory: scheduling.count_memory.unwrap_or(!scheduling.whole_nodes) && knows_memory,
        passes: scheduling.passes(),
        preemption: scheduling.preemption,
        preemption_exempt: scheduling.preempt_exempt_time.0,
        eviction: scheduling
            .preempt_mode
            .requeues()
            .map(|requeues| Eviction { requeues, grace: 0 }),
        may_requeue: scheduling.requeue,
        terms: terms_of(cluster),
        enforces_limits: scheduling.enforce_limits,
        qos: cluster
            .qos
            .iter()
            .map(|qos| qos_of(qos, &cluster.qos))
            .collect(),
        associations: associations_of(cluster),
        licences: scheduling
            .licences
            .iter()
            .map(|(name, &count)| (format!("license/{name}"), count))
            .collect(),
    };
    let for_unlisted = PartitionSpec {
        nodes: Hosts::all(),
        ..PartitionSpec::default()
    };
    let partitions = cluster.partitions.iter().chain([&for_unlisted]);
    config.partitions = partitions
        .map(|partition| Partition {
            nodes: &positions(cluster, &config, &partition.nodes) & &usable,
            ..partition_of(partition, cluster)
        })
        .collect();
    config.limits = cluster
        .limits
        .iter()
        .map(|limit| (limit.tres_limit(), config.partition_named(&limit.partition)))
        .collect();
    config
}

/// Returns the positions of the nodes in a host list. Unknown names are ignored.
pub(super) fn positions(cluster: &ClusterSpec, config: &SiteConfig, list: &Hosts) -> NodeSet {
    let mut set = NodeSet::with_capacity(config.nodes.len());
    match cluster.members(list) {
        Members::All => set.insert_range(..),
        Members::Named(names) => set.extend(
            names
                .iter()
                .filter_map(|name| Some(*config.node_numbers.get(name)? as usize)),
        ),
    }
    set
}

fn node_of_pool(pool: &Pool) -> Node {
    Node {
        name: pool.name.clone(),
        size: Amounts {
            cpus: pool.largest_size(),
            ..Amounts::default()
        },
        weight: 1,
        cpus_per_core: 1,
        ..Node::default()
    }
}

fn node_of(group: &NodeGroup, gives_whole_cores: bool) -> Node {
    let (slots, slot_sizes) = devices::slots_for(&group.gres).unwrap_or_default();
    let gpus = group.gres.iter().filter(|gres| gres.is_gpu());
    Node {
        name: String::new(),
        size: match group.state {
            NodeState::Future => Amounts::default(),
            NodeState::Up | NodeState::Down => Amounts {
                slots: slot_sizes,
                ..group.size()
            },
        },
        weight: group.weight,
        features: Arc::from(group.features.clone()),
        gpu_types: gpus.map(|gres| (gres.kind.clone(), gres.count)).collect(),
        slots: slots.into(),
        cpus_per_core: if gives_whole_cores {
            group.cpus_per_core
        } else {
            1
        },
    }
}

/// Returns the time in milliseconds, or `None` if it stands for "unlimited".
fn finite(time: Option<Span>) -> Option<Millis> {
    time.map(|time| time.0)
        .filter(|&time| time < limits::TIME_SPAN)
}

/// Converts a partition, but leaves its set of nodes empty for the caller to fill in.
fn partition_of(partition: &PartitionSpec, cluster: &ClusterSpec) -> Partition {
    let scheduling = &cluster.scheduling;
    let memory = [partition.default_memory, scheduling.default_memory]
        .into_iter()
        .find(|memory| *memory != Default::default())
        .unwrap_or_default();
    let mode = partition.preempt_mode.unwrap_or(scheduling.preempt_mode);
    // Slurm ignores a default time that is above the maximum.
    let default_time = partition
        .default_time
        .into_iter()
        .chain(partition.max_time)
        .min_by_key(|time| time.0);
    Partition {
        name: partition.name.clone(),
        nodes: NodeSet::new(),
        overtime: match finite(partition.overtime.or(Some(scheduling.overtime))) {
            None => Millis::MAX,
            Some(0) => 0,
            Some(overtime) => overtime.max(MINUTE) + scheduling.kill_wait.0,
        },
        tier: partition.tier,
        node_counts: (
            partition.min_nodes.into(),
            partition.max_nodes.map_or(u64::MAX, u64::from),
        ),
        is_restricted: partition.restricted,
        is_default: partition.default,
        is_up: partition.up,
        gives_whole_nodes: scheduling.whole_nodes || partition.whole_nodes,
        prefers_least_loaded: scheduling.least_loaded || partition.least_loaded,
        default_limit: finite(default_time).filter(|&time| time > 0),
        longest_limit: finite(partition.max_time),
        default_memory: if memory.per_node > 0 {
            (0, memory.per_node.into())
        } else {
            (memory.per_cpu.into(), 0)
        },
        qos: partition.qos.to_lowercase(),
        billing: partition.billing.clone(),
        eviction: mode.requeues().map(|requeues| Eviction {
            requeues,
            grace: partition.grace_time.0,
        }),
    }
}

fn terms_of(cluster: &ClusterSpec) -> PriorityTerms {
    let (priority, weights) = (&cluster.priority, cluster.priority.weights());
    PriorityTerms {
        period: weights.period.0,
        half_life: weights.half_life.0,
        tres: if priority.basic {
            Vec::new()
        } else {
            priority.weight_resources.clone()
        },
        raw_tres: priority.raw_resources,
        association: if priority.basic {
            0
        } else {
            priority.weight_association
        },
        raw_association: priority.raw_association,
        accrues_always: priority.accrue_always,
        bills_dearest: priority.bill_dearest,
    }
}

fn qos_of(qos: &QosSpec, all: &[QosSpec]) -> Qos {
    let position = |name: &String| {
        all.iter()
            .position(|other| other.name.eq_ignore_ascii_case(name))
    };
    Qos {
        name: qos.name.clone(),
        priority: qos.priority,
        usage_factor: qos.usage_factor,
        is_usage_factor_safe: qos.usage_factor_safe,
        limit_factor: qos.limit_factor,
        is_relative: qos.relative,
        longest_limit: finite(qos.max_time),
        overrides_longest_limit: qos.override_max_time,
        overrides_partition: qos.override_partition,
        may_reserve: !qos.no_reserve,
        preempts: qos.preempts.iter().filter_map(position).collect(),
        preempt_mode: qos.preempt_mode.map(|mode| mode.requeues()),
        grace: qos.grace_time.0.min(limits::RUN_TIME),
        tres_limits: qos.limits.clone(),
    }
}

/// Converts the associations. They keep the positions that they have in the description.
fn associations_of(cluster: &ClusterSpec) -> Associations {
    let numbered = cluster.associations.iter().enumerate().rev();
    let named = FxHashMap::from_iter(numbered.map(|(at, association)| (association.key(), at)));
    let account = |name: &str| {
        named
            .get(&[name.to_lowercase(), String::new(), String::new()])
            .copied()
    };
    let all = cluster
        .associations
        .iter()
        .enumerate()
        .map(|(at, association)| {
            let above = if association.user.is_empty() {
                &association.parent
            } else {
                &association.account
            };
            Association {
                parent: account(above)
                    .or(account("root"))
                    .filter(|_| Some(at) != account("root")),
                priority: association.priority,
                tres_limits: association.limits.clone(),
            }
        });
    Associations {
        all: all.collect(),
        named,
    }
}

/// Returns the outages and the reservations, on the log's clock. One that is not over ends at
/// [`Millis::MAX`]. A period in which a pool is below its largest size is also an outage, of the
/// missing tokens.
pub fn events_of(cluster: &ClusterSpec, config: &SiteConfig) -> (Vec<Outage>, Vec<Reservation>) {
    let nodes = |list: &Hosts| {
        Vec::from_iter(
            positions(cluster, config, list)
                .ones()
                .map(|node| node as u32),
        )
    };
    let end = |until: Option<Timestamp>| until.map_or(Millis::MAX, |until| until.0);
    let mut outages = Vec::new();
    for outage in &cluster.outages {
        let (from, until) = (outage.from.0, end(outage.until));
        outages.extend(nodes(&outage.nodes).into_iter().map(|node| Outage {
            node,
            tokens: None,
            from,
            until,
        }));
    }
    for (pool, node) in cluster.pools.iter().zip(0..) {
        let earlier = pool
            .earlier
            .iter()
            .map(|earlier| (earlier.until.0, earlier.size));
        let (largest, mut from) = (pool.largest_size(), -limits::TIME_SPAN);
        for (until, size) in earlier.chain([(3 * limits::TIME_SPAN, pool.size)]) {
            outages.extend((size < largest).then(|| Outage {
                node,
                tokens: Some(largest - size),
                from,
                until,
            }));
            from = until;
        }
    }
    let reservations = cluster.reservations.iter().map(|reservation| Reservation {
        name: reservation.name.clone(),
        from: reservation.from.0,
        until: end(reservation.until),
        nodes: nodes(&reservation.nodes),
        is_maintenance: reservation.maintenance,
    });
    (outages, reservations.collect())
}
