//! Scheduling policies. A policy combines an order, limits, an admission rule and a choice of
//! victims, and each of these can be chosen independently of the others.
//!
//! The parts are in `orders` (which implement `ranker`), `limit`, `admission` and `victims`. Two
//! schedulers put them to work: `rounds` schedules a pool with the help of `queue`, and
//! `controller` schedules a Slurm site. `share_tree`, `slurm_site` and `queue_tree` model the
//! hierarchies of Slurm and Hadoop on which some orders depend.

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
    /// The name as the user wrote it.
    pub name: String,
    pub order: OrderKind,
    pub limits: Limits,
    /// `None` selects the default rule, which [`Rules::admission_of`] gives.
    pub admission: Option<Admission>,
    /// Whether jobs yield. `None` leaves that to the admission rule.
    pub yields: Option<bool>,
    /// Whether the policy also starts jobs between rounds, whenever a job arrives or ends.
    pub fills: bool,
    pub victims: Option<VictimWeights>,
    pub guard: Option<Guard>,
    /// Set if jobs are ranked by estimates from history. It holds the initial contents of that
    /// history.
    pub history: Option<Arc<Memory>>,
    pub reserve: Option<Reserve>,
    /// Whether each job is given its true run time as its estimate.
    pub is_oracle: bool,
    /// On a site, settings for the passes that replace those of its `slurm.conf`.
    pub passes: Option<Passes>,
    /// The model from which a plan or an exported file takes its settings. The model's scores are
    /// not used.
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
    /// The suffix of an oracle policy's name.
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

    /// A plan, whose deadline follows the waits under the real cluster's policy if that is known.
    pub fn of_plan(name: &str, settings: PlanSettings, real_policy: Option<Policy>) -> Self {
        Self {
            yields: Some(true),
            ..Self::new(name, OrderKind::Plan(settings, real_policy.map(Arc::new)))
        }
    }

    /// A policy that is ordered by a model, and takes its other settings from that model too.
    /// `real_policy` is only used if the model is a [plan](Self::of_plan).
    pub fn of_model(name: &str, model: Arc<Model>, real_policy: Option<Policy>) -> Self {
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
                |plan| Self::of_plan(name, plan, real_policy),
            )
        }
    }

    /// Whether the policy uses a feature that the scheduler of a site does not support.
    pub fn needs_plain_pool(&self) -> bool {
        self.fills
            || self.yields == Some(true) && !matches!(self.order, OrderKind::Plan(..))
            || matches!(self.admission, Some(Admission::Hold { .. }))
    }

    /// Whether this stands for the schedule that the trace recorded, so that nothing is simulated.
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

    /// The model that this policy was made from, even if the policy is a plan and does not use the
    /// model's scores.
    pub fn source_model(&self) -> Option<&Arc<Model>> {
        self.model().or(self.settings_model.as_ref())
    }

    /// The user-defined columns that must be read from the trace for this policy.
    pub fn extras(&self) -> &[Extra] {
        match &self.order {
            OrderKind::Outside(scorer) => scorer.extras(),
            _ => self.model().map_or(&[], |model| model.extras()),
        }
    }

    /// Whether the policy's order or its backfilling depends on the jobs' declared limits or
    /// estimates.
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

    /// The information that this policy relies on but the workload does not have.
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

    /// Creates the policy's ranker and limit, in their state before any job has arrived.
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
