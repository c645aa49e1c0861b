//! A random forest that schedules as a tuned formula does.

use ndarray::{Axis, concatenate};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::core::error::{Error, Result};
use crate::core::features::Input;
use crate::core::model::{Aging, LinearScore, Term, Trees};
use crate::core::replay::Replay;
use crate::core::workload::time::{Millis, SECOND, Span, seconds};
use crate::studies::replay::snapshot::{QueueStates, sample};
use crate::studies::train::monotone_forest;

const SAMPLED_STATES: usize = 4000;
const TREES: usize = 64;

/// Waiting jobs, with labels that come from replays.
pub struct Labelled {
    pub states: QueueStates,
    pub labels: Vec<f64>,
}

/// Labels the jobs that wait in a replay under the formula with its scores. Long waits are rare there, so each job
/// also comes with a wait drawn from up to `longest_delay`.
pub fn label(replay: &Replay, formula: &LinearScore, longest_delay: Millis, seed: u64) -> Result<Labelled> {
    let QueueStates { jobs, inputs } = sample(replay, SAMPLED_STATES, &[], seed)?;
    let (mut aged, mut random) = (inputs.clone(), ChaCha8Rng::seed_from_u64(seed));
    aged.column_mut(Input::Waiting as usize)
        .mapv_inplace(|_| (random.random::<f64>() * seconds(longest_delay)).round());
    let inputs =
        concatenate(Axis(0), &[inputs.view(), aged.view()]).map_err(|error| Error::Unsuitable(error.to_string()))?;
    let labels = inputs.rows().into_iter().map(|row| (formula.score(&row.to_vec()) * 1e4).round() / 1e4).collect();
    Ok(Labelled { states: QueueStates { jobs: jobs.repeat(2), inputs }, labels })
}

/// Past its longest wait, the forest ages jobs at the formula's rate.
pub fn grow(Labelled { states, labels }: &Labelled, formula: &LinearScore, seed: u64) -> Result<Trees> {
    let longest_s = states.inputs.column(Input::Waiting as usize).fold(0.0, |longest: f64, &wait| longest.max(wait));
    let per_hour = formula.terms.iter().find(|(term, _)| *term == Term::Wait).map(|&(_, weight)| -weight);
    let aging =
        per_hour.map(|points_per_hour| Aging { after: Span(longest_s.ceil() as Millis * SECOND), points_per_hour });
    Ok(Trees { aging, ..monotone_forest(&states.inputs, labels, TREES, seed)? })
}
