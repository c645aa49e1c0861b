//! The backfill pass: a job starts if that delays no reservation of a job before it.
//!
//! The plan is thrown away after each pass, so it only matters while some later job could still
//! start now. The pass keeps its eye on the first such job, and ends when there is none.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::candidates::Candidates;
use super::entry::Entry;
use super::pass::{Fit, Pass};
use crate::core::workload::site::{NodeSet, Passes, Share};

/// The reservations of one pass.
struct Reserved {
    by_partition: Vec<usize>,
    /// [`Passes::ALL`] for an array of which a task has found no place.
    by_array: FxHashMap<u32, usize>,
}

impl Pass<'_, '_> {
    pub fn hold_backfill(&mut self) {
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
                .any(|own| own.overtime > 0);
        if may_overrun && !self.site.config.is_pooled {
            self.core.machines.extend_overruns(self.site, self.now);
        }
        self.core
            .plan
            .begin(&self.core.passes, &self.ranking_context.state.cluster);
        let (up, mut candidates) = (
            self.core.machines.up.clone(),
            Candidates::new(&self.core.passes),
        );
        let mut reserved = Reserved {
            by_partition: vec![0; self.site.config.partitions.len().max(self.core.pools.len())],
            by_array: FxHashMap::default(),
        };
        // The tested jobs that cannot start and have yet to reserve, as positions with their
        // numbers of jobs.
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

    /// Lets the jobs `ahead` reserve, until one of them takes a node that has just been found for
    /// the `hopeful` one.
    fn reserve_ahead_of(
        &mut self,
        hopeful: &Entry,
        ahead: &mut VecDeque<(usize, usize)>,
        reserved: &mut Reserved,
    ) {
        let mut hoped_for = NodeSet::with_capacity(self.core.machines.free.len());
        hoped_for.extend(
            self.core
                .placer
                .shares
                .iter()
                .map(|share| share.node as usize),
        );
        // Only for a job of one part that preempts nobody is it sure that those nodes will go on to
        // do.
        if self.may_preempt(hopeful) || hopeful.shape(self.site).parts.len() > 1 {
            hoped_for.insert_range(..);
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
                    .any(|share| hoped_for.contains(share.node as usize))
                {
                    return;
                }
            }
        }
    }

    /// Holds whole nodes for a job that cannot start, if it is one that may have them. Says whether
    /// it did; the placer then has them.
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
        // The partitions of one pool have their reservations together, as on a plain pool.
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

    /// A job that could use several pools waits for the largest.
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
