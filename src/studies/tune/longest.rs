//! Reduces the two longest delays of a replay, that of the limit-bound jobs and that of the other
//! jobs, to one number that a tuning can compare with the baseline's. Both exclude downtime.

use crate::core::replay::Schedule;
use crate::core::replay::longest::LongestDelays;
use crate::core::stats::mean;
use crate::core::workload::Workload;
use crate::core::workload::time::{Millis, round_millis};
use crate::studies::verdict::LARGE_RISE;

/// What the baseline's longest delays allow a candidate.
#[derive(Debug, Clone, Copy, Default)]
pub struct LongestAllowed {
    /// The baseline's longest delay among all jobs.
    pub overall: Millis,
    /// The baseline's longest delay excluding limit-bound jobs, or `least` if that is longer.
    pub unbound: Millis,
    /// As in the verdict, a job is not starving if it waits for less than the mean run time. This
    /// only applies as far as the limit-bound jobs wait that long too.
    pub least: Millis,
}

impl LongestAllowed {
    pub fn by(workload: &Workload, baseline: &Schedule) -> Self {
        let run_times = baseline
            .delays(workload)
            .map(|(job, _)| baseline.run_time(workload, job) as f64);
        let longest = LongestDelays::of(workload, baseline);
        let least = round_millis(mean(run_times).unwrap_or(0.0)).min(longest.limit_bound);
        Self {
            overall: longest.overall(),
            unbound: longest.unbound.max(least),
            least,
        }
    }

    /// The number to compare with `unbound`.
    ///
    /// Limit-bound jobs must not starve either, but they may exceed the other jobs' longest delay by
    /// as much as they do under the baseline. The verdict's margin is added to that excess, because
    /// otherwise an unchanged wait at a limit would keep every ratio from falling below 1.
    pub fn comparable(self, longest: LongestDelays) -> Millis {
        let excess = (self.overall - self.unbound) as f64 * (1.0 + LARGE_RISE);
        longest
            .unbound
            .max(longest.limit_bound - round_millis(excess))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_kind_of_job_can_set_the_comparable_delay() {
        let comparable = |overall, unbound, limit_bound| {
            let allowed = LongestAllowed {
                overall,
                unbound: 100,
                least: 0,
            };
            allowed.comparable(LongestDelays {
                unbound,
                limit_bound,
            })
        };
        assert_eq!(comparable(1100, 80, 1100), 80);
        assert_eq!(comparable(1100, 300, 1100), 300);
        assert_eq!(comparable(1100, 80, 1400), 300);
        assert_eq!(comparable(100, 80, 90), 90);
    }
}
