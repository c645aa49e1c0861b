//! The queue of a site. Eligible jobs stand in the *line*, which is sorted in Slurm's order and
//! which both passes walk.

use std::collections::VecDeque;
use std::collections::hash_map::Entry as Slot;

use rustc_hash::{FxHashMap, FxHashSet};

use super::bundles::Bundles;
use super::entry::{Entry, GroupKey};
use crate::core::engine::JobId;
use crate::core::model::Overdue;
use crate::core::policy::queue::{Batch, RankingContext};
use crate::core::workload::site::{Calendar, Site};
use crate::core::workload::time::Millis;

/// The groups of identical jobs in line that have not started, each with its number of entries and
/// one example.
#[derive(Clone, Default)]
pub struct Groups(FxHashMap<GroupKey, (usize, Entry)>);

impl Groups {
    fn add(&mut self, entry: &Entry) {
        self.0.entry(entry.group()).or_insert((0, *entry)).0 += 1;
    }

    fn remove(&mut self, entry: &Entry) {
        if let (false, Slot::Occupied(mut group)) = (entry.has_started, self.0.entry(entry.group()))
        {
            group.get_mut().0 -= 1;
            if group.get().0 == 0 {
                group.remove();
            }
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// One job of each group. That job may have left the queue since, so its handle must not be
    /// used.
    pub fn examples(&self) -> impl Iterator<Item = &Entry> {
        self.0.values().map(|(_, entry)| entry)
    }
}

#[derive(Clone)]
pub struct Waiting {
    pub groups: Groups,
    pub line: VecDeque<Entry>,
    /// The jobs that are not in line yet. They have just arrived, or were requeued and are not yet
    /// eligible.
    pub outside: Vec<Entry>,
    /// Which jobs were overdue under the guard when the whole queue was last scored.
    pub overdue: Overdue,
    /// One job of each class that has joined the line since it was last empty or scored in full.
    pub of_each_class: FxHashMap<u32, Entry>,
    /// How many entries of each partition are in line.
    pub in_partition: Vec<usize>,
    bundles: Bundles,
    makes_bundles: bool,
    withdrawn: FxHashSet<JobId>,
    arrays_of_withdrawn: FxHashSet<u32>,
    batch: Batch,
}

impl Waiting {
    pub fn new(site: &Site, makes_bundles: bool) -> Self {
        Self {
            bundles: Bundles::default(),
            makes_bundles,
            arrays_of_withdrawn: FxHashSet::default(),
            groups: Groups::default(),
            line: VecDeque::new(),
            outside: Vec::new(),
            overdue: Overdue::NOBODY,
            of_each_class: FxHashMap::default(),
            in_partition: vec![0; site.config.partitions.len()],
            withdrawn: FxHashSet::default(),
            batch: Batch::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.line.len() + self.bundles.len() + self.outside.len()
    }

    pub fn add(&mut self, entry: Entry) {
        self.outside.push(entry);
    }

    /// Marks a job for removal at the next [`Self::prepare`], so that many withdrawals need only
    /// one sweep of the line.
    pub fn withdraw(&mut self, job: JobId, array: u32) {
        self.withdrawn.insert(job);
        self.arrays_of_withdrawn.insert(array);
    }

    /// Removes the withdrawn jobs. Returns whether any other job is about to join the line.
    pub fn prepare(&mut self, site: &Site, now: Millis) -> bool {
        if !self.withdrawn.is_empty() {
            let withdrawn = std::mem::take(&mut self.withdrawn);
            let arrays = std::mem::take(&mut self.arrays_of_withdrawn);
            for entry in self
                .line
                .iter_mut()
                .filter(|entry| entry.followers > 0 && arrays.contains(&entry.array))
            {
                self.bundles.remove_followers(entry, &withdrawn);
                if withdrawn.contains(&entry.id) {
                    self.bundles.promote(entry);
                }
            }
            self.remove_jobs(site, &withdrawn);
            self.outside.retain(|entry| !withdrawn.contains(&entry.id));
        }
        self.outside.iter().any(|entry| entry.eligible <= now)
    }

    fn remove_jobs(&mut self, site: &Site, jobs: &FxHashSet<JobId>) {
        self.line.retain(|entry| {
            let leaves = jobs.contains(&entry.id);
            if leaves {
                self.in_partition[entry.class(site).partition] -= 1;
                self.groups.remove(entry);
            }
            !leaves
        });
    }

    /// Records the start of the job at this position. Returns true if it was the last job of its
    /// entry. Such an entry stays in line until the pass is over.
    pub fn mark_started(&mut self, at: usize) -> bool {
        let entry = &mut self.line[at];
        if !self.bundles.promote(entry) {
            self.groups.remove(entry);
            entry.has_started = true;
        }
        entry.has_started
    }

    /// The line, with a separate entry for each follower.
    pub fn in_line(&self) -> impl Iterator<Item = Entry> {
        self.line
            .iter()
            .flat_map(|entry| self.bundles.members(entry))
    }

    /// One entry for each eligible job, whether or not it has joined the line yet.
    pub fn eligible(&self, now: Millis) -> impl Iterator<Item = Entry> {
        let newcomers = self
            .outside
            .iter()
            .filter(move |entry| entry.eligible <= now);
        self.in_line()
            .chain(newcomers.copied())
            .filter(|entry| !entry.is_sibling)
    }

    pub fn next_eligible(&self) -> Option<Millis> {
        self.outside.iter().map(|entry| entry.eligible).min()
    }

    /// Scores the newly eligible jobs and puts them in line. With `ranks_all`, the other jobs are
    /// scored again too. Returns the number of entries scored.
    pub fn rank(
        &mut self,
        ranks_all: bool,
        site: &Site,
        calendar: &Calendar,
        ranking_context: &mut RankingContext,
    ) -> usize {
        /// With more new entries than this, one sort is quicker than inserting each.
        const FEW: usize = 16;
        let (now, known) = (ranking_context.state.now(), self.line.len());
        for entry in self.outside.extract_if(.., |entry| entry.eligible <= now) {
            let last = self
                .line
                .range_mut(known..)
                .next_back()
                .filter(|_| self.makes_bundles);
            if !last.is_some_and(|last| self.bundles.join(last, &entry, site, ranking_context)) {
                self.line.push_back(entry);
            }
        }
        for entry in self.line.range(known..) {
            self.in_partition[entry.class(site).partition] += 1;
            self.groups.add(entry);
        }
        let scored = if ranks_all { 0 } else { known }..self.line.len();
        if !site.counters.is_empty() {
            if scored.start == 0 {
                self.of_each_class.clear();
            }
            self.line
                .range(scored.clone())
                .for_each(|entry| _ = self.of_each_class.entry(entry.class).or_insert(*entry));
        }
        ranking_context.overdue = self.overdue;
        for at in scored.clone() {
            if let Some(rank) =
                ranking_context.add(&mut self.batch, self.line[at].handle, at as u32)
            {
                self.line[at].set_rank(rank, site, calendar, now);
            }
        }
        ranking_context.rank_batch(&mut self.batch, |rank, at| {
            self.line[at as usize].set_rank(rank, site, calendar, now)
        });
        if ranks_all || scored.len() > FEW {
            self.line.make_contiguous().sort_by_key(|entry| entry.key);
        } else {
            // As in the sort, the seats of one job keep their order if they tie.
            for entry in self.line.split_off(known) {
                self.line.insert(
                    self.line.partition_point(|other| other.key <= entry.key),
                    entry,
                );
            }
        }
        scored.len()
    }

    /// Removes the started jobs at these positions, which must be in ascending order.
    pub fn remove_started(&mut self, site: &Site, positions: &[usize]) {
        const FEW: usize = 8;
        if positions.iter().any(|&at| self.line[at].has_siblings) {
            let started = FxHashSet::from_iter(positions.iter().map(|&at| self.line[at].id));
            return self.remove_jobs(site, &started);
        }
        positions
            .iter()
            .for_each(|&at| self.in_partition[self.line[at].class(site).partition] -= 1);
        if positions.len() > FEW {
            self.line.retain(|entry| !entry.has_started);
        } else {
            positions
                .iter()
                .rev()
                .for_each(|&at| _ = self.line.remove(at));
        }
    }
}
