//! Collects the measurements of one policy that `Judgement::of` needs. Evidence can be stored, so a
//! verdict does not need the schedules themselves.

use serde::{Deserialize, Serialize};

use super::advice::Objection;
use super::blocks::{Block, Cut};
use super::metrics::{LONGEST_EXCLUDING_DOWNTIME, LONGEST_EXCLUDING_LIMITS, Sample, Values};
use super::{periods, subsets};
use crate::core::replay::Schedule;
use crate::core::replay::metrics::Metrics;
use crate::core::workload::{Request, Workload};

/// Where the intervals of a comparison come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// The jobs are replayed again with slightly different times.
    #[default]
    Repeats,
    /// The blocks of one long replay are resampled.
    Blocks(Cut),
    /// Each sampled window gives one difference.
    Windows,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub method: Method,
    /// The sample of the unchanged trace followed by one for each repeat, or one sample for each
    /// sampled window. It is empty for the recorded schedule.
    pub samples: Vec<Sample>,
    pub(super) blocks: Vec<Block>,
    /// With repeats, the values for each subset of the jobs of the unchanged trace.
    pub(super) subsets: Vec<Values>,
    /// With repeats, the values for each period of the unchanged trace.
    pub(super) periods: Vec<Values>,
    /// The metrics when the jobs that were already waiting at the start of the window are included.
    pub(super) with_earlier_jobs: Option<Sample>,
    /// The metrics of the jobs that run on a site although a filter leaves them out.
    pub(super) filtered_out: Option<Sample>,
    /// How many of the jobs from before the window never start.
    pub(super) earlier_rejected: usize,
    /// A reason not to adopt the policy, however well it does.
    pub objection: Option<Objection>,
    /// Whether the cluster has more or less hardware than the baseline's.
    pub has_other_hardware: bool,
    /// Whether the cluster differs from the baseline's in a way that can change a job's downtime.
    pub has_other_downtime: bool,
}

impl Evidence {
    /// The evidence from a single replay. The caller adds any repeats.
    pub fn of_replay(
        workload: &Workload,
        schedule: &Schedule,
        metrics: &Metrics,
        method: Method,
    ) -> Self {
        let mut evidence = Self {
            method,
            samples: vec![Sample::of(metrics, workload.catalog.capacity)],
            with_earlier_jobs: with_earlier_jobs(workload, schedule),
            filtered_out: filtered_out(workload, schedule),
            earlier_rejected: earlier_rejected(workload, schedule),
            ..Self::default()
        };
        match method {
            Method::Repeats => {
                evidence.subsets = subsets::measure(workload, schedule);
                evidence.periods = periods::measure(workload, schedule);
            }
            Method::Blocks(cut) => {
                let block = |jobs: &Workload, metrics: &Metrics| Block::of(jobs, schedule, metrics);
                evidence.blocks = cut.measure(workload, schedule, block);
            }
            Method::Windows => {}
        }
        evidence
    }

    pub fn of_windows(samples: Vec<Sample>) -> Self {
        Self {
            method: Method::Windows,
            samples,
            ..Self::default()
        }
    }

    /// Whether this metric measures the same waits as it does for the baseline. For example, an extra
    /// node can turn two days of downtime into four hours of queueing, which would look like a rise
    /// in the longest delay excluding downtime.
    pub(super) fn is_comparable_in(&self, metric: usize) -> bool {
        !self.has_other_downtime
            || ![LONGEST_EXCLUDING_DOWNTIME, LONGEST_EXCLUDING_LIMITS].contains(&metric)
    }

    /// Drops the groups, which take most of the space and are only needed to say who pays or gains.
    pub fn without_groups(mut self) -> Self {
        let of_blocks = self.blocks.iter_mut().map(|block| &mut block.sample);
        for sample in self
            .samples
            .iter_mut()
            .chain(of_blocks)
            .chain(&mut self.with_earlier_jobs)
            .chain(&mut self.filtered_out)
        {
            sample.groups.clear();
        }
        self
    }
}

/// Whether a job from before the window never starts.
fn is_rejected(workload: &Workload, schedule: &Schedule, job: usize) -> bool {
    // On a site, a job that was over before the replay began has no start either.
    let takes_part = |opens| workload.recorded_end(job) > Some(opens);
    !schedule.jobs[job].ran() && workload.opens.is_none_or(takes_part)
}

/// Whether a job from before the window was waiting when the policy took over, and ran later.
fn was_waiting(workload: &Workload, schedule: &Schedule, job: usize) -> bool {
    workload.takeover().is_some_and(|takeover| {
        let record = &schedule.jobs[job];
        let is_paused = schedule
            .pauses_of(job)
            .iter()
            .any(|pause| (pause.from + 1..=pause.until).contains(&takeover));
        record.ran() && (record.first_start >= takeover || is_paused)
    })
}

fn earlier_rejected(workload: &Workload, schedule: &Schedule) -> usize {
    (0..workload.warmup)
        .filter(|&job| !workload.requests[job].is_background)
        .filter(|&job| is_rejected(workload, schedule, job))
        .count()
}

/// Measures the window together with the earlier jobs that were waiting when the policy took over.
/// Returns `None` if there were no such jobs.
fn with_earlier_jobs(workload: &Workload, schedule: &Schedule) -> Option<Sample> {
    let is_included = |job: usize| {
        !workload.requests[job].is_background
            && (job >= workload.warmup || was_waiting(workload, schedule, job))
    };
    let first = (0..workload.warmup).find(|&job| is_included(job))?;
    Some(sample_of(workload, schedule, first, is_included))
}

/// Measures the jobs that a filter leaves out. These include the ones that were waiting when the
/// policy took over, because it can push them back too. Returns `None` if there are no such jobs.
fn filtered_out(workload: &Workload, schedule: &Schedule) -> Option<Sample> {
    let is_included = |job: usize| {
        workload.is_filtered_out(job)
            && (job >= workload.warmup
                || was_waiting(workload, schedule, job)
                || is_rejected(workload, schedule, job))
    };
    let first = (0..workload.counted().end).find(|&job| is_included(job))?;
    Some(sample_of(workload, schedule, first, is_included))
}

/// Measures the selected jobs, from the job `first` to the end of the window.
fn sample_of(
    workload: &Workload,
    schedule: &Schedule,
    first: usize,
    is_selected: impl Fn(usize) -> bool,
) -> Sample {
    let mut requests: Vec<Request> = workload.requests.to_vec();
    for (job, request) in requests.iter_mut().enumerate() {
        request.is_background = !is_selected(job);
    }
    let selected = Workload {
        requests: &requests,
        warmup: first,
        shared_clock: Some(workload.clock_origin()),
        ..*workload
    };
    Sample::of(&Metrics::of(&selected, schedule), workload.catalog.capacity)
}
