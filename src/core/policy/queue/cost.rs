//! The second thing, after its tokens, on which a job's start depends.

use crate::core::engine::{Handle, State};
use crate::core::policy::durations::Durations;
use crate::core::policy::victims::claim_of;

#[derive(Debug, Clone, Copy)]
pub enum Cost {
    /// Under backfilling, how long it is expected to run.
    Duration {
        durations: Durations,
        is_guarding: bool,
    },
    /// Otherwise, the X with which it can make others yield.
    Claim,
}

impl Cost {
    #[inline]
    pub fn of(self, job: Handle, state: &State) -> i64 {
        match self {
            Self::Duration {
                durations,
                is_guarding,
            } if self.follows_history() => durations.waiting(state.job(job), is_guarding),
            Self::Duration { durations, .. } => durations.waiting(state.unestimated(job), false),
            Self::Claim => claim_of(state.unestimated(job)),
        }
    }

    /// Whether a job's cost changes while it waits.
    #[inline]
    pub fn follows_history(self) -> bool {
        matches!(
            self,
            Self::Duration {
                durations: Durations(Some(_)),
                ..
            }
        )
    }
}
