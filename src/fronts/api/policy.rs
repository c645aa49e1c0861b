//! Policies, built step by step.

use std::fmt::Display;
use std::time::Duration;

use super::learning::Model;
use crate::core::error::Result;
use crate::core::keyword::Keyword;
use crate::core::policy;
use crate::edges::table::Pair;
use crate::studies::replay::{Estimates, GuardSetting, PolicyReader, PolicySpec};

/// How a round walks the ranking and starts jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Admission {
    /// Starts every job that fits.
    FirstFit,
    /// Stops at the first job that does not fit.
    Strict,
    /// Reserves for that job, and starts later ones that do not delay it.
    Easy,
    /// Plans every job in rank order.
    Conservative,
    /// Keeps the job that was chosen at the head until it starts.
    Hold,
}

/// An order, with its admission rule and its parameters. What is not set takes the trace's default.
#[derive(Debug, Clone)]
pub struct Policy {
    spec: PolicySpec,
    model: Option<Model>,
}

impl Policy {
    /// A built-in order such as `quota` or `sjf`, or the path of a model or a rule.
    pub fn named(order: &str) -> Self {
        Self {
            spec: PolicySpec {
                name: order.into(),
                order: order.into(),
                admission: None,
                parameters: Vec::new(),
            },
            model: None,
        }
    }

    /// A model as the order, with the guard and the estimates that it was tuned with.
    pub fn of_model(model: &Model) -> Self {
        Self {
            model: Some(model.clone()),
            ..Self::named("model")
        }
    }

    /// Sets the admission rule.
    #[must_use]
    pub fn admission(mut self, rule: Admission) -> Self {
        self.spec.admission = Some(match rule {
            Admission::FirstFit => policy::Admission::FirstFit,
            Admission::Strict => policy::Admission::Strict,
            Admission::Hold => policy::Admission::Hold { backfills: false },
            Admission::Easy => policy::Admission::Easy,
            Admission::Conservative => policy::Admission::Conservative {
                depth: policy::Admission::NO_DEPTH,
            },
        });
        self
    }

    /// How many jobs [`Admission::Conservative`] plans in a round.
    #[must_use]
    pub fn depth(self, jobs: u32) -> Self {
        self.parameter("depth", jobs)
    }

    /// A job that has waited this long goes first, and tokens are held for it; `None` for no guard.
    #[must_use]
    pub fn guard(self, wait: impl Into<Option<Duration>>) -> Self {
        self.parameter("guard", GuardSetting(wait.into().map(Into::into)))
    }

    /// Sets where run-time estimates come from.
    #[must_use]
    pub fn estimates(self, source: Estimates) -> Self {
        self.parameter("estimates", source.word())
    }

    /// Sets any parameter that the manual lists for the order, or a constant of a rule.
    #[must_use]
    pub fn parameter(mut self, name: &str, value: impl Display) -> Self {
        self.spec.parameters.push(Pair::new(name, value));
        self
    }

    pub(super) fn resolve(&self, reader: &mut PolicyReader) -> Result<policy::Policy> {
        let spec = self.enter(reader);
        reader.resolve(spec)
    }

    /// Makes its model known to the reader.
    pub(super) fn enter(&self, reader: &mut PolicyReader) -> &PolicySpec {
        reader.models.extend(
            self.model
                .iter()
                .map(|model| (self.spec.order.clone(), model.0.clone())),
        );
        &self.spec
    }
}
