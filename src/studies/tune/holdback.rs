//! Splits the window into training jobs and later jobs that are held back, so that the result of a
//! tuning is judged on jobs that the search has not seen.

use serde::{Deserialize, Serialize};

use super::{FEWEST_JOBS, SearchSettings};
use crate::core::error::Result;
use crate::core::replay::Schedule;
use crate::core::replay::downtime::Downtime;
use crate::core::stats::mean;
use crate::core::workload::time::{DAY, Millis, round_from};
use crate::core::workload::{Window, Workload};
use crate::studies::batches::Batches;
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::replay::{Replays, Run, Setup};

/// If the held-back part has too little congestion, it grows in steps of this many percent, up to
/// `MOST` percent.
const STEP: f64 = 10.0;
const MOST: f64 = 50.0;
/// The largest percentage of the jobs that can be held back.
pub const MOST_HELD_BACK: f64 = 90.0;
/// The held-back part stops growing once its mean queueing time exceeds this share of the mean of
/// all jobs.
const CONGESTED: f64 = 0.5;
/// Below this share, the held-back part says too little about how the policy copes with a queue.
const QUIET: f64 = 0.25;

pub struct Split {
    pub training: Window,
    /// The same window that an ordinary replay from that time would have.
    pub held_back: Window,
    pub survey: Survey,
}

/// What a replay of the baseline on the whole window shows.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    /// The submission time of the first held-back job.
    held_back_from: Millis,
    /// Whether more jobs are held back than the settings ask for, because those hardly queued.
    pub has_grown: bool,
    /// Whether the jobs that are held back queue enough to test a policy.
    pub is_congested: bool,
    /// The training window is cut into equal parts of about a day. This is the total queueing time
    /// of each part's jobs, counted up to `held_back_from`.
    pub queueing_by_day: Vec<f64>,
    pub fidelity: Option<Fidelity>,
}

/// Each measured job's submission time, and how long it queued under the baseline. Waiting for the
/// next round does not count as congestion. Neither does downtime, nor waiting after the last
/// arrival, since nothing can overtake a job then.
fn queueing_times(workload: &Workload, schedule: &Schedule) -> Vec<(Millis, f64)> {
    let last_arrival = workload.requests.last().map_or(0, |last| last.submit);
    let mut downtime = Downtime::of(workload, schedule);
    let queued = |(job, delay): (usize, Millis)| {
        let submit = workload.requests[job].submit;
        let first_round = round_from(submit, workload.clock_origin(), schedule.round);
        let queueing = ((submit + delay).min(last_arrival) - first_round).max(0);
        let arrival = schedule.arrival(workload, job);
        let lost = downtime.as_mut().map_or(0, |downtime| {
            downtime.during(&workload.requests[job], arrival..arrival + queueing)
        });
        (submit, (queueing - lost) as f64)
    };
    schedule.delays(workload).map(queued).collect()
}

/// The time just after the last submission of the window.
fn end_of(setup: &Setup) -> Millis {
    setup.trace.requests[setup.window.counted.clone()]
        .last()
        .map_or(0, |last| last.submit + 1)
}

fn training_window(setup: &Setup, until: Millis) -> Window {
    let counted = &setup.window.counted;
    let end = setup
        .trace
        .first_at(until)
        .clamp(counted.start, counted.end);
    Window {
        counted: counted.start..end,
        cooldown: 0,
        ..setup.window
    }
}

/// The times at which the held-back part may begin, with the latest first. The part first grows by
/// shares of the jobs. A flood of small jobs at the end can fill all of those shares, so the part
/// then grows by shares of the time.
fn possible_starts(setup: &Setup, least_percent: f64) -> Vec<Millis> {
    let jobs = &setup.trace.requests[setup.window.counted.clone()];
    let end = end_of(setup);
    let submit_of = |job: usize| jobs.get(job).map_or(end, |job| job.submit);
    let of_jobs =
        |percent: f64| submit_of(jobs.len() - (jobs.len() as f64 * percent / 100.0) as usize);
    let of_time = |percent: f64| {
        let from = end - ((end - submit_of(0)) as f64 * percent / 100.0) as Millis;
        submit_of(jobs.partition_point(|job| job.submit < from))
    };
    let larger =
        |&percent: &f64| Some(percent + STEP).filter(|&next| percent > 0.0 && next <= MOST);
    let percents = std::iter::successors(Some(least_percent), larger);
    let leaves_enough = |start: Millis| {
        let training = training_window(setup, start).counted;
        training.len() as f64 >= jobs.len() as f64 * (1.0 - MOST_HELD_BACK / 100.0)
            && setup.trace.count_measured(training) >= FEWEST_JOBS
    };
    let mut starts = vec![of_jobs(least_percent)];
    for start in percents.clone().map(of_jobs).chain(percents.map(of_time)) {
        if start < starts[starts.len() - 1] && leaves_enough(start) {
            starts.push(start);
        }
    }
    starts
}

impl Split {
    pub fn of(replays: &Replays, settings: &SearchSettings, batches: &Batches) -> Result<Self> {
        let (setup, survey) = (
            &replays.setup,
            batches.here("survey", || Survey::of(replays, settings))?,
        );
        Ok(Self {
            training: training_window(setup, survey.held_back_from),
            held_back: setup
                .trace
                .window(survey.held_back_from, end_of(setup), setup.warmup),
            survey,
        })
    }
}

impl Survey {
    /// The mean queueing time of the `training` jobs, in milliseconds.
    pub fn mean_queueing(&self, training: &Workload) -> f64 {
        self.queueing_by_day.iter().sum::<f64>() / training.measured().count() as f64
    }

    fn of(replays: &Replays, settings: &SearchSettings) -> Result<Self> {
        let setup = &replays.setup;
        let starts = match &settings.holdback_from {
            Some(moment) => vec![setup.time_of(moment)?.min(end_of(setup))],
            None => possible_starts(setup, settings.holdback),
        };

        let baseline = Run::of(&replays.baseline())?;
        let times = queueing_times(&setup.workload(), &baseline.schedule);
        let mean_from = |start: Millis| {
            let later = times.iter().filter(|&&(submit, _)| submit >= start);
            mean(later.map(|&(_, time)| time)).unwrap_or(0.0)
        };
        let overall_mean = mean_from(Millis::MIN);
        let first_above = |share: f64| {
            starts
                .iter()
                .copied()
                .find(|&start| mean_from(start) > share * overall_mean)
        };
        let congested = first_above(CONGESTED).or_else(|| first_above(QUIET));
        let start = congested.unwrap_or(starts[0]);

        let training = setup.trace.workload(&training_window(setup, start));
        let days = (training.span() / DAY).max(1);
        let (day_length, mut queueing_by_day) =
            (training.span() / days + 1, vec![0.0; days as usize]);
        for &(submit, time) in times.iter().filter(|&&(submit, _)| submit < start) {
            let day = ((submit - training.origin()) / day_length).min(days - 1);
            queueing_by_day[day as usize] += time.min((start - submit) as f64);
        }
        Ok(Self {
            held_back_from: start,
            has_grown: start < starts[0],
            is_congested: congested.is_some(),
            queueing_by_day,
            fidelity: replays.fidelity(setup.workload(), &[baseline])?,
        })
    }
}
