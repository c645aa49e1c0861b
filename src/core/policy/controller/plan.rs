//! The backfill pass's plan: when each node is held for a waiting job, and the first time at which another fits.

use rustc_hash::FxHashMap;

use super::Core;
use super::machines::Tenant;
use super::pass::{Kind, Pass};
use super::waiting::Entry;
use crate::core::engine::Cluster;
use crate::core::workload::site::{NodeSet, Part, Passes, Share, Site};
use crate::core::workload::time::{Millis, round_from};

#[derive(Clone)]
pub struct Plan {
    /// For each node, the stretches for which it is held, by their starts.
    held: Vec<Vec<(Millis, Millis)>>,
    used: Vec<usize>,
    /// The plan's grid: a time on it, and its step.
    grid: (Millis, Millis),
    /// For each kind of job: a limit and a length, and a time before which no job with as much can be placed.
    found: FxHashMap<Kind, (Millis, Millis, Millis)>,
    times: Vec<(Millis, usize)>,
    ready: NodeSet,
}

impl Plan {
    pub fn new(site: &Site) -> Self {
        let nodes = site.config.nodes.len();
        Self {
            held: vec![Vec::new(); nodes],
            used: Vec::new(),
            grid: (0, 0),
            found: FxHashMap::default(),
            times: Vec::new(),
            ready: NodeSet::with_capacity(nodes),
        }
    }

    pub fn begin(&mut self, passes: &Passes, cluster: &Cluster) {
        self.grid = (cluster.origin, passes.resolution);
    }

    pub fn clear(&mut self) {
        self.used.drain(..).for_each(|node| self.held[node].clear());
        self.forget_searches();
    }

    /// They only hold while room shrinks.
    pub fn forget_searches(&mut self) {
        self.found.clear();
    }

    /// The first time from `from` at which the node is not held for so long. On Slurm's grid, a job whose end touches
    /// the start of a reservation is in its way.
    #[inline]
    pub fn earliest(&self, node: usize, from: Millis, length: Millis) -> Millis {
        let (length, mut time) = (length + Millis::from(self.grid.1 > 0), from);
        for &(start, end) in &self.held[node] {
            if start >= time + length {
                break;
            }
            time = time.max(end);
        }
        time
    }

    pub fn reserve(&mut self, shares: &[Share], start: Millis, length: Millis) {
        let (origin, step) = self.grid;
        let stretch = (round_from(start - (step - 1).max(0), origin, step), round_from(start + length, origin, step));
        for node in shares.iter().map(|share| share.node as usize) {
            let held = &mut self.held[node];
            self.used.extend(held.is_empty().then_some(node));
            held.insert(held.partition_point(|&other| other < stretch), stretch);
        }
    }
}

impl Pass<'_, '_> {
    /// The first time within the window at which the job can be placed. The placer then has its shares.
    pub fn first_place(&mut self, entry: &Entry) -> Option<Millis> {
        let (site, now, kind, length) = (self.site, self.now, self.kind(entry), self.length(entry));
        let is_no_shorter = |known: &&(Millis, Millis, Millis)| known.0 <= entry.limit && known.1 <= length;
        let from = self.core.plan.found.get(&kind).filter(is_no_shorter).map_or(now, |known| known.2);
        let start = match self.may_preempt(entry) {
            true => self.search(entry, from, |tenant| super::preemption::is_prey(site, entry, tenant, now)),
            false => self.search(entry, from, |_| false),
        };
        self.core.plan.found.insert(kind, (entry.limit, length, start.unwrap_or(Millis::MAX)));
        start
    }

    /// Running jobs are taken to end as expected, and those that are `prey` to be gone.
    #[inline]
    fn search(&mut self, entry: &Entry, mut time: Millis, is_prey: impl Fn(&Tenant) -> bool) -> Option<Millis> {
        let (site, now, length, shape) = (self.site, self.now, self.length(entry), entry.shape(self.site));
        let Core { machines, placer, calendar, plan, passes, .. } = &mut *self.core;
        let horizon = now + passes.window;
        // A job that is past its limit may end at any moment, but has not yet.
        let end = |tenant: &Tenant| tenant.until.max(now + 1);
        let unheld_from = |plan: &Plan, node: usize, mut time: Millis| loop {
            let unplanned = plan.earliest(node, time, length);
            time = calendar.earliest(node, shape.booking, unplanned, entry.limit);
            if time == unplanned {
                return time;
            }
        };
        let roomy_from = |part: &Part, node: usize, from: Millis| {
            let (mut free, mut time) = (machines.free_without(node, &is_prey), from);
            let size = site.config.nodes[node].size;
            for tenant in machines.tenants[node].iter().filter(|tenant| !is_prey(tenant)) {
                if part.suits(free, size) {
                    break;
                }
                (free, time) = (free + tenant.amounts, time.max(end(tenant)));
            }
            time
        };
        while time <= horizon {
            // 1. Each part needs so many nodes that can each take a share.
            let (mut times, from) = (std::mem::take(&mut plan.times), time);
            times.clear();
            for part in &shape.parts {
                self.nodes.clone_from(&part.eligible);
                self.nodes.intersect_with(&machines.up);
                let (first, mut bound) = (times.len(), horizon);
                for node in self.nodes.ones() {
                    let roomy = roomy_from(part, node, from);
                    let at = if roomy <= bound { unheld_from(plan, node, roomy) } else { roomy };
                    if at <= bound {
                        times.push((at, node));
                        bound = if part.nodes == 1 { at } else { bound };
                    }
                }
                let (own, last) = (&mut times[first..], part.nodes as usize - 1);
                time = time.max(if last < own.len() { own.select_nth_unstable(last).1.0 } else { Millis::MAX });
            }
            plan.ready.clear();
            plan.ready.extend(times.iter().filter(|&&(at, _)| at <= time).map(|&(_, node)| node));
            let later = times.iter().map(|&(at, _)| at).filter(|&at| at > time).min();
            plan.times = times;
            if time > horizon {
                break;
            }
            if shape.parts.len() > 1 && time > from {
                continue;
            }

            // 2. Those that are ready by then may have been taken again, or may not have the CPUs between them.
            let free = |node: usize| {
                let is_gone = |tenant: &Tenant| end(tenant) <= time || is_prey(tenant);
                (unheld_from(plan, node, time) == time).then(|| machines.free_without(node, is_gone))
            };
            if placer.place(site, shape, &plan.ready, free) {
                return Some(time);
            }

            // 3. On to the next time at which any of them gains.
            let gain = |node: usize| match unheld_from(plan, node, time) {
                unheld if unheld > time => Some(unheld),
                _ => machines.tenants[node].iter().map(end).find(|&end| end > time),
            };
            let others = (shape.parts.len() > 1).then(|| machines.up.ones().filter_map(gain).min()).flatten();
            time = plan.ready.ones().filter_map(gain).chain(later).chain(others).min()?;
        }
        None
    }
}
