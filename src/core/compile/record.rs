//! A site's files describe the cluster on the day that they were collected, but the log reaches
//! further back. This module finds where the record contradicts the files, and returns amendments
//! that correct the description.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::config::positions;
use super::{SitePlan, recorded_stay};
use crate::core::error::some_of;
use crate::core::spec::{
    Amendment, ClusterSpec, Hosts, JobLog, LimitOwner, LoggedJob, LoggedRequest, Memory, NodeGroup,
    NodeState, OutageSpec, Stage, Timestamp,
};
use crate::core::workload::peak::peak_use;
use crate::core::workload::site::{Amounts, Gres, Scope, SiteConfig};
use crate::core::workload::time::{DAY, Millis, WEEK};
use crate::core::workload::{NO_LIMIT, Trace};

/// A job that ran.
struct Stay<'l> {
    row: usize,
    job: &'l LoggedJob,
    asked: &'l LoggedRequest,
    hosts: &'l [u32],
    from: Millis,
    until: Millis,
}

fn stays<'l>(log: &'l JobLog, trace: &'l Trace) -> impl Iterator<Item = Stay<'l>> {
    let started = log
        .jobs
        .iter()
        .enumerate()
        .filter(|(_, job)| job.is_job && job.stage.has_started());
    started.filter_map(|(row, job)| {
        let (from, until) = recorded_stay(trace, row)?;
        Some(Stay {
            row,
            job,
            asked: &log.asked[job.asked as usize],
            hosts: &log.host_lists[job.hosts as usize],
            from,
            until,
        })
    })
}

impl Stay<'_> {
    /// The record does not say how a job was spread over its nodes, so each node gets an even
    /// share.
    fn on_each_node(&self, total: u64) -> i64 {
        total.div_ceil(self.hosts.len().max(1) as u64) as i64
    }
}

/// Returns the rows of runaway jobs, whose ends Slurm's database has missed. Such a job has no
/// limit and has shown as running for over a day, although a later job has filled one of its nodes.
pub fn runaways(config: &SiteConfig, log: &JobLog, trace: &Trace) -> Vec<usize> {
    let is_suspect = |stay: &Stay| {
        stay.job.stage == Stage::Running
            && trace.requests[stay.row].limit == NO_LIMIT
            && stay.until - stay.from > DAY
    };
    let suspects = Vec::from_iter(stays(log, trace).filter(is_suspect));
    if suspects.is_empty() {
        return Vec::new();
    }
    let cpus_of = |&host: &u32| {
        config
            .node_numbers
            .get(log.hosts.get(host))
            .map_or(u64::MAX >> 32, |&node| {
                config.nodes[node as usize].size.cpus.into()
            })
    };
    let mut last_filled = FxHashMap::default();
    let filled_its_nodes = |stay: &Stay| {
        stay.job.stage == Stage::Ended && stay.asked.cpus >= stay.hosts.iter().map(cpus_of).sum()
    };
    for stay in stays(log, trace).filter(filled_its_nodes) {
        for host in stay.hosts {
            let last = last_filled.entry(host).or_insert(stay.from);
            *last = stay.from.max(*last);
        }
    }
    let was_displaced = |stay: &&Stay| {
        stay.hosts
            .iter()
            .any(|host| last_filled.get(host).is_some_and(|&time| time > stay.from))
    };
    suspects
        .iter()
        .filter(was_displaced)
        .map(|stay| stay.row)
        .collect()
}

/// Describes a node that is as large as its peak use, and has the features that its jobs needed.
fn node_for(name: &str, stays: &[&Stay]) -> NodeGroup {
    let peak_of = |total: &dyn Fn(&LoggedRequest) -> u64| {
        let changes = stays.iter().flat_map(|stay| {
            let amount = stay.on_each_node(total(stay.asked));
            [(stay.from, amount), (stay.until, -amount)]
        });
        peak_use(changes.collect()).min(u32::MAX.into()) as u32
    };
    let of_device = |name: &str, kind: &str, count: u32| Gres {
        name: name.into(),
        kind: kind.into(),
        count: count.min(u16::MAX.into()),
    };
    let kinds = BTreeSet::from_iter(
        stays
            .iter()
            .map(|stay| &stay.asked.held_gpu_type)
            .filter(|kind| !kind.is_empty()),
    );
    let mut gres = Vec::from_iter(kinds.into_iter().map(|kind| {
        of_device(
            Gres::GPU,
            kind,
            peak_of(&|asked| {
                if asked.held_gpu_type == *kind {
                    asked.gpus
                } else {
                    0
                }
            }),
        )
    }));
    let typed: u32 = gres.iter().map(|device| device.count).sum();
    let gpus = peak_of(&|asked| asked.gpus).max(typed).min(u16::MAX.into());
    gres.extend((gpus > typed).then(|| of_device(Gres::GPU, "", gpus - typed)));

    let counted = stays.iter().flat_map(|stay| &stay.asked.counted);
    for name in BTreeSet::from_iter(counted.map(|(name, _)| name)) {
        let Some(bare) = name
            .strip_prefix("gres/")
            .filter(|bare| !bare.contains(':'))
        else {
            continue;
        };
        let count = peak_of(&|asked| {
            asked
                .counted
                .iter()
                .filter(|(resource, _)| resource == name)
                .map(|(_, count)| count)
                .sum()
        });
        // The record does not say which GPU held the shards, so each GPU gets enough for all of
        // them.
        gres.push(of_device(
            bare,
            "",
            if bare == Gres::SHARD {
                count.saturating_mul(gpus.max(1))
            } else {
                count
            },
        ));
    }

    let constraints = stays
        .iter()
        .map(|stay| &stay.asked.constraint)
        .filter(|constraint| !constraint.contains(['|', '*']));
    let features = BTreeSet::from_iter(
        constraints.flat_map(|constraint| constraint.split(['&', ',', '(', ')', '[', ']'])),
    );
    let memory = |asked: &LoggedRequest| {
        if let Memory::Megabytes(amount) = asked.memory {
            amount
        } else {
            0
        }
    };
    NodeGroup {
        names: Hosts::from_iter([name]),
        cpus: peak_of(&|asked| asked.cpus).max(1),
        memory: peak_of(&memory).max(1),
        gres,
        features: features
            .into_iter()
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect(),
        ..NodeGroup::default()
    }
}

/// Finds the nodes that ran jobs but are missing from the site's files.
fn missing_nodes(config: &SiteConfig, log: &JobLog, trace: &Trace) -> Option<Amendment> {
    let is_missing = Vec::from_iter(
        log.hosts
            .iter()
            .map(|name| !name.is_empty() && !config.node_numbers.contains_key(name)),
    );
    if !is_missing.contains(&true) {
        return None;
    }
    let all = Vec::from_iter(stays(log, trace));
    let mut of_host = BTreeMap::<u32, Vec<&Stay>>::new();
    for stay in &all {
        for &host in stay.hosts.iter().filter(|&&host| is_missing[host as usize]) {
            of_host.entry(host).or_default().push(stay);
        }
    }
    let span = |stays: &mut dyn Iterator<Item = &Stay>| {
        stays.fold((Millis::MAX, Millis::MIN), |(first, last), stay| {
            (first.min(stay.from), last.max(stay.until))
        })
    };
    let (first, last) = span(&mut all.iter());
    let node = |(host, stays): (u32, Vec<&Stay>)| {
        let (from, until) = span(&mut stays.iter().copied());
        // A node that was idle for over a week at either end of the record is taken to be new or
        // retired.
        let absences = [(first, from), (until, last)]
            .into_iter()
            .filter(|(from, until)| until - from > WEEK);
        let node = node_for(log.hosts.get(host), &stays);
        let outage = |(from, until)| OutageSpec {
            nodes: node.names.clone(),
            from: Timestamp(from),
            until: Some(Timestamp(until)),
        };
        let absences = absences.map(outage).collect();
        (node, absences)
    };
    (!of_host.is_empty()).then(|| Amendment::AddNodes(of_host.into_iter().map(node).collect()))
}

/// Finds the nodes that are described with fewer CPUs or less memory than one job has had there.
/// Only a single-node job can prove that, because the record does not say how other jobs were
/// spread.
fn small_nodes(
    cluster: &ClusterSpec,
    config: &SiteConfig,
    log: &JobLog,
    trace: &Trace,
) -> Option<Amendment> {
    let nodes = cluster.each_node();
    let mut largest = BTreeMap::<u32, (u64, u64)>::new();
    for stay in stays(log, trace).filter(|stay| stay.hosts.len() == 1 && stay.asked.nodes <= 1) {
        let (cpus, memory) = largest.entry(stay.hosts[0]).or_default();
        *cpus = stay.asked.cpus.max(*cpus);
        if let Memory::Megabytes(amount) = stay.asked.memory
            && config.counts_memory
        {
            *memory = amount.max(*memory);
        }
    }
    let enlarged = |(host, (cpus, memory)): (u32, (u64, u64))| {
        let (name, node) = &nodes[*config.node_numbers.get(log.hosts.get(host))? as usize];
        let written = node.size();
        let size = Amounts {
            cpus: written.cpus.max(cpus.min(u16::MAX.into()) as u32),
            memory: written
                .memory
                .max(memory.min(Amounts::MOST_MEMORY.into()) as u32),
            ..written
        };
        (size != written).then(|| (name.clone(), [written, size]))
    };
    let sizes = BTreeMap::from_iter(largest.into_iter().filter_map(enlarged));
    (!sizes.is_empty()).then_some(Amendment::Enlarge(sizes))
}

/// Finds the nodes that ran a job before they are said to have joined the cluster.
fn early_nodes(cluster: &ClusterSpec, log: &JobLog, trace: &Trace) -> Option<Amendment> {
    let absences = cluster
        .outages
        .iter()
        .filter(|outage| outage.is_before_joining());
    let joined =
        FxHashMap::from_iter(absences.filter_map(|absence| {
            Some((log.hosts.find(&absence.nodes.to_string())?, absence.until?))
        }));
    let mut starts = BTreeMap::new();
    for stay in stays(log, trace).take_while(|_| !joined.is_empty()) {
        let start = Timestamp(stay.from);
        for &host in stay
            .hosts
            .iter()
            .filter(|host| joined.get(host).is_some_and(|&time| start < time))
        {
            let first = starts
                .entry(log.hosts.get(host).to_owned())
                .or_insert(start);
            *first = start.min(*first);
        }
    }
    (!starts.is_empty()).then_some(Amendment::JoinEarlier(starts))
}

/// Finds the licences that are missing from the files, or of which jobs held more than are listed.
fn of_licences(config: &SiteConfig, log: &JobLog, trace: &Trace) -> Vec<Amendment> {
    let mut uses = BTreeMap::<&String, Vec<(Millis, i64)>>::new();
    for stay in stays(log, trace) {
        for (name, count) in stay.asked.licences() {
            uses.entry(name)
                .or_default()
                .extend([(stay.from, *count as i64), (stay.until, -(*count as i64))]);
        }
    }
    let raised = |(name, changes): (&String, _)| {
        let (written, count) = (config.licence_count(name), peak_use(changes));
        written
            .is_none_or(|written| written < count)
            .then(|| Amendment::Licence {
                name: name.trim_start_matches("license/").into(),
                written,
                count,
            })
    };
    uses.into_iter().filter_map(raised).collect()
}

/// Returns the corrections to nodes, partitions and licences that follow from the record.
pub fn amendments(
    plan: &SitePlan,
    config: &SiteConfig,
    log: &JobLog,
    trace: &Trace,
) -> Vec<Amendment> {
    let cluster = &*plan.cluster;
    let mut found = of_licences(config, log, trace);
    // A forecast is about the cluster as it is today.
    if plan.now.is_some() {
        return found;
    }
    found.extend(missing_nodes(config, log, trace));
    found.extend(early_nodes(cluster, log, trace));

    let mut seen = FxHashSet::default();
    let mut used = BTreeMap::<usize, BTreeSet<u32>>::new();
    for stay in stays(log, trace).filter(|stay| seen.insert((stay.job.asked, stay.job.hosts))) {
        used.entry(config.partition_for(&stay.asked.partitions))
            .or_default()
            .extend(stay.hosts);
    }
    let number = |host: u32| {
        config
            .node_numbers
            .get(log.hosts.get(host))
            .map(|&node| node as usize)
    };
    let nodes = cluster.each_node();
    let is_out =
        |&&host: &&u32| number(host).is_some_and(|node| nodes[node].1.state != NodeState::Up);
    let out = BTreeSet::from_iter(
        used.values()
            .flatten()
            .filter(is_out)
            .map(|&host| log.hosts.get(host).to_owned()),
    );
    found.extend((!out.is_empty()).then_some(Amendment::NodesUp(out)));
    found.extend(small_nodes(cluster, config, log, trace));
    for (at, hosts) in used {
        let Some(partition) = cluster.partitions.get(at) else {
            continue;
        };
        found.extend((!partition.up).then(|| Amendment::PartitionUp(partition.name.clone())));
        let listed = positions(cluster, config, &partition.nodes);
        let outside = hosts
            .into_iter()
            .filter(|&host| number(host).is_none_or(|node| !listed.contains(node)));
        let nodes = Vec::from_iter(outside.map(|host| log.hosts.get(host).to_owned()));
        if !nodes.is_empty() {
            found.push(Amendment::Widen {
                partition: partition.name.clone(),
                written: partition.nodes.clone(),
                nodes,
            });
        }
    }
    found
}

/// Returns one warning for each kind of amendment.
pub fn warnings(amendments: &[Amendment]) -> Vec<String> {
    let mut by_kind = BTreeMap::<&str, Vec<String>>::new();
    for amendment in amendments {
        let (text, names) = match amendment {
            Amendment::AddNodes(added) => (
                "slurm.conf lacks these nodes, on which jobs ran, so each is added with \
                     the size of its peak use",
                added
                    .iter()
                    .map(|(node, _)| node.names.to_string())
                    .collect(),
            ),
            Amendment::AddOutages(outages) => (
                "after the cluster file's known-until, the record shows stops of the whole \
                     cluster, and the replay has them too",
                outages
                    .iter()
                    .map(|outage| format!("from {}", outage.from))
                    .collect(),
            ),
            Amendment::JoinEarlier(starts) => (
                "jobs ran on these nodes before the database has them in the cluster, so \
                     each joins with its first job",
                starts.keys().cloned().collect(),
            ),
            Amendment::SettleUsage(_) => continue,
            Amendment::GrowPool { written, grown } => (
                "after the cluster file's known-until, the record shows these pools \
                     larger, and the replay follows it",
                vec![format!(
                    "{} (up to {} in place of {})",
                    written.name,
                    grown.earlier[written.earlier.len()..]
                        .iter()
                        .map(|earlier| earlier.size)
                        .fold(grown.size, u32::max),
                    written.size
                )],
            ),
            Amendment::RaiseLimit {
                owner,
                written,
                most,
            } => {
                let owner = match owner {
                    LimitOwner::Qos(name) => format!("the QOS {name}"),
                    LimitOwner::Association([account, user, _]) if user.is_empty() => {
                        format!("the account {account}")
                    }
                    LimitOwner::Association([account, user, _]) => format!("{user} in {account}"),
                };
                let scope = match written.scope {
                    Scope::User => "for each user",
                    Scope::Account => "for each account",
                    _ => "in all",
                };
                (
                    "more ran at once than these limits allow today, so each counts as that much",
                    vec![format!(
                        "{} {scope} of {owner} ({most} in place of {})",
                        written.tres, written.most
                    )],
                )
            }
            Amendment::NodesUp(names) => (
                "jobs ran on these nodes, so they count as up, although slurm.conf has them out",
                names.iter().cloned().collect(),
            ),
            Amendment::Enlarge(sizes) => (
                "jobs ran on these nodes with more CPUs or memory than slurm.conf gives \
                     them, so they count as that large",
                sizes.keys().cloned().collect(),
            ),
            Amendment::PartitionUp(name) => (
                "jobs ran in these partitions, so they count as up, although slurm.conf has them \
                 down",
                vec![name.clone()],
            ),
            Amendment::Widen { partition, .. } => (
                "jobs of these partitions ran on nodes outside them, so those nodes are added to \
                 them",
                vec![partition.clone()],
            ),
            Amendment::Licence { name, count, .. } => (
                "slurm.conf lacks these licences or has too few, so each counts as many as jobs \
                 held at once",
                vec![format!("license/{name}={count}")],
            ),
        };
        by_kind.entry(text).or_default().extend(names);
    }
    by_kind
        .into_iter()
        .map(|(text, names)| format!("{text}: {}", some_of(&names)))
        .collect()
}
