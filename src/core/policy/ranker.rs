//! The trait behind every way of ranking the queue.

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
    /// It joined the queue for the first time.
    Submitted,
    /// It started or resumed.
    Started,
    /// It paused, and is back in the queue.
    Yielded,
    /// It ended, or was killed at its limit.
    Finished,
    /// It was cancelled while it waited. This only happens on a site.
    Withdrawn,
}

impl Event {
    /// How the tokens that the job holds change.
    pub(crate) fn tokens_taken(self, job: &Job) -> i32 {
        match self {
            Self::Submitted | Self::Withdrawn => 0,
            Self::Started => job.tokens() as i32,
            Self::Yielded | Self::Finished => -(job.tokens() as i32),
        }
    }

    /// The events that bring a job to where it now is.
    pub(crate) fn leading_to(job: &Job) -> impl Iterator<Item = Self> {
        [Self::Submitted]
            .into_iter()
            .chain(job.started.map(|_| Self::Started))
    }

    /// How the number of waiting jobs changes.
    pub(crate) fn jobs_queued(self) -> isize {
        match self {
            Self::Submitted | Self::Yielded => 1,
            Self::Started | Self::Withdrawn => -1,
            Self::Finished => 0,
        }
    }
}

/// A promise that lets long queues go unsorted: jobs of one `group` rank among themselves by `key`
/// and then by submission, for as long as they wait, and have the same headroom.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Lane {
    /// Any number that tells the groups apart.
    pub group: u64,
    /// Lower goes first.
    pub key: f64,
}

impl Lane {
    /// A place in a group.
    pub fn new(group: u64, key: f64) -> Self {
        Self { group, key }
    }
}

/// A weaker promise than a lane: the scores of a group of jobs can be bounded without scoring each.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Likeness {
    /// In any round there is one of the two keys along which the group's scores never fall.
    Sorted { group: u64, keys: [f64; 2] },
    /// [`Ranker::floor`] bounds the scores of any jobs of the group.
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

    /// Asked whenever a job joins the queue. The key must not rest on an estimate that can change.
    fn lane(&mut self, _job: &Job, _state: &State) -> Option<Lane> {
        None
    }

    /// Asked of jobs outside the lanes, once there are many. A job with none is scored in every
    /// round.
    fn likeness(&mut self, job: &Job, state: &State) -> Option<Likeness> {
        self.lane(job, state).map(Likeness::from)
    }

    /// A number that no score of these jobs is below. They are of one [`Likeness::Bounded`] group.
    fn floor(&mut self, _jobs: &Extent, _state: &State) -> f64 {
        f64::NEG_INFINITY
    }

    /// Likewise, a number that no score of these jobs is above.
    fn ceiling(&mut self, _jobs: &Extent, _state: &State) -> f64 {
        f64::INFINITY
    }

    /// Whether the score of a job never changes while it waits.
    fn has_fixed_scores(&self) -> bool {
        false
    }

    /// Whether this job always has the score of any other that asks for the same and has waited as
    /// long.
    fn goes_by_request(&self, _job: &Job, _state: &State) -> bool {
        false
    }

    /// Called before each round in which some job waits.
    fn begin_round(&mut self, _queue: &mut dyn Iterator<Item = &Job>, _state: &State) {}

    /// Called after that if the policy has a guard, with the load that the guard goes by.
    fn follow_guard(&mut self, _overdue: Overdue, _load: Load) {}

    /// Told of every event as it happens. During a round, `state` stays as the round found it.
    fn observe(&mut self, _event: Event, _job: &Job, _state: &State) -> Result<()> {
        Ok(())
    }

    /// Whether a start can change the ranking, so that the round must rank again after each.
    fn ranks_after_each_start(&self) -> bool {
        false
    }

    /// What it has learned from the events so far. A ranker that keeps anything from one round to
    /// the next must save it here, or a service would lose it on a restart.
    fn save(&self) -> Result<Saved> {
        Ok(Saved::default())
    }

    /// Makes a new ranker the one that was saved. `jobs` are those of which that one had been told,
    /// and which still wait or run. The capacity may have changed since.
    fn restore(&mut self, _saved: &Saved, _jobs: &[&Job], _state: &State) -> Result<()> {
        Ok(())
    }

    /// For a model of trees: how many of the rows that it was given lay outside its training range.
    fn outside_range(&self) -> Option<&RangeCount> {
        None
    }
}

/// A ranker that borrows nothing, so that it forks with its engine.
pub trait OwnedRanker: Ranker + DynClone + Send {}

impl<R: Ranker + Clone + Send> OwnedRanker for R {}

dyn_clone::clone_trait_object!(OwnedRanker);

/// [`Ranker::score`] for a ranker that takes one job at a time, and cannot fail.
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
