//! The built-in orders. `OrderKind` names an order with its settings, and creates the ranker for a
//! replay.
//!
//! `basic` holds the simple orders, `scored` ranks by a model, `outside` calls external code,
//! `capacity` follows Hadoop, and `plan` searches for a good schedule. Slurm's orders are in
//! `fair_share` and `multifactor`, which build on `ledger` for decayed usage, `accrual` for limits
//! on age and `site_term` for a model's site factor.

mod accrual;
mod basic;
mod capacity;
mod fair_share;
mod ledger;
mod multifactor;
mod outside;
mod plan;
mod scored;
mod site_term;
mod written_factors;

use std::sync::Arc;

pub use self::capacity::{Capacity, CapacitySettings};
pub use self::outside::{QueueCopy, QueueScorer};
pub use self::site_term::{SiteFactors, SiteTerm};
use super::ranker::OwnedRanker;
use super::slurm_site::SlurmSite;
use super::{Policy, Rules};
use crate::core::error::Result;
use crate::core::features::Input;
use crate::core::model::{Model, PlanSettings};
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, Level, Workload};

/// An order with its settings. Each replay creates a separate ranker from it.
#[derive(Debug, Clone)]
pub enum OrderKind {
    Quota,
    Fcfs,
    Sjf,
    Priority {
        aging: Millis,
    },
    FairShare(Arc<SlurmSite>),
    Multifactor(Arc<SlurmSite>, Option<SiteTerm>),
    Capacity(CapacitySettings),
    Model(Arc<Model>),
    /// The second value is the baseline whose waits set the plan's deadline. `None` selects
    /// `quota`, the usual baseline of a pool.
    Plan(PlanSettings, Option<Arc<Policy>>),
    Outside(Arc<dyn QueueScorer>),
    /// Stands for the schedule that the trace recorded, which needs no order.
    Recorded,
}

/// Information that a policy can rely on and that a trace may not have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    X,
    Quotas,
    Estimates,
    Owners,
    QosPriorities,
}

impl Lack {
    pub const ALL: [Self; 5] = [
        Self::X,
        Self::Quotas,
        Self::Estimates,
        Self::Owners,
        Self::QosPriorities,
    ];

    /// Whether the workload lacks this information. A trace never holds QOS priorities, so it lacks
    /// them whenever it names a QOS.
    pub(super) fn holds_of(self, workload: &Workload) -> bool {
        let catalog = workload.catalog;
        match self {
            Self::X => workload.requests.iter().all(|job| job.x == Level::MISSING),
            Self::Quotas => !catalog.aus.has_quotas(),
            Self::Estimates => workload
                .requests
                .iter()
                .all(|job| job.stated_estimate().is_none()),
            Self::Owners => catalog.aus.len() <= 1 && !catalog.users.has_any(),
            Self::QosPriorities => catalog.qos.has_any(),
        }
    }
}

impl OrderKind {
    pub(super) fn ranker(
        &self,
        catalog: &Arc<Catalog>,
        rules: Rules,
        is_oracle: bool,
    ) -> Result<Box<dyn OwnedRanker>> {
        Ok(match self {
            Self::Quota => Box::new(basic::Quota),
            Self::Fcfs | Self::Recorded => Box::new(basic::Fcfs),
            Self::Sjf => Box::new(basic::Sjf),
            Self::Priority { aging } => Box::new(basic::Priority::new(*aging)),
            Self::FairShare(site) => Box::new(fair_share::FairShare::new(site, catalog)),
            Self::Multifactor(site, term) => {
                Box::new(multifactor::Multifactor::new(site, term.as_ref(), catalog)?)
            }
            Self::Capacity(settings) => Box::new(Capacity::new(settings, catalog)),
            Self::Model(model) => Box::new(scored::Scored::new(model, catalog)?),
            Self::Outside(scorer) => Box::new(outside::Outside::new(scorer, catalog)?),
            Self::Plan(settings, baseline) => {
                let usual = Policy::new("", Self::Quota);
                let baseline = baseline.as_deref().unwrap_or(&usual);
                let planner = plan::Planner::new(*settings, baseline, catalog, rules)?;
                Box::new(planner.with_oracle(is_oracle))
            }
        })
    }

    /// Whether this order relies on the information that `lack` names.
    pub fn needs(&self, lack: Lack) -> bool {
        match (self, lack) {
            (Self::Quota, Lack::X | Lack::Quotas)
            | (Self::Sjf, Lack::Estimates)
            | (Self::Priority { .. }, Lack::X)
            | (Self::FairShare(_), Lack::Owners) => true,
            (Self::Multifactor(site, _), Lack::Owners) => site.weights.fairshare > 0,
            (Self::Multifactor(site, _), Lack::QosPriorities) => {
                site.weights.qos > 0 && site.qos.is_empty()
            }
            (Self::Capacity(settings), Lack::Quotas) => settings.queues.is_none(),
            (Self::Model(model), Lack::X) => model.reads(Input::X),
            (Self::Model(model), Lack::Quotas) => {
                model.reads(Input::Quota) || model.reads(Input::Full)
            }
            (Self::Model(model), Lack::Estimates) => {
                model.reads(Input::Remaining) || model.reads(Input::Estimate)
            }
            _ => false,
        }
    }
}
