//! The log of one round, which holds the full ranking and the reason why each job waits. It is only
//! kept when a sink asks for reasons.

use rustc_hash::FxHashMap;

use crate::core::engine::{Handle, Ranked, Reason};
use crate::core::policy::queue::{Batch, Queue, RankingContext};

pub struct RoundLog {
    /// The whole queue at the start of the round, best job first.
    ranking: Vec<Handle>,
    /// How many jobs of the ranking the walk has passed.
    passed: usize,
    /// The reason of each job that has been decided, or `None` for a job that started.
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

    /// Gives a reason to each undecided job that ranks before `next`. If `next` is `None`, all
    /// undecided jobs get one.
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
