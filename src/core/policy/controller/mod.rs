//! The scheduler of a site, which simulates Slurm's main and backfill passes on individual nodes.
//! The textbook admission rules are the same two passes with other parameters.
//!
//! - The queue is in `waiting`, as one `entry` for each job and seat, with identical array tasks
//!   merged by `bundles`.
//! - `machines` and `usage` track the nodes and the limit counters, and `timers` says when each
//!   pass is due.
//! - `main_pass` and `backfill` are the passes. They share `pass`, which uses `placement`,
//!   `preemption` and `reserved_out`.
//! - The backfill pass picks jobs with `candidates`, finds their start times with `search`, and
//!   keeps its reservations in `plan` or `pools`.

mod backfill;
mod bundles;
mod candidates;
mod entry;
mod machines;
mod main_pass;
mod pass;
mod placement;
mod plan;
mod pools;
mod preemption;
mod reserved_out;
mod search;
mod timers;
mod usage;
mod waiting;

use std::sync::Arc;

use self::entry::Entry;
use self::machines::Machines;
use self::pass::Pass;
use self::placement::Placer;
use self::plan::Plan;
use self::pools::PoolPlan;
use self::preemption::PendingEviction;
use self::reserved_out::ReservedOut;
use self::search::Searches;
use self::timers::Timers;
use self::usage::Usage;
use self::waiting::Waiting;
use super::admission::Admission;
use super::durations::Durations;
use super::peak_backlog::PeakBacklog;
use super::queue::{RankingContext, work_of};
use super::ranker::Event;
use super::rounds::{OwnedPolicyParts, PolicyParts, ranking_context};
use super::{OrderKind, Policy};
use crate::core::engine::{Alarm, Decision, Handle, Job, Scheduler, Sink, State, Successor};
use crate::core::error::Result;
use crate::core::model::Guard;
use crate::core::model::Overdue;
use crate::core::workload::site::{Calendar, NodeSet, Passes, Seat, Site};
use crate::core::workload::time::Millis;

#[derive(Clone)]
pub struct Controller<J = OwnedPolicyParts> {
    pub(super) policy_parts: J,
    site: Arc<Site>,
    core: Core,
}

/// Everything except the policy parts. It is not generic, so its code is compiled only once.
#[derive(Clone)]
struct Core {
    passes: Passes,
    calendar: Arc<Calendar>,
    durations: Durations,
    guard: Option<(Guard, PeakBacklog)>,
    /// Whether scores are only comparable within one ranking, so that each pass must rank the whole
    /// queue again.
    is_order_volatile: bool,

    /// Under the `multifactor` order, the points that each partition adds to a job's priority.
    partition_points: Option<Arc<[f64]>>,
    waiting: Waiting,
    machines: Machines,
    usage: Usage,
    timers: Timers,
    evictions: Vec<PendingEviction>,
    reserved_out: ReservedOut,
    plan: Plan,
    /// If the site's nodes are pools, one plan for each of them.
    pools: Vec<PoolPlan>,
    /// The nodes or pools that the current backfill pass has reserved for overdue jobs. Any later
    /// job that could use them is assumed to run for at least its declared estimate.
    guarded: NodeSet,
    searches: Searches,
    placer: Placer,
    effort: u64,
    /// Disables the shortcuts, so that every pass examines every job. A test compares the results
    /// with and without them.
    is_plain: bool,
}

/// The settings with which the two passes implement an admission rule.
fn passes_of(admission: Admission, configured: &Passes) -> Passes {
    let planning = Passes {
        main_interval: None,
        backfill_interval: Some(0),
        ..Passes::PLAIN
    };
    match admission {
        Admission::Slurm => configured.clone(),
        Admission::Strict | Admission::Hold { .. } => Passes::PLAIN,
        Admission::FirstFit => Passes {
            blocks: false,
            ..Passes::PLAIN
        },
        Admission::Easy => Passes {
            partition_reservations: 1,
            ..planning
        },
        Admission::Conservative { depth } => Passes {
            tests: depth,
            ..planning
        },
    }
}

impl<J: PolicyParts> Controller<J> {
    /// `policy_parts` are used in place of the policy's order and limits.
    pub fn new(
        policy: &Policy,
        admission: Admission,
        site: Arc<Site>,
        calendar: Arc<Calendar>,
        policy_parts: J,
    ) -> Self {
        let mut passes = passes_of(
            admission,
            policy.passes.as_ref().unwrap_or(&site.config.passes),
        );
        let period = match &policy.order {
            OrderKind::Multifactor(settings, _) => settings.weights.period.0,
            _ => {
                // No other order has priorities that could be compared with this threshold.
                passes.least_priority_to_reserve = 0;
                site.config.terms.period
            }
        };
        let durations = Durations(policy.history.as_ref().and(policy.reserve));
        let pool_count = if site.config.is_pooled {
            site.config.nodes.len()
        } else {
            0
        };
        let core = Core {
            calendar,
            durations,
            pools: vec![PoolPlan::new(durations); pool_count],
            guarded: NodeSet::with_capacity(site.config.nodes.len()),
            guard: policy.guard.map(|guard| (guard, PeakBacklog::default())),
            is_order_volatile: matches!(
                policy.order,
                OrderKind::FairShare(_) | OrderKind::Capacity(_) | OrderKind::Plan(..)
            ),
            partition_points: match &policy.order {
                OrderKind::Multifactor(settings, _) => Some(
                    site.config
                        .partitions
                        .iter()
                        .map(|partition| {
                            f64::from(settings.weights.partition)
                                * settings.partition_factor_and_tier(&partition.name).0
                        })
                        .collect(),
                ),
                _ => None,
            },
            // Array tasks are not bundled if limits block, because a limit blocks once for each
            // job. Nor are they bundled with estimates from history, which differ between tasks.
            waiting: Waiting::new(&site, !passes.limits_block && policy.history.is_none()),
            machines: Machines::new(&site),
            usage: Usage::default(),
            timers: Timers::new(&passes, period),
            evictions: Vec::new(),
            reserved_out: ReservedOut::default(),
            plan: Plan::new(&site),
            searches: Searches::default(),
            placer: Placer::default(),
            effort: 0,
            is_plain: false,
            passes,
        };
        Self {
            policy_parts,
            site,
            core,
        }
    }

    /// Initialises the guard with the peak backlog of earlier jobs.
    pub(super) fn recall(&mut self, backlog: PeakBacklog) {
        self.core
            .guard
            .iter_mut()
            .for_each(|(_, peak)| *peak = backlog);
    }

    #[cfg(test)]
    pub fn without_shortcuts(mut self) -> Self {
        (self.core.is_plain, self.core.waiting) = (true, Waiting::new(&self.site, false));
        self
    }

    pub fn slow_down(&mut self, step: Millis) {
        self.core.timers.slow_down(step);
    }

    /// A machine-independent measure of the work done, based on how many jobs the passes have
    /// examined.
    pub fn effort(&self) -> u64 {
        self.core.effort
    }
}

impl<J: PolicyParts> Successor for Controller<J> {
    fn inherited(
        &mut self,
        handle: Handle,
        nodes: &[u32],
        state: &State,
        out: &mut dyn Sink,
    ) -> Result<bool> {
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        let job = state.job(handle);
        let (site, core) = (&*self.site, &mut self.core);
        let is_kept = if let Some(since) = job.started {
            let entry = core
                .entries(handle, job, site)
                .into_iter()
                .find(|entry| core.place_running(entry, nodes, site));
            entry
                .inspect(|entry| core.hold_nodes(entry, job, since, site, out))
                .is_some()
        } else {
            core.enqueue(handle, site, &mut ranking_context)?
        };
        if !is_kept {
            let event = if job.started.is_some() {
                Event::Yielded
            } else {
                Event::Withdrawn
            };
            ranking_context.observe(event, job);
        }
        core.timers.note_event(&state.cluster);
        ranking_context.outcome().map(|()| is_kept)
    }
}

impl<J: PolicyParts> Scheduler for Controller<J> {
    fn submitted(&mut self, handle: Handle, state: &State) -> Result<bool> {
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        let (job, site) = (state.job(handle), &*self.site);
        if !self.core.enqueue(handle, site, &mut ranking_context)? {
            return Ok(false);
        }
        ranking_context.observe(Event::Submitted, job);
        self.core.timers.note_event(&state.cluster);
        ranking_context.outcome().map(|()| true)
    }

    fn adopted(
        &mut self,
        handle: Handle,
        since: Millis,
        nodes: &[u32],
        state: &State,
        out: &mut dyn Sink,
    ) -> Result<bool> {
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        let (job, site, core) = (state.job(handle), &*self.site, &mut self.core);
        let entry = Entry::new(handle, job, site);
        let is_placed = core.place_running(&entry, nodes, site);
        if is_placed {
            ranking_context.widest(job)?;
            ranking_context.observe(Event::Submitted, job);
            core.occupy(&entry, since, site, &mut ranking_context, out);
        }
        ranking_context.outcome().map(|()| is_placed)
    }

    /// Does nothing, because the pass that preempted the job has already requeued it.
    fn paused(&mut self, _: Handle, _: &State) {}

    fn finished(&mut self, handle: Handle, state: &State) -> Result<()> {
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        self.core.vacate(handle, &self.site);
        self.core.timers.note_event(&state.cluster);
        ranking_context.observe(Event::Finished, state.job(handle));
        ranking_context.outcome()
    }

    fn withdrawn(&mut self, handle: Handle, state: &State) -> Result<()> {
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        let job = state.job(handle);
        self.core
            .waiting
            .withdraw(job.id, self.site.job(&job.request).array);
        self.core.timers.note_change(&state.cluster);
        ranking_context.observe(Event::Withdrawn, job);
        ranking_context.outcome()
    }

    fn wake(
        &mut self,
        state: &State,
        decisions: &mut Vec<Decision>,
        out: &mut dyn Sink,
    ) -> Result<Option<Alarm>> {
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        let alarm = self
            .core
            .wake(&self.site, &mut ranking_context, decisions, out);
        ranking_context.outcome().map(|()| alarm)
    }
}

impl Core {
    fn wake(
        &mut self,
        site: &Site,
        ranking_context: &mut RankingContext,
        decisions: &mut Vec<Decision>,
        out: &mut dyn Sink,
    ) -> Option<Alarm> {
        // 1. Bring the nodes and the queue up to date.
        let (state, cluster) = (ranking_context.state, &ranking_context.state.cluster);
        if self.machines.follow(site, &self.calendar, cluster.now) {
            self.timers.note_event(cluster);
        }
        let mut pass = Pass::new(site, self, ranking_context, decisions, out);
        pass.evict_due_victims();
        pass.core.rank(site, pass.ranking_context);
        let queue_length = pass.core.waiting.len();
        let wants_reasons = queue_length > 0 && pass.out.wants_reasons(cluster.now, queue_length);

        // 2. Run the passes that are due.
        if let Some(depth) = pass.core.timers.take_main(cluster.now) {
            pass.run_main(depth);
        }
        if pass.core.timers.take_backfill(cluster.now) {
            pass.run_backfill();
        }

        // 3. If the sink asked for reasons, tell it why the other jobs still wait.
        if wants_reasons {
            let queue = pass.reasons();
            pass.out.round(&queue, state);
        }
        let eviction_times = self.evictions.iter().map(|pending| pending.at);
        let changes = [
            self.waiting.next_eligible(),
            self.machines.next_change(&self.calendar),
        ];
        match self.waiting.len() {
            0 => eviction_times.min().map(Alarm::At),
            _ => {
                let next_change = changes.into_iter().flatten().chain(eviction_times).min();
                Some(self.timers.alarm(cluster, next_change))
            }
        }
    }

    /// Brings the order of the queue up to date. As in Slurm, a job is scored when it becomes
    /// eligible, and the whole queue is scored once in each period.
    fn rank(&mut self, site: &Site, ranking_context: &mut RankingContext) {
        let (state, cluster) = (ranking_context.state, &ranking_context.state.cluster);
        let has_newcomers = self.waiting.prepare(site, cluster.now);
        let is_new_period = self.timers.takes_period(cluster);
        if has_newcomers || is_new_period {
            self.timers.note_change(cluster);
        }
        let is_order_fixed = !self.is_plain
            && ranking_context.ranker.has_fixed_scores()
            && self.guard.is_none()
            && !self.calendar.has_reservations();
        let ranks_all = (is_new_period && !is_order_fixed)
            || self.is_order_volatile
            || ranking_context.changes_with_each_start();
        if self.waiting.len() == 0 || !(has_newcomers || ranks_all) {
            return;
        }
        let jobs = || {
            self.waiting
                .eligible(cluster.now)
                .map(|entry| state.job(entry.handle))
        };
        if !self.calendar.outages.is_empty() {
            let count = || self.machines.out_of_service();
            ranking_context.ranker.follow_outages(&count);
        }
        ranking_context.ranker.begin_round(&mut jobs(), state);
        if let Some((guard, peak)) = self.guard.as_mut().filter(|_| ranks_all) {
            let backlog = jobs().map(work_of).sum::<f64>() / f64::from(cluster.capacity());
            peak.observe(backlog, cluster.now);
            let load = peak.load(cluster.now, cluster.capacity());
            let mut overdue = Overdue::at(cluster.now, *guard, load);
            overdue.includes_others =
                jobs().any(|job| overdue.includes(job) && !job.request.x.is_important());
            ranking_context.ranker.follow_guard(overdue, load);
            self.waiting.overdue = overdue;
        }
        self.effort += self
            .waiting
            .rank(ranks_all, site, &self.calendar, ranking_context) as u64;
    }

    /// Creates one entry for each of the job's seats.
    fn entries(&self, handle: Handle, job: &Job, site: &Site) -> Vec<Entry> {
        let first = Entry::new(handle, job, site);
        let points = |entry: &Entry| {
            Some(
                self.partition_points.as_ref()?[entry.class(site).partition]
                    + entry.shape(site).points
                    + entry.class(site).points,
            )
        };
        let others = site
            .seats(&job.request)
            .skip(1)
            .map(|Seat { shape, class }| {
                let entry = Entry {
                    shape,
                    class,
                    ..first
                };
                Entry {
                    priority_offset: points(&entry)
                        .zip(points(&first))
                        .map(|(in_seat, first)| (in_seat - first).round() as i32),
                    ..entry
                }
            });
        [first].into_iter().chain(others).collect()
    }

    /// Queues the job in each seat in which it could ever start. Returns whether there is such a
    /// seat.
    fn enqueue(
        &mut self,
        handle: Handle,
        site: &Site,
        ranking_context: &mut RankingContext,
    ) -> Result<bool> {
        let (job, mut is_sibling) = (ranking_context.state.job(handle), false);
        let mut entries = self.entries(handle, job, site);
        let allows_limit = |entry: &Entry| {
            site.longest_limit(entry.seat())
                .is_none_or(|most| job.request.limit <= most)
        };
        // If no seat allows the job's time limit, it keeps the first seat, where the record shows
        // that it ran.
        if entries.len() > 1 {
            if entries.iter().any(allows_limit) {
                entries.retain(allows_limit);
            } else {
                entries.truncate(1);
            }
        }
        for entry in entries {
            if self.could_ever_start(&entry, site, ranking_context)? {
                self.waiting.add(Entry {
                    is_sibling,
                    ..entry
                });
                is_sibling = true;
            }
        }
        Ok(is_sibling)
    }

    fn could_ever_start(
        &mut self,
        entry: &Entry,
        site: &Site,
        ranking_context: &mut RankingContext,
    ) -> Result<bool> {
        let (job, shape) = (ranking_context.state.job(entry.handle), entry.shape(site));
        // Each part is known to fit by itself.
        let fits =
            shape.parts.len() == 1 || self.placer.fits_when_idle(site, shape, None, |_| true);
        Ok(fits
            && job.tokens() <= ranking_context.widest(job)?
            && !Usage::never_admits(site, entry))
    }

    /// Finds shares for a job that is already running on these nodes.
    fn place_running(&mut self, entry: &Entry, nodes: &[u32], site: &Site) -> bool {
        let mut recorded = NodeSet::with_capacity(site.config.nodes.len());
        recorded.extend(nodes.iter().map(|&node| node as usize));
        // The record does not say how jobs were split over their nodes, so earlier jobs may have
        // been given this job's place. In that case any open nodes are used.
        [&recorded, &self.machines.open].into_iter().any(|nodes| {
            self.placer.place(
                site,
                entry.shape(site),
                nodes,
                |node| self.machines.free[node],
                |_| true,
            )
        })
    }

    /// Starts the job on the shares that the placer has just found.
    fn occupy(
        &mut self,
        entry: &Entry,
        since: Millis,
        site: &Site,
        ranking_context: &mut RankingContext,
        out: &mut dyn Sink,
    ) {
        let job = ranking_context.state.job(entry.handle);
        self.hold_nodes(entry, job, since, site, out);
        ranking_context.observe(Event::Started, job);
    }

    fn hold_nodes(
        &mut self,
        entry: &Entry,
        job: &Job,
        since: Millis,
        site: &Site,
        out: &mut dyn Sink,
    ) {
        let shares = &self.placer.shares;
        let expected = if self.durations.0.is_some() {
            self.durations.running(job)
        } else {
            entry.limit
        };
        self.machines.occupy(site, entry, shares, since, expected);
        let node = shares[0].node as usize;
        if let Some(pool) = self.pools.get_mut(node) {
            pool.add_running(entry.handle, job, since, self.guarded.contains(node));
        }
        self.usage.count(site, entry, shares, since, 1);
        out.placed(job.id, since, entry.seat(), shares);
    }

    fn vacate(&mut self, handle: Handle, site: &Site) -> Option<Entry> {
        let running = self.machines.vacate(site, handle)?;
        if let Some(pool) = self.pools.get_mut(running.shares[0].node as usize) {
            pool.remove_running(handle);
        }
        self.usage
            .count(site, &running.entry, &running.shares, running.since, -1);
        self.evictions.retain(|pending| pending.victim != handle);
        Some(running.entry)
    }
}
