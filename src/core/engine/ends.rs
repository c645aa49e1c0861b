//! When the running jobs will end, as the future has told the engine.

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
    /// `None` for a deadline, which holds whether the job runs or waits.
    started: Option<Millis>,
    pub is_timed_out: bool,
}

#[derive(Default)]
pub struct Ends {
    heap: BinaryHeap<Reverse<End>>,
    /// Whether every running job is in the heap.
    is_complete: bool,
    /// Whether any job has left an entry behind, or may.
    has_outdated: bool,
}

/// A fork takes nothing of the future along. It asks the one that it is run with.
impl Clone for Ends {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Ends {
    /// Asks for the ends of the jobs that were running when this fork was made.
    pub fn catch_up(&mut self, state: &State, job_source: &mut dyn JobSource) {
        if !std::mem::replace(&mut self.is_complete, true) {
            for (handle, _) in state.jobs() {
                self.add(handle, state, job_source);
                self.add_deadline(handle, state, job_source);
            }
        }
    }

    /// Does nothing for a job that waits.
    pub fn add(&mut self, handle: Handle, state: &State, job_source: &mut dyn JobSource) {
        let job = state.unestimated(handle);
        let Some(started) = job.started else { return };
        let (needed, limit) = (job_source.run_time(job), job.request.limit);
        let held = if state.cluster.catalog.site.is_some() {
            needed
        } else {
            needed.min(limit)
        };
        let at = started
            .saturating_add(held - job.progress() + job.restart)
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

    /// Takes out the next end, if it is now.
    #[inline]
    pub fn take_due(&mut self, state: &State) -> Option<End> {
        self.first(state).filter(|end| end.at == state.now())?;
        self.heap.pop().map(|Reverse(end)| end)
    }
}
