//! The starvation guard. Rounds and Slurm's site term both learn from here who is overdue.

use crate::core::engine::Job;
use crate::core::model::Guard;
use crate::core::workload::Request;
use crate::core::workload::time::{DAY, Millis};

/// The longest that the cluster would recently have needed to work off its queue, by the estimates.
#[derive(Debug, Clone, Copy, Default)]
pub struct PeakBacklog {
    height: f64,
    at: Millis,
}

impl PeakBacklog {
    /// How quickly a past peak is forgotten.
    const HALF_LIFE: Millis = 30 * DAY;

    /// Hyperbolic decay: it needs no exponential in each round, and a long gap cannot underflow it.
    pub fn faded(self, now: Millis) -> f64 {
        self.height / (1.0 + (now - self.at) as f64 / Self::HALF_LIFE as f64)
    }

    /// Takes note of the backlog at one moment.
    pub fn observe(&mut self, backlog: f64, now: Millis) {
        if backlog > self.faded(now) {
            self.raise(backlog, now);
        }
    }

    pub fn raise(&mut self, height: f64, now: Millis) {
        *self = Self { height, at: now };
    }
}

/// Who is past the guard at one time.
#[derive(Debug, Clone, Copy)]
pub struct Overdue {
    /// Jobs that have waited since before this.
    before: Millis,
    /// How much later that is for each of a job's tokens.
    per_token: Millis,
    /// Whether a job that is not important is among them.
    pub includes_others: bool,
    urgent_first: bool,
}

impl Overdue {
    pub const NOBODY: Self = Self {
        before: Millis::MIN,
        per_token: 0,
        includes_others: false,
        urgent_first: false,
    };

    pub fn at(time: Millis, guard: Guard, peak_backlog: f64, capacity: u32) -> Self {
        let (wait, per_token) = guard.wait_and_discount(peak_backlog, capacity);
        Self {
            before: time - wait,
            per_token,
            includes_others: false,
            urgent_first: guard.urgent_first,
        }
    }

    #[inline]
    pub fn includes(self, job: &Job) -> bool {
        self.reaches(job.waiting_since, job.tokens())
    }

    #[inline]
    pub fn reaches(self, waiting_since: Millis, tokens: u32) -> bool {
        waiting_since < self.before + self.per_token * Millis::from(tokens)
    }

    /// The number of classes in which the guard ranks the queue. While a job that is not important is
    /// overdue, the important jobs are a class of their own, so that it does not pass them.
    #[inline]
    pub fn classes(self) -> u8 {
        if self.urgent_first {
            3
        } else {
            1 + u8::from(self.includes_others)
        }
    }

    /// The job's class, from 0 for the one that goes first.
    #[inline]
    pub fn class(self, job: &Request) -> u8 {
        job.urgency().min(self.classes() - 1)
    }

    /// Within each class, the overdue jobs go first.
    #[inline]
    pub fn tier(self, is_overdue: bool, job: &Request) -> u8 {
        2 * self.class(job) + u8::from(!is_overdue)
    }
}
