//! `first-fit`: start whatever fits, or can make room for itself.

use super::round::Round;
use crate::core::engine::Reason;

/// Says whether it started a job, or held tokens for one.
pub fn admit(round: &mut Round) -> bool {
    let mut has_acted = false;
    while let Some(job) = round.next_with_a_claim() {
        has_acted = true;
        if !round.try_start(job) {
            // Only an overdue job gets this far without a way to start. Rank alone would not help
            // it.
            round.hold_the_rest(Reason::Guarded {
                job: round.job(job).id,
            });
            break;
        }
    }
    has_acted
}
