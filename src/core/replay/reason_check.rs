//! An independent check of the reasons that a pool's replay gives for its waits. It compares each
//! reason with the finished schedule, and shares no logic with the admission rules.

use rustc_hash::FxHashMap;

use super::run::Replay;
use super::schedule::Schedule;
use crate::core::engine::{JobId, Ranked, Reason, Sink, State};
use crate::core::error::Result;
use crate::core::policy::{Admission, Limits};
use crate::core::workload::time::Millis;

/// Chooses which rounds to inspect, since ranking a long queue in every round would take quadratic
/// time. The share of inspected rounds is halved each time that another `allowance` jobs have been
/// ranked.
pub struct Sampling {
    allowance: u64,
    ranked: u64,
    rounds: u64,
}

impl Sampling {
    pub fn new(allowance: u64) -> Self {
        Self {
            allowance,
            ranked: 0,
            rounds: 0,
        }
    }

    /// Whether to inspect this round. `is_of_interest` is only called for a round that falls in the
    /// sample.
    pub fn takes(&mut self, queue_length: usize, is_of_interest: impl FnOnce() -> bool) -> bool {
        self.rounds += 1;
        let takes = self
            .rounds
            .is_multiple_of(1 << (self.ranked / self.allowance).min(20))
            && is_of_interest();
        self.ranked += if takes { queue_length as u64 } else { 0 };
        takes
    }
}

/// A list of changes with their times. After `accumulate`, it gives the sum of the changes up to
/// any time.
#[derive(Default)]
struct Steps(Vec<(Millis, i64)>);

impl Steps {
    fn accumulate(&mut self) {
        self.0.sort_unstable();
        (1..self.0.len()).for_each(|at| self.0[at].1 += self.0[at - 1].1);
    }

    fn until(&self, time: Millis) -> i64 {
        self.0[..self.0.partition_point(|&(at, _)| at <= time)]
            .last()
            .map_or(0, |&(_, sum)| sum)
    }

    fn at(&self, time: Millis) -> i64 {
        self.until(time) - self.until(time - 1)
    }
}

pub struct ReasonCheck<'c> {
    replay: &'c Replay<'c>,
    schedule: &'c Schedule,
    used: Steps,
    started: Steps,
    yielded: Steps,
    /// The number of waiting jobs, counting only those that eventually run.
    waiting: Steps,
    /// If the policy enforces quotas, the tokens in use by each AU and its descendants.
    used_by_au: FxHashMap<u32, Steps>,
    sampling: Sampling,
    fault: Option<String>,
}

/// Runs the replay again to collect its reasons, and returns the first reason that the schedule
/// contradicts.
pub fn check_reasons(replay: &Replay, schedule: &Schedule) -> Result<Option<String>> {
    let mut check = ReasonCheck::new(replay, schedule);
    replay.watch(&mut check)?;
    Ok(check.fault)
}

impl<'c> ReasonCheck<'c> {
    const JOBS_RANKED: u64 = 2_000_000;

    pub fn new(replay: &'c Replay, schedule: &'c Schedule) -> Self {
        let [mut used, mut started, mut yielded, mut waiting] =
            std::array::from_fn(|_| Steps::default());
        let mut used_by_au: FxHashMap<u32, Steps> = FxHashMap::default();
        for (job, request) in replay
            .workload
            .requests
            .iter()
            .enumerate()
            .filter(|&(job, _)| schedule.jobs[job].ran())
        {
            let (record, tokens) = (&schedule.jobs[job], i64::from(request.tokens));
            let pauses = schedule
                .pauses_of(job)
                .iter()
                .flat_map(|pause| [(pause.from, -tokens), (pause.until, tokens)]);
            let turns = [(record.first_start, tokens)].into_iter().chain(pauses);
            let uses = turns.clone().chain([(record.finish, -tokens)]);
            waiting.0.extend(
                turns
                    .clone()
                    .map(|(time, change)| (time, -change.signum()))
                    .chain([(request.submit, 1)]),
            );
            started
                .0
                .extend(turns.clone().filter(|&(_, change)| change > 0));
            yielded.0.extend(
                turns
                    .filter(|&(_, change)| change < 0)
                    .map(|(time, _)| (time, tokens)),
            );
            for au in replay
                .workload
                .catalog
                .aus
                .lineage(request.au)
                .filter(|_| matches!(replay.policy.limits, Limits::Quotas))
            {
                used_by_au.entry(au).or_default().0.extend(uses.clone());
            }
            used.0.extend(uses);
        }
        [&mut used, &mut started, &mut yielded, &mut waiting]
            .into_iter()
            .chain(used_by_au.values_mut())
            .for_each(Steps::accumulate);
        let sampling = Sampling::new(Self::JOBS_RANKED);
        Self {
            replay,
            schedule,
            used,
            started,
            yielded,
            waiting,
            used_by_au,
            sampling,
            fault: None,
        }
    }

    /// Whether the job waits once the round at `now` is over.
    fn waits(&self, job: JobId, now: Millis) -> bool {
        let record = &self.schedule.jobs[job.index()];
        self.replay.workload.requests[job.index()].submit <= now
            && (!record.ran()
                || now < record.first_start
                || self
                    .schedule
                    .pauses_of(job.index())
                    .iter()
                    .any(|pause| (pause.from..pause.until).contains(&now)))
    }

    /// Describes the first fault in the reasons of the round at `now`, if there is one. In `queue`,
    /// a reason of `None` means that the job started.
    pub fn fault_in(&self, now: Millis, queue: &[(JobId, Option<Reason>)]) -> Option<String> {
        let Replay {
            workload, policy, ..
        } = self.replay;
        let admission = self.replay.admission();
        let tokens = |job: JobId| i64::from(workload.requests[job.index()].tokens);
        let after = i64::from(workload.catalog.capacity) - self.used.until(now);
        let yielded = self.yielded.at(now);
        // At every moment of the round, the number of free tokens lay between these two bounds.
        let (least_free, most_free) = ((after - yielded).max(0), after + self.started.at(now));
        let is_in_the_way = |other: JobId, job: JobId| {
            other != job && self.waits(other, now) && tokens(job) <= most_free
        };
        let holds = |job: JobId, reason: Reason| match reason {
            Reason::TooFewTokens { free } => {
                (least_free..=most_free.min(tokens(job) - 1)).contains(&free.into())
            }
            Reason::Behind { job: other } => {
                matches!(admission, Admission::Strict | Admission::Hold { .. })
                    && is_in_the_way(other, job)
                    && tokens(other) > after
            }
            Reason::Reservation { job: other, at } => {
                admission.plans_ahead() && is_in_the_way(other, job) && at > now
            }
            Reason::Guarded { job: other } => policy.guard.is_some_and(|guard| {
                let shortest = guard.least.0 as f64 * (1.0 - guard.width_discount.clamp(0.0, 1.0));
                let age = now - workload.requests[other.index()].submit;
                is_in_the_way(other, job) && tokens(other) > after && age as f64 >= shortest
            }),
            Reason::Slurm(_) => false,
            Reason::BeyondDepth => queue.len() > admission.depth() && tokens(job) <= most_free,
            Reason::Ineligible(_) => match policy.limits {
                Limits::None => false,
                Limits::Queues(_) => true,
                Limits::Quotas => {
                    let au = workload.requests[job.index()].au;
                    let used = self.used_by_au.get(&au).map_or(0, |used| used.until(now));
                    used + yielded + tokens(job) > i64::from(workload.catalog.quota(au))
                }
            },
        };
        let wrong = queue.iter().find_map(|&(job, reason)| match reason {
            None if self.waits(job, now) => {
                Some(format!("job {} waits at {now} ms for no reason", job.0))
            }
            Some(reason) if !(self.waits(job, now) && holds(job, reason)) => Some(format!(
                "job {} does not wait at {now} ms for the reason given, {reason:?}",
                job.0
            )),
            _ => None,
        });
        let explained = queue
            .iter()
            .filter(|(job, reason)| reason.is_some() && self.schedule.jobs[job.index()].ran())
            .count();
        let is_complete = yielded > 0 || explained as i64 == self.waiting.until(now);
        wrong.or_else(|| {
            (!is_complete)
                .then(|| format!("a job that waits at {now} ms is missing from that round"))
        })
    }
}

impl Sink for ReasonCheck<'_> {
    fn wants_reasons(&mut self, _: Millis, queue_length: usize) -> bool {
        self.sampling.takes(queue_length, || self.fault.is_none())
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let queue: Vec<_> = queue
            .iter()
            .map(|ranked| (state.unestimated(ranked.handle).id, ranked.reason))
            .collect();
        self.fault = self.fault_in(state.now(), &queue);
    }
}
