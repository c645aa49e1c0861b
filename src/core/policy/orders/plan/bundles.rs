//! The planner's view of the waiting jobs. Jobs that a plan could not tell apart form one *bundle*,
//! so that the cost of planning depends on the number of bundles and not on the number of jobs.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::running::safe_duration;
use crate::core::engine::{Job, JobId, State};
use crate::core::estimate::{Kind, Outlook, RunTimes, Traits};
use crate::core::saved;
use crate::core::workload::Request;
use crate::core::workload::time::{MINUTE, Millis};

/// A job of this length gets half of the extra weight that the shortest jobs get.
const SHORT: f64 = (10 * MINUTE) as f64;

/// Jobs are bundled by kind. A job that has already run also has its id in the key, so that it is
/// alone in its bundle.
type Key = (Kind, Option<JobId>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bundle {
    key: Key,
    /// The bundle's first job. It distinguishes this bundle from an earlier one with the same
    /// number.
    pub first_ever: JobId,
    /// The request of the job `first_ever`.
    pub request: Request,
    progress: Millis,
    /// The jobs, oldest first, each with the time since which it has been waiting.
    pub jobs: VecDeque<(JobId, Millis)>,
    pub outlook: Outlook,
    /// The predictor's version when it made `outlook`, or `None` if the run time is known.
    version: Option<u32>,
    /// The run time that a plan assumes for each job.
    pub duration: f64,
    /// How short the jobs are expected to be, from 0 for a very long job to 1 for a job that ends
    /// at once.
    pub shortness: f64,
    /// The last job that the latest plan starts now. The jobs after it have the score `score`.
    pub last_to_start: Option<JobId>,
    pub score: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bundles {
    #[serde(with = "saved::slab")]
    pub all: Slab<Bundle>,
    #[serde(with = "saved::pairs")]
    by_key: FxHashMap<Key, usize>,
    by_job: FxHashMap<JobId, usize>,
    pub tokens: u64,
    /// Whether the declared estimates are known to be the true run times.
    pub is_oracle: bool,
    /// The bundles whose last job has left. Their numbers stay taken until [`Self::free_numbers`].
    emptied: Vec<usize>,
}

impl Bundle {
    fn expect(&mut self, outlook: Outlook) {
        self.outlook = outlook;
        self.duration = match self.progress {
            0 => outlook.mean_of(|run| run),
            run => outlook.left_after(run, self.request.limit),
        };
        self.shortness = outlook.mean_of(|run| SHORT / (SHORT + run));
    }

    /// Tokens times planned run time, summed over the bundle's jobs.
    pub fn work(&self) -> f64 {
        self.duration * f64::from(self.request.tokens) * self.jobs.len() as f64
    }

    /// How long the reservation assumes that each job could run.
    pub fn safe_duration(&self) -> f64 {
        safe_duration(
            &self.request,
            self.request.declared_estimate(),
            &self.outlook,
        ) as f64
    }

    pub fn start_now(&mut self, jobs: i64) {
        self.last_to_start = (jobs as usize).checked_sub(1).map(|last| self.jobs[last].0);
    }

    /// Updates the outlook if the predictor has learned more from the owner's jobs.
    pub fn keep_up_with(&mut self, run_times: &RunTimes) {
        let (kind, _) = self.key;
        if let Some(version) = self
            .version
            .as_mut()
            .filter(|version| **version != run_times.version(kind))
        {
            *version = run_times.version(kind);
            self.expect(run_times.outlook(kind));
        }
    }
}

impl Bundles {
    pub fn jobs(&self) -> usize {
        self.by_job.len()
    }

    pub fn work(&self) -> f64 {
        self.all.iter().map(|(_, bundle)| bundle.work()).sum()
    }

    pub fn longest_wait(&self, now: Millis) -> Millis {
        self.all
            .iter()
            .filter_map(|(_, bundle)| bundle.jobs.front())
            .map(|&(_, since)| now - since)
            .max()
            .unwrap_or(0)
    }

    /// Frees the numbers of the emptied bundles, in sorted order. Numbers break ties, so they must
    /// not depend on the order of a round's starts, which is arbitrary if all jobs fit.
    pub fn free_numbers(&mut self) {
        self.emptied.sort_unstable();
        self.emptied
            .drain(..)
            .for_each(|number| drop(self.all.remove(number)));
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.all.iter().map(|(_, bundle)| bundle.key.0)
    }

    pub fn number_of(&self, job: JobId) -> Option<usize> {
        self.by_job.get(&job).copied()
    }

    /// Adds a job to its bundle. For a job that has yielded, `progress` is how much of its run it
    /// keeps.
    pub fn insert(
        &mut self,
        job: &Job,
        progress: Option<Millis>,
        run_times: &mut RunTimes,
        state: &State,
    ) -> &Bundle {
        // A round's yields and starts may be reported in any order, and that order must not affect
        // the numbers. Numbers are therefore not freed on a yield.
        if progress.is_none() {
            self.free_numbers();
        }
        let kind = run_times.kind_of(
            Traits::of(&state.cluster.catalog, &job.request),
            &job.request,
        );
        let (key, progress) = ((kind, progress.map(|_| job.id)), progress.unwrap_or(0));
        let number = *self.by_key.entry(key).or_insert_with(|| {
            let (outlook, version) = if self.is_oracle {
                (Outlook::certain(job.declared), None)
            } else {
                (run_times.outlook(kind), Some(run_times.version(kind)))
            };
            let mut bundle = Bundle {
                key,
                first_ever: job.id,
                request: job.request,
                progress,
                jobs: VecDeque::new(),
                outlook,
                version,
                duration: 0.0,
                shortness: 0.0,
                last_to_start: None,
                score: 0.0,
            };
            bundle.expect(outlook);
            self.all.insert(bundle)
        });
        self.by_job.insert(job.id, number);
        self.tokens += u64::from(job.tokens());
        // In a service, a job that was too wide joins late, once the cluster has grown.
        let jobs = &mut self.all[number].jobs;
        let place = jobs.partition_point(|&(id, _)| id < job.id);
        jobs.insert(place, (job.id, job.request.submit + progress));
        &self.all[number]
    }

    /// Removes a job, and returns its kind and its predicted run time.
    pub fn remove(&mut self, job: &Job) -> Option<(Kind, Outlook)> {
        let number = self.by_job.remove(&job.id)?;
        self.tokens -= u64::from(job.tokens());
        let Bundle {
            key, jobs, outlook, ..
        } = &mut self.all[number];
        let expected = (key.0, *outlook);
        jobs.remove(jobs.partition_point(|&(id, _)| id < job.id));
        if jobs.is_empty() {
            self.by_key.remove(key);
            self.emptied.push(number);
        }
        Some(expected)
    }
}
