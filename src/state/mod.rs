//! The read-only view of a cluster at one moment. It holds no outcome of an unfinished job, and
//! can be built without the engine.

use std::cell::Cell;

use crate::workload::time::Millis;
use crate::workload::{Catalog, Request};

/// The cluster as a round finds it.
#[derive(Debug, Clone)]
pub struct Cluster<'t> {
    pub(crate) catalog: &'t Catalog,
    pub(crate) now: Millis,
    /// Time 0 of the replay, on the trace's clock.
    pub(crate) origin: Millis,
    used: u32,
    /// Running tokens of each AU and its descendants.
    au_used: Vec<u32>,
}

impl<'t> Cluster<'t> {
    pub(crate) fn new(catalog: &'t Catalog, origin: Millis) -> Self {
        Self { catalog, now: origin, origin, used: 0, au_used: vec![0; catalog.aus.len()] }
    }

    /// All the tokens in the cluster.
    pub fn capacity(&self) -> u32 {
        self.catalog.capacity
    }

    /// The tokens that were free when the round began.
    pub fn free_tokens(&self) -> u32 {
        self.capacity().saturating_sub(self.used)
    }

    /// Milliseconds since the first submission of the replay.
    pub fn elapsed_ms(&self) -> i64 {
        self.now - self.origin
    }

    pub(crate) fn is_full(&self, au: u32) -> bool {
        self.catalog.aus.has_quotas() && self.au_used[au as usize] >= self.catalog.quota(au)
    }

    pub(crate) fn occupy(&mut self, job: &Request) {
        self.used = self.used.saturating_add(job.tokens);
        for au in self.catalog.aus.lineage(job.au) {
            self.au_used[au as usize] = self.au_used[au as usize].saturating_add(job.tokens);
        }
    }

    pub(crate) fn release(&mut self, job: &Request) {
        self.used -= job.tokens;
        self.catalog.aus.lineage(job.au).for_each(|au| self.au_used[au as usize] -= job.tokens);
    }
}

/// A job in the queue.
#[derive(Debug, Clone)]
pub struct Waiting<'t> {
    pub(crate) request: &'t Request,
    /// The job's position in order of submission, which breaks every tie.
    pub(crate) index: u32,
    /// Copies from the request, which every round would otherwise have to fetch.
    pub(crate) tokens: u32,
    pub(crate) is_important: bool,
    /// Now minus this is the time waited: the submission, moved on by the time already run.
    pub(crate) waiting_since: Millis,
    /// The estimate that ranks.
    pub(crate) estimate: Millis,
    /// The estimate that reserves.
    pub(crate) reserve: Millis,
    /// What the order worked out for this job earlier. It is cleared when the estimate changes.
    pub(crate) memo: Cell<Memo>,
    /// The history's version at which the estimates were made.
    pub(crate) estimated_at: u32,
}

/// A score that holds for as long as its `key` is the same.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Memo {
    pub key: u64,
    pub value: f64,
    /// The change for each second waited.
    pub slope: f64,
}

impl Memo {
    /// No order uses this key.
    pub const NONE: Self = Self { key: 1 << 62, value: 0.0, slope: 0.0 };
}

impl<'t> Waiting<'t> {
    pub(crate) fn new(request: &'t Request, index: u32) -> Self {
        let estimate = request.declared_estimate();
        Self {
            request,
            index,
            tokens: request.tokens,
            is_important: request.x.is_important(),
            waiting_since: request.submit,
            estimate,
            reserve: estimate,
            memo: Cell::new(Memo::NONE),
            estimated_at: u32::MAX,
        }
    }

    /// The tokens that the job needs.
    pub fn tokens(&self) -> u32 {
        self.tokens
    }

    /// The declared importance X; 0 is the highest.
    pub fn x(&self) -> Option<u16> {
        self.request.x.value()
    }

    /// Y, which breaks ties in X.
    pub fn y(&self) -> Option<u16> {
        self.request.y.value()
    }

    /// Whether the job has an SLA.
    pub fn has_sla(&self) -> bool {
        self.request.sla
    }

    /// The job's user; empty where the trace has none.
    pub fn user<'c>(&self, cluster: &'c Cluster) -> &'c str {
        cluster.catalog.users.get(self.request.user)
    }

    /// The job's AU; empty where the trace has none.
    pub fn au<'c>(&self, cluster: &'c Cluster) -> &'c str {
        cluster.catalog.aus.name(self.request.au)
    }

    /// Milliseconds spent waiting so far.
    pub fn waited_ms(&self, cluster: &Cluster) -> i64 {
        cluster.now - self.waiting_since
    }

    /// The estimate less the time already run, in milliseconds.
    pub fn remaining_ms(&self) -> i64 {
        (self.estimate - self.progress()).max(0)
    }

    /// The time run before the job was yielded.
    pub(crate) fn progress(&self) -> Millis {
        self.waiting_since - self.request.submit
    }

    /// The remembered value and slope for `key`, or else new ones.
    #[inline]
    pub(crate) fn remembered(&self, key: u64, work_out: impl FnOnce() -> (f64, f64)) -> (f64, f64) {
        match self.memo.get() {
            memo if memo.key == key => (memo.value, memo.slope),
            _ => {
                let (value, slope) = work_out();
                self.memo.set(Memo { key, value, slope });
                (value, slope)
            }
        }
    }
}
