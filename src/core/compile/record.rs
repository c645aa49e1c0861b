//! A site's files describe the day of collection. This finds where the record proves otherwise.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{peak, recorded_stay};
use crate::core::error::some_of;
use crate::core::spec::{Asked, JobLog, LoggedJob, Memory, Stage};
use crate::core::workload::site::{Amendment, Amounts, SiteConfig, SitePlan};
use crate::core::workload::time::{DAY, Millis, WEEK};
use crate::core::workload::{NO_LIMIT, Trace};

/// A job that ran.
struct Stay<'l> {
    row: usize,
    job: &'l LoggedJob,
    asked: &'l Asked,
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
    /// The record does not say how a job was spread, so each node gets an even share.
    fn on_each_node(&self, total: u64) -> i64 {
        total.div_ceil(self.hosts.len().max(1) as u64) as i64
    }
}

/// The rows of jobs without a limit that show as running, although a later job has had one of their
/// nodes to itself. Slurm's database has missed their ends.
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
    for stay in stays(log, trace).filter(|stay| {
        stay.job.stage == Stage::Ended && stay.asked.cpus >= stay.hosts.iter().map(cpus_of).sum()
    }) {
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

/// The nodes that ran jobs and that the files lack, each as large as its peak use.
fn missing_nodes(config: &SiteConfig, log: &JobLog, trace: &Trace) -> Vec<Amendment> {
    let is_missing = Vec::from_iter(
        log.hosts
            .iter()
            .map(|name| !name.is_empty() && !config.node_numbers.contains_key(name)),
    );
    if !is_missing.contains(&true) {
        return Vec::new();
    }
    let mut uses = BTreeMap::<u32, [Vec<(Millis, i64)>; 3]>::new();
    let (mut first, mut last) = (Millis::MAX, Millis::MIN);
    for stay in stays(log, trace) {
        (first, last) = (first.min(stay.from), last.max(stay.until));
        let memory = if let Memory::Megabytes(amount) = stay.asked.memory {
            amount
        } else {
            0
        };
        for &host in stay.hosts.iter().filter(|&&host| is_missing[host as usize]) {
            for (changes, total) in uses.entry(host).or_default().iter_mut().zip([
                stay.asked.cpus,
                memory,
                stay.asked.gpus,
            ]) {
                changes.extend([
                    (stay.from, stay.on_each_node(total)),
                    (stay.until, -stay.on_each_node(total)),
                ]);
            }
        }
    }
    let node = |(host, changes): (u32, [Vec<(Millis, i64)>; 3])| {
        let times = || changes[0].iter().map(|&(time, _)| time);
        // A node that was idle for a week at either end of the record was not there yet, or was retired.
        let idle = [
            (first, times().min().unwrap_or(first)),
            (times().max().unwrap_or(last), last),
        ];
        let absences = idle
            .into_iter()
            .filter(|(from, until)| until - from > WEEK)
            .collect();
        let [cpus, memory, gpus] = changes.map(peak);
        let size = Amounts {
            cpus: cpus.clamp(1, u16::MAX.into()) as u32,
            memory: memory.clamp(1, Amounts::MOST_MEMORY.into()) as u32,
            gpus: gpus.min(u16::MAX.into()) as u32,
            ..Amounts::default()
        };
        Amendment::AddNode {
            name: log.hosts.get(host).into(),
            size,
            absences,
        }
    };
    uses.into_iter().map(node).collect()
}

fn of_licences(config: &SiteConfig, log: &JobLog, trace: &Trace) -> Vec<Amendment> {
    let mut uses = BTreeMap::<&String, Vec<(Millis, i64)>>::new();
    for stay in stays(log, trace) {
        for (name, count) in stay
            .asked
            .counted
            .iter()
            .filter(|(name, _)| name.starts_with("license/"))
        {
            uses.entry(name)
                .or_default()
                .extend([(stay.from, *count as i64), (stay.until, -(*count as i64))]);
        }
    }
    let raised = |(name, changes): (&String, _)| {
        let (written, count) = (config.licence_count(name), peak(changes));
        written
            .is_none_or(|written| written < count)
            .then(|| Amendment::Licence {
                name: name.clone(),
                written,
                count,
            })
    };
    uses.into_iter().filter_map(raised).collect()
}

pub fn amendments(plan: &SitePlan, log: &JobLog, trace: &Trace) -> Vec<Amendment> {
    let config = &*plan.config;
    let mut found = of_licences(config, log, trace);
    // A forecast is about the cluster as it is today.
    if plan.now.is_some() {
        return found;
    }
    found.extend(missing_nodes(config, log, trace));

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
    let all_hosts = BTreeSet::from_iter(used.values().flatten().copied());
    let dormant = all_hosts
        .into_iter()
        .filter(|&host| number(host).is_some_and(|node| config.nodes[node].dormant.is_some()));
    found.extend(dormant.map(|host| Amendment::NodeUp(log.hosts.get(host).into())));
    for (at, hosts) in used {
        let partition = &config.partitions[at];
        found.extend((!partition.is_up).then(|| Amendment::PartitionUp(partition.name.clone())));
        let outside = hosts
            .into_iter()
            .filter(|&host| number(host).is_none_or(|node| !partition.listed.contains(node)));
        let nodes = Vec::from_iter(outside.map(|host| log.hosts.get(host).to_owned()));
        if !nodes.is_empty() && !partition.name.is_empty() {
            found.push(Amendment::Widen {
                partition: partition.name.clone(),
                listed: config.names_listed_in(at),
                nodes,
            });
        }
    }
    found
}

/// One warning for each kind of amendment.
pub fn warnings(amendments: &[Amendment]) -> Vec<String> {
    let mut by_kind = BTreeMap::<&str, Vec<String>>::new();
    for amendment in amendments {
        let (text, name) = match amendment {
            Amendment::AddNode { name, .. } => (
                "slurm.conf lacks these nodes, on which jobs ran, so each is added with the size of \
                 its peak use",
                name.clone(),
            ),
            Amendment::NodeUp(name) => (
                "jobs ran on these nodes, so they count as up, although slurm.conf has them out",
                name.clone(),
            ),
            Amendment::PartitionUp(name) => (
                "jobs ran in these partitions, so they count as up, although slurm.conf has them \
                 down",
                name.clone(),
            ),
            Amendment::Widen { partition, .. } => (
                "jobs of these partitions ran on nodes outside them, so those nodes are added to \
                 them",
                partition.clone(),
            ),
            Amendment::Licence { name, count, .. } => (
                "slurm.conf lacks these licences or has too few, so each counts as many as jobs \
                 held at once",
                format!("{name}={count}"),
            ),
        };
        by_kind.entry(text).or_default().push(name);
    }
    by_kind
        .into_iter()
        .map(|(text, names)| format!("{text}: {}", some_of(&names)))
        .collect()
}
