//! The guard prevents starvation. It decides which jobs are overdue, and divides the queue into
//! tiers that rank before the score. Replays, tables of jobs, exported files and live advice all
//! use this definition.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::engine::Job;
use crate::core::limits;
use crate::core::workload::Request;
use crate::core::workload::time::{Millis, Span, spoken};

/// What a guard needs to know about the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub capacity: u32,
    /// The longest time that the cluster would recently have needed to work off its queue.
    pub peak_backlog: Span,
}

impl Load {
    /// Under this load, a guard allows the same wait for every job and at all times.
    pub const UNKNOWN: Self = Self {
        capacity: u32::MAX,
        peak_backlog: Span(0),
    };
}

/// How long a job may wait before it moves to the front of the queue.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub least: Span,
    /// The recent peak backlog times this factor is added to `least`, so the guard follows the
    /// load.
    pub backlog_factor: f64,
    /// The fraction by which the wait is shortened for a job as wide as the cluster, because the
    /// cluster must first drain for such a job.
    pub width_discount: f64,
    /// Whether important jobs always go first, and then those with an SLA, whatever the scores say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub urgent_first: bool,
}

impl Guard {
    pub fn fixed(wait: Millis) -> Self {
        Self {
            least: Span(wait),
            backlog_factor: 0.0,
            width_discount: 0.0,
            urgent_first: false,
        }
    }

    /// Returns the allowed wait for a job of zero tokens, and how much each token shortens it.
    fn wait_and_discount(&self, load: Load) -> (Millis, Millis) {
        let wait = self.least.0 as f64 + self.backlog_factor * load.peak_backlog.0 as f64;
        let wait = wait.clamp(0.0, limits::TIME_SPAN as f64);
        let per_token = wait * self.width_discount.clamp(0.0, 1.0) / f64::from(load.capacity);
        (wait as Millis, per_token as Millis)
    }

    pub fn reads_backlog(&self) -> bool {
        self.backlog_factor != 0.0
    }

    pub fn reads_capacity(&self) -> bool {
        self.width_discount > 0.0
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&spoken(self.least.0))?;
        if self.backlog_factor > 0.0 {
            write!(
                f,
                " plus {} times the recent peak backlog",
                self.backlog_factor
            )?;
        }
        if self.width_discount > 0.0 {
            write!(
                f,
                ", less {:.0}% of that times its share of the cluster",
                self.width_discount * 100.0
            )?;
        }
        if self.urgent_first {
            f.write_str(", and important jobs always go first, followed by those with an SLA")?;
        }
        Ok(())
    }
}

/// Decides which jobs have waited longer than the guard allows, at one moment.
#[derive(Debug, Clone, Copy)]
pub struct Overdue {
    /// A job of zero tokens is overdue if it began to wait before this time.
    before: Millis,
    /// Each of a job's tokens moves `before` later by this much.
    per_token: Millis,
    /// Whether some overdue job is not important.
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

    pub fn at(time: Millis, guard: Guard, load: Load) -> Self {
        let (wait, per_token) = guard.wait_and_discount(load);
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

    /// Whether a job with this many tokens, which began to wait at this time, is overdue.
    #[inline]
    pub fn reaches(self, waiting_since: Millis, tokens: u32) -> bool {
        let discount = self.per_token.saturating_mul(tokens.into());
        waiting_since < self.before.saturating_add(discount)
    }

    /// Returns the number of classes in which the guard ranks the queue. While an unimportant job
    /// is overdue, the important jobs form a separate class, so that it does not overtake them.
    #[inline]
    pub fn classes(self) -> u8 {
        if self.urgent_first {
            3
        } else {
            1 + u8::from(self.includes_others)
        }
    }

    /// Returns the job's class. Class 0 goes first.
    #[inline]
    pub fn class(self, job: &Request) -> u8 {
        job.urgency().min(self.classes() - 1)
    }

    /// Returns the job's tier. Each class has two tiers, and its overdue jobs are in the first.
    #[inline]
    pub fn tier(self, is_overdue: bool, job: &Request) -> u8 {
        2 * self.class(job) + u8::from(!is_overdue)
    }
}
