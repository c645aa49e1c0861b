//! The backfill pass: a job starts if that delays no reservation of a job before it.
//!
//! The plan is thrown away after each pass, so it only matters while some later job could still start now. The pass
//! keeps its eye on the first such job, and ends when there is none.

use rustc_hash::FxHashMap;

use super::pass::{Fit, Pass};
use super::waiting::Entry;
use crate::core::workload::site::Passes;

/// The reservations of one pass.
struct Reserved {
    by_partition: Vec<usize>,
    /// [`Passes::ALL`] for an array of which a task has found no place.
    by_array: FxHashMap<u32, usize>,
}

impl Pass<'_, '_> {
    /// Adds the positions of the jobs that are tested after those in `tested`, were no more to start.
    fn list_tests(&mut self, tested: &mut Vec<usize>) {
        let (site, passes, line) = (self.site, &self.core.passes, &self.core.waiting.line);
        let has_quotas = passes.tests_each != [Passes::ALL; 4];
        let (mut counts, mut tasks) = (FxHashMap::<_, usize>::default(), FxHashMap::<u32, usize>::default());
        let mut takes = |entry: &Entry| {
            // Once an array has had its reservations and one more try, the rest of it is passed over at no cost.
            let tries = (entry.array != 0 && !entry.has_started).then(|| tasks.entry(entry.array).or_default());
            if tries.as_ref().is_some_and(|tries| **tries > passes.array_reservations) {
                return false;
            }
            if has_quotas {
                let job = &self.judge.state.unestimated(entry.handle).request;
                let keys =
                    [(0, job.user, 0), (1, job.partition, 0), (2, job.user, job.au), (3, job.user, job.partition)];
                if keys
                    .iter()
                    .zip(passes.tests_each)
                    .any(|(key, most)| counts.get(key).is_some_and(|&count| count >= most))
                {
                    return false;
                }
                keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
            }
            tries.into_iter().for_each(|tries| *tries += 1);
            true
        };
        tested.iter().for_each(|&at| _ = takes(&line[at]));
        let from = tested.last().map_or(0, |last| last + 1);
        let is_tested = |&at: &usize| {
            (passes.limits_block || !self.core.usage.is_at_job_limit(site, &line[at])) && takes(&line[at])
        };
        tested.extend((from..line.len()).filter(is_tested).take(passes.tests - tested.len()));
    }

    pub fn hold_backfill(&mut self) {
        if self.core.waiting.line.is_empty() || !self.has_room(&self.core.machines.up) || self.is_all_held() {
            return;
        }
        if self.core.durations.0.is_some() {
            self.core.machines.extend_overruns(self.now);
        }
        self.core.plan.begin(&self.core.passes, &self.judge.state.cluster);
        let (up, mut tested) = (self.core.machines.up.clone(), Vec::new());
        let mut reserved =
            Reserved { by_partition: vec![0; self.site.config.partitions.len()], by_array: FxHashMap::default() };
        self.list_tests(&mut tested);
        // `hope` is the first test from `turn` whose job could start, unless that `is_in_doubt`.
        let (mut turn, mut hope, mut is_in_doubt, mut starts) = (0, 0, true, 0);
        while starts < self.core.passes.backfill_starts && !self.judge.has_failed() {
            while hope < tested.len() && (is_in_doubt || hope == turn) {
                let entry = self.core.waiting.line[tested[hope]];
                self.core.effort += 1;
                if self.limit_on(&entry).is_none() && self.fit(&entry, &up) == Fit::Yes {
                    break;
                }
                (hope, is_in_doubt) = (hope + 1, true);
            }
            if hope == tested.len() {
                break;
            }
            let entry = self.core.waiting.line[tested[turn]];
            turn += 1;
            if turn <= hope {
                is_in_doubt = self.reserve(&entry, &mut reserved);
                continue;
            }
            if self.start(tested[hope]) {
                starts += 1;
            } else {
                self.reserve(&entry, &mut reserved);
            }
            if entry.array != 0 || !entry.class(self.site).caps.is_empty() {
                tested.truncate(turn);
                self.list_tests(&mut tested);
            }
            (hope, is_in_doubt) = (turn, true);
        }
        self.close();
    }

    /// Holds whole nodes for a job that cannot start, if it is one that may have them. Says whether that could keep
    /// another job from starting now.
    fn reserve(&mut self, entry: &Entry, reserved: &mut Reserved) -> bool {
        let (passes, class) = (&self.core.passes, entry.class(self.site));
        let mut no_array = 0;
        let of_array = if entry.array == 0 { &mut no_array } else { reserved.by_array.entry(entry.array).or_default() };
        let of_partition = &mut reserved.by_partition[class.partition];
        if !class.may_reserve
            || *of_partition >= passes.partition_reservations
            || (entry.array != 0 && *of_array >= passes.array_reservations)
            || !self.may_hold_nodes(entry)
            || (!passes.limits_block && self.is_limited(entry))
        {
            return false;
        }
        self.core.effort += self.core.machines.free.len() as u64 / 4;
        let Some(start) = self.first_place(entry) else {
            *of_array = Passes::ALL;
            return false;
        };
        (*of_array, *of_partition) = (*of_array + 1, *of_partition + 1);
        let (length, core) = (self.length(entry), &mut *self.core);
        core.plan.reserve(&core.placer.shares, start, length);
        core.machines.preemptable > 0
            || core.placer.shares.iter().any(|share| core.machines.open.contains(share.node as usize))
    }

    fn is_limited(&mut self, entry: &Entry) -> bool {
        self.nodes.clone_from(&self.core.machines.up);
        self.limit_on(entry).is_some() || self.core.usage.confine(self.site, entry, &mut self.nodes).is_some()
    }
}
