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
            // An interval of 0 stands for factors that are always current.
            most_updates: match term.refresh {
                0 => usize::MAX,
                _ => term.most_updates.max(1) as usize,
            },
            at: None,
            source: SiteFactors::new(term, catalog)?,
            factors: FxHashMap::default(),
        })
    }

    /// Runs the cycles that have become due since the last call.
    pub fn catch_up(&mut self, queue: &mut dyn Iterator<Item = &Job>, state: &State) {
        let since_cycle = state.cluster.elapsed().checked_rem_euclid(self.every);
        let due = state.now() - since_cycle.unwrap_or(0);
        let previous = self.at.replace(due);
        if previous == Some(due) {
            return;
        }
        let queue = Vec::from_iter(queue);
        // Once there are enough cycles to update every job, the earlier ones make little difference.
        let enough = queue.len().div_ceil(self.most_updates).max(1) as Millis;
        let missed = previous.and_then(|previous| (due - previous).checked_div(self.every));
        for cycles_ago in (0..missed.unwrap_or(1).clamp(1, enough)).rev() {
            self.run_cycle(&queue, state, due - cycles_ago * self.every);
        }
    }

    /// Updates the jobs whose factors change most. `advise` also gives precedence to late jobs. A
    /// replay leaves that out, because by default a job is late only once it has waited longer than
    /// any job did in the replay.
    fn run_cycle(&mut self, queue: &[&Job], state: &State, time: Millis) {
        let submitted = queue.iter().filter(|job| job.request.submit <= time);
        let ratings = self.source.rate(submitted.copied(), state, time);
        let mut updates = Vec::from_iter(ratings.iter().map(|rating| {
            let old = self.factors.get(&rating.job).copied().unwrap_or(0);
            (rating.job, old, rating.factor)
        }));
        if updates.len() > self.most_updates {
            updates.select_nth_unstable_by_key(self.most_updates, |&(job, old, new)| {
                (Reverse((old.abs_diff(new), new)), job)
            });
            for (_, old, new) in &mut updates[self.most_updates..] {
                *new = *old;
            }
        }
        self.factors.clear();
        self.factors
            .extend(updates.into_iter().map(|(job, _, new)| (job, new)));
    }
}
