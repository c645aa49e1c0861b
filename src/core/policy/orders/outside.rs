//! An order that lives outside Ares, and scores the whole queue once in each round.

use std::fmt::Debug;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::core::engine::{Cluster, Handle, Job, JobId, State};
use crate::core::error::{Error, Result};
use crate::core::features::{Extra, InputReader};
use crate::core::model::{Load, Overdue};
use crate::core::policy::ranker::{Event, Ranker, score_each};
use crate::core::workload::{Catalog, Request};

/// The waiting jobs at one moment, the oldest first. It is a copy, so a caller may keep it.
#[derive(Clone)]
pub struct QueueCopy {
    pub requests: Vec<Request>,
    /// Each job's inputs in turn.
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
    /// The columns of the user's own that follow a job's other inputs.
    fn extras(&self) -> &[Extra];

    /// Whether it keeps nothing from call to call, and its scores compare from round to round. It
    /// is then only called in a round that needs a score.
    fn is_steady(&self) -> bool {
        false
    }

    /// One score for each job.
    fn score(&self, queue: QueueCopy) -> Result<Vec<f64>>;
}

#[derive(Clone)]
pub struct Outside {
    scorer: Arc<dyn QueueScorer>,
    reader: InputReader,
    /// This round's queue, until it has been scored.
    unscored: Option<(Vec<JobId>, QueueCopy)>,
    scores: FxHashMap<JobId, f64>,
    /// The scorer's failure, until a score is asked for or an event is told.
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
