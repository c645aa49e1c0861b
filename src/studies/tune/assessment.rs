//! Whether to use a tuned model.

use serde::Serialize;

use super::objective::Objective;
use super::trial::Trial;
use super::windows::{JudgedWindow, Windows};
use crate::core::model::Promise;
use crate::studies::verdict::figures::{FIGURES, LONGEST_DELAY};
use crate::studies::verdict::{Advice, Change, Direction, Judgement, LEAST_SHARE, Verdict};

#[derive(Serialize)]
pub struct Assessment {
    /// That on the unseen part, unless other windows speak against it.
    pub verdict: Verdict,
    /// Whether the model clearly gains on the unseen part, and loses nowhere more than the user's limits allow.
    pub recommended: bool,
    /// Why not.
    pub shortfalls: Vec<String>,
    pub training: Trial,
    pub unseen: Option<Trial>,
    /// Of both.
    pub windows: Windows,
}

impl Assessment {
    /// `other_loss` is one that the figures do not show.
    pub fn new(
        mut training: Trial,
        mut unseen: Option<Trial>,
        windows: Windows,
        objective: &Objective,
        other_loss: Option<String>,
    ) -> Self {
        let is_tested = unseen.is_some();
        let judgement = unseen.as_mut().unwrap_or(&mut training).runs[1]
            .judgement
            .as_mut()
            .filter(|_| is_tested);
        let (verdict, shortfalls) = match judgement {
            None => (
                Verdict::Inconclusive,
                vec!["nothing was held back to test it on".into()],
            ),
            Some(judgement) => {
                let (doubts, mut losses) = (
                    doubts(judgement, &windows),
                    losses(judgement, &windows, objective),
                );
                losses.extend(other_loss);
                let verdict = match judgement.verdict {
                    Verdict::Better => Verdict::of(doubts.is_empty(), !losses.is_empty()),
                    other => other,
                };
                let shortfalls = [doubts, losses].concat();
                judgement.advice = if shortfalls.is_empty() {
                    Advice::Adopt
                } else {
                    Advice::Keep
                };
                (verdict, shortfalls)
            }
        };
        Self {
            verdict,
            recommended: shortfalls.is_empty(),
            shortfalls,
            training,
            unseen,
            windows,
        }
    }

    /// The trial that the verdict is on.
    pub fn judged(&self) -> &Trial {
        self.unseen.as_ref().unwrap_or(&self.training)
    }

    pub fn promise(&self) -> Promise {
        let sum = |of: fn(&JudgedWindow) -> f64| self.windows.0.iter().map(of).sum::<f64>();
        Promise {
            mean_wait_min: sum(|own| own.mean_delay_min[1] * own.jobs as f64)
                / sum(|own| own.jobs as f64).max(1.0),
            longest_wait_min: self
                .windows
                .0
                .iter()
                .map(|own| own.max_delay_min[1])
                .fold(0.0, f64::max),
            shortfalls: self.shortfalls.clone(),
        }
    }

    pub fn advice(&self) -> Advice {
        if self.recommended {
            Advice::Adopt
        } else {
            Advice::Keep
        }
    }
}

fn doubts(judgement: &Judgement, windows: &Windows) -> Vec<String> {
    let found = [
        judgement
            .main_changes(Direction::Better)
            .next()
            .is_none()
            .then(|| "no main figure is clearly better".into()),
        windows
            .mostly_loses(LEAST_SHARE)
            .then(|| "the mean delay is higher in the most congested windows".into()),
    ];
    found.into_iter().flatten().collect()
}

/// The longest delay hangs on one job, so it is judged over all windows. The other figures are judged on the unseen part.
fn losses(judgement: &Judgement, windows: &Windows, objective: &Objective) -> Vec<String> {
    let loss = |(at, change): (usize, &Option<Change>)| {
        let (name, limit) = (FIGURES[at].name, objective.limit(FIGURES[at].key)?);
        if at == LONGEST_DELAY {
            let worst = windows
                .worst_longest_ratio()
                .filter(|&worst| objective.is_too_long(worst))?;
            return Some(format!("{name} is up to {worst:.2} times the baseline's"));
        }
        let change = change.as_ref()?;
        let ratio = change.share() + 1.0;
        (ratio > limit && (limit < 1.0 || change.direction == Some(Direction::Worse)))
            .then(|| format!("{name} is {ratio:.2} times the baseline's"))
    };
    let rejects = (judgement.more_rejected > 0).then(|| "it rejects more jobs".into());
    judgement
        .changes
        .iter()
        .enumerate()
        .filter_map(loss)
        .chain(rejects)
        .collect()
}
