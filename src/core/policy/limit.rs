//! Limits on how many tokens a job may take, such as its AU's quota. A scheduler skips a job that
//! is over its limit, and makes no reservation for it.

use dyn_clone::DynClone;

use super::ranker::Event;
use crate::core::engine::{Job, Reason, State};
use crate::core::error::Result;
use crate::core::saved::Saved;
use crate::core::workload::Catalog;

pub trait Limit {
    /// The most tokens that the job could ever take. A job that needs more is rejected. This is
    /// called at submission, before any other method sees the job.
    fn widest(&mut self, job: &Job, state: &State) -> Result<u32>;

    /// A group number for the job. Jobs in the same group have the same headroom.
    fn group(&self, job: &Job) -> u32;

    /// The most tokens that the job may take now.
    fn headroom(&self, job: &Job, state: &State) -> u32;

    /// The name of what limits the job's headroom, worded to follow "over" in a message.
    fn name(&self, job: &Job) -> &'static str;

    fn observe(&mut self, event: Event, job: &Job, state: &State);

    /// Whether starting one job can give another more headroom. If so, a round must look at the
    /// queue again after each start.
    fn can_grow_within_round(&self) -> bool {
        false
    }

    /// Like [`Ranker::save`](super::Ranker::save), but only for state that cannot be rebuilt from
    /// the current jobs.
    fn save(&self) -> Result<Saved> {
        Ok(Saved::default())
    }

    /// Like [`Ranker::restore`](super::Ranker::restore).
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

/// A limit that borrows nothing, so that it can be cloned when the simulation forks.
pub trait OwnedLimit: Limit + DynClone + Send {}

impl<L: Limit + Clone + Send> OwnedLimit for L {}

dyn_clone::clone_trait_object!(OwnedLimit);

/// Holds each AU to its quota.
#[derive(Clone)]
pub struct QuotaLimit {
    /// The tokens in use by each AU. They are counted here because the engine's state does not
    /// change during a round.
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
