//! The parts of a site's results that concern linked jobs. This module corrects the eligible times
//! of array tasks under a throttle, and measures the pipelines that dependencies form.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Schedule;
use crate::core::engine::JobId;
use crate::core::stats::mean;
use crate::core::workload::Workload;
use crate::core::workload::time::{Millis, minutes};

/// Moves each throttled task's eligible time to the last moment before its start at which its
/// array's full throttle opened. Slurm's record does the same.
pub fn settle_throttles(workload: &Workload, schedule: &mut Schedule) {
    let Some(site) = workload
        .catalog
        .site
        .as_ref()
        .filter(|site| !site.links.throttles.is_empty())
    else {
        return;
    };
    let mut turns = FxHashMap::<u32, Vec<(Millis, bool, usize)>>::default();
    for (job, record) in schedule
        .jobs
        .iter()
        .enumerate()
        .filter(|(_, record)| record.ran())
    {
        let array = site.job(&workload.requests[job]).array;
        if site.links.throttles.contains_key(&array) {
            turns
                .entry(array)
                .or_default()
                .extend([(record.first_start, true, job), (record.finish, false, job)]);
        }
    }
    for (array, mut turns) in turns {
        turns.sort_unstable();
        let (most, mut running, mut opened) = (site.links.throttles[&array], 0, Millis::MIN);
        for (time, is_start, job) in turns {
            if is_start && opened > schedule.arrival(workload, job) {
                schedule
                    .moved
                    .insert(JobId(job as u32), opened - workload.requests[job].submit);
            }
            opened = if !is_start && running == most {
                time
            } else {
                opened
            };
            running = if is_start {
                running + 1
            } else {
                running.saturating_sub(1)
            };
        }
    }
}

/// Metrics of the pipelines. A pipeline is a set of measured jobs that are connected by
/// dependencies.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pipelines {
    pub count: usize,
    /// The mean time from a pipeline's first submission to its last end.
    pub mean_span_min: f64,
    pub longest_span_min: f64,
}

impl Pipelines {
    pub fn of(workload: &Workload, schedule: &Schedule) -> Option<Self> {
        let site = workload
            .catalog
            .site
            .as_ref()
            .filter(|site| !site.links.pipelines.is_empty())?;
        let mut bounds = BTreeMap::new();
        for job in workload.measured().filter(|&job| schedule.jobs[job].ran()) {
            let request = &workload.requests[job];
            let Some(pipeline) = site.links.pipelines.get(&request.row) else {
                continue;
            };
            let (first, last) = bounds.entry(pipeline).or_insert((Millis::MAX, Millis::MIN));
            *first = (request.submit - site.job(request).held_for).min(*first);
            *last = schedule.jobs[job].finish.max(*last);
        }
        let spans = || bounds.values().map(|(first, last)| minutes(last - first));
        Some(Self {
            count: bounds.len(),
            mean_span_min: mean(spans())?,
            longest_span_min: spans().fold(0.0, f64::max),
        })
    }
}
