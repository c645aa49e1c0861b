//! The orders that need little or no state: `fcfs`, `sjf`, `quota` and `priority`.

use crate::core::engine::{Handle, Job, State};
use crate::core::error::Result;
use crate::core::features::Extent;
use crate::core::policy::ranker::{Event, Lane, Likeness, Ranker, score_each};
use crate::core::saved::Saved;
use crate::core::workload::time::Millis;

/// First come, first served. All scores are equal, so the tie-break by submission decides.
#[derive(Clone)]
pub struct Fcfs;

impl Ranker for Fcfs {
    fn score(&mut self, _: &[Handle], _: &State, scores: &mut [f64]) -> Result<()> {
        scores.fill(0.0);
        Ok(())
    }

    fn lane(&mut self, _: &Job, _: &State) -> Option<Lane> {
        Some(Lane::new(0, 0.0))
    }

    fn has_fixed_scores(&self) -> bool {
        true
    }

    fn goes_by_request(&self, _: &Job, _: &State) -> bool {
        true
    }
}

/// Shortest job first, by the estimated remaining run time.
#[derive(Clone)]
pub struct Sjf;

impl Ranker for Sjf {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        score_each(jobs, state, scores, |job| job.remaining() as f64)
    }

    fn lane(&mut self, job: &Job, state: &State) -> Option<Lane> {
        state
            .history
            .is_none()
            .then(|| Lane::new(0, job.remaining() as f64))
    }

    fn likeness(&mut self, job: &Job, state: &State) -> Option<Likeness> {
        Some(
            self.lane(job, state)
                .map_or(Likeness::Bounded { group: 0 }, Likeness::from),
        )
    }

    fn lower_bound(&mut self, jobs: &Extent, _: &State) -> f64 {
        jobs.remaining().least as f64
    }

    fn goes_by_request(&self, _: &Job, _: &State) -> bool {
        true
    }
}

/// Ranks by X and then by Y. Among equals, jobs with an SLA go first, and then jobs whose AU has
/// not reached its quota.
#[derive(Clone)]
pub struct Quota;

impl Quota {
    fn declared(job: &Job) -> f64 {
        job.request.importance() * 2.0 + f64::from(!job.request.sla)
    }
}

impl Ranker for Quota {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        score_each(jobs, state, scores, |job| {
            Self::declared(job) * 2.0 + f64::from(state.cluster.is_full(job.request.au))
        })
    }

    fn lane(&mut self, job: &Job, state: &State) -> Option<Lane> {
        let group = if state.cluster.catalog.aus.has_quotas() {
            job.request.au
        } else {
            0
        };
        Some(Lane::new(group.into(), Self::declared(job)))
    }
}

/// The lane of a job in a group that ranks by age alone. A job that has already run gets no lane,
/// because it has waited less than its submission time suggests.
pub(super) fn lane_by_age(group: u64, job: &Job) -> Option<Lane> {
    (job.progress() == 0).then(|| Lane::new(group, 0.0))
}

pub(super) fn likeness_by_age(group: u64, job: &Job) -> Likeness {
    Lane::new(group, job.waiting_since as f64).into()
}

/// Ranks by X and then by Y. A job's X improves by one for each aging period that it has waited.
#[derive(Clone)]
pub struct Priority {
    aging: Millis,
    /// The worst X seen so far. A job without an X is given the next worse value.
    worst_seen: u16,
}

impl Priority {
    pub fn new(aging: Millis) -> Self {
        Self {
            aging,
            worst_seen: 0,
        }
    }
}

impl Ranker for Priority {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        score_each(jobs, state, scores, |job| {
            let steps = (state.now() - job.waiting_since)
                .checked_div(self.aging)
                .unwrap_or(0);
            let x = job.request.x.value().unwrap_or(self.worst_seen + 1);
            let aged_x = i64::from(x) - steps;
            aged_x as f64 * 65536.0 + f64::from(job.request.y.0)
        })
    }

    fn lane(&mut self, job: &Job, _: &State) -> Option<Lane> {
        lane_by_age(job.request.importance() as u64, job)
    }

    fn likeness(&mut self, job: &Job, _: &State) -> Option<Likeness> {
        Some(likeness_by_age(job.request.importance() as u64, job))
    }

    fn observe(&mut self, _: Event, job: &Job, _: &State) -> Result<()> {
        self.worst_seen = self.worst_seen.max(job.request.x.value().unwrap_or(0));
        Ok(())
    }

    fn save(&self) -> Result<Saved> {
        Saved::of(&self.worst_seen)
    }

    fn restore(&mut self, saved: &Saved, _: &[&Job], _: &State) -> Result<()> {
        saved.read().map(|worst_seen| self.worst_seen = worst_seen)
    }
}
