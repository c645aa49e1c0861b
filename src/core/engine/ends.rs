//! The times at which jobs will end or be cancelled, according to the job source. Only the event
//! loop reads these times, so a scheduler cannot see them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::job::{Handle, JobId};
use super::job_source::JobSource;
use super::state::State;
use crate::core::workload::time::Millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct End {
    pub at: Millis,
    id: JobId,
    pub handle: Handle,
    /// The start of the attempt that ends. It is `None` for a cancellation deadline, which applies
    /// whether the job runs or waits.
    started: Option<Millis>,
    pub is_timed_out: bool,
}

#[derive(Default)]
pub struct Ends {
    heap: BinaryHeap<Reverse<End>>,
    /// Whether every running job is in the heap.
    is_complete: bool,
    /// Whether the heap may hold outdated entries, which yields and cancellations leave behind.
    has_outdated: bool,
}

/// A clone starts empty, because a fork may run with a different job source and must get its end
/// times from that source.
impl Clone for Ends {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Ends {
    /// On the first call, adds the ends and deadlines of the jobs that were already present when
    /// this fork was made.
    pub fn catch_up(&mut self, state: &State, job_source: &mut dyn JobSource) {
        if !std::mem::replace(&mut self.is_complete, true) {
            for (handle, _) in state.jobs() {
                self.add(handle, state, job_source);
                self.add_deadline(handle, state, job_source);
            }
        }
    }

    /// Adds the end of a running job. Does nothing for a job that waits.
    pub fn add(&mut self, handle: Handle, state: &State, job_source: &mut dyn JobSource) {
        let job = state.unestimated(handle);
        let Some(started) = job.started else { return };
        let (needed, limit) = (job_source.run_time(job), job.request.limit);
        let run_time = if state.cluster.catalog.site.is_some() {
            needed
        } else {
            needed.min(limit)
        };
        let at = started
            .saturating_add(run_time - job.progress() + job.restart)
            .max(state.now() + 1);
        self.heap.push(Reverse(End {
            at,
            id: job.id,
            handle,
            started: job.started,
            is_timed_out: needed > limit,
        }));
    }

    #[inline]
    pub fn add_deadline(&mut self, handle: Handle, state: &State, job_source: &mut dyn JobSource) {
        let job = state.unestimated(handle);
        if let Some(at) = job_source.deadline(job).map(|at| at.max(state.now() + 1)) {
            self.has_outdated = true;
            self.heap.push(Reverse(End {
                at,
                id: job.id,
                handle,
                started: None,
                is_timed_out: false,
            }));
        }
    }

    pub fn note_yield(&mut self) {
        self.has_outdated = true;
    }

    /// Returns the earliest end that is still valid, and discards any outdated entries before it.
    #[inline]
    pub fn first(&mut self, state: &State) -> Option<End> {
        loop {
            let &Reverse(end) = self.heap.peek()?;
            if !self.has_outdated || state.holds(end.handle, end.id, end.started) {
                return Some(end);
            }
            self.heap.pop();
        }
    }

    /// Removes and returns the next end, if it falls on the current time.
    #[inline]
    pub fn take_due(&mut self, state: &State) -> Option<End> {
        self.first(state).filter(|end| end.at == state.now())?;
        self.heap.pop().map(|Reverse(end)| end)
    }
}
