//! The event loop. It alone knows the true run times; a policy only decides.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::observer::{Observer, RoundReport, rank_all};
use super::schedule::{Pause, Schedule, Slot, State, end_state, round_from};
use crate::error::Result;
use crate::estimate::{Classes, History};
use crate::policy::admission::{Decisions, Round};
use crate::policy::orders::RangeLog;
use crate::policy::queue::{Queue, Walk};
use crate::policy::running::{RunningSet, scaled_estimate};
use crate::policy::{Admission, Event, GuardClock, Order, OrderKind, Overdue, Policy};
use crate::state::{Cluster, Memo, Waiting};
use crate::workload::Workload;
use crate::workload::time::{MINUTE, Millis};

/// The mock cluster's settings, the same for every policy of a comparison.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rules {
    /// The interval between rounds; 0 for a round at every event.
    pub round: Millis,
    pub yield_limit: usize,
    /// For policies that name none.
    pub admission: Admission,
}

impl Rules {
    pub fn defaults(is_ares_trace: bool) -> Self {
        let (round, admission) = if is_ares_trace { (6 * MINUTE, Admission::FirstFit) } else { (0, Admission::Easy) };
        Self { round, yield_limit: 15, admission }
    }
}

/// One replay, ready to run.
#[derive(Clone, Copy)]
pub struct Replay<'r> {
    pub workload: Workload<'r>,
    pub policy: &'r Policy,
    pub rules: Rules,
    /// The workload's classes, for callers that replay it many times with estimates from history.
    pub classes: Option<&'r Classes>,
}

impl<'r> Replay<'r> {
    pub fn new(workload: Workload<'r>, policy: &'r Policy, rules: Rules) -> Self {
        Self { workload, policy, rules, classes: None }
    }

    pub fn admission(&self) -> Admission {
        self.policy.admission.unwrap_or(self.rules.admission)
    }

    pub fn run(&self) -> Result<Schedule> {
        self.watched_by(None)
    }

    pub fn watched_by(&self, observer: Option<&mut dyn Observer>) -> Result<Schedule> {
        if matches!(self.policy.order, OrderKind::Recorded) {
            return Schedule::recorded(&self.workload);
        }
        let log = RangeLog::default();
        let schedule = self.with_order(&mut *self.policy.order.instance(&self.workload, &log)?, observer);
        Ok(Schedule { outside_range: Some(log.take()).filter(|count| count.inputs > 0), ..schedule })
    }

    /// Runs with this order in place of the policy's own.
    pub fn with_order(&self, order: &mut dyn Order, observer: Option<&mut dyn Observer>) -> Schedule {
        let (workload, policy, admission) = (self.workload, self.policy, self.admission());
        let own_classes = (policy.history.is_some() && self.classes.is_none())
            .then(|| Classes::new(workload.catalog, workload.requests));
        let history = policy
            .history
            .as_ref()
            .zip(self.classes.or(own_classes.as_ref()))
            .map(|(memory, classes)| History::new(classes, memory));
        let yields = admission == Admission::FirstFit
            && self.rules.yield_limit > 0
            && workload.requests.iter().any(|job| job.may_yield_others);
        let engine = Engine {
            replay: self,
            admission,
            order,
            history,
            has_news: false,
            guard: policy.guard.map(GuardClock::new),
            cluster: Cluster::new(workload.catalog, workload.origin()),
            queue: Queue::new(admission.cost()),
            running: RunningSet::new(admission.plans_ahead(), yields, policy.victims, policy.reserve),
            ends: BinaryHeap::new(),
            decisions: Decisions::default(),
            open_pauses: FxHashMap::default(),
            schedule: Schedule {
                slots: vec![Slot::REJECTED; workload.requests.len()],
                round: self.rules.round,
                ..Schedule::default()
            },
        };
        engine.run(observer)
    }
}

struct Engine<'e, 't> {
    replay: &'e Replay<'t>,
    admission: Admission,
    order: &'e mut dyn Order,
    history: Option<History<'e>>,
    /// Whether the history has learned something since the queue's estimates were made.
    has_news: bool,
    guard: Option<GuardClock>,
    cluster: Cluster<'t>,
    queue: Queue<'t>,
    running: RunningSet<'t>,
    /// The true end, index and slot of each running job. A yield leaves its entry behind.
    ends: BinaryHeap<Reverse<(Millis, u32, u32)>>,
    decisions: Decisions<'t>,
    /// Each paused job's position in the schedule's pauses.
    open_pauses: FxHashMap<u32, usize>,
    schedule: Schedule,
}

impl<'t> Engine<'_, 't> {
    fn run(mut self, mut observer: Option<&mut dyn Observer>) -> Schedule {
        let (requests, interval) = (self.replay.workload.requests, self.replay.rules.round);
        let (mut arrived, mut next_round) = (0, None);
        loop {
            let times = [requests.get(arrived).map(|job| job.submit), self.next_end(), next_round];
            let now = times.into_iter().fold(Millis::MAX, |first, time| first.min(time.unwrap_or(Millis::MAX)));
            if now == Millis::MAX {
                break;
            }
            self.cluster.now = now;
            while self.next_end() == Some(now) {
                self.finish();
            }
            while requests.get(arrived).is_some_and(|job| job.submit == now) {
                self.submit(arrived);
                arrived += 1;
            }
            // A round in which nothing can change is never held, so gaps in a trace cost nothing.
            next_round =
                next_round.or_else(|| (self.queue.len() > 0).then(|| round_from(now, self.cluster.origin, interval)));
            if next_round == Some(now) {
                let may_change = self.round(&mut observer);
                let is_alive = arrived < requests.len() || !self.ends.is_empty();
                next_round = (may_change && is_alive && interval > 0 && self.queue.len() > 0).then_some(now + interval);
            }
        }
        self.schedule.pauses.sort_unstable_by_key(|pause| (pause.job, pause.from));
        self.schedule
    }

    #[inline]
    fn next_end(&mut self) -> Option<Millis> {
        loop {
            let &Reverse((end, job, _)) = self.ends.peek()?;
            let slot = &self.schedule.slots[job as usize];
            if self.schedule.pauses.is_empty() || (slot.finish == end && slot.ran()) {
                return Some(end);
            }
            self.ends.pop();
        }
    }

    fn finish(&mut self) {
        let Some(running) = self.ends.pop().and_then(|Reverse((.., slot))| self.running.remove(slot)) else { return };
        let job = &running.job;
        self.cluster.release(job.request);
        self.order.observe(Event::Finished, job, &self.cluster);
        if let Some(history) = &mut self.history {
            history.finished(job.index as usize, job.request, self.replay.workload.run_time(job.index as usize));
            self.has_news = true;
        }
    }

    fn submit(&mut self, index: usize) {
        let mut job = Waiting::new(&self.replay.workload.requests[index], index as u32);
        if let Some(history) = &mut self.history {
            history.submitted(index);
            estimate(&mut job, history, self.replay.policy);
            self.schedule.estimates.push(job.estimate);
        }
        if job.tokens <= self.order.widest(&job).min(self.cluster.capacity()) {
            self.order.observe(Event::Submitted, &job, &self.cluster);
            self.enqueue(job);
        }
    }

    fn enqueue(&mut self, job: Waiting<'t>) {
        // A guard or a changing estimate can move any job, whatever the order promises.
        let lane =
            if self.guard.is_none() && self.history.is_none() { self.order.lane(&job, &self.cluster) } else { None };
        self.queue.push(job, lane);
    }

    /// Holds a round, and says whether the next one could differ even if no job arrives or ends.
    fn round(&mut self, observer: &mut Option<&mut dyn Observer>) -> bool {
        // 1. Bring the queue up to date.
        self.schedule.effort += self.queue.len() as u64;
        if let Some(history) = self.history.as_ref().filter(|_| std::mem::take(&mut self.has_news)) {
            let outdated =
                self.queue.loose().iter_mut().filter(|job| job.estimated_at != history.version(job.index as usize));
            outdated.for_each(|job| estimate(job, history, self.replay.policy));
        }
        self.order.begin_round(&mut self.queue.iter(), &self.cluster);
        let overdue =
            self.guard.as_mut().map_or(Overdue::NOBODY, |guard| guard.check(self.queue.loose(), &self.cluster));
        let observer = observer
            .as_deref_mut()
            .and_then(|observer| observer.wants(self.cluster.now, self.queue.len()).then_some(observer));
        let ranking = observer.is_some().then(|| rank_all(self.queue.iter(), self.order, &self.cluster, overdue));

        // 2. Let the admission rule decide. Only `first-fit` can start a job that does not fit.
        self.decisions.clear();
        let free = self.cluster.free_tokens();
        let is_open = self.admission == Admission::FirstFit || self.queue.any_fits(free);
        if is_open {
            let walk = Walk::new(&mut self.queue, self.order, &self.cluster, overdue);
            let mut round = Round { walk, running: &mut self.running, decisions: &mut self.decisions, free };
            self.admission.run(&mut round, self.replay.rules.yield_limit);
        }
        if let Some((observer, ranking)) = observer.zip(ranking) {
            let started = self
                .decisions
                .starts
                .iter()
                .filter_map(|&(slot, ..)| Some(self.running.get(slot)?.job.index))
                .collect();
            let (decisions, admission) = (&self.decisions, self.admission);
            observer.round(&RoundReport {
                cluster: &self.cluster,
                ranking: &ranking,
                started,
                decisions,
                order: self.order,
                admission,
            });
        }

        // 3. Carry the decisions out.
        self.pause_yielded();
        self.record_starts();
        match self.admission {
            Admission::FirstFit => !self.decisions.starts.is_empty() || !self.decisions.holds.is_empty(),
            _ => is_open,
        }
    }

    fn pause_yielded(&mut self) {
        let now = self.cluster.now;
        while let Some((running, claimant)) = self.decisions.yields.pop() {
            let mut job = running.job;
            self.cluster.release(job.request);
            let slot = &mut self.schedule.slots[job.index as usize];
            (slot.yields, slot.state) = (slot.yields + 1, State::Rejected);
            self.open_pauses.insert(job.index, self.schedule.pauses.len());
            self.schedule.pauses.push(Pause { job: job.index, claimant, from: now, until: now });
            job.waiting_since += now - running.started;
            job.memo.set(Memo::NONE);
            if let Some(history) = &self.history {
                estimate(&mut job, history, self.replay.policy);
            }
            self.enqueue(job);
        }
    }

    fn record_starts(&mut self) {
        let (now, workload) = (self.cluster.now, &self.replay.workload);
        for &(running_slot, ..) in &self.decisions.starts {
            self.running.expose(running_slot);
            let Some(job) = self.running.get(running_slot).map(|running| &running.job) else { continue };
            self.cluster.occupy(job.request);
            let slot = &mut self.schedule.slots[job.index as usize];
            match (slot.yields > 0).then(|| self.open_pauses.remove(&job.index)).flatten() {
                Some(pause) => self.schedule.pauses[pause].until = now,
                None => slot.first_start = now,
            }
            slot.finish = now + workload.run_time(job.index as usize) - job.progress();
            slot.state = end_state(workload, job.index as usize);
            self.ends.push(Reverse((slot.finish, job.index, running_slot)));
        }
    }
}

fn estimate(job: &mut Waiting, history: &History, policy: &Policy) {
    job.estimate = history.estimate(job.index as usize, job.request);
    job.estimated_at = history.version(job.index as usize);
    job.memo.set(Memo::NONE);
    if let Some(reserve) = policy.reserve {
        job.reserve = scaled_estimate(job, reserve.waiting_factor);
    }
}
