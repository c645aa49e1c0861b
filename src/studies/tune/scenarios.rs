//! Chooses the replays on which the search judges each candidate: parts of the training window at
//! several loads. The baseline is replayed on each part once, and a candidate's loss is its mean
//! over the parts.

use rayon::prelude::*;

use super::holdback::Split;
use super::longest::LongestAllowed;
use super::objective::{MetricValues, Objective, SOFTENING};
use crate::core::error::Result;
use crate::core::policy::{Policy, Rules};
use crate::core::replay::{Opening, Replay, Schedule};
use crate::core::workload::time::{DAY, Millis, SECOND, seconds};
use crate::core::workload::{Request, Window, Workload};
use crate::studies::replay::Setup;

/// Arrivals are brought closer together, or moved apart, to make these multiples of the recorded
/// load.
const LOADS: [f64; 3] = [1.0, 1.15, 0.88];
/// A short window may contain no bad day. Each of its halves is therefore also replayed at this
/// multiple of the load, which shows who pays when the queue gets long.
const HEAVY_LOAD: f64 = 1.3;
/// The offered load is never raised above this. The queue would only keep growing, which says
/// nothing about the order.
const HIGHEST_LOAD: f64 = 0.92;
/// A quiet part's longest delay counts as at least this share of the whole window's longest delay,
/// which is what users look at.
const QUIET_FLOOR: f64 = 0.7;
/// The approximate limit on the number of jobs on which one candidate is replayed.
const MOST_JOBS: usize = 64_000;
const MOST_JOBS_IN_PART: usize = 8000;
/// A part starts from the state that the baseline leaves after at most this many earlier jobs. Each
/// candidate has to learn from those jobs, so using all the earlier jobs would take too long.
const MOST_EARLIER_JOBS: usize = 2000;

struct Scenario<'t> {
    /// The part of the training window. A replay uses `requests` instead of the part's requests.
    part: Workload<'t>,
    /// The part's requests, with their submission times scaled to the load.
    requests: Vec<Request>,
    load: f64,
    opening: Option<Opening>,
    allowed: LongestAllowed,
}

pub struct Scenarios<'t> {
    scenarios: Vec<(Scenario<'t>, MetricValues)>,
    rules: Rules,
    /// The baseline's longest delay at the recorded load, excluding downtime.
    pub longest_delay: Millis,
    /// The share of `longest_delay` that [`LongestAllowed`] allows a job that waits at no limit.
    pub share_without_limits: f64,
    /// Whether the window was short enough to be replayed in one part.
    pub is_whole: bool,
}

impl<'t> Scenario<'t> {
    fn new(
        training: &Workload<'t>,
        counted: std::ops::Range<usize>,
        earlier_jobs: usize,
        load: f64,
    ) -> Self {
        // The jobs that a site's replay takes over from the record are left out, because their
        // recorded state does not apply at another load.
        let first = training.opens.map_or(0, |opens| {
            training.requests.partition_point(|job| job.submit < opens)
        });
        let jobs = counted.start.saturating_sub(earlier_jobs).max(first)..counted.end;
        let warmup = counted.start.saturating_sub(jobs.start);
        let part = Workload {
            requests: &training.requests[jobs.clone()],
            runtimes: &training.runtimes[jobs],
            recorded_waits: &[],
            warmup,
            opens: None,
            cooldown: 0,
            shared_clock: None,
            ..*training
        };
        let load = load.min(
            part.offered_load()
                .map_or(load, |offered| (HIGHEST_LOAD / offered).max(1.0)),
        );
        let requests: Vec<Request> = part
            .requests
            .iter()
            .map(|job| Request {
                submit: (job.submit as f64 / load) as Millis,
                ..*job
            })
            .collect();
        let handover = (warmup > 0).then(|| requests[warmup].submit);
        Self {
            part: Workload {
                keeps_calendar: load == 1.0,
                handover,
                ..part
            },
            requests,
            load,
            opening: None,
            allowed: LongestAllowed::default(),
        }
    }

    fn at_several_loads(training: &Workload<'t>, setup: &Setup) -> Vec<Self> {
        let earlier_jobs = if setup.warmup == Some(0) {
            0
        } else {
            MOST_EARLIER_JOBS
        };
        let counted = training.counted();
        let parts = counted.len().div_ceil(MOST_JOBS_IN_PART);
        let bound = |part: usize| counted.start + part * counted.len() / parts;
        let mut plans: Vec<_> = Vec::new();
        // A long window is sampled. Each part first gets one load, and it gets the other loads if
        // the limit on jobs allows.
        let room = MOST_JOBS / (counted.len() / parts);
        for turn in 0..LOADS.len() {
            let chosen = (0..parts.min(room)).map(|at| at * parts / parts.min(room));
            plans.extend(chosen.enumerate().map(|(at, part)| {
                (
                    bound(part)..bound(part + 1),
                    LOADS[(at + turn) % LOADS.len()],
                )
            }));
        }
        plans.truncate(room);
        if parts == 1 && counted.len() >= 200 {
            let middle = counted.start + counted.len() / 2;
            plans.extend([
                (counted.start..middle, HEAVY_LOAD),
                (middle..counted.end, HEAVY_LOAD),
            ]);
        }
        plans
            .into_iter()
            .map(|(jobs, load)| Self::new(training, jobs, earlier_jobs, load))
            .collect()
    }

    /// Builds scenarios from the days on which jobs queued most. This is for a large cluster, which
    /// a part of a few thousand jobs would never fill. Each day starts in the same way as any other
    /// window.
    fn congested_days(training: &Workload, split: &Split, setup: &'t Setup) -> Vec<Self> {
        let queueing = &split.survey.queueing_by_day;
        let (origin, length) = (
            training.origin(),
            training.span() / queueing.len() as Millis + 1,
        );
        let mut worst_first = Vec::from_iter(0..queueing.len());
        worst_first.sort_by(|&a, &b| queueing[b].total_cmp(&queueing[a]));
        let mut jobs = 0;
        let windows = worst_first.into_iter().map(|day| {
            let from = origin + day as Millis * length;
            let until = (from + length).min(origin + training.span() + 1);
            let warmup = setup.warmup.unwrap_or(DAY).min(DAY);
            let window = setup.trace.window(from, until, Some(warmup));
            let counted = window.counted.start..window.counted.end.min(split.training.counted.end);
            Window {
                counted,
                cooldown: 0,
                ..window
            }
        });
        let chosen = windows
            .filter(|window| !window.counted.is_empty())
            .take_while(|window| {
                let is_first = jobs == 0;
                jobs += window.counted.len();
                is_first || jobs <= MOST_JOBS
            });
        let scenario = |window: Window| {
            let part = setup.trace.workload(&window);
            Self {
                part,
                requests: part.requests.to_vec(),
                load: 1.0,
                opening: None,
                allowed: LongestAllowed::default(),
            }
        };
        chosen.map(scenario).collect()
    }

    fn replay<'s>(&'s self, policy: &'s Policy, rules: Rules) -> Replay<'s> {
        Replay::new(
            Workload {
                requests: &self.requests,
                ..self.part
            },
            policy,
            rules,
        )
        .after(self.opening.as_ref())
    }

    fn run<'s>(&'s self, policy: &'s Policy, rules: Rules) -> Result<(Workload<'s>, Schedule)> {
        let replay = self.replay(policy, rules);
        Ok((replay.workload, replay.run()?))
    }
}

impl<'t> Scenarios<'t> {
    pub fn new(split: &Split, baseline: &Policy, setup: &'t Setup) -> Result<Self> {
        let (training, rules) = (setup.trace.workload(&split.training), setup.rules);
        let jobs = training.counted().len();

        let is_large = training.span() >= DAY
            && jobs as Millis * DAY / training.span() > MOST_JOBS_IN_PART as Millis;
        let all = if is_large {
            Scenario::congested_days(&training, split, setup)
        } else {
            Scenario::at_several_loads(&training, setup)
        };
        let judged = all.into_par_iter().map(|mut scenario| {
            scenario.opening = Opening::of(&scenario.replay(baseline, rules))?;
            let (values, allowed) = scenario
                .run(baseline, rules)
                .map(|(workload, schedule)| MetricValues::of_baseline(&workload, &schedule))?;
            scenario.allowed = allowed;
            Ok((scenario, values))
        });
        let mut scenarios: Vec<(Scenario, MetricValues)> = judged.collect::<Result<_>>()?;
        let longest_of = |delay: fn(LongestAllowed) -> Millis| {
            let all = scenarios.iter().map(|(scenario, _)| scenario);
            let recorded = all.filter(|scenario| scenario.load == 1.0);
            let longest = recorded.map(|scenario| delay(scenario.allowed)).max();
            seconds(longest.unwrap_or(0)) + SOFTENING
        };
        let longest_s = longest_of(|allowed| allowed.with_limits);
        let without_limits_s = longest_of(|allowed| allowed.without_limits);
        for (_, values) in &mut scenarios {
            let floored = values.longest_delay_s().max(without_limits_s * QUIET_FLOOR);
            *values = values.with_longest_delay(floored);
        }
        Ok(Self {
            scenarios,
            rules,
            longest_delay: (longest_s * SECOND as f64) as Millis,
            share_without_limits: without_limits_s / longest_s,
            is_whole: jobs <= MOST_JOBS_IN_PART,
        })
    }

    /// How many jobs a candidate is replayed on.
    pub fn jobs(&self) -> usize {
        self.scenarios
            .iter()
            .map(|(scenario, _)| scenario.requests.len())
            .sum()
    }

    /// Returns the policy's mean loss over the scenarios, and the work that the replays took. The
    /// work is the number of queue entries looked at, plus 60 for each job.
    pub fn judge(&self, policy: &Policy, objective: &Objective) -> Result<(f64, u64)> {
        self.judge_with(policy, objective, |_, _| ())
            .map(|(loss, effort, _)| (loss, effort))
    }

    /// Like `judge`, but also returns the result of `measure` for each replay.
    pub fn judge_with<T: Send>(
        &self,
        policy: &Policy,
        objective: &Objective,
        measure: impl Fn(&Workload, &Schedule) -> T + Sync,
    ) -> Result<(f64, u64, Vec<T>)> {
        let each = self.scenarios.par_iter().map(|(scenario, baseline)| {
            let (workload, schedule) = scenario.run(policy, self.rules)?;
            let values = MetricValues::of_candidate(&workload, &schedule, scenario.allowed);
            Ok((
                objective.loss(&values, baseline),
                schedule.effort + 60 * workload.counted().len() as u64,
                measure(&workload, &schedule),
            ))
        });
        let each = each.collect::<Result<Vec<_>>>()?;
        Ok((
            each.iter().map(|(loss, ..)| loss).sum::<f64>() / each.len() as f64,
            each.iter().map(|(_, effort, _)| effort).sum(),
            each.into_iter().map(|(.., measured)| measured).collect(),
        ))
    }
}
