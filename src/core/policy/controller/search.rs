//! Finds the earliest time at which a waiting job fits, given the running jobs and the plan. The
//! backfill pass uses that time for the job's reservation.

use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Core;
use super::entry::Entry;
use super::machines::Allocation;
use super::pass::{Kind, Pass};
use super::preemption::is_preemptable;
use crate::core::workload::site::{Amounts, Gres, NodeSet, Part};
use crate::core::workload::time::Millis;

/// The number of outlooks that are cached at once.
const OUTLOOKS: usize = 16;
/// The cache of ends is cleared when it holds more entries than this.
const MOST_ENDS: usize = 1 << 21;

/// For the jobs of one kind, limit and length, a lower bound on the time at which they can have
/// each node.
#[derive(Default)]
struct Outlook {
    of: Option<(Kind, Millis, Millis)>,
    /// The nodes of each part in turn, each with its lower bound.
    nodes: Vec<(Millis, u32)>,
    /// For each part, the index in `nodes` at which its nodes end.
    part_ends: Vec<usize>,
}

/// Everything about a part that decides whether a node can take a share of it.
type Need = (Amounts, bool, Option<Arc<[Gres]>>);

fn need_of(part: &Part) -> Need {
    (
        part.least,
        part.is_whole,
        (!part.needs.is_empty()).then(|| part.needs.clone()),
    )
}

/// The cached results of earlier searches, which let a later search examine only a few nodes
/// closely.
#[derive(Default)]
pub struct Searches {
    /// For each need and node, the node's edition and the job end that frees enough of the node.
    /// This cache outlives a pass.
    ends: FxHashMap<Need, Vec<(u64, Millis)>>,
    outlooks: [Outlook; OUTLOOKS],
    outlooks_made: usize,
    /// For each kind of job, a limit, a length and a time. No job with at least that limit and
    /// length can be placed before that time.
    found: FxHashMap<Kind, (Millis, Millis, Millis)>,
    soonest: BinaryHeap<Millis>,
    candidates: Vec<(Millis, u32)>,
    ready: NodeSet,
}

/// A clone starts with empty caches, and a fork fills them again.
impl Clone for Searches {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Searches {
    /// Clears the cached times, which are only valid for as long as room does not grow.
    pub fn forget(&mut self) {
        self.outlooks
            .iter_mut()
            .take(self.outlooks_made)
            .for_each(|outlook| outlook.of = None);
        self.outlooks_made = 0;
        self.found.clear();
    }
}

impl Pass<'_, '_> {
    /// The first time within the backfill window at which the job can be placed. The placer then
    /// holds its shares.
    pub fn first_place(&mut self, entry: &Entry) -> Option<Millis> {
        let (site, now, kind, length) = (self.site, self.now, self.kind(entry), self.length(entry));
        if self.core.is_plain {
            self.core.searches = Searches::default();
        }
        let is_no_shorter =
            |known: &&(Millis, Millis, Millis)| known.0 <= entry.limit && known.1 <= length;
        let from = self
            .core
            .searches
            .found
            .get(&kind)
            .filter(is_no_shorter)
            .map_or(now, |known| known.2);
        let start = match self.may_preempt(entry) {
            _ if from == Millis::MAX => None,
            true => self.search(entry, from, |allocation| {
                is_preemptable(site, entry, allocation, now)
            }),
            false => self.search(entry, from, |_| false),
        };
        self.core
            .searches
            .found
            .insert(kind, (entry.limit, length, start.unwrap_or(Millis::MAX)));
        start
    }

    /// Searches from `time` on. Running jobs are assumed to end as expected, and preemptable jobs
    /// to be gone already.
    #[inline]
    fn search(
        &mut self,
        entry: &Entry,
        mut time: Millis,
        is_preemptable: impl Fn(&Allocation) -> bool,
    ) -> Option<Millis> {
        let (site, now, length) = (self.site, self.now, self.length(entry));
        let shape = entry.shape(site);
        let (kind, has_parts) = (self.kind(entry), shape.parts.len() > 1);
        let Core {
            machines,
            placer,
            calendar,
            plan,
            passes,
            searches,
            ..
        } = &mut *self.core;
        let Searches {
            ends,
            outlooks,
            outlooks_made,
            soonest,
            candidates,
            ready,
            ..
        } = searches;
        let (horizon, node_count) = (now + passes.window, machines.free.len());
        // A job that is past its limit may end at any moment, but has not yet.
        let end = |allocation: &Allocation| allocation.until.max(now + 1);
        // The first time from `time` on at which neither the plan nor a reservation holds the node.
        let unheld_from = |node: usize, mut time: Millis| loop {
            let unplanned = plan.earliest(node, time, length);
            time = calendar.earliest(node, shape.reservation, unplanned, entry.limit);
            if time == unplanned {
                return time;
            }
        };
        // The first time at which the running jobs leave room on the node for a share of the part.
        let roomy_from = |part: &Part, known: &mut [(u64, Millis)], node: usize| {
            // Which jobs are preemptable depends on the claimant and the time, so that result is
            // not reused.
            if known[node].0 != machines.editions[node] || kind.1.is_some() {
                let edition = if kind.1.is_some() {
                    0
                } else {
                    machines.editions[node]
                };
                known[node] = (
                    edition,
                    machines.end_that_frees(site, part, node, &is_preemptable),
                );
            }
            if known[node].1 == Millis::MIN {
                now
            } else {
                known[node].1.max(now + 1)
            }
        };
        if ends.len() * node_count > MOST_ENDS {
            ends.clear();
        }
        let unknown = || vec![(0, 0); node_count];

        // The parts of a job are placed one by one, so less room can make a job with several parts
        // fit sooner. The outlook of such a job is therefore not reused.
        let cache_key = (!has_parts).then_some((kind, entry.limit, length));
        let at = outlooks
            .iter()
            .position(|outlook| cache_key.is_some() && outlook.of == cache_key)
            .unwrap_or_else(|| {
                let at = *outlooks_made % OUTLOOKS;
                *outlooks_made += 1;
                let Outlook {
                    of,
                    nodes,
                    part_ends,
                } = &mut outlooks[at];
                *of = cache_key;
                nodes.clear();
                part_ends.clear();
                for part in &shape.parts {
                    let known = ends.entry(need_of(part)).or_insert_with(unknown);
                    ready.clone_from(&part.eligible);
                    ready.intersect_with(&machines.up);
                    nodes.extend(
                        ready
                            .ones()
                            .map(|node| (roomy_from(part, known, node), node as u32)),
                    );
                    part_ends.push(nodes.len());
                }
                at
            });
        let Outlook {
            nodes, part_ends, ..
        } = &mut outlooks[at];

        while time <= horizon {
            // 1. Find the time by which each part has enough nodes that can each take a share.
            let (from, mut first) = (time, 0);
            candidates.clear();
            for (part, &last) in shape.parts.iter().zip(&*part_ends) {
                let known = ends.entry(need_of(part)).or_insert_with(unknown);
                let (wanted, mut bound) = (part.nodes as usize, horizon);
                soonest.clear();
                for (at, node) in &mut nodes[std::mem::replace(&mut first, last)..last] {
                    if *at > bound {
                        continue;
                    }
                    *at = unheld_from(
                        *node as usize,
                        roomy_from(part, known, *node as usize).max(from).max(*at),
                    );
                    if *at <= bound {
                        candidates.push((*at, *node));
                        bound = keep_soonest(soonest, wanted, *at).unwrap_or(horizon);
                    }
                }
                time = time.max(if soonest.len() == wanted {
                    bound
                } else {
                    Millis::MAX
                });
            }
            if time > horizon {
                break;
            }
            if has_parts && time > from {
                continue;
            }
            ready.clear();
            ready.grow(node_count);
            candidates
                .iter()
                .filter(|&&(at, _)| at <= time)
                .for_each(|&(_, node)| ready.insert(node as usize));

            // 2. Try to place the job. This can fail, because the nodes that were ready may be held
            // again by then, or may not have enough CPUs together.
            let free = |node: usize| {
                machines.free_without(node, |allocation| {
                    end(allocation) <= time || is_preemptable(allocation)
                })
            };
            if placer.place(site, shape, ready, free, |node| {
                unheld_from(node, time) == time
            }) {
                return Some(time);
            }

            // 3. Move on to the next time at which one of these nodes gains room, or another node
            // may become ready.
            let gain = |node: usize| match unheld_from(node, time) {
                unheld if unheld > time => Some(unheld),
                _ => machines.allocations[node]
                    .iter()
                    .map(end)
                    .find(|&end| end > time),
            };
            let later = nodes.iter().map(|&(at, _)| at).filter(|&at| at > time);
            time = if has_parts {
                machines.up.ones().filter_map(gain).min()
            } else {
                ready.ones().filter_map(gain).chain(later).min()
            }?;
        }
        None
    }
}

/// Adds a time to a heap of the `wanted` earliest times. Once the heap is full, returns the latest
/// time in it.
#[inline]
fn keep_soonest(soonest: &mut BinaryHeap<Millis>, wanted: usize, time: Millis) -> Option<Millis> {
    if soonest.len() < wanted {
        soonest.push(time);
    } else if let Some(mut last) = soonest.peek_mut().filter(|last| time < **last) {
        *last = time;
    }
    soonest.peek().copied().filter(|_| soonest.len() == wanted)
}
