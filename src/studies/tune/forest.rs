//! A random forest that schedules as a tuned formula does.

use crate::core::error::Result;
use crate::core::model::{Aging, LinearScore, Term, Trees};
use crate::core::replay::Replay;
use crate::core::workload::time::{Millis, SECOND, Span, seconds};
use crate::studies::replay::snapshot::{QueueStates, sample};
use crate::studies::train::monotone_forest;

const SAMPLED_STATES: usize = 8000;
const TREES: usize = 64;

/// Waiting jobs, with labels that come from replays.
pub struct Labelled {
    pub states: QueueStates,
    pub labels: Vec<f64>,
}

/// Labels the jobs that wait in a replay under the formula with its scores. Long waits are rare
/// there, so every other row gets a wait from up to `longest_delay`.
pub fn label(
    replay: &Replay,
    formula: &LinearScore,
    longest_delay: Millis,
    seed: u64,
) -> Result<Labelled> {
    let mut states = sample(replay, SAMPLED_STATES, &[], seed)?;
    states.redraw_waits(2, seconds(longest_delay), seed);
    let labels = states
        .inputs
        .rows()
        .into_iter()
        .map(|row| (formula.score(&row.to_vec()) * 1e4).round() / 1e4)
        .collect();
    Ok(Labelled { states, labels })
}

/// Past its longest wait, the forest ages jobs at the formula's rate.
pub fn grow(
    Labelled { states, labels }: &Labelled,
    formula: &LinearScore,
    seed: u64,
) -> Result<Trees> {
    let longest_s = states.longest_wait_s();
    let per_hour = formula
        .terms
        .iter()
        .find(|(term, _)| *term == Term::Wait)
        .map(|&(_, weight)| -weight);
    let aging = per_hour.map(|points_per_hour| Aging {
        after: Span(longest_s.ceil() as Millis * SECOND),
        points_per_hour,
    });
    Ok(Trees {
        aging,
        ..monotone_forest(&states.inputs, labels, TREES, seed)?
    })
}
