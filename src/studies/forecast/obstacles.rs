//! Finds what keeps one pending job from starting now: a limit, the nodes that it needs, and the
//! jobs ahead of it. A forecast shows these when it explains a single job.

use std::collections::BTreeSet;

use serde::Serialize;

use super::simulator::{FirstPass, Simulator};

use crate::core::workload::Request;
use crate::core::workload::site::{Amounts, Need, Part, Scope, Share, Site, Tres};
use crate::core::workload::time::{Millis, SECOND, minutes};
use crate::studies::limit_names::NamedLimit;

/// A limit that leaves no room for the job. Memory is in megabytes.
#[derive(Serialize)]
pub struct FullLimit {
    /// This is `None` for a licence and for the throttle of an array.
    pub name: Option<String>,
    pub resource: Tres,
    /// Whether the amounts are multiplied by the minutes that jobs may still run.
    pub counts_minutes: bool,
    pub most: u64,
    pub in_use: u64,
    pub needed: u64,
}

#[derive(Serialize)]
pub struct NodesNeeded {
    pub nodes: u32,
    pub cpus: u32,
    pub gpus: u32,
    pub need: Need,
    /// Whether the cluster has pools of tokens, which `cpus` then counts.
    pub is_pooled: bool,
    /// `suitable` counts the nodes that the job can run on, and `down` counts how many of them are
    /// down.
    pub suitable: usize,
    pub down: usize,
    /// The seconds until enough suitable nodes are free, if the running jobs run to their time
    /// limits. It is `None` if too many of the nodes are down.
    pub latest_free_in_s: Option<i64>,
}

#[derive(Serialize)]
pub struct Obstacles {
    pub limit: Option<FullLimit>,
    pub nodes: NodesNeeded,
    /// The seconds for which reservations and planned outages keep the job off all its suitable
    /// nodes.
    pub reserved_for_s: i64,
    /// The number of pending jobs that rank before this job and can run on some of the same nodes.
    pub jobs_ahead: usize,
}

impl Obstacles {
    /// Finds the obstacles of the pending job at this `position`.
    pub fn of(simulator: &Simulator, position: usize, first_pass: &FirstPass) -> Self {
        let (pending, now) = (&simulator.present.pending, simulator.present.now);
        let job = &pending[position];
        let part = &simulator.site.shape(job).parts[0];
        let ahead = first_pass
            .queue
            .iter()
            .take_while(|&&other| other != position);
        let competes = |&&other: &&usize| {
            !simulator.site.shape(&pending[other]).parts[0]
                .eligible
                .is_disjoint(&part.eligible)
        };
        Self {
            limit: full_limit(simulator, job, first_pass),
            nodes: NodesNeeded::of(simulator, part, first_pass),
            reserved_for_s: (simulator.first_allowed(job, now) - now) / SECOND,
            jobs_ahead: ahead.filter(competes).count(),
        }
    }
}

fn full_limit(simulator: &Simulator, job: &Request, first_pass: &FirstPass) -> Option<FullLimit> {
    let (site, now) = (&*simulator.site, simulator.present.now);
    let enforced = site
        .class(job)
        .counters
        .iter()
        .filter(|(_, is_enforced)| *is_enforced);
    let mut limits = enforced.map(|&(number, _)| {
        let counter = &site.counters[number as usize];
        let counts_minutes = counter.tres_limit.scope == Scope::GroupMinutes;
        let in_limit_units = |amount: u64, left: Millis| {
            if counts_minutes {
                (amount as f64 * minutes(left.max(0))) as u64
            } else {
                amount
            }
        };
        let counted = first_pass.held.iter().filter(|(running, _)| {
            site.class(&simulator.running[*running].0)
                .counters
                .iter()
                .any(|&(other, _)| other == number)
        });
        let in_use = if counter.counts_distinct_nodes() {
            BTreeSet::from_iter(
                counted
                    .flat_map(|(_, shares)| shares)
                    .map(|share| share.node),
            )
            .len() as u64
        } else {
            let charges = counted.map(|&(running, _)| {
                let (other, since) = simulator.running[running];
                let charge = counter.charge(site.shape(&other), site.class(&other));
                let time_left = since + Site::planned_limit(&other) - now;
                in_limit_units(charge, time_left)
            });
            charges.sum()
        };
        FullLimit {
            name: NamedLimit::of(site, counter).map(|limit| limit.text()),
            resource: counter.tres_limit.tres.clone(),
            counts_minutes,
            most: counter.most_for(site.class(job)),
            in_use,
            needed: in_limit_units(
                counter.claim(site.shape(job), site.class(job)),
                Site::planned_limit(job),
            ),
        }
    });
    limits.find(|limit| limit.needed > 0 && limit.in_use + limit.needed > limit.most)
}

impl NodesNeeded {
    fn of(simulator: &Simulator, part: &Part, first_pass: &FirstPass) -> Self {
        let (present, config) = (simulator.present, &simulator.site.config);
        let outages = present
            .outages
            .iter()
            .filter(|outage| outage.tokens.is_none());
        let down = BTreeSet::from_iter(
            outages
                .map(|outage| outage.node as usize)
                .filter(|&node| part.eligible.contains(node)),
        );
        let up = Vec::from_iter(part.eligible.ones().filter(|node| !down.contains(node)));
        let ends = first_pass.held.iter().map(|(running, shares)| {
            let (job, since) = &simulator.running[*running];
            (
                (since + Site::planned_limit(job) - present.now).max(SECOND),
                &shares[..],
            )
        });
        Self {
            nodes: part.nodes,
            cpus: part.cpus,
            gpus: part.gpus,
            need: Need::of(part, config),
            is_pooled: config.is_pooled,
            suitable: part.eligible.count_ones(..),
            down: down.len(),
            latest_free_in_s: time_until_room(simulator, part, &up, ends.collect())
                .map(|time| time / SECOND),
        }
    }
}

/// Returns the time until the part fits on the nodes that are `up`, if no other job starts. `ends`
/// gives each running job's remaining time and the resources that it holds.
fn time_until_room(
    simulator: &Simulator,
    part: &Part,
    up: &[usize],
    mut ends: Vec<(Millis, &[Share])>,
) -> Option<Millis> {
    let nodes = &simulator.site.config.nodes;
    ends.sort_by_key(|&(left, _)| left);
    let fits_after = |ended: usize| {
        let mut used = vec![Amounts::default(); nodes.len()];
        for share in ends[ended..].iter().flat_map(|&(_, shares)| shares) {
            used[share.node as usize] = used[share.node as usize] + share.amounts;
        }
        let free = up
            .iter()
            .map(|&node| (node, nodes[node].size.without(used[node])));
        let rooms = free
            .filter(|&(node, free)| part.suits(free, &nodes[node]))
            .map(|(_, free)| part.room(free));
        part.fits_in(&mut Vec::from_iter(rooms))
    };
    let counts = Vec::from_iter(0..=ends.len());
    match *counts.get(counts.partition_point(|&ended| !fits_after(ended)))? {
        0 => Some(0),
        ended => Some(ends[ended - 1].0),
    }
}
