//! The part of a trace that one replay covers.

use super::time::Millis;
use super::{Catalog, Request};
use super::{RecordedEnd, RecordedJob, RecordedNodes};
use crate::core::stats::ratio;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// The jobs that one replay covers, as positions in the trace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Window {
    /// Where the warm-up jobs start; they end where `counted` starts.
    pub warm_from: usize,
    pub counted: Range<usize>,
    /// For a site: when the replay begins. Of the jobs before, only those still there take part.
    pub opens: Option<Millis>,
    /// When the policy takes over. Until then, jobs start as they did under the baseline, or on a
    /// site in the record.
    pub handover: Option<Millis>,
    /// How many later jobs still run, since they overtake those that wait.
    pub cooldown: usize,
}

impl Window {
    /// These jobs, with none before or after them.
    pub fn on_empty_cluster(counted: Range<usize>) -> Self {
        Self {
            warm_from: counted.start,
            counted,
            opens: None,
            handover: None,
            cooldown: 0,
        }
    }
}

/// What the engine replays.
#[derive(Debug, Clone, Copy)]
pub struct Workload<'t> {
    pub catalog: &'t Arc<Catalog>,
    pub requests: &'t [Request],
    pub runtimes: &'t [Millis],
    /// Empty, or one for each request.
    pub recorded_waits: &'t [Millis],
    pub recorded_ends: &'t FxHashMap<u32, RecordedEnd>,
    pub recorded_nodes: &'t RecordedNodes,
    /// Those of [`super::Trace::too_wide`] that were submitted among the counted jobs.
    pub too_wide: &'t [RecordedJob],
    /// How many jobs at the front count in no metric.
    pub warmup: usize,
    /// How many at the back do not either.
    pub cooldown: usize,
    /// As in [`Window::opens`].
    pub opens: Option<Millis>,
    /// As in [`Window::handover`].
    pub handover: Option<Millis>,
    /// Whether its times are the recorded ones, so that a site's outages and reservations line up
    /// with them.
    pub keeps_calendar: bool,
    /// Whether the engine gets each job with its true run time as its estimate.
    pub reveals_run_times: bool,
    /// The time from which orders count submissions, if that is not the first of these jobs.
    pub clock_zero: Option<Millis>,
    /// Set for a part of a larger replay, whose rounds it shares.
    pub shared_clock: Option<Millis>,
}

impl Workload<'_> {
    /// Time 0 of a replay: the first submission that counts.
    pub fn origin(&self) -> Millis {
        self.requests
            .get(self.warmup)
            .map_or(0, |first| first.submit)
    }

    /// The time from which rounds, and the periods of a scheduler, are counted.
    pub fn clock_origin(&self) -> Millis {
        self.shared_clock.unwrap_or_else(|| self.origin())
    }

    pub fn counted(&self) -> Range<usize> {
        self.warmup..self.requests.len() - self.cooldown
    }

    /// Whether the job counts in the figures.
    #[inline]
    pub fn is_measured(&self, job: usize) -> bool {
        self.counted().contains(&job) && !self.requests[job].is_background
    }

    pub fn measured(&self) -> impl Iterator<Item = usize> + Clone {
        self.counted()
            .filter(|&job| !self.requests[job].is_background)
    }

    /// How long a job runs. In the pool its limit kills it; on a site the record already shows when
    /// Slurm did.
    #[inline]
    pub fn run_time(&self, job: usize) -> Millis {
        if self.catalog.site.is_some() {
            self.runtimes[job]
        } else {
            self.runtimes[job].min(self.requests[job].limit)
        }
    }

    pub fn recorded_start(&self, job: usize) -> Option<Millis> {
        self.recorded_waits
            .get(job)
            .filter(|&&wait| wait >= 0)
            .map(|wait| self.requests[job].submit + wait)
    }

    /// The recorded start of the attempt that ran to the job's end, which is later than the first
    /// if it was requeued.
    pub fn last_recorded_start(&self, job: usize) -> Option<Millis> {
        let end = self.recorded_ends.get(&self.requests[job].row);
        let lost = end
            .filter(|end| end.first_attempt.is_some())
            .map_or(0, |end| end.paused);
        Some(self.recorded_start(job)? + lost)
    }

    /// When the job left the real cluster, if that is known.
    pub fn recorded_end(&self, job: usize) -> Option<Millis> {
        let request = &self.requests[job];
        let end = self
            .recorded_ends
            .get(&request.row)
            .copied()
            .unwrap_or_default();
        let left = end.patience.map(|patience| request.submit + patience);
        left.or_else(|| Some(self.recorded_start(job)? + self.runtimes[job] + end.paused))
    }

    /// How many jobs declare exactly their true run time, if nearly all do. Some published traces
    /// were filled in so.
    pub fn exact_estimates(&self) -> Option<usize> {
        let jobs = self.requests.iter().zip(self.runtimes);
        let exact = jobs
            .filter(|(job, runtime)| job.own_estimate() == Some(**runtime))
            .count();
        (self.requests.len() >= 10 && exact * 10 >= self.requests.len() * 9).then_some(exact)
    }

    pub fn token_time(&self, job: usize) -> f64 {
        f64::from(self.requests[job].tokens) * self.run_time(job) as f64
    }

    /// From the first counted submission to the last.
    pub fn span(&self) -> Millis {
        self.requests[self.counted()]
            .last()
            .map_or(0, |last| last.submit - self.origin())
    }

    /// Whether the counted submissions reach into this period, which includes both its ends.
    pub fn overlaps(&self, (from, until): (Millis, Millis)) -> bool {
        self.origin() <= until && from <= self.origin() + self.span()
    }

    /// The work submitted over what the cluster could do in the same time.
    pub fn offered_load(&self) -> Option<f64> {
        let work = self.counted().map(|job| self.token_time(job)).sum();
        ratio(work, f64::from(self.catalog.capacity) * self.span() as f64)
    }
}
