//! A policy is an order, limits, an admission rule and a choice of victims. Any of each goes with
//! any of the others.

mod admission;
mod controller;
mod durations;
mod expected_ends;
mod limit;
mod onlooker;
pub mod orders;
mod peak_backlog;
mod queue;
pub mod queue_tree;
mod ranker;
mod rounds;
mod schedulers;
pub mod share_tree;
pub mod slurm_site;
mod victims;

use std::sync::Arc;

pub use self::admission::Admission;
pub use self::controller::Controller;
pub use self::limit::Limit;
use self::limit::{OwnedLimit, QuotaLimit};
pub use self::onlooker::Onlooker;
use self::orders::{Capacity, CapacitySettings};
pub use self::orders::{Lack, OrderKind};
pub use self::peak_backlog::PeakBacklog;
pub use self::queue::work_of;
pub use self::ranker::{Event, Lane, Likeness, Ranker, score_each};
#[cfg(test)]
pub use self::rounds::Rounds;
pub use self::rounds::{AdvisoryRounds, OwnedPolicyParts, PolicyParts, Rules, SavedRounds};
pub use self::schedulers::AnyScheduler;
use crate::core::error::Result;
use crate::core::estimate::Memory;
use crate::core::features::{Extra, Input};
use crate::core::model::{Guard, Model, PlanSettings, Reserve, VictimWeights};
use crate::core::workload::site::Passes;
use crate::core::workload::{Catalog, Workload};

#[derive(Debug, Clone)]
pub struct Policy {
    /// As the user wrote it.
    pub name: String,
    pub order: OrderKind,
    pub limits: Limits,
    /// `None` for the trace's default.
    pub admission: Option<Admission>,
    /// Whether jobs yield; `None` to leave that to the admission rule.
    pub yields: Option<bool>,
    /// Whether it also starts jobs between rounds, whenever one arrives or ends.
    pub fills: bool,
    pub victims: Option<VictimWeights>,
    pub guard: Option<Guard>,
    /// Set if jobs are ranked by estimates from history: what that history starts from.
    pub history: Option<Arc<Memory>>,
    pub reserve: Option<Reserve>,
    /// Whether each job comes with its true run time as its estimate.
    pub is_oracle: bool,
    /// On a site: other passes than those of its `slurm.conf`.
    pub passes: Option<Passes>,
    /// The model whose settings a plan or an exported file has. Its scores are not used.
    pub settings_model: Option<Arc<Model>>,
}

#[derive(Debug, Clone)]
pub enum Limits {
    None,
    /// Each AU is held to its quota.
    Quotas,
    /// Hadoop's queue maxima and user limits.
    Queues(CapacitySettings),
}

impl Policy {
    /// Ends the name of an oracle.
    pub const ORACLE: &str = " (oracle)";

    pub fn new(name: &str, order: OrderKind) -> Self {
        Self {
            name: name.into(),
            order,
            limits: Limits::None,
            admission: None,
            yields: None,
            fills: false,
            victims: None,
            guard: None,
            history: None,
            reserve: None,
            is_oracle: false,
            passes: None,
            settings_model: None,
        }
    }

    /// A plan does its own backfilling.
    pub fn of_plan(name: &str, settings: PlanSettings) -> Self {
        Self {
            admission: Some(Admission::Strict),
            yields: Some(true),
            ..Self::new(name, OrderKind::Plan(settings, None))
        }
    }

    /// A model as the order, with all else that it sets.
    pub fn of_model(name: &str, model: Arc<Model>) -> Self {
        let steering = &model.steering;
        Self {
            settings_model: steering.plan.map(|_| model.clone()),
            guard: steering.guard,
            history: steering.history.clone().map(Arc::new),
            reserve: steering.reserve,
            victims: steering.victims,
            fills: steering.fills,
            ..steering.plan.map_or_else(
                || Self::new(name, OrderKind::Model(model.clone())),
                |plan| Self::of_plan(name, plan),
            )
        }
    }

    /// Whether it does something that a site has no place for.
    pub fn needs_plain_pool(&self) -> bool {
        self.fills
            || self.yields == Some(true) && !matches!(self.order, OrderKind::Plan(..))
            || matches!(self.admission, Some(Admission::Hold { .. }))
    }

    /// Whether this is no policy at all, but the schedule that the trace recorded.
    pub fn is_recorded(&self) -> bool {
        matches!(self.order, OrderKind::Recorded)
    }

    pub fn model(&self) -> Option<&Arc<Model>> {
        match &self.order {
            OrderKind::Model(model) => Some(model),
            OrderKind::Multifactor(_, site) => site.as_ref().map(|site| &site.model),
            _ => None,
        }
    }

    /// The model that this policy was made from, even if it is a plan and gives no scores.
    pub fn source_model(&self) -> Option<&Arc<Model>> {
        self.model().or(self.settings_model.as_ref())
    }

    /// The columns of the user's own that the trace must be read with.
    pub fn extras(&self) -> &[Extra] {
        match &self.order {
            OrderKind::Outside(scorer) => scorer.extras(),
            _ => self.model().map_or(&[], |model| model.extras()),
        }
    }

    /// Whether its order or its backfilling goes by the jobs' declared limits or estimates.
    pub fn reads_estimates(&self, rules: Rules) -> bool {
        let admission = rules.admission_of(self);
        let is_opaque = matches!(self.order, OrderKind::Plan(..) | OrderKind::Outside(_));
        let model_reads = self.model().is_some_and(|model| {
            [Input::Remaining, Input::Estimate, Input::Limit]
                .into_iter()
                .any(|input| model.reads(input))
        });
        is_opaque
            || model_reads
            || self.order.needs(Lack::Estimates)
            || admission.plans_ahead()
            || admission == Admission::Slurm
    }

    /// What this policy leans on and the workload lacks.
    pub fn lacks(&self, workload: &Workload) -> Vec<Lack> {
        let limits_by_quota = matches!(
            self.limits,
            Limits::Quotas | Limits::Queues(CapacitySettings { queues: None, .. })
        );
        let is_needed = |lack: Lack| match lack {
            Lack::Quotas if limits_by_quota => true,
            Lack::Estimates if self.history.is_some() || self.is_oracle => false,
            _ => self.order.needs(lack),
        };
        Lack::ALL
            .into_iter()
            .filter(|&lack| is_needed(lack) && lack.holds_of(workload))
            .collect()
    }

    /// The policy's order and limit, as they are before any job has come.
    pub fn policy_parts(&self, catalog: &Arc<Catalog>, rules: Rules) -> Result<OwnedPolicyParts> {
        let limit: Option<Box<dyn OwnedLimit>> = match &self.limits {
            Limits::None => None,
            Limits::Quotas => Some(Box::new(QuotaLimit::new(catalog))),
            Limits::Queues(settings) => Some(Box::new(Capacity::new(settings, catalog))),
        };
        Ok(OwnedPolicyParts {
            ranker: self.order.ranker(catalog, rules, self.is_oracle)?,
            limit,
        })
    }
}
