//! One figure under two policies, and whether the difference is more than chance.

use serde::Serialize;

use super::figures::{FIGURES, MEAN_DELAY, Sample, Unit};
use crate::core::replay::breakdown::Kind;
use crate::core::stats::{extent, mean, ratio};

/// A smaller share of the baseline's figure is no reason for anything.
pub const LEAST_SHARE: f64 = 0.05;
/// Fewer pairs of replays agree by chance too often.
pub const FEWEST_PAIRS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Better,
    Worse,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Change {
    /// In the replays of the trace as it is.
    pub baseline: f64,
    pub value: f64,
    /// The least and the greatest change in any pair of replays, as shares of the baseline's figure there.
    pub interval: [f64; 2],
    /// `None` for a change that could be chance, or is too small to matter.
    pub direction: Option<Direction>,
    /// Whether it is 5% or more and could be noticed, in the trace as it is and over all pairs.
    #[serde(skip)]
    pub is_sizeable: bool,
}

fn share((before, after): (f64, f64)) -> f64 {
    if before == after {
        0.0
    } else {
        after / before - 1.0
    }
}

impl Change {
    /// Of the figure at this position. Each policy's first sample is of the trace as it is.
    pub fn of_figure(baseline: &[Sample], own: &[Sample], figure: usize) -> Option<Self> {
        let noticeable = *baseline.first()?.noticeable.get(figure)?;
        Self::of(
            baseline,
            own,
            |sample| sample.value(figure),
            noticeable,
            FIGURES[figure].unit != Unit::Share,
        )
    }

    /// Of a group's mean delay.
    pub fn of_group(baseline: &[Sample], own: &[Sample], group: &(Kind, String)) -> Option<Self> {
        let noticeable = *baseline.first()?.noticeable.get(MEAN_DELAY)?;
        Self::of(
            baseline,
            own,
            |sample| Some(sample.groups.get(group)?.1),
            noticeable,
            true,
        )
    }

    /// Of the mean delay of all jobs but those of the group.
    pub fn of_others(baseline: &[Sample], own: &[Sample], group: &(Kind, String)) -> Option<Self> {
        let of = |sample: &Sample| {
            // In order, since sums of fractions depend on it.
            let mut others = Vec::from_iter(
                sample
                    .groups
                    .iter()
                    .filter(|(key, _)| key.0 == group.0 && *key != group),
            );
            others.sort_by_key(|(key, _)| *key);
            let total = others
                .iter()
                .map(|&(_, &(jobs, delay))| jobs as f64 * delay)
                .sum();
            ratio(
                total,
                others.iter().map(|(_, (jobs, _))| jobs).sum::<usize>() as f64,
            )
        };
        Self::of(
            baseline,
            own,
            of,
            *baseline.first()?.noticeable.get(MEAN_DELAY)?,
            true,
        )
    }

    fn of(
        baseline: &[Sample],
        own: &[Sample],
        of: impl Fn(&Sample) -> Option<f64>,
        noticeable: f64,
        is_less_better: bool,
    ) -> Option<Self> {
        let exact @ (before, after) = (of(baseline.first()?)?, of(own.first()?)?);
        let pairs: Vec<(f64, f64)> = baseline
            .iter()
            .zip(own)
            .filter_map(|(before, after)| of(before).zip(of(after)))
            .collect();
        let (low, high) = extent(pairs.iter().copied().map(share))?;
        let usual = (
            mean(pairs.iter().map(|pair| pair.0))?,
            mean(pairs.iter().map(|pair| pair.1))?,
        );
        let matters = |pair: (f64, f64)| {
            share(pair).abs() >= LEAST_SHARE && (pair.1 - pair.0).abs() >= noticeable
        };
        let is_sizeable = matters(exact) && matters(usual) && share(exact) * share(usual) > 0.0;
        let is_clear = pairs.len() >= FEWEST_PAIRS && (low > 0.0 || high < 0.0) && is_sizeable;
        let direction = if (after < before) == is_less_better {
            Direction::Better
        } else {
            Direction::Worse
        };
        Some(Self {
            baseline: before,
            value: after,
            interval: [low, high],
            direction: is_clear.then_some(direction),
            is_sizeable,
        })
    }

    /// Whether some pair of replays shows no change, or the opposite one.
    pub fn could_be_chance(&self) -> bool {
        self.interval[0] <= 0.0 && self.interval[1] >= 0.0
    }

    /// The change in the trace as it is, as a share of the baseline's figure.
    pub fn share(&self) -> f64 {
        share((self.baseline, self.value))
    }
}
