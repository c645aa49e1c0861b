//! Tests whether a gain on a short window is spread over enough jobs to be expected on other jobs.
//!
//! Repeats replay the same jobs, so they cannot show that a gain comes from a few of them. The jobs
//! are therefore dealt into subsets, and the gain has to show across those subsets. In survey
//! sampling, this is called the method of random groups.

use super::metrics::{METRICS, Pooling, Sample};
use super::windows;
use crate::core::replay::Schedule;
use crate::core::replay::metrics::Metrics;
use crate::core::replay::timeline::Totals;
use crate::core::workload::{Request, Workload};

/// This is a prime, so that a trace that repeats a short pattern of jobs still gives every subset
/// the same mix.
const SUBSETS: usize = 11;

/// Deals the measured jobs into the subsets in order of submission, and measures each subset.
pub fn measure(workload: &Workload, schedule: &Schedule) -> Vec<Sample> {
    let measured = Vec::from_iter(workload.measured());
    let mut requests: Vec<Request> = workload.requests.to_vec();
    let subset = |number: usize| {
        for (at, &job) in measured.iter().enumerate() {
            requests[job].is_background = at % SUBSETS != number;
        }
        let jobs = Workload {
            requests: &requests,
            ..*workload
        };
        let metrics = Metrics::of_jobs(&jobs, schedule, Totals::default());
        let mut sample = Sample::of(&metrics, workload.catalog.capacity);
        sample.groups.clear();
        sample
    };
    (0..SUBSETS.min(measured.len())).map(subset).collect()
}

/// Whether the gain in this metric could be due to which jobs the window happens to hold. Only a
/// mean or a percentile over the jobs can be tested in this way.
pub fn rests_on_few_jobs(baseline: &[Sample], policy: &[Sample], metric: usize) -> bool {
    let is_over_jobs = matches!(
        METRICS[metric].pooling,
        Pooling::Mean(_) | Pooling::Percentile(_)
    );
    is_over_jobs
        && windows::change(baseline, policy, metric).is_some_and(|change| change.interval[1] >= 0.0)
}
