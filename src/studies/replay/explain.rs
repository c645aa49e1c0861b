//! Explains why a job waited. It repeats a replay, notes the reason that each round gives for not
//! starting the job, and builds a timeline from those notes. `ares explain` and the reports on long
//! waits use it.

use super::forecast::{Forecast, forecast};
use crate::core::engine::{JobId, Ranked, Reason, Sink, State};
use crate::core::error::{Error, Result};
use crate::core::replay::reason_check::Sampling;
use crate::core::replay::{Replay, Schedule};
use crate::core::workload::time::Millis;

/// How many of the jobs at the front of the queue an explanation names.
const JOBS_NAMED: usize = 3;

/// What a job is doing during one stretch of its timeline.
#[derive(Debug, Clone, PartialEq)]
pub enum Phase {
    AwaitingRound,
    /// The job has yielded to the job with this id, and waits for the next round.
    Yielded(JobId),
    PassedOver(PassedOver),
    /// The job holds its tokens again, but is still paying the time cost of its yields.
    Restarting,
    Running,
}

/// One or more rounds in a row that did not start the job, for the same reason.
#[derive(Debug, Clone, PartialEq)]
pub struct PassedOver {
    /// If the reason counts free tokens, it has the highest count of any of the rounds.
    pub reason: Reason,
    pub rounds: usize,
    /// The job's rank, counted from 1, in the first and in the last of the rounds.
    pub ranks: (usize, usize),
    /// The length of the queue in the first of the rounds.
    pub queue_length: usize,
    /// The first few jobs that ranked ahead of this job in that round.
    pub ahead: Vec<JobId>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Stretch {
    pub from: Millis,
    pub until: Millis,
    pub phase: Phase,
}

/// Each series of rounds that gave the same reason, with the time of its first round.
type Notes = Vec<(Millis, PassedOver)>;

struct Watcher<'s> {
    schedule: &'s Schedule,
    /// The index and the arrival time of each watched job, and the notes on it so far.
    jobs: Vec<(usize, Millis, Notes)>,
    sampling: Sampling,
}

impl Sink for Watcher<'_> {
    fn wants_reasons(&mut self, now: Millis, queue_length: usize) -> bool {
        let waits = |&(job, submit, _): &(usize, Millis, _)| {
            (submit..self.schedule.jobs[job].first_start).contains(&now)
                || self
                    .schedule
                    .pauses_of(job)
                    .iter()
                    .any(|pause| (pause.from..pause.until).contains(&now))
        };
        self.sampling
            .takes(queue_length, || self.jobs.iter().any(waits))
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let (now, id) = (state.now(), |ranked: &Ranked| {
            state.unestimated(ranked.handle).id
        });
        for (job, _, notes) in &mut self.jobs {
            let Some(place) = queue.iter().position(|ranked| id(ranked).index() == *job) else {
                continue;
            };
            let Some(reason) = queue[place].reason else {
                continue;
            };
            let yielded_since = |since: Millis| {
                self.schedule
                    .pauses_of(*job)
                    .iter()
                    .any(|pause| (since..now).contains(&pause.from))
            };
            // A yield ends a series of rounds, even if the reason stays the same.
            let continued = notes
                .last_mut()
                .filter(|(since, _)| !yielded_since(*since))
                .and_then(|(_, last)| Some((merged(last.reason, reason)?, last)));
            match continued {
                Some((reason, last)) => {
                    (last.reason, last.rounds, last.ranks.1) = (reason, last.rounds + 1, place + 1)
                }
                None => {
                    let ahead = queue[..place.min(JOBS_NAMED)].iter().map(id).collect();
                    notes.push((
                        now,
                        PassedOver {
                            reason,
                            rounds: 1,
                            ranks: (place + 1, place + 1),
                            queue_length: queue.len(),
                            ahead,
                        },
                    ));
                }
            }
        }
    }
}

/// Combines two reasons that differ at most in their numbers. Returns `None` for different reasons.
fn merged(earlier: Reason, later: Reason) -> Option<Reason> {
    match (earlier, later) {
        (Reason::TooFewTokens { free }, Reason::TooFewTokens { free: later }) => {
            Some(Reason::TooFewTokens {
                free: free.max(later),
            })
        }
        (Reason::Reservation { job, .. }, Reason::Reservation { job: later, .. })
            if job == later =>
        {
            Some(earlier)
        }
        _ => (earlier == later).then_some(earlier),
    }
}

/// Returns each job's timeline from submission to finish. `schedule` must be the result of the same
/// replay. The `allowance` limits the work of looking at long queues, and counts ranked jobs.
pub fn timelines(
    replay: &Replay,
    schedule: &Schedule,
    jobs: &[usize],
    allowance: u64,
) -> Result<Vec<Vec<Stretch>>> {
    let watched = jobs
        .iter()
        .map(|&job| (job, schedule.arrival(&replay.workload, job), Vec::new()))
        .collect();
    let mut watcher = Watcher {
        schedule,
        jobs: watched,
        sampling: Sampling::new(allowance),
    };
    replay.watch(&mut watcher)?;
    let timeline = |(job, submit, notes): (usize, Millis, Notes)| {
        let record = &schedule.jobs[job];
        if !record.ran() {
            return Vec::new();
        }
        let mut changes = vec![(submit, Phase::AwaitingRound)];
        changes.extend(
            notes
                .into_iter()
                .map(|(time, passed)| (time, Phase::PassedOver(passed))),
        );
        changes.push((record.first_start, Phase::Running));
        let (pauses, mut owed) = (schedule.pauses_of(job), 0);
        let stops = pauses
            .iter()
            .skip(1)
            .map(|next| next.from)
            .chain([record.finish]);
        for (pause, stop) in pauses.iter().zip(stops) {
            owed += schedule.yield_cost;
            let paid = owed.min(stop - pause.until);
            owed -= paid;
            changes.extend([
                (pause.from, Phase::Yielded(pause.claimant)),
                (pause.until, Phase::Restarting),
                (pause.until + paid, Phase::Running),
            ]);
        }
        changes.sort_by_key(|&(time, _)| time);
        let ends: Vec<Millis> = changes
            .iter()
            .skip(1)
            .map(|&(time, _)| time)
            .chain([record.finish])
            .collect();
        changes
            .into_iter()
            .zip(ends)
            .filter(|((from, _), until)| from < until)
            .map(|((from, phase), until)| Stretch { from, until, phase })
            .collect()
    };
    Ok(watcher.jobs.into_iter().map(timeline).collect())
}

/// The explanation of one job's wait under one policy.
pub struct Explanation {
    pub schedule: Schedule,
    /// Empty for a job that is rejected.
    pub stretches: Vec<Stretch>,
    pub forecast: Option<Forecast>,
}

/// Explains why the job waited. If `at` is given, it also forecasts the job's start from what was
/// known at that time.
pub fn explain(replay: &Replay, job: usize, at: Option<Millis>) -> Result<Explanation> {
    const JOBS_RANKED: u64 = 200_000_000;
    if replay.policy.is_recorded() {
        return Err(Error::Usage(
            "a trace does not record why jobs waited; explain needs a policy that is replayed"
                .into(),
        ));
    }
    let schedule = replay.run()?;
    let stretches = timelines(replay, &schedule, &[job], JOBS_RANKED)?.concat();
    let forecast = at
        .filter(|_| schedule.jobs[job].ran())
        .map(|at| forecast(replay, &schedule, job, at))
        .transpose()?;
    Ok(Explanation {
        schedule,
        stretches,
        forecast,
    })
}
