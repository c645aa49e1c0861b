//! The scheduler of a pool. In each round it ranks the queue, and an admission rule walks that
//! ranking once to start jobs.
//!
//! `advisory` wraps this scheduler for a service, where the decisions are only advice.

mod advisory;

pub use self::advisory::{AdvisoryRounds, SavedRounds};
use super::admission::{Admission, Buffers, Head, Round, RoundLog};
use super::durations::Durations;
use super::expected_ends::ExpectedEnds;
use super::limit::{Limit, OwnedLimit};
use super::peak_backlog::PeakBacklog;
use super::queue::{Queue, RankingContext, Walk};
use super::ranker::{Event, OwnedRanker, Ranker};
use super::victims::Victims;
use super::{OrderKind, Policy};
use crate::core::engine::{Alarm, Decision, Handle, Scheduler, Sink, State, Successor};
use crate::core::error::Result;
use crate::core::model::Guard;
use crate::core::model::Overdue;
use crate::core::workload::time::{MINUTE, Millis, round_from};

/// The settings of the simulated cluster. They are the same for every policy in a comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    /// The interval between rounds, or 0 for a round at every event.
    pub round: Millis,
    pub yield_limit: usize,
    /// The time that each yield adds to the remaining run time of the job that yields.
    pub yield_cost: Millis,
    /// The admission rule of the policies that do not name one.
    pub admission: Admission,
    /// The admission rule of a `plan` that does not name one. A plan does its own backfilling, so
    /// this is `strict` unless the cluster has a rule of its own.
    pub plan_admission: Admission,
}

impl Rules {
    pub fn defaults(is_ares_trace: bool) -> Self {
        let (round, admission) = if is_ares_trace {
            (6 * MINUTE, Admission::FirstFit)
        } else {
            (0, Admission::Easy)
        };
        Self {
            round,
            yield_limit: 15,
            yield_cost: 0,
            admission,
            plan_admission: Admission::Strict,
        }
    }

    pub fn admission_of(self, policy: &Policy) -> Admission {
        policy.admission.unwrap_or(match policy.order {
            OrderKind::Plan(..) => self.plan_admission,
            _ => self.admission,
        })
    }

    /// The time between the moments at which the policy starts jobs, or 0 if it does so at every
    /// event.
    pub fn start_interval_of(self, policy: &Policy) -> Millis {
        if policy.fills { 0 } else { self.round }
    }

    /// The most jobs that may yield in one round under this policy.
    pub fn yields_of(self, policy: &Policy) -> usize {
        if policy
            .yields
            .unwrap_or(self.admission_of(policy) == Admission::FirstFit)
        {
            self.yield_limit
        } else {
            0
        }
    }
}

/// Gives access to a policy's ranker and limit, whether they are owned or borrowed.
pub trait PolicyParts {
    fn split(&mut self) -> (&mut dyn Ranker, Option<&mut dyn Limit>);
}

#[derive(Clone)]
pub struct OwnedPolicyParts {
    pub(super) ranker: Box<dyn OwnedRanker>,
    pub(super) limit: Option<Box<dyn OwnedLimit>>,
}

impl PolicyParts for OwnedPolicyParts {
    #[inline]
    fn split(&mut self) -> (&mut dyn Ranker, Option<&mut dyn Limit>) {
        (
            &mut *self.ranker,
            self.limit.as_deref_mut().map(|limit| limit as _),
        )
    }
}

#[derive(Clone)]
pub struct Rounds<J = OwnedPolicyParts> {
    pub(super) policy_parts: J,
    core: Core,
}

/// Everything except the policy parts. It is not generic, so its code is compiled only once.
#[derive(Clone)]
struct Core {
    interval: Millis,
    fills: bool,
    /// Whether a job has arrived or ended at this instant.
    has_event: bool,
    admission: Admission,
    guard: Option<(Guard, PeakBacklog)>,
    queue: Queue,
    victims: Victims,
    ends: Option<ExpectedEnds>,
    buffers: Buffers,
    /// Under `hold`, the job that was chosen and has yet to start.
    head: Option<Head>,
    effort: u64,
}

impl<J: PolicyParts> Rounds<J> {
    /// `policy_parts` are used in place of the policy's order and limits.
    pub fn new(policy: &Policy, rules: Rules, policy_parts: J) -> Self {
        let (admission, durations) = (
            rules.admission_of(policy),
            Durations(policy.history.as_ref().and(policy.reserve)),
        );
        let queue = Queue::new(admission.cost(durations), policy.guard);
        let core = Core {
            interval: rules.round,
            fills: policy.fills,
            has_event: false,
            admission,
            guard: policy.guard.map(|guard| (guard, PeakBacklog::default())),
            queue: if admission == (Admission::Hold { backfills: true }) {
                queue.all_loose()
            } else {
                queue
            },
            victims: Victims::new(policy.victims, rules.yields_of(policy)),
            ends: admission
                .plans_ahead()
                .then(|| ExpectedEnds::new(durations)),
            buffers: Buffers::default(),
            head: None,
            effort: 0,
        };
        Self { policy_parts, core }
    }

    /// The queue's length summed over the rounds, which is a machine-independent measure of the
    /// work done.
    pub fn effort(&self) -> u64 {
        self.core.effort
    }

    /// Initialises the guard with the peak backlog of earlier jobs.
    pub(super) fn recall(&mut self, backlog: PeakBacklog) {
        self.core
            .guard
            .iter_mut()
            .for_each(|(_, peak)| *peak = backlog);
    }

    /// Makes even the shortest queue use job groups.
    #[cfg(test)]
    pub fn gathering_early(mut self) -> Self {
        self.core.queue.gather_early();
        self
    }
}

pub(super) fn ranking_context<'j>(
    policy_parts: &'j mut impl PolicyParts,
    state: &'j State,
) -> RankingContext<'j> {
    let (ranker, limit) = policy_parts.split();
    RankingContext::new(ranker, limit.map(|limit| limit as _), state)
}

impl<J: PolicyParts> Successor for Rounds<J> {
    fn inherited(
        &mut self,
        handle: Handle,
        _: &[u32],
        state: &State,
        _: &mut dyn Sink,
    ) -> Result<bool> {
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        let job = state.job(handle);
        ranking_context.head = self.core.head.map(|head| head.job);
        let could_start =
            job.tokens() <= ranking_context.widest(job)?.min(state.cluster.capacity());
        match job.started {
            Some(since) => {
                // A job that this policy could never resume must not be made to yield.
                if could_start {
                    self.core.victims.insert(handle, job, since);
                }
                self.core
                    .ends
                    .iter_mut()
                    .for_each(|ends| ends.insert(handle, job, since));
            }
            None if could_start => self.core.queue.push(handle, &mut ranking_context),
            None => ranking_context.observe(Event::Withdrawn, job),
        }
        ranking_context
            .outcome()
            .map(|()| could_start || job.started.is_some())
    }
}

impl<J: PolicyParts> Scheduler for Rounds<J> {
    fn submitted(&mut self, handle: Handle, state: &State) -> Result<bool> {
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        let job = state.job(handle);
        self.core.has_event = true;
        if job.tokens() > ranking_context.widest(job)? {
            return Ok(false);
        }
        ranking_context.observe(Event::Submitted, job);
        self.core.queue.push(handle, &mut ranking_context);
        ranking_context.outcome().map(|()| true)
    }

    fn paused(&mut self, handle: Handle, state: &State) {
        self.core
            .queue
            .push(handle, &mut ranking_context(&mut self.policy_parts, state));
    }

    fn finished(&mut self, handle: Handle, state: &State) -> Result<()> {
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        let job = state.job(handle);
        self.core.has_event = true;
        self.core.victims.remove(job);
        self.core
            .ends
            .iter_mut()
            .for_each(|ends| ends.remove(handle));
        ranking_context.observe(Event::Finished, job);
        ranking_context.outcome()
    }

    fn wake(
        &mut self,
        state: &State,
        decisions: &mut Vec<Decision>,
        out: &mut dyn Sink,
    ) -> Result<Option<Alarm>> {
        let has_event = std::mem::take(&mut self.core.has_event);
        if self.core.queue.len() == 0 {
            return Ok(None);
        }
        let (now, interval) = (state.now(), self.core.interval);
        let due = round_from(now, state.cluster.origin, interval);
        let mut ranking_context = ranking_context(&mut self.policy_parts, state);
        if due > now {
            if self.core.fills && has_event {
                self.core.victims.spare_all();
                self.core.make_pass(&mut ranking_context, decisions, out);
            }
            return ranking_context.outcome().map(|()| Some(Alarm::At(due)));
        }
        self.core.victims.begin_round();
        let may_change = self.core.make_pass(&mut ranking_context, decisions, out);
        ranking_context
            .outcome()
            .map(|()| (may_change && interval > 0).then_some(Alarm::Retry(now + interval)))
    }
}

impl Core {
    /// Makes one pass over the queue, in a round or between two rounds. Returns whether the next
    /// pass could decide differently even if no job arrives or ends.
    fn make_pass(
        &mut self,
        ranking_context: &mut RankingContext,
        decisions: &mut Vec<Decision>,
        out: &mut dyn Sink,
    ) -> bool {
        // 1. Bring the queue up to date, and find the jobs that are overdue under the guard.
        let state = ranking_context.state;
        self.effort += self.queue.len() as u64;
        self.prepare(ranking_context);
        let round_log = out
            .wants_reasons(state.now(), self.queue.len())
            .then(|| RoundLog::new(&self.queue, ranking_context));

        // 2. Let the admission rule decide.
        let walk = Walk::new(&mut self.queue, ranking_context);
        let mut round = Round::new(
            walk,
            &mut self.victims,
            self.ends.as_mut(),
            decisions,
            round_log,
        );
        let may_change = self
            .admission
            .admit(&mut round, &mut self.buffers, &mut self.head);

        // 3. If the sink asked for reasons, tell it why the other jobs still wait.
        if let Some(queue) = round.close() {
            out.round(&queue, state);
        }
        may_change
    }

    fn prepare(&mut self, ranking_context: &mut RankingContext) {
        let state = ranking_context.state;
        ranking_context
            .ranker
            .begin_round(&mut self.queue.handles().map(|job| state.job(job)), state);
        ranking_context.head = self.head.map(|head| head.job);
        self.queue.gather(ranking_context);
        ranking_context.overdue = self.overdue(ranking_context);
    }

    fn overdue(&mut self, ranking_context: &mut RankingContext) -> Overdue {
        let state = ranking_context.state;
        let Some((guard, peak)) = &mut self.guard else {
            return Overdue::NOBODY;
        };
        let (now, capacity) = (state.now(), state.cluster.capacity());
        if guard.reads_backlog()
            && let Some(backlog) = self.queue.backlog_above(peak.faded(now), state)
        {
            peak.raise(backlog, now);
        }
        let load = peak.load(now, capacity);
        let mut overdue = Overdue::at(now, *guard, load);
        overdue.includes_others = self.queue.has_unimportant_job(overdue, state);
        ranking_context.ranker.follow_guard(overdue, load);
        overdue
    }
}
