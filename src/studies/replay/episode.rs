//! A replay in which an agent ranks the queue, one job at a time.
//!
//! It picks until a job does not fit, or no other could start. The jobs that it has not picked
//! follow by age, and the admission rule walks that ranking as it would any other.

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

/// Hands a round's picks to the scheduler. The copies of an episode share it, and it only holds
/// those of one while that one's round is decided.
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
    /// The jobs that wait and have not been picked, the oldest first. Empty once the episode is
    /// over.
    open: Vec<Job>,
    /// What the picks leave.
    pub free: u32,
    /// The waiting since the last pick, summed over the jobs.
    waited: f64,
}

impl Episode {
    /// `policy` gives all but the order. `jobs` count among those of the setup's window, and come
    /// to an empty cluster.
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
        // The first round is always put to the agent, so that an episode has a step.
        episode.run_to_round(0, |_| true).map(|()| episode)
    }

    pub fn workload(&self) -> Workload<'_> {
        self.setup.trace.workload(&self.window)
    }

    pub fn waiting(&self) -> usize {
        self.open.len()
    }

    /// At most so many of the jobs that can be picked.
    pub fn oldest(&mut self, most: usize) -> QueueCopy {
        QueueCopy::of(
            &Vec::from_iter(self.open.iter().take(most)),
            &mut self.reader,
            self.sim.state(),
        )
    }

    /// Ranks the job at this place among the open ones next. Returns the minutes that the time up
    /// to the next pick adds to the mean delay.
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

    /// Returns how many jobs still wait.
    fn hold_round(&mut self) -> Result<usize> {
        *self.picks.rows() = std::mem::take(&mut self.picked);
        self.sim.decide(
            &mut Replay::new(
                self.setup.trace.workload(&self.window),
                &self.policy,
                self.setup.rules,
            )
            .job_source(),
            &mut self.recorder,
        )?;
        Ok(self
            .sim
            .state()
            .jobs()
            .filter(|(_, job)| job.started.is_none())
            .count())
    }

    /// Goes on to the next round that `is_wanted`, or to the end.
    fn run_to_round(&mut self, mut waiting: usize, is_wanted: fn(&Self) -> bool) -> Result<()> {
        loop {
            let before = self.sim.state().now();
            self.open.clear();
            if !self.sim.advance(
                &mut Replay::new(
                    self.setup.trace.workload(&self.window),
                    &self.policy,
                    self.setup.rules,
                )
                .job_source(),
                &mut self.recorder,
            )? {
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

    /// `None` until the episode is over.
    pub fn run(&self) -> Option<Run> {
        let replay = Replay::new(self.workload(), &self.policy, self.setup.rules);
        self.open
            .is_empty()
            .then(|| Run::with_schedule(&replay, self.recorder.clone().finish()))
    }
}
