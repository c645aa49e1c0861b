//! The `first-fit` admission rule. It starts every job that fits, or that can make room by making
//! other jobs yield.

use super::round::Round;
use crate::core::engine::Reason;

/// Returns whether the rule started a job or held tokens for one.
pub fn admit(round: &mut Round) -> bool {
    let mut has_acted = false;
    while let Some(job) = round.next_with_a_claim() {
        has_acted = true;
        if !round.try_start(job) {
            // The walk only returns a job that cannot start if that job is overdue. Ranking it
            // first is not enough, so the remaining tokens are held for it.
            round.hold_the_rest(Reason::Guarded {
                job: round.job(job).id,
            });
            break;
        }
    }
    has_acted
}
