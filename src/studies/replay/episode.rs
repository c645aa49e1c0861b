//! Runs a replay in which an agent ranks the queue, one job at a time. Python's Gymnasium
//! environment is built on it.
//!
//! In each round, the agent picks jobs until a pick does not fit or no other job could start. The
//! remaining jobs follow from oldest to newest, and the admission rule treats that ranking like any
//! other.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Run, Setup};
use crate::core::engine::{Job, Sim};
use crate::core::error::{Error, Result};
use crate::core::features::{Extra, InputReader};
use crate::core::policy::orders::{QueueCopy, QueueScorer};
use crate::core::policy::{AnyScheduler, OrderKind, Policy};
use crate::core::replay::{Recorder, Replay};
use crate::core::workload::time::{Millis, minutes, round_from};
use crate::core::workload::{Window, Workload};

/// Passes the picks of a round to the scheduler. All clones of an episode share this value, so it
/// is filled with one episode's picks just before that episode's round is decided.
#[derive(Debug, Default)]
struct Picks(Mutex<Vec<u32>>);

impl Picks {
    fn rows(&self) -> MutexGuard<'_, Vec<u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl QueueScorer for Picks {
    fn extras(&self) -> &[Extra] {
        &[]
    }

    fn score(&self, queue: QueueCopy) -> Result<Vec<f64>> {
        let picks = self.rows();
        let place = |row: u32| {
            picks
                .iter()
                .position(|&picked| picked == row)
                .unwrap_or(picks.len()) as f64
        };
        Ok(queue.requests.iter().map(|job| place(job.row)).collect())
    }
}

#[derive(Clone)]
pub struct Episode {
    setup: Arc<Setup>,
    window: Window,
    policy: Policy,
    picks: Arc<Picks>,
    /// The rows of the jobs that have been picked in this round, in order.
    picked: Vec<u32>,
    sim: Sim<AnyScheduler>,
    recorder: Recorder,
    reader: InputReader,
    /// The waiting jobs that have not been picked, oldest first. It is empty once the episode is
    /// over.
    open: Vec<Job>,
    /// The tokens that are still free after the picks of this round.
    pub free: u32,
    /// The minutes of waiting since the last pick, summed over all jobs.
    waited: f64,
}

impl Episode {
    /// Starts an episode on an empty cluster. `policy` supplies everything but the order, and
    /// `jobs` is a range of positions within the setup's window.
    pub fn new(setup: Arc<Setup>, policy: &Policy, jobs: Range<usize>) -> Result<Self> {
        let all = &setup.window.counted;
        if jobs.is_empty() || jobs.end > all.len() {
            let (from, until, count) = (jobs.start, jobs.end, all.len());
            return Err(Error::Usage(format!(
                "an episode cannot take the jobs from {from} to {until}: there are {count}"
            )));
        }
        let counted = all.start + jobs.start..all.start + jobs.end;
        let (window, picks) = (Window::on_empty_cluster(counted), Arc::<Picks>::default());
        let policy = Policy {
            name: "agent".into(),
            order: OrderKind::Outside(picks.clone()),
            ..policy.clone()
        };
        let replay = Replay::new(setup.trace.workload(&window), &policy, setup.rules);
        let (sim, recorder, reader) = (
            replay.start(&mut ())?,
            replay.recorder(),
            InputReader::new(&[], &[])?,
        );
        let mut episode = Self {
            setup,
            window,
            policy,
            picks,
            picked: Vec::new(),
            sim,
            recorder,
            reader,
            open: Vec::new(),
            free: 0,
            waited: 0.0,
        };
        // The agent always gets the first round, so that every episode has at least one step.
        episode.run_to_round(0, |_| true).map(|()| episode)
    }

    pub fn workload(&self) -> Workload<'_> {
        self.setup.trace.workload(&self.window)
    }

    pub fn waiting(&self) -> usize {
        self.open.len()
    }

    /// Returns up to `most` of the jobs that can be picked, oldest first.
    pub fn oldest(&mut self, most: usize) -> QueueCopy {
        QueueCopy::of(
            &Vec::from_iter(self.open.iter().take(most)),
            &mut self.reader,
            self.sim.state(),
        )
    }

    /// Gives the next rank to the job at position `place` among those not picked yet. Returns how
    /// many minutes the time until the next pick adds to the mean delay.
    pub fn pick(&mut self, place: usize) -> Result<f64> {
        if place >= self.open.len() {
            return Err(Error::Usage(
                "no job waits there, or the episode is over and needs a reset".into(),
            ));
        }
        let job = self.open.remove(place);
        self.picked.push(job.request.row);
        let left = self.free.checked_sub(job.tokens());
        self.free = left.unwrap_or(self.free);
        if left.is_none() || !self.has_choice() {
            let waiting = self.hold_round()?;
            self.run_to_round(waiting, Self::has_choice)?;
        }
        Ok(std::mem::take(&mut self.waited) / self.window.counted.len() as f64)
    }

    fn has_choice(&self) -> bool {
        let has_yields = self.setup.rules.yields_of(&self.policy) > 0;
        let could_start =
            |job: &Job| job.tokens() <= self.free || (has_yields && job.request.may_yield_others);
        self.open.len() > 1 && self.open.iter().any(could_start)
    }

    /// Lets the scheduler decide the round with the picks so far, and returns how many jobs still
    /// wait.
    fn hold_round(&mut self) -> Result<usize> {
        *self.picks.rows() = std::mem::take(&mut self.picked);
        let workload = self.setup.trace.workload(&self.window);
        let replay = Replay::new(workload, &self.policy, self.setup.rules);
        self.sim
            .decide(&mut replay.job_source(), &mut self.recorder)?;
        Ok(self
            .sim
            .state()
            .jobs()
            .filter(|(_, job)| job.started.is_none())
            .count())
    }

    /// Advances to the next round that has waiting jobs and satisfies `is_wanted`, or to the end of
    /// the replay.
    fn run_to_round(&mut self, mut waiting: usize, is_wanted: fn(&Self) -> bool) -> Result<()> {
        loop {
            let before = self.sim.state().now();
            self.open.clear();
            let workload = self.setup.trace.workload(&self.window);
            let replay = Replay::new(workload, &self.policy, self.setup.rules);
            if !self
                .sim
                .advance(&mut replay.job_source(), &mut self.recorder)?
            {
                return Ok(());
            }
            let (state, now) = (self.sim.state(), self.sim.state().now());
            self.waited += minutes(waiting as Millis * (now - before));
            if round_from(now, state.cluster.origin, self.setup.rules.round) == now {
                self.open.extend(
                    state
                        .jobs()
                        .map(|(_, job)| job)
                        .filter(|job| job.started.is_none())
                        .cloned(),
                );
                self.open.sort_unstable_by_key(|job| job.id);
                self.free = state.cluster.free();
                if !self.open.is_empty() && is_wanted(self) {
                    return Ok(());
                }
            }
            waiting = self.hold_round()?;
        }
    }

    /// The result of the episode, or `None` until it is over.
    pub fn run(&self) -> Option<Run> {
        let replay = Replay::new(self.workload(), &self.policy, self.setup.rules);
        self.open
            .is_empty()
            .then(|| Run::with_schedule(&replay, self.recorder.clone().finish()))
    }
}
