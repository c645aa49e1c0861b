//! Measures how much each kind of node is used, for the overview of a site. It also measures
//! stranded resources, which are idle because another resource of the same node is taken.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::core::replay::Schedule;
use crate::core::stats::ratio;
use crate::core::workload::Workload;
use crate::core::workload::site::{NodeKinds, Site};
use crate::core::workload::time::{Millis, minutes};

/// The record is used if it has the nodes of at least this share of the jobs that ran.
const NEARLY_ALL: f64 = 0.9;
/// A node's memory counts as taken once less than this share of it is free.
const LITTLE_MEMORY: f64 = 0.05;

/// CPUs, memory and GPUs.
type Resources = [f64; 3];

#[derive(Serialize, Deserialize)]
pub struct KindUse {
    /// The name of the first node of this kind.
    pub like: String,
    pub size: String,
    pub features: Vec<String>,
    pub nodes: usize,
    pub share_of_cpus_used: f64,
    pub share_of_gpus_used: Option<f64>,
    /// The mean wait of the jobs whose first node was of this kind.
    pub mean_wait_min: Option<f64>,
    pub share_of_waiting: f64,
}

#[derive(Serialize, Deserialize)]
pub struct NodeUse {
    /// Whether the jobs' nodes come from the record, and not from the replay.
    pub is_recorded: bool,
    /// Whether the cluster has pools of tokens in place of nodes.
    pub is_pooled: bool,
    /// The use of each kind, in the order of [`NodeKinds`].
    pub by_kind: Vec<KindUse>,
    /// The share of all GPU time that is idle on nodes whose CPUs or memory are taken.
    pub share_of_gpus_stranded: f64,
    /// The share of all CPU time that is idle on nodes whose memory is taken.
    pub share_of_cpus_stranded: f64,
}

/// Resource amounts multiplied by milliseconds.
#[derive(Clone, Copy, Default)]
struct Sums {
    size: Resources,
    used: Resources,
    stranded: Resources,
}

impl Sums {
    fn add(&mut self, size: Resources, used: Resources, time: Millis, counts_memory: bool) {
        let [free_cpus, free_memory, free_gpus] =
            [0, 1, 2].map(|resource| (size[resource] - used[resource]).max(0.0));
        let lacks_memory = counts_memory && free_memory < LITTLE_MEMORY * size[1];
        let stranded = [
            if lacks_memory { free_cpus } else { 0.0 },
            0.0,
            if lacks_memory || free_cpus < 0.5 {
                free_gpus
            } else {
                0.0
            },
        ];
        for resource in 0..size.len() {
            self.size[resource] += size[resource] * time as f64;
            self.used[resource] += used[resource].min(size[resource]) * time as f64;
            self.stranded[resource] += stranded[resource] * time as f64;
        }
    }
}

/// Returns, for each node, the unsorted times at which its use changes, each with the amount of the
/// change.
fn changes_by_node(
    workload: &Workload,
    site: &Site,
    schedule: &Schedule,
) -> Vec<Vec<(Millis, Resources)>> {
    let mut changes = vec![Vec::new(); site.config.nodes.len()];
    let mut hold = |node: u32, from: Millis, until: Millis, held: Resources| {
        changes[node as usize].extend([(from, held), (until, held.map(|amount| -amount))]);
    };
    for stint in &schedule.stints {
        for share in &schedule.shares[stint.shares.clone()] {
            let held = [share.amounts.cpus, share.amounts.memory, share.amounts.gpus];
            hold(share.node, stint.from, stint.until, held.map(f64::from));
        }
    }
    // A record does not say how a job was spread over its nodes, so an even spread is assumed.
    for (job, record) in schedule
        .jobs
        .iter()
        .enumerate()
        .filter(|(_, record)| schedule.is_record && record.ran())
    {
        let nodes = schedule.nodes_of(workload, job);
        let totals = site.shape(&workload.requests[job]).totals;
        let held = [totals.cpus, totals.memory, totals.gpus]
            .map(|amount| amount as f64 / nodes.len() as f64);
        for &node in &nodes {
            hold(
                node,
                record.finish - schedule.run_time(workload, job),
                record.finish,
                held,
            );
        }
    }
    changes
}

impl NodeUse {
    pub fn of(
        workload: &Workload,
        site: &Site,
        record: Option<&Schedule>,
        replayed: &Schedule,
        period: Range<Millis>,
    ) -> Self {
        let has_nodes = |record: &&Schedule| {
            let placed = record
                .delays(workload)
                .filter(|&(job, _)| !record.nodes_of(workload, job).is_empty());
            placed.count() as f64 >= NEARLY_ALL * record.delays(workload).count() as f64
        };
        let schedule = record.filter(has_nodes).unwrap_or(replayed);
        let kinds = NodeKinds::of(&site.config);

        let mut sums = vec![Sums::default(); kinds.members.len()];
        for (node, mut changes) in changes_by_node(workload, site, schedule)
            .into_iter()
            .enumerate()
        {
            let Some(kind) = kinds.of_node[node] else {
                continue;
            };
            let size = site.config.nodes[node].size;
            let size = [size.cpus, size.memory, size.gpus].map(f64::from);
            changes.sort_by_key(|&(time, _)| time);
            let (mut used, mut since) = ([0.0; 3], period.start);
            for (time, change) in changes.into_iter().chain([(period.end, [0.0; 3])]) {
                let time = time.clamp(period.start, period.end);
                sums[kind].add(size, used, time - since, site.config.counts_memory);
                used = [0, 1, 2].map(|resource| used[resource] + change[resource]);
                since = time;
            }
        }

        let mut waits = vec![(0.0, 0.0); kinds.members.len()];
        for (job, wait) in schedule.delays(workload) {
            if let Some(kind) = schedule
                .nodes_of(workload, job)
                .first()
                .and_then(|&node| kinds.of_node[node as usize])
            {
                waits[kind] = (waits[kind].0 + 1.0, waits[kind].1 + minutes(wait));
            }
        }
        let all_waited = waits.iter().map(|(_, waited)| waited).sum();
        let of_kind = |((members, sums), (jobs, waited)): ((&Vec<usize>, &Sums), (f64, f64))| {
            let first = &site.config.nodes[members[0]];
            KindUse {
                like: first.name.clone(),
                size: first.size.described(),
                features: first.features.to_vec(),
                nodes: members.len(),
                share_of_cpus_used: ratio(sums.used[0], sums.size[0]).unwrap_or(0.0),
                share_of_gpus_used: ratio(sums.used[2], sums.size[2]),
                mean_wait_min: ratio(waited, jobs),
                share_of_waiting: ratio(waited, all_waited).unwrap_or(0.0),
            }
        };
        let stranded = |resource: usize| {
            let total =
                |of: fn(&Sums) -> Resources| sums.iter().map(|sums| of(sums)[resource]).sum();
            ratio(total(|sums| sums.stranded), total(|sums| sums.size)).unwrap_or(0.0)
        };
        Self {
            is_recorded: schedule.is_record,
            is_pooled: site.config.is_pooled,
            by_kind: kinds
                .members
                .iter()
                .zip(&sums)
                .zip(waits)
                .map(of_kind)
                .collect(),
            share_of_gpus_stranded: stranded(2),
            share_of_cpus_stranded: stranded(0),
        }
    }
}
