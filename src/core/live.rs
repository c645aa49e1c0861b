//! A `LivePool` follows a pool that another program manages, on behalf of `studies::serve`. The
//! caller reports what happens to the jobs, and asks what the policy would do next. It uses the
//! same state and scheduler as a replay, but the reported events replace the job source.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::engine::{Cluster, Decision, Handle, JobId, SavedState, State};
use super::error::Result;
use super::estimate::History;
use super::model::Rating;
use super::policy::{AdvisoryRounds, Policy, Rules, SavedRounds};
use super::workload::time::Millis;
use super::workload::{Catalog, Request};

/// The caller must check each event first: the job must exist, and be waiting or running as the
/// event requires.
pub struct LivePool {
    policy: Policy,
    rules: Rules,
    state: State,
    rounds: AdvisoryRounds,
    handles: FxHashMap<JobId, Handle>,
    /// Waiting jobs that a replay would reject. They join the queue if the cluster grows enough.
    too_wide: BTreeSet<JobId>,
    /// The job ends and arrivals at the current instant. A replay processes the ends first,
    /// starting with the oldest job, and what a policy learns depends on that order. These events
    /// are therefore collected, and then applied together in the same order.
    ends: BTreeSet<JobId>,
    arrivals: Vec<Request>,
    /// The cached advice, and whether it was for a round. Any event clears it.
    advice: Option<(bool, Advice)>,
}

/// The jobs that the policy would pause and start now.
#[derive(Debug, Clone, Default)]
pub struct Advice {
    pub yields: Vec<JobId>,
    pub starts: Vec<JobId>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPool {
    state: SavedState,
    rounds: SavedRounds,
    too_wide: BTreeSet<JobId>,
}

fn empty_cluster(catalog: Arc<Catalog>, rules: Rules) -> Cluster {
    let mut cluster = Cluster::new(catalog, 0);
    cluster.yield_cost = rules.yield_cost;
    cluster
}

impl LivePool {
    /// Creates an empty pool. As in a replay, its clock counts from the first submission.
    pub fn new(policy: Policy, rules: Rules, catalog: Catalog) -> Result<Self> {
        let history = policy.history.as_deref().map(History::new);
        let state = State::new(empty_cluster(catalog.into(), rules), history);
        Ok(Self {
            rounds: AdvisoryRounds::new(&policy, rules, &state)?,
            policy,
            rules,
            state,
            handles: FxHashMap::default(),
            too_wide: BTreeSet::new(),
            ends: BTreeSet::new(),
            arrivals: Vec::new(),
            advice: None,
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.state.cluster.catalog
    }

    /// `edit` must not change the capacity. Use [`Self::resize`] for that.
    pub fn edit_catalog<T>(&mut self, edit: impl FnOnce(&mut Catalog) -> T) -> T {
        self.state.cluster.edit_catalog(edit)
    }

    /// The id that the next job will get.
    pub fn next_id(&self) -> JobId {
        JobId(self.state.next_id().0 + self.arrivals.len() as u32)
    }

    pub fn advance_to(&mut self, time: Millis) -> Result<()> {
        if time > self.state.now() {
            self.apply_events()?;
            (self.state.cluster.now, self.advice) = (time, None);
        }
        Ok(())
    }

    fn apply_events(&mut self) -> Result<()> {
        for job in std::mem::take(&mut self.ends) {
            let handle = self.handles[&job];
            self.state.finish(handle, true);
            self.rounds.finished(handle, &self.state)?;
            self.forget(job);
        }
        for request in std::mem::take(&mut self.arrivals) {
            let job = self.state.next_id();
            self.handles.insert(job, self.state.submit(request));
            self.offer(job)?;
        }
        Ok(())
    }

    /// Passes a waiting job to the scheduler, or sets the job aside if it is too wide.
    fn offer(&mut self, job: JobId) -> Result<()> {
        if !self.rounds.submitted(self.handles[&job], &self.state)? {
            self.too_wide.insert(job);
        }
        Ok(())
    }

    fn forget(&mut self, job: JobId) {
        self.handles
            .remove(&job)
            .into_iter()
            .for_each(|handle| self.state.forget(handle));
    }

    /// Prepares for an event that takes effect immediately, and returns the job's handle.
    fn before_event(&mut self, job: JobId) -> Result<Handle> {
        self.advice = None;
        self.apply_events().map(|()| self.handles[&job])
    }

    /// Submits a job at the current time. The job's id also serves as its row.
    pub fn submit(&mut self, request: Request) {
        self.advice = None;
        self.arrivals.push(Request {
            submit: self.state.now(),
            row: self.next_id().0,
            ..request
        });
    }

    pub fn finish(&mut self, job: JobId) {
        self.advice = None;
        self.ends.insert(job);
    }

    pub fn start(&mut self, job: JobId) -> Result<()> {
        let handle = self.before_event(job)?;
        if self.too_wide.remove(&job) {
            self.rounds.started_unasked(handle, &self.state)?;
        } else {
            self.rounds.started(handle, &self.state)?;
        }
        self.state.start(handle, self.state.now());
        Ok(())
    }

    pub fn pause(&mut self, job: JobId) -> Result<()> {
        let handle = self.before_event(job)?;
        self.rounds.yielded(handle, &self.state)?;
        self.state.pause(handle);
        if !self.rounds.take_back(handle, &self.state)? {
            self.too_wide.insert(job);
        }
        Ok(())
    }

    pub fn cancel(&mut self, job: JobId) -> Result<()> {
        let handle = self.before_event(job)?;
        if !self.too_wide.remove(&job) {
            self.rounds.cancelled(handle, &self.state)?;
        }
        if self.state.unestimated(handle).started.is_some() {
            self.state.finish(handle, false);
        }
        self.forget(job);
        Ok(())
    }

    /// Limits and scores can depend on the capacity, so the scheduler is built again.
    pub fn resize(&mut self, capacity: u32) -> Result<()> {
        if capacity == self.catalog().capacity {
            return Ok(());
        }
        self.apply_events()?;
        let (saved, set_aside) = (self.rounds.save()?, self.too_wide.clone());
        self.edit_catalog(|catalog| catalog.capacity = capacity);
        self.state.forget_notes();
        self.rebuild_rounds(&saved)?;
        for job in set_aside {
            self.too_wide.remove(&job);
            self.offer(job)?;
        }
        self.rounds.note_change();
        Ok(())
    }

    fn rebuild_rounds(&mut self, saved: &SavedRounds) -> Result<()> {
        let known: BTreeSet<&JobId> = self
            .handles
            .keys()
            .filter(|job| !self.too_wide.contains(job))
            .collect();
        let handles: Vec<Handle> = known.into_iter().map(|job| self.handles[job]).collect();
        (self.rounds, self.advice) = (
            AdvisoryRounds::new(&self.policy, self.rules, &self.state)?,
            None,
        );
        for handle in self.rounds.restore(saved, &handles, &self.state)? {
            self.too_wide.insert(self.state.unestimated(handle).id);
        }
        Ok(())
    }

    /// Returns what a round would do now or, if `is_round` is false, what a fill between rounds
    /// would do. Asking again gives the same answer.
    pub fn advise(&mut self, is_round: bool) -> Result<Advice> {
        if let Some((was_round, advice)) = &self.advice
            && *was_round == is_round
        {
            return Ok(advice.clone());
        }
        self.apply_events()?;
        let mut advice = Advice::default();
        for decision in self.rounds.advise(is_round, &self.state)? {
            match decision {
                Decision::Start(job) => advice.starts.push(self.state.unestimated(job).id),
                Decision::Yield { victim, .. } => {
                    advice.yields.push(self.state.unestimated(victim).id)
                }
                Decision::Requeue { .. } | Decision::Cancel(_) => {}
            }
        }
        self.advice = Some((is_round, advice.clone()));
        Ok(advice)
    }

    /// Lists the waiting jobs, most urgent first. Jobs that are too wide come last, with no rating.
    pub fn rank(&mut self) -> Result<Vec<(JobId, Option<Rating>)>> {
        self.apply_events()?;
        let queue = self.rounds.rank(&self.policy, &self.state)?;
        let rated = queue
            .into_iter()
            .map(|(job, rating)| (self.state.unestimated(job).id, Some(rating)));
        Ok(rated
            .chain(self.too_wide.iter().map(|&job| (job, None)))
            .collect())
    }

    /// Saving applies the events of the current instant, so call it only when the clock is about to
    /// advance.
    pub fn save(&mut self) -> Result<SavedPool> {
        self.apply_events()?;
        Ok(SavedPool {
            state: self.state.save(),
            rounds: self.rounds.save()?,
            too_wide: self.too_wide.clone(),
        })
    }

    /// Loads a saved pool into this newly created one. The catalog must already have been restored.
    pub fn restore(&mut self, saved: SavedPool) -> Result<()> {
        let cluster = empty_cluster(self.state.cluster.catalog.clone(), self.rules);
        self.state = State::restore(saved.state, cluster);
        self.handles = self
            .state
            .jobs()
            .map(|(handle, job)| (job.id, handle))
            .collect();
        self.too_wide = saved.too_wide;
        self.rebuild_rounds(&saved.rounds)
    }
}
