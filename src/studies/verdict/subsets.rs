//! Tests whether a gain on a short window is spread over enough jobs to be expected on other jobs.
//!
//! Repeats replay the same jobs, so they cannot show that a gain comes from a few of them. The jobs
//! are therefore dealt into subsets, and the gain has to show across those subsets. In survey
//! sampling, this is called the method of random groups.

use super::change::Direction;
use super::metrics::{METRICS, Pooling, Sample};
use super::windows::{paired_difference, pairs};
use crate::core::replay::Schedule;
use crate::core::replay::metrics::Metrics;
use crate::core::replay::timeline::Totals;
use crate::core::workload::{Request, Workload};

/// This is a prime, so that a repeating pattern of fewer jobs gives every subset the same mix.
const SUBSETS: usize = 11;

/// Deals the measured jobs out to the subsets in turn, and measures each subset.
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
/// mean or a percentile over the jobs can be tested in this way, and only evidence from repeats
/// has subsets.
pub fn rests_on_few_jobs(baseline: &[Sample], policy: &[Sample], metric: usize) -> bool {
    let is_over_jobs = matches!(
        METRICS[metric].pooling,
        Pooling::Mean(_) | Pooling::Percentile(_)
    );
    if !is_over_jobs || baseline.is_empty() {
        return false;
    }
    let difference = paired_difference(&pairs(baseline, policy, metric), metric);
    difference.and_then(|(_, direction)| direction) != Some(Direction::Better)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::studies::verdict::metrics::{LONGEST_DELAY, MEAN_DELAY};

    /// Subsets in which every metric has the given value.
    fn subsets(values: &[Option<f64>]) -> Vec<Sample> {
        let subset = |&value| Sample {
            values: vec![value; METRICS.len()],
            ..Sample::default()
        };
        values.iter().map(subset).collect()
    }

    #[test]
    fn a_gain_must_show_in_several_subsets() {
        let fails = |after: &[Option<f64>], metric| {
            rests_on_few_jobs(&subsets(&[Some(10.0); 5]), &subsets(after), metric)
        };
        let in_one = [1.0, 10.0, 10.0, 10.0, 10.0].map(Some);
        assert!(!fails(&[6.0, 7.0, 5.0, 8.0, 6.0].map(Some), MEAN_DELAY));
        assert!(fails(&in_one, MEAN_DELAY));
        assert!(
            fails(&[Some(1.0), None, None, None, None], MEAN_DELAY),
            "a metric that covers one job, such as the only job with an SLA"
        );
        assert!(!fails(&in_one, LONGEST_DELAY));
    }
}
