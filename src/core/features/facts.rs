//! This module computes the inputs of a waiting job. Replays, services and live clusters all use
//! it.

use std::sync::Arc;

use super::inputs::{Extra, Input};
use crate::core::engine::{Cluster, Job};
use crate::core::error::{Error, Result, quoted};
use crate::core::stats::Interval;
use crate::core::workload::time::{Millis, seconds};
use crate::core::workload::{ExtraColumn, Request};

/// What a model may know about a job at one moment. Times are in seconds.
#[derive(Debug, Clone, Copy)]
struct Facts<'r> {
    /// The request provides the importance and the flags.
    request: &'r Request,
    tokens: u32,
    quota: f64,
    is_full: bool,
    waited: f64,
    estimate: f64,
    remaining: f64,
    /// The limit, or else the declared estimate.
    limit: f64,
    /// The submission time, counted from the first submission.
    submit: f64,
}

impl<'r> Facts<'r> {
    /// Collects a job's facts, with its wait measured at `time`.
    #[inline]
    fn of_job(job: &'r Job, cluster: &Cluster, time: Millis) -> Self {
        let request = &job.request;
        Self {
            request,
            tokens: request.tokens,
            quota: cluster.catalog.quota(request.au).into(),
            is_full: cluster.is_full(request.au),
            waited: seconds((time - job.waiting_since).max(0)),
            estimate: seconds(job.estimate()),
            remaining: seconds(job.remaining()),
            limit: seconds(request.limit_or_estimate()),
            submit: seconds(request.submit - cluster.clock_zero),
        }
    }

    /// Returns the facts in the order of [`Input`].
    #[inline]
    fn inputs(&self) -> [f64; Input::COUNT] {
        [
            self.request.x.number(),
            self.request.y.number(),
            self.request.may_yield_others.into(),
            self.request.may_be_yielded.into(),
            self.tokens.into(),
            self.quota,
            self.waited,
            self.remaining,
            self.is_full.into(),
            self.request.sla.into(),
            self.estimate,
            self.limit,
            self.submit,
        ]
    }
}

/// The range of sizes and times in a group of waiting jobs. In every other respect, all the jobs
/// are identical to `like`.
pub struct Extent<'j> {
    pub like: &'j Job,
    pub tokens: Interval<u32>,
    pub submit: Interval<Millis>,
    pub waiting_since: Interval<Millis>,
    pub progress: Interval<Millis>,
    pub estimate: Interval<Millis>,
    pub limit: Interval<Millis>,
}

impl Extent<'_> {
    pub fn remaining(&self) -> Interval<Millis> {
        Interval {
            least: (self.estimate.least - self.progress.most).max(0),
            most: (self.estimate.most - self.progress.least).max(0),
        }
    }

    /// Returns the smallest and the largest value of each input at the current time.
    pub fn inputs(&self, cluster: &Cluster) -> Interval<[f64; Input::COUNT]> {
        let (like, remaining) = (
            Facts::of_job(self.like, cluster, cluster.now),
            self.remaining(),
        );
        let waited = Interval {
            least: cluster.now - self.waiting_since.most,
            most: cluster.now - self.waiting_since.least,
        };
        let end = |tokens: u32, of: fn(Interval<Millis>) -> Millis| Facts {
            tokens,
            waited: seconds(of(waited)),
            estimate: seconds(of(self.estimate)),
            remaining: seconds(of(remaining)),
            limit: seconds(of(self.limit)),
            submit: seconds(of(self.submit) - cluster.clock_zero),
            ..like
        };
        Interval {
            least: end(self.tokens.least, |range| range.least).inputs(),
            most: end(self.tokens.most, |range| range.most).inputs(),
        }
    }
}

/// Computes the inputs of waiting jobs, reusing one buffer.
#[derive(Clone)]
pub struct InputReader {
    /// For each extra column, its position in the catalog and its input for each distinct cell.
    extras: Arc<[(usize, Vec<f64>)]>,
    inputs: Vec<f64>,
}

impl InputReader {
    pub fn new(extras: &[Extra], columns: &[ExtraColumn]) -> Result<Self> {
        let find = |extra: &Extra| {
            let at = columns
                .iter()
                .position(|column| column.name == extra.column);
            let missing = || {
                Error::Unsuitable(format!(
                    "the model needs the column {}, which these jobs do not have",
                    quoted(&extra.column)
                ))
            };
            at.map(|at| (at, extra.values(&columns[at])))
                .ok_or_else(missing)
        };
        Ok(Self {
            extras: extras.iter().map(find).collect::<Result<_>>()?,
            inputs: vec![0.0; Input::COUNT + extras.len()],
        })
    }

    /// Returns the job's row of inputs, with its wait measured at `time`.
    #[inline]
    pub fn read(&mut self, job: &Job, cluster: &Cluster, time: Millis) -> &mut [f64] {
        let (builtin, extra_inputs) = self.inputs.split_at_mut(Input::COUNT);
        builtin.copy_from_slice(&Facts::of_job(job, cluster, time).inputs());
        let (catalog, row) = (&cluster.catalog, job.request.row);
        for (input, (column, values)) in extra_inputs.iter_mut().zip(self.extras.iter()) {
            *input = match catalog.live_extras.get(&row) {
                Some(given) => given[*column].unwrap_or(f64::NAN),
                None => values[catalog.extras[*column].cells[row as usize] as usize],
            };
        }
        &mut self.inputs
    }
}
