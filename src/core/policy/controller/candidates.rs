//! Chooses the jobs that a backfill pass tests, within Slurm's limits on the number of tests in
//! total and for each user, partition and association.

use rustc_hash::FxHashMap;

use super::entry::Entry;
use super::pass::Pass;
use crate::core::workload::site::Passes;

/// A walk along the line. It advances one job at a time, because each start can change which job is
/// next.
pub struct Candidates {
    at: usize,
    /// How many of the jobs in the entry at position `at` have been tested.
    tested: usize,
    tests_left: usize,
    /// Maps each kind of test quota and each of its holders to an index in `left`, which holds the
    /// number of tests that remain for that holder.
    holders: FxHashMap<(usize, u32, u32), usize>,
    left: Vec<usize>,
    /// For each array, how many of its tasks were tested and did not start.
    tries_of_array: FxHashMap<u32, usize>,
    /// The class of the last job, and whether no further job of that class can be tested. This is
    /// cached because jobs of one class tend to be adjacent.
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

    /// Counts the followers of a job that cannot start as tested, as far as the limits allow, and
    /// returns their number.
    pub fn take_followers(&mut self, pass: &Pass) -> usize {
        let count = self.take(&pass.core.waiting.line[self.at], usize::MAX, pass);
        (self.at, self.tested) = (self.at + 1, 0);
        count
    }

    /// Records that the last job tested has started.
    pub fn note_start(&mut self, entry: &Entry) {
        self.tested -= 1;
        if let Some(tries) = self.tries_of_array.get_mut(&entry.array) {
            *tries -= 1;
        }
    }

    /// Clears the cached class. After jobs have started or ended, different classes may be at their
    /// limits.
    pub fn forget_limits(&mut self) {
        self.last_class = None;
    }

    /// Counts up to `most` of the entry's jobs as tested, and returns how many the limits allowed.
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
        // Once an array has had its reservations and one more try, its remaining tasks are skipped
        // without counting as tests.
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
            let job_holders: [Option<usize>; 4] = std::array::from_fn(|sort| {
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
            // Only the quotas of the user and the association can shut a whole class. The other two
            // depend on the job's list of partitions, which can differ within a class.
            *is_shut = [job_holders[0], job_holders[2]]
                .into_iter()
                .flatten()
                .any(|holder| self.left[holder] == 0);
            count = job_holders
                .iter()
                .flatten()
                .fold(count, |count, &holder| count.min(self.left[holder]));
            job_holders
                .iter()
                .flatten()
                .for_each(|&holder| self.left[holder] -= count);
        }
        tries.into_iter().for_each(|tries| *tries += count);
        (self.tested, self.tests_left) = (self.tested + count, self.tests_left - count);
        count
    }
}
