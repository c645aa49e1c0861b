//! The `hold` admission rule, which follows RLScheduler's simulator. Once a job is chosen, it stays
//! at the head of the queue until it starts, however the ranking changes.

use serde::{Deserialize, Serialize};

use super::Admission;
use super::round::Round;
use crate::core::engine::{JobId, Reason};
use crate::core::policy::queue::Wanted;
use crate::core::workload::time::Millis;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Head {
    pub job: JobId,
    /// With backfilling, the time of the job's reservation. It is computed once and never revised.
    reserved: Option<Millis>,
}

pub fn admit(round: &mut Round, head: &mut Option<Head>, backfills: bool) {
    let before = head.take();
    let Some(blocked) = round.start_from_front(Admission::NO_DEPTH) else {
        return;
    };
    round.walk.loosen(blocked);
    let (now, job) = (round.now(), round.job(blocked).id);
    let kept = before
        .filter(|before| before.job == job)
        .and_then(|before| before.reserved);
    let reserved = kept.or_else(|| backfills.then(|| round.reservation(blocked).0));
    *head = Some(Head { job, reserved });
    let Some(at) = reserved.filter(|&at| at > now) else {
        return round.hold_the_rest(Reason::Behind { job });
    };
    round.hold_the_rest(Reason::Reservation { job, at });
    round.walk.go_by_submission();
    let ends_before = |_, duration: Millis| duration < at - now;
    while round.free > 0
        && let Some(job) = round.next(&Wanted {
            most_tokens: round.free,
            could_start: ends_before,
            or_overdue: false,
        })
    {
        round.try_start(job);
    }
}
