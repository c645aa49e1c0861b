//! Simulates the baseline policy on the jobs that have arrived so far, alongside the cluster that
//! `plan` schedules (the "real" cluster here). The planner derives its deadline from the longest
//! wait in this simulation.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::core::engine::{
    Alarm, Change, Cluster, Job, JobId, JobSource, SavedState, Sim, Sink, State,
};
use crate::core::error::Result;
use crate::core::policy::{AnyScheduler, Policy, Rules};
use crate::core::workload::time::{DAY, Millis};
use crate::core::workload::{Catalog, Request};

/// A past wait counts in full for `REMEMBERED`. It then fades with its age to the power `-FADING`,
/// to about three quarters after half a year.
const REMEMBERED: Millis = 10 * DAY;
const FADING: f64 = 0.1;
/// Bounds the cost of simulating with guessed run times. Each arrival or round since the last such
/// simulation allows this many more jobs in the next one.
const GUESSES_PER_EVENT: usize = 8;
/// Even while no plan is made, the baseline simulation catches up once in this many arrivals.
const ARRIVALS_BETWEEN_CATCH_UPS: usize = 1024;

#[derive(Clone)]
pub struct BaselineSimulation {
    /// The simulation, which stops just before the arrival of the first job whose run time is not
    /// known yet. It is `None` until a job has arrived.
    sim: Option<Sim<AnyScheduler>>,
    scheduler: AnyScheduler,
    jobs: Seen,
    longest: LongestWait,
    /// The longest wait up to the present, from a fork that guesses the unknown run times.
    guessed_longest: f64,
    events: usize,
}

#[derive(Serialize, Deserialize)]
pub struct SavedBaselineSimulation {
    engine: Option<(SavedState, Option<Alarm>)>,
    jobs: Seen,
    longest: LongestWait,
    guessed_longest: f64,
    events: usize,
}

/// The jobs that the baseline simulation still needs, in order of submission.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Seen {
    /// The number of the job at the front of `jobs`. Jobs are numbered in order of arrival.
    first: usize,
    jobs: VecDeque<SeenJob>,
    /// The number of the first job that has not left the real cluster.
    first_open: usize,
    /// The value of `first` when the longest wait was last computed.
    first_at_last_guess: usize,
    /// Each job's number in the baseline simulation. It can differ from the job's id, because the
    /// real cluster may have rejected some jobs.
    numbers: rustc_hash::FxHashMap<JobId, usize>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct SeenJob {
    request: Request,
    run_time: Millis,
    is_known: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct LongestWait {
    wait: f64,
    at: Millis,
}

impl JobSource for Seen {
    fn request(&mut self, id: JobId) -> Option<Request> {
        self.jobs
            .get(id.index().checked_sub(self.first)?)
            .map(|job| job.request)
    }

    fn run_time(&mut self, job: &Job) -> Millis {
        self.jobs[job.id.index() - self.first].run_time
    }
}

impl Seen {
    /// Runs the simulation as far as the run times are known, and forgets the jobs that it no
    /// longer needs.
    fn catch_up(
        &mut self,
        sim: &mut Sim<AnyScheduler>,
        longest: &mut LongestWait,
        now: Millis,
    ) -> Result<()> {
        let open = self.jobs.get(self.first_open - self.first);
        sim.run_until(
            open.map_or(now, |job| job.request.submit) - 1,
            self,
            longest,
        )?;
        let held = sim.state().jobs().map(|(_, job)| job.id);
        let oldest = held.fold(sim.state().next_id(), JobId::min).index();
        self.jobs
            .drain(..oldest - std::mem::replace(&mut self.first, oldest));
        Ok(())
    }
}

impl LongestWait {
    fn faded(self, now: Millis) -> f64 {
        self.wait
            / ((now - self.at) as f64 / REMEMBERED as f64)
                .max(1.0)
                .powf(FADING)
    }

    fn note(&mut self, job: &Job, now: Millis) {
        let wait = (now - job.waiting_since) as f64;
        if wait > self.faded(now) {
            *self = Self { wait, at: now };
        }
    }
}

impl Sink for LongestWait {
    fn changed(&mut self, change: Change, job: &Job, now: Millis) {
        if change == Change::Started {
            self.note(job, now);
        }
    }
}

fn empty_like(cluster: &Cluster) -> Cluster {
    let mut empty = Cluster::new(cluster.catalog.clone(), cluster.origin);
    (empty.now, empty.yield_cost) = (cluster.now, cluster.yield_cost);
    empty
}

impl BaselineSimulation {
    pub fn new(baseline: &Policy, catalog: &Arc<Catalog>, rules: Rules) -> Result<Self> {
        Ok(Self {
            sim: None,
            scheduler: AnyScheduler::new(
                baseline,
                rules,
                catalog,
                false,
                baseline.policy_parts(catalog, rules)?,
            ),
            jobs: Seen::default(),
            longest: LongestWait::default(),
            guessed_longest: 0.0,
            events: 0,
        })
    }

    /// Only a service saves the simulation. Its baseline is always `quota`, which learns nothing,
    /// so the scheduler is not saved.
    pub fn save(&self) -> SavedBaselineSimulation {
        SavedBaselineSimulation {
            engine: self
                .sim
                .as_ref()
                .map(|sim| (sim.state().save(), sim.alarm())),
            jobs: self.jobs.clone(),
            longest: self.longest,
            guessed_longest: self.guessed_longest,
            events: self.events,
        }
    }

    pub fn restore(&mut self, saved: SavedBaselineSimulation, cluster: &Cluster) -> Result<()> {
        let resumed = saved.engine.map(|(state, alarm)| {
            Sim::resume(
                State::restore(state, empty_like(cluster)),
                self.scheduler.clone(),
                alarm,
            )
        });
        self.sim = resumed.transpose()?;
        (self.jobs, self.longest) = (saved.jobs, saved.longest);
        (self.guessed_longest, self.events) = (saved.guessed_longest, saved.events);
        Ok(())
    }

    pub fn submitted(&mut self, job: &Job, guess: Millis, cluster: &Cluster) -> Result<()> {
        let sim = self.sim.get_or_insert_with(|| {
            Sim::new(
                State::new(empty_like(cluster), None),
                self.scheduler.clone(),
            )
        });
        // A service only learns of an AU from its first job.
        if sim.state().cluster.catalog.aus.len() < cluster.catalog.aus.len() {
            sim.cluster_mut()
                .edit_catalog(|catalog| catalog.aus.clone_from(&cluster.catalog.aus));
        }
        self.jobs
            .numbers
            .insert(job.id, self.jobs.first + self.jobs.jobs.len());
        // A job from before the replay has waited for reasons that the baseline simulation does not
        // know, so it is submitted now.
        let request = Request {
            submit: cluster.now,
            is_background: false,
            ..job.request
        };
        self.jobs.jobs.push_back(SeenJob {
            request,
            run_time: guess.max(1),
            is_known: false,
        });
        self.events += 1;
        if (self.jobs.first + self.jobs.jobs.len()).is_multiple_of(ARRIVALS_BETWEEN_CATCH_UPS) {
            self.jobs.catch_up(sim, &mut self.longest, cluster.now)?;
        }
        Ok(())
    }

    /// Records that the job has left the real cluster after running for `run_time`.
    pub fn left(&mut self, job: JobId, run_time: Millis) {
        let Seen {
            first,
            jobs,
            first_open,
            numbers,
            ..
        } = &mut self.jobs;
        if let Some(job) = numbers
            .remove(&job)
            .and_then(|number| jobs.get_mut(number - *first))
        {
            (job.run_time, job.is_known) = (run_time.max(1), true);
        }
        while jobs
            .get(*first_open - *first)
            .is_some_and(|job| job.is_known)
        {
            *first_open += 1;
        }
    }

    /// The longest recent wait under the baseline, in milliseconds.
    pub fn longest_wait(&mut self, now: Millis) -> Result<f64> {
        self.events += 1;
        let Self {
            sim: Some(sim),
            jobs,
            longest,
            ..
        } = self
        else {
            return Ok(0.0);
        };
        if self.events * GUESSES_PER_EVENT
            >= jobs.first + jobs.jobs.len() - jobs.first_at_last_guess
        {
            jobs.catch_up(sim, longest, now)?;
            jobs.first_at_last_guess = jobs.first;

            let (mut fork, mut guessed) = (sim.clone(), *longest);
            fork.run_until(now, jobs, &mut guessed)?;
            fork.state()
                .jobs()
                .filter(|(_, job)| job.started.is_none())
                .for_each(|(_, job)| guessed.note(job, now));
            (self.guessed_longest, self.events) = (guessed.faded(now), 0);
        }
        Ok(self.guessed_longest)
    }
}
