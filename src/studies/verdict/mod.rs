//! Whether a policy beats the baseline. Every command that compares policies decides it here.

mod change;
pub mod figures;
mod repeats;
#[cfg(test)]
mod tests;
mod windows;

use serde::{Serialize, Serializer};

pub use self::change::{Change, Direction, FEWEST_PAIRS, LEAST_SHARE};
pub use self::figures::Sample;
use self::figures::{FIGURES, Role};
pub use self::repeats::Repeats;
pub use self::windows::Estimate;
use crate::core::replay::breakdown::Kind;

/// From the best to the worst.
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

    /// From whether anything is clearly better, and whether anything is clearly worse.
    pub fn of(gains: bool, loses: bool) -> Self {
        match (gains, loses) {
            (true, false) => Self::Better,
            (true, true) => Self::Mixed,
            (false, true) => Self::Worse,
            (false, false) => Self::Inconclusive,
        }
    }

    pub fn advice(self) -> Advice {
        if self == Self::Better {
            Advice::Adopt
        } else {
            Advice::Keep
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Advice {
    Adopt,
    Keep,
}

/// A group whose mean delay clearly changes.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Affected {
    pub kind: Kind,
    pub group: String,
    pub jobs: usize,
    pub mean_delay_min: Change,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub advice: Advice,
    /// In the order of [`FIGURES`]; `None` for a figure that does not apply.
    #[serde(serialize_with = "by_key")]
    pub changes: Vec<Option<Change>>,
    /// How many more jobs than under the baseline could never start.
    #[serde(skip)]
    pub more_rejected: usize,
    /// The groups whose jobs together wait most longer, and most shorter.
    pub who_pays: Option<Affected>,
    pub who_gains: Option<Affected>,
}

fn by_key<S: Serializer>(changes: &[Option<Change>], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(
        FIGURES
            .iter()
            .zip(changes)
            .filter_map(|(figure, change)| Some((figure.key, change.as_ref()?))),
    )
}

impl Judgement {
    /// With no samples on either side, nothing can be said.
    pub fn of(baseline: &[Sample], own: &[Sample]) -> Self {
        let first = baseline.first().zip(own.first());
        let changes = (0..FIGURES.len())
            .map(|figure| Change::of_figure(baseline, own, figure))
            .collect();
        Self {
            who_pays: most_affected(baseline, own, Direction::Worse),
            who_gains: most_affected(baseline, own, Direction::Better),
            ..Self::of_changes(
                changes,
                first.map_or(0, |(before, after)| {
                    after.rejected.saturating_sub(before.rejected)
                }),
            )
        }
    }

    /// The same from one sample for each sampled window.
    pub fn of_windows(baseline: &[Sample], own: &[Sample]) -> Self {
        let rejected =
            |windows: &[Sample]| windows.iter().map(|window| window.rejected).sum::<usize>();
        let changes = (0..FIGURES.len())
            .map(|figure| windows::change(baseline, own, figure))
            .collect();
        Self::of_changes(changes, rejected(own).saturating_sub(rejected(baseline)))
    }

    fn of_changes(changes: Vec<Option<Change>>, more_rejected: usize) -> Self {
        let (verdict, advice) = (Verdict::Inconclusive, Advice::Keep);
        let mut judgement = Self {
            verdict,
            advice,
            changes,
            more_rejected,
            who_pays: None,
            who_gains: None,
        };
        let [gains, loses] = [Direction::Better, Direction::Worse]
            .map(|way| judgement.main_changes(way).next().is_some());
        judgement.verdict = Verdict::of(gains, loses || judgement.more_rejected > 0);
        judgement.advice = judgement.verdict.advice();
        judgement
    }

    /// The figures of the verdict that clearly change this way, by their positions.
    pub fn main_changes(&self, direction: Direction) -> impl Iterator<Item = (usize, Change)> {
        let changes = self
            .changes
            .iter()
            .enumerate()
            .filter_map(|(figure, change)| Some((figure, (*change)?)));
        changes.filter(move |(figure, change)| {
            FIGURES[*figure].role != Role::Shown && change.direction == Some(direction)
        })
    }

    /// The largest rise of a main figure that is sizeable, though some pair of replays lacks it.
    pub fn doubt(&self) -> Option<(usize, Change)> {
        let changes = self
            .changes
            .iter()
            .enumerate()
            .filter_map(|(figure, change)| Some((figure, (*change)?)));
        changes
            .filter(|(figure, change)| {
                FIGURES[*figure].role != Role::Shown && change.direction.is_none()
            })
            .filter(|(_, change)| change.is_sizeable && change.share() > 0.0)
            .max_by(|a, b| a.1.share().total_cmp(&b.1.share()))
    }
}

fn most_affected(baseline: &[Sample], own: &[Sample], direction: Direction) -> Option<Affected> {
    let affected = baseline
        .first()?
        .groups
        .iter()
        .filter_map(|(key, &(jobs, _))| {
            let change = Change::of_group(baseline, own, key)
                .filter(|change| change.direction == Some(direction))?;
            // In whole seconds, so that groups of the same jobs tie.
            Some((
                (jobs as f64 * (change.value - change.baseline).abs() * 60.0).round() as u64,
                key,
                jobs,
                change,
            ))
        });
    let (_, (kind, group), jobs, change) =
        affected.min_by_key(|&(size, key, jobs, _)| (std::cmp::Reverse(size), jobs, key))?;
    Some(Affected {
        kind: *kind,
        group: group.clone(),
        jobs,
        mean_delay_min: change,
    })
}

/// The positions of the policies that no other clearly beats on this figure. Empty if none is beaten.
pub fn winners(policies: &[&[Sample]], figure: usize) -> Vec<usize> {
    // The earlier of two is the baseline, as in the verdict.
    let beats = |own: usize, other: usize| {
        let change = Change::of_figure(policies[own.min(other)], policies[own.max(other)], figure);
        change.and_then(|change| change.direction)
            == Some(if own > other {
                Direction::Better
            } else {
                Direction::Worse
            })
    };
    let replayed = || (0..policies.len()).filter(|&at| !policies[at].is_empty());
    let unbeaten: Vec<usize> = replayed()
        .filter(|&at| !replayed().any(|other| beats(other, at)))
        .collect();
    if unbeaten.len() == replayed().count() {
        Vec::new()
    } else {
        unbeaten
    }
}
