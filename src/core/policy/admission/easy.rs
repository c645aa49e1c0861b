//! The `easy` admission rule, which is EASY backfilling. The first job that cannot start gets a
//! reservation, and later jobs start if they do not delay it.

use super::Admission;
use super::round::Round;
use crate::core::engine::Reason;
use crate::core::policy::queue::Wanted;
use crate::core::workload::time::Millis;

pub fn admit(round: &mut Round) {
    let Some(blocked) = round
        .start_from_front(Admission::NO_DEPTH)
        .filter(|_| round.free > 0)
    else {
        return;
    };
    let (now, (at, mut spare)) = (round.now(), round.reservation(blocked));
    round.hold_the_rest(Reason::Reservation {
        job: round.job(blocked).id,
        at,
    });
    if round.is_overdue(blocked) {
        round.walk.start_guarding();
    }
    let window = at - now;
    let harmless = |free: u32, spare: u32| Wanted {
        most_tokens: free,
        could_start: move |tokens: u32, duration: Millis| duration <= window || tokens <= spare,
        or_overdue: false,
    };
    round.walk.narrow(&harmless(round.free, spare));
    while round.free > 0
        && let Some(job) = round.next(&harmless(round.free, spare))
    {
        spare -= if round.walk.cost_of(job) > window {
            round.job(job).tokens()
        } else {
            0
        };
        round.try_start(job);
    }
}
