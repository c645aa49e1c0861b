//! Compares one metric under two policies, and tests whether the difference is more than chance and
//! large enough to matter. A `Judgement` has one `Change` for each metric.

use serde::Serialize;

use super::blocks::{self, mean_of_groups};
use super::evidence::{Evidence, Method};
use super::metrics::{
    self, LONGEST_DELAY, LONGEST_EXCLUDING_DOWNTIME, LONGEST_EXCLUDING_LIMITS, MEAN_DELAY, METRICS,
    Pooling, Sample, Unit,
};
use super::windows;
use crate::core::replay::breakdown::Kind;
use crate::core::stats::{extent, mean};

/// A change that is smaller than this share of the baseline's value never counts.
pub const LEAST_SHARE: f64 = 0.05;
/// The longest delay depends on a single job, so it says little about later jobs. A fall only
/// counts if it is larger than this share.
const LONGEST_MARGIN: f64 = 0.10;
/// If the mean or the longest delay rises by more than this share, that counts as a loss beside any
/// gain, even if the rise could be chance.
pub const LARGE_RISE: f64 = 0.10;
/// The metrics in which a large rise counts even if it could be chance, each with the share above
/// which a rise is large. The share is higher if waits at limits are excluded. Those waits will still
/// set the longest delay on later jobs, whereas the next period may have no outage.
pub const LARGE_RISES: [(usize, f64); 4] = [
    (MEAN_DELAY, LARGE_RISE),
    (LONGEST_DELAY, LARGE_RISE),
    (LONGEST_EXCLUDING_DOWNTIME, LARGE_RISE),
    (LONGEST_EXCLUDING_LIMITS, 1.0),
];
/// With fewer pairs of replays than this, all of them would agree by chance too often.
pub const FEWEST_PAIRS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Better,
    Worse,
}

impl Direction {
    /// The direction of a change that adds `difference` to the value of this metric.
    pub(super) fn of(metric: usize, difference: f64) -> Self {
        if (difference < 0.0) == (METRICS[metric].unit != Unit::Share) {
            Self::Better
        } else {
            Self::Worse
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Change {
    /// The baseline's value on the unchanged trace, or its mean over sampled windows.
    pub baseline: f64,
    /// The policy's value, measured in the same way.
    pub value: f64,
    /// The range in which chance could put the change, as shares of the baseline's value.
    pub interval: [f64; 2],
    /// `None` for a change that could be chance, or is too small to matter. A `Judgement` makes an
    /// exception for the [`LARGE_RISES`].
    pub direction: Option<Direction>,
    /// Whether the change is at least 5% and noticeable, both on the unchanged trace and on average
    /// over any repeats.
    #[serde(skip)]
    pub is_sizeable: bool,
    /// The smallest difference between the two values that anyone would notice.
    #[serde(skip)]
    pub(super) noticeable: f64,
}

fn share((before, after): (f64, f64)) -> f64 {
    if before == after {
        0.0
    } else {
        after / before - 1.0
    }
}

/// Whether a change from the first value to the second is large enough to matter.
pub(super) fn matters(pair: (f64, f64), noticeable: f64) -> bool {
    share(pair).abs() >= LEAST_SHARE && (pair.1 - pair.0).abs() >= noticeable
}

/// The 99% interval of the relative changes in `pairs`, which are resamples of `blocks` blocks. A
/// verdict looks at a dozen metrics, so at 95% one of them would too often be clear by chance. With
/// few blocks a bootstrap interval is too narrow, so it is widened about as much as Student's t
/// widens a normal interval.
fn bootstrap_interval(estimate: f64, pairs: &[(f64, f64)], blocks: usize) -> Option<(f64, f64)> {
    let mut shares = Vec::from_iter(pairs.iter().copied().map(share));
    shares.sort_unstable_by(f64::total_cmp);
    let tail = shares.len() / 200;
    let (low, high) = (*shares.get(tail)?, shares[shares.len() - 1 - tail]);
    let widening =
        windows::student(blocks - 1) / 1.96 * (blocks as f64 / (blocks - 1) as f64).sqrt();
    let widened = |end: f64| {
        if estimate.is_finite() {
            (estimate + (end - estimate) * widening).max(-1.0)
        } else {
            end
        }
    };
    Some((widened(low).min(estimate), widened(high).max(estimate)))
}

impl Change {
    /// The change in the metric at this position of `METRICS`.
    pub fn of_metric(baseline: &Evidence, policy: &Evidence, metric: usize) -> Option<Self> {
        if baseline.method == Method::Windows {
            return windows::change(&baseline.samples, &policy.samples, metric);
        }
        let resample = || {
            blocks::resampled([&baseline.blocks, &policy.blocks], |drawn| {
                blocks::pooled(drawn, metric)
            })
        };
        Self::of(
            [baseline, policy],
            metric,
            |sample| sample.value(metric),
            resample,
        )
    }

    /// The change in a group's mean delay.
    pub fn of_group(
        baseline: &Evidence,
        policy: &Evidence,
        kind: Kind,
        name: &str,
    ) -> Option<Self> {
        Self::of_delay([baseline, policy], |sample| sample.group(kind, name))
    }

    /// The change in the mean delay of all the jobs outside the group.
    pub fn of_others(
        baseline: &Evidence,
        policy: &Evidence,
        kind: Kind,
        name: &str,
    ) -> Option<Self> {
        Self::of_delay([baseline, policy], |sample| {
            let others = sample
                .groups
                .get(&kind)?
                .iter()
                .filter(|(other, _)| *other != name)
                .map(|(_, &group)| group);
            Some((
                others.clone().map(|(jobs, _)| jobs).sum(),
                mean_of_groups(others)?,
            ))
        })
    }

    /// The change in the mean delay of some jobs. `jobs_of` gives their number and their mean delay
    /// in a sample.
    fn of_delay(
        sides: [&Evidence; 2],
        jobs_of: impl Fn(&Sample) -> Option<(usize, f64)>,
    ) -> Option<Self> {
        let resample = || {
            let [before, after] = sides
                .map(|side| Vec::from_iter(side.blocks.iter().map(|block| jobs_of(&block.sample))));
            blocks::resampled([&before, &after], |drawn| {
                mean_of_groups(drawn.iter().filter_map(|jobs| **jobs))
            })
        };
        Self::of(
            sides,
            MEAN_DELAY,
            |sample| Some(jobs_of(sample)?.1),
            resample,
        )
    }

    /// The change in the statistic that `of_sample` computes, which has the same unit as `metric`.
    /// `resample` is only called if the replay was cut into blocks.
    fn of(
        [baseline, policy]: [&Evidence; 2],
        metric: usize,
        of_sample: impl Fn(&Sample) -> Option<f64>,
        resample: impl FnOnce() -> Vec<(f64, f64)>,
    ) -> Option<Self> {
        let noticeable = baseline
            .samples
            .first()?
            .noticeable_against(policy.samples.first()?, metric)?;
        let exact @ (before, after) = (
            of_sample(baseline.samples.first()?)?,
            of_sample(policy.samples.first()?)?,
        );
        let is_small_fall_of_longest = matches!(METRICS[metric].pooling, Pooling::Longest)
            && (-LONGEST_MARGIN..0.0).contains(&share(exact));
        let mut is_sizeable = matters(exact, noticeable) && !is_small_fall_of_longest;
        let (pairs, interval);
        if let Method::Blocks(cut) = baseline.method {
            pairs = resample();
            interval = bootstrap_interval(share(exact), &pairs, cut.count);
        } else {
            pairs = metrics::pairs(&baseline.samples, &policy.samples, of_sample).collect();
            interval = extent(pairs.iter().copied().map(share));
            let means = (
                mean(pairs.iter().map(|pair| pair.0))?,
                mean(pairs.iter().map(|pair| pair.1))?,
            );
            is_sizeable &= matters(means, noticeable) && share(exact) * share(means) > 0.0;
        }
        let (low, high) = interval.unwrap_or((share(exact), share(exact)));
        let is_clear = pairs.len() >= FEWEST_PAIRS && (low > 0.0 || high < 0.0) && is_sizeable;
        Some(Self {
            baseline: before,
            value: after,
            interval: [low, high],
            direction: is_clear.then_some(Direction::of(metric, after - before)),
            is_sizeable,
            noticeable,
        })
    }

    /// Whether the value has risen by more than this share, and by enough to notice.
    pub(super) fn rises_by_more_than(&self, share: f64) -> bool {
        self.share() > share && matters((self.baseline, self.value), self.noticeable)
    }

    /// Whether the interval includes zero.
    pub fn could_be_chance(&self) -> bool {
        self.interval[0] <= 0.0 && self.interval[1] >= 0.0
    }

    /// The change from `baseline` to `value`, as a share of the baseline's value.
    pub fn share(&self) -> f64 {
        share((self.baseline, self.value))
    }
}
