//! Cuts a replay into consecutive windows and compares the delays in each, so that a tuning does
//! not depend on a single period of congestion.

use serde::Serialize;

use super::longest::LongestAllowed;
use crate::core::replay::Schedule;
use crate::core::replay::longest::DelayMeter;
use crate::core::stats::{mean, ratio};
use crate::core::workload::Workload;
use crate::core::workload::time::minutes;

const FEWEST_JOBS: usize = 200;
/// A window's longest delay under the baseline counts as at least this share of the longest delay
/// in any window. A wait that would be normal in a busy month should not count as a bad worst case
/// in a quiet month.
const QUIET_FLOOR: f64 = 0.9;

/// The delays of consecutively submitted jobs. Each pair has the baseline's value and then the
/// candidate's.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct JudgedWindow {
    pub jobs: usize,
    pub is_unseen: bool,
    pub mean_delay_min: [f64; 2],
    pub max_delay_min: [f64; 2],
    /// The longest delays as [`LongestAllowed`] compares them.
    #[serde(skip)]
    comparable_longest_min: [f64; 2],
    /// The candidate's longest delay, excluding downtime.
    #[serde(skip)]
    pub(super) longest_wait_min: f64,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Windows(pub Vec<JudgedWindow>);

impl Windows {
    /// Cuts the workload into at most `most` windows with equal numbers of jobs, and adds them.
    pub fn add(
        &mut self,
        workload: &Workload,
        schedules: [&Schedule; 2],
        most: usize,
        is_unseen: bool,
    ) {
        let counted = workload.counted();
        let size = counted
            .len()
            .div_ceil((counted.len() / FEWEST_JOBS).clamp(1, most))
            .max(1);
        let mut delays = vec![[const { Vec::new() }; 2]; counted.len().div_ceil(size)];
        for (side, schedule) in schedules.into_iter().enumerate() {
            for (job, delay) in schedule.delays(workload) {
                delays[(job - counted.start) / size][side].push((job, delay));
            }
        }
        let mut meters = schedules.map(|schedule| DelayMeter::new(workload, schedule));
        let allowed = LongestAllowed::by(&mut meters[0]);
        for sides in delays.iter().filter(|sides| !sides[0].is_empty()) {
            let in_minutes = |side: usize| sides[side].iter().map(|&(_, delay)| minutes(delay));
            let [before, after] =
                [0, 1].map(|side| meters[side].longest(sides[side].iter().copied()));
            let comparable = [
                allowed.comparable(before).max(allowed.least),
                allowed.comparable(after),
            ];
            self.0.push(JudgedWindow {
                jobs: sides[0].len(),
                is_unseen,
                mean_delay_min: [0, 1].map(|side| mean(in_minutes(side)).unwrap_or(0.0)),
                max_delay_min: [0, 1].map(|side| in_minutes(side).fold(0.0, f64::max)),
                comparable_longest_min: comparable.map(minutes),
                longest_wait_min: minutes(after.excluding_downtime),
            });
        }
    }

    /// The highest ratio, in any window, of the candidate's longest delay to the baseline's.
    pub fn worst_longest_ratio(&self) -> Option<f64> {
        let longest = || self.0.iter().map(|window| window.comparable_longest_min);
        let floor = QUIET_FLOOR * longest().map(|[before, _]| before).fold(0.0, f64::max);
        let ratios = longest().filter_map(|[before, after]| ratio(after, before.max(floor)));
        ratios.reduce(f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_window_neither_condemns_nor_acquits() {
        let window = |mean_delay_min, max_delay_min| JudgedWindow {
            jobs: 500,
            is_unseen: false,
            mean_delay_min,
            max_delay_min,
            comparable_longest_min: max_delay_min,
            longest_wait_min: max_delay_min[1],
        };
        let (busy, quiet) = (
            window([100.0, 50.0], [1000.0, 950.0]),
            window([1.0, 3.0], [10.0, 90.0]),
        );
        let windows = Windows(vec![busy, quiet]);
        assert_eq!(windows.worst_longest_ratio(), Some(0.95));
        let windows = Windows(vec![busy, quiet, window([80.0, 20.0], [500.0, 1350.0])]);
        assert_eq!(windows.worst_longest_ratio(), Some(1.5));
    }
}
