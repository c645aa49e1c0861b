//! Searches the `Space` of models with CMA-ES, an evolution strategy that needs no gradients. Each
//! candidate is replayed in all the `Scenarios`, until the search converges or its `Budget` is used
//! up.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cmaes::{CMAESOptions, DVector};
use serde::Serialize;

use super::SearchSettings;
use super::objective::Objective;
use super::scenarios::Scenarios;
use super::space::Space;
use crate::core::caller;
use crate::core::error::{Error, Result};
use crate::core::progress::Stage;
use crate::core::workload::time::Span;
use crate::studies::batches::{Batch, Batches};

const POPULATION: usize = 12;
/// The default budget, in the units of work that [`Scenarios::judge`] reports. Unlike a time limit,
/// it gives the same result on any machine.
const DEFAULT_EFFORT: u64 = 3_000_000_000;
const DEFAULT_MOST_EVALUATIONS: usize = 720;
/// The weight of a penalty that pulls each coordinate back to its start. Schedules are chaotic, and
/// without the penalty the search would fit their noise.
const SHRINKAGE: f64 = 0.03;
const FIRST_STEP: f64 = 0.5;

/// The state of the search after one generation. Losses are logs of ratios to the baseline, so a
/// loss of 0 is no better than the baseline.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Step {
    pub evaluations: usize,
    /// The loss of the generation's best candidate, and of the best so far.
    pub loss: f64,
    pub best_loss: f64,
}

pub trait Progress {
    /// `done` is the share of the budget that has been used.
    fn step(&self, step: &Step, done: f64);
}

/// Shows nothing.
impl Progress for () {
    fn step(&self, _: &Step, _: f64) {}
}

/// How long a search may go on.
pub struct Budget {
    began: Instant,
    effort: AtomicU64,
    evaluations: Option<u32>,
    time: Option<Span>,
    /// The share of the default budget that this search gets.
    share: f64,
}

impl Budget {
    pub fn new(
        SearchSettings {
            evaluations, time, ..
        }: &SearchSettings,
        share: f64,
    ) -> Self {
        Self {
            began: Instant::now(),
            effort: AtomicU64::new(0),
            evaluations: *evaluations,
            time: *time,
            share,
        }
    }

    pub fn spend(&self, effort: u64) {
        self.effort.fetch_add(effort, Ordering::Relaxed);
    }

    /// The share of the budget that is used up after this many evaluations.
    pub fn used(&self, evaluations: usize) -> f64 {
        let by_count = |most: usize| (evaluations + 1) as f64 / (most as f64 + 1.0);
        let by_time = self.time.map(|time| {
            self.began.elapsed().as_secs_f64()
                / Duration::from_millis(time.0.max(1) as u64).as_secs_f64()
        });
        let by_evaluations = self.evaluations.map(|most| by_count(most as usize));
        let given = [by_evaluations, by_time]
            .into_iter()
            .flatten()
            .reduce(f64::max);
        given.unwrap_or_else(|| {
            let by_effort = self.effort.load(Ordering::Relaxed) as f64 / DEFAULT_EFFORT as f64;
            by_count(DEFAULT_MOST_EVALUATIONS).max(by_effort) / self.share
        })
    }
}

fn options(start: &[f64], seed: u64) -> CMAESOptions {
    CMAESOptions::new(start.to_vec(), FIRST_STEP)
        .population_size(POPULATION)
        .seed(seed)
}

/// Returns the points of the next generation. The library asks for the loss of one point at a time,
/// but a job array needs a whole generation at once. The search is therefore run again on the
/// `known` losses until it asks for new ones.
fn next_generation(start: &[f64], seed: u64, known: &[f64]) -> Vec<Vec<f64>> {
    let (generations, mut known, mut wanted) = (known.len() / POPULATION, known.iter(), Vec::new());
    let loss_of = |point: &DVector<f64>| {
        known.next().copied().unwrap_or_else(|| {
            wanted.push(point.as_slice().to_vec());
            0.0
        })
    };
    if let Ok(mut rehearsal) = options(start, seed).build(loss_of) {
        (0..=generations).for_each(|_| _ = rehearsal.next());
    }
    wanted
}

/// Runs the search, and returns the chosen point and a step for each generation.
pub fn run(
    space: &Space,
    scenarios: &Scenarios,
    objective: &Objective,
    budget: &Budget,
    seed: u64,
    progress: &dyn Progress,
    batches: &Batches,
) -> Result<(Vec<f64>, Vec<Step>)> {
    let batch = Batch {
        name: "Searching",
        jobs: scenarios.jobs(),
    };
    let stage = Stage::of_shares(batch.name);
    let replay = |point: &Vec<f64>| {
        let (loss, effort) =
            scenarios.judge(&space.policy(Arc::new(space.model(point))), objective)?;
        let distance: f64 = point.iter().map(|coordinate| coordinate * coordinate).sum();
        Ok((loss + SHRINKAGE * distance, effort))
    };
    let replay_all =
        |points: &[Vec<f64>]| batches.run(batch, points, |point| format!("{point:?}"), replay);
    let judge = |point: &[f64]| {
        let (loss, effort) = replay_all(&[point.to_vec()])?[0];
        budget.spend(effort);
        Ok::<_, Error>(loss)
    };
    let start = vec![0.0; space.dimensions().max(2)];
    let start_loss = judge(&start)?;
    // The budget must have room for one more generation.
    let done = |evaluations: usize| budget.used(evaluations + POPULATION);
    // The library's callback can only return a number, so the first error is kept here.
    let failure = Mutex::new(None);
    let loss_of = |point: &DVector<f64>| {
        judge(point.as_slice()).unwrap_or_else(|error| {
            failure
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .get_or_insert(error);
            f64::MAX
        })
    };
    let mut search = options(&start, seed)
        .build(loss_of)
        .map_err(|error| Error::Unsuitable(format!("the search could not start: {error:?}")))?;
    let mut steps = vec![Step {
        evaluations: 1,
        loss: start_loss,
        best_loss: start_loss,
    }];
    let (mut best, mut losses) = ((start_loss, start.clone()), Vec::new());
    while done(1 + search.function_evals()) < 1.0 {
        if batches.uses_arrays() {
            let results = replay_all(&next_generation(&start, seed, &losses))?;
            losses.extend(results.iter().map(|(loss, _)| loss));
        }
        let has_converged = search.next_parallel().is_some();
        caller::check_interrupted()?;
        failure
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .map_or(Ok(()), Err)?;
        let Some(candidate) = search.current_best_individual() else {
            break;
        };
        if candidate.value < best.0 {
            best = (candidate.value, candidate.point.as_slice().to_vec());
        }
        let step = Step {
            evaluations: 1 + search.function_evals(),
            loss: candidate.value,
            best_loss: best.0,
        };
        progress.step(&step, done(step.evaluations));
        stage.set_share(done(step.evaluations));
        steps.push(step);
        if has_converged {
            break;
        }
    }
    // The single best candidate owes much to luck in these particular replays. The centre of the
    // search generalizes better.
    let centre = search.mean().as_slice().to_vec();
    let is_sound = steps.len() > 1 && judge(&centre)? < start_loss;
    Ok((if is_sound { centre } else { best.1 }, steps))
}
