//! The built-in orders.

mod basic;
mod capacity;
mod fair_share;
mod multifactor;
mod scored;
mod site_term;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

pub use self::capacity::CapacitySettings;
pub use self::site_term::{SiteFactors, SiteTerm};
use super::Order;
use super::site::SlurmSite;
use crate::error::Result;
use crate::features::{Input, RangeCount};
use crate::model::Model;
use crate::workload::time::Millis;
use crate::workload::{Level, Workload};

/// Where an order counts the model inputs that lay outside the training range.
pub type RangeLog = Rc<RefCell<RangeCount>>;

/// An order with its settings, from which each replay gets an instance of its own.
#[derive(Debug, Clone)]
pub enum OrderKind {
    Quota,
    Fcfs,
    Sjf,
    Priority {
        aging: Millis,
    },
    Static,
    FairShare(Arc<SlurmSite>),
    Multifactor(Arc<SlurmSite>, Option<SiteTerm>),
    Capacity(CapacitySettings),
    Model(Arc<Model>),
    /// No order at all: the schedule that the trace recorded.
    Recorded,
}

impl OrderKind {
    pub fn instance<'t>(&'t self, workload: &Workload<'t>, log: &RangeLog) -> Result<Box<dyn Order + 't>> {
        Ok(match self {
            Self::Quota => Box::new(basic::Quota),
            Self::Fcfs | Self::Recorded => Box::new(basic::Fcfs),
            Self::Sjf => Box::new(basic::Sjf),
            Self::Priority { aging } => Box::new(basic::Priority::new(*aging)),
            Self::Static => Box::new(basic::Static::new(workload.catalog)),
            Self::FairShare(site) => Box::new(fair_share::FairShare::new(site, workload)),
            Self::Multifactor(site, term) => {
                Box::new(multifactor::Multifactor::new(site, term.as_ref(), workload, log)?)
            }
            Self::Capacity(settings) => Box::new(capacity::Capacity::new(settings, workload)?),
            Self::Model(model) => Box::new(scored::Scored::new(model, workload.catalog, log)?),
        })
    }

    /// What this order leans on and the workload lacks.
    pub fn lacks(&self, workload: &Workload) -> Vec<&'static str> {
        let catalog = workload.catalog;
        let (x, quotas, estimates, owners) = match self {
            Self::Quota => (true, true, false, false),
            Self::Sjf => (false, false, true, false),
            Self::Priority { .. } => (true, false, false, false),
            Self::Static => (false, true, false, false),
            Self::FairShare(_) => (false, false, false, true),
            Self::Multifactor(site, _) => (false, false, false, site.weights.fairshare > 0),
            Self::Capacity(settings) => (false, settings.queues.is_none(), false, false),
            Self::Model(model) => {
                let declared =
                    model.steering.history.is_none() && (model.reads(Input::Remaining) || model.reads(Input::Estimate));
                (model.reads(Input::X), model.reads(Input::Quota) || model.reads(Input::Full), declared, false)
            }
            Self::Fcfs | Self::Recorded => (false, false, false, false),
        };
        let lacks_qos = matches!(self, Self::Multifactor(site, _) if site.weights.qos > 0 && site.qos.is_empty() && catalog.qos.has_any());
        let checks = [
            (
                x && workload.requests.iter().all(|job| job.x == Level::MISSING),
                "X, which no job has (--importance can map it from a QOS or queue)",
            ),
            (quotas && !catalog.aus.has_quotas(), "quotas, and there is no AU tree (see --quotas)"),
            (
                estimates && workload.requests.iter().all(|job| job.own_estimate().is_none()),
                "estimates, which no job has (see --estimates history)",
            ),
            (owners && catalog.aus.len() <= 1 && !catalog.users.has_any(), "users or AUs, which no job has"),
            (lacks_qos, "QOS priorities, which are all 0 without --qos"),
        ];
        checks.into_iter().filter(|(lacking, _)| *lacking).map(|(_, what)| what).collect()
    }
}
