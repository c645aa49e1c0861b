//! Tests whether a gain on a short window is spread over enough jobs to be expected on other jobs.
//!
//! Repeats replay the same jobs, so they cannot show that a gain comes from a few of them. The jobs
//! are therefore dealt into subsets, and the gain has to show across those subsets. In survey
//! sampling, this is called the method of random groups.

use rustc_hash::FxHashMap;

use super::arrays::Array;
use super::metrics::{MEAN_DELAY, METRICS, Pooling, Values, lower_and_higher, pairs, values};
use crate::core::replay::Schedule;
use crate::core::replay::metrics::Metrics;
use crate::core::replay::timeline::Totals;
use crate::core::workload::{Request, Workload};

/// This is a prime, so that a repeating pattern of fewer jobs gives every subset the same mix.
const SUBSETS: usize = 11;
/// A gain must show in this many subsets, which happens by chance about 3% of the time. The test
/// only counts the subsets, because one very large gain would hide all the others in a t-test.
const FEWEST_SHOWING: usize = 9;

/// Deals the measured jobs out to the subsets in turn, and returns each job with the number of its
/// subset. The tasks of an array are dealt as one job.
fn deal(workload: &Workload) -> Vec<(usize, usize)> {
    let (mut turns, mut of_array) = (0, FxHashMap::default());
    let mut next = || {
        turns += 1;
        (turns - 1) % SUBSETS
    };
    let with_subset = |job: usize| match Array::of(workload, &workload.requests[job]) {
        None => (job, next()),
        Some(array) => (job, *of_array.entry(array).or_insert_with(&mut next)),
    };
    workload.measured().map(with_subset).collect()
}

/// Measures each subset that has jobs.
pub fn measure(workload: &Workload, schedule: &Schedule) -> Vec<Values> {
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
        values(&Metrics::of_jobs(&jobs, schedule, Totals::default()))
    };
    let count = dealt.iter().map(|&(_, subset)| subset + 1).max();
    (0..count.unwrap_or(0)).map(subset).collect()
}

/// Whether the gain in this metric could be due to which jobs the window happens to hold. Only
/// evidence from repeats has subsets.
pub fn rests_on_few_jobs(baseline: &[Values], policy: &[Values], metric: usize) -> bool {
    let count = |metric: usize| lower_and_higher(pairs(baseline, policy, |subset| subset[metric]));
    let showing = match METRICS[metric].pooling {
        // A total such as idle capacity belongs to the whole cluster, so a subset has no value for
        // it. Its gain rests on the jobs that the policy moves, in either direction.
        Pooling::Sum => {
            let (lower, higher) = count(MEAN_DELAY);
            lower + higher
        }
        _ => {
            let (lower, _) = count(metric);
            lower
        }
    };
    !baseline.is_empty() && showing < FEWEST_SHOWING
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::studies::verdict::metrics::{IDLE_WHILE_QUEUED, LONGEST_DELAY};

    /// Subsets in which every metric is 10, apart from the first ones, which have the given values.
    fn subsets(first: &[Option<f64>]) -> Vec<Values> {
        let subset = |at: usize| [*first.get(at).unwrap_or(&Some(10.0)); METRICS.len()];
        (0..SUBSETS).map(subset).collect()
    }

    fn fails(after: &[Option<f64>], metric: usize) -> bool {
        rests_on_few_jobs(&subsets(&[]), &subsets(after), metric)
    }

    #[test]
    fn a_gain_must_show_in_nine_subsets_however_large_it_is() {
        for metric in [MEAN_DELAY, LONGEST_DELAY] {
            assert!(fails(&[Some(1.0); 8], metric));
            assert!(fails(&[Some(11.0); 11], metric));
            assert!(fails(&[None; 11], metric));
            let mut uneven = [Some(9.9); 9];
            uneven[0] = Some(0.1);
            assert!(!fails(&uneven, metric));
        }
    }

    #[test]
    fn a_gain_in_a_total_needs_jobs_to_move_in_nine_subsets() {
        assert!(fails(&[Some(1.0); 8], IDLE_WHILE_QUEUED));
        assert!(!fails(&[Some(11.0); 9], IDLE_WHILE_QUEUED));
    }
}
