//! The interface through which a simulation reports what happens. A sink can record the schedule,
//! or collect the reasons why jobs wait.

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
    /// The job was preempted, and does not return to the queue.
    Cancelled,
}

/// Why a round did not start a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// The job would exceed the limit with this name.
    Ineligible(&'static str),
    /// Only `free` tokens were free when the job's turn came.
    TooFewTokens { free: u32 },
    /// Under `strict` or `hold`, `job` was ahead in the queue and did not fit.
    Behind { job: JobId },
    /// Starting would have delayed the reservation that `job` has at the time `at`.
    Reservation { job: JobId, at: Millis },
    /// Tokens were held for `job`, which the guard had moved to the front.
    Guarded { job: JobId },
    /// The job was too far back in the queue to be planned.
    BeyondDepth,
    /// On a site, the reason that `squeue` would show.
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
    /// `None` if the job started.
    pub reason: Option<Reason>,
}

pub trait Sink {
    fn changed(&mut self, _change: Change, _job: &Job, _now: Millis) {}

    /// On a site, reports the job's shares of its nodes. It is called before the job's start is
    /// reported.
    fn placed(&mut self, _job: JobId, _since: Millis, _seat: Seat, _shares: &[Share]) {}

    /// Called before each round. Giving reasons requires ranking the whole queue, so that work is
    /// only done if this returns true.
    fn wants_reasons(&mut self, _now: Millis, _queue_length: usize) -> bool {
        false
    }

    /// Receives the ranked queue of a round whose reasons were wanted, best job first. `state` is
    /// as it was at the start of the round.
    fn round(&mut self, _queue: &[Ranked], _state: &State) {}
}

/// A sink that ignores everything.
impl Sink for () {}
