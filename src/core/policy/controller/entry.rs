//! An entry of the site's queue, which is a waiting job in one of its seats. The entry holds the
//! job's sort key and the facts that the passes read most often.

use crate::core::engine::{Handle, Job, JobId};
use crate::core::policy::queue::Rank;
use crate::core::workload::site::{Calendar, Class, Seat, Shape, Site};
use crate::core::workload::time::Millis;

/// The sort key of the queue. The lowest key goes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The criteria that outrank any priority: the job's ability to preempt, whether it has a
    /// reservation, and its partition's tier.
    standing: u32,
    rank: (u8, u64),
    submit: Millis,
    number: (u32, u32),
    row: u32,
}

impl Key {
    /// Whether this is the key of the task that comes `steps` after `other` in the same submission.
    pub fn follows(&self, other: &Self, steps: u32) -> bool {
        let expected_number = (other.number.0, other.number.1.wrapping_add(steps));
        self.submit == other.submit && self.number == expected_number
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

/// A waiting job in one of its seats. A job has one seat for each partition that it may use.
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
    /// The duration that a plan assumes for the job, unless estimates come from history.
    pub length: Millis,
    pub eligible: Millis,
    /// Whether a main pass has already found the job to be over a limit on the number of jobs.
    pub is_at_job_limit: bool,
    /// When the grace time ends for the first jobs that this job preempted.
    pub grace_ends: Millis,
    pub has_started: bool,
    /// `has_siblings` says that the job has several entries, and `is_sibling` that this is not the
    /// first of them.
    pub has_siblings: bool,
    pub is_sibling: bool,
    /// How much higher Slurm's priority is in this seat than in the job's first seat.
    pub priority_offset: Option<i32>,
    /// How many more tasks wait in this entry.
    pub followers: u32,
    /// The key under which `Bundles` keeps the followers. It is meaningless if there are none.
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
            priority_offset: None,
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

    /// The entry of the same job after it is requeued. The job keeps the seat in which it ran.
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
        if let Some(priority_offset) = self.priority_offset.filter(|_| rank.score().is_some()) {
            self.priority = self.priority.saturating_add_signed(priority_offset).max(1);
            let score = -((u64::from(tier) << 32 | u64::from(self.priority)) as f64);
            self.key.rank = Rank::new(self.key.rank.0, score, self.id).without_id();
        }
    }
}

/// Jobs with the same shape, class, limit and length form a group, and can start at the same times.
pub type GroupKey = (u32, u32, Millis, Millis);
