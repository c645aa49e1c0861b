//! The ranking context bundles a policy's ranker, limit and guard with the current state. Both
//! schedulers use it to rank jobs, to check their limits and to report events to the policy.

use crate::core::engine::{Handle, Job, JobId, Reason, State};
use crate::core::error::{Error, Result};
use crate::core::model::Overdue;
use crate::core::policy::limit::Limit;
use crate::core::policy::ranker::{Event, Ranker};
use crate::core::stats::{of_sortable, sortable};

/// A job's place in one round's ranking: its guard tier, its score and its id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(u128);

impl Rank {
    #[inline]
    pub fn new(tier: u8, score: f64, id: JobId) -> Self {
        Self(u128::from(tier) << 96 | u128::from(sortable(score)) << 32 | u128::from(id.0))
    }

    pub fn is_of(self, job: JobId) -> bool {
        self.0 as u32 == job.0
    }

    /// The tier and the score as sortable bits, for a scheduler that breaks ties differently.
    pub fn without_id(self) -> (u8, u64) {
        ((self.0 >> 96) as u8, (self.0 >> 32) as u64)
    }

    /// The job's score, or `None` for an overdue job, which is ranked by age.
    pub fn score(self) -> Option<f64> {
        let (tier, bits) = self.without_id();
        (tier % 2 == 1).then(|| of_sortable(bits))
    }
}

pub struct RankingContext<'j> {
    pub ranker: &'j mut dyn Ranker,
    limit: Option<&'j mut dyn Limit>,
    pub state: &'j State,
    pub overdue: Overdue,
    /// A job that goes before all others. It must be a loose job in the queue.
    pub head: Option<JobId>,
    /// Whether jobs are ranked by submission in place of the order. All jobs must then be loose.
    pub(super) goes_by_submission: bool,
    /// Whether the round only gives advice. The ranker is then not told of the round's decisions,
    /// unless it needs them within the round.
    pub is_advisory: bool,
    /// The ranker's first failure. It ends the walk, and then the replay.
    fault: Option<Box<Error>>,
}

/// Buffers for ranking many jobs with one call of the ranker.
#[derive(Clone, Default)]
pub struct Batch {
    to_score: Vec<Handle>,
    tags: Vec<u32>,
    scores: Vec<f64>,
}

impl<'j> RankingContext<'j> {
    #[inline]
    pub fn new(
        ranker: &'j mut dyn Ranker,
        limit: Option<&'j mut dyn Limit>,
        state: &'j State,
    ) -> Self {
        Self {
            ranker,
            limit,
            state,
            overdue: Overdue::NOBODY,
            head: None,
            goes_by_submission: false,
            is_advisory: false,
            fault: None,
        }
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.fault.is_some()
    }

    #[inline]
    pub fn outcome(self) -> Result<()> {
        self.fault.map_or(Ok(()), |fault| Err(*fault))
    }

    #[inline]
    fn score_into(&mut self, jobs: &[Handle], scores: &mut [f64]) {
        if !self.has_failed()
            && let Err(fault) = self.ranker.score(jobs, self.state, scores)
        {
            self.fault = Some(Box::new(fault));
        }
    }

    #[inline]
    pub fn score(&mut self, job: Handle) -> f64 {
        let mut score = [f64::NAN];
        self.score_into(&[job], &mut score);
        score[0]
    }

    /// The job's rank, if that is known without a score. This is so for the head, for overdue jobs,
    /// which rank by age, and when ranking by submission.
    #[inline]
    pub fn unscored_rank(&self, job: &Job) -> Option<Rank> {
        if self.goes_by_submission || self.head == Some(job.id) {
            return Some(Rank::new(0, f64::NEG_INFINITY, job.id));
        }
        let tier = || self.overdue.tier(true, &job.request);
        self.overdue
            .includes(job)
            .then(|| Rank::new(tier(), job.waiting_since as f64, job.id))
    }

    #[inline]
    pub fn rank_by(&self, score: f64, job: &Job) -> Rank {
        Rank::new(self.overdue.tier(false, &job.request), score, job.id)
    }

    #[inline]
    pub fn rank(&mut self, handle: Handle) -> Rank {
        let job = self.state.unestimated(handle);
        self.unscored_rank(job).unwrap_or_else(|| {
            let score = self.score(handle);
            self.rank_by(score, job)
        })
    }

    /// Returns the job's rank if that is known without a score, and otherwise adds the job to the
    /// batch.
    #[inline]
    pub fn add(&self, batch: &mut Batch, handle: Handle, tag: u32) -> Option<Rank> {
        let rank = self.unscored_rank(self.state.unestimated(handle));
        if rank.is_none() {
            batch.to_score.push(handle);
            batch.tags.push(tag);
        }
        rank
    }

    /// Scores and empties the batch, and calls `ranked` with each job's rank and tag.
    #[inline]
    pub fn rank_batch(&mut self, batch: &mut Batch, mut ranked: impl FnMut(Rank, u32)) {
        if batch.to_score.is_empty() {
            return;
        }
        batch.scores.resize(batch.to_score.len(), f64::NAN);
        self.score_into(&batch.to_score, &mut batch.scores);
        for ((job, tag), &score) in batch
            .to_score
            .drain(..)
            .zip(batch.tags.drain(..))
            .zip(&batch.scores)
        {
            ranked(self.rank_by(score, self.state.unestimated(job)), tag);
        }
    }

    #[inline]
    pub fn observe(&mut self, event: Event, job: &Job) {
        let tells_ranker = !self.is_advisory || self.ranker.ranks_after_each_start();
        if tells_ranker && let Err(fault) = self.ranker.observe(event, job, self.state) {
            self.fault.get_or_insert(Box::new(fault));
        }
        self.limit
            .iter_mut()
            .for_each(|limit| limit.observe(event, job, self.state));
    }

    #[inline]
    pub fn widest(&mut self, job: &Job) -> Result<u32> {
        self.limit
            .as_mut()
            .map_or(Ok(u32::MAX), |limit| limit.widest(job, self.state))
    }

    #[inline]
    pub fn headroom(&self, job: Handle) -> u32 {
        self.limit.as_ref().map_or(u32::MAX, |limit| {
            limit.headroom(self.state.job(job), self.state)
        })
    }

    #[inline]
    pub fn limit_group(&self, job: &Job) -> u32 {
        self.limit.as_ref().map_or(0, |limit| limit.group(job))
    }

    pub fn has_limit(&self) -> bool {
        self.limit.is_some()
    }

    /// Whether a start can change the ranking or make another job eligible.
    pub fn changes_with_each_start(&self) -> bool {
        self.ranker.ranks_after_each_start()
            || self
                .limit
                .as_ref()
                .is_some_and(|limit| limit.can_grow_within_round())
    }

    pub fn check_limit(&self, job: &Job) -> Result<(), Reason> {
        self.limit
            .as_ref()
            .map_or(Ok(()), |limit| limit.check(job, self.state))
    }
}
