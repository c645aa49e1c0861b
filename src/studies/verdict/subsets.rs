//! Tests whether a gain on a short window is spread over enough jobs to be expected on other jobs.
//!
//! Repeats replay the same jobs, so they cannot show that a gain comes from a few of them. The jobs
//! are therefore dealt into subsets, and the gain has to show across those subsets. In survey
//! sampling, this is called the method of random groups.

use rustc_hash::FxHashMap;

use super::change::Direction;
use super::metrics::{METRICS, Pooling, Sample};
use super::windows::{paired_difference, pairs};
use crate::core::replay::Schedule;
use crate::core::replay::metrics::Metrics;
use crate::core::replay::timeline::Totals;
use crate::core::workload::{Request, Workload};

/// This is a prime, so that a repeating pattern of fewer jobs gives every subset the same mix.
const SUBSETS: usize = 11;

/// Deals the measured jobs out to the subsets in turn, and returns each job with the number of its
/// subset. The tasks of an array tend to gain or lose together, so they are dealt as one job.
fn deal(workload: &Workload) -> Vec<(usize, usize)> {
    let (mut turns, mut of_array) = (0, FxHashMap::default());
    let mut next = || {
        turns += 1;
        (turns - 1) % SUBSETS
    };
    let site = workload.catalog.site.as_ref();
    let with_subset = |job: usize| match site.map(|site| site.job(&workload.requests[job]).array) {
        None | Some(0) => (job, next()),
        Some(array) => (job, *of_array.entry(array).or_insert_with(&mut next)),
    };
    workload.measured().map(with_subset).collect()
}

/// Measures each subset that has jobs.
pub fn measure(workload: &Workload, schedule: &Schedule) -> Vec<Sample> {
    let dealt = deal(workload);
    let mut requests: Vec<Request> = workload.requests.to_vec();
    let subset = |number: usize| {
        for &(job, subset) in &dealt {
            requests[job].is_background = subset != number;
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
    let count = dealt.iter().map(|&(_, subset)| subset + 1).max();
    (0..count.unwrap_or(0)).map(subset).collect()
}

/// Whether the gain in this metric could be due to which jobs the window happens to hold. Only
/// evidence from repeats has subsets.
pub fn rests_on_few_jobs(baseline: &[Sample], policy: &[Sample], metric: usize) -> bool {
    if baseline.is_empty() {
        return false;
    }
    // A total such as idle capacity belongs to the whole cluster, so a subset has no value for it.
    if matches!(METRICS[metric].pooling, Pooling::Sum) {
        return baseline.len() < SUBSETS;
    }
    let difference = paired_difference(&pairs(baseline, policy, metric), metric);
    difference.and_then(|(_, direction)| direction) != Some(Direction::Better)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::studies::verdict::metrics::{IDLE_WHILE_QUEUED, LONGEST_DELAY, MEAN_DELAY};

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
        assert!(fails(&in_one, LONGEST_DELAY));
    }

    #[test]
    fn a_gain_in_a_total_needs_a_job_in_every_subset() {
        let fails = |count| {
            let subsets = subsets(&vec![None; count]);
            rests_on_few_jobs(&subsets, &subsets, IDLE_WHILE_QUEUED)
        };
        assert_eq!([SUBSETS - 1, SUBSETS].map(fails), [true, false]);
    }
}
