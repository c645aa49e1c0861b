//! The online estimator: how much of its declared estimate each class of job really takes.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::classes::{Classes, LEVELS, OWNER};
use crate::workload::time::{Millis, SECOND};
use crate::workload::{Request, Workload};

/// The least weight of the newest job in a class's mean. Narrow classes change quickly.
const RECENCY: [f32; LEVELS] = [0.02, 0.15, 0.3, 0.4];
/// How many finished jobs it takes for a class to count as much as the wider ones together.
const DOUBT: [f32; LEVELS] = [2.0, 3.0, 1.0, 0.5];
/// Counts stop here, so that the wider classes always keep some say.
const TRUST: f32 = 5.0;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Class {
    /// The recent mean of ln(run time / declared estimate).
    log_ratio: f32,
    finished: u32,
}

/// What a history has learned, in a form that a model file can carry to another trace.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory(Vec<(u64, f32, u32)>);

impl Memory {
    pub fn classes(&self) -> usize {
        self.0.len()
    }
}

pub struct History<'c> {
    classes: &'c Classes,
    learned: Vec<Class>,
    /// The widest class's word on each job when it was submitted. After that only its owner's jobs
    /// change its estimate, so that one finish does not touch the whole queue.
    priors: Vec<f32>,
}

impl<'c> History<'c> {
    pub fn new(classes: &'c Classes, memory: &Memory) -> Self {
        let known: FxHashMap<u64, Class> =
            memory.0.iter().map(|&(key, log_ratio, finished)| (key, Class { log_ratio, finished })).collect();
        let learned = classes.keys.iter().map(|key| known.get(key).copied().unwrap_or_default()).collect();
        Self { classes, learned, priors: vec![0.0; classes.of_job.len()] }
    }

    pub fn submitted(&mut self, job: usize) {
        let class = self.learned[self.classes.of_job[job][0] as usize];
        self.priors[job] = class.log_ratio * class.finished as f32 / (class.finished as f32 + DOUBT[0]);
    }

    pub fn finished(&mut self, job: usize, request: &Request, run_time: Millis) {
        let log_ratio = (run_time.max(SECOND) as f32 / request.declared_estimate() as f32).ln();
        for (&class, recency) in self.classes.of_job[job].iter().zip(RECENCY) {
            let class = &mut self.learned[class as usize];
            class.finished = class.finished.saturating_add(1).min(u32::MAX - 1);
            class.log_ratio += (log_ratio - class.log_ratio) * recency.max(1.0 / class.finished as f32);
        }
    }

    /// Learns from jobs that are over, in the order given.
    pub fn learn_from(&mut self, workload: &Workload, jobs: impl IntoIterator<Item = usize>) {
        jobs.into_iter().for_each(|job| self.finished(job, &workload.requests[job], workload.run_time(job)));
    }

    /// The estimate of a job that is submitted now.
    pub fn estimate_afresh(&mut self, job: usize, request: &Request) -> Millis {
        self.submitted(job);
        self.estimate(job, request)
    }

    /// Changes whenever the job's estimate may have.
    #[inline]
    pub fn version(&self, job: usize) -> u32 {
        self.learned[self.classes.of_job[job][OWNER] as usize].finished
    }

    /// The typical run time of jobs like this one, and never more than its limit.
    pub fn estimate(&self, job: usize, request: &Request) -> Millis {
        let mut log_ratio = self.priors[job];
        for (&class, doubt) in self.classes.of_job[job].iter().zip(DOUBT).skip(OWNER) {
            let class = self.learned[class as usize];
            let count = (class.finished as f32).min(TRUST);
            log_ratio += (class.log_ratio - log_ratio) * count / (count + doubt);
        }
        let estimate = request.declared_estimate() as f64 * f64::from(log_ratio.exp());
        (estimate as Millis).clamp(1, request.limit.min(crate::limits::TIME_SPAN))
    }

    pub fn memory(&self) -> Memory {
        let classes = self.classes.keys.iter().zip(&self.learned).filter(|(_, class)| class.finished > 0);
        Memory(classes.map(|(&key, class)| (key, class.log_ratio, class.finished)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Catalog;
    use crate::workload::time::{HOUR, MINUTE};

    #[test]
    fn a_series_is_learned_from_its_finished_jobs_and_can_be_carried() {
        let mut catalog = Catalog::default();
        let mut job = |name: &str| Request { name: catalog.names.intern(name), limit: 10 * HOUR, ..Request::default() };
        let jobs: Vec<Request> =
            (0..10).flat_map(|day| [job(&format!("quick-{day}")), job(&format!("slow-{day}"))]).collect();
        let classes = Classes::new(&catalog, &jobs);
        let mut history = History::new(&classes, &Memory::default());
        assert_eq!(history.estimate(0, &jobs[0]), 10 * HOUR);
        for (index, job) in jobs.iter().enumerate().take(18) {
            history.finished(index, job, if index % 2 == 0 { MINUTE } else { 5 * HOUR });
        }
        let carried = History::new(&classes, &history.memory());
        assert!((MINUTE..MINUTE * 11 / 10).contains(&carried.estimate(18, &jobs[18])));
        assert!((HOUR * 9 / 2..=5 * HOUR).contains(&carried.estimate(19, &jobs[19])));
    }
}
