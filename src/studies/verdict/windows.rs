//! Compares two policies that ran on the same sampled windows. It estimates each metric's mean over
//! the windows, and tests a difference with Student's paired t interval.

use super::change::{Change, Direction, FEWEST_PAIRS, LEAST_SHARE};
use super::metrics::{Sample, pairs};
use crate::core::stats::mean;

/// A mean over windows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub mean: f64,
    /// Half the width of the mean's 95% interval, or `None` if there is only one window.
    pub margin: Option<f64>,
}

/// The two-sided 95% point of Student's t.
pub(super) fn student(freedom: usize) -> f64 {
    const FEW: [f64; 10] = [
        12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228,
    ];
    // Beyond the table, the Cornish-Fisher expansion is accurate to within 0.005.
    let many = || 1.96 + 2.372 / freedom as f64 + 2.823 / (freedom as f64).powi(2);
    FEW.get(freedom - 1).copied().unwrap_or_else(many)
}

impl Estimate {
    pub fn of(values: &[f64]) -> Option<Self> {
        let (mean, count) = (mean(values.iter().copied())?, values.len());
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Self {
            mean,
            margin: (count > 1)
                .then(|| student(count - 1) * (squares / (count * (count - 1)) as f64).sqrt()),
        })
    }

    pub fn of_metric(windows: &[Sample], metric: usize) -> Option<Self> {
        Self::of(&Vec::from_iter(
            windows.iter().filter_map(|window| window.value(metric)),
        ))
    }

    pub fn interval(self) -> Option<[f64; 2]> {
        self.margin
            .map(|margin| [self.mean - margin, self.mean + margin])
    }
}

/// The change in one metric. Its interval is that of the mean difference per window, as a share of
/// the baseline's mean.
pub(super) fn change(baseline: &[Sample], policy: &[Sample], metric: usize) -> Option<Change> {
    let (befores, differences): (Vec<f64>, Vec<f64>) =
        pairs(baseline, policy, |window| window.value(metric))
            .map(|(before, after)| (before, after - before))
            .unzip();
    let (before, difference) = (mean(befores)?, Estimate::of(&differences)?);
    let is_significant = differences.len() >= FEWEST_PAIRS
        && difference
            .margin
            .is_some_and(|margin| difference.mean.abs() > margin);
    let share = |part: f64| if part == 0.0 { 0.0 } else { part / before };
    let interval = difference
        .interval()
        .unwrap_or([difference.mean; 2])
        .map(share);
    let noticeable = mean(
        baseline
            .iter()
            .zip(policy)
            .filter_map(|(before, after)| before.noticeable_against(after, metric)),
    )?;
    let is_sizeable =
        share(difference.mean).abs() >= LEAST_SHARE && difference.mean.abs() >= noticeable;
    Some(Change {
        baseline: before,
        value: before + difference.mean,
        interval,
        direction: (is_significant && is_sizeable)
            .then_some(Direction::of(metric, difference.mean)),
        is_sizeable,
        noticeable,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_students() {
        let Estimate { mean, margin } = Estimate::of(&[1.0, 2.0, 3.0, 6.0]).unwrap();
        assert!(mean == 3.0 && (margin.unwrap() - 3.437).abs() < 0.001);
        for (freedom, point) in [(11, 2.201), (30, 2.042), (120, 1.980)] {
            assert!((student(freedom) - point).abs() < 0.005);
        }
        assert_eq!(Estimate::of(&[1.0]).unwrap().margin, None);
    }
}
