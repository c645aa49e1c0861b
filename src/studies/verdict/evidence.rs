//! Everything that the judge needs to know about one policy.

use serde::{Deserialize, Serialize};

use super::advice::Objection;
use super::blocks::{Block, Cut};
use super::metrics::Sample;
use crate::core::replay::Schedule;
use crate::core::replay::metrics::Metrics;
use crate::core::workload::{Request, Workload};

/// Where the intervals of a comparison come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// The jobs are replayed again with times that are slightly off.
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
    /// The trace as it is and then each repeat, or else each sampled window. Empty for the record.
    pub samples: Vec<Sample>,
    pub(super) blocks: Vec<Block>,
    /// The figures if the jobs that were already waiting when the window began are included.
    pub(super) with_earlier_jobs: Option<Sample>,
    /// How many of the jobs from before the window never start.
    pub(super) earlier_rejected: usize,
    /// What speaks against adopting the policy, however well it does.
    pub objection: Option<Objection>,
    /// Whether the cluster has more or less hardware than the baseline's.
    #[serde(default)]
    pub has_other_hardware: bool,
}

impl Evidence {
    /// Any repeats are still to be added.
    pub fn of_replay(
        workload: &Workload,
        schedule: &Schedule,
        metrics: &Metrics,
        method: Method,
    ) -> Self {
        Self {
            method,
            samples: vec![Sample::of(metrics, workload.catalog.capacity)],
            blocks: match method {
                Method::Blocks(cut) => cut.measure(workload, schedule),
                _ => Vec::new(),
            },
            with_earlier_jobs: with_earlier_jobs(workload, schedule),
            earlier_rejected: earlier_rejected(workload, schedule),
            objection: None,
            has_other_hardware: false,
        }
    }

    pub fn of_windows(samples: Vec<Sample>) -> Self {
        Self {
            method: Method::Windows,
            samples,
            ..Self::default()
        }
    }

    /// The groups only say who pays, and take most of the room.
    pub fn without_groups(mut self) -> Self {
        let of_blocks = self.blocks.iter_mut().map(|block| &mut block.sample);
        for sample in self
            .samples
            .iter_mut()
            .chain(of_blocks)
            .chain(&mut self.with_earlier_jobs)
        {
            sample.groups.clear();
        }
        self
    }
}

fn earlier_rejected(workload: &Workload, schedule: &Schedule) -> usize {
    // On a site, a job that was over before the replay began has no start either.
    let takes_part = |job: usize| {
        workload
            .opens
            .is_none_or(|opens| workload.recorded_end(job) > Some(opens))
    };
    let is_rejected = |&job: &usize| {
        !schedule.jobs[job].ran() && !workload.requests[job].is_background && takes_part(job)
    };
    (0..workload.warmup).filter(is_rejected).count()
}

/// `None` if no job was waiting when the policy took over.
fn with_earlier_jobs(workload: &Workload, schedule: &Schedule) -> Option<Sample> {
    let takeover = workload.handover.or(workload.opens)?;
    let was_waiting = |job: usize| {
        let record = &schedule.jobs[job];
        let is_paused = schedule
            .pauses_of(job)
            .iter()
            .any(|pause| (pause.from + 1..=pause.until).contains(&takeover));
        record.ran()
            && !workload.requests[job].is_background
            && (record.first_start >= takeover || is_paused)
    };
    let first = (0..workload.warmup).find(|&job| was_waiting(job))?;
    let mut requests: Vec<Request> = workload.requests.to_vec();
    for (job, request) in requests[..workload.warmup].iter_mut().enumerate() {
        request.is_background = !was_waiting(job);
    }
    let wider = Workload {
        requests: &requests,
        warmup: first,
        shared_clock: Some(workload.clock_origin()),
        ..*workload
    };
    Some(Sample::of(
        &Metrics::of(&wider, schedule),
        workload.catalog.capacity,
    ))
}
