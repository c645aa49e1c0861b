//! Preemption on a site. A job that cannot be placed may remove running jobs that rank below it.
//! Those victims get their grace time, and are then requeued or cancelled.

use super::Core;
use super::entry::Entry;
use super::machines::Allocation;
use super::pass::Pass;
use crate::core::engine::{Decision, Handle, JobId};
use crate::core::policy::ranker::Event;
use crate::core::workload::site::{Amounts, Site};
use crate::core::workload::time::{Millis, SECOND};

/// Slurm holds a requeued job until its credential has expired.
const REQUEUE_DELAY: Millis = 121 * SECOND;

/// A victim that is in its grace time, and will be evicted at the time `at`.
#[derive(Debug, Clone, Copy)]
pub struct PendingEviction {
    pub victim: Handle,
    pub at: Millis,
    claimant: JobId,
}

pub fn is_preemptable(site: &Site, claimant: &Entry, allocation: &Allocation, now: Millis) -> bool {
    now - allocation.since >= site.config.preemption_exempt.max(1)
        && site.can_preempt(
            claimant.class(site),
            &site.classes[allocation.class as usize],
        )
}

impl Pass<'_, '_> {
    #[inline]
    pub fn may_preempt(&self, entry: &Entry) -> bool {
        self.core.machines.preemptable > 0 && entry.class(self.site).may_preempt
    }

    /// Adds victims in order until the job fits on `self.nodes`, and then spares those that are not
    /// on the chosen nodes. Returns whether the job fits.
    pub fn find_victims(&mut self, entry: &Entry, length: Millis) -> bool {
        let (site, now, shape) = (self.site, self.now, entry.shape(self.site));
        let Core {
            machines,
            placer,
            calendar,
            plan,
            evictions,
            ..
        } = &mut *self.core;
        let may_have = |&node: &usize| {
            shape.parts.iter().any(|part| part.eligible.contains(node))
                && plan.earliest(node, now, length) == now
                && calendar.earliest(node, shape.reservation, now, entry.limit) == now
        };
        let usable: Vec<usize> = self.nodes.ones().filter(may_have).collect();
        self.nodes.clear();
        self.nodes.extend(usable);
        let allocations = self
            .nodes
            .ones()
            .flat_map(|node| &machines.allocations[node]);
        let order = |allocation: &Allocation| {
            let running = &machines.running[&allocation.handle];
            // Jobs that are already in their grace time are taken first.
            let is_spared = evictions
                .iter()
                .all(|pending| pending.victim != allocation.handle);
            (
                is_spared,
                site.victim_rank(running.entry.class(site)),
                running.shares.len(),
                running.entry.id,
                allocation.handle,
            )
        };
        let mut preemptable: Vec<_> = allocations
            .filter(|allocation| is_preemptable(site, entry, allocation, now))
            .map(order)
            .collect();
        preemptable.sort_unstable();
        preemptable.dedup();
        let mut free: Vec<Amounts> = Vec::new();
        let mut fits_without = |count: usize| {
            free.clone_from(&machines.free);
            for share in preemptable[..count]
                .iter()
                .flat_map(|(.., handle)| &machines.running[handle].shares)
            {
                free[share.node as usize] = free[share.node as usize] + share.amounts;
            }
            placer.place(site, shape, &self.nodes, |node| free[node], |_| true)
        };
        if preemptable.is_empty() || !fits_without(preemptable.len()) {
            return false;
        }
        // More victims never hurt, so a binary search finds the smallest number that is enough.
        let (mut too_few, mut enough) = (0, preemptable.len());
        while enough - too_few > 1 {
            let middle = (too_few + enough) / 2;
            if fits_without(middle) {
                enough = middle;
            } else {
                too_few = middle;
            }
        }
        // Place the job once more, so that the placer holds the shares for this number of victims.
        fits_without(enough);
        self.nodes.clear();
        self.nodes
            .extend(placer.shares.iter().map(|share| share.node as usize));
        let is_in_the_way = |handle: &Handle| {
            machines.running[handle]
                .shares
                .iter()
                .any(|share| self.nodes.contains(share.node as usize))
        };
        self.victims.extend(
            preemptable[..enough]
                .iter()
                .map(|&(.., handle)| handle)
                .filter(is_in_the_way),
        );
        true
    }

    /// Evicts the victims of the job at this position, or starts their grace time. Returns whether
    /// all of them are gone.
    ///
    /// The claimant waits for one grace time only. Other jobs may take the freed nodes first, and
    /// without this rule the claimant could keep preempting for ever.
    pub fn preempt(&mut self, at: usize) -> bool {
        let Core {
            waiting,
            evictions,
            machines,
            ..
        } = &mut *self.core;
        let (claimant, mut latest) = (&mut waiting.line[at], self.now);
        for &victim in &self.victims {
            let grace = machines.running[&victim]
                .entry
                .class(self.site)
                .eviction
                .map_or(0, |eviction| eviction.grace);
            let known = evictions
                .iter()
                .position(|pending| pending.victim == victim)
                .unwrap_or_else(|| {
                    evictions.push(PendingEviction {
                        victim,
                        at: self.now + grace,
                        claimant: claimant.id,
                    });
                    evictions.len() - 1
                });
            evictions[known].at = evictions[known].at.min(claimant.grace_ends);
            latest = latest.max(evictions[known].at);
        }
        claimant.grace_ends = claimant.grace_ends.min(latest);
        self.evict_due_victims();
        self.victims
            .iter()
            .all(|victim| !self.core.machines.running.contains_key(victim))
    }

    /// Requeues or cancels each victim whose grace time is over.
    pub fn evict_due_victims(&mut self) {
        let (now, state) = (self.now, self.ranking_context.state);
        while let Some(&PendingEviction {
            victim, claimant, ..
        }) = self.core.evictions.iter().find(|pending| pending.at <= now)
        {
            let Some(entry) = self.core.vacate(victim, self.site) else {
                return;
            };
            self.core.timers.note_event(&state.cluster);
            if entry
                .class(self.site)
                .eviction
                .is_some_and(|eviction| eviction.requeues)
            {
                let eligible = now + REQUEUE_DELAY;
                self.ranking_context
                    .observe(Event::Yielded, state.job(victim));
                self.core.waiting.add(entry.requeued(now, eligible));
                self.decisions.push(Decision::Requeue {
                    victim,
                    claimant,
                    eligible,
                });
            } else {
                self.ranking_context
                    .observe(Event::Finished, state.job(victim));
                self.decisions.push(Decision::Cancel(victim));
            }
        }
    }
}
