//! A `Window` selects the part of a trace that one replay covers, and a `Workload` is the view of
//! those jobs that the engine reads. Warm-up and cool-down jobs surround the measured jobs: they
//! run, but count in no metric.

use super::time::Millis;
use super::{Catalog, RecordedEnd, RecordedJob, RecordedNodes, Request, Texts};
use crate::core::stats::ratio;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// The jobs that one replay covers, as positions in the trace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Window {
    /// The position of the first warm-up job. The warm-up jobs end where `counted` starts.
    pub warm_from: usize,
    pub counted: Range<usize>,
    /// On a site, the time at which the replay begins. An earlier job takes part only if it is
    /// still waiting or running then.
    pub opens: Option<Millis>,
    /// The time at which the policy takes over. Until then, jobs start as they did under the
    /// baseline or, on a site, as they did in the record.
    pub handover: Option<Millis>,
    /// The number of later jobs that are also replayed, because they can overtake waiting jobs.
    pub cooldown: usize,
}

impl Window {
    /// Returns a window of exactly these jobs, with no warm-up and no cool-down.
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

/// The jobs that the engine replays, borrowed from a trace.
#[derive(Debug, Clone, Copy)]
pub struct Workload<'t> {
    pub catalog: &'t Arc<Catalog>,
    pub requests: &'t [Request],
    pub runtimes: &'t [Millis],
    /// This is either empty or has one entry for each request.
    pub recorded_waits: &'t [Millis],
    pub recorded_ends: &'t FxHashMap<u32, RecordedEnd>,
    pub recorded_nodes: &'t RecordedNodes,
    /// Job ids, by [`Request::row`].
    pub ids: &'t Texts,
    /// The jobs of [`super::Trace::too_wide`] that were submitted among the counted jobs.
    pub too_wide: &'t [RecordedJob],
    /// The number of jobs at the start that count in no metric.
    pub warmup: usize,
    /// The number of jobs at the end that count in no metric.
    pub cooldown: usize,
    /// As in [`Window::opens`].
    pub opens: Option<Millis>,
    /// As in [`Window::handover`].
    pub handover: Option<Millis>,
    /// Whether the jobs have their recorded times, so that they line up with a site's outages and
    /// reservations.
    pub keeps_calendar: bool,
    /// Whether each job's estimate is replaced by its true run time.
    pub reveals_run_times: bool,
    /// The time from which orders measure submission times, if it is not that of the first job
    /// here.
    pub clock_zero: Option<Millis>,
    /// If this is part of a larger replay, the time from which the rounds of both are counted.
    pub shared_clock: Option<Millis>,
}

impl Workload<'_> {
    /// Returns time 0 of the replay, which is the submission of the first counted job.
    pub fn origin(&self) -> Millis {
        self.requests
            .get(self.warmup)
            .map_or(0, |first| first.submit)
    }

    /// Returns the time from which rounds and a scheduler's periodic passes are counted.
    pub fn clock_origin(&self) -> Millis {
        self.shared_clock.unwrap_or_else(|| self.origin())
    }

    pub fn counted(&self) -> Range<usize> {
        self.warmup..self.requests.len() - self.cooldown
    }

    /// The time from which the policy decides, which is the handover, or else the start of the
    /// replay on a site.
    pub fn takeover(&self) -> Option<Millis> {
        self.handover.or(self.opens)
    }

    /// Whether the job counts in the metrics.
    #[inline]
    pub fn is_measured(&self, job: usize) -> bool {
        self.counted().contains(&job) && !self.requests[job].is_background
    }

    /// Whether a filter keeps the job out of the metrics, although it runs on the site. This is
    /// taken to be true of every background job except those that never ended in the record, so it
    /// also covers the copies of jobs that a `whatif` trial adds.
    pub fn is_filtered_out(&self, job: usize) -> bool {
        let request = &self.requests[job];
        let never_ended = || {
            let end = self.recorded_ends.get(&request.row);
            end.is_some_and(|end| end.left_after.is_some())
        };
        request.is_background && !never_ended()
    }

    pub fn measured(&self) -> impl Iterator<Item = usize> + Clone {
        self.counted()
            .filter(|&job| !self.requests[job].is_background)
    }

    /// Returns how long a job runs. In a plain pool, a job is killed at its limit. On a site, the
    /// recorded run time already shows when Slurm killed it.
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

    /// Returns the recorded start of the job's last attempt. This differs from the first start if
    /// the job was requeued.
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
        let left = end.left_after.map(|left_after| request.submit + left_after);
        left.or_else(|| Some(self.recorded_start(job)? + self.runtimes[job] + end.paused))
    }

    /// Counts the jobs whose estimate equals their true run time, but returns `None` unless nearly
    /// all do. Some published traces had their estimates filled in that way.
    pub fn exact_estimates(&self) -> Option<usize> {
        let jobs = self.requests.iter().zip(self.runtimes);
        let exact = jobs
            .filter(|(job, runtime)| job.stated_estimate() == Some(**runtime))
            .count();
        (self.requests.len() >= 10 && exact * 10 >= self.requests.len() * 9).then_some(exact)
    }

    pub fn token_time(&self, job: usize) -> f64 {
        f64::from(self.requests[job].tokens) * self.run_time(job) as f64
    }

    /// Returns the time from the first counted submission to the last.
    pub fn span(&self) -> Millis {
        self.requests[self.counted()]
            .last()
            .map_or(0, |last| last.submit - self.origin())
    }

    /// Whether the span of the counted submissions overlaps this period, including both its ends.
    pub fn overlaps(&self, (from, until): (Millis, Millis)) -> bool {
        self.origin() <= until && from <= self.origin() + self.span()
    }

    /// Returns the submitted work, divided by the work that the cluster could do in the same time.
    pub fn offered_load(&self) -> Option<f64> {
        let work = self.counted().map(|job| self.token_time(job)).sum();
        ratio(work, f64::from(self.catalog.capacity) * self.span() as f64)
    }
}
