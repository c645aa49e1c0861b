//! One replay of a sweep, and what is stored for it.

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
    /// Which trace and capacity it belongs to, and which of that trace's policies it runs.
    pub(super) cluster: usize,
    pub(super) policy_number: usize,
    /// The position of the cell that it is set against: the first policy that is replayed, in the
    /// same place.
    pub(super) baseline: Option<usize>,
    /// Set if there is anything to compare.
    pub(super) repeats: Option<Repeats>,
    pub(super) settings: WindowSettings,
    /// With the seed that draws its windows.
    pub sample: Option<(SampleSettings, u64)>,
    pub(super) description: String,
}

/// What is stored for a cell.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CellResult {
    pub capacity: u32,
    pub round: Span,
    /// As in the JSON of `replay`.
    pub read: serde_json::Value,
    pub run: serde_json::Value,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// For the cells of the first policy at the trace's own capacity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fidelity: Option<Fidelity>,
    /// For the cells of the first policy at any capacity: whether the replay is far from the
    /// record.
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
        (setup, own): &(Setup, Option<Policy>),
        policy: &Policy,
        cluster: &Cluster,
        word: Wording,
    ) -> Result<CellResult> {
        let (window, rules) = setup.resolve(&self.settings)?;
        let workload = setup.trace.workload(&window);
        let baseline = first_replayed(&cluster.policies).map(|(_, baseline)| baseline);
        let is_baseline = baseline.is_some_and(|baseline| baseline.name == policy.name);
        let real_policy = own.as_ref().or(baseline).filter(|_| is_baseline);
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
            let sampling = sample.draw(
                setup,
                &window,
                self.settings.warmup.map_or(0, |span| span.0),
                *seed,
            )?;
            let run = sampling.run(policy, rules, false)?;
            result
                .warnings
                .extend(run.warnings.into_iter().chain(sampling.doubt()).map(worded));
            let fidelity = real_policy
                .filter(|_| self.repeats.is_some())
                .map_or(Ok(None), fidelity_of)?;
            return Ok(with_fidelity(
                CellResult {
                    run: run.json,
                    evidence: run.evidence,
                    ..result
                },
                fidelity,
            ));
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
            Some(_) if own.is_none() => Fidelity::of(&policy.name, &workload, &run.schedule),
            _ => real_policy.map_or(Ok(None), fidelity_of)?,
        };
        result
            .warnings
            .extend(run.warnings().into_iter().map(worded));
        Ok(with_fidelity(
            CellResult {
                run: serde_json::json!(run),
                ..result
            },
            fidelity,
        ))
    }
}
