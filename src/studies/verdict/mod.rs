//! Decides whether a policy beats the baseline. Every command that gives a verdict calls
//! `Judgement::of` with the `Evidence` on both policies.
//!
//! `metrics` lists what is compared, `evidence` holds the measurements, and `change` tests the
//! difference in one metric. The intervals for that test come from `repeats`, `blocks` or
//! `windows`. On a short window, `subsets` and `periods` check that a gain does not come from a few
//! jobs or from a short time. `groups` finds the jobs that pay or gain, and `advice` turns the
//! verdict into advice.

mod advice;
mod arrays;
mod blocks;
mod change;
mod evidence;
mod groups;
pub mod metrics;
mod periods;
mod repeats;
mod subsets;
#[cfg(test)]
mod tests;
mod windows;

use serde::{Serialize, Serializer};

pub use self::advice::{Advice, Objection};
pub use self::change::{Change, Direction, FEWEST_PAIRS, LARGE_RISE, LARGE_RISES, LEAST_SHARE};
pub use self::evidence::{Evidence, Method};
pub use self::groups::Affected;
use self::groups::most_affected;
pub use self::metrics::Sample;
use self::metrics::{
    IDLE_WHILE_QUEUED, LONGEST_DELAYS, LONGEST_EXCLUDING_LIMITS, MEAN_DELAY, METRICS, Role,
    lower_and_higher, pairs,
};
pub use self::repeats::Repeats;
pub use self::windows::Estimate;
use crate::core::workload::time::DAY;

/// The outcome of a comparison. The variants are ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Better,
    Mixed,
    Inconclusive,
    Worse,
}

impl Verdict {
    pub const ALL: [Self; 4] = [Self::Better, Self::Mixed, Self::Inconclusive, Self::Worse];

    /// `gains` says that some metric is clearly better, and `loses` that some metric is clearly
    /// worse.
    pub fn of(gains: bool, loses: bool) -> Self {
        match (gains, loses) {
            (true, false) => Self::Better,
            (true, true) => Self::Mixed,
            (false, true) => Self::Worse,
            (false, false) => Self::Inconclusive,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Mixed => "mixed",
            Self::Inconclusive => "inconclusive",
            Self::Worse => "worse",
        }
    }
}

/// The data from which the intervals of a judgement were computed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub enum Basis {
    /// The count of pairs includes the replays of the unchanged trace.
    Repeats {
        pairs: usize,
    },
    /// The policy had the lower mean delay in `won` blocks, and the higher one in `lost`.
    Blocks {
        blocks: usize,
        block_days: i64,
        won: usize,
        lost: usize,
    },
    Windows {
        windows: usize,
    },
}

impl Basis {
    fn of(baseline: &Evidence, policy: &Evidence) -> Self {
        let samples = baseline.samples.len().min(policy.samples.len());
        let delays = pairs(&baseline.blocks, &policy.blocks, |block| {
            block.sample.value(MEAN_DELAY)
        });
        let (won, lost) = lower_and_higher(delays);
        match baseline.method {
            Method::Repeats => Self::Repeats { pairs: samples },
            Method::Windows => Self::Windows { windows: samples },
            Method::Blocks(cut) => Self::Blocks {
                blocks: cut.count,
                block_days: cut.length / DAY,
                won,
                lost,
            },
        }
    }

    /// Whether there is enough data to tell a change from chance.
    pub fn is_enough(self) -> bool {
        !matches!(
            self,
            Self::Repeats {
                pairs: ..FEWEST_PAIRS
            } | Self::Windows {
                windows: ..FEWEST_PAIRS
            }
        )
    }
}

/// A gain on a short window is isolated if it comes from too few jobs or from too short a time. It
/// may be clear, but it cannot be expected on later jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum IsolatedGain {
    FewJobs,
    ShortTime,
}

impl IsolatedGain {
    /// Returns `None` if the gain in this metric is spread over enough jobs and enough time.
    fn of(baseline: &Evidence, policy: &Evidence, metric: usize) -> Option<Self> {
        if subsets::rests_on_few_jobs(&baseline.subsets, &policy.subsets, metric) {
            return Some(Self::FewJobs);
        }
        periods::rests_on_short_time(&baseline.periods, &policy.periods, metric)
            .then_some(Self::ShortTime)
    }

    pub fn clause(self) -> &'static str {
        match self {
            Self::FewJobs => "the gain comes from too few jobs to be expected on later ones",
            Self::ShortTime => "the gain comes from too short a time to be expected on later jobs",
        }
    }
}

/// The verdict and the advice on one policy, with the changes that led to them.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub advice: Advice,
    /// Why a policy that is better should still not be adopted.
    #[serde(serialize_with = "as_sentence")]
    pub withheld: Option<Objection>,
    #[serde(rename = "intervals_from")]
    pub basis: Basis,
    /// The changes in the order of [`METRICS`], with `None` for a metric that does not apply.
    #[serde(serialize_with = "by_key")]
    pub changes: Vec<Option<Change>>,
    /// The metrics whose gain only comes from delaying the jobs that were waiting when the window
    /// began.
    #[serde(skip)]
    pub unearned: Vec<usize>,
    /// Whether the mean delay is worse only because the jobs that were waiting when the window
    /// began start sooner. The loss still counts, since those jobs are in no metric.
    #[serde(skip)]
    pub pays_for_backlog: bool,
    /// This is set if there are gains, and every one of them is isolated. It describes the first
    /// gain. Unless there is also a loss, the verdict is then `Inconclusive`.
    #[serde(skip)]
    pub isolated_gain: Option<IsolatedGain>,
    /// How many more jobs never start than under the baseline, including jobs from before the
    /// window.
    #[serde(skip)]
    pub more_rejected: usize,
    /// Whether the jobs that a filter leaves out of the metrics lose under the policy.
    #[serde(skip)]
    pub harms_filtered_out: bool,
    /// Whether a filter leaves out jobs that share the cluster with the measured ones.
    #[serde(skip)]
    pub has_filtered_out: bool,
    pub who_pays: Option<Affected>,
    pub who_gains: Option<Affected>,
}

fn by_key<S: Serializer>(changes: &[Option<Change>], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(
        METRICS
            .iter()
            .zip(changes)
            .filter_map(|(metric, change)| Some((metric.key, change.as_ref()?))),
    )
}

fn as_sentence<S: Serializer>(objection: &Option<Objection>, to: S) -> Result<S::Ok, S::Error> {
    objection.as_ref().map(Objection::sentence).serialize(to)
}

/// A metric under the baseline and under the policy, if the jobs that were waiting when the window
/// began are included. It is `None` if there were no such jobs.
fn with_earlier_jobs(baseline: &Evidence, policy: &Evidence, metric: usize) -> Option<(f64, f64)> {
    let [before, after] =
        [baseline, policy].map(|side| side.with_earlier_jobs.as_ref()?.value(metric));
    before.zip(after)
}

/// Whether a metric is still lower once the jobs that were already waiting are included.
fn gain_holds(baseline: &Evidence, policy: &Evidence, metric: usize) -> bool {
    with_earlier_jobs(baseline, policy, metric)
        .is_none_or(|(before, after)| after < before && change::matters((before, after), 0.0))
}

/// Whether the metric at this position of `LONGEST_DELAYS` leaves out a wait of the baseline that is
/// long enough to hide a rise. If it does not, it would only repeat what an earlier metric says.
fn leaves_out_a_long_wait(baseline: &Evidence, place: usize) -> bool {
    baseline.samples.iter().any(|sample| {
        let values = LONGEST_DELAYS.map(|metric| sample.value(metric));
        let previous = values[..place].iter().flatten().copied().next_back();
        let pair = previous.zip(values[place]);
        pair.is_some_and(|pair| change::matters(pair, 0.0))
    })
}

/// Counts the jobs that never start. Sampled windows are summed, and repeats are ignored.
fn rejected(evidence: &Evidence) -> usize {
    let replays = if evidence.method == Method::Windows {
        usize::MAX
    } else {
        1
    };
    let measured: usize = evidence
        .samples
        .iter()
        .take(replays)
        .map(|sample| sample.rejected)
        .sum();
    measured + evidence.earlier_rejected
}

impl Judgement {
    /// Compares a policy with the baseline. `is_far` says that the simulated waits are far from the
    /// recorded ones.
    pub fn of(baseline: &Evidence, policy: &Evidence, is_far: bool) -> Self {
        let loss_outside_filter = Objection::to_loss_outside_filter(baseline, policy);
        let mut judgement = Self {
            verdict: Verdict::Inconclusive,
            advice: Advice::Keep,
            withheld: None,
            basis: Basis::of(baseline, policy),
            changes: (0..METRICS.len())
                .map(|metric| Change::of_metric(baseline, policy, metric))
                .collect(),
            unearned: Vec::new(),
            pays_for_backlog: false,
            isolated_gain: None,
            more_rejected: rejected(policy).saturating_sub(rejected(baseline)),
            has_filtered_out: baseline.filtered_out.is_some() && policy.filtered_out.is_some(),
            harms_filtered_out: loss_outside_filter.is_some(),
            who_pays: most_affected(baseline, policy, Direction::Worse),
            who_gains: most_affected(baseline, policy, Direction::Better),
        };
        for (place, metric) in LONGEST_DELAYS.into_iter().enumerate().skip(1) {
            if !policy.is_comparable_in(metric) || !leaves_out_a_long_wait(baseline, place) {
                judgement.changes[metric] = None;
            }
        }
        // This metric falls if a policy merely moves waits onto the jobs that are behind a limit.
        if let Some(change) = &mut judgement.changes[LONGEST_EXCLUDING_LIMITS] {
            change.direction.take_if(|way| *way == Direction::Better);
        }
        // More hardware is expected to leave more capacity idle, and less hardware earns no credit
        // for leaving less.
        if let Some(idle) = judgement.changes[IDLE_WHILE_QUEUED]
            .as_mut()
            .filter(|_| policy.has_other_hardware)
        {
            (idle.direction, idle.is_sizeable) = (None, false);
        }
        let gains = judgement
            .main_changes(Direction::Better)
            .map(|(metric, _)| metric);
        judgement.unearned = gains
            .filter(|&metric| !gain_holds(baseline, policy, metric))
            .collect();
        for &metric in &judgement.unearned {
            judgement.changes[metric]
                .iter_mut()
                .for_each(|change| change.direction = None);
        }

        let gains = judgement.main_changes(Direction::Better).next().is_some();
        for (metric, large) in LARGE_RISES {
            if let Some(change) = &mut judgement.changes[metric]
                && gains
                && change.rises_by_more_than(large)
            {
                change.direction = Some(Direction::Worse);
            }
        }
        judgement.pays_for_backlog = judgement.changes[MEAN_DELAY]
            .is_some_and(|change| change.direction == Some(Direction::Worse))
            && with_earlier_jobs(baseline, policy, MEAN_DELAY)
                .is_some_and(|(before, after)| after <= before);
        let loses = judgement.main_changes(Direction::Worse).next().is_some()
            || judgement.more_rejected > 0;
        // A single gain that is not isolated makes this `None`.
        let all_isolated: Option<Vec<IsolatedGain>> = judgement
            .main_changes(Direction::Better)
            .map(|(metric, _)| IsolatedGain::of(baseline, policy, metric))
            .collect();
        judgement.isolated_gain = all_isolated.and_then(|gains| gains.first().copied());
        let verdict = match Verdict::of(gains, loses) {
            Verdict::Better if judgement.isolated_gain.is_some() => Verdict::Inconclusive,
            verdict => verdict,
        };
        judgement.conclude(
            verdict,
            policy
                .objection
                .clone()
                .or(is_far.then(Objection::to_far_simulation))
                .or(loss_outside_filter),
        );
        judgement
    }

    /// Sets the verdict, and the advice that follows from it.
    pub fn conclude(&mut self, verdict: Verdict, objection: Option<Objection>) {
        self.verdict = verdict;
        self.advice = Advice::of(verdict, objection.as_ref());
        self.withheld = objection.filter(|_| verdict == Verdict::Better);
    }

    /// The changes that count in the verdict, each with its metric's position in `METRICS`.
    fn judged_changes(&self) -> impl Iterator<Item = (usize, Change)> {
        let changes = self
            .changes
            .iter()
            .enumerate()
            .filter_map(|(metric, change)| Some((metric, (*change)?)));
        changes.filter(|(metric, _)| METRICS[*metric].role != Role::Shown)
    }

    /// The changes that count in the verdict and clearly go in this direction.
    pub fn main_changes(&self, direction: Direction) -> impl Iterator<Item = (usize, Change)> {
        self.judged_changes()
            .filter(move |(_, change)| change.direction == Some(direction))
    }

    /// Whether this metric decides the verdict, because it is a loss or the most important gain.
    pub fn is_decided_by(&self, metric: usize) -> bool {
        let gains = self.main_changes(Direction::Better);
        let gain = gains.min_by_key(|&(at, _)| METRICS[at].role != Role::Scorecard);
        self.main_changes(Direction::Worse)
            .chain(gain)
            .any(|(at, _)| at == metric)
    }

    /// The largest sizeable rise in a judged metric among the rises that could be chance.
    pub fn largest_unclear_rise(&self) -> Option<(usize, Change)> {
        self.judged_changes()
            .filter(|(_, change)| {
                change.direction.is_none() && change.is_sizeable && change.share() > 0.0
            })
            .max_by(|a, b| a.1.share().total_cmp(&b.1.share()))
    }
}

/// Finds the positions of the policies that win on one metric. The candidates are the policies
/// whose value is the lowest or does not differ from it by enough to matter. A candidate wins only
/// if there are other policies and it clearly beats all of them. `judgements` compare each policy
/// with the first simulated one.
pub fn winners(
    policies: &[&Evidence],
    judgements: &[Option<&Judgement>],
    metric: usize,
) -> Vec<usize> {
    let value = |at: usize| policies[at].samples.first()?.value(metric);
    let replayed = Vec::from_iter((0..policies.len()).filter_map(|at| Some((at, value(at)?))));
    let Some(&(baseline, _)) = replayed.first() else {
        return Vec::new();
    };
    // A policy that rejects more jobs cannot win, since its metrics only cover the easier jobs.
    let runs_all = |at: usize| rejected(policies[at]) <= rejected(policies[baseline]);
    let values = replayed
        .iter()
        .filter(|&&(at, _)| runs_all(at))
        .map(|&(_, value)| value);
    let least = values.fold(f64::INFINITY, f64::min);
    let noticeable = policies[baseline].samples[0].noticeable[metric];
    let (best, others): (Vec<(usize, f64)>, Vec<_>) = replayed
        .iter()
        .filter(|&&(at, value)| runs_all(at) || value > least)
        .partition(|&&(at, value)| runs_all(at) && !change::matters((value, least), noticeable));

    // The earlier of the two policies acts as the baseline, as it does in the verdict.
    let beats = |winner: usize, other: usize| {
        let (first, second) = (winner.min(other), winner.max(other));
        let change = match judgements[second].filter(|_| first == baseline) {
            Some(judgement) => judgement.changes[metric],
            None => Change::of_metric(policies[first], policies[second], metric),
        };
        let expected = if winner == second {
            Direction::Better
        } else {
            Direction::Worse
        };
        change.is_some_and(|change| change.direction == Some(expected) && !change.could_be_chance())
    };
    let beats_all =
        |&(winner, _): &(usize, f64)| others.iter().all(|&(other, _)| beats(winner, other));
    best.iter()
        .filter(|winner| !others.is_empty() && beats_all(winner))
        .map(|&(at, _)| at)
        .collect()
}
