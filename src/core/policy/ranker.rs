//! The `Ranker` trait, which every order implements. A ranker only has to score jobs. Its optional
//! methods make promises about those scores, which let a scheduler avoid scoring a long queue in
//! every round.

use dyn_clone::DynClone;

use crate::core::engine::{Handle, Job, State};
use crate::core::error::Result;
use crate::core::features::{Extent, RangeCount};
use crate::core::model::{Load, Overdue};
use crate::core::saved::Saved;

/// Something that happened to a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The job joined the queue for the first time.
    Submitted,
    /// The job started or resumed.
    Started,
    /// The job paused, and is back in the queue.
    Yielded,
    /// The job ended, or was killed at its limit.
    Finished,
    /// The job was removed from the queue, for example because it was cancelled while it waited on
    /// a site.
    Withdrawn,
}

impl Event {
    /// The change in the number of tokens that the job holds.
    pub(crate) fn tokens_taken(self, job: &Job) -> i32 {
        match self {
            Self::Submitted | Self::Withdrawn => 0,
            Self::Started => job.tokens() as i32,
            Self::Yielded | Self::Finished => -(job.tokens() as i32),
        }
    }

    /// The events that bring a new job to this job's current state.
    pub(crate) fn leading_to(job: &Job) -> impl Iterator<Item = Self> {
        [Self::Submitted]
            .into_iter()
            .chain(job.started.map(|_| Self::Started))
    }

    /// The change in the number of waiting jobs.
    pub(crate) fn jobs_queued(self) -> isize {
        match self {
            Self::Submitted | Self::Yielded => 1,
            Self::Started | Self::Withdrawn => -1,
            Self::Finished => 0,
        }
    }
}

/// A promise that saves sorting a long queue in every round. For as long as they wait, the jobs of
/// one `group` rank among themselves by `key` and then by submission, and they have the same
/// headroom.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Lane {
    /// Any number that tells the groups apart.
    pub group: u64,
    /// A job with a lower key goes first.
    pub key: f64,
}

impl Lane {
    /// Creates the lane of a job that has this `key` within this `group`.
    pub fn new(group: u64, key: f64) -> Self {
        Self { group, key }
    }
}

/// A weaker promise than a lane. It says that the scores of a group of jobs can be bounded without
/// scoring each job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Likeness {
    /// In every round, the group's scores are in non-decreasing order of at least one of the two
    /// keys.
    Sorted { group: u64, keys: [f64; 2] },
    /// [`Ranker::lower_bound`] gives a lower bound on the scores of any subset of the group.
    Bounded { group: u128 },
}

impl From<Lane> for Likeness {
    fn from(lane: Lane) -> Self {
        Self::Sorted {
            group: lane.group,
            keys: [lane.key; 2],
        }
    }
}

pub trait Ranker {
    /// Writes a score for each job. The lowest goes first; ties go to the earlier submission, and
    /// NaN goes last.
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()>;

    /// The job's lane, if it has one. This is called whenever a job joins the queue. The key must
    /// not depend on an estimate that can change.
    fn lane(&mut self, _job: &Job, _state: &State) -> Option<Lane> {
        None
    }

    /// Called for jobs outside the lanes, once there are many of them. A job without a likeness is
    /// scored in every round.
    fn likeness(&mut self, job: &Job, state: &State) -> Option<Likeness> {
        self.lane(job, state).map(Likeness::from)
    }

    /// A lower bound on the scores of these jobs, which all belong to one [`Likeness::Bounded`]
    /// group.
    fn lower_bound(&mut self, _jobs: &Extent, _state: &State) -> f64 {
        f64::NEG_INFINITY
    }

    /// An upper bound on the scores of these jobs, under the same condition as `lower_bound`.
    fn upper_bound(&mut self, _jobs: &Extent, _state: &State) -> f64 {
        f64::INFINITY
    }

    /// Whether the score of a job never changes while it waits.
    fn has_fixed_scores(&self) -> bool {
        false
    }

    /// Whether this job always has the same score as any other job that has an identical request
    /// and has waited equally long.
    fn goes_by_request(&self, _job: &Job, _state: &State) -> bool {
        false
    }

    /// Called before `begin_round` on a site that has outages. `count` returns the number of idle
    /// tokens that are out of service. It visits every node, so call it only if that is needed.
    fn follow_outages(&mut self, _count: &dyn Fn() -> u32) {}

    /// Called before each round in which some job waits.
    fn begin_round(&mut self, _queue: &mut dyn Iterator<Item = &Job>, _state: &State) {}

    /// Called after `begin_round` if the policy has a guard. It passes on the load that the guard
    /// uses.
    fn follow_guard(&mut self, _overdue: Overdue, _load: Load) {}

    /// Called for every event as it happens. During a round, `state` stays as it was when the round
    /// began.
    fn observe(&mut self, _event: Event, _job: &Job, _state: &State) -> Result<()> {
        Ok(())
    }

    /// Whether a start can change the ranking, so that the round must rank again after each.
    fn ranks_after_each_start(&self) -> bool {
        false
    }

    /// Saves what the ranker has learned from the events so far. A ranker that keeps anything from
    /// one round to the next must save it here, or a service would lose it on a restart.
    fn save(&self) -> Result<Saved> {
        Ok(Saved::default())
    }

    /// Restores a new ranker from a saved one. `jobs` are the jobs that the saved ranker had
    /// observed and that still wait or run. The capacity may have changed since the save.
    fn restore(&mut self, _saved: &Saved, _jobs: &[&Job], _state: &State) -> Result<()> {
        Ok(())
    }

    /// For a tree model, how many of the rows that it scored lay outside its training range.
    fn outside_range(&self) -> Option<&RangeCount> {
        None
    }
}

/// A ranker that borrows nothing, so that it can be cloned when the simulation forks.
pub trait OwnedRanker: Ranker + DynClone + Send {}

impl<R: Ranker + Clone + Send> OwnedRanker for R {}

dyn_clone::clone_trait_object!(OwnedRanker);

/// Implements [`Ranker::score`] for a ranker that scores one job at a time and cannot fail.
#[inline]
pub fn score_each(
    jobs: &[Handle],
    state: &State,
    scores: &mut [f64],
    mut of: impl FnMut(&Job) -> f64,
) -> Result<()> {
    jobs.iter()
        .zip(scores)
        .for_each(|(&job, score)| *score = of(state.job(job)));
    Ok(())
}
