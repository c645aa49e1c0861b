//! The event loop. At each instant it ends the jobs that are due, submits the new arrivals, wakes
//! the scheduler and carries out its decisions.

use super::cluster::Cluster;
use super::ends::Ends;
use super::held::Held;
use super::job::{Handle, JobId};
use super::job_source::{JobSource, Past};
use super::scheduler::{Alarm, Decision, Scheduler, Successor};
use super::sink::{Change, Sink};
use super::state::State;
use crate::core::caller;
use crate::core::error::Result;
use crate::core::workload::Request;
use crate::core::workload::time::Millis;

/// A cluster and its scheduler. A clone is a fork, which can continue with any job source. The cost
/// of cloning depends on the jobs that wait or run, and not on those that have ended.
#[derive(Clone)]
pub struct Sim<S> {
    state: State,
    scheduler: S,
    alarm: Option<Alarm>,
    ends: Ends,
    /// `None` until the simulation first runs with a job source.
    held: Option<Held>,
    decisions: Vec<Decision>,
}

impl<S: Scheduler> Sim<S> {
    pub fn new(state: State, scheduler: S) -> Self {
        Self {
            state,
            scheduler,
            alarm: None,
            ends: Ends::default(),
            held: None,
            decisions: Vec::new(),
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn cluster_mut(&mut self) -> &mut Cluster {
        &mut self.state.cluster
    }

    pub fn alarm(&self) -> Option<Alarm> {
        self.alarm
    }

    /// Continues from a saved state of a pool. The new scheduler must not need any knowledge of
    /// earlier events.
    pub fn resume(state: State, scheduler: S, alarm: Option<Alarm>) -> Result<Self>
    where
        S: Successor,
    {
        let sim =
            Self::new(state, scheduler).hand_over(None, |same| same, |_| Vec::new(), &mut ())?;
        Ok(Self { alarm, ..sim })
    }

    pub fn scheduler(&self) -> &S {
        &self.scheduler
    }

    pub fn scheduler_mut(&mut self) -> &mut S {
        &mut self.scheduler
    }

    /// Replaces the scheduler with a successor, which inherits every job that runs or waits. The
    /// successor makes its first decisions at `wake_at` or at the next event, whichever comes
    /// first.
    pub fn hand_over<T: Successor>(
        self,
        wake_at: Option<Millis>,
        successor: impl FnOnce(S) -> T,
        nodes_of: impl Fn(JobId) -> Vec<u32>,
        out: &mut dyn Sink,
    ) -> Result<Sim<T>> {
        let Self {
            mut state,
            mut ends,
            mut held,
            ..
        } = self;
        let mut scheduler = successor(self.scheduler);
        let mut jobs = Vec::from_iter(state.jobs().map(|(handle, job)| (job.id, handle)));
        jobs.sort_unstable();
        for (id, handle) in jobs {
            if state.job(handle).started.is_some() {
                if scheduler.inherited(handle, &nodes_of(id), &state, out)? {
                    continue;
                }
                state.requeue(handle, state.job(handle).request.submit);
                ends.note_yield();
            }
            if !scheduler.inherited(handle, &[], &state, out)? {
                held.iter_mut()
                    .for_each(|held| held.note_end(id, state.now()));
                state.forget(handle);
            }
        }
        let alarm = wake_at.map(|time| Alarm::At(time.max(state.now())));
        Ok(Sim {
            alarm,
            ends,
            held,
            ..Sim::new(state, scheduler)
        })
    }

    pub fn run_to_end(&mut self, job_source: &mut dyn JobSource, out: &mut dyn Sink) -> Result<()> {
        self.run_until(Millis::MAX, job_source, out)
    }

    /// Simulates every instant up to and including `time`. Instants without an event or an alarm
    /// are skipped, so gaps in a trace cost nothing.
    pub fn run_until(
        &mut self,
        time: Millis,
        job_source: &mut dyn JobSource,
        out: &mut dyn Sink,
    ) -> Result<()> {
        const INSTANTS_BETWEEN_CHECKS: u32 = 16;
        self.ends.catch_up(&self.state, job_source);
        self.held.get_or_insert_with(|| job_source.held());
        let (mut arrival, mut instants) = (job_source.request(self.state.next_id()), 0u32);
        while let Some(now) = self
            .next_instant(arrival.as_ref())
            .filter(|&now| now <= time)
        {
            self.take_events(now, &mut arrival, job_source, out)?;
            self.decide(job_source, out)?;
            instants = instants.wrapping_add(1);
            if instants.is_multiple_of(INSTANTS_BETWEEN_CHECKS) {
                caller::check_interrupted()?;
            }
        }
        if time < Millis::MAX {
            self.state.cluster.now = time.max(self.state.now());
            self.alarm = self
                .alarm
                .filter(|&(Alarm::At(at) | Alarm::Retry(at))| at > time);
        }
        Ok(())
    }

    /// Moves to the next instant and handles its events. The caller must then call
    /// [`Self::decide`]. Returns false if there is no next instant.
    #[cfg(feature = "python")]
    pub fn advance(&mut self, job_source: &mut dyn JobSource, out: &mut dyn Sink) -> Result<bool> {
        self.held.get_or_insert_with(|| job_source.held());
        let mut arrival = job_source.request(self.state.next_id());
        let Some(now) = self.next_instant(arrival.as_ref()) else {
            return Ok(false);
        };
        self.take_events(now, &mut arrival, job_source, out)
            .map(|()| true)
    }

    /// Handles the ends at `now`, and then the arrivals. On return, `arrival` is the next job to
    /// arrive.
    #[inline]
    fn take_events(
        &mut self,
        now: Millis,
        arrival: &mut Option<Request>,
        job_source: &mut dyn JobSource,
        out: &mut dyn Sink,
    ) -> Result<()> {
        self.state.cluster.now = now;
        while let Some(end) = self.ends.take_due(&self.state) {
            if self.state.unestimated(end.handle).started.is_some() {
                let job = self.state.unestimated(end.handle);
                let is_whole = !job.request.is_background || job_source.deadline(job).is_none();
                self.state.finish(end.handle, is_whole);
                self.scheduler.finished(end.handle, &self.state)?;
                out.changed(
                    Change::Finished {
                        is_timed_out: end.is_timed_out,
                    },
                    self.state.job(end.handle),
                    now,
                );
            } else {
                self.scheduler.withdrawn(end.handle, &self.state)?;
            }
            self.forget(end.handle);
        }
        while let Some(request) = arrival.filter(|request| request.submit <= now) {
            let id = self.state.take_id();
            if !self.held.as_ref().is_some_and(|held| held.has(id)) {
                self.submit(id, request, 0, job_source, out)?;
            }
            *arrival = job_source.request(self.state.next_id());
        }
        while let Some((submit, id)) = self.held.as_mut().and_then(|held| held.take_due(now)) {
            if let Some(request) = job_source.request(id) {
                self.submit(
                    id,
                    Request { submit, ..request },
                    submit - request.submit,
                    job_source,
                    out,
                )?;
            }
        }
        Ok(())
    }

    #[inline]
    fn forget(&mut self, job: Handle) {
        if let Some(held) = &mut self.held {
            held.note_end(self.state.unestimated(job).id, self.state.now());
        }
        self.state.forget(job);
    }

    /// Wakes the scheduler and carries out its decisions.
    #[inline]
    pub fn decide(&mut self, job_source: &mut dyn JobSource, out: &mut dyn Sink) -> Result<()> {
        self.alarm = self.scheduler.wake(&self.state, &mut self.decisions, out)?;
        self.carry_out(job_source, out);
        Ok(())
    }

    #[inline]
    fn next_instant(&mut self, arrival: Option<&Request>) -> Option<Millis> {
        let submitted = arrival.map(|arrival| arrival.submit);
        let released = self.held.as_ref().and_then(Held::next_arrival);
        let next_arrival = [submitted, released].into_iter().flatten().min();
        let next_arrival = next_arrival.map(|time| time.max(self.state.now()));
        let event = match (next_arrival, self.ends.first(&self.state)) {
            (Some(arrival), Some(end)) => Some(arrival.min(end.at)),
            (arrival, end) => arrival.or(end.map(|end| end.at)),
        };
        match self.alarm {
            Some(Alarm::At(at)) => Some(event.map_or(at, |event| event.min(at))),
            Some(Alarm::Retry(at)) => event.map(|event| event.min(at)),
            None => event,
        }
    }

    fn submit(
        &mut self,
        id: JobId,
        request: Request,
        moved: Millis,
        job_source: &mut dyn JobSource,
        out: &mut dyn Sink,
    ) -> Result<()> {
        let handle = self.state.submit_as(id, request, moved);
        out.changed(Change::Submitted, self.state.job(handle), request.submit);
        let past = if request.submit < self.state.now() {
            job_source.past(id)
        } else {
            Past::Waiting
        };
        let is_taken = match past {
            Past::Gone => false,
            Past::Running { since, nodes }
                if self
                    .scheduler
                    .adopted(handle, since, nodes, &self.state, out)? =>
            {
                self.start(handle, since, job_source, out);
                true
            }
            _ => {
                request.tokens <= self.state.cluster.capacity()
                    && self.scheduler.submitted(handle, &self.state)?
            }
        };
        match is_taken {
            true if request.is_background => {
                self.ends.add_deadline(handle, &self.state, job_source)
            }
            true => {}
            false => self.forget(handle),
        }
        Ok(())
    }

    #[inline]
    fn start(
        &mut self,
        job: Handle,
        since: Millis,
        job_source: &mut dyn JobSource,
        out: &mut dyn Sink,
    ) {
        self.state.start(job, since);
        self.ends.add(job, &self.state, job_source);
        out.changed(Change::Started, self.state.job(job), since);
    }

    fn carry_out(&mut self, job_source: &mut dyn JobSource, out: &mut dyn Sink) {
        let now = self.state.now();
        for at in 0..self.decisions.len() {
            match self.decisions[at] {
                Decision::Start(job) => self.start(job, now, job_source, out),
                Decision::Requeue {
                    victim,
                    claimant,
                    eligible,
                } => {
                    self.state.requeue(victim, eligible);
                    self.ends.note_yield();
                    out.changed(Change::Yielded { claimant }, self.state.job(victim), now);
                }
                Decision::Cancel(victim) => {
                    self.state.requeue(victim, now);
                    self.ends.note_yield();
                    out.changed(Change::Cancelled, self.state.job(victim), now);
                    self.forget(victim);
                }
                Decision::Yield { victim, claimant } => {
                    self.state.pause(victim);
                    self.ends.note_yield();
                    self.scheduler.paused(victim, &self.state);
                    let claimant = self.state.unestimated(claimant).id;
                    out.changed(Change::Yielded { claimant }, self.state.job(victim), now);
                }
            }
        }
        self.decisions.clear();
    }
}
