//! What no scheduler may see.

use super::job::{Job, JobId};
use crate::core::workload::time::Millis;
use crate::core::workload::{Request, Workload};

/// The arrivals and the true run times. A replay takes them from the trace, and a forecast makes them up.
pub trait Future {
    /// The job that arrives under this id, if any does. Submissions never go back in time.
    fn request(&mut self, id: JobId) -> Option<Request>;

    /// How long the job would run in all, if no limit killed it.
    fn run_time(&mut self, job: &Job) -> Millis;
}

impl Future for Workload<'_> {
    fn request(&mut self, id: JobId) -> Option<Request> {
        self.requests.get(id.index()).copied()
    }

    fn run_time(&mut self, job: &Job) -> Millis {
        self.runtimes[job.id.index()]
    }
}
