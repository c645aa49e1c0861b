//! Lets a policy observe the schedule before a handover without making decisions. When the policy
//! takes over, it has learned from the earlier jobs as if it had been running.

use super::peak_backlog::PeakBacklog;
use super::queue::work_of;
use super::ranker::Event;
use super::rounds::{PolicyParts, ranking_context};
use crate::core::engine::{Handle, State};
use crate::core::error::Result;

/// Collects what a policy would know by now: fair-share usage, run times, and the backlog for its
/// guard.
pub struct Onlooker<J> {
    pub policy_parts: J,
    pub peak_backlog: PeakBacklog,
    /// By handle, the estimated work of each waiting job at the time when it joined the queue.
    work: Vec<f64>,
    total_work: f64,
}

impl<J: PolicyParts> Onlooker<J> {
    pub fn new(policy_parts: J) -> Self {
        Self {
            policy_parts,
            peak_backlog: PeakBacklog::default(),
            work: Vec::new(),
            total_work: 0.0,
        }
    }

    pub fn observe(&mut self, event: Event, handle: Handle, state: &State) -> Result<()> {
        let (mut ranking_context, job) = (
            ranking_context(&mut self.policy_parts, state),
            state.job(handle),
        );
        if event == Event::Submitted {
            // This call introduces the job to the limit. The result only matters after the
            // handover.
            ranking_context.widest(job)?;
        }
        ranking_context.observe(event, job);

        if self.work.len() <= handle.index() {
            self.work.resize(handle.index() + 1, 0.0);
        }
        let work = if event.jobs_queued() > 0 {
            work_of(job)
        } else {
            0.0
        };
        self.total_work += work - std::mem::replace(&mut self.work[handle.index()], work);
        ranking_context.outcome()
    }

    /// Records the current backlog. Call it before any job starts at this instant.
    pub fn observe_backlog(&mut self, state: &State) {
        let backlog = self.total_work / f64::from(state.cluster.capacity());
        self.peak_backlog.observe(backlog, state.now());
    }
}
