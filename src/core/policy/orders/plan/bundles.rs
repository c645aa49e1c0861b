//! The waiting jobs, with those that no plan could tell apart taken together.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use slab::Slab;

use crate::core::engine::{Job, JobId, State};
use crate::core::estimate::{Kind, Outlook, RunTimes, Traits};
use crate::core::saved;
use crate::core::workload::Request;
use crate::core::workload::time::{MINUTE, Millis};

/// A job of this length has half of the extra weight that the shortest have.
const SHORT: f64 = (10 * MINUTE) as f64;

/// A job that has run is in a bundle of its own.
type Key = (Kind, Option<JobId>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bundle {
    key: Key,
    /// Tells it from an earlier bundle of the same number.
    pub first_ever: JobId,
    /// Of that job.
    pub request: Request,
    progress: Millis,
    /// Each with the time since which it waits, the oldest first.
    pub jobs: VecDeque<(JobId, Millis)>,
    pub outlook: Outlook,
    /// The predictor's version when it gave that outlook. `None` if the run time is known.
    version: Option<u32>,
    /// The run time that a plan gives each job.
    pub duration: f64,
    /// From 0 for a job that is sure to be long, to 1 for one that ends at once.
    pub shortness: f64,
    /// In the latest plan: the last job that starts now, and the score of the others.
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
    /// Bundles whose last job has left, until [`Self::free_numbers`].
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

    /// Tokens times the planned run time, over all its jobs.
    pub fn work(&self) -> f64 {
        self.duration * f64::from(self.request.tokens) * self.jobs.len() as f64
    }

    pub fn start_now(&mut self, jobs: i64) {
        self.last_to_start = (jobs as usize).checked_sub(1).map(|last| self.jobs[last].0);
    }

    /// Takes in what has been learned from its owner's jobs.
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
        self.all.iter().map(|(_, own)| own.work()).sum()
    }

    pub fn longest_wait(&self, now: Millis) -> Millis {
        self.all
            .iter()
            .filter_map(|(_, own)| own.jobs.front())
            .map(|&(_, since)| now - since)
            .max()
            .unwrap_or(0)
    }

    /// Numbers break ties, so they must not follow the order of a round's starts, which is any if
    /// all jobs fit.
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

    /// For a job that was yielded, `progress` is how much of its run it keeps.
    pub fn insert(
        &mut self,
        job: &Job,
        progress: Option<Millis>,
        run_times: &mut RunTimes,
        state: &State,
    ) -> &Bundle {
        // A round's yields and starts may be told in any order, which must not change the numbers.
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

    /// Returns what was expected of the job.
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
