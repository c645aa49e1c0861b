//! Tests whether a gain on a short window is spread over enough time to be expected again.
//!
//! The longest waits and the cluster's totals are mostly set by the worst period of congestion, and
//! one flood of short jobs can set the median delay and the slowdown. Every repeat, and every
//! subset of the jobs, contains that same event. The window is therefore also cut into equal
//! periods, and a gain in such a metric has to show across them.
//!
//! A gain in a mean delay is exempt. In backtests, such gains hold on later jobs nearly as often
//! when they fail this test as when they pass it.

use super::blocks::Cut;
use super::metrics::{METRICS, Pooling, Unit, Values, lower_and_higher, pairs, values};
use crate::core::replay::Schedule;
use crate::core::workload::Workload;

const PERIODS: usize = 11;

/// Measures each period.
pub fn measure(workload: &Workload, schedule: &Schedule) -> Vec<Values> {
    Cut::of_equal_parts(workload, PERIODS).measure(workload, schedule, |_, metrics| values(metrics))
}

/// Whether the gain in this metric could be due to luck in one short period. Only evidence from
/// repeats has periods.
pub fn rests_on_short_time(baseline: &[Values], policy: &[Values], metric: usize) -> bool {
    let is_mean_delay = matches!(
        (METRICS[metric].pooling, METRICS[metric].unit),
        (Pooling::Mean(_), Unit::Minutes)
    );
    let (lower, higher) = lower_and_higher(pairs(baseline, policy, |period| period[metric]));
    // This is a sign test, which ignores the periods in which nothing changes. Five periods to
    // none, seven to one, and nine to two each happen by chance about 3% of the time.
    !is_mean_delay && !baseline.is_empty() && lower < 5 + 2 * higher
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::studies::verdict::metrics::{
        IDLE_WHILE_QUEUED, LONGEST_DELAY, MEAN_DELAY, SLOWDOWN,
    };

    /// Whether a gain fails the test if the metric is lower and higher in these numbers of periods.
    fn fails(metric: usize, lower: usize, higher: usize) -> bool {
        let period = |value: f64| [Some(value); METRICS.len()];
        let mut after = [vec![period(1.0); lower], vec![period(11.0); higher]].concat();
        after.resize(PERIODS, period(10.0));
        rests_on_short_time(&[period(10.0); PERIODS], &after, metric)
    }

    #[test]
    fn a_gain_must_show_in_most_periods_that_change_unless_it_is_in_a_mean_delay() {
        for metric in [LONGEST_DELAY, IDLE_WHILE_QUEUED, SLOWDOWN] {
            for (fewest_lower, higher) in [(5, 0), (7, 1), (9, 2)] {
                assert!(!fails(metric, fewest_lower, higher));
                assert!(fails(metric, fewest_lower - 1, higher));
            }
        }
        assert!(!fails(MEAN_DELAY, 1, 0));
    }
}
