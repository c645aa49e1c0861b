//! Chooses the running jobs of a pool that yield to make room for a more important job. The jobs
//! that yield are the *victims*, and the job that needs their tokens is the *claimant*.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::core::engine::{Handle, Job};
use crate::core::model::VictimWeights;
use crate::core::stats::sortable;
use crate::core::workload::Level;
use crate::core::workload::time::{Millis, minutes};

/// The order in which jobs are chosen as victims. The worst X goes first, then the most tokens (or
/// the highest learned preference), then the latest start, and then the latest input row.
type Preference = Reverse<(Level, u64, Millis, u32)>;

#[derive(Debug, Clone, Copy)]
struct Candidate {
    handle: Handle,
    x: Level,
    tokens: u32,
}

#[derive(Debug, Clone)]
pub struct Victims {
    weights: Option<VictimWeights>,
    /// The maximum number of yields in a round.
    limit: usize,
    running: BTreeMap<Preference, Candidate>,
    /// The jobs that may still yield in this round. A round begins with the first `limit` running
    /// jobs, and each yield removes one, so this list also enforces the limit.
    candidates: Vec<Candidate>,
}

/// The job's claim, which is the X with which it can make others yield. A job that may not make
/// others yield gets `u16::MAX`, because no running job has a worse X than that.
#[inline]
pub fn claim_of(job: &Job) -> i64 {
    let x = if job.request.may_yield_others {
        job.request.x.0
    } else {
        u16::MAX
    };
    x.into()
}

impl Victims {
    pub fn new(weights: Option<VictimWeights>, limit: usize) -> Self {
        Self {
            weights,
            limit,
            running: BTreeMap::new(),
            candidates: Vec::new(),
        }
    }

    fn preference(&self, job: &Job, started: Millis) -> Option<Preference> {
        if self.limit == 0 || !job.request.may_be_yielded {
            return None;
        }
        let size = self.weights.map_or(u64::from(job.tokens()), |weights| {
            let (remaining, waited) = (
                minutes(job.remaining()),
                minutes(started - job.waiting_since),
            );
            sortable(
                weights.log_tokens * f64::from(job.tokens()).ln()
                    + weights.log_remaining * remaining.ln_1p()
                    + weights.log_waited * waited.ln_1p(),
            )
        });
        Some(Reverse((job.request.x, size, started, job.request.row)))
    }

    /// Registers a job that starts now. It can be chosen as a victim from the next round on.
    pub fn insert(&mut self, handle: Handle, job: &Job, now: Millis) {
        if let Some(preference) = self.preference(job, now) {
            self.running.insert(
                preference,
                Candidate {
                    handle,
                    x: job.request.x,
                    tokens: job.tokens(),
                },
            );
        }
    }

    pub fn remove(&mut self, job: &Job) {
        job.started
            .into_iter()
            .for_each(|started| self.remove_as_of(job, started));
    }

    /// Undoes a call of [`Self::insert`] with the time `started`, whether or not the job really
    /// started.
    pub fn remove_as_of(&mut self, job: &Job, started: Millis) {
        if let Some(preference) = self.preference(job, started) {
            self.running.remove(&preference);
        }
    }

    pub fn begin_round(&mut self) {
        self.candidates.clear();
        self.candidates
            .extend(self.running.values().take(self.limit));
    }

    /// Begins a pass in which no job yields.
    pub fn spare_all(&mut self) {
        self.candidates.clear();
    }

    /// The most tokens that yields could still free in this round.
    #[inline]
    pub fn most_freed(&self) -> u32 {
        self.candidates
            .iter()
            .map(|candidate| candidate.tokens)
            .sum()
    }

    /// How many candidates from the front must yield to free the `lacking` tokens. Only candidates
    /// with a strictly worse X than `claim` count, and the result is `None` if those do not free
    /// enough.
    #[inline]
    pub fn needed(&self, claim: i64, lacking: u32) -> Option<usize> {
        let mut freed = 0;
        let mut worse = self
            .candidates
            .iter()
            .take_while(|candidate| i64::from(candidate.x.0) > claim);
        let last = worse.position(|candidate| {
            freed += candidate.tokens;
            freed >= lacking
        });
        last.map(|last| last + 1)
    }

    /// Chooses the jobs that must yield to free the `lacking` tokens, and spares any whose tokens
    /// are not needed. The result is empty if not enough tokens can be freed.
    pub fn choose(&mut self, claim: i64, lacking: u32) -> Vec<Handle> {
        let Some(taken) = self.needed(claim, lacking) else {
            return Vec::new();
        };
        let mut surplus = self.candidates[..taken]
            .iter()
            .map(|candidate| candidate.tokens)
            .sum::<u32>()
            - lacking;
        let mut chosen = Vec::new();
        for at in (0..taken).rev() {
            match surplus.checked_sub(self.candidates[at].tokens) {
                Some(left) => surplus = left,
                None => chosen.push(self.candidates.remove(at).handle),
            }
        }
        chosen
    }
}
