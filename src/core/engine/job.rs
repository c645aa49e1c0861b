//! A job that waits or runs.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use crate::core::estimate::{History, Kind};
use crate::core::workload::Request;
use crate::core::workload::time::Millis;

/// A job's position in order of submission. It breaks every tie.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct JobId(pub u32);

impl JobId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where the state keeps a job. Another job gets the same handle once this one has ended.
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
    /// Now minus this is the time waited: the submission, moved on by the time already run.
    pub waiting_since: Millis,
    /// When it last started, while it runs.
    pub started: Option<Millis>,
    /// What its yields still cost. Once it resumes, it holds its tokens for this long before it
    /// makes any progress.
    pub restart: Millis,
    /// The request's declared estimate, which every round would otherwise have to work out.
    pub declared: Millis,
    pub kind: Kind,
    /// Whether it was preempted and submitted anew. Its request then has the time at which it
    /// became eligible again.
    pub is_requeued: bool,
    /// On a site: how much later than in the trace it arrived, as through a dependency.
    #[serde(skip)]
    pub moved: Millis,
    estimate: Cell<Millis>,
    /// The history's version at which the estimate was made.
    estimated_at: Cell<u32>,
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

    /// The estimate that ranks: from history where that is used, else the declared one.
    #[inline]
    pub fn estimate(&self) -> Millis {
        self.estimate.get()
    }

    /// The time run before the job was last yielded.
    #[inline]
    pub fn progress(&self) -> Millis {
        self.waiting_since - self.request.submit
    }

    #[inline]
    pub fn remaining(&self) -> Millis {
        (self.estimate() - self.progress()).max(0)
    }

    /// All the time that the job has run by `time`.
    pub fn run_by(&self, time: Millis) -> Millis {
        self.progress()
            + self
                .started
                .map_or(0, |started| (time - started - self.restart).max(0))
    }

    /// What the ranker noted on this job under `key`. A new estimate or a yield wipes the note.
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

    /// Renews the estimate if one of the owner's jobs has ended since it was made.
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
