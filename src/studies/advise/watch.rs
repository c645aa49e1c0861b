//! Measures the real waits over the cycles of `advise`, so that they can be compared with the waits
//! that a tuned model promised.

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::Proposal;
use crate::core::model::Promise;
use crate::core::stats::ratio;
use crate::core::workload::time::{Millis, Span, minutes};
use crate::edges::slurm::live::LiveJob;

#[derive(Debug, Clone, Serialize)]
pub struct Waits {
    /// The longest wait among the jobs that are rated in this cycle.
    pub longest_min: f64,
    pub longest_job: Option<String>,
    /// The mean wait of all jobs that have been seen running so far.
    pub mean_min: Option<f64>,
    pub started_jobs: usize,
    pub promised_longest_min: Option<f64>,
    pub promised_mean_min: Option<f64>,
    /// The limit on the longest wait.
    pub limit_min: Option<f64>,
    pub is_past_limit: bool,
}

#[derive(Default)]
pub struct Watch {
    /// The jobs that ran in the last cycle, with their starts.
    running: FxHashSet<(String, Millis)>,
    started_jobs: usize,
    waited_min: f64,
}

impl Watch {
    /// Counts the jobs that have started since the last cycle, and returns the current waits.
    pub fn observe(
        &mut self,
        jobs: &[LiveJob],
        rated: &[Proposal],
        promise: Option<&Promise>,
        limit: Option<Span>,
    ) -> Waits {
        let before = std::mem::take(&mut self.running);
        for (job, start) in jobs
            .iter()
            .filter(|job| job.tokens > 0)
            .filter_map(|job| Some((job, job.start?)))
        {
            let key = (job.id.clone(), start);
            if !before.contains(&key) {
                self.started_jobs += 1;
                self.waited_min += minutes((start - job.joins.unwrap_or(job.submit)).max(0));
            }
            self.running.insert(key);
        }
        let longest = rated
            .iter()
            .max_by(|a, b| a.advice.waited_min.total_cmp(&b.advice.waited_min));
        let longest_min = longest.map_or(0.0, |job| job.advice.waited_min);
        let promised_longest_min = promise.map(|promise| promise.longest_wait_min);
        let limit_min = limit.map(|limit| minutes(limit.0));
        Waits {
            longest_min,
            longest_job: longest.map(|job| job.id.clone()),
            mean_min: ratio(self.waited_min, self.started_jobs as f64),
            started_jobs: self.started_jobs,
            promised_longest_min,
            promised_mean_min: promise.map(|promise| promise.mean_wait_min),
            limit_min,
            is_past_limit: limit_min.is_some_and(|limit| longest_min > limit),
        }
    }
}
