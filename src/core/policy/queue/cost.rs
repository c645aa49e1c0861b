//! A job's *cost* is the number that, together with its tokens, decides whether it can start. A
//! lower cost never makes a start harder, so the queue can skip a whole branch by looking at its
//! lowest tokens and costs.

use crate::core::engine::{Handle, State};
use crate::core::policy::durations::Durations;
use crate::core::policy::victims::claim_of;

#[derive(Debug, Clone, Copy)]
pub enum Cost {
    /// With backfilling, the cost is the job's expected duration.
    Duration {
        durations: Durations,
        is_guarding: bool,
    },
    /// Without backfilling, the cost is the X with which the job can make others yield.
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

    /// Whether costs depend on estimates from history, and so can change while a job waits.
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
