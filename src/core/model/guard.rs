//! The starvation guard, which says who is overdue and in which classes the queue is ranked.
//! Replays, tables of jobs, exported files and live advice all follow this definition.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::engine::Job;
use crate::core::limits;
use crate::core::workload::Request;
use crate::core::workload::time::{Millis, Span, spoken};

/// What a guard needs to know of the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub capacity: u32,
    /// The longest that the cluster would recently have needed to work off its queue.
    pub peak_backlog: Span,
}

impl Load {
    /// Under this load, a guard is the same for every job and at all times.
    pub const UNKNOWN: Self = Self {
        capacity: u32::MAX,
        peak_backlog: Span(0),
    };
}

/// How long a job may wait before it goes first.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub least: Span,
    /// This many times the recent peak backlog is added, so that the guard follows the load.
    pub backlog_factor: f64,
    /// The share of the guard that a job as wide as the cluster is spared, since the cluster must
    /// first drain for it.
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

    /// The guard's wait for a job of no width, and how much each token takes off it.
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

    #[inline]
    pub fn reaches(self, waiting_since: Millis, tokens: u32) -> bool {
        waiting_since
            < self
                .before
                .saturating_add(self.per_token.saturating_mul(tokens.into()))
    }

    /// The number of classes in which the guard ranks the queue. While a job that is not important
    /// is overdue, the important jobs are a class of their own, so that it does not pass them.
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
