//! Limits on what a job may take. A job over its limit is passed over, and gets no reservation.

use dyn_clone::DynClone;

use super::ranker::Event;
use crate::core::engine::{Job, Reason, State};
use crate::core::error::Result;
use crate::core::saved::Saved;
use crate::core::workload::Catalog;

pub trait Limit {
    /// The most tokens that the job could ever take; a wider one is rejected. It is asked first, on
    /// submission.
    fn widest(&mut self, job: &Job, state: &State) -> Result<u32>;

    /// Jobs with the same number have the same headroom.
    fn group(&self, job: &Job) -> u32;

    /// The most tokens that the job may take now.
    fn headroom(&self, job: &Job, state: &State) -> u32;

    /// What limits the job's headroom, to complete "over ...".
    fn name(&self, job: &Job) -> &'static str;

    fn observe(&mut self, event: Event, job: &Job, state: &State);

    /// Whether a start can give another job more headroom, so that the round must look again after
    /// each.
    fn can_grow_within_round(&self) -> bool {
        false
    }

    /// As [`Ranker::save`](super::Ranker::save), but for what does not follow from the present
    /// jobs.
    fn save(&self) -> Result<Saved> {
        Ok(Saved::default())
    }

    /// As [`Ranker::restore`](super::Ranker::restore).
    fn restore(&mut self, _saved: &Saved, jobs: &[&Job], state: &State) -> Result<()> {
        for job in jobs {
            Event::leading_to(job).for_each(|event| self.observe(event, job, state));
        }
        Ok(())
    }

    fn check(&self, job: &Job, state: &State) -> Result<(), Reason> {
        if job.tokens() <= self.headroom(job, state) {
            Ok(())
        } else {
            Err(Reason::Ineligible(self.name(job)))
        }
    }
}

/// A limit that borrows nothing, so that it forks with its engine.
pub trait OwnedLimit: Limit + DynClone + Send {}

impl<L: Limit + Clone + Send> OwnedLimit for L {}

dyn_clone::clone_trait_object!(OwnedLimit);

/// Holds each AU to its quota.
#[derive(Clone)]
pub struct QuotaLimit {
    /// Counted here, since the state does not change during a round.
    used: Vec<u32>,
}

impl QuotaLimit {
    pub fn new(catalog: &Catalog) -> Self {
        Self {
            used: vec![0; catalog.aus.len()],
        }
    }
}

impl Limit for QuotaLimit {
    fn widest(&mut self, job: &Job, state: &State) -> Result<u32> {
        // A service only learns of an AU from its first job.
        self.used.resize(state.cluster.catalog.aus.len(), 0);
        Ok(state.cluster.catalog.quota(job.request.au))
    }

    fn group(&self, job: &Job) -> u32 {
        job.request.au
    }

    fn headroom(&self, job: &Job, state: &State) -> u32 {
        let (catalog, au) = (&state.cluster.catalog, job.request.au);
        if catalog.aus.has_quotas() {
            catalog.quota(au).saturating_sub(self.used[au as usize])
        } else {
            u32::MAX
        }
    }

    fn name(&self, _: &Job) -> &'static str {
        "its AU's quota"
    }

    fn observe(&mut self, event: Event, job: &Job, state: &State) {
        for au in state.cluster.catalog.aus.lineage(job.request.au) {
            self.used[au as usize] =
                self.used[au as usize].saturating_add_signed(event.tokens_taken(job));
        }
    }
}
