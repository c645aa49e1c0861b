//! What a run tells whoever listens.

use super::job::{Handle, Job, JobId};
use super::state::State;
use crate::core::workload::site::{Seat, Share};
use crate::core::workload::time::Millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Submitted,
    Started,
    Yielded {
        claimant: JobId,
    },
    Finished {
        is_timed_out: bool,
    },
    /// It was preempted, and does not come back.
    Cancelled,
}

/// Why a round did not start a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// Over the limit of that name.
    Ineligible(&'static str),
    /// This many were free when its turn came.
    TooFewTokens { free: u32 },
    /// Under `strict`: that job stood in front and did not fit.
    Behind { job: JobId },
    /// Starting would have delayed that job's reservation.
    Reservation { job: JobId, at: Millis },
    /// Tokens were held for that job, which was past the guard.
    Guarded { job: JobId },
    /// Too far back in the queue to be planned.
    BeyondDepth,
    /// On a site: the word that `squeue` would show.
    Slurm(&'static str),
}

impl Reason {
    pub const PRIORITY: Self = Self::Slurm("Priority");
    pub const RESOURCES: Self = Self::Slurm("Resources");
    pub const RESERVATION: Self = Self::Slurm("Reservation");
    pub const BEGIN_TIME: Self = Self::Slurm("BeginTime");
    pub const NODES_NOT_AVAILABLE: Self = Self::Slurm("ReqNodeNotAvail");
}

/// A job's place in one round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ranked {
    pub handle: Handle,
    /// `None` if it started.
    pub reason: Option<Reason>,
}

pub trait Sink {
    fn changed(&mut self, _change: Change, _job: &Job, _now: Millis) {}

    /// On a site, told before the job's start: what it holds of which nodes.
    fn placed(&mut self, _job: JobId, _since: Millis, _seat: Seat, _shares: &[Share]) {}

    /// Asked before each round. Reasons take a ranking of the whole queue, and cost nothing unless
    /// they are wanted.
    fn wants_reasons(&mut self, _now: Millis, _queue_length: usize) -> bool {
        false
    }

    /// The queue of a round whose reasons were wanted, best first, with the state as the round
    /// found it.
    fn round(&mut self, _queue: &[Ranked], _state: &State) {}
}

/// Listens to nothing.
impl Sink for () {}
