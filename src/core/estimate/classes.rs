//! Decides which earlier jobs count as similar to a job. Each job belongs to one class at each of
//! four levels, and the run-time predictor learns from all four.

use serde::{Deserialize, Serialize};

use crate::core::workload::{Catalog, Request, stable_hash};

/// The number of class levels. From broad to narrow, a job's classes are the jobs with a similar
/// size and declared estimate, the owner's jobs, the owner's jobs of the same series, and the jobs
/// with identical `Traits`.
pub const LEVELS: usize = 4;
/// The level of the owner's class, which changes whenever any job of that owner finishes.
pub const OWNER: usize = 1;

/// The facts that determine a job's classes. All of them are known at submission.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Traits {
    owner: u64,
    series: u64,
    declared: u64,
    tokens: u64,
    importance: u64,
}

impl Traits {
    pub fn of(catalog: &Catalog, job: &Request) -> Self {
        let keys = catalog.stable_keys();
        let (tokens, declared) = (
            u64::from(job.tokens),
            job.stated_estimate().unwrap_or(0) as u64,
        );
        Self {
            owner: if job.user == 0 {
                keys.aus[job.au as usize]
            } else {
                keys.users[job.user as usize]
            },
            series: match (job.name, declared) {
                (0, 0) => tokens,
                (0, _) => declared,
                (name, _) => keys.series[name as usize],
            },
            declared,
            tokens,
            importance: u64::from(job.x.0) << 32 | u64::from(job.y.0) << 1 | u64::from(job.sla),
        }
    }

    /// A key that is shared by all of an owner's jobs that recur under one name.
    pub fn series_key(self) -> (u64, u64) {
        (self.owner, self.series)
    }

    /// The key of the job's class at each level. The keys mean the same in every trace, so that a
    /// model can carry what it learned to another trace.
    pub fn class_keys(self) -> [u64; LEVELS] {
        let Self {
            owner,
            series,
            declared,
            tokens,
            importance,
        } = self;
        let combined =
            |parts: &[u64]| stable_hash(parts.iter().flat_map(|part| part.to_le_bytes()));
        [
            combined(&[
                0,
                u64::from(declared.max(1).ilog2()),
                u64::from(tokens.ilog2() / 2),
            ]),
            combined(&[1, owner]),
            combined(&[2, owner, series]),
            combined(&[3, owner, series, declared, tokens, importance]),
        ]
    }
}
