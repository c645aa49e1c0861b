//! Orders, admission rules, the starvation guard and the choice of whom to yield.
//!
//! A [`Policy`] is one of each. No policy has a loop of its own, so any order runs under any rule.

pub mod admission;
mod guard;
mod order;
pub mod orders;
mod parameters;
pub mod queue;
pub mod queue_tree;
pub mod running;
mod share_tree;
pub mod site;
mod spec;

use std::sync::Arc;

pub use self::admission::Admission;
pub use self::guard::{GuardClock, Overdue};
pub use self::order::{Event, Lane, Order};
pub use self::orders::OrderKind;
pub use self::spec::{PolicyOptions, PolicyReader};
use crate::estimate::Memory;
use crate::features::Extra;
use crate::model::{Guard, Model, Reserve, VictimWeights};

#[derive(Debug, Clone)]
pub struct Policy {
    /// As the user wrote it.
    pub name: String,
    pub order: OrderKind,
    /// `None` for the trace's default.
    pub admission: Option<Admission>,
    pub guard: Option<Guard>,
    /// Set if jobs are ranked by estimates from history: what that history starts from.
    pub history: Option<Arc<Memory>>,
    pub reserve: Option<Reserve>,
    pub victims: Option<VictimWeights>,
}

impl Policy {
    pub fn new(name: &str, order: OrderKind) -> Self {
        Self { name: name.into(), order, admission: None, guard: None, history: None, reserve: None, victims: None }
    }

    /// A model as the order, with all else that it sets.
    pub fn of_model(name: &str, model: Arc<Model>) -> Self {
        let steering = &model.steering;
        Self {
            guard: steering.guard,
            history: steering.history.clone().map(Arc::new),
            reserve: steering.reserve,
            victims: steering.victims,
            ..Self::new(name, OrderKind::Model(model.clone()))
        }
    }

    pub fn model(&self) -> Option<&Arc<Model>> {
        match &self.order {
            OrderKind::Model(model) => Some(model),
            OrderKind::Multifactor(_, site) => site.as_ref().map(|site| &site.model),
            _ => None,
        }
    }

    /// The columns of the user's own that the trace must be read with.
    pub fn extras(&self) -> &[Extra] {
        self.model().map_or(&[], |model| model.extras())
    }
}
