//! Splits a policy's gain into the part that comes from filling between rounds and the part that
//! comes from its order. It also measures how the delays would change if yields cost time.
//! `judging` adds the result to a comparison.

use serde::Serialize;

use super::run::{Run, each};
use crate::core::error::{Result, quoted};
use crate::core::policy::{Policy, Rules};
use crate::core::replay::{Opening, Replay};
use crate::core::workload::time::{MINUTE, Millis, minutes};

/// Filling makes more jobs yield, so the delays are measured again with each of these costs per
/// yield.
const YIELD_COSTS: [Millis; 2] = [MINUTE, 5 * MINUTE];

/// The metrics of one replay that filling affects most.
#[derive(Debug, Clone, Serialize)]
pub struct Outcome {
    pub mean_delay_min: f64,
    pub longest_delay_min: f64,
    pub idle_token_min_while_queued: f64,
    pub yields: u64,
    /// Empty if no job yields, or if the replay already has a cost per yield.
    pub with_yield_cost: Vec<CostlyYields>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct CostlyYields {
    pub yield_cost_min: f64,
    pub mean_delay_min: f64,
}

/// The outcomes of both policies with and without filling, and the split of the gain.
#[derive(Debug, Clone, Serialize)]
pub struct Filling {
    /// How much the baseline's mean delay would fall if the baseline filled too.
    pub gain_from_filling_min: f64,
    /// The rest of the policy's gain, which is the part that its order earns.
    pub gain_from_order_min: f64,
    pub baseline: Outcome,
    /// The outcome of the policy with filling turned off.
    pub order_alone: Outcome,
    /// The outcome of the baseline with filling turned on.
    pub filling_alone: Outcome,
    pub order_with_filling: Outcome,
}

impl Outcome {
    fn of(replay: &Replay) -> Result<Self> {
        let metrics = Run::of(replay)?.metrics;
        Ok(Self {
            mean_delay_min: metrics.delay_min.map_or(0.0, |delay| delay.mean),
            longest_delay_min: metrics.delay_min.map_or(0.0, |delay| delay.max),
            idle_token_min_while_queued: metrics.idle_token_min_while_queued,
            yields: metrics.yields,
            with_yield_cost: Vec::new(),
        })
    }

    fn of_each(baseline: &Replay, policies: [&Policy; 4]) -> Result<Vec<Self>> {
        let jobs = baseline.workload.requests.len();
        each(&policies, jobs, |policy| Self::of(&baseline.under(policy)))
    }
}

/// The same policy, with filling turned on or off.
fn switched(policy: &Policy) -> Policy {
    Policy {
        // The copy needs a new name. A policy with the baseline's name would also decide the
        // schedule before the window.
        name: format!("{} with filling switched", policy.name),
        fills: !policy.fills,
        ..policy.clone()
    }
}

/// Returns a warning if only the policy fills. It is for comparisons that do not split the gain,
/// such as a sweep.
pub fn unsplit_gain(baseline: &Policy, policy: &Policy) -> Option<String> {
    (policy.fills && !baseline.fills).then(|| {
        format!(
            "{} fills between rounds and {} does not, so its gain may come mostly from filling; \
             to judge its order alone, give the baseline fill=yes",
            quoted(&policy.name),
            quoted(&baseline.name)
        )
    })
}

impl Filling {
    /// Returns `None` unless there are rounds, the policy fills and the baseline does not.
    pub fn of(baseline: &Replay, policy: &Policy) -> Result<Option<Self>> {
        if baseline.rules.round == 0 || baseline.policy.fills || !policy.fills {
            return Ok(None);
        }
        let policies = [
            baseline.policy,
            &switched(policy),
            &switched(baseline.policy),
            policy,
        ];
        let mut outcomes = Outcome::of_each(baseline, policies)?;

        let has_free_yields =
            baseline.rules.yield_cost == 0 && outcomes.iter().any(|outcome| outcome.yields > 0);
        for yield_cost in YIELD_COSTS.into_iter().filter(|_| has_free_yields) {
            let rules = Rules {
                yield_cost,
                ..baseline.rules
            };
            let costly = Replay::new(baseline.workload, baseline.policy, rules);
            let opening = Opening::of(&costly)?;
            let costly = Outcome::of_each(&costly.after(opening.as_ref()), policies)?;
            for (outcome, Outcome { mean_delay_min, .. }) in outcomes.iter_mut().zip(costly) {
                outcome.with_yield_cost.push(CostlyYields {
                    yield_cost_min: minutes(yield_cost),
                    mean_delay_min,
                });
            }
        }

        let [baseline, order_alone, filling_alone, order_with_filling] =
            std::array::from_fn(|at| outcomes[at].clone());
        Ok(Some(Self {
            gain_from_filling_min: baseline.mean_delay_min - filling_alone.mean_delay_min,
            gain_from_order_min: filling_alone.mean_delay_min - order_with_filling.mean_delay_min,
            baseline,
            order_alone,
            filling_alone,
            order_with_filling,
        }))
    }
}
