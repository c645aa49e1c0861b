//! Which jobs a backfill pass comes to, under Slurm's limits on how many it tests.

use rustc_hash::FxHashMap;

use super::entry::Entry;
use super::pass::Pass;
use crate::core::workload::site::Passes;

/// A walk along the line. It goes one step at a time, because each start can change who is next.
pub struct Candidates {
    at: usize,
    /// How many of the jobs that wait in the entry at that position have been tested.
    tested: usize,
    tests_left: usize,
    /// Each sort of quota and each of its holders has a place in `left`, with the tests that it may
    /// still have.
    holders: FxHashMap<(usize, u32, u32), usize>,
    left: Vec<usize>,
    /// The tests of each array's tasks that have not started.
    tries_of_array: FxHashMap<u32, usize>,
    /// The class of the last job, and whether no further job of it can be tested. Jobs of one class
    /// tend to stand together.
    last_class: Option<(u32, bool)>,
}

impl Candidates {
    pub fn new(passes: &Passes) -> Self {
        Self {
            at: 0,
            tested: 0,
            tests_left: passes.tests,
            holders: FxHashMap::default(),
            left: Vec::new(),
            tries_of_array: FxHashMap::default(),
            last_class: None,
        }
    }

    /// The position of the next job to be tested.
    pub fn next(&mut self, pass: &Pass) -> Option<usize> {
        while let Some(entry) = pass
            .core
            .waiting
            .line
            .get(self.at)
            .filter(|_| self.tests_left > 0)
        {
            if !entry.has_started && self.take(entry, 1, pass) == 1 {
                return Some(self.at);
            }
            (self.at, self.tested) = (self.at + 1, 0);
        }
        None
    }

    /// Tests the followers of a job that cannot start, and returns how many the limits allow.
    pub fn take_followers(&mut self, pass: &Pass) -> usize {
        let count = self.take(&pass.core.waiting.line[self.at], usize::MAX, pass);
        (self.at, self.tested) = (self.at + 1, 0);
        count
    }

    /// The last job has started.
    pub fn note_start(&mut self, entry: &Entry) {
        self.tested -= 1;
        if let Some(tries) = self.tries_of_array.get_mut(&entry.array) {
            *tries -= 1;
        }
    }

    /// Jobs have started or ended, so other classes may be at their limits.
    pub fn forget_limits(&mut self) {
        self.last_class = None;
    }

    /// Counts tests of at most so many of the entry's jobs, and returns how many.
    fn take(&mut self, entry: &Entry, most: usize, pass: &Pass) -> usize {
        let passes = &pass.core.passes;
        let mut count = most
            .min(entry.followers as usize + 1 - self.tested)
            .min(self.tests_left);
        if count == 0 {
            return 0;
        }
        let known = self.last_class.filter(|&(class, _)| class == entry.class);
        let (_, is_shut) = self.last_class.insert(known.unwrap_or_else(|| {
            (
                entry.class,
                !passes.limits_block && pass.core.usage.is_at_job_limit(pass.site, entry),
            )
        }));
        if *is_shut {
            return 0;
        }
        // Once an array has had its reservations and one more try, the rest of it is passed over at
        // no cost.
        let tries = (entry.array != 0).then(|| self.tries_of_array.entry(entry.array).or_default());
        if let Some(tries) = &tries {
            count = count.min(passes.array_reservations.saturating_add(1) - **tries);
        }
        if count > 0 && passes.tests_each != [Passes::ALL; 4] {
            let job = &pass.ranking_context.state.unestimated(entry.handle).request;
            let owners = [
                (job.user, 0),
                (job.partition, 0),
                (job.user, job.au),
                (job.user, job.partition),
            ];
            let own: [Option<usize>; 4] = std::array::from_fn(|sort| {
                let ((first, second), most) = (owners[sort], passes.tests_each[sort]);
                (most != Passes::ALL).then(|| {
                    *self
                        .holders
                        .entry((sort, first, second))
                        .or_insert_with(|| {
                            self.left.push(most);
                            self.left.len() - 1
                        })
                })
            });
            // The other two quotas go by lists of partitions, and those can differ within a class.
            *is_shut = [own[0], own[2]]
                .into_iter()
                .flatten()
                .any(|holder| self.left[holder] == 0);
            count = own
                .iter()
                .flatten()
                .fold(count, |count, &holder| count.min(self.left[holder]));
            own.iter()
                .flatten()
                .for_each(|&holder| self.left[holder] -= count);
        }
        tries.into_iter().for_each(|tries| *tries += count);
        (self.tested, self.tests_left) = (self.tested + count, self.tests_left - count);
        count
    }
}
