//! A model as Slurm's bounded site factor. A replay and `ares advise` both get their factors here.

use std::sync::Arc;

use super::RangeLog;
use crate::error::Result;
use crate::features::InputReader;
use crate::model::{Model, Scorer, SiteMap};
use crate::state::{Cluster, Waiting};
use crate::stats::extent;
use crate::workload::Catalog;
use crate::workload::time::{MINUTE, Millis};

#[derive(Debug, Clone)]
pub struct SiteTerm {
    pub model: Arc<Model>,
    /// Factors run from 0 to this.
    pub range: u32,
    /// How often the factors are written; 0 for every round.
    pub refresh: Millis,
}

impl SiteTerm {
    pub const DEFAULT_REFRESH: Millis = 5 * MINUTE;
}

#[derive(Debug, Clone, Copy)]
pub struct Rating {
    pub job: u32,
    pub score: f64,
    pub is_overdue: bool,
    pub factor: u32,
}

pub struct SiteFactors<'m> {
    term: &'m SiteTerm,
    reader: InputReader,
    log: RangeLog,
    ratings: Vec<Rating>,
}

impl<'m> SiteFactors<'m> {
    pub fn new(term: &'m SiteTerm, catalog: &Catalog, log: &RangeLog) -> Result<Self> {
        Ok(Self {
            term,
            reader: InputReader::new(term.model.extras(), &catalog.extras)?,
            log: log.clone(),
            ratings: Vec::new(),
        })
    }

    /// Rates jobs by their waits at time `at`. A model with no mapping of its own spreads the
    /// queue's scores over the range. A job that is past the model's guard gets all of it.
    pub fn rate<'j, 't: 'j>(
        &mut self,
        jobs: impl Iterator<Item = &'j Waiting<'t>>,
        cluster: &Cluster,
        at: Millis,
    ) -> &[Rating] {
        let steering = &self.term.model.steering;
        let guard = steering.guard.map(|guard| guard.wait_and_discount(0.0, cluster.capacity()));
        self.ratings.clear();
        for job in jobs {
            let inputs = self.reader.read_at(job, cluster, at);
            if let Scorer::Trees(trees) = &self.term.model.scorer {
                self.log.borrow_mut().add(&trees.schema, inputs);
            }
            let is_overdue = guard
                .is_some_and(|(wait, per_token)| at - job.waiting_since > wait - per_token * Millis::from(job.tokens));
            self.ratings.push(Rating { job: job.index, score: self.term.model.score(inputs), is_overdue, factor: 0 });
        }
        let of_queue = || {
            extent(self.ratings.iter().map(|rating| rating.score).filter(|score| score.is_finite())).unwrap_or_default()
        };
        let scores = steering.site.as_ref().map_or_else(of_queue, |map| map.scores);
        for rating in &mut self.ratings {
            rating.factor = if rating.is_overdue {
                self.term.range
            } else {
                SiteMap::factor(rating.score, scores, self.term.range)
            };
        }
        &self.ratings
    }
}
