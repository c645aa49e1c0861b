//! Turns a verdict into the advice to adopt a policy or to keep the baseline. A policy that is
//! better in the simulation is still not recommended if there is an `Objection` to it.

use serde::{Deserialize, Serialize};

use super::change::matters;
use super::metrics::{MEAN_DELAY, METRICS};
use super::{Evidence, Judgement, LARGE_RISES, LEAST_SHARE, Verdict};
use crate::core::model::SiteMap;
use crate::core::policy::{OrderKind, Policy};
use crate::core::replay::Replay;
use crate::core::workload::time::{MINUTE, fitting_unit, minutes, round_millis};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Advice {
    Adopt,
    Keep,
}

impl Advice {
    pub fn of(verdict: Verdict, objection: Option<&Objection>) -> Self {
        match (verdict, objection) {
            (Verdict::Better, None) => Self::Adopt,
            _ => Self::Keep,
        }
    }
}

/// A reason not to adopt a policy that is better in the simulation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Objection {
    pub cause: String,
    /// What the user can do to resolve the objection.
    remedy: String,
}

impl Objection {
    pub fn new(cause: impl Into<String>, remedy: &str) -> Self {
        Self {
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    /// Returns an objection if the policy uses something that a real scheduler cannot know.
    pub fn to_knowledge_of(replay: &Replay) -> Option<Self> {
        if replay.policy.is_oracle {
            let cause = "the policy is given the true run times, which no real scheduler knows";
            return Some(Self::new(
                cause,
                "compare it with declared estimates, or with estimates from history",
            ));
        }
        let is_leaked = replay.policy.reads_estimates(replay.rules)
            && replay.workload.exact_estimates().is_some();
        let cause =
            "the trace's limits or estimates are the true run times, which no real scheduler knows";
        is_leaked.then(|| {
            Self::new(
                cause,
                "compare again with the limits that users really gave, or without that column",
            )
        })
    }

    /// Returns an objection if the policy's site factors are written more often than is possible.
    pub fn to_refresh_of(policy: &Policy) -> Option<Self> {
        let OrderKind::Multifactor(_, Some(term)) = &policy.order else {
            return None;
        };
        (term.refresh < SiteMap::SHORTEST_REFRESH.0).then(|| {
            Self::new(
                "`ares advise` cannot write the site factors as often as this policy does",
                "compare it again with a longer site-refresh",
            )
        })
    }

    /// Returns an objection if only `ares serve` can run the policy, and it cannot do so on a
    /// cluster like the one in this replay.
    pub fn to_serving(replay: &Replay) -> Option<Self> {
        let needs_service = match &replay.policy.order {
            OrderKind::Plan(..) => true,
            // `ares advise` can score with learned estimates, but Slurm cannot backfill with them.
            OrderKind::Multifactor(_, Some(_)) => {
                replay.policy.history.is_some() && replay.policy.reserve.is_some()
            }
            OrderKind::Model(model) if !model.steering.needs_besides_a_score().is_empty() => true,
            _ => replay.policy.history.is_some(),
        };
        let unknown = replay.unknown_to_a_service().filter(|_| needs_service)?;
        Some(Self::new(
            format!("only `ares serve` can run this policy, and it does not know {unknown}"),
            "tune a model for Slurm or for ONNX instead",
        ))
    }

    /// Returns an objection if the jobs that a filter leaves out lose under the policy. They share
    /// the cluster with the measured jobs, so a gain can come at their cost.
    pub(super) fn to_loss_outside_filter(baseline: &Evidence, policy: &Evidence) -> Option<Self> {
        let large_rises = LARGE_RISES
            .into_iter()
            .filter(|&(metric, _)| policy.is_comparable_in(metric));
        let (baseline, policy) = (
            baseline.filtered_out.as_ref()?,
            policy.filtered_out.as_ref()?,
        );
        let rise = |(metric, allowed): (usize, f64)| {
            let (before, after) = (baseline.value(metric)?, policy.value(metric)?);
            let is_loss = after > before * (1.0 + allowed)
                && matters(
                    (before, after),
                    baseline.noticeable_against(policy, metric)?,
                );
            let name = METRICS[metric].name;
            let (unit, unit_name, decimals) = fitting_unit(round_millis(after * MINUTE as f64));
            let [before, after] = [before, after].map(|time| time / minutes(unit));
            is_loss.then(|| {
                format!("{name} rises from {before:.decimals$} to {after:.decimals$} {unit_name}")
            })
        };
        let loss = if policy.rejected > baseline.rejected {
            "the number of jobs that never start rises".into()
        } else {
            [(MEAN_DELAY, LEAST_SHARE)]
                .into_iter()
                .chain(large_rises)
                .find_map(rise)?
        };
        Some(Self::new(
            format!("the policy also affects the jobs that are filtered out, and for them {loss}"),
            "compare again without the filter",
        ))
    }

    pub fn to_far_simulation() -> Self {
        let cause = "the simulated waits are far from the recorded ones";
        Self::new(cause, "`ares validate` shows what the simulation lacks")
    }

    pub fn to_training_jobs() -> Self {
        Self::new(
            "the model was tuned on some of these jobs",
            "compare it on later ones",
        )
    }

    /// Returns an objection if a policy is better in less than a third of a sweep's cells. A cell
    /// only counts if a main metric changes there by enough to matter. In `bench/calibration.py`,
    /// about one comparison in twenty is `Better` by chance, so a large sweep usually has a
    /// `Better` cell.
    pub fn to_rare_gains<'j>(cells: impl Iterator<Item = &'j Judgement>) -> Option<Self> {
        let differs = |cell: &&Judgement| {
            let mut changes = cell.judged_changes();
            changes.any(|(_, change)| change.is_sizeable)
        };
        let verdicts = Vec::from_iter(cells.filter(differs).map(|cell| cell.verdict));
        let is_better = |&&verdict: &&Verdict| verdict == Verdict::Better;
        let (better, all) = (verdicts.iter().filter(is_better).count(), verdicts.len());
        (3 * better < all).then(|| {
            Self::new(
                format!(
                    "the policy is better in only {better} of the {all} cells in which it changes \
                     a main metric by enough to matter, so its gain could be chance"
                ),
                "compare it again on longer or busier windows",
            )
        })
    }

    pub fn sentence(&self) -> String {
        format!(
            "The advice to adopt is withheld because {}; {}.",
            self.cause, self.remedy
        )
    }
}
