//! One replay.

use super::pools;
use super::recorder::Recorder;
use super::schedule::Schedule;
use crate::core::engine::{Cluster, Sim, Sink, State};
use crate::core::error::{Error, Result};
use crate::core::estimate::History;
use crate::core::policy::{Admission, AnyScheduler, Judges, Policy, Rules};
use crate::core::workload::Workload;

#[derive(Clone, Copy)]
pub struct Replay<'r> {
    pub workload: Workload<'r>,
    pub policy: &'r Policy,
    pub rules: Rules,
}

impl<'r> Replay<'r> {
    pub fn new(workload: Workload<'r>, policy: &'r Policy, rules: Rules) -> Self {
        Self {
            workload,
            policy,
            rules,
        }
    }

    pub fn admission(&self) -> Admission {
        self.rules.admission_of(self.policy)
    }

    /// The cluster before any job has come.
    pub fn empty_state(&self) -> State {
        let mut cluster = Cluster::new(self.workload.catalog.clone(), self.workload.origin());
        cluster.clock_zero = self.workload.clock_zero.unwrap_or(cluster.origin);
        let first = self
            .workload
            .requests
            .first()
            .map_or(cluster.origin, |first| first.submit);
        cluster.now = self.workload.opens.map_or(first, |opens| first.max(opens));
        State::new(cluster, self.policy.history.as_deref().map(History::new))
    }

    /// The workload as the engine gets it.
    pub fn future(&self) -> Workload<'r> {
        Workload {
            reveals_run_times: self.policy.is_oracle,
            ..self.workload
        }
    }

    /// The engine before any job has come.
    pub fn start(&self) -> Result<Sim<AnyScheduler>> {
        self.start_with(self.policy.judges(self.workload.catalog, self.rules)?)
    }

    pub fn require_one_pool(&self) -> Result<()> {
        let text = "this follows one pool at a time; in place of %s, pick a partition with %s and give its %s";
        match self.workload.catalog.pools[..] {
            [] => Ok(()),
            _ => Err(Error::setting(text, &["pools", "where", "capacity"])),
        }
    }

    fn start_with<J: Judges>(&self, judges: J) -> Result<Sim<AnyScheduler<J>>> {
        let Workload {
            catalog,
            keeps_calendar,
            ..
        } = self.workload;
        self.require_one_pool()?;
        Ok(Sim::new(
            self.empty_state(),
            AnyScheduler::new(self.policy, self.rules, catalog, keeps_calendar, judges),
        ))
    }

    pub fn recorder(&self) -> Recorder {
        Recorder::new(
            self.workload.requests.len(),
            self.rules.round,
            self.policy.history.is_some(),
        )
    }

    fn record<J: Judges>(&self, sim: &mut Sim<AnyScheduler<J>>) -> Result<Schedule> {
        let mut recorder = self.recorder();
        sim.run_to_end(&mut self.future(), &mut recorder)?;
        Ok(Schedule {
            effort: sim.scheduler().effort(),
            ..recorder.finish()
        })
    }

    pub fn run(&self) -> Result<Schedule> {
        if self.policy.is_recorded() {
            return Schedule::recorded(&self.workload);
        }
        if !self.workload.catalog.pools.is_empty() {
            return pools::run(self);
        }
        let mut sim = self.start()?;
        let schedule = self.record(&mut sim)?;
        Ok(Schedule {
            outside_range: sim
                .scheduler()
                .outside_range()
                .filter(|count| count.inputs > 0)
                .cloned(),
            ..schedule
        })
    }

    /// Runs with these in place of the policy's own order and limits.
    pub fn run_with(&self, judges: impl Judges) -> Result<Schedule> {
        self.record(&mut self.start_with(judges)?)
    }

    /// Runs for the sake of a listener. What the trace recorded has no rounds to listen to.
    pub fn watch(&self, listener: &mut dyn Sink) -> Result<()> {
        if self.policy.is_recorded() {
            Ok(())
        } else {
            self.start()?.run_to_end(&mut self.future(), listener)
        }
    }
}
