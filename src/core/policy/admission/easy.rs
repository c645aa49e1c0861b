//! `easy`: reserve for the first job that cannot start, and start later ones that do not delay it.

use super::Admission;
use super::round::Round;
use crate::core::engine::Reason;
use crate::core::policy::queue::Wanted;
use crate::core::workload::time::Millis;

pub fn admit(round: &mut Round) {
    let Some(blocked) = round.start_from_front(Admission::NO_DEPTH).filter(|_| round.free > 0) else { return };
    let (now, needed) = (round.now(), round.job(blocked).tokens());
    let (mut at, mut expected_free) = (now, round.free);
    round.settle_starts();
    for ((end, _), tokens) in round.expected_ends().into_iter().flat_map(|ends| ends.after(None)) {
        if expected_free >= needed && end > at {
            break;
        }
        (at, expected_free) = (end, expected_free + tokens);
    }
    round.hold_the_rest(Reason::Reservation { job: round.job(blocked).id, at });
    if round.is_overdue(blocked) {
        round.walk.start_guarding();
    }
    let (window, mut spare) = (at - now, expected_free.saturating_sub(needed));
    let harmless = |free: u32, spare: u32| Wanted {
        most_tokens: free,
        could_start: move |tokens: u32, duration: Millis| duration <= window || tokens <= spare,
        or_overdue: false,
    };
    round.walk.narrow(&harmless(round.free, spare));
    while round.free > 0
        && let Some(job) = round.next(&harmless(round.free, spare))
    {
        spare -= if round.walk.cost_of(job) > window { round.job(job).tokens() } else { 0 };
        round.try_start(job);
    }
}
