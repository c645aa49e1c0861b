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
    /// Whether a job that is not important is among them.
    includes_others: bool,
}

impl GuardClock {
    pub fn new(guard: Guard) -> Self {
        Self { guard, peak_backlog: 0.0, peak_at: 0 }
    }

    pub fn check(&mut self, queue: &[Waiting], cluster: &Cluster) -> Overdue {
        let (mut work, mut oldest_other) = (0.0, Millis::MAX);
        for job in queue {
            work += f64::from(job.tokens) * job.estimate as f64;
            oldest_other = oldest_other.min(if job.request.x.is_important() { Millis::MAX } else { job.waiting_since });
        }
        // Hyperbolic decay: it needs no exponential in each round, and a long gap cannot underflow it.
        let mut peak = self.peak_backlog / (1.0 + (cluster.now - self.peak_at) as f64 / PEAK_HALF_LIFE as f64);
        let backlog = work / f64::from(cluster.capacity());
        if backlog > peak {
            (peak, self.peak_backlog, self.peak_at) = (backlog, backlog, cluster.now);
        }
        let before = cluster.now.saturating_sub(self.guard.least.0.max((self.guard.backlog_factor * peak) as Millis));
        Overdue { before, includes_others: oldest_other < before }
    }
}

impl Overdue {
    pub const NOBODY: Self = Self { before: Millis::MIN, includes_others: false };

    #[inline]
    pub fn includes(self, job: &Waiting) -> bool {
        job.waiting_since < self.before
    }

    /// Overdue important jobs go first. While another job is overdue, it goes behind the important
    /// jobs and ahead of the rest. With nobody overdue the order is untouched.
    #[inline]
    pub fn tier(self, job: &Waiting) -> u8 {
        if !self.includes_others {
            return u8::from(!self.includes(job));
        }
        2 * u8::from(!job.request.x.is_important()) + u8::from(!self.includes(job))
    }
}
