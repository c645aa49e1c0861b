//! The public `Policy` builder. It collects the same specification that `--policy` parses from
//! text, which `Simulation` and `Service` then resolve.

use std::fmt::Display;
use std::time::Duration;

use super::learning::Model;
use crate::core::error::Result;
use crate::core::keyword::Keyword;
use crate::core::policy;
use crate::edges::table::Pair;
use crate::studies::replay::{Estimates, GuardSetting, PolicyReader, PolicySpec};

/// An admission rule, which decides which of the ranked jobs start in a round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Admission {
    /// Starts every job that fits.
    FirstFit,
    /// Stops at the first job that does not fit.
    Strict,
    /// Makes a reservation for the first job that does not fit, and starts later jobs that do not
    /// delay it (EASY backfilling).
    Easy,
    /// Plans a start for every job, in rank order (conservative backfilling).
    Conservative,
    /// Stops at the first job that does not fit, and keeps that job at the head of the queue until
    /// it starts.
    Hold,
}

/// An order, with its admission rule and its parameters. Anything that is not set takes the default
/// for the trace.
#[derive(Debug, Clone)]
pub struct Policy {
    spec: PolicySpec,
    model: Option<Model>,
}

impl Policy {
    /// Uses a built-in order such as `quota` or `sjf`, or the model or rule file at this path.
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

    /// Uses a model as the order, with the guard and the estimates that the model was tuned with.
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

    /// Sets how many jobs [`Admission::Conservative`] plans in a round.
    #[must_use]
    pub fn depth(self, jobs: u32) -> Self {
        self.parameter("depth", jobs)
    }

    /// Sets the guard against starvation: a job that has waited this long goes first, and free
    /// tokens are kept for it. `None` means no guard.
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
        let spec = self.register(reader);
        reader.resolve(spec)
    }

    /// Registers the policy's model, if it has one, with the reader, and returns the specification.
    pub(super) fn register(&self, reader: &mut PolicyReader) -> &PolicySpec {
        reader.models.extend(
            self.model
                .iter()
                .map(|model| (self.spec.order.clone(), model.0.clone())),
        );
        &self.spec
    }
}
