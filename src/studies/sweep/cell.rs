//! Runs one cell of a sweep, which is the replay of one policy on one trace, capacity, window and
//! round. It also defines the result that is stored for the cell.

use super::Wording;
use super::cluster::{Cluster, first_replayed};
use crate::core::error::{Error, Result};
use crate::core::policy::Policy;
use crate::core::replay::{Opening, Replay};
use crate::core::workload::time::Span;
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::replay::sampling::SampleSettings;
use crate::studies::replay::{Examiner, Run, Setup, WindowSettings};
use crate::studies::verdict::{Evidence, Repeats};
use serde::{Deserialize, Serialize};

/// One replay of the grid.
#[derive(Debug, Clone)]
pub struct Cell {
    pub key: String,
    pub trace: String,
    pub window: String,
    pub policy: String,
    /// The position of the cell's trace and capacity in the sweep's `clusters`.
    pub(super) cluster: usize,
    /// The position of the cell's policy among that cluster's policies.
    pub(super) policy_number: usize,
    /// The position of the baseline's cell, which runs the first simulated policy with otherwise
    /// the same settings.
    pub(super) baseline: Option<usize>,
    /// Set if the sweep has at least two simulated policies to compare.
    pub(super) repeats: Option<Repeats>,
    pub(super) settings: WindowSettings,
    /// The settings for sampling windows and the seed that draws them, if the sweep samples.
    pub sample: Option<(SampleSettings, u64)>,
    pub(super) description: String,
}

/// What is stored for a cell.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CellResult {
    pub capacity: u32,
    pub round: Span,
    /// This field and `run` have the same form as in the JSON of `replay`.
    pub read: serde_json::Value,
    pub run: serde_json::Value,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Only set for the baseline's cells at the trace's original capacity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fidelity: Option<Fidelity>,
    /// Whether the replay is far from the record. It is set for the baseline's cells at any
    /// capacity.
    #[serde(default)]
    pub is_far: bool,
    /// Empty unless the sweep samples windows or compares policies.
    #[serde(default)]
    pub evidence: Evidence,
    #[serde(default)]
    pub is_synthetic: bool,
}

impl Cell {
    pub(super) fn run(
        &self,
        (setup, configured_policy): &(Setup, Option<Policy>),
        policy: &Policy,
        cluster: &Cluster,
        word: Wording,
    ) -> Result<CellResult> {
        let (window, rules) = setup.resolve(&self.settings)?;
        let workload = setup.trace.workload(&window);
        let baseline = first_replayed(&cluster.policies).map(|(_, baseline)| baseline);
        let is_baseline = baseline.is_some_and(|baseline| baseline.name == policy.name);
        let real_policy = configured_policy
            .as_ref()
            .or(baseline)
            .filter(|_| is_baseline);
        let with_fidelity = |result: CellResult, fidelity: Option<Fidelity>| CellResult {
            is_far: fidelity.as_ref().is_some_and(Fidelity::is_far),
            fidelity: fidelity.filter(|_| cluster.is_as_recorded),
            ..result
        };
        let fidelity_of = |policy| Fidelity::of_replay(&Replay::new(workload, policy, rules));
        let mut result = CellResult {
            capacity: setup.trace.catalog.capacity,
            round: Span(rules.round),
            read: serde_json::json!(setup.read.within(&setup.trace, &window)),
            run: serde_json::Value::Null,
            warnings: setup.read.warnings.clone(),
            fidelity: None,
            is_far: false,
            evidence: Evidence::default(),
            is_synthetic: setup.is_synthetic,
        };
        let worded = |warning| word(Error::unsuitable(warning));
        if let Some((sample, seed)) = &self.sample {
            let warmup = self.settings.warmup.map_or(0, |span| span.0);
            let sampling = sample.draw(setup, &window, warmup, *seed)?;
            let run = sampling.run(policy, rules, false)?;
            result.warnings.extend(
                run.warnings
                    .into_iter()
                    .chain(sampling.overlap_warning())
                    .map(worded),
            );
            let fidelity = real_policy
                .filter(|_| self.repeats.is_some())
                .map_or(Ok(None), fidelity_of)?;
            result.run = run.json;
            result.evidence = run.evidence;
            return Ok(with_fidelity(result, fidelity));
        }
        let opening = baseline.map_or(Ok(None), |baseline| {
            Opening::of(&Replay::new(workload, baseline, rules))
        })?;
        let replay = Replay::new(workload, policy, rules).after(opening.as_ref());
        let run = Run::of(&replay)?;
        if let Some(repeats) = self.repeats.filter(|_| !policy.is_recorded()) {
            result.evidence = Examiner::new(setup, &replay, repeats)
                .evidence(&replay, &run)?
                .without_groups();
        }
        let fidelity = match real_policy {
            Some(_) if configured_policy.is_none() => {
                Fidelity::of(&policy.name, &workload, &run.schedule)
            }
            _ => real_policy.map_or(Ok(None), fidelity_of)?,
        };
        result
            .warnings
            .extend(run.warnings().into_iter().map(worded));
        result.run = serde_json::json!(run);
        Ok(with_fidelity(result, fidelity))
    }
}
