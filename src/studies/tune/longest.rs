//! Reduces the longest delays of a replay, with and without waits at limits, to one number that a
//! tuning can compare with the baseline's. Both exclude downtime.

use crate::core::replay::longest::{DelayMeter, LongestDelays};
use crate::core::workload::time::{Millis, round_millis};
use crate::studies::verdict::LARGE_RISE;

/// What the baseline's longest delays allow a candidate.
#[derive(Debug, Clone, Copy, Default)]
pub struct LongestAllowed {
    /// The baseline's longest delay, including waits at limits.
    pub with_limits: Millis,
    /// The baseline's longest delay excluding waits at limits, or `least` if that is longer.
    pub without_limits: Millis,
    /// Excluding the waits at limits can leave almost nothing. As in the verdict, a delay below the
    /// usual run time is then allowed in any case.
    pub least: Millis,
}

impl LongestAllowed {
    pub fn by(baseline: &mut DelayMeter) -> Self {
        let longest = baseline.longest_of_all();
        let least = match longest.excluding_limits < longest.excluding_downtime {
            true => baseline.usual_run_time().min(longest.excluding_downtime),
            false => 0,
        };
        Self {
            with_limits: longest.excluding_downtime,
            without_limits: longest.excluding_limits.max(least),
            least,
        }
    }

    /// The number to compare with `without_limits`.
    ///
    /// The jobs behind a limit must not starve either, so the longest delay of all counts too, less
    /// the part that limits add under the baseline. The verdict's margin is added to that part,
    /// because otherwise an unchanged wait at a limit would keep every ratio from falling below 1.
    pub fn comparable(self, longest: LongestDelays) -> Millis {
        let added = (self.with_limits - self.without_limits) as f64 * (1.0 + LARGE_RISE);
        longest
            .excluding_limits
            .max(longest.excluding_downtime - round_millis(added))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_longest_delay_can_decide() {
        let comparable = |with_limits, excluding_limits, excluding_downtime| {
            let allowed = LongestAllowed {
                with_limits,
                without_limits: 100,
                least: 0,
            };
            allowed.comparable(LongestDelays {
                excluding_downtime,
                excluding_limits,
                at_limits: 0,
            })
        };
        assert_eq!(comparable(1100, 80, 1100), 80);
        assert_eq!(comparable(1100, 300, 1100), 300);
        assert_eq!(comparable(1100, 80, 1400), 300);
        assert_eq!(comparable(100, 80, 90), 90);
    }
}
