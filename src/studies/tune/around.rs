//! Builds variants of a model that the user supplies. Their scores stay the same, and the tuning
//! only chooses what surrounds the scores, such as the guard and the source of estimates.

use super::settings::Target;
use super::space::{Fixed, Space};
use crate::core::error::Result;
use crate::core::estimate::Memory;
use crate::core::model::{Guard, Model, Reserve};
use crate::core::replay::Replay;
use crate::core::stats::extent;
use crate::studies::replay::snapshot::sample;

const SAMPLED_FOR_SITE_MAP: usize = 2000;

/// Returns two named variants of the model, one with the declared estimates and one with estimates
/// from history, unless the user has fixed that choice. The model's labels may depend on the
/// declared estimates, so only a replay can tell which variant is better.
pub fn variants(
    kept: &Model,
    training: &Replay,
    space: &Space,
    fixed: &Fixed,
    seed: u64,
) -> Result<Vec<(&'static str, Model)>> {
    let mut declared = kept.clone();
    declared.steering.site = None;
    if fixed.target == Target::Slurm {
        let states = sample(training, SAMPLED_FOR_SITE_MAP, kept.extras(), seed)?;
        declared.steering.site = space.site_map(extent(kept.score_all(&states.inputs)));
    }
    if fixed.target != Target::Ares {
        declared.steering.victims = None;
    }
    let steering = &mut declared.steering;
    let urgent_first = space.has_urgent_jobs();
    let given = fixed.guard.map(|guard| {
        guard.map(|guard| Guard {
            urgent_first,
            ..guard
        })
    });
    steering.guard = given.unwrap_or(steering.guard);
    (steering.fills, steering.history, steering.reserve) = (fixed.fills, None, None);

    let mut learned = declared.clone();
    learned.steering.history = Some(Memory::default());
    learned.steering.reserve = space.plans_on_history().then_some(Reserve {
        running_factor: Reserve::UP_TO_LIMIT,
        ..Reserve::AS_ESTIMATED
    });
    let variants = [
        ("the model", declared),
        ("the model with estimates from history", learned),
    ];
    let is_allowed = |model: &Model| {
        fixed
            .has_history
            .is_none_or(|wanted| wanted == model.steering.history.is_some())
    };
    Ok(variants
        .into_iter()
        .filter(|(_, model)| is_allowed(model))
        .collect())
}
