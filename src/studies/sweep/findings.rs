//! Summarizes the finished cells of a sweep for its report: the metrics of each cell, and a tally
//! of each policy's verdicts.

use std::collections::{BTreeMap, BTreeSet};

use super::Cell;
use crate::core::workload::time::Span;
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::verdict::metrics::{LONGEST_DELAY, MEAN_DELAY};
use crate::studies::verdict::{
    Advice, Basis, Change, Direction, Evidence, IsolatedGain, Judgement, Objection, Verdict,
};

/// The metrics in a sweep's table, each with its JSON pointer into a run.
pub const METRICS: [(&str, &str); 14] = [
    ("jobs", "/delay_min/jobs"),
    ("rejected", "/rejected"),
    ("mean_delay_min", "/delay_min/mean"),
    ("p95_delay_min", "/delay_min/p95"),
    ("p99_delay_min", "/delay_min/p99"),
    ("max_delay_min", "/delay_min/max"),
    ("important_mean_delay_min", "/important_delay_min/mean"),
    ("mean_bounded_slowdown", "/mean_bounded_slowdown"),
    (
        "idle_token_min_while_queued",
        "/idle_token_min_while_queued",
    ),
    (
        "idle_token_min_while_passed_over",
        "/idle_token_min_while_passed_over",
    ),
    (
        "important_held_job_min_at_high_usage",
        "/important_held_job_min_at_high_usage",
    ),
    ("makespan_min", "/makespan_min"),
    ("utilization", "/utilization"),
    ("yields", "/yields"),
];

/// The part of a cell's result that is kept in memory.
#[derive(Debug, Clone)]
pub struct CellMetrics {
    pub capacity: u32,
    pub round: Span,
    pub values: [Option<f64>; METRICS.len()],
    pub evidence: Evidence,
    /// The comparison with the baseline's cell for the same trace, capacity, window and round.
    pub judgement: Option<Judgement>,
    pub fidelity: Option<Fidelity>,
    pub is_synthetic: bool,
}

impl CellMetrics {
    /// The value of the metric with this column name.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.values[METRICS.iter().position(|(known, _)| *known == name)?]
    }
}

/// A finished cell with its metrics.
pub type Done<'s> = (&'s Cell, CellMetrics);

pub fn metric((_, result): &Done, name: &str) -> Option<f64> {
    result.get(name)
}

pub fn mean_delay(done: &Done) -> f64 {
    metric(done, "mean_delay_min").unwrap_or(f64::NAN)
}

/// Groups the cells by `key`, keeping the order of the grid.
pub fn grouped<'d, 's, K: Eq + std::hash::Hash>(
    cells: impl IntoIterator<Item = &'d Done<'s>>,
    key: impl Fn(&'d Done<'s>) -> K,
) -> Vec<Vec<&'d Done<'s>>> {
    let (mut groups, mut numbers) = (Vec::new(), rustc_hash::FxHashMap::default());
    for done in cells {
        let number = *numbers.entry(key(done)).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(done);
    }
    groups
}

/// The smallest capacity among the `cells` at which the mean delay is no longer than in
/// `reference`, even at the upper end of the interval.
pub fn fewest_tokens_to_match(reference: &Done, cells: &[&Done]) -> Option<u32> {
    // A smaller cluster that cannot run the widest jobs does not count as a match.
    let matches = |done: &&&Done| {
        let change = Change::of_metric(&reference.1.evidence, &done.1.evidence, MEAN_DELAY);
        change.is_some_and(|change| change.interval[1] <= 0.0)
            && metric(done, "jobs") >= metric(reference, "jobs")
    };
    cells
        .iter()
        .filter(matches)
        .map(|(_, result)| result.capacity)
        .min()
}

/// The verdicts of one policy in all its cells.
pub struct Tally<'d> {
    pub policy: &'d str,
    /// The number of cells with each verdict, in the order of [`Verdict::ALL`].
    pub verdicts: [usize; 4],
    /// The relative changes in the mean delay and in the longest delay, with one value for each
    /// cell.
    pub changes: [Vec<f64>; 2],
    /// The other metrics that are clearly worse in at least one cell.
    pub other_losses: BTreeSet<usize>,
    /// How many cells are inconclusive only because their gain is isolated, for each cause.
    pub isolated_gains: BTreeMap<IsolatedGain, usize>,
    /// The basis of a cell that has enough data to tell a change from chance, if there is one, and
    /// otherwise that of any cell.
    pub basis: Basis,
    /// Why the policy should not be adopted even if its overall verdict is `Better`.
    objection: Option<Objection>,
}

impl<'d> Tally<'d> {
    pub fn of(cells: &[&'d Done]) -> Option<Self> {
        let judgements = || {
            cells
                .iter()
                .filter_map(|(_, result)| result.judgement.as_ref())
        };
        let bases = judgements().map(|judgement| judgement.basis);
        let basis = bases.max_by_key(|basis| basis.is_enough())?;
        let mut isolated_gains = BTreeMap::new();
        let inconclusive =
            judgements().filter(|judgement| judgement.verdict == Verdict::Inconclusive);
        for gain in inconclusive.filter_map(|judgement| judgement.isolated_gain) {
            *isolated_gains.entry(gain).or_default() += 1;
        }
        Some(Self {
            policy: &cells[0].0.policy,
            objection: judgements()
                .find_map(|judgement| judgement.withheld.clone())
                .or_else(|| Objection::to_rare_gains(judgements())),
            isolated_gains,
            basis,
            other_losses: judgements()
                .flat_map(|judgement| judgement.main_changes(Direction::Worse))
                .map(|(metric, _)| metric)
                .filter(|&metric| metric > LONGEST_DELAY)
                .collect(),
            verdicts: Verdict::ALL.map(|verdict| {
                judgements()
                    .filter(|judgement| judgement.verdict == verdict)
                    .count()
            }),
            changes: [MEAN_DELAY, LONGEST_DELAY].map(|metric| {
                judgements()
                    .filter_map(|judgement| Some(judgement.changes[metric]?.share()))
                    .collect()
            }),
        })
    }

    pub fn advice(&self) -> Advice {
        Advice::of(self.verdict(), self.objection.as_ref())
    }

    pub fn withheld(&self) -> Option<&Objection> {
        self.objection
            .as_ref()
            .filter(|_| self.verdict() == Verdict::Better)
    }

    /// The overall verdict. A policy is better if it gains in some cell and loses in none.
    pub fn verdict(&self) -> Verdict {
        let [better, mixed, _, worse] = self.verdicts;
        Verdict::of(better + mixed > 0, worse + mixed > 0)
    }
}
