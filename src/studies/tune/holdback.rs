//! Which jobs are kept from the search, so that the result can be judged on them.

use super::SearchSettings;
use crate::core::error::Result;
use crate::core::replay::Replay;
use crate::core::stats::mean;
use crate::core::workload::Window;
use crate::core::workload::time::{Millis, round_from};
use crate::studies::replay::Setup;

/// To reach congestion, the part that is held back grows in steps of this many percent, up to half
/// of the jobs.
const STEP: f64 = 10.0;
const MOST: f64 = 50.0;
/// It stops growing once its jobs queue for this share of the time that all jobs do, on average.
const CONGESTED: f64 = 0.5;
/// Below this share, it says too little about how the policy copes with a queue.
const QUIET: f64 = 0.25;

pub struct Split {
    pub training: Window,
    /// It is the window that a replay from the same time would have.
    pub held_back: Window,
    pub is_congested: bool,
    /// When each training job was submitted, and how long it queued under the baseline before the
    /// first job that is held back came.
    pub queueing: Vec<(Millis, f64)>,
}

/// How long each measured job queued under the baseline. Waiting for the next round is no
/// congestion. Nor is a wait after the last arrival, since nothing can overtake a job then.
fn queueing_times(baseline: &Replay) -> Result<Vec<(Millis, f64)>> {
    let (workload, schedule) = (&baseline.workload, baseline.run()?);
    let last_arrival = workload.requests.last().map_or(0, |last| last.submit);
    let queued = |(job, delay): (usize, Millis)| {
        let submit = workload.requests[job].submit;
        let first_round = round_from(submit, workload.clock_origin(), schedule.round);
        (
            submit,
            ((submit + delay).min(last_arrival) - first_round).max(0) as f64,
        )
    };
    Ok(schedule.delays(workload).map(queued).collect())
}

impl Split {
    pub fn of(setup: &Setup, baseline: &Replay, settings: &SearchSettings) -> Result<Self> {
        let (trace, counted) = (&setup.trace, setup.window.counted.clone());
        let end = trace.requests[counted.clone()]
            .last()
            .map_or(0, |last| last.submit + 1);
        let start_of_last = |percent: f64| {
            let first = counted.end - (counted.len() as f64 * percent / 100.0) as usize;
            trace.requests[first..counted.end]
                .first()
                .map_or(end, |first| first.submit)
        };
        let starts = match &settings.holdback_from {
            Some(moment) => vec![setup.time_of(moment)?.min(end)],
            None => {
                let larger = |&percent: &f64| {
                    Some(percent + STEP).filter(|&next| percent > 0.0 && next <= MOST)
                };
                std::iter::successors(Some(settings.holdback), larger)
                    .map(start_of_last)
                    .collect()
            }
        };

        let times = queueing_times(baseline)?;
        let mean_from = |start: Millis| {
            mean(
                times
                    .iter()
                    .filter(|&&(submit, _)| submit >= start)
                    .map(|&(_, time)| time),
            )
            .unwrap_or(0.0)
        };
        let usual = mean_from(Millis::MIN);
        let first_above = |share: f64| {
            starts
                .iter()
                .copied()
                .find(|&start| mean_from(start) > share * usual)
        };
        let congested = first_above(CONGESTED).or_else(|| first_above(QUIET));
        let start = congested.unwrap_or(starts[0]);
        let split = trace.first_at(start).clamp(counted.start, counted.end);
        Ok(Self {
            training: Window {
                counted: counted.start..split,
                cooldown: 0,
                ..setup.window
            },
            held_back: trace.window(start, end, setup.warmup),
            is_congested: congested.is_some(),
            queueing: times
                .into_iter()
                .filter(|&(submit, _)| submit < start)
                .map(|(submit, time)| (submit, time.min((start - submit) as f64)))
                .collect(),
        })
    }
}
