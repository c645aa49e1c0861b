//! The state of a site's nodes. It tracks which nodes are up, what is free on each, and which jobs
//! run there.

use rustc_hash::FxHashMap;

use super::entry::Entry;
use crate::core::engine::Handle;
use crate::core::workload::site::{Amounts, Calendar, NodeSet, Part, Share, Site, Turn};
use crate::core::workload::time::Millis;

#[derive(Debug, Clone)]
pub struct Running {
    pub entry: Entry,
    pub since: Millis,
    pub shares: Box<[Share]>,
    /// When the job is expected to end.
    until: Millis,
}

/// What one job holds on one node.
#[derive(Debug, Clone, Copy)]
pub struct Allocation {
    pub handle: Handle,
    pub class: u32,
    pub since: Millis,
    /// When the job is expected to end.
    pub until: Millis,
    pub amounts: Amounts,
}

#[derive(Clone)]
pub struct Machines {
    pub free: Vec<Amounts>,
    /// For each node, its allocations in order of expected end. The list of a pool stays empty.
    pub allocations: Vec<Vec<Allocation>>,
    /// For each node, a version number that rises whenever its allocations change.
    pub editions: Vec<u64>,
    pub up: NodeSet,
    /// The nodes that have a free CPU.
    pub open: NodeSet,
    pub running: FxHashMap<Handle, Running>,
    /// How many of the running jobs could be preempted.
    pub preemptable: usize,
    /// For each node, the number of outages that currently affect it.
    outages: Vec<i32>,
    /// For each pool, how many tokens it is below its largest size.
    missing: Vec<u32>,
    /// How many of the calendar's changes have been applied.
    changes_seen: usize,
}

impl Machines {
    pub fn new(site: &Site) -> Self {
        let nodes = &site.config.nodes;
        let mut all = NodeSet::with_capacity(nodes.len());
        all.insert_range(..);
        Self {
            free: nodes.iter().map(|node| node.size).collect(),
            allocations: vec![Vec::new(); nodes.len()],
            editions: vec![1; nodes.len()],
            up: all.clone(),
            open: all,
            running: FxHashMap::default(),
            preemptable: 0,
            outages: vec![0; nodes.len()],
            missing: vec![0; nodes.len()],
            changes_seen: 0,
        }
    }

    /// Applies the calendar's changes up to now. Returns whether there were any.
    pub fn follow(&mut self, site: &Site, calendar: &Calendar, now: Millis) -> bool {
        let before = self.changes_seen;
        for &(_, outage) in calendar.changes[before..]
            .iter()
            .take_while(|&&(time, _)| time <= now)
        {
            self.changes_seen += 1;
            let Some(Turn { node, sign, tokens }) = outage else {
                continue;
            };
            let node = node as usize;
            if let Some(tokens) = tokens {
                self.missing[node] = self.missing[node].wrapping_add_signed(sign * tokens as i32);
                self.open.set(node, self.usable(site, node).cpus > 0);
            } else {
                self.outages[node] += sign;
                self.up.set(node, self.outages[node] == 0);
            }
        }
        self.changes_seen > before
    }

    /// The resources of the node that a job can use now. An idle pool offers its largest size, so
    /// that a job which is wider than the pool's current size does not wait for ever.
    #[inline]
    pub fn usable(&self, site: &Site, node: usize) -> Amounts {
        let (free, missing) = (self.free[node], self.missing[node]);
        if missing == 0 || free.cpus == site.config.nodes[node].size.cpus {
            return free;
        }
        Amounts {
            cpus: free.cpus.saturating_sub(missing),
            ..free
        }
    }

    /// The number of tokens that no job holds but that are out of service.
    pub fn out_of_service(&self) -> u32 {
        let of_node = |(node, free): (usize, &Amounts)| match self.up[node] {
            true => free.cpus.min(self.missing[node]),
            false => free.cpus,
        };
        self.free.iter().enumerate().map(of_node).sum()
    }

    pub fn next_change(&self, calendar: &Calendar) -> Option<Millis> {
        calendar
            .changes
            .get(self.changes_seen)
            .map(|&(time, _)| time)
    }

    pub fn occupy(
        &mut self,
        site: &Site,
        entry: &Entry,
        shares: &[Share],
        since: Millis,
        expected: Millis,
    ) {
        let until = since + expected;
        for &Share { node, amounts } in shares {
            let node = node as usize;
            let allocation = Allocation {
                handle: entry.handle,
                class: entry.class,
                since,
                until,
                amounts,
            };
            self.free[node] = self.free[node] - amounts;
            self.open.set(node, self.usable(site, node).cpus > 0);
            if site.config.is_pooled {
                continue;
            }
            self.editions[node] += 1;
            let allocations = &mut self.allocations[node];
            allocations.insert(
                allocations.partition_point(|other| other.until <= until),
                allocation,
            );
        }
        self.preemptable += usize::from(entry.class(site).eviction.is_some());
        self.running.insert(
            entry.handle,
            Running {
                entry: *entry,
                since,
                shares: shares.into(),
                until,
            },
        );
    }

    pub fn vacate(&mut self, site: &Site, handle: Handle) -> Option<Running> {
        let running = self.running.remove(&handle)?;
        for &Share { node, amounts } in &running.shares {
            let node = node as usize;
            self.free[node] = self.free[node] + amounts;
            self.open.set(node, self.usable(site, node).cpus > 0);
            self.editions[node] += 1;
            self.allocations[node].retain(|allocation| allocation.handle != handle);
        }
        self.preemptable -= usize::from(running.entry.class(site).eviction.is_some());
        Some(running)
    }

    /// Postpones the expected end of each job that has overrun it. A job within its limit is now
    /// expected to run until that limit, and a job past its limit until the end of its partition's
    /// overtime.
    pub fn extend_overruns(&mut self, site: &Site, now: Millis) {
        for running in self
            .running
            .values_mut()
            .filter(|running| running.until <= now)
        {
            let limit = running.since + running.entry.limit;
            let until = match site.config.partitions[running.entry.class(site).partition].overtime {
                _ if limit > now => limit,
                Millis::MAX => now + running.entry.limit,
                overtime => limit + overtime,
            };
            if until <= running.until {
                continue;
            }
            running.until = until;
            for share in &running.shares {
                let allocations = &mut self.allocations[share.node as usize];
                allocations
                    .iter_mut()
                    .filter(|allocation| allocation.handle == running.entry.handle)
                    .for_each(|allocation| allocation.until = running.until);
                allocations.sort_by_key(|allocation| allocation.until);
                self.editions[share.node as usize] += 1;
            }
        }
    }

    /// The first expected end that leaves room on the node for a share of the part, assuming that
    /// preemptable jobs are gone already. Returns [`Millis::MIN`] if no job has to end.
    #[inline]
    pub fn end_that_frees(
        &self,
        site: &Site,
        part: &Part,
        node: usize,
        is_preemptable: impl Fn(&Allocation) -> bool,
    ) -> Millis {
        let (mut free, mut end) = (self.free_without(node, &is_preemptable), Millis::MIN);
        for allocation in self.allocations[node]
            .iter()
            .filter(|allocation| !is_preemptable(allocation))
        {
            if part.suits(free, &site.config.nodes[node]) {
                break;
            }
            (free, end) = (free + allocation.amounts, allocation.until);
        }
        end
    }

    /// What would be free on the node without the allocations that `is_gone` accepts.
    #[inline]
    pub fn free_without(&self, node: usize, is_gone: impl Fn(&Allocation) -> bool) -> Amounts {
        self.allocations[node]
            .iter()
            .filter(|allocation| is_gone(allocation))
            .fold(self.free[node], |free, gone| free + gone.amounts)
    }
}
