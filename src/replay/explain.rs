//! Why a job waited, and when it could have been expected to start.

use super::schedule::round_from;
use super::{Observer, Reason, Replay, RoundReport, Schedule, Slot};
use crate::error::Result;
use crate::estimate::{Classes, History};
use crate::policy::running::doubled_past;
use crate::workload::Workload;
use crate::workload::time::Millis;

const JOBS_NAMED: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub enum Phase {
    AwaitingRound,
    /// Yielded to that job, and waiting for the next round.
    Yielded(u32),
    PassedOver(PassedOver),
    Running,
}

/// One or more rounds in a row that did not start the job, for the same reason.
#[derive(Debug, Clone, PartialEq)]
pub struct PassedOver {
    /// With the most free tokens of any of the rounds.
    pub reason: Reason,
    pub rounds: usize,
    /// The job's rank from 1, in the first and in the last of the rounds.
    pub ranks: (usize, usize),
    /// In the first of the rounds: the queue's length, and the jobs at its front.
    pub queue_length: usize,
    pub ahead: Vec<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Stretch {
    pub from: Millis,
    pub until: Millis,
    pub phase: Phase,
}

/// When each stretch of like rounds began.
type Notes = Vec<(Millis, PassedOver)>;

struct Watcher<'s> {
    schedule: &'s Schedule,
    /// Each watched job with its submission, and what the rounds did with it.
    jobs: Vec<(usize, Millis, Notes)>,
    /// Ranking a long queue in every round would be quadratic; past this many jobs ranked, rounds are sampled.
    allowance: u64,
    ranked: u64,
    rounds: u64,
}

impl Observer for Watcher<'_> {
    fn wants(&mut self, now: Millis, queue_length: usize) -> bool {
        let waits = |&(job, submit, _): &(usize, Millis, _)| {
            (submit..self.schedule.slots[job].first_start).contains(&now)
                || self.schedule.pauses_of(job).iter().any(|pause| (pause.from..pause.until).contains(&now))
        };
        self.rounds += 1;
        let wants =
            self.rounds.is_multiple_of(1 << (self.ranked / self.allowance).min(20)) && self.jobs.iter().any(waits);
        self.ranked += if wants { queue_length as u64 } else { 0 };
        wants
    }

    fn round(&mut self, report: &RoundReport) {
        for (job, _, notes) in &mut self.jobs {
            let Some(place) = report.ranking.iter().position(|(_, waiting)| waiting.index as usize == *job) else {
                continue;
            };
            let Some(reason) = report.reason(place) else { continue };
            let now = report.cluster.now;
            let yielded_since =
                |since: Millis| self.schedule.pauses_of(*job).iter().any(|pause| (since..now).contains(&pause.from));
            match notes
                .last_mut()
                .filter(|(since, _)| !yielded_since(*since))
                .and_then(|(_, last)| Some((merged(last.reason, reason)?, last)))
            {
                Some((reason, last)) => (last.reason, last.rounds, last.ranks.1) = (reason, last.rounds + 1, place + 1),
                None => {
                    let ahead = report.ranking[..place.min(JOBS_NAMED)].iter().map(|(_, job)| job.index).collect();
                    notes.push((
                        now,
                        PassedOver {
                            reason,
                            rounds: 1,
                            ranks: (place + 1, place + 1),
                            queue_length: report.ranking.len(),
                            ahead,
                        },
                    ));
                }
            }
        }
    }
}

/// The reason that stands for both, if they are the same but for their numbers.
fn merged(earlier: Reason, later: Reason) -> Option<Reason> {
    match (earlier, later) {
        (Reason::TooFewTokens { free }, Reason::TooFewTokens { free: later }) => {
            Some(Reason::TooFewTokens { free: free.max(later) })
        }
        (Reason::Reservation { job, .. }, Reason::Reservation { job: later, .. }) if job == later => Some(earlier),
        _ => (earlier == later).then_some(earlier),
    }
}

/// Each job's life from submission to finish. `schedule` is the result of this same replay.
pub fn timelines(replay: &Replay, schedule: &Schedule, jobs: &[usize], allowance: u64) -> Result<Vec<Vec<Stretch>>> {
    let watched = jobs.iter().map(|&job| (job, replay.workload.requests[job].submit, Vec::new())).collect();
    let mut watcher = Watcher { schedule, jobs: watched, allowance, ranked: 0, rounds: 0 };
    replay.watched_by(Some(&mut watcher))?;
    let timeline = |(job, submit, notes): (usize, Millis, Notes)| {
        let slot = &schedule.slots[job];
        if !slot.ran() {
            return Vec::new();
        }
        let mut changes = vec![(submit, Phase::AwaitingRound)];
        changes.extend(notes.into_iter().map(|(time, passed)| (time, Phase::PassedOver(passed))));
        changes.push((slot.first_start, Phase::Running));
        changes.extend(
            schedule
                .pauses_of(job)
                .iter()
                .flat_map(|pause| [(pause.from, Phase::Yielded(pause.claimant)), (pause.until, Phase::Running)]),
        );
        changes.sort_by_key(|&(time, _)| time);
        let ends: Vec<Millis> = changes.iter().skip(1).map(|&(time, _)| time).chain([slot.finish]).collect();
        changes
            .into_iter()
            .zip(ends)
            .filter(|((from, _), until)| from < until)
            .map(|((from, phase), until)| Stretch { from, until, phase })
            .collect()
    };
    Ok(watcher.jobs.into_iter().map(timeline).collect())
}

/// A start foretold from what was known at one time, and what then made the difference.
#[derive(Debug, Clone)]
pub struct Forecast {
    /// `None` if the policy would never start the job.
    pub start: Option<Millis>,
    /// The start had every run time been known, but still no later arrival.
    pub with_true_run_times: Option<Millis>,
    /// Jobs that arrived later, yet started first.
    pub overtaken_by: Vec<usize>,
    /// Jobs that ran before this one started, and for less or more time than expected; the largest in token-time first.
    pub ended_early: Vec<usize>,
    pub ended_late: Vec<usize>,
}

/// Replays only the jobs submitted by `time`, with expected run times for those unfinished then.
/// No decision before `time` depends on what is changed, so the past repeats itself exactly.
pub fn forecast(replay: &Replay, schedule: &Schedule, job: usize, time: Millis) -> Result<Forecast> {
    let workload = replay.workload;
    let known = workload.requests.partition_point(|request| request.submit <= time);
    let estimates = estimates_at(replay, schedule, known, time);
    let expected: Vec<Millis> = (0..known)
        .map(|other| match schedule.slots[other] {
            slot if slot.ran() && slot.finish <= time => workload.runtimes[other],
            _ => doubled_past(estimates[other], progress(schedule, other, time)).min(workload.requests[other].limit),
        })
        .collect();
    let start_with = |runtimes| {
        let workload = Workload { requests: &workload.requests[..known], runtimes, recorded_waits: &[], ..workload };
        Replay { workload, classes: None, ..*replay }
            .run()
            .map(|schedule| Some(schedule.slots[job]).filter(Slot::ran).map(|slot| slot.first_start))
    };
    let start = start_with(&expected)?;
    let actual = schedule.slots[job].first_start;
    let horizon = round_from(actual.max(start.unwrap_or(actual)), workload.origin(), schedule.round);
    let in_the_way = |other: &usize| {
        *other != job
            && schedule.slots[*other].ran()
            && schedule.slots[*other].first_start < horizon
            && schedule.slots[*other].finish > time
    };
    let surprise =
        |other: usize| (workload.run_time(other) - expected[other]) as f64 * f64::from(workload.requests[other].tokens);
    let mut surprising: Vec<usize> =
        (0..known).filter(in_the_way).filter(|&other| actual > time && surprise(other) != 0.0).collect();
    surprising.sort_by(|&a, &b| surprise(b).abs().total_cmp(&surprise(a).abs()));
    let (ended_late, ended_early) = surprising.into_iter().partition(|&other| surprise(other) > 0.0);
    let overtaken_by = (known..workload.requests.len())
        .filter(|&other| schedule.slots[other].ran() && schedule.slots[other].first_start < actual)
        .collect();
    Ok(Forecast {
        start,
        with_true_run_times: start_with(&workload.runtimes[..known])?,
        overtaken_by,
        ended_early,
        ended_late,
    })
}

/// How long a job had run by `time`.
fn progress(schedule: &Schedule, job: usize, time: Millis) -> Millis {
    let paused: Millis = schedule.pauses_of(job).iter().map(|pause| pause.until.min(time) - pause.from.min(time)).sum();
    if schedule.slots[job].ran() { (time - schedule.slots[job].first_start).max(0) - paused } else { 0 }
}

/// The estimates of the first `known` jobs, as the policy had them at `time`.
fn estimates_at(replay: &Replay, schedule: &Schedule, known: usize, time: Millis) -> Vec<Millis> {
    let (workload, requests) = (&replay.workload, &replay.workload.requests[..known]);
    let Some(memory) = &replay.policy.history else {
        return requests.iter().map(|request| request.declared_estimate()).collect();
    };
    let classes = Classes::new(workload.catalog, requests);
    let mut finished: Vec<usize> =
        (0..known).filter(|&job| schedule.slots[job].ran() && schedule.slots[job].finish <= time).collect();
    finished.sort_by_key(|&job| schedule.slots[job].finish);
    let mut history = History::new(&classes, memory);
    history.learn_from(workload, finished);
    (0..known).map(|job| history.estimate_afresh(job, &requests[job])).collect()
}
