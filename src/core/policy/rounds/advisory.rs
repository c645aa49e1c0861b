//! Rounds for a cluster that another program runs, as used by the service. A round here is the same
//! pass as in a replay, but its decisions are only advice. The scheduler's state changes when the
//! caller reports what really happened.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{PolicyParts, Rounds, Rules, ranking_context};
use crate::core::engine::{Decision, Handle, Job, Scheduler, State, Successor};
use crate::core::error::Result;
use crate::core::model::Rating;
use crate::core::policy::admission::Head;
use crate::core::policy::{Event, OrderKind, PeakBacklog, Policy};
use crate::core::saved::Saved;

pub struct AdvisoryRounds {
    rounds: Rounds,
    /// The jobs that the last pass advised starting. They stay out of the queue until the next
    /// pass, since the caller nearly always starts them.
    advised_starts: FxHashSet<Handle>,
    advised_yields: FxHashSet<Handle>,
    /// Whether the next round could decide anything. A replay skips the rounds that could not. They
    /// must be skipped here too, because they would advance the state of a guard or a plan.
    may_change: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SavedRounds {
    order: Saved,
    limit: Saved,
    peak_backlog: PeakBacklog,
    head: Option<Head>,
    has_event: bool,
    may_change: bool,
}

impl AdvisoryRounds {
    pub fn new(policy: &Policy, rules: Rules, state: &State) -> Result<Self> {
        let policy_parts = policy.policy_parts(&state.cluster.catalog, rules)?;
        Ok(Self {
            rounds: Rounds::new(policy, rules, policy_parts),
            advised_starts: FxHashSet::default(),
            advised_yields: FxHashSet::default(),
            may_change: false,
        })
    }

    fn has_open_advice(&self) -> bool {
        !self.advised_starts.is_empty() || !self.advised_yields.is_empty()
    }

    pub fn save(&self) -> Result<SavedRounds> {
        let (policy_parts, core) = (&self.rounds.policy_parts, &self.rounds.core);
        Ok(SavedRounds {
            order: policy_parts.ranker.save()?,
            limit: policy_parts
                .limit
                .as_ref()
                .map_or(Ok(Saved::default()), |limit| limit.save())?,
            peak_backlog: core.guard.map(|(_, peak)| peak).unwrap_or_default(),
            head: core.head,
            has_event: core.has_event || self.has_open_advice(),
            may_change: self.may_change,
        })
    }

    /// Restores newly created rounds from `saved`. `jobs` are the jobs that they held when they
    /// were saved. Returns the waiting jobs that are now too wide to start.
    pub fn restore(
        &mut self,
        saved: &SavedRounds,
        jobs: &[Handle],
        state: &State,
    ) -> Result<Vec<Handle>> {
        let known: Vec<&Job> = jobs.iter().map(|&job| state.job(job)).collect();
        let (ranker, limit) = self.rounds.policy_parts.split();
        ranker.restore(&saved.order, &known, state)?;
        limit
            .map(|limit| limit.restore(&saved.limit, &known, state))
            .transpose()?;
        self.rounds.recall(saved.peak_backlog);
        (self.rounds.core.head, self.rounds.core.has_event) = (saved.head, saved.has_event);
        self.may_change = saved.may_change;

        let mut too_wide = Vec::new();
        for &job in jobs {
            if !self.take_back(job, state)? {
                too_wide.push(job);
            }
        }
        Ok(too_wide)
    }

    /// Records that the next round or filling pass may find something new.
    pub fn note_change(&mut self) {
        (self.rounds.core.has_event, self.may_change) = (true, true);
    }

    /// Queues a new job. If the job is too wide to start, it is not kept and the result is false.
    pub fn submitted(&mut self, job: Handle, state: &State) -> Result<bool> {
        self.may_change = true;
        let fits = state.unestimated(job).tokens() <= state.cluster.capacity();
        Ok(fits && self.rounds.submitted(job, state)?)
    }

    /// Takes back a job that the order has already observed. Returns false if the job waits and is
    /// too wide to start.
    pub fn take_back(&mut self, job: Handle, state: &State) -> Result<bool> {
        let is_kept = self.rounds.inherited(job, &[], state, &mut ())?;
        if !is_kept {
            self.release_head(state.unestimated(job));
        }
        Ok(is_kept)
    }

    fn release_head(&mut self, job: &Job) {
        self.rounds.core.head.take_if(|head| head.job == job.id);
    }

    fn observe(&mut self, event: Event, job: Handle, state: &State) -> Result<()> {
        let mut ranking_context = ranking_context(&mut self.rounds.policy_parts, state);
        ranking_context.observe(event, state.job(job));
        ranking_context.outcome()
    }

    fn dequeue(&mut self, job: Handle, state: &State) {
        if !self.advised_starts.remove(&job) {
            self.rounds.core.queue.remove(
                job,
                &mut ranking_context(&mut self.rounds.policy_parts, state),
            );
            self.release_head(state.unestimated(job));
            self.note_change();
        }
    }

    /// Reports a start. It must be called before the job is marked as running in the state.
    pub fn started(&mut self, handle: Handle, state: &State) -> Result<()> {
        self.dequeue(handle, state);
        self.rounds
            .core
            .victims
            .insert(handle, state.job(handle), state.now());
        self.began_running(handle, state)
    }

    /// Like `started`, but for a job that was not kept. Such a job could never resume, so it is
    /// never chosen to yield.
    pub fn started_unasked(&mut self, job: Handle, state: &State) -> Result<()> {
        self.note_change();
        ranking_context(&mut self.rounds.policy_parts, state).widest(state.job(job))?;
        self.observe(Event::Submitted, job, state)?;
        self.began_running(job, state)
    }

    fn began_running(&mut self, job: Handle, state: &State) -> Result<()> {
        if let Some(ends) = &mut self.rounds.core.ends {
            ends.insert(job, state.job(job), state.now());
        }
        self.observe(Event::Started, job, state)
    }

    /// Reports a yield. It must be called while the job is still running in the state, and be
    /// followed by [`Self::take_back`] once the job waits.
    pub fn yielded(&mut self, job: Handle, state: &State) -> Result<()> {
        if !self.advised_yields.remove(&job) {
            self.note_change();
        }
        self.rounds.core.victims.remove(state.job(job));
        self.rounds
            .core
            .ends
            .iter_mut()
            .for_each(|ends| ends.remove(job));
        self.observe(Event::Yielded, job, state)
    }

    pub fn finished(&mut self, job: Handle, state: &State) -> Result<()> {
        self.advised_yields.remove(&job);
        self.note_change();
        self.rounds.finished(job, state)
    }

    /// Reports that the job was cancelled. No run time is learned from it.
    pub fn cancelled(&mut self, job: Handle, state: &State) -> Result<()> {
        self.note_change();
        match state.unestimated(job).started {
            Some(_) => self.yielded(job, state)?,
            None => self.dequeue(job, state),
        }
        self.observe(Event::Withdrawn, job, state)
    }

    /// Puts the jobs that the caller has not started back into the queue.
    fn withdraw_advice(&mut self, state: &State) {
        self.rounds.core.has_event |= self.has_open_advice();
        self.advised_yields.clear();
        for job in self.advised_starts.drain() {
            self.rounds.paused(job, state);
        }
    }

    /// The decisions that a round would make now, or those of a filling pass if `is_round` is
    /// false.
    pub fn advise(&mut self, is_round: bool, state: &State) -> Result<Vec<Decision>> {
        self.withdraw_advice(state);
        let (core, mut decisions) = (&mut self.rounds.core, Vec::new());
        let has_event = std::mem::take(&mut core.has_event);
        let is_due = if is_round { self.may_change } else { has_event };
        // On a cluster that is over its capacity, the tokens that a yield frees are not really
        // available.
        let is_overfull = state.cluster.used() > state.cluster.capacity();
        if !is_due || is_overfull || core.queue.len() == 0 {
            return Ok(decisions);
        }

        let mut ranking_context = ranking_context(&mut self.rounds.policy_parts, state);
        ranking_context.is_advisory = true;
        if is_round {
            core.victims.begin_round()
        } else {
            core.victims.spare_all()
        }
        let may_change = core.make_pass(&mut ranking_context, &mut decisions, &mut ());
        self.may_change = may_change || !is_round;

        // The pass updated the scheduler's state for each decision. Undo those updates, since the
        // decisions are only advice.
        for &decision in decisions.iter().rev() {
            match decision {
                Decision::Start(handle) => {
                    let job = state.job(handle);
                    ranking_context.observe(Event::Yielded, job);
                    core.victims.remove_as_of(job, state.now());
                    core.ends.iter_mut().for_each(|ends| ends.remove(handle));
                    self.advised_starts.insert(handle);
                }
                Decision::Yield { victim, .. } => {
                    let job = state.job(victim);
                    ranking_context.observe(Event::Started, job);
                    core.victims
                        .insert(victim, job, job.started.unwrap_or(state.now()));
                    core.ends
                        .iter_mut()
                        .for_each(|ends| ends.put_back(victim, job));
                    self.advised_yields.insert(victim);
                }
                Decision::Requeue { .. } | Decision::Cancel(_) => {}
            }
        }
        ranking_context.outcome().map(|()| decisions)
    }

    /// The queue as a round would rank it now. The ranking is done on a copy, so that the query
    /// changes nothing.
    pub fn rank(&self, policy: &Policy, state: &State) -> Result<Vec<(Handle, Rating)>> {
        let mut rounds = self.rounds.clone();
        self.advised_starts
            .iter()
            .for_each(|&job| rounds.paused(job, state));
        let mut ranking_context = ranking_context(&mut rounds.policy_parts, state);
        rounds.core.prepare(&mut ranking_context);

        let rated = |handle: Handle| {
            let (score, job) = (ranking_context.score(handle), state.job(handle));
            let rank = ranking_context
                .unscored_rank(job)
                .unwrap_or_else(|| ranking_context.rank_by(score, job));
            let (is_overdue, waited) = (
                ranking_context.overdue.includes(job),
                state.now() - job.waiting_since,
            );
            let rating = match policy.guard {
                Some(_) => Rating::guarded(
                    ranking_context.overdue,
                    &job.request,
                    is_overdue,
                    waited,
                    score,
                ),
                None => Rating::unguarded(score),
            };
            (rank, handle, rating)
        };
        let mut queue: Vec<_> = rounds.core.queue.handles().map(rated).collect();
        queue.sort_unstable_by_key(|&(rank, ..)| rank);
        // The values that a model caches on jobs depend on the jobs alone, so they stay valid.
        // Those of any other order are only valid for the copy.
        if !matches!(policy.order, OrderKind::Model(_)) {
            state.forget_notes();
        }
        ranking_context.outcome()?;
        Ok(queue
            .into_iter()
            .map(|(_, job, rating)| (job, rating))
            .collect())
    }
}
