//! Selects the scheduler for a cluster, which is `Rounds` for a pool and `Controller` for a site.
//! `AnyScheduler` forwards every call to the selected one, so that a replay need not know which it
//! has.

use super::Policy;
use super::controller::Controller;
use super::peak_backlog::PeakBacklog;
use super::rounds::{OwnedPolicyParts, PolicyParts, Rounds, Rules};
use crate::core::engine::{Alarm, Decision, Handle, Scheduler, Sink, State, Successor};
use crate::core::error::Result;
use crate::core::features::RangeCount;
use crate::core::workload::Catalog;
use crate::core::workload::time::Millis;

#[derive(Clone)]
pub enum AnyScheduler<J = OwnedPolicyParts> {
    Pool(Box<Rounds<J>>),
    Site(Box<Controller<J>>),
}

macro_rules! either {
    ($any:expr, $scheduler:ident => $work:expr) => {
        match $any {
            AnyScheduler::Pool($scheduler) => $work,
            AnyScheduler::Site($scheduler) => $work,
        }
    };
}

impl<J: PolicyParts> AnyScheduler<J> {
    /// `policy_parts` are used in place of the policy's order and limits. `keeps_calendar` says
    /// whether a site's outages and reservations apply.
    pub fn new(
        policy: &Policy,
        rules: Rules,
        catalog: &Catalog,
        keeps_calendar: bool,
        policy_parts: J,
    ) -> Self {
        let Some(site) = catalog.site.clone() else {
            return Self::Pool(Box::new(Rounds::new(policy, rules, policy_parts)));
        };
        let calendar = if keeps_calendar {
            site.calendar.clone()
        } else {
            Default::default()
        };
        Self::Site(Box::new(Controller::new(
            policy,
            rules.admission_of(policy),
            site,
            calendar,
            policy_parts,
        )))
    }

    /// Initialises the guard with the peak backlog of earlier jobs.
    pub fn recalling(mut self, backlog: PeakBacklog) -> Self {
        either!(&mut self, scheduler => scheduler.recall(backlog));
        self
    }

    /// A machine-independent measure of the work done so far.
    pub fn effort(&self) -> u64 {
        either!(self, scheduler => scheduler.effort())
    }
}

impl AnyScheduler {
    pub fn outside_range(&self) -> Option<&RangeCount> {
        either!(self, scheduler => scheduler.policy_parts.ranker.outside_range())
    }
}

impl<J: PolicyParts> Successor for AnyScheduler<J> {
    fn inherited(
        &mut self,
        job: Handle,
        nodes: &[u32],
        state: &State,
        out: &mut dyn Sink,
    ) -> Result<bool> {
        either!(self, scheduler => scheduler.inherited(job, nodes, state, out))
    }
}

impl<J: PolicyParts> Scheduler for AnyScheduler<J> {
    #[inline]
    fn submitted(&mut self, job: Handle, state: &State) -> Result<bool> {
        either!(self, scheduler => scheduler.submitted(job, state))
    }

    fn adopted(
        &mut self,
        job: Handle,
        since: Millis,
        nodes: &[u32],
        state: &State,
        out: &mut dyn Sink,
    ) -> Result<bool> {
        either!(self, scheduler => scheduler.adopted(job, since, nodes, state, out))
    }

    fn withdrawn(&mut self, job: Handle, state: &State) -> Result<()> {
        either!(self, scheduler => scheduler.withdrawn(job, state))
    }

    fn paused(&mut self, job: Handle, state: &State) {
        either!(self, scheduler => scheduler.paused(job, state))
    }

    #[inline]
    fn finished(&mut self, job: Handle, state: &State) -> Result<()> {
        either!(self, scheduler => scheduler.finished(job, state))
    }

    #[inline]
    fn wake(
        &mut self,
        state: &State,
        decisions: &mut Vec<Decision>,
        out: &mut dyn Sink,
    ) -> Result<Option<Alarm>> {
        either!(self, scheduler => scheduler.wake(state, decisions, out))
    }
}
