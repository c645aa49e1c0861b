//! The starvation guard.

use crate::model::Guard;
use crate::state::{Cluster, Waiting};
use crate::workload::time::{DAY, Millis};

/// How quickly a past peak of the backlog is forgotten.
const PEAK_HALF_LIFE: Millis = 30 * DAY;

/// Follows the load, and says in each round who is past the guard.
pub struct GuardClock {
    guard: Guard,
    /// The longest that the cluster would recently have needed to work off its queue, by the estimates.
    peak_backlog: f64,
    peak_at: Millis,
}

/// Who is past the guard in one round.
#[derive(Debug, Clone, Copy)]
pub struct Overdue {
    /// Jobs that have waited since before this.
    before: Millis,
    /// How much later that is for each of a job's tokens.
    per_token: Millis,
    /// Whether a job that is not important is among them.
    includes_others: bool,
}

impl GuardClock {
    pub fn new(guard: Guard) -> Self {
        Self { guard, peak_backlog: 0.0, peak_at: 0 }
    }

    pub fn check(&mut self, queue: &[Waiting], cluster: &Cluster) -> Overdue {
        let work: f64 = queue.iter().map(|job| f64::from(job.tokens) * job.estimate as f64).sum();
        // Hyperbolic decay: it needs no exponential in each round, and a long gap cannot underflow it.
        let mut peak = self.peak_backlog / (1.0 + (cluster.now - self.peak_at) as f64 / PEAK_HALF_LIFE as f64);
        let backlog = work / f64::from(cluster.capacity());
        if backlog > peak {
            (peak, self.peak_backlog, self.peak_at) = (backlog, backlog, cluster.now);
        }
        let (wait, per_token) = self.guard.wait_and_discount(peak, cluster.capacity());
        let overdue = Overdue { before: cluster.now - wait, per_token, includes_others: false };
        Overdue { includes_others: queue.iter().any(|job| overdue.includes(job) && !job.is_important), ..overdue }
    }
}

impl Overdue {
    pub const NOBODY: Self = Self { before: Millis::MIN, per_token: 0, includes_others: false };

    #[inline]
    pub fn includes(self, job: &Waiting) -> bool {
        job.waiting_since < self.before + self.per_token * Millis::from(job.tokens)
    }

    /// Overdue important jobs go first. While another job is overdue, it goes behind the important
    /// jobs and ahead of the rest. With nobody overdue the order is untouched.
    #[inline]
    pub fn tier(self, job: &Waiting) -> u8 {
        if !self.includes_others {
            return u8::from(!self.includes(job));
        }
        2 * u8::from(!job.is_important) + u8::from(!self.includes(job))
    }
}
