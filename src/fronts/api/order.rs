//! The public `Order` trait, with which a caller ranks the queue in Rust code. An adapter presents
//! an `Order` to the scheduler as a ranker and a limit, so that the engine's types stay private.

use std::cell::RefCell;

use crate::core::engine::{self, Handle, Job, State};
use crate::core::error::Result;
use crate::core::policy::{Event, Lane, Likeness, Limit, PolicyParts, Ranker, score_each};
use crate::core::workload::Request;
use crate::core::workload::time::Millis;

/// A rule that ranks the waiting jobs. Each replay uses a separate instance, and tells it nothing
/// about future arrivals or true run times.
pub trait Order {
    /// Returns the job's score in this round. The lowest score goes first. Ties go to the earlier
    /// submission, and NaN goes last.
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64;

    /// Returns the job's lane: a group of jobs whose order among themselves never changes, which
    /// saves scoring them all in each round. This is called whenever the job joins the queue. A job
    /// without a lane is scored again in every round.
    fn lane(&mut self, _job: &Waiting, _cluster: &Cluster) -> Option<Lane> {
        None
    }

    /// Called before each round in which some job waits.
    fn begin_round(&mut self, _queue: &mut dyn Iterator<Item = &Waiting>, _cluster: &Cluster) {}

    /// Called for every event as it happens. During a round, `cluster` keeps the state that it had
    /// when the round began.
    fn observe(&mut self, _event: Event, _job: &Waiting, _cluster: &Cluster) {}

    /// Whether starting a job can change the ranking. If so, a round ranks the queue again after
    /// each start.
    fn ranks_after_each_start(&self) -> bool {
        false
    }

    /// Returns the most tokens that the job may take now. A job that needs more is skipped, and
    /// gets no reservation.
    fn headroom(&self, _job: &Waiting) -> u32 {
        u32::MAX
    }

    /// Returns the most tokens that the job could ever be allowed. A job that needs more is
    /// rejected.
    fn widest(&self, _job: &Waiting) -> u32 {
        u32::MAX
    }

    /// Names the limit behind `headroom`. In the explanation of a wait, the name follows the word
    /// "over".
    fn limit_name(&self, _job: &Waiting) -> &'static str {
        "a limit of the policy"
    }
}

/// The state of the cluster at the start of a round.
#[derive(Debug, Clone)]
pub struct Cluster<'t>(&'t engine::Cluster);

impl Cluster<'_> {
    /// The total number of tokens in the cluster.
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

    /// The job's estimated run time minus the time that it has already run, in milliseconds.
    pub fn remaining_ms(&self) -> i64 {
        self.remaining
    }
}

/// Presents an `Order` as a `Ranker` and as a `Limit`. The scheduler borrows those two separately,
/// so both adapters share the order through a `RefCell`.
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

    /// Lanes are not used with estimates from history, because a changing estimate can move any
    /// job, whatever the order promises.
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
        // The iterator lends references, so the jobs must be collected somewhere that outlives it.
        // To save that cost, they are collected only if the order reads the iterator.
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

    /// One group is enough, because the jobs of one lane must already have the same headroom.
    fn group(&self, _: &Job) -> u32 {
        0
    }

    fn headroom(&self, job: &Job, _: &State) -> u32 {
        self.0.borrow().headroom(&Waiting::of(job))
    }

    fn name(&self, job: &Job) -> &'static str {
        self.0.borrow().limit_name(&Waiting::of(job))
    }

    /// The order has already received this event through `Ranker::observe`.
    fn observe(&mut self, _: Event, _: &Job, _: &State) {}
}
