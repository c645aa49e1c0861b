//! Which earlier jobs count as similar to a job.

use serde::{Deserialize, Serialize};

use crate::core::workload::{Catalog, Request, stable_hash};

/// From general to specific: jobs of that size and limit; the owner's; its series; its exact kind.
pub const LEVELS: usize = 4;
/// The level that every finished job of an owner changes.
pub const OWNER: usize = 1;

/// All that a job's classes depend on. Only what is known at submission goes into it.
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
            job.own_estimate().unwrap_or(0) as u64,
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

    /// The same for all of an owner's jobs that recur under one name.
    pub fn series_key(self) -> (u64, u64) {
        (self.owner, self.series)
    }

    /// The class at each level, under keys that mean the same in every trace, so that a model can
    /// carry what it learned.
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
