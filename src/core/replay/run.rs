//! Runs one replay. `Replay` sets up the engine for a workload and a policy, performs the handover
//! if there is one, and returns the schedule.

use super::opening::{Follower, Opening, Script, WithoutRounds, follows_record};
use super::recorder::Recorder;
use super::schedule::JobRecord;
use super::schedule::Schedule;
use super::{linked, pools};
use crate::core::engine::{Cluster, Sim, Sink, State};
use crate::core::error::{Error, Result};
use crate::core::estimate::History;
use crate::core::policy::{Admission, AnyScheduler, OrderKind, Policy, PolicyParts, Rules};
use crate::core::progress::Stage;
use crate::core::workload::Workload;

#[derive(Clone, Copy)]
pub struct Replay<'r> {
    pub workload: Workload<'r>,
    pub policy: &'r Policy,
    pub rules: Rules,
    /// The baseline's schedule before the window. Without an opening, a site follows its record,
    /// and on a pool the policy also schedules the earlier jobs itself.
    pub opening: Option<&'r Opening>,
}

impl<'r> Replay<'r> {
    pub fn new(workload: Workload<'r>, policy: &'r Policy, rules: Rules) -> Self {
        Self {
            workload,
            policy,
            rules,
            opening: None,
        }
    }

    pub fn after(self, opening: Option<&'r Opening>) -> Self {
        Self { opening, ..self }
    }

    /// The same jobs on the same cluster, under another policy.
    pub fn under(self, policy: &'r Policy) -> Self {
        Self { policy, ..self }
    }

    pub fn admission(&self) -> Admission {
        self.rules.admission_of(self.policy)
    }

    /// The state before any job has arrived.
    pub fn empty_state(&self) -> State {
        let mut cluster = Cluster::new(self.workload.catalog.clone(), self.workload.clock_origin());
        cluster.clock_zero = self.workload.clock_zero.unwrap_or(cluster.origin);
        cluster.yield_cost = self.rules.yield_cost;
        let first = self
            .workload
            .requests
            .first()
            .map_or(cluster.origin, |first| first.submit);
        cluster.now = self.workload.opens.map_or(first, |opens| first.max(opens));
        State::new(cluster, self.policy.history.as_deref().map(History::new))
    }

    /// The workload as the engine's job source. For an oracle, it reveals the true run times as
    /// estimates.
    pub fn job_source(&self) -> Workload<'r> {
        Workload {
            reveals_run_times: self.policy.is_oracle,
            ..self.workload
        }
    }

    /// Returns the simulation at the moment when the policy takes over. Earlier job events are
    /// reported to `out`.
    pub fn start(&self, out: &mut dyn Sink) -> Result<Sim<AnyScheduler>> {
        let policy_parts = self
            .policy
            .policy_parts(self.workload.catalog, self.rules)?;
        let opening = self.opening.filter(|opening| !opening.is_made_by(self));
        self.after(opening).start_with(policy_parts, out)
    }

    pub fn require_one_pool(&self) -> Result<()> {
        let text = "this follows one pool at a time; in place of %s, pick a partition with %s and \
                    give its %s";
        match self.workload.catalog.pools[..] {
            [] => Ok(()),
            _ => Err(Error::setting(text, &["pools", "where", "capacity"])),
        }
    }

    /// Names a part of this replay that a service does not know, and that could make its schedule
    /// differ. A service knows only one pool of tokens, which any job may use.
    pub fn unknown_to_a_service(&self) -> Option<&'static str> {
        let site = self.workload.catalog.site.as_deref()?;
        let (config, classes) = (&site.config, || site.classes.iter());
        let mut counters = classes().flat_map(|class| &class.counters);
        let tiers = classes().map(|class| config.partitions[class.partition].tier);
        let follows_priorities = matches!(
            &self.policy.order,
            OrderKind::Plan(_, Some(baseline)) if !matches!(baseline.order, OrderKind::Fcfs)
        );
        let parts = [
            (!config.is_pooled, "the cluster's nodes"),
            (config.nodes.len() > 1, "the cluster's separate pools"),
            (self.admission() == Admission::Slurm, "Slurm's passes"),
            (
                counters.any(|&(_, is_enforced)| is_enforced),
                "the cluster's limits",
            ),
            (
                tiers.clone().min() != tiers.max(),
                "the tiers of the cluster's partitions",
            ),
            (
                follows_priorities,
                "the cluster's priority weights, on which the deadline of `plan` depends",
            ),
        ];
        let mut unknown = parts.into_iter().filter(|&(applies, _)| applies);
        unknown.next().map(|(_, part)| part)
    }

    fn start_with<J: PolicyParts>(
        &self,
        policy_parts: J,
        out: &mut dyn Sink,
    ) -> Result<Sim<AnyScheduler<J>>> {
        let Self {
            workload,
            policy,
            rules,
            opening,
        } = *self;
        self.require_one_pool()?;
        let scheduler = |policy_parts| {
            AnyScheduler::new(
                policy,
                rules,
                workload.catalog,
                workload.keeps_calendar,
                policy_parts,
            )
        };
        let Some(handover) = workload.handover else {
            return Ok(Sim::new(self.empty_state(), scheduler(policy_parts)));
        };
        let (job_source, out) = (&mut self.job_source(), &mut WithoutRounds(out));
        if opening.is_none() && !follows_record(&workload) {
            let mut sim = Sim::new(self.empty_state(), scheduler(policy_parts));
            return sim.run_until(handover - 1, job_source, out).map(|()| sim);
        }
        let script = Script { workload, opening };
        let mut sim = Sim::new(self.empty_state(), Follower::new(script, policy_parts));
        sim.run_until(handover - 1, job_source, out)?;
        let successor = |Follower { onlooker, .. }| {
            scheduler(onlooker.policy_parts).recalling(onlooker.peak_backlog)
        };
        // If rounds only happen at events, a round at the handover would give the policy a chance
        // that the baseline does not get.
        let has_timers = rules.round > 0 || workload.catalog.site.is_some();
        sim.hand_over(
            has_timers.then_some(handover),
            successor,
            |job| script.nodes_of(job),
            out,
        )
    }

    pub fn recorder(&self) -> Recorder {
        Recorder::new(
            Schedule {
                jobs: Vec::with_capacity(self.workload.requests.len()),
                ..self.empty_schedule()
            },
            self.policy.history.is_some(),
        )
    }

    pub(super) fn empty_schedule(&self) -> Schedule {
        Schedule {
            round: self.rules.start_interval_of(self.policy),
            yield_cost: self.rules.yield_cost,
            ..Schedule::default()
        }
    }

    fn record<J: PolicyParts>(
        &self,
        sim: &mut Sim<AnyScheduler<J>>,
        mut recorder: Recorder,
    ) -> Result<Schedule> {
        sim.run_to_end(&mut self.job_source(), &mut recorder)?;
        let mut schedule = Schedule {
            effort: sim.scheduler().effort(),
            ..recorder.finish()
        };
        // A job whose parent never starts never arrives.
        schedule
            .jobs
            .resize(self.workload.requests.len(), JobRecord::REJECTED);
        linked::settle_throttles(&self.workload, &mut schedule);
        Ok(schedule)
    }

    pub fn run(&self) -> Result<Schedule> {
        if self.policy.is_recorded() {
            return Schedule::recorded(&self.workload);
        }
        let _stage = Stage::of_replays("Replaying", self.workload.requests.len());
        if !self.workload.catalog.pools.is_empty() {
            return pools::run(self);
        }
        let mut recorder = self.recorder();
        let mut sim = self.start(&mut recorder)?;
        let schedule = self.record(&mut sim, recorder)?;
        Ok(Schedule {
            outside_range: sim
                .scheduler()
                .outside_range()
                .filter(|count| count.inputs > 0)
                .cloned(),
            ..schedule
        })
    }

    /// Runs with `policy_parts` in place of the policy's order and limits.
    pub fn run_with(&self, policy_parts: impl PolicyParts) -> Result<Schedule> {
        let mut recorder = self.recorder();
        self.record(&mut self.start_with(policy_parts, &mut recorder)?, recorder)
    }

    /// Runs only to report to `listener`, without recording a schedule. The `recorded` policy has
    /// no rounds, so it reports nothing.
    pub fn watch(&self, listener: &mut dyn Sink) -> Result<()> {
        if self.policy.is_recorded() {
            Ok(())
        } else {
            self.start(listener)?
                .run_to_end(&mut self.job_source(), listener)
        }
    }
}
