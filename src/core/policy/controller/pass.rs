//! What both passes do with a job: test its limits, find it nodes, and start it.

use rustc_hash::FxHashMap;

use super::Core;
use super::entry::{Entry, Key};
use crate::core::engine::{Decision, Handle, Reason, Sink};
use crate::core::policy::queue::RankingContext;
use crate::core::workload::site::{NodeSet, Preemption, Site};
use crate::core::workload::time::{MINUTE, Millis};

/// One instant's work.
pub struct Pass<'p, 'j> {
    pub site: &'p Site,
    pub core: &'p mut Core,
    pub ranking_context: &'p mut RankingContext<'j>,
    pub decisions: &'p mut Vec<Decision>,
    pub out: &'p mut dyn Sink,
    pub now: Millis,
    pub started: Vec<(Key, Handle)>,
    /// Where in the line the pass in progress has started jobs.
    taken: Vec<usize>,
    /// The jobs that must go for the last [`Self::fit`] to hold.
    pub victims: Vec<Handle>,
    /// For each kind of job, the shortest limit and length with which it has not fitted. Within a
    /// pass, room only shrinks.
    misfits: FxHashMap<Kind, (Millis, Millis)>,
    pub nodes: NodeSet,
}

/// Jobs of one kind have the same nodes to choose from: their shape, and the QOS by which they may
/// preempt.
pub type Kind = (u32, Option<usize>);

/// Whether a job can have nodes now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// The placer has its shares.
    Yes,
    No,
    /// Not within a cap on nodes.
    Capped(Reason),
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

    /// Whether no job in line could start on these nodes now, so that the pass can end. It takes
    /// one look at each group. So it only looks once the pass has had more `failures` than there
    /// are groups, and then counts those anew.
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

    /// The limit that holds the job back, wherever it would run.
    #[inline]
    pub fn limit_on(&self, entry: &Entry) -> Option<Reason> {
        let of_site = self
            .core
            .usage
            .exceeded(self.site, entry, self.now)
            .map(|counter| Reason::Slurm(counter.reason));
        of_site.or_else(|| {
            self.ranking_context.has_limit().then(|| {
                self.ranking_context
                    .check_limit(self.ranking_context.state.job(entry.handle))
                    .err()
            })?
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

    /// How long a plan takes the job to run.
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
            Some(_) => self
                .core
                .durations
                .waiting(self.ranking_context.state.job(entry.handle), false),
        }
    }

    /// Whether the job has started in another of its seats during this pass.
    #[inline]
    pub fn runs_elsewhere(&self, entry: &Entry) -> bool {
        entry.has_siblings && self.core.machines.running.contains_key(&entry.handle)
    }

    /// Whether a job that needs no more has already failed to fit in this pass, or waits for a
    /// reservation to end.
    #[inline]
    pub fn is_hopeless(&self, entry: &Entry) -> bool {
        let is_known = |&(limit, length): &(Millis, Millis)| {
            limit <= entry.limit && length <= self.length(entry)
        };
        self.misfits.get(&self.kind(entry)).is_some_and(is_known)
            || self.core.reserved_out.holds(entry, self.now)
    }

    /// Looks for nodes among those `within` that neither a reservation nor the plan keeps from the
    /// job.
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
            if placer.place(
                site,
                shape,
                &self.nodes,
                |node| machines.usable(site, node),
                may_have,
            ) || (may_preempt && self.find_victims(entry, length))
            {
                return Fit::Yes;
            }
            if counter.is_none() && shape.parts.len() == 1 && !self.core.is_plain {
                self.misfits.insert(self.kind(entry), (entry.limit, length));
            }
        }
        counter.map_or(Fit::No, |counter| {
            Fit::Capped(Reason::Slurm(counter.reason))
        })
    }

    /// Starts the job at this position as [`Self::fit`] has just found. False if its victims still
    /// have time to end.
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
        self.core
            .pools
            .iter_mut()
            .for_each(|pool| pool.end_pass(self.ranking_context.state));
        self.core.searches.forget();
        self.taken.clear();

        self.misfits.clear();
    }

    /// A job that is too young or too low may start, but it neither blocks nor reserves.
    pub fn may_hold_nodes(&self, entry: &Entry) -> bool {
        let passes = &self.core.passes;
        self.now - entry.eligible >= passes.least_age_to_reserve
            && entry.priority >= passes.least_priority_to_reserve
    }
}
