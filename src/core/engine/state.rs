//! Everything that a scheduler may know at one moment. The state holds no future arrivals and no
//! true run times of unfinished jobs.

use serde::{Deserialize, Serialize};
use slab::Slab;

use super::cluster::Cluster;
use super::job::{Handle, Job, JobId};
use crate::core::estimate::{History, Kind};
use crate::core::workload::Request;
use crate::core::workload::time::Millis;

/// The cluster and its jobs. A scheduler can only read the state, which does not change during a
/// round.
#[derive(Debug, Clone)]
pub struct State {
    pub cluster: Cluster,
    /// Set if estimates come from the jobs that have finished.
    pub history: Option<History>,
    /// The jobs that wait or run.
    jobs: Slab<Job>,
    submitted: u32,
}

/// A state in the form in which it is stored. The cluster is left out, because it can be rebuilt
/// from the settings and the running jobs.
#[derive(Serialize, Deserialize)]
pub struct SavedState {
    now: Millis,
    history: Option<History>,
    jobs: Vec<Job>,
    submitted: u32,
}

impl State {
    pub fn save(&self) -> SavedState {
        SavedState {
            now: self.now(),
            history: self.history.clone(),
            jobs: self.jobs.iter().map(|(_, job)| job.clone()).collect(),
            submitted: self.submitted,
        }
    }

    /// Puts the saved jobs on an empty cluster. They keep their ids, and get new handles.
    pub fn restore(saved: SavedState, mut cluster: Cluster) -> Self {
        cluster.now = saved.now;
        for job in saved.jobs.iter().filter(|job| job.started.is_some()) {
            cluster.occupy(&job.request);
        }
        Self {
            cluster,
            history: saved.history,
            jobs: saved.jobs.into_iter().enumerate().collect(),
            submitted: saved.submitted,
        }
    }

    /// Clears the values that rankers have cached on the jobs.
    pub fn forget_notes(&self) {
        self.jobs.iter().for_each(|(_, job)| job.forget_note());
    }

    pub fn new(cluster: Cluster, history: Option<History>) -> Self {
        Self {
            cluster,
            history,
            jobs: Slab::new(),
            submitted: 0,
        }
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.cluster.now
    }

    /// The job, with its estimate up to date. A running job keeps the estimate that it started
    /// with.
    #[inline]
    pub fn job(&self, handle: Handle) -> &Job {
        let job = &self.jobs[handle.index()];
        if let (Some(history), None) = (&self.history, job.started) {
            job.keep_up_with(history);
        }
        job
    }

    /// The job, without updating its estimate. This is faster for a caller that does not read the
    /// estimate.
    #[inline]
    pub fn unestimated(&self, handle: Handle) -> &Job {
        &self.jobs[handle.index()]
    }

    pub fn jobs(&self) -> impl Iterator<Item = (Handle, &Job)> {
        self.jobs
            .iter()
            .map(|(at, _)| (Handle(at as u32), self.job(Handle(at as u32))))
    }

    /// The id that the next job to arrive will get.
    pub fn next_id(&self) -> JobId {
        JobId(self.submitted)
    }

    /// The job's estimate from the current history, even if the job is already running.
    pub fn estimate_afresh(&self, job: &Job) -> Millis {
        self.history
            .as_ref()
            .map_or(job.declared, |history| history.estimate(job.kind))
    }

    pub(super) fn take_id(&mut self) -> JobId {
        self.submitted += 1;
        JobId(self.submitted - 1)
    }

    pub fn submit(&mut self, request: Request) -> Handle {
        let id = self.take_id();
        self.submit_as(id, request, 0)
    }

    pub(super) fn submit_as(&mut self, id: JobId, request: Request, moved: Millis) -> Handle {
        let kind = self.history.as_mut().map_or(Kind::default(), |history| {
            history.forget_old_kinds(self.jobs.iter().map(|(_, job)| job.kind));
            history.kind_of(&self.cluster.catalog, &request)
        });
        let mut job = Job::new(id, request, kind);
        job.moved = moved;
        Handle(self.jobs.insert(job) as u32)
    }

    /// Whether the handle still refers to job `id`. If `started` is given, the job must also still
    /// be in the attempt that began at that time.
    pub(super) fn holds(&self, handle: Handle, id: JobId, started: Option<Millis>) -> bool {
        self.jobs
            .get(handle.index())
            .is_some_and(|job| job.id == id && (started.is_none() || job.started == started))
    }

    pub fn start(&mut self, handle: Handle, since: Millis) {
        // Reading the job updates its estimate, which stays fixed while the job runs.
        self.job(handle);
        let job = &mut self.jobs[handle.index()];
        job.started = Some(since);
        self.cluster.occupy(&job.request);
    }

    pub fn pause(&mut self, handle: Handle) {
        let job = &mut self.jobs[handle.index()];
        job.pause(self.cluster.now, self.cluster.yield_cost);
        self.cluster.release(&job.request);
    }

    /// Frees a running job's tokens. The job loses its progress, and the history learns nothing
    /// from it.
    pub(super) fn requeue(&mut self, handle: Handle, eligible: Millis) {
        let job = &mut self.jobs[handle.index()];
        job.requeue(eligible);
        self.cluster.release(&job.request);
    }

    /// Frees a running job's tokens. If `is_whole` is set, the job was not cut short by a
    /// cancellation, and the history learns from its run time.
    pub fn finish(&mut self, handle: Handle, is_whole: bool) {
        let job = &self.jobs[handle.index()];
        self.cluster.release(&job.request);
        if let Some(history) = self.history.as_mut().filter(|_| is_whole) {
            history
                .run_times
                .finished(job.kind, job.run_by(self.cluster.now));
        }
    }

    pub fn forget(&mut self, handle: Handle) {
        self.jobs.remove(handle.index());
    }
}
