//! Slurm's backfill pass. A job starts if that delays no reservation of a job ahead of it in the
//! queue.
//!
//! The plan is discarded after each pass, so reservations only matter while some later job could
//! still start now. The pass therefore makes reservations only when it has found such a job, and
//! ends when there is none.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::candidates::Candidates;
use super::entry::Entry;
use super::pass::{Fit, Pass};
use crate::core::workload::site::{NodeSet, Passes, Share};

/// The numbers of reservations that the current pass has made.
struct Reserved {
    by_partition: Vec<usize>,
    /// An array is given the count [`Passes::ALL`] once one of its tasks has found no place, so
    /// that its other tasks do not try.
    by_array: FxHashMap<u32, usize>,
}

impl Pass<'_, '_> {
    pub fn run_backfill(&mut self) {
        if self.core.waiting.line.is_empty()
            || !self.has_room(&self.core.machines.up)
            || self.is_all_held()
        {
            return;
        }
        let may_overrun = self.core.durations.0.is_some()
            || self
                .site
                .config
                .partitions
                .iter()
                .any(|partition| partition.overtime > 0);
        if may_overrun && !self.site.config.is_pooled {
            self.core.machines.extend_overruns(self.site, self.now);
        }
        self.core
            .plan
            .begin(&self.core.passes, &self.ranking_context.state.cluster);
        let up = self.core.machines.up.clone();
        let mut candidates = Candidates::new(&self.core.passes);
        let mut reserved = Reserved {
            by_partition: vec![0; self.site.config.partitions.len().max(self.core.pools.len())],
            by_array: FxHashMap::default(),
        };
        // The tested jobs that cannot start and have no reservation yet, as (position in line,
        // number of jobs).
        let mut ahead = VecDeque::new();
        let (mut retested, mut starts, mut failures) = (None, 0, 0);
        while starts < self.core.passes.backfill_starts
            && !self.ranking_context.has_failed()
            && !self.is_nothing_left(&mut failures, &up)
        {
            let Some(at) = retested.take().or_else(|| candidates.next(self)) else {
                break;
            };
            let entry = self.core.waiting.line[at];
            self.core.effort += 1;
            if self.is_hopeless(&entry)
                || self.runs_elsewhere(&entry)
                || self.limit_on(&entry).is_some()
                || self.fit(&entry, &up) != Fit::Yes
            {
                ahead.push_back((at, 1 + candidates.take_followers(self)));
                failures += 1;
            } else if !ahead.is_empty() {
                self.reserve_ahead_of(&entry, &mut ahead, &mut reserved);
                retested = Some(at);
            } else {
                if self.start(at) {
                    starts += 1;
                    candidates.note_start(&entry);
                } else {
                    self.reserve(&entry, &mut reserved);
                }
                candidates.forget_limits();
            }
        }
        self.close();
    }

    /// Makes reservations for the jobs `ahead`, until one of them takes a node that has just been
    /// found for `candidate`.
    fn reserve_ahead_of(
        &mut self,
        candidate: &Entry,
        ahead: &mut VecDeque<(usize, usize)>,
        reserved: &mut Reserved,
    ) {
        let mut candidate_nodes = NodeSet::with_capacity(self.core.machines.free.len());
        candidate_nodes.extend(
            self.core
                .placer
                .shares
                .iter()
                .map(|share| share.node as usize),
        );
        // The nodes just found are only sure to stay sufficient for a job that has one part and
        // preempts nothing. Any other job must be tested again after every reservation.
        if self.may_preempt(candidate) || candidate.shape(self.site).parts.len() > 1 {
            candidate_nodes.insert_range(..);
        }
        while let Some((at, count)) = ahead.pop_front() {
            let entry = self.core.waiting.line[at];
            // If one job of an entry gets no reservation, then neither do the others.
            if self.reserve(&entry, reserved) {
                if count > 1 {
                    ahead.push_front((at, count - 1));
                }
                if self
                    .core
                    .placer
                    .shares
                    .iter()
                    .any(|share| candidate_nodes.contains(share.node as usize))
                {
                    return;
                }
            }
        }
    }

    /// Makes a reservation for a job that cannot start, if the job is allowed one. Returns whether
    /// it did, in which case the placer holds the reserved shares.
    fn reserve(&mut self, entry: &Entry, reserved: &mut Reserved) -> bool {
        if self.runs_elsewhere(entry) {
            return false;
        }
        let (passes, class) = (&self.core.passes, entry.class(self.site));
        let mut no_array = 0;
        let of_array = if entry.array == 0 {
            &mut no_array
        } else {
            reserved.by_array.entry(entry.array).or_default()
        };
        // The partitions of one pool share one count of reservations, as on a plain pool.
        let pool = self
            .site
            .config
            .is_pooled
            .then(|| entry.shape(self.site).parts[0].eligible.minimum())
            .flatten();
        let of_partition = &mut reserved.by_partition[pool.unwrap_or(class.partition)];
        if !class.may_reserve
            || *of_partition >= passes.partition_reservations
            || (entry.array != 0 && *of_array >= passes.array_reservations)
            || !self.may_hold_nodes(entry)
            || (!passes.limits_block && self.is_limited(entry))
        {
            return false;
        }
        self.core.effort += self.core.machines.free.len() as u64 / 4;
        let is_reserved = if self.site.config.is_pooled {
            self.reserve_tokens(entry)
        } else {
            self.reserve_nodes(entry)
        };
        if is_reserved && self.is_overdue(entry) {
            let nodes = self.core.placer.shares.iter();
            self.core
                .guarded
                .extend(nodes.map(|share| share.node as usize));
        }
        *of_array = if is_reserved {
            *of_array + 1
        } else {
            Passes::ALL
        };
        *of_partition += usize::from(is_reserved);
        is_reserved
    }

    fn reserve_nodes(&mut self, entry: &Entry) -> bool {
        let Some(start) = self.first_place(entry) else {
            return false;
        };
        let (length, core) = (self.length(entry), &mut *self.core);
        core.plan.reserve(&core.placer.shares, start, length);
        true
    }

    /// Reserves tokens in a pool. A job that could use several pools waits for the largest.
    fn reserve_tokens(&mut self, entry: &Entry) -> bool {
        let (site, length, core) = (self.site, self.length(entry), &mut *self.core);
        let part = &entry.shape(site).parts[0];
        let pools = part.eligible.intersection(&core.machines.up);
        let Some(pool) = pools.max_by_key(|&pool| site.config.nodes[pool].size.cpus) else {
            return false;
        };
        core.pools[pool].reserve(
            part.cpus,
            length,
            core.machines.usable(site, pool).cpus,
            self.ranking_context.state,
        );
        core.placer.shares.clear();
        core.placer.shares.push(Share {
            node: pool as u32,
            amounts: part.least,
        });
        true
    }

    fn is_limited(&mut self, entry: &Entry) -> bool {
        self.nodes.clone_from(&self.core.machines.up);
        self.limit_on(entry).is_some()
            || self
                .core
                .usage
                .confine(self.site, entry, &mut self.nodes)
                .is_some()
    }
}
