//! Simulates the site factors that `ares advise` has written to the cluster. They lag behind the
//! model, because `advise` works in cycles and updates a limited number of jobs in each.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::site_term::{SiteFactors, SiteTerm};
use crate::core::engine::{Job, JobId, State};
use crate::core::error::Result;
use crate::core::workload::Catalog;
use crate::core::workload::time::Millis;

#[derive(Clone)]
pub struct WrittenFactors {
    every: Millis,
    most_updates: usize,
    /// The time of the last cycle.
    pub at: Option<Millis>,
    pub source: SiteFactors,
    /// A job that is not in this map has a factor of 0.
    pub factors: FxHashMap<JobId, u32>,
}

impl WrittenFactors {
    pub fn new(term: &SiteTerm, catalog: &Catalog) -> Result<Self> {
        Ok(Self {
            every: term.refresh,
            most_updates: term.most_updates as usize,
            at: None,
            source: SiteFactors::new(term, catalog)?,
            factors: FxHashMap::default(),
        })
    }

    /// Makes the updates of the cycles that have become due since the last call. As in `advise`,
    /// the largest changes go first.
    pub fn catch_up(&mut self, queue: &mut dyn Iterator<Item = &Job>, state: &State) {
        let since_cycle = state.cluster.elapsed().checked_rem_euclid(self.every);
        let due = state.now() - since_cycle.unwrap_or(0);
        let previous = self.at.replace(due);
        if previous == Some(due) {
            return;
        }
        // An interval of 0 stands for factors that are always current, so it has no limit.
        let cycles = previous
            .map_or(self.every, |previous| due - previous)
            .checked_div(self.every);
        let most_updates = cycles.map_or(usize::MAX, |cycles| {
            self.most_updates.saturating_mul(cycles as usize)
        });

        let submitted = queue.filter(|job| job.request.submit <= due);
        let ratings = self.source.rate(submitted, state, due);
        let mut updates = Vec::from_iter(ratings.iter().map(|rating| {
            let old = self.factors.get(&rating.job).copied().unwrap_or(0);
            (rating.job, old, rating.factor)
        }));
        if updates.len() > most_updates {
            updates.select_nth_unstable_by_key(most_updates, |&(job, old, new)| {
                (Reverse((old.abs_diff(new), new)), job)
            });
            for (_, old, new) in &mut updates[most_updates..] {
                *new = *old;
            }
        }
        self.factors.clear();
        self.factors
            .extend(updates.into_iter().map(|(job, _, new)| (job, new)));
    }
}
