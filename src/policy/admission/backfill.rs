//! `strict`, and the two kinds of backfilling that build on it.

use super::{Hold, Round};
use crate::state::Waiting;
use crate::workload::time::Millis;

/// Starts jobs from the front, and returns the first that does not fit.
fn start_from_front<'t>(round: &mut Round<'_, 't>) -> Option<Waiting<'t>> {
    loop {
        match round.walk.next(|_, _| true)? {
            job if job.tokens <= round.free => round.start(job),
            blocked => return Some(blocked),
        }
    }
}

pub fn strict(round: &mut Round) {
    if let Some(blocked) = start_from_front(round) {
        round.decisions.holds.push(Hold { job: blocked.index, at: None, spare: 0 });
    }
}

/// How long a job is taken to run. Next to an overdue job, a hopeful estimate from history does not count.
fn duration(job: &Waiting, is_guarding: bool) -> Millis {
    if is_guarding { job.reserve.max(job.request.declared_estimate()) } else { job.reserve }
}

pub fn easy(round: &mut Round) {
    let Some(blocked) = start_from_front(round).filter(|_| round.free > 0) else { return };
    round.running.extend_overruns(round.now());
    let (mut at, mut expected_free) = (round.now(), round.free);
    for (end, tokens) in round.running.expected_ends() {
        if expected_free >= blocked.tokens && end > at {
            break;
        }
        (at, expected_free) = (end, expected_free + tokens);
    }
    let (window, mut spare) = (at - round.now(), expected_free.saturating_sub(blocked.tokens));
    round.decisions.holds.push(Hold { job: blocked.index, at: Some(at), spare: 0 });
    let is_guarding = round.walk.overdue.includes(&blocked);
    let fits = |free: u32, spare: u32| {
        move |tokens: u32, duration: Millis| tokens <= free && (duration <= window || tokens <= spare)
    };
    round.walk.narrow(fits(round.free, spare));
    while round.free > 0
        && let Some(job) = round.walk.next(fits(round.free, spare))
    {
        let duration = duration(&job, is_guarding);
        if fits(round.free, spare)(job.tokens, duration) {
            spare -= if duration > window { job.tokens } else { 0 };
            round.start(job);
        }
    }
}

/// Planning only ever takes tokens away, so a job that cannot start beside the plan so far cannot
/// start at all. Its reservation is therefore put off until a later job has to be checked against it.
pub fn conservative(round: &mut Round, depth: usize) {
    let (mut profile, mut unplanned) =
        (std::mem::take(&mut round.decisions.profile), std::mem::take(&mut round.decisions.unplanned));
    round.running.extend_overruns(round.now());
    profile.reset(round.now(), round.free, round.running.expected_ends());
    unplanned.clear();
    let mut is_guarding = false;
    for _ in 0..depth {
        let Some(job) = round.walk.next(|_, _| true).filter(|_| round.free > 0) else { break };
        let duration = duration(&job, is_guarding);
        let mut planned = 0;
        while planned < unplanned.len() && profile.fits_now(job.tokens, duration) {
            let (earlier, tokens, duration) = unplanned[planned];
            let (at, spare) = profile.reserve_earliest(tokens, duration);
            round.decisions.holds.push(Hold { job: earlier, at: Some(at), spare });
            planned += 1;
        }
        unplanned.drain(..planned);
        if profile.fits_now(job.tokens, duration) {
            profile.reserve_earliest(job.tokens, duration);
            round.start(job);
        } else {
            is_guarding |= round.walk.overdue.includes(&job);
            unplanned.push((job.index, job.tokens, duration));
        }
    }
    (round.decisions.profile, round.decisions.unplanned) = (profile, unplanned);
}
