//! The backfill pass: a job starts if that delays no reservation of a job before it.
//!
//! The plan is thrown away after each pass, so it only matters while some later job could still
//! start now. The pass keeps its eye on the first such job, and ends when there is none.

use rustc_hash::FxHashMap;

use super::pass::{Fit, Pass};
use super::waiting::Entry;
use crate::core::workload::site::{NodeSet, Passes, Share};

/// The reservations of one pass.
struct Reserved {
    by_partition: Vec<usize>,
    /// [`Passes::ALL`] for an array of which a task has found no place.
    by_array: FxHashMap<u32, usize>,
}

impl Pass<'_, '_> {
    /// Adds the positions of some more of the jobs that are tested after those in `tested`, were no
    /// more to start. Says whether there were any.
    fn list_tests(&mut self, tested: &mut Vec<usize>) -> bool {
        /// Most passes end early, so the list starts short and then doubles.
        const FEWEST: usize = 32;
        let known = tested.len();
        let (site, passes, line) = (self.site, &self.core.passes, &self.core.waiting.line);
        // Each sort of quota and each of its holders has a place in `left`, with the tests that it
        // may still have.
        let (mut holders, mut left) = (FxHashMap::<_, usize>::default(), Vec::new());
        let mut tries_of_array = FxHashMap::<u32, usize>::default();
        // Says whether the job is tested, and `None` if no further job of its class can be.
        let mut takes = |entry: &Entry| {
            // Once an array has had its reservations and one more try, the rest of it is passed
            // over at no cost.
            let tries = (entry.array != 0 && !entry.has_started)
                .then(|| tries_of_array.entry(entry.array).or_default());
            if tries
                .as_ref()
                .is_some_and(|tries| **tries > passes.array_reservations)
            {
                return Some(false);
            }
            if passes.tests_each != [Passes::ALL; 4] {
                let job = &self.judge.state.unestimated(entry.handle).request;
                let owners = [
                    (job.user, 0),
                    (job.partition, 0),
                    (job.user, job.au),
                    (job.user, job.partition),
                ];
                let own: [Option<usize>; 4] = std::array::from_fn(|sort| {
                    let ((first, second), most) = (owners[sort], passes.tests_each[sort]);
                    (most != Passes::ALL).then(|| {
                        *holders.entry((sort, first, second)).or_insert_with(|| {
                            left.push(most);
                            left.len() - 1
                        })
                    })
                });
                match own.map(|holder| holder.is_some_and(|holder| left[holder] == 0)) {
                    [true, ..] | [_, _, true, _] => return None,
                    // The jobs of one class can name different lists of partitions.
                    [_, true, ..] | [.., true] => return Some(false),
                    _ => {}
                }
                own.iter().flatten().for_each(|&holder| left[holder] -= 1);
            }
            tries.into_iter().for_each(|tries| *tries += 1);
            Some(true)
        };
        tested.iter().for_each(|&at| _ = takes(&line[at]));
        let from = tested.last().map_or(0, |last| last + 1);
        // Jobs of one class tend to stand together, and for them the answers are the same.
        let (mut class, mut is_shut) = (None, false);
        let is_tested = |&(entry, _): &(&Entry, usize)| {
            if class.replace(entry.class) != Some(entry.class) {
                is_shut = !passes.limits_block && self.core.usage.is_at_job_limit(site, entry);
            }
            let taken = if is_shut { None } else { takes(entry) };
            is_shut = taken.is_none();
            taken == Some(true)
        };
        let later = line
            .range(from..)
            .zip(from..)
            .filter(is_tested)
            .map(|(_, at)| at);
        tested.extend(later.take((passes.tests - known).min(known.max(FEWEST))));
        tested.len() > known
    }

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
            .begin(&self.core.passes, &self.judge.state.cluster);
        let (up, mut tested) = (self.core.machines.up.clone(), Vec::new());
        let mut reserved = Reserved {
            by_partition: vec![0; self.site.config.partitions.len().max(self.core.pools.len())],
            by_array: FxHashMap::default(),
        };
        // `hope` is the first test from `turn` whose job could start, unless that `is_in_doubt`.
        let (mut turn, mut hope, mut is_in_doubt, mut starts) = (0, 0, true, 0);
        let (mut hoped_for, mut has_preempted) = (NodeSet::with_capacity(up.len()), false);
        let mut failures = 0;
        'pass: while starts < self.core.passes.backfill_starts && !self.judge.has_failed() {
            while is_in_doubt || hope == turn {
                if self.is_nothing_left(&mut failures, &up)
                    || (hope == tested.len() && !self.list_tests(&mut tested))
                {
                    break 'pass;
                }
                let entry = self.core.waiting.line[tested[hope]];
                self.core.effort += 1;
                if !self.is_hopeless(&entry)
                    && !self.runs_elsewhere(&entry)
                    && self.limit_on(&entry).is_none()
                    && self.fit(&entry, &up) == Fit::Yes
                {
                    hoped_for.clear();
                    hoped_for.extend(
                        self.core
                            .placer
                            .shares
                            .iter()
                            .map(|share| share.node as usize),
                    );
                    // Only for a job of one part that preempts nobody is it sure that those nodes
                    // will go on to do.
                    if self.may_preempt(&entry) || entry.shape(self.site).parts.len() > 1 {
                        hoped_for.insert_range(..);
                    }
                    break;
                }
                (hope, is_in_doubt, failures) = (hope + 1, true, failures + 1);
            }
            let entry = self.core.waiting.line[tested[turn]];
            turn += 1;
            if turn <= hope {
                is_in_doubt = self.reserve(&entry, &mut reserved)
                    && self
                        .core
                        .placer
                        .shares
                        .iter()
                        .any(|share| hoped_for.contains(share.node as usize));
                continue;
            }
            has_preempted |= !self.victims.is_empty();
            if self.start(tested[hope]) {
                starts += 1;
            } else {
                self.reserve(&entry, &mut reserved);
            }
            let has_caps = !entry.class(self.site).caps.is_empty();
            if entry.array != 0
                || (has_caps
                    && (has_preempted || self.core.usage.fills_a_job_limit(self.site, &entry)))
            {
                tested.truncate(turn);
            }
            (hope, is_in_doubt) = (turn, true);
        }
        self.close();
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
            self.judge.state,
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
