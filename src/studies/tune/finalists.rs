//! Builds the finalists, which are the few complete policies from which the result of a tuning is
//! chosen. It replays them on the training jobs and picks the winner.

use std::sync::Arc;

use serde::Serialize;

use super::guards::Guards;
use super::objective::{MetricValues, Objective};
use super::scenarios::Scenarios;
use super::space::{Fixed, Space};
use super::windows::Windows;
use crate::core::error::{Error, Result};
use crate::core::model::{LinearScore, Model, PlanSettings, Rule, Scorer, Steering, Term};
use crate::core::replay::Replay;
use crate::core::workload::stable_hash;
use crate::studies::batches::{Batch, Batches};

/// The training window is cut into at most this many windows.
pub const TRAINING_WINDOWS: usize = 8;
/// The width discount of the guards that are tried on a model that has no guard.
const WIDTH_DISCOUNT: f64 = 0.6;

/// Chance alone moves a loss by about this much, so closer losses count as equally good.
const AS_GOOD: f64 = 0.04;
/// On later jobs, the ratio of longest delays tends to be this many times higher than on the jobs
/// on which a policy was chosen.
const OPTIMISM: f64 = 1.12;

pub const LEAST_AREA: &str = "least area";

pub struct Finalist {
    pub name: String,
    pub model: Arc<Model>,
}

/// How a finalist did on the training window. Ratios are to the baseline.
#[derive(Debug, Clone, Serialize)]
pub struct Standing {
    pub name: String,
    pub mean_delay: f64,
    /// The ratio of longest delays in the window where that ratio is highest.
    pub max_delay: Option<f64>,
    /// The value of `max_delay` that is expected on later jobs.
    #[serde(skip)]
    expected_max_delay: f64,
    pub loss: f64,
}

fn finalist(name: impl Into<String>, scorer: &Scorer, steering: Steering) -> Finalist {
    Finalist {
        name: name.into(),
        model: Arc::new(Model {
            scorer: scorer.clone(),
            steering,
            provenance: None,
        }),
    }
}

/// Returns the unchanged model and a copy under each of the `guards`, because a search tends to
/// overfit its guard to the peaks that it saw. With `urgent_first`, those guards also keep
/// important jobs and jobs with an SLA in front, which an untuned model may neglect.
pub fn with_guards(
    name: &str,
    model: &Model,
    guards: Option<&Guards>,
    urgent_first: bool,
) -> Vec<Finalist> {
    let width_discount = model
        .steering
        .guard
        .map_or(WIDTH_DISCOUNT, |guard| guard.width_discount);
    let others = guards
        .into_iter()
        .flat_map(|guards| guards.all(width_discount, urgent_first))
        .map(|(share, guard)| {
            let steering = Steering {
                guard: Some(guard),
                ..model.steering.clone()
            };
            finalist(
                format!("{name}, guarded at {share} of the longest delay"),
                &model.scorer,
                steering,
            )
        });
    [finalist(name, &model.scorer, model.steering.clone())]
        .into_iter()
        .chain(others)
        .collect()
}

pub fn without_guard(name: &str, model: &Model) -> Finalist {
    let steering = Steering {
        guard: None,
        ..model.steering.clone()
    };
    finalist(format!("{name}, with no guard"), &model.scorer, steering)
}

/// The `plan` order with its default deadline. Nearby deadlines differ by less than chance, so
/// trying several would only pick the luckiest.
pub fn plan(fixed: &Fixed, seed: u64) -> Finalist {
    let least_area = Scorer::Linear(LinearScore {
        terms: vec![(Term::LogRemaining, 1.0), (Term::LogTokens, 1.0)],
    });
    let plan = Some(PlanSettings {
        seed,
        ..PlanSettings::DEFAULT
    });
    finalist(
        "plan",
        &least_area,
        Steering {
            plan,
            guard: fixed.guard.flatten(),
            fills: fixed.fills,
            ..Steering::default()
        },
    )
}

/// The untrained rule "smallest tokens times limit first", with the guard of the `tuned` model. It
/// has no parameters that could overfit a short trace.
pub fn least_area(tuned: &Model, space: &Space) -> Result<Model> {
    // The formula uses a single product so that two jobs with the same area tie exactly.
    let rule = Rule::of_formula("ln(tokens * limit)").map_err(Error::Unsuitable)?;
    let steering = Steering {
        guard: tuned.steering.guard,
        fills: tuned.steering.fills,
        site: space.site_map(None),
        ..Steering::default()
    };
    Ok(Model {
        steering,
        ..Model::of_rule(rule)
    })
}

pub fn classical(fixed: &Fixed) -> Result<Vec<Finalist>> {
    let order = |(name, formula): (&str, &str)| {
        let scorer = Scorer::Rule(Box::new(
            Rule::of_formula(formula).map_err(Error::Unsuitable)?,
        ));
        Ok(finalist(
            name,
            &scorer,
            Steering {
                guard: fixed.guard.flatten(),
                fills: fixed.fills,
                ..Steering::default()
            },
        ))
    };
    Rule::classical().map(order).collect()
}

/// The ratio of longest delays to expect on later jobs, from the one on the training jobs.
fn expected_later(ratio: f64, model: &Model, scenarios: &Scenarios) -> f64 {
    if model.steering.plan.is_some() {
        // `plan` was not fitted to these jobs, and its deadline follows the baseline. Its worst
        // window is therefore largely bad luck.
        ratio.min((1.0 + ratio) / 2.0)
    } else if scenarios.is_whole {
        // The replays at heavier loads already test what a worse day would do.
        ratio
    } else {
        ratio * OPTIMISM
    }
}

/// Replays each finalist on the baseline's workload and computes its loss. A short window has few
/// periods of congestion, so half of its loss comes from the scenarios at several loads.
pub fn standings(
    finalists: &[Finalist],
    baseline: &Replay,
    space: &Space,
    scenarios: &Scenarios,
    objective: &Objective,
    batches: &Batches,
) -> Result<Vec<Standing>> {
    let (workload, baseline_schedule) = (&baseline.workload, baseline.run()?);
    let (baseline_values, allowed) = MetricValues::of_baseline(workload, &baseline_schedule);
    let jobs = workload.requests.len()
        + if scenarios.is_whole {
            scenarios.jobs()
        } else {
            0
        };
    let batch = Batch {
        name: "Replaying the finalists",
        jobs,
    };
    // The key includes the model, because a search with a time limit can end on a different model
    // in each run.
    let name_of = |Finalist { name, model }: &Finalist| {
        format!(
            "{name} {}",
            stable_hash(model.to_bytes().unwrap_or_default())
        )
    };
    let results = batches.run(batch, finalists, name_of, |Finalist { model, .. }| {
        let policy = space.policy(model.clone());
        let schedule = Replay {
            policy: &policy,
            ..*baseline
        }
        .run()?;
        let mut windows = Windows::default();
        windows.add(
            workload,
            [&baseline_schedule, &schedule],
            TRAINING_WINDOWS,
            false,
        );
        let (values, max_delay) = (
            MetricValues::of_candidate(workload, &schedule, allowed),
            windows.worst_longest_ratio(),
        );
        let expected_max_delay =
            max_delay.map_or(1.0, |ratio| expected_later(ratio, model, scenarios));
        let worst = (expected_max_delay * baseline_values.longest_delay_s()).max(1.0);
        let mut loss = objective.loss(&values.with_longest_delay(worst), &baseline_values);
        if scenarios.is_whole {
            loss = (loss + scenarios.judge(&policy, objective)?.0) / 2.0;
        }
        let mean_delay = values.mean_delay_s() / baseline_values.mean_delay_s();
        Ok((mean_delay, max_delay, expected_max_delay, loss))
    })?;
    let standing =
        |(finalist, (mean_delay, max_delay, expected_max_delay, loss)): (&Finalist, _)| Standing {
            name: finalist.name.clone(),
            mean_delay,
            max_delay,
            expected_max_delay,
            loss,
        };
    Ok(finalists.iter().zip(results).map(standing).collect())
}

/// The positions of the finalists that may win. A search fits the training jobs, so its result
/// looks better on them than it is. A tuned site factor is therefore excluded unless its mean delay
/// is clearly below that of the untrained rule under the same guard. That only applies if the rule
/// beats the baseline under some guard, since otherwise the rule is not worth choosing.
pub fn contenders(finalists: &[Finalist], standings: &[Standing]) -> Vec<usize> {
    let is_rule = |at: usize| finalists[at].name.starts_with(LEAST_AREA);
    let guard = |at: usize| finalists[at].model.steering.guard;
    let rule_gains = (0..finalists.len()).any(|at| is_rule(at) && standings[at].loss < 0.0);
    let may_win = |&at: &usize| {
        let rule = (0..finalists.len()).find(|&other| is_rule(other) && guard(other) == guard(at));
        let is_tuned_factor = finalists[at].model.steering.site.is_some() && !is_rule(at);
        let must_beat_rule = is_tuned_factor && rule_gains;
        !must_beat_rule
            || rule.is_none_or(|rule| {
                standings[at].mean_delay < standings[rule].mean_delay * (1.0 - AS_GOOD)
            })
    };
    (0..finalists.len()).filter(may_win).collect()
}

/// The position of the winner. If any finalists beat the baseline and respect the limit on the
/// longest delay, only those are considered. Among the finalists whose loss is about as low as the
/// best, the one with the shortest worst case wins. Worst cases that are well within the limit
/// count as equal, and the lower loss then decides.
pub fn winner(standings: &[Standing], objective: &Objective) -> usize {
    let worst = |at: usize| standings[at].expected_max_delay;
    let is_safe = |&at: &usize| standings[at].loss < 0.0 && !objective.is_too_long(worst(at));
    let has_safe = (0..standings.len()).any(|at| is_safe(&at));
    let field = || (0..standings.len()).filter(|at| !has_safe || is_safe(at));
    let least = field()
        .map(|at| standings[at].loss)
        .fold(f64::INFINITY, f64::min);
    field()
        .filter(|&at| standings[at].loss <= least + AS_GOOD)
        .min_by(|&a, &b| {
            let risk = |at: usize| worst(at).max(objective.longest_aim());
            risk(a)
                .total_cmp(&risk(b))
                .then(standings[a].loss.total_cmp(&standings[b].loss))
        })
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::model::{Guard, SiteMap, SlurmWeights};
    use crate::studies::tune::SearchSettings;

    #[test]
    fn a_tuned_site_factor_must_beat_the_untrained_rule_under_its_own_guard() {
        let entry = |name: &str, guard_ms, mean_delay| {
            let steering = Steering {
                guard: Some(Guard::fixed(guard_ms)),
                site: Some(SiteMap {
                    range: 1,
                    scores: None,
                    refresh: None,
                    most_updates: None,
                    tuned_for: SlurmWeights::UNSET,
                    scheduler: Default::default(),
                    is_filtered: false,
                    filter: Vec::new(),
                }),
                ..Steering::default()
            };
            let scorer = Scorer::Linear(LinearScore { terms: Vec::new() });
            let standing = Standing {
                name: name.into(),
                mean_delay,
                max_delay: None,
                expected_max_delay: 1.0,
                loss: -0.1,
            };
            (finalist(name, &scorer, steering), standing)
        };
        let field = [
            entry("tuned", 1, 0.79),
            entry("tuned", 2, 0.85),
            entry(LEAST_AREA, 1, 0.8),
            entry(LEAST_AREA, 2, 0.9),
        ];
        let (finalists, mut standings): (Vec<_>, Vec<_>) = field.into_iter().unzip();
        assert_eq!(contenders(&finalists, &standings), [1, 2, 3]);
        standings[2..].iter_mut().for_each(|rule| rule.loss = 0.4);
        assert_eq!(
            contenders(&finalists, &standings),
            [0, 1, 2, 3],
            "a rule that is worse than the baseline excludes nothing"
        );
    }

    #[test]
    fn a_lower_loss_does_not_buy_a_longer_worst_case() {
        let winner_of = |field: &[(f64, f64)]| {
            let standing = |&(loss, worst)| Standing {
                name: String::new(),
                mean_delay: 1.0,
                max_delay: None,
                expected_max_delay: worst,
                loss,
            };
            winner(
                &field.iter().map(standing).collect::<Vec<_>>(),
                &Objective::new(&SearchSettings::default()).unwrap(),
            )
        };
        assert_eq!(winner_of(&[(-0.9, 1.2), (-0.3, 1.0), (-0.1, 0.7)]), 1);
        assert_eq!(winner_of(&[(-0.3, 1.0), (-0.29, 0.8)]), 1);
        assert_eq!(winner_of(&[(-0.9, 1.2), (0.1, 1.0)]), 0);
        assert_eq!(winner_of(&[(-0.29, 0.5), (-0.3, 0.9)]), 1);
    }
}
