//! The few whole policies from which the result is chosen.

use std::sync::Arc;

use serde::Serialize;

use super::objective::{Figures, Objective};
use super::scenarios::Scenarios;
use super::space::{Fixed, Space, rounded};
use super::windows::Windows;
use crate::core::error::{Error, Result};
use crate::core::model::{Guard, LinearScore, Model, PlanSettings, Reserve, Rule, Scorer, Steering, Term};
use crate::core::replay::Replay;
use crate::core::workload::time::{Millis, SECOND, Span, spoken};
use crate::studies::replay::each;

/// The training window is cut into at most this many.
pub const TRAINING_WINDOWS: usize = 8;
const DEADLINES: [f64; 3] = [0.5, 0.65, 0.8];

pub struct Finalist {
    pub name: String,
    pub model: Arc<Model>,
}

/// How a finalist did on the training window. Ratios are to the baseline.
#[derive(Debug, Clone, Serialize)]
pub struct Standing {
    pub name: String,
    pub mean_delay: f64,
    /// In the window where it is highest.
    pub max_delay: Option<f64>,
    pub loss: f64,
}

fn finalist(name: impl Into<String>, scorer: &Scorer, steering: Steering) -> Finalist {
    Finalist { name: name.into(), model: Arc::new(Model { scorer: scorer.clone(), steering, provenance: None }) }
}

fn scaled(wait: Millis, factor: f64) -> Span {
    Span((rounded((wait / SECOND) as f64 * factor) as Millis).max(1) * SECOND)
}

/// The model as it is, and with tighter guards: a search tends to fit its guard to the very peaks that it saw.
pub fn with_tighter_guards(name: &str, model: &Model, fixed: &Fixed) -> Vec<Finalist> {
    let learned = model.steering.guard.filter(|_| fixed.guard.is_none());
    let tighter = learned.into_iter().flat_map(|guard| {
        [0.75, 0.5].map(|factor| {
            let (least, backlog_factor) = (scaled(guard.least.0, factor), rounded(guard.backlog_factor * factor));
            let steering = Steering { guard: Some(Guard { least, backlog_factor, ..guard }), ..model.steering.clone() };
            finalist(format!("{name}, with {factor} of its guard"), &model.scorer, steering)
        })
    });
    [finalist(name, &model.scorer, model.steering.clone())].into_iter().chain(tighter).collect()
}

pub fn plans(fixed: &Fixed, seed: u64) -> Vec<Finalist> {
    let least_area = Scorer::Linear(LinearScore { terms: vec![(Term::LogRemaining, 1.0), (Term::LogTokens, 1.0)] });
    let plan = |deadline| {
        let plan = Some(PlanSettings { deadline, seed, ..PlanSettings::DEFAULT });
        let steering = Steering { plan, guard: fixed.guard.flatten(), ..Steering::default() };
        finalist(format!("plan, with a deadline of {deadline}"), &least_area, steering)
    };
    DEADLINES.map(plan).into()
}

pub fn classical(fixed: &Fixed) -> Result<Vec<Finalist>> {
    let order = |(name, formula): (&str, &str)| {
        let scorer = Scorer::Rule(Box::new(Rule::of_formula(formula).map_err(Error::Unsuitable)?));
        Ok(finalist(name, &scorer, Steering { guard: fixed.guard.flatten(), ..Steering::default() }))
    };
    [("sjf", "remaining_s")].into_iter().chain(Rule::BUILT_IN).map(order).collect()
}

/// A model's own scores, under guards from a fifth of the baseline's longest delay to nearly all of it, with and
/// without estimates from history.
pub fn around(model: &Model, fixed: &Fixed, longest_delay: Millis, reserve: Option<Reserve>) -> Vec<Finalist> {
    let guard = |factor, width_discount| {
        Some(Guard { least: scaled(longest_delay, factor), backlog_factor: 0.0, width_discount })
    };
    let tried = [0.2, 0.3, 0.45, 0.65, 0.9].into_iter().flat_map(|factor| [guard(factor, 0.0), guard(factor, 0.67)]);
    let guards: Vec<Option<Guard>> = fixed.guard.map_or_else(|| tried.collect(), |guard| vec![guard]);
    let sources = [false, true].into_iter().filter(|&is_history| !(is_history && fixed.declared_estimates));
    let steered = |(is_history, guard): (bool, Option<Guard>)| {
        let name = format!(
            "{}, {}{}",
            if is_history { "estimates from history" } else { "declared estimates" },
            guard.map_or("no guard".into(), |guard| format!("a guard of {}", spoken(guard.least.0))),
            if guard.is_some_and(|guard| guard.width_discount > 0.0) { ", less for wide jobs" } else { "" }
        );
        let (history, reserve) = (is_history.then(Default::default), reserve.filter(|_| is_history));
        finalist(name, &model.scorer, Steering { guard, history, reserve, ..model.steering.clone() })
    };
    sources.flat_map(|is_history| guards.iter().map(move |&guard| (is_history, guard))).map(steered).collect()
}

/// Replays each finalist where the baseline is replayed. A short window holds few spells of congestion, so there the
/// other loads count for half.
pub fn standings(
    finalists: &[Finalist],
    baseline: &Replay,
    space: &Space,
    scenarios: &Scenarios,
    objective: &Objective,
) -> Result<Vec<Standing>> {
    let (workload, usual) = (&baseline.workload, baseline.run()?);
    let usual_figures = Figures::of(workload, &usual);
    each(finalists, workload.requests.len(), |Finalist { name, model }| {
        let policy = space.policy(model.clone());
        let schedule = Replay { policy: &policy, ..*baseline }.run()?;
        let mut windows = Windows::default();
        windows.add(workload, [&usual, &schedule], TRAINING_WINDOWS, false);
        let (figures, max_delay) = (Figures::of(workload, &schedule), windows.worst_longest_ratio());
        let worst = max_delay.map_or(figures.longest_delay_s(), |ratio| ratio * usual_figures.longest_delay_s());
        let mut loss = objective.loss(&figures.with_longest_delay(worst.max(1.0)), &usual_figures);
        if scenarios.is_whole {
            loss = (loss + scenarios.judge(&policy, objective)?.0) / 2.0;
        }
        let mean_delay = figures.mean_delay_s() / usual_figures.mean_delay_s();
        Ok(Standing { name: name.clone(), mean_delay, max_delay, loss })
    })
}
