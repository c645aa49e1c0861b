//! Events in, decisions out.

use super::job::Handle;
use super::sink::Sink;
use super::state::State;
use crate::core::error::Result;
use crate::core::workload::time::Millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Start(Handle),
    /// The victim pauses, to make room for the claimant.
    Yield {
        victim: Handle,
        claimant: Handle,
    },
}

/// When a scheduler wants to be woken, if nothing arrives or ends before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alarm {
    At(Millis),
    /// Only while some job runs or is still to come, so that a queue that can never start does not go on for ever.
    Retry(Millis),
}

pub trait Scheduler {
    /// A job has arrived. Returns false if it could never start.
    fn submitted(&mut self, job: Handle, state: &State) -> Result<bool>;

    /// A job that this scheduler yielded waits again.
    fn paused(&mut self, job: Handle, state: &State);

    fn finished(&mut self, job: Handle, state: &State) -> Result<()>;

    /// Called once at each instant with an event or an alarm. The engine carries out `decisions` in their order.
    fn wake(&mut self, state: &State, decisions: &mut Vec<Decision>, out: &mut dyn Sink) -> Result<Option<Alarm>>;
}
