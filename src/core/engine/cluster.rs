//! The simulated cluster's clock, and its count of the tokens in use. It is the part of the
//! engine's `State` that is not about individual jobs.

use std::sync::Arc;

use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, Request};

#[derive(Debug, Clone)]
pub struct Cluster {
    pub catalog: Arc<Catalog>,
    pub now: Millis,
    /// Time 0 of the replay, as a time on the trace's clock.
    pub origin: Millis,
    /// The time from which submission times are measured when an order reads them.
    pub clock_zero: Millis,
    /// The time that each yield adds to the remaining run time of the job that yields.
    pub yield_cost: Millis,
    used: u32,
    /// For each AU, the tokens that its running jobs and those of its descendants hold.
    au_used: Vec<u32>,
}

impl Cluster {
    pub fn new(catalog: Arc<Catalog>, origin: Millis) -> Self {
        Self {
            now: origin,
            origin,
            clock_zero: origin,
            yield_cost: 0,
            used: 0,
            au_used: vec![0; catalog.aus.len()],
            catalog,
        }
    }

    pub fn capacity(&self) -> u32 {
        self.catalog.capacity
    }

    pub fn free(&self) -> u32 {
        self.capacity().saturating_sub(self.used)
    }

    /// The tokens that running jobs hold. On a live cluster this can exceed the capacity.
    pub fn used(&self) -> u32 {
        self.used
    }

    /// Changes the catalog of a live cluster. AUs may be added, but none may be removed or moved.
    pub fn edit_catalog<T>(&mut self, edit: impl FnOnce(&mut Catalog) -> T) -> T {
        let result = edit(Arc::make_mut(&mut self.catalog));
        self.au_used.resize(self.catalog.aus.len(), 0);
        result
    }

    pub fn elapsed(&self) -> Millis {
        self.now - self.origin
    }

    /// Whether the AU's running jobs have reached its quota.
    pub fn is_full(&self, au: u32) -> bool {
        self.catalog.aus.has_quotas() && self.au_used[au as usize] >= self.catalog.quota(au)
    }

    /// Counts a job's tokens as used. A live cluster can run more than its configured capacity, so
    /// the sums saturate.
    pub fn occupy(&mut self, job: &Request) {
        self.used = self.used.saturating_add(job.tokens);
        for au in self.catalog.aus.lineage(job.au) {
            self.au_used[au as usize] = self.au_used[au as usize].saturating_add(job.tokens);
        }
    }

    pub(super) fn release(&mut self, job: &Request) {
        self.used -= job.tokens;
        self.catalog
            .aus
            .lineage(job.au)
            .for_each(|au| self.au_used[au as usize] -= job.tokens);
    }
}
