//! Turns a model's scores into Slurm's site factor, a bounded term of a job's priority. A replay
//! and `ares advise` both get their factors here, so that they agree.

use std::sync::Arc;

use crate::core::engine::{Job, JobId, State};
use crate::core::error::Result;
use crate::core::features::{InputReader, RangeCount};
use crate::core::model::{Model, Overdue, SiteMap, SlurmWeights};
use crate::core::policy::PeakBacklog;
use crate::core::policy::queue::work_of;
use crate::core::stats::extent;
use crate::core::workload::Catalog;
use crate::core::workload::time::Millis;

#[derive(Debug, Clone)]
pub struct SiteTerm {
    pub model: Arc<Model>,
    /// The largest factor. The smallest is 0.
    pub range: u32,
    /// How often the factors are written, or 0 for every round.
    pub refresh: Millis,
    /// The most jobs whose factors are written at a time, unless `refresh` is 0.
    pub most_updates: u32,
}

impl SiteTerm {
    /// The term with the settings under which the model was judged. A model that was not tuned as
    /// a site factor gets the defaults for a cluster with these `weights`.
    pub fn of(model: Arc<Model>, weights: &SlurmWeights) -> Self {
        let map = model.steering.site.as_ref();
        Self {
            range: map.map_or(weights.site_range(), |map| map.range),
            refresh: map.map_or(SiteMap::DEFAULT_REFRESH, SiteMap::refresh).0,
            most_updates: map.map_or(SiteMap::DEFAULT_UPDATES, SiteMap::most_updates),
            model,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Factor {
    pub job: JobId,
    pub score: f64,
    pub is_overdue: bool,
    pub factor: u32,
}

#[derive(Clone)]
pub struct SiteFactors {
    term: SiteTerm,
    reader: InputReader,
    outside_range: RangeCount,
    ratings: Vec<Factor>,
    /// The peak backlog that the model's guard follows. A caller that has seen earlier queues can
    /// set it.
    pub peak_backlog: PeakBacklog,
}

impl SiteFactors {
    pub fn new(term: &SiteTerm, catalog: &Catalog) -> Result<Self> {
        let reader = InputReader::new(term.model.extras(), &catalog.extras)?;
        Ok(Self {
            term: term.clone(),
            reader,
            outside_range: RangeCount::default(),
            ratings: Vec::new(),
            peak_backlog: PeakBacklog::default(),
        })
    }

    pub fn outside_range(&self) -> &RangeCount {
        &self.outside_range
    }

    /// Computes the factors of the jobs from their waits at time `at`. If the model has no stored
    /// mapping, the queue's scores are spread over the range. An overdue job gets the highest
    /// factor of its class.
    pub fn rate<'j>(
        &mut self,
        jobs: impl Iterator<Item = &'j Job>,
        state: &State,
        at: Millis,
    ) -> &[Factor] {
        let (model, steering) = (&self.term.model, &self.term.model.steering);
        let (jobs, capacity) = (Vec::from_iter(jobs), state.cluster.capacity());
        let work: f64 = jobs.iter().map(|job| work_of(job)).sum();
        self.peak_backlog.observe(work / f64::from(capacity), at);
        let mut overdue = steering.guard.map_or(Overdue::NOBODY, |guard| {
            Overdue::at(at, guard, self.peak_backlog.load(at, capacity))
        });
        self.ratings.clear();
        self.ratings.extend(jobs.iter().map(|job| Factor {
            job: job.id,
            score: model.score_counting(
                self.reader.read(job, &state.cluster, at),
                &mut self.outside_range,
            ),
            is_overdue: overdue.includes(job),
            factor: 0,
        }));
        let of_queue = || {
            let scores = self.ratings.iter().map(|rating| rating.score);
            extent(scores.filter(|score| score.is_finite())).unwrap_or_default()
        };
        let scores = steering
            .site
            .as_ref()
            .and_then(|map| map.scores)
            .unwrap_or_else(of_queue);
        // On a pool, the guard divides jobs into classes. A model that was tuned on a pool keeps
        // the order of those classes, and each class gets an equal part of the range.
        let is_important = |job: &Job| job.request.x.is_important();
        let classes = if steering.site.is_none() {
            overdue.includes_others = jobs.iter().any(|job| is_important(job))
                && jobs
                    .iter()
                    .any(|job| !is_important(job) && overdue.includes(job));
            overdue.classes()
        } else {
            1
        };
        let range = self.term.range;
        let top_of =
            |class: u8| (u64::from(range) * u64::from(classes - class) / u64::from(classes)) as u32;
        for (rating, job) in self.ratings.iter_mut().zip(jobs) {
            let class = overdue.class(&job.request).min(classes - 1);
            let highest = top_of(class);
            let lowest = if class + 1 == classes {
                0
            } else {
                highest.min(top_of(class + 1) + 1)
            };
            rating.factor = if rating.is_overdue {
                highest
            } else {
                lowest + SiteMap::factor(rating.score, scores, highest - lowest)
            };
        }
        &self.ratings
    }
}
