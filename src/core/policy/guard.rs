//! The starvation guard. Rounds and Slurm's site term both learn from here who is overdue.

use crate::core::engine::Job;
use crate::core::model::Guard;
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
    /// For the other jobs, and then for the urgent ones: those are overdue that have waited since
    /// before the first time. For each of a job's tokens, that is later by the second.
    cutoffs: [(Millis, Millis); 2],
    /// Whether a job that is not important is among them.
    pub includes_others: bool,
}

impl Overdue {
    pub const NOBODY: Self = Self {
        cutoffs: [(Millis::MIN, 0); 2],
        includes_others: false,
    };

    pub fn at(time: Millis, guard: Guard, peak_backlog: f64, capacity: u32) -> Self {
        let cutoffs = [false, true].map(|is_urgent| {
            let (wait, per_token) = guard.wait_and_discount(peak_backlog, capacity, is_urgent);
            (time - wait, per_token)
        });
        Self {
            cutoffs,
            includes_others: false,
        }
    }

    #[inline]
    pub fn includes(self, job: &Job) -> bool {
        self.reaches(job.waiting_since, job.tokens(), job.request.is_urgent())
    }

    #[inline]
    pub fn reaches(self, waiting_since: Millis, tokens: u32, is_urgent: bool) -> bool {
        let (before, per_token) = self.cutoffs[usize::from(is_urgent)];
        waiting_since < before + per_token * Millis::from(tokens)
    }

    /// Overdue important jobs go first. While another job is overdue, it goes behind the important
    /// jobs and ahead of the rest. With nobody overdue the order is untouched.
    #[inline]
    pub fn tier(self, is_overdue: bool, is_important: bool) -> u8 {
        2 * u8::from(self.includes_others && !is_important) + u8::from(!is_overdue)
    }
}
