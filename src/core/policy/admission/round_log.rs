//! The record of one round, kept only when someone listens.

use rustc_hash::FxHashMap;

use crate::core::engine::{Handle, Ranked, Reason};
use crate::core::policy::queue::{Batch, Queue, RankingContext};

pub struct RoundLog {
    /// The whole queue as the round began, best first.
    ranking: Vec<Handle>,
    /// How much of the ranking the walk has got past.
    passed: usize,
    /// `None` for a job that started.
    decided: FxHashMap<Handle, Option<Reason>>,
}

impl RoundLog {
    pub fn new(queue: &Queue, ranking_context: &mut RankingContext) -> Self {
        let (jobs, mut batch): (Vec<Handle>, _) = (queue.handles().collect(), Batch::default());
        let mut ranking: Vec<_> = jobs
            .iter()
            .zip(0..)
            .filter_map(|(&job, at)| Some((ranking_context.add(&mut batch, job, at)?, job)))
            .collect();
        ranking_context.rank_batch(&mut batch, |rank, at| {
            ranking.push((rank, jobs[at as usize]))
        });
        ranking.sort_unstable();
        Self {
            ranking: ranking.into_iter().map(|(_, job)| job).collect(),
            passed: 0,
            decided: FxHashMap::default(),
        }
    }

    pub(super) fn record(&mut self, job: Handle, reason: Option<Reason>) {
        self.decided.insert(job, reason);
    }

    /// Gives a reason to each job without one that stands before `next`, or to all of them.
    pub(super) fn pass_over(
        &mut self,
        next: Option<Handle>,
        reason: impl Fn(Handle) -> Option<Reason>,
    ) {
        while let Some(&job) = self
            .ranking
            .get(self.passed)
            .filter(|&&job| Some(job) != next)
        {
            self.decided.entry(job).or_insert_with(|| reason(job));
            self.passed += 1;
        }
    }

    pub(super) fn into_queue(self) -> Vec<Ranked> {
        self.ranking
            .iter()
            .map(|&handle| Ranked {
                handle,
                reason: self.decided[&handle],
            })
            .collect()
    }
}
