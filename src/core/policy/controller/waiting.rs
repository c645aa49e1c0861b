//! The queue, in Slurm's order.

use std::collections::VecDeque;
use std::collections::hash_map::Entry as Slot;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::core::engine::{Handle, Job, JobId};
use crate::core::model::Overdue;
use crate::core::policy::queue::{Batch, Judge, Rank};
use crate::core::workload::site::{Calendar, Class, Seat, Shape, Site};
use crate::core::workload::time::Millis;

/// The lowest goes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// What no priority can lift a job past: preemption, a reservation, and its partition's tier.
    standing: u32,
    rank: (u8, u64),
    submit: Millis,
    number: (u32, u32),
    row: u32,
}

/// A job in one of its seats, with what the passes read of it.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub key: Key,
    pub handle: Handle,
    pub id: JobId,
    pub shape: u32,
    pub class: u32,
    pub array: u32,
    /// Slurm's priority, under an order that has one.
    pub priority: u32,
    pub limit: Millis,
    /// How long a plan takes it to run, unless estimates come from history.
    pub length: Millis,
    pub eligible: Millis,
    /// Whether a main pass has already found it over a limit on jobs.
    pub is_at_job_limit: bool,
    /// When the grace time of the first jobs that it preempted ends.
    pub grace_ends: Millis,
    pub has_started: bool,
    /// Whether the job has several entries, and whether this is one after its first.
    pub has_siblings: bool,
    pub is_sibling: bool,
    /// What Slurm's priority is in this seat, beyond that in the first.
    pub lift: Option<i32>,
}

impl Entry {
    pub fn new(handle: Handle, job: &Job, site: &Site) -> Self {
        let (request, facts) = (&job.request, site.job(&job.request));
        Self {
            key: Key {
                submit: request.submit - job.moved - facts.held_for,
                number: facts.number,
                row: request.row,
                ..Key::default()
            },
            handle,
            id: job.id,
            shape: facts.shape,
            class: facts.class,
            array: facts.array,
            priority: 0,
            limit: Site::planned_limit(request),
            length: if site.config.is_pooled {
                job.declared
            } else {
                Site::planned_limit(request)
            },
            eligible: request.submit,
            is_at_job_limit: false,
            grace_ends: Millis::MAX,
            has_started: false,
            has_siblings: facts.other_seats != 0,
            is_sibling: false,
            lift: None,
        }
    }

    pub fn seat(&self) -> Seat {
        Seat {
            shape: self.shape,
            class: self.class,
        }
    }

    fn group(&self) -> GroupKey {
        (self.shape, self.class, self.limit, self.length)
    }

    /// The same job, submitted anew. It keeps to the seat that it had.
    pub fn requeued(self, now: Millis, eligible: Millis) -> Self {
        Self {
            key: Key {
                submit: now,
                ..self.key
            },
            eligible,
            is_at_job_limit: false,
            grace_ends: Millis::MAX,
            has_started: false,
            has_siblings: false,
            is_sibling: false,
            ..self
        }
    }

    #[inline]
    pub fn shape<'s>(&self, site: &'s Site) -> &'s Shape {
        &site.shapes[self.shape as usize]
    }

    #[inline]
    pub fn class<'s>(&self, site: &'s Site) -> &'s Class {
        &site.classes[self.class as usize]
    }

    fn set_rank(&mut self, rank: Rank, site: &Site, calendar: &Calendar, now: Millis) {
        let class = self.class(site);
        let is_unbooked = calendar.binding(self.shape(site).booking, now).is_none();
        let tier = site.config.partitions[class.partition].tier;
        self.key.standing = u32::from(class.preemption_depth) << 17
            | u32::from(is_unbooked) << 16
            | u32::from(!tier);
        self.key.rank = rank.without_id();
        // A multifactor score has the priority in its low bits. An overdue job has no score, and
        // may always reserve.
        self.priority = rank.score().map_or(u32::MAX, |score| -score as u64 as u32);
        if let Some(lift) = self.lift.filter(|_| rank.score().is_some()) {
            self.priority = self.priority.saturating_add_signed(lift).max(1);
            let score = -((u64::from(tier) << 32 | u64::from(self.priority)) as f64);
            self.key.rank = Rank::new(self.key.rank.0, score, self.id).without_id();
        }
    }
}

/// Jobs with the same shape, class, limit and length can start at the same times.
type GroupKey = (u32, u32, Millis, Millis);

/// The groups of the jobs in line that have not started.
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

    /// One job of each group. It may have left the queue since, so its handle is of no use.
    pub fn examples(&self) -> impl Iterator<Item = &Entry> {
        self.0.values().map(|(_, entry)| entry)
    }
}

#[derive(Clone)]
pub struct Waiting {
    pub groups: Groups,
    pub line: VecDeque<Entry>,
    /// Jobs that are not in line yet: those that have just come, and requeued ones that are not
    /// yet eligible.
    pub outside: Vec<Entry>,
    /// Who was past the guard when the whole queue was last scored.
    pub overdue: Overdue,
    /// One job of each class that has joined the line since it was last empty or scored whole.
    pub of_each_class: FxHashMap<u32, Entry>,
    /// How many jobs of each partition are in line.
    pub in_partition: Vec<usize>,
    withdrawn: FxHashSet<JobId>,
    batch: Batch,
}

impl Waiting {
    pub fn new(site: &Site) -> Self {
        Self {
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
        self.line.len() + self.outside.len()
    }

    pub fn add(&mut self, entry: Entry) {
        self.outside.push(entry);
    }

    /// The job leaves at the next [`Self::prepare`], so that many at once take one sweep.
    pub fn withdraw(&mut self, job: JobId) {
        self.withdrawn.insert(job);
    }

    /// Removes the withdrawn jobs, and says whether any other is about to join the line.
    pub fn prepare(&mut self, site: &Site, now: Millis) -> bool {
        if !self.withdrawn.is_empty() {
            let withdrawn = std::mem::take(&mut self.withdrawn);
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

    /// The job stays in line until the pass is over.
    pub fn mark_started(&mut self, at: usize) {
        self.groups.remove(&self.line[at]);
        self.line[at].has_started = true;
    }

    /// One entry for each job.
    pub fn eligible(&self, now: Millis) -> impl Iterator<Item = &Entry> {
        let newcomers = self
            .outside
            .iter()
            .filter(move |entry| entry.eligible <= now);
        self.line
            .iter()
            .chain(newcomers)
            .filter(|entry| !entry.is_sibling)
    }

    pub fn next_eligible(&self) -> Option<Millis> {
        self.outside.iter().map(|entry| entry.eligible).min()
    }

    /// Puts the newcomers in line, and with `ranks_all` scores the others again. Returns how many
    /// were scored.
    pub fn rank(
        &mut self,
        ranks_all: bool,
        site: &Site,
        calendar: &Calendar,
        judge: &mut Judge,
    ) -> usize {
        /// Past this many newcomers, one sort is quicker than finding each its place.
        const FEW: usize = 16;
        let (now, known) = (judge.state.now(), self.line.len());
        self.line
            .extend(self.outside.extract_if(.., |entry| entry.eligible <= now));
        for entry in self.line.range(known..) {
            self.in_partition[entry.class(site).partition] += 1;
            self.groups.add(entry);
        }
        let scored = if ranks_all { 0 } else { known }..self.line.len();
        if !site.caps.is_empty() {
            if scored.start == 0 {
                self.of_each_class.clear();
            }
            self.line
                .range(scored.clone())
                .for_each(|entry| _ = self.of_each_class.entry(entry.class).or_insert(*entry));
        }
        judge.overdue = self.overdue;
        for at in scored.clone() {
            if let Some(rank) = judge.add(&mut self.batch, self.line[at].handle, at as u32) {
                self.line[at].set_rank(rank, site, calendar, now);
            }
        }
        judge.rank_batch(&mut self.batch, |rank, at| {
            self.line[at as usize].set_rank(rank, site, calendar, now)
        });
        if ranks_all || scored.len() > FEW {
            self.line.make_contiguous().sort_by_key(|entry| entry.key);
        } else {
            for entry in self.line.split_off(known) {
                self.line.insert(
                    self.line.partition_point(|other| other.key < entry.key),
                    entry,
                );
            }
        }
        scored.len()
    }

    /// Takes out the jobs at these rising positions.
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
