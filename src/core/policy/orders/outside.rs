//! Adapts an order that is implemented outside Ares, such as a Python function. The external scorer
//! receives a copy of the whole queue, at most once in each round.

use std::fmt::Debug;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::core::engine::{Cluster, Handle, Job, JobId, State};
use crate::core::error::{Error, Result};
use crate::core::features::{Extra, InputReader};
use crate::core::model::{Load, Overdue};
use crate::core::policy::ranker::{Event, Ranker, score_each};
use crate::core::workload::{Catalog, Request};

/// The waiting jobs at one moment, oldest first. This is a copy, so the scorer may keep it.
#[derive(Clone)]
pub struct QueueCopy {
    pub requests: Vec<Request>,
    /// The inputs of all jobs, one row after another.
    pub inputs: Vec<f64>,
    #[cfg_attr(
        not(feature = "python"),
        allow(dead_code, reason = "only Python's orders read it")
    )]
    pub cluster: Cluster,
    /// The peak backlog is 0 unless the policy's guard follows it.
    pub load: Load,
}

impl QueueCopy {
    pub fn of(jobs: &[&Job], reader: &mut InputReader, state: &State) -> Self {
        let mut inputs = Vec::new();
        jobs.iter().for_each(|job| {
            inputs.extend_from_slice(reader.read(job, &state.cluster, state.now()))
        });
        Self {
            requests: jobs.iter().map(|job| job.request).collect(),
            inputs,
            cluster: state.cluster.clone(),
            load: Load {
                capacity: state.cluster.capacity(),
                ..Load::UNKNOWN
            },
        }
    }
}

pub trait QueueScorer: Debug + Send + Sync {
    /// The user-defined columns, which follow the other inputs in each job's row.
    fn extras(&self) -> &[Extra];

    /// Whether the scorer keeps no state between calls, and its scores are comparable between
    /// rounds. If so, it is only called in rounds that need a score.
    fn is_steady(&self) -> bool {
        false
    }

    /// Returns one score for each job.
    fn score(&self, queue: QueueCopy) -> Result<Vec<f64>>;
}

#[derive(Clone)]
pub struct Outside {
    scorer: Arc<dyn QueueScorer>,
    reader: InputReader,
    /// This round's queue, until it has been scored.
    unscored: Option<(Vec<JobId>, QueueCopy)>,
    scores: FxHashMap<JobId, f64>,
    /// The scorer's failure. It is kept here so that `score` or `observe` can report it.
    fault: Option<String>,
}

impl Outside {
    pub fn new(scorer: &Arc<dyn QueueScorer>, catalog: &Catalog) -> Result<Self> {
        let reader = InputReader::new(scorer.extras(), &catalog.extras)?;
        Ok(Self {
            scorer: scorer.clone(),
            reader,
            unscored: None,
            scores: FxHashMap::default(),
            fault: None,
        })
    }

    fn score_queue(&mut self) {
        let Some((jobs, queue)) = self.unscored.take() else {
            return;
        };
        self.scores.clear();
        match self.scorer.score(queue) {
            Ok(scores) => self.scores.extend(jobs.into_iter().zip(scores)),
            Err(fault) => self.fault = Some(fault.to_string()),
        }
    }

    fn outcome(&self) -> Result<()> {
        self.fault
            .clone()
            .map_or(Ok(()), |fault| Err(Error::Unsuitable(fault)))
    }
}

impl Ranker for Outside {
    fn begin_round(&mut self, queue: &mut dyn Iterator<Item = &Job>, state: &State) {
        if self.fault.is_some() {
            return;
        }
        let mut jobs: Vec<&Job> = queue.collect();
        jobs.sort_unstable_by_key(|job| job.id);
        let ids = jobs.iter().map(|job| job.id).collect();
        self.unscored = Some((ids, QueueCopy::of(&jobs, &mut self.reader, state)));
        if !self.scorer.is_steady() {
            self.score_queue();
        }
    }

    fn follow_guard(&mut self, _: Overdue, load: Load) {
        if let Some((_, queue)) = &mut self.unscored {
            queue.load = load;
        }
    }

    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        if !jobs.is_empty() {
            self.score_queue();
        }
        self.outcome()?;
        score_each(jobs, state, scores, |job| {
            self.scores.get(&job.id).copied().unwrap_or(f64::NAN)
        })
    }

    fn observe(&mut self, _: Event, _: &Job, _: &State) -> Result<()> {
        self.outcome()
    }
}
