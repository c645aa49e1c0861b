//! The trait behind every way of ranking the queue.

use crate::state::{Cluster, Waiting};

/// Something that happened to a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// It joined the queue for the first time.
    Submitted,
    /// It started or resumed.
    Started,
    /// It paused, and is back in the queue.
    Yielded,
    /// It ended, or was killed at its limit.
    Finished,
}

/// A promise that lets long queues go unsorted: jobs of one `group` rank among themselves by `key`
/// and then by submission, for as long as they wait, and have the same headroom.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Lane {
    /// Any number that tells the groups apart.
    pub group: u64,
    /// Lower goes first.
    pub key: f64,
}

impl Lane {
    /// A place in a group.
    pub fn new(group: u64, key: f64) -> Self {
        Self { group, key }
    }
}

/// Ranks the queue. Each replay has an instance of its own, and shows it nothing of the future.
pub trait Order {
    /// The job's score in this round. The lowest goes first; ties go to the earlier submission, and NaN goes last.
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64;

    /// The job's lane, asked whenever it joins the queue. A job with none is scored again in every round.
    fn lane(&mut self, _job: &Waiting, _cluster: &Cluster) -> Option<Lane> {
        None
    }

    /// Called before each round in which some job waits.
    fn begin_round(&mut self, _queue: &mut dyn Iterator<Item = &Waiting>, _cluster: &Cluster) {}

    /// Told of every event as it happens. During a round, `cluster` stays as the round found it.
    fn observe(&mut self, _event: Event, _job: &Waiting, _cluster: &Cluster) {}

    /// Whether a start can change the ranking, so that the round must rank again after each.
    fn ranks_after_each_start(&self) -> bool {
        false
    }

    /// The most tokens that the job may take now. A wider job is passed over, and gets no reservation.
    fn headroom(&self, _job: &Waiting) -> u32 {
        u32::MAX
    }

    /// The most tokens that the job could ever take. A wider job is rejected.
    fn widest(&self, _job: &Waiting) -> u32 {
        u32::MAX
    }

    /// What limits the job's headroom, to complete "over ...".
    fn limit_name(&self, _job: &Waiting) -> &'static str {
        "a limit of the policy"
    }
}

impl Event {
    /// How the tokens that the job holds change.
    pub(crate) fn tokens_taken(self, job: &Waiting) -> i32 {
        match self {
            Self::Submitted => 0,
            Self::Started => job.tokens as i32,
            Self::Yielded | Self::Finished => -(job.tokens as i32),
        }
    }
}
