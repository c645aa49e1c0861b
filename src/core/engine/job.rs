//! The engine's view of a job that waits or runs, and the two ways to refer to it. A `JobId` is
//! permanent, while a `Handle` is valid only until the job leaves.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use crate::core::estimate::{History, Kind};
use crate::core::workload::Request;
use crate::core::workload::time::Millis;

/// A job's position in order of submission. It is the final tie-breaker between jobs.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct JobId(pub u32);

impl JobId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The slot in which the state keeps a job. The slot is reused for another job once this one has
/// ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(pub(super) u32);

impl Handle {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub request: Request,
    /// The submission time plus the time already run. For a waiting job, `now - waiting_since` is
    /// its total wait so far.
    pub waiting_since: Millis,
    /// The time of the job's latest start, or `None` while it waits.
    pub started: Option<Millis>,
    /// The unpaid cost of the job's yields. When the job resumes, it holds its tokens for this long
    /// before it makes any progress.
    pub restart: Millis,
    /// The request's declared estimate, cached here because every round reads it.
    pub declared: Millis,
    pub kind: Kind,
    /// Whether the job was preempted and submitted again. The `submit` of its request is then the
    /// time at which it became eligible again.
    pub is_requeued: bool,
    /// On a site, how much later the job arrived than in the trace, for example because of a
    /// dependency.
    #[serde(skip)]
    pub moved: Millis,
    estimate: Cell<Millis>,
    /// The history's version at which the estimate was made.
    estimated_at: Cell<u32>,
    /// Two values that the ranker has cached on this job, with their key.
    #[serde(skip)]
    memo: Cell<Option<(u64, [f64; 2])>>,
}

impl Job {
    pub(super) fn new(id: JobId, request: Request, kind: Kind) -> Self {
        let declared = request.declared_estimate();
        Self {
            id,
            request,
            waiting_since: request.submit,
            started: None,
            restart: 0,
            declared,
            kind,
            is_requeued: false,
            moved: 0,
            estimate: Cell::new(declared),
            estimated_at: Cell::new(u32::MAX),
            memo: Cell::new(None),
        }
    }

    #[inline]
    pub fn tokens(&self) -> u32 {
        self.request.tokens
    }

    /// The estimate by which jobs are ranked. It comes from the history if the policy uses one, and
    /// is otherwise the declared estimate.
    #[inline]
    pub fn estimate(&self) -> Millis {
        self.estimate.get()
    }

    /// The time that the job had run when it last yielded.
    #[inline]
    pub fn progress(&self) -> Millis {
        self.waiting_since - self.request.submit
    }

    #[inline]
    pub fn remaining(&self) -> Millis {
        (self.estimate() - self.progress()).max(0)
    }

    /// The total time that the job has run by `time`.
    pub fn run_by(&self, time: Millis) -> Millis {
        self.progress()
            + self
                .started
                .map_or(0, |started| (time - started - self.restart).max(0))
    }

    /// The values that the ranker cached on this job under `key`. A new estimate or a yield clears
    /// them.
    #[inline]
    pub fn noted(&self, key: u64) -> Option<[f64; 2]> {
        self.memo
            .get()
            .filter(|(known, _)| *known == key)
            .map(|(_, note)| note)
    }

    #[inline]
    pub fn note(&self, key: u64, note: [f64; 2]) -> [f64; 2] {
        self.memo.set(Some((key, note)));
        note
    }

    pub(super) fn forget_note(&self) {
        self.memo.set(None);
    }

    /// Recomputes the estimate if a job of the same owner has finished since it was made.
    #[inline]
    pub(super) fn keep_up_with(&self, history: &History) {
        let version = history.run_times.version(self.kind);
        if self.estimated_at.replace(version) != version {
            self.estimate.set(history.estimate(self.kind));
            self.memo.set(None);
        }
    }

    pub(super) fn requeue(&mut self, eligible: Millis) {
        (self.request.submit, self.waiting_since) = (eligible, eligible);
        (self.started, self.is_requeued) = (None, true);
        self.memo.set(None);
    }

    pub(super) fn pause(&mut self, now: Millis, cost: Millis) {
        self.waiting_since = self.request.submit + self.run_by(now);
        let held = self.started.take().map_or(0, |started| now - started);
        self.restart = (self.restart - held).max(0) + cost;
        self.memo.set(None);
    }
}
