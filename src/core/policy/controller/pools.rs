//! The backfill plan of a site whose nodes are pools. As on a plain pool, a reservation here holds
//! only the tokens that its job needs. A reservation on real nodes holds whole nodes.

use crate::core::engine::{Handle, Job, State};
use crate::core::policy::admission::Profile;
use crate::core::policy::durations::Durations;
use crate::core::policy::expected_ends::ExpectedEnds;
use crate::core::workload::time::Millis;

#[derive(Clone)]
pub struct PoolPlan {
    durations: Durations,
    ends: ExpectedEnds,
    profile: Profile,
    /// Set from the first reservation of a pass until its end.
    is_laid_out: bool,
    /// The jobs that have started since the profile was laid out. The profile already has their
    /// ends, so they are only added to `ends` after the pass.
    started: Vec<Handle>,
}

impl PoolPlan {
    pub fn new(durations: Durations) -> Self {
        Self {
            durations,
            ends: ExpectedEnds::new(durations),
            profile: Profile::default(),
            is_laid_out: false,
            started: Vec::new(),
        }
    }

    /// `is_guarding` says that the plan holds a reservation for an overdue job.
    pub fn add_running(&mut self, handle: Handle, job: &Job, since: Millis, is_guarding: bool) {
        if self.is_laid_out {
            self.profile
                .reserve_now(job.tokens(), self.durations.waiting(job, is_guarding));
            self.started.push(handle);
        } else {
            self.ends.insert(handle, job, since);
        }
    }

    pub fn remove_running(&mut self, handle: Handle) {
        self.ends.remove(handle);
    }

    /// Whether a job that starts now would delay no reservation.
    #[inline]
    pub fn lets_start(&self, tokens: u32, length: Millis) -> bool {
        !self.is_laid_out || self.profile.fits_now(tokens, length)
    }

    /// Reserves the earliest period that has room for a job. `free` is the number of tokens that
    /// are free now.
    pub fn reserve(&mut self, tokens: u32, length: Millis, free: u32, state: &State) {
        if !std::mem::replace(&mut self.is_laid_out, true) {
            self.ends.extend_overruns(state);
            self.profile.reset(state.now(), free, std::iter::empty());
        }
        self.profile.reserve_earliest(tokens, length, &self.ends);
    }

    pub fn end_pass(&mut self, state: &State) {
        self.is_laid_out = false;
        for handle in self.started.drain(..) {
            self.ends.insert(handle, state.job(handle), state.now());
        }
    }
}
