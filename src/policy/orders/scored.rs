//! A model or a rule as the order.

use super::RangeLog;
use crate::error::Result;
use crate::features::{Input, InputReader, Origin};
use crate::model::{Model, Scorer};
use crate::policy::{Lane, Order};
use crate::state::{Cluster, Waiting};
use crate::workload::Catalog;
use crate::workload::time::seconds;

pub struct Scored<'m> {
    model: &'m Model,
    reader: InputReader,
    log: RangeLog,
    reads_wait: bool,
    reads_full: bool,
    /// The wait in seconds past which trees have no more splits, so that the score stops changing.
    settled_after: f64,
}

impl<'m> Scored<'m> {
    pub fn new(model: &'m Model, catalog: &Catalog, log: &RangeLog) -> Result<Self> {
        let longest_in_training = match &model.scorer {
            Scorer::Trees(trees)
                if trees
                    .schema
                    .features
                    .iter()
                    .all(|feature| feature.divisor.is_none() || !feature.reads(Input::Waiting)) =>
            {
                trees
                    .schema
                    .features
                    .iter()
                    .find(|feature| feature.reads(Input::Waiting))
                    .and_then(|feature| feature.range)
            }
            _ => None,
        };
        Ok(Self {
            model,
            reader: InputReader::new(model.extras(), &catalog.extras)?,
            log: log.clone(),
            reads_wait: model.reads(Input::Waiting),
            reads_full: model.reads(Input::Full),
            settled_after: longest_in_training
                .map_or(f64::INFINITY, |(_, longest)| longest * Origin::Builtin(Input::Waiting).scale()),
        })
    }
}

impl Order for Scored<'_> {
    #[inline]
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64 {
        let waited = seconds(job.waited_ms(cluster));
        if let Scorer::Linear(score) = &self.model.scorer {
            let (start, slope) = job.remembered(0, || score.line(self.reader.read(job, cluster)));
            return start + slope * waited;
        }
        if let Scorer::Trees(trees) = &self.model.scorer {
            self.log.borrow_mut().add(&trees.schema, self.reader.read(job, cluster));
        }
        let wait_key =
            if self.reads_wait && waited <= self.settled_after { job.waited_ms(cluster) as u64 + 1 } else { 0 };
        let key = wait_key << 1 | u64::from(self.reads_full && cluster.is_full(job.request.au));
        job.remembered(key, || (self.model.score(self.reader.read(job, cluster)), 0.0)).0
    }

    fn lane(&mut self, job: &Waiting, cluster: &Cluster) -> Option<Lane> {
        (!self.reads_wait && !self.reads_full).then(|| Lane::new(0, self.score(job, cluster)))
    }
}
