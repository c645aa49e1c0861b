//! The online estimator: how much of its declared estimate each class of job really takes.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::classes::{LEVELS, OWNER, Traits};
use crate::core::limits;
use crate::core::stats::Interval;
use crate::core::workload::time::{Millis, SECOND};
use crate::core::workload::{Catalog, Request, Workload};

/// The least weight of the newest job in a class's mean. Narrow classes change quickly.
const RECENCY: [f32; LEVELS] = [0.02, 0.15, 0.3, 0.4];
/// How many finished jobs it takes for a class to count as much as the wider ones together.
const DOUBT: [f32; LEVELS] = [2.0, 3.0, 1.0, 0.5];
/// Counts stop here, so that the wider classes always keep some say.
const TRUST: f32 = 5.0;

#[derive(Debug, Clone, Copy)]
struct Class {
    key: u64,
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

/// A job's classes in one history.
#[derive(Debug, Clone, Copy, Default)]
pub struct Kin {
    classes: [u32; LEVELS],
    /// The widest class's word on the job when it was submitted. After that only its owner's jobs
    /// change its estimate, so that one finish does not touch the whole queue.
    pub prior: f32,
}

impl Kin {
    /// Jobs of one kind and limit have estimates that differ only through their priors.
    pub fn kind(self) -> u32 {
        self.classes[LEVELS - 1]
    }
}

#[derive(Debug, Clone, Default)]
pub struct History {
    learned: Vec<Class>,
    by_key: FxHashMap<u64, u32>,
    /// Most jobs are like an earlier one, which spares working out their keys.
    by_traits: FxHashMap<Traits, [u32; LEVELS]>,
}

impl History {
    pub fn new(memory: &Memory) -> Self {
        let learned: Vec<Class> = memory
            .0
            .iter()
            .map(|&(key, log_ratio, finished)| Class {
                key,
                log_ratio,
                finished,
            })
            .collect();
        Self {
            by_key: learned.iter().map(|class| class.key).zip(0..).collect(),
            learned,
            ..Self::default()
        }
    }

    /// The classes of a job that is submitted now.
    pub fn kin_of(&mut self, catalog: &Catalog, request: &Request) -> Kin {
        let traits = Traits::of(catalog, request);
        let classes = *self.by_traits.entry(traits).or_insert_with(|| {
            traits.class_keys().map(|key| {
                *self.by_key.entry(key).or_insert_with(|| {
                    self.learned.push(Class {
                        key,
                        log_ratio: 0.0,
                        finished: 0,
                    });
                    self.learned.len() as u32 - 1
                })
            })
        });
        self.renewed(Kin {
            classes,
            prior: 0.0,
        })
    }

    /// The same classes, with the prior of a job that is submitted now.
    pub fn renewed(&self, kin: Kin) -> Kin {
        let class = self.learned[kin.classes[0] as usize];
        Kin {
            prior: class.log_ratio * class.finished as f32 / (class.finished as f32 + DOUBT[0]),
            ..kin
        }
    }

    pub fn finished(&mut self, kin: Kin, request: &Request, run_time: Millis) {
        let log_ratio = (run_time.max(SECOND) as f32 / request.declared_estimate() as f32).ln();
        for (&class, recency) in kin.classes.iter().zip(RECENCY) {
            let class = &mut self.learned[class as usize];
            class.finished = class.finished.saturating_add(1).min(u32::MAX - 1);
            class.log_ratio +=
                (log_ratio - class.log_ratio) * recency.max(1.0 / class.finished as f32);
        }
    }

    /// Learns from jobs that are all over, in order of submission.
    pub fn learn_from(&mut self, workload: &Workload) {
        for (job, request) in workload.requests[..workload.counted().end]
            .iter()
            .enumerate()
            .filter(|(_, request)| !request.is_bystander)
        {
            let kin = self.kin_of(workload.catalog, request);
            self.finished(kin, request, workload.run_time(job));
        }
    }

    /// Changes whenever the job's estimate may have.
    #[inline]
    pub fn version(&self, kin: Kin) -> u32 {
        self.learned[kin.classes[OWNER] as usize].finished
    }

    fn log_ratio(&self, kin: Kin, prior: f32) -> f32 {
        kin.classes
            .iter()
            .zip(DOUBT)
            .skip(OWNER)
            .fold(prior, |log_ratio, (&class, doubt)| {
                let class = self.learned[class as usize];
                let count = (class.finished as f32).min(TRUST);
                log_ratio + (class.log_ratio - log_ratio) * count / (count + doubt)
            })
    }

    /// The typical run time of jobs like this one, and never more than its limit.
    pub fn estimate(&self, kin: Kin, request: &Request) -> Millis {
        scaled(request, self.log_ratio(kin, kin.prior))
    }

    /// Bounds on the estimates of jobs of this one's kind and limit, whose priors lie in that
    /// range.
    pub fn estimates_between(
        &self,
        kin: Kin,
        request: &Request,
        Interval { least, most }: Interval<f32>,
    ) -> Interval<Millis> {
        // Rounding in single precision can undo the order of two priors that are nearly equal.
        const ROUNDING: f32 = 4e-6;
        let sizes = kin
            .classes
            .iter()
            .map(|&class| self.learned[class as usize].log_ratio)
            .chain([least, most]);
        let slack = if least == most {
            0.0
        } else {
            ROUNDING * (1.0 + sizes.map(f32::abs).fold(0.0, f32::max))
        };
        Interval {
            least: scaled(request, self.log_ratio(kin, least) - slack),
            most: scaled(request, self.log_ratio(kin, most) + slack),
        }
    }

    /// What was learned about the broadest classes, which go by size and limit alone.
    ///
    /// The keys of the other classes are hashes of the names of users and jobs. Anyone who gets a
    /// model could confirm a guessed name with those, so they never leave the process.
    pub fn memory(&self) -> Memory {
        let broadest: BTreeSet<u32> = self.by_traits.values().map(|classes| classes[0]).collect();
        let classes = broadest
            .into_iter()
            .map(|class| self.learned[class as usize])
            .filter(|class| class.finished > 0);
        Memory(
            classes
                .map(|class| (class.key, class.log_ratio, class.finished))
                .collect(),
        )
    }
}

fn scaled(request: &Request, log_ratio: f32) -> Millis {
    let estimate = request.declared_estimate() as f64 * f64::from(log_ratio.exp());
    (estimate as Millis).clamp(1, request.limit.min(limits::TIME_SPAN))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::workload::time::{HOUR, MINUTE};

    #[test]
    fn a_series_is_learned_from_its_finished_jobs_and_its_name_is_not_stored() {
        let mut catalog = Catalog::default();
        let mut job = |name: &str| Request {
            name: catalog.names.intern(name),
            limit: 10 * HOUR,
            ..Request::default()
        };
        let jobs: Vec<Request> = (0..10)
            .flat_map(|day| [job(&format!("quick-{day}")), job(&format!("slow-{day}"))])
            .collect();
        let estimate = |history: &mut History, job: &Request| {
            let kin = history.kin_of(&catalog, job);
            history.estimate(kin, job)
        };
        let mut history = History::default();
        assert_eq!(estimate(&mut history, &jobs[0]), 10 * HOUR);
        for (index, job) in jobs.iter().enumerate().take(18) {
            let kin = history.kin_of(&catalog, job);
            history.finished(kin, job, if index % 2 == 0 { MINUTE } else { 5 * HOUR });
        }
        assert!((MINUTE..MINUTE * 11 / 10).contains(&estimate(&mut history, &jobs[18])));
        assert!((HOUR * 9 / 2..=5 * HOUR).contains(&estimate(&mut history, &jobs[19])));

        let memory = history.memory();
        let keys: Vec<u64> = memory.0.iter().map(|&(key, ..)| key).collect();
        let nameless = Request { name: 0, ..jobs[0] };
        assert_eq!(keys, [Traits::of(&catalog, &nameless).class_keys()[0]]);
        let mut carried = History::new(&memory);
        let [quick, slow] = [18, 19].map(|job| estimate(&mut carried, &jobs[job]));
        assert!(quick == slow && quick < HOUR);
    }
}
