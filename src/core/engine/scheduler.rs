//! The interface between the engine and a scheduler. The engine reports events to the scheduler,
//! and the scheduler returns decisions for the engine to carry out. The implementations are in
//! `core::policy`.

use serde::{Deserialize, Serialize};

use super::job::{Handle, JobId};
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
    /// The victim loses its progress, and may start again from the time `eligible`.
    Requeue {
        victim: Handle,
        claimant: JobId,
        eligible: Millis,
    },
    /// A running job is ended and does not return to the queue.
    Cancel(Handle),
}

/// When a scheduler wants to be woken, if no job arrives or ends before then.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Alarm {
    At(Millis),
    /// Like `At`, but ignored once no job is running or still to arrive. This lets a simulation end
    /// even if its queue can never start.
    Retry(Millis),
}

pub trait Scheduler {
    /// A job has arrived. Returns false if it could never start.
    fn submitted(&mut self, job: Handle, state: &State) -> Result<bool>;

    /// A job was already running on these nodes when the replay began. Returns false if it has to
    /// queue instead.
    fn adopted(
        &mut self,
        _job: Handle,
        _since: Millis,
        _nodes: &[u32],
        _state: &State,
        _out: &mut dyn Sink,
    ) -> Result<bool> {
        Ok(false)
    }

    /// A waiting job was cancelled. This only happens on a site.
    fn withdrawn(&mut self, _job: Handle, _state: &State) -> Result<()> {
        Ok(())
    }

    /// A job that this scheduler told to yield is waiting again.
    fn paused(&mut self, job: Handle, state: &State);

    fn finished(&mut self, job: Handle, state: &State) -> Result<()>;

    /// Called once at each instant with an event or an alarm. The engine carries out `decisions` in
    /// their order.
    fn wake(
        &mut self,
        state: &State,
        decisions: &mut Vec<Decision>,
        out: &mut dyn Sink,
    ) -> Result<Option<Alarm>>;
}

/// A scheduler that can take over a busy cluster from another one.
pub trait Successor: Scheduler {
    /// Takes over a job that the scheduler's order has already observed. If the job is running,
    /// `nodes` are its nodes. Returns false if a running job has to queue instead, or if a waiting
    /// job could never start.
    fn inherited(
        &mut self,
        job: Handle,
        nodes: &[u32],
        state: &State,
        out: &mut dyn Sink,
    ) -> Result<bool>;
}
