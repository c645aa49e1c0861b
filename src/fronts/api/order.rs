//! An order of the user's own, and the adapter that makes it the engine's ranker and limit.

use std::cell::RefCell;

use crate::core::engine::{self, Handle, Job, State};
use crate::core::error::Result;
use crate::core::policy::{Event, Lane, Likeness, Limit, PolicyParts, Ranker, score_each};
use crate::core::workload::Request;
use crate::core::workload::time::Millis;

/// Ranks the queue. Each replay has an instance of its own, and shows it nothing of the future.
pub trait Order {
    /// The job's score in this round. The lowest goes first; ties go to the earlier submission, and
    /// NaN goes last.
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64;

    /// The job's lane, asked whenever it joins the queue. A job with none is scored again in every
    /// round.
    fn lane(&mut self, _job: &Waiting, _cluster: &Cluster) -> Option<Lane> {
        None
    }

    /// Called before each round in which some job waits.
    fn begin_round(&mut self, _queue: &mut dyn Iterator<Item = &Waiting>, _cluster: &Cluster) {}

    /// Told of every event as it happens. During a round, `cluster` stays as the round found it.
    fn observe(&mut self, _event: Event, _job: &Waiting, _cluster: &Cluster) {}

    /// Whether a start can change the ranking, so that the round must rank again after each.
    fn ranks_after_each_start(&self) -> bool {
        false
    }

    /// The most tokens that the job may take now. A wider job is passed over, and gets no
    /// reservation.
    fn headroom(&self, _job: &Waiting) -> u32 {
        u32::MAX
    }

    /// The most tokens that the job could ever take. A wider job is rejected.
    fn widest(&self, _job: &Waiting) -> u32 {
        u32::MAX
    }

    /// What limits the job's headroom, to complete "over ...".
    fn limit_name(&self, _job: &Waiting) -> &'static str {
        "a limit of the policy"
    }
}

/// The cluster as a round finds it.
#[derive(Debug, Clone)]
pub struct Cluster<'t>(&'t engine::Cluster);

impl Cluster<'_> {
    /// All the tokens in the cluster.
    pub fn capacity(&self) -> u32 {
        self.0.capacity()
    }

    /// The tokens that were free when the round began.
    pub fn free_tokens(&self) -> u32 {
        self.0.free()
    }

    /// Milliseconds since the first submission of the replay.
    pub fn elapsed_ms(&self) -> i64 {
        self.0.elapsed()
    }
}

/// A job in the queue.
#[derive(Debug, Clone)]
pub struct Waiting<'t> {
    request: &'t Request,
    waiting_since: Millis,
    remaining: Millis,
}

impl<'t> Waiting<'t> {
    fn of(job: &'t Job) -> Self {
        Self {
            request: &job.request,
            waiting_since: job.waiting_since,
            remaining: job.remaining(),
        }
    }

    /// The tokens that the job needs.
    pub fn tokens(&self) -> u32 {
        self.request.tokens
    }

    /// The declared importance X; 0 is the highest.
    pub fn x(&self) -> Option<u16> {
        self.request.x.value()
    }

    /// Y, which breaks ties in X.
    pub fn y(&self) -> Option<u16> {
        self.request.y.value()
    }

    /// Whether the job has an SLA.
    pub fn has_sla(&self) -> bool {
        self.request.sla
    }

    /// The job's user; empty where the trace has none.
    pub fn user<'c>(&self, cluster: &'c Cluster) -> &'c str {
        cluster.0.catalog.users.get(self.request.user)
    }

    /// The job's AU; empty where the trace has none.
    pub fn au<'c>(&self, cluster: &'c Cluster) -> &'c str {
        cluster.0.catalog.aus.name(self.request.au)
    }

    /// Milliseconds spent waiting so far.
    pub fn waited_ms(&self, cluster: &Cluster) -> i64 {
        cluster.0.now - self.waiting_since
    }

    /// The estimate less the time already run, in milliseconds.
    pub fn remaining_ms(&self) -> i64 {
        self.remaining
    }
}

/// One order plays both parts, so it is shared.
#[derive(Clone, Copy)]
struct Adapter<'a, 'o>(&'a RefCell<&'o mut dyn Order>);

pub(super) struct OrderParts<'a, 'o>([Adapter<'a, 'o>; 2]);

impl<'a, 'o> OrderParts<'a, 'o> {
    pub fn new(order: &'a RefCell<&'o mut dyn Order>) -> Self {
        Self([Adapter(order); 2])
    }
}

impl PolicyParts for OrderParts<'_, '_> {
    fn split(&mut self) -> (&mut dyn Ranker, Option<&mut dyn Limit>) {
        let [ranker, limit] = &mut self.0;
        (ranker, Some(limit))
    }
}

impl Ranker for Adapter<'_, '_> {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        let mut order = self.0.borrow_mut();
        score_each(jobs, state, scores, |job| {
            order.score(&Waiting::of(job), &Cluster(&state.cluster))
        })
    }

    /// A changing estimate can move any job, whatever the order promises.
    fn lane(&mut self, job: &Job, state: &State) -> Option<Lane> {
        state.history.is_none().then(|| {
            self.0
                .borrow_mut()
                .lane(&Waiting::of(job), &Cluster(&state.cluster))
        })?
    }

    fn likeness(&mut self, _: &Job, _: &State) -> Option<Likeness> {
        None
    }

    fn begin_round(&mut self, queue: &mut dyn Iterator<Item = &Job>, state: &State) {
        // The jobs must outlive the iterator that lends them, so they are only gathered if the
        // order looks.
        let gathered = std::cell::OnceCell::<Vec<Waiting>>::new();
        let mut lazily =
            std::iter::once_with(|| gathered.get_or_init(|| queue.map(Waiting::of).collect()))
                .flatten();
        self.0
            .borrow_mut()
            .begin_round(&mut lazily, &Cluster(&state.cluster));
    }

    fn observe(&mut self, event: Event, job: &Job, state: &State) -> Result<()> {
        self.0
            .borrow_mut()
            .observe(event, &Waiting::of(job), &Cluster(&state.cluster));
        Ok(())
    }

    fn ranks_after_each_start(&self) -> bool {
        self.0.borrow().ranks_after_each_start()
    }
}

impl Limit for Adapter<'_, '_> {
    fn widest(&mut self, job: &Job, _: &State) -> Result<u32> {
        Ok(self.0.borrow().widest(&Waiting::of(job)))
    }

    /// A lane of the order already promises one headroom.
    fn group(&self, _: &Job) -> u32 {
        0
    }

    fn headroom(&self, job: &Job, _: &State) -> u32 {
        self.0.borrow().headroom(&Waiting::of(job))
    }

    fn name(&self, job: &Job) -> &'static str {
        self.0.borrow().limit_name(&Waiting::of(job))
    }

    /// The order has been told, as the ranker.
    fn observe(&mut self, _: Event, _: &Job, _: &State) {}
}
