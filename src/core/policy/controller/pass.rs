//! The steps that the main pass and the backfill pass share: checking a job's limits, finding nodes
//! for it and starting it.

use rustc_hash::FxHashMap;

use super::Core;
use super::entry::{Entry, Key};
use crate::core::engine::{Decision, Handle, Reason, Sink};
use crate::core::policy::queue::RankingContext;
use crate::core::workload::site::{NodeSet, Preemption, Site};
use crate::core::workload::time::{MINUTE, Millis};

/// The working state of the passes at one instant.
pub struct Pass<'p, 'j> {
    pub site: &'p Site,
    pub core: &'p mut Core,
    pub ranking_context: &'p mut RankingContext<'j>,
    pub decisions: &'p mut Vec<Decision>,
    pub out: &'p mut dyn Sink,
    pub now: Millis,
    pub started: Vec<(Key, Handle)>,
    /// The positions in the line of the entries that the current pass has started.
    taken: Vec<usize>,
    /// The jobs that must be preempted for the result of the last [`Self::fit`] to be usable.
    pub victims: Vec<Handle>,
    /// For each kind of job, a limit and a length with which such a job has failed to fit. Room
    /// only shrinks within a pass, so no longer job of that kind can fit.
    misfits: FxHashMap<Kind, (Millis, Millis)>,
    pub nodes: NodeSet,
}

/// A shape, and the QOS by which the job may preempt. Jobs of one kind have the same nodes to
/// choose from.
pub type Kind = (u32, Option<usize>);

/// Whether a job can have nodes now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// The job fits, and the placer holds its shares.
    Yes,
    No,
    /// The job cannot be placed within a TRES limit, such as one on the number of nodes.
    Limited(Reason),
}

impl<'p, 'j> Pass<'p, 'j> {
    pub fn new(
        site: &'p Site,
        core: &'p mut Core,
        ranking_context: &'p mut RankingContext<'j>,
        decisions: &'p mut Vec<Decision>,
        out: &'p mut dyn Sink,
    ) -> Self {
        Self {
            now: ranking_context.state.now(),
            site,
            core,
            ranking_context,
            decisions,
            out,
            started: Vec::new(),
            taken: Vec::new(),
            victims: Vec::new(),
            misfits: FxHashMap::default(),

            nodes: NodeSet::new(),
        }
    }

    /// Whether any job at all could start on these nodes.
    pub fn has_room(&self, nodes: &NodeSet) -> bool {
        let machines = &self.core.machines;
        !nodes.is_disjoint(if machines.preemptable > 0 {
            &machines.up
        } else {
            &machines.open
        })
    }

    /// Whether limits on the number of jobs hold back the whole line, however long it is.
    pub fn is_all_held(&self) -> bool {
        let Core {
            waiting,
            usage,
            passes,
            ..
        } = &*self.core;
        let mut classes = waiting.of_each_class.values();
        !self.core.is_plain
            && !passes.limits_block
            && classes.len() > 0
            && classes.all(|entry| usage.is_at_job_limit(self.site, entry))
    }

    /// Whether no job in line could start on these nodes now, so that the pass can end. The test
    /// examines one job of each group. To keep it cheap, it only runs once `failures` exceeds the
    /// number of groups, and it then resets that count.
    pub fn is_nothing_left(&mut self, failures: &mut usize, within: &NodeSet) -> bool {
        // Estimates from history differ within a group.
        if *failures <= self.core.waiting.groups.len()
            || self.core.durations.0.is_some()
            || self.core.is_plain
        {
            return false;
        }
        *failures = 0;
        let groups = std::mem::take(&mut self.core.waiting.groups);
        let is_stuck = |entry: &Entry| {
            self.is_hopeless(entry)
                || self
                    .core
                    .usage
                    .exceeded(self.site, entry, self.now)
                    .is_some()
                || self.fit(entry, within) != Fit::Yes
        };
        let are_all_stuck = groups.examples().all(is_stuck);
        self.core.waiting.groups = groups;
        are_all_stuck
    }

    /// The limit that holds the job back on any nodes, if there is one.
    #[inline]
    pub fn limit_on(&self, entry: &Entry) -> Option<Reason> {
        let of_site = self
            .core
            .usage
            .exceeded(self.site, entry, self.now)
            .map(|counter| Reason::Slurm(counter.reason));
        of_site.or_else(|| {
            let context = &*self.ranking_context;
            if !context.has_limit() {
                return None;
            }
            context.check_limit(context.state.job(entry.handle)).err()
        })
    }

    #[inline]
    pub fn kind(&self, entry: &Entry) -> Kind {
        (
            entry.shape,
            self.may_preempt(entry)
                .then(|| entry.class(self.site).qos.map_or(0, |qos| qos + 1)),
        )
    }

    /// The duration that a plan assumes for the job.
    #[inline]
    pub fn length(&self, entry: &Entry) -> Millis {
        match self.core.durations.0 {
            // A job that may not reserve is expected to be preempted when its nodes are needed.
            _ if self.site.config.preemption != Preemption::Off
                && !entry.class(self.site).may_reserve =>
            {
                MINUTE
            }
            None => entry.length,
            Some(_) => {
                let mut parts = entry.shape(self.site).parts.iter();
                let is_guarding = parts.any(|part| !part.eligible.is_disjoint(&self.core.guarded));
                let job = self.ranking_context.state.job(entry.handle);
                self.core.durations.waiting(job, is_guarding)
            }
        }
    }

    pub fn is_overdue(&self, entry: &Entry) -> bool {
        let job = || self.ranking_context.state.job(entry.handle);
        self.core.guard.is_some() && self.core.waiting.overdue.includes(job())
    }

    /// Whether the job has started in another of its seats during this pass.
    #[inline]
    pub fn runs_elsewhere(&self, entry: &Entry) -> bool {
        entry.has_siblings && self.core.machines.running.contains_key(&entry.handle)
    }

    /// Whether the job is known not to fit. That is so if a job that needs no more has already
    /// failed to fit in this pass, or if the job must wait for a reservation to end.
    #[inline]
    pub fn is_hopeless(&self, entry: &Entry) -> bool {
        let is_known = |&(limit, length): &(Millis, Millis)| {
            limit <= entry.limit && length <= self.length(entry)
        };
        self.misfits.get(&self.kind(entry)).is_some_and(is_known)
            || self.core.reserved_out.holds(entry, self.now)
    }

    /// Looks for a placement on the nodes in `within`, using only nodes that neither a reservation
    /// nor the plan keeps from the job.
    pub fn fit(&mut self, entry: &Entry, within: &NodeSet) -> Fit {
        let (site, now, length) = (self.site, self.now, self.length(entry));
        let (shape, may_preempt) = (entry.shape(site), self.may_preempt(entry));
        let is_hopeless = self.is_hopeless(entry);
        if is_hopeless && entry.class(site).counters.is_empty() {
            return Fit::No;
        }
        self.victims.clear();
        self.nodes.clone_from(within);
        let counter = self.core.usage.confine(site, entry, &mut self.nodes);
        if !is_hopeless {
            let Core {
                machines,
                placer,
                calendar,
                plan,
                pools,
                ..
            } = &mut *self.core;
            if !may_preempt {
                self.nodes.intersect_with(&machines.open);
            }
            let may_have = |node: usize| match pools.get(node) {
                Some(pool) => pool.lets_start(shape.parts[0].cpus, length),
                None => {
                    plan.earliest(node, now, length) == now
                        && calendar.earliest(node, shape.reservation, now, entry.limit) == now
                }
            };
            let usable = |node| machines.usable(site, node);
            let is_placed = placer.place(site, shape, &self.nodes, usable, may_have);
            if is_placed || (may_preempt && self.find_victims(entry, length)) {
                return Fit::Yes;
            }
            if counter.is_none() && shape.parts.len() == 1 && !self.core.is_plain {
                self.misfits.insert(self.kind(entry), (entry.limit, length));
            }
        }
        counter.map_or(Fit::No, |counter| {
            Fit::Limited(Reason::Slurm(counter.reason))
        })
    }

    /// Starts the job at this position on the placement that [`Self::fit`] has just found. Returns
    /// false if its victims are still in their grace time.
    pub fn start(&mut self, at: usize) -> bool {
        let entry = self.core.waiting.line[at];
        if !self.victims.is_empty() {
            self.misfits.clear();
            self.core.searches.forget();
            if !self.preempt(at) {
                return false;
            }
        }
        self.core
            .occupy(&entry, self.now, self.site, self.ranking_context, self.out);
        if self.core.waiting.mark_started(at) {
            self.taken.push(at);
        }
        self.core
            .timers
            .note_start(&self.ranking_context.state.cluster);
        self.decisions.push(Decision::Start(entry.handle));
        self.started.push((entry.key, entry.handle));
        true
    }

    /// Ends a pass.
    pub fn close(&mut self) {
        self.core.waiting.remove_started(self.site, &self.taken);
        self.core.plan.clear();
        self.core.guarded.clear();
        self.core
            .pools
            .iter_mut()
            .for_each(|pool| pool.end_pass(self.ranking_context.state));
        self.core.searches.forget();
        self.taken.clear();

        self.misfits.clear();
    }

    /// Whether the job is old enough, and its priority high enough, to block other jobs or get a
    /// reservation. A job that is not may still start.
    pub fn may_hold_nodes(&self, entry: &Entry) -> bool {
        let passes = &self.core.passes;
        self.now - entry.eligible >= passes.least_age_to_reserve
            && entry.priority >= passes.least_priority_to_reserve
    }
}
