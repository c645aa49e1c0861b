//! The `conservative` admission rule. Each job in turn gets the earliest time that the jobs ahead
//! of it leave free, so a job only starts if it delays none of them.

use std::collections::VecDeque;

use super::profile::Profile;
use super::round::Round;
use crate::core::engine::{Handle, JobId, Reason};
use crate::core::policy::queue::Wanted;
use crate::core::workload::time::Millis;

/// A queue shorter than this is walked to its end, which is quicker than searching it.
const FEWEST_TO_SEARCH: usize = 16;

#[derive(Debug, Clone, Copy)]
struct Reservation {
    job: JobId,
    at: Millis,
    /// The tokens that the plan left free at that time.
    spare: u32,
}

/// The plan of one round. It is kept between rounds only to reuse its memory.
#[derive(Clone, Default)]
pub struct Buffers {
    profile: Profile,
    /// Jobs that cannot start, and have no reservation yet, with their tokens and durations.
    unplanned: VecDeque<(JobId, u32, Millis)>,
    reservations: Vec<Reservation>,
}

pub fn admit(round: &mut Round, depth: usize, plan: &mut Buffers) {
    round.hold_the_rest(Reason::BeyondDepth);
    let Some(blocked) = round.start_from_front(depth).filter(|_| round.free > 0) else {
        return;
    };
    let now = round.now();
    let started = round.started().map(|job| {
        (
            now.saturating_add(round.walk.cost_of(job)),
            round.job(job).tokens(),
        )
    });
    plan.profile.reset(now, round.free, started);
    plan.unplanned.clear();
    plan.reservations.clear();
    plan.postpone(blocked, round);

    // Reservations only take tokens away, so a job that does not fit beside the plan so far cannot
    // start in this round. This allows two shortcuts. Normally, reservations are postponed until a
    // later job has to be checked against them. If a long queue lies wholly within the depth, the
    // queue is searched instead, and the round ends as soon as no job in it could start.
    let mut turns_left = depth - round.started().count() - 1;
    let searches =
        (FEWEST_TO_SEARCH..=turns_left).contains(&round.walk.jobs_left()) && !round.is_watched();
    let mut candidate = None;
    while turns_left > 0 {
        if searches {
            while plan.reserve_next(round) {}
            let could_start = |tokens, duration| plan.profile.fits_now(tokens, duration);
            candidate = candidate
                .filter(|&(tokens, duration)| could_start(tokens, duration))
                .or_else(|| {
                    round.walk.any(&Wanted {
                        most_tokens: round.free,
                        could_start,
                        or_overdue: false,
                    })
                });
        }
        if round.free == 0 || (searches && candidate.is_none()) {
            break;
        }
        if !searches && !round.is_watched() {
            turns_left -= round.walk.pass(turns_left - 1, |job, tokens, duration| {
                let waits = !plan.profile.fits_now(tokens, duration);
                if waits {
                    plan.unplanned.push_back((job, tokens, duration));
                }
                waits
            });
        }
        let Some(job) = round.next_of_any_size() else {
            break;
        };
        turns_left -= 1;
        let (tokens, duration) = (round.job(job).tokens(), round.walk.cost_of(job));
        while plan.profile.fits_now(tokens, duration) && plan.reserve_next(round) {}
        if plan.profile.fits_now(tokens, duration) {
            plan.profile.reserve_now(tokens, duration);
            round.try_start(job);
            candidate = None;
        } else {
            if round.is_watched() {
                round.refuse(job, plan.obstacle(tokens, now.saturating_add(duration)));
            }
            if plan.postpone(job, round) {
                candidate = None;
            }
        }
    }
}

impl Buffers {
    /// Queues the job for a later reservation. Returns true if it is the first overdue job, after
    /// which the other jobs are assumed to run for at least their declared estimates.
    fn postpone(&mut self, job: Handle, round: &mut Round) -> bool {
        self.unplanned.push_back((
            round.job(job).id,
            round.job(job).tokens(),
            round.walk.cost_of(job),
        ));
        round.is_overdue(job) && round.walk.start_guarding()
    }

    /// Makes a reservation for the first postponed job. Returns false if there is no such job.
    fn reserve_next(&mut self, round: &mut Round) -> bool {
        let Some(((job, tokens, duration), ends)) =
            self.unplanned.pop_front().zip(round.expected_ends())
        else {
            return false;
        };
        let (at, spare) = self.profile.reserve_earliest(tokens, duration, ends);
        self.reservations.push(Reservation { job, at, spare });
        true
    }

    /// The reservation to report as the reason for a wait. It is the first one before `end` that
    /// leaves too few tokens, or failing that the earliest of all.
    fn obstacle(&self, tokens: u32, end: Millis) -> Option<Reason> {
        let first = self
            .reservations
            .iter()
            .min_by_key(|held| (held.at >= end, held.spare >= tokens, held.at))?;
        Some(Reason::Reservation {
            job: first.job,
            at: first.at,
        })
    }
}
