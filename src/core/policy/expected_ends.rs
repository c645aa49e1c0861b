//! Tracks when the running jobs are expected to free their tokens. The admission rules that plan
//! ahead use these times to make reservations.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::durations::Durations;
use crate::core::engine::{Handle, Job, State};
use crate::core::workload::time::Millis;

pub type EndKey = (Millis, Handle);

#[derive(Debug, Clone)]
pub struct ExpectedEnds {
    durations: Durations,
    tokens: BTreeMap<EndKey, u32>,
    /// Each job's expected end, indexed by handle.
    ends: Vec<Millis>,
}

impl ExpectedEnds {
    pub fn new(durations: Durations) -> Self {
        Self {
            durations,
            tokens: BTreeMap::new(),
            ends: Vec::new(),
        }
    }

    /// Adds a job that starts now.
    pub fn insert(&mut self, handle: Handle, job: &Job, now: Millis) {
        let end = now + self.durations.running(job);
        if self.ends.len() <= handle.index() {
            self.ends.resize(handle.index() + 1, 0);
        }
        self.ends[handle.index()] = end;
        self.tokens.insert((end, handle), job.tokens());
    }

    pub fn remove(&mut self, handle: Handle) {
        self.tokens.remove(&(self.ends[handle.index()], handle));
    }

    /// Undoes [`Self::remove`].
    pub fn put_back(&mut self, handle: Handle, job: &Job) {
        self.tokens
            .insert((self.ends[handle.index()], handle), job.tokens());
    }

    /// Postpones the expected end of each job that has overrun it, until that end lies in the
    /// future. The steps do not depend on when this is called, so a restarted service finds the same
    /// ends.
    pub fn extend_overruns(&mut self, state: &State) {
        while let Some(first) = self
            .tokens
            .first_entry()
            .filter(|first| first.key().0 <= state.now())
        {
            let ((end, handle), tokens) = first.remove_entry();
            let job = state.job(handle);
            let started = job.started.unwrap_or(state.now());
            let end = started.saturating_add(self.durations.extended(job, end - started));
            self.ends[handle.index()] = end;
            self.tokens.insert((end, handle), tokens);
        }
    }

    /// The ends after `key` with their tokens, earliest first.
    pub fn after(&self, key: Option<EndKey>) -> impl Iterator<Item = (EndKey, u32)> {
        let from = key.map_or(Bound::Unbounded, Bound::Excluded);
        self.tokens
            .range((from, Bound::Unbounded))
            .map(|(&key, &tokens)| (key, tokens))
    }
}
