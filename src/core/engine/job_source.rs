//! The source of arrivals and true run times. The event loop reads it, but no scheduler may,
//! because a real scheduler does not know the future.

use super::held::Held;
use super::job::{Job, JobId};
use crate::core::workload::site::Site;
use crate::core::workload::time::Millis;
use crate::core::workload::{Request, Workload};

/// Supplies the arrivals and the true run times. A replay takes them from the trace, and a forecast
/// draws them at random.
pub trait JobSource {
    /// The request of the job with this id, or `None` if there is no such job. Submission times
    /// never decrease as ids increase.
    fn request(&mut self, id: JobId) -> Option<Request>;

    /// The total time that the job would run if no limit killed it.
    fn run_time(&mut self, job: &Job) -> Millis;

    /// When the job is cancelled, whether it has started or not.
    fn deadline(&mut self, _job: &Job) -> Option<Millis> {
        None
    }

    /// The jobs that do not arrive at the times that [`Self::request`] gives.
    fn held(&self) -> Held {
        Held::default()
    }

    /// Where a job is when the replay begins. It is only called for jobs that were submitted
    /// earlier.
    fn past(&mut self, _job: JobId) -> Past<'_> {
        Past::Waiting
    }
}

/// Where a job is when the replay begins.
pub enum Past<'f> {
    Gone,
    Waiting,
    Running { since: Millis, nodes: &'f [u32] },
}

impl JobSource for Workload<'_> {
    fn held(&self) -> Held {
        Held::of(self)
    }

    fn request(&mut self, id: JobId) -> Option<Request> {
        let request = *self.requests.get(id.index())?;
        Some(if self.reveals_run_times {
            Request {
                estimate: Workload::run_time(self, id.index()),
                ..request
            }
        } else {
            request
        })
    }

    fn run_time(&mut self, job: &Job) -> Millis {
        let recorded = self.runtimes[job.id.index()];
        // A job with a deadline was cancelled in the record, so its true run time is unknown.
        if self.deadline(job).is_some() {
            recorded.max(Site::planned_limit(&job.request))
        } else {
            recorded
        }
    }

    #[inline]
    fn deadline(&mut self, job: &Job) -> Option<Millis> {
        let request = self
            .requests
            .get(job.id.index())
            .filter(|request| request.is_background)?;
        Some(request.submit + self.recorded_ends.get(&request.row)?.left_after?)
    }

    fn past(&mut self, job: JobId) -> Past<'_> {
        let (job, opens) = (job.index(), self.opens.unwrap_or(Millis::MIN));
        match self.last_recorded_start(job).filter(|&start| start < opens) {
            _ if self.recorded_end(job).is_none_or(|end| end <= opens) => Past::Gone,
            Some(since) => Past::Running {
                since,
                nodes: self.recorded_nodes.of(&self.requests[job]),
            },
            None => Past::Waiting,
        }
    }
}
