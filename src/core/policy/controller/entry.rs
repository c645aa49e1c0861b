//! A waiting job as the passes see it.

use crate::core::engine::{Handle, Job, JobId};
use crate::core::policy::queue::Rank;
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

impl Key {
    /// Whether this is the key of the task so many after the `other`, in the same submission.
    pub fn follows(&self, other: &Self, steps: u32) -> bool {
        (self.submit, self.number)
            == (
                other.submit,
                (other.number.0, other.number.1.wrapping_add(steps)),
            )
    }

    /// The number of the task within its array, and its row.
    pub fn task(&self) -> (u32, u32) {
        (self.number.1, self.row)
    }

    pub fn for_task(self, task: u32, row: u32) -> Self {
        Self {
            number: (self.number.0, task),
            row,
            ..self
        }
    }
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
    /// How many more tasks wait in this entry.
    pub followers: u32,
    /// The key under which `Bundles` keeps those tasks. It means nothing if there are none.
    pub bundle: u32,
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
            followers: 0,
            bundle: 0,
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

    pub fn group(&self) -> GroupKey {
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
            followers: 0,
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

    pub fn set_rank(&mut self, rank: Rank, site: &Site, calendar: &Calendar, now: Millis) {
        let class = self.class(site);
        let is_unreserved = calendar
            .binding(self.shape(site).reservation, now)
            .is_none();
        let tier = site.config.partitions[class.partition].tier;
        self.key.standing = u32::from(class.preemption_depth) << 17
            | u32::from(is_unreserved) << 16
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
pub type GroupKey = (u32, u32, Millis, Millis);
