//! The planner's view of the running jobs. It says when they will free their tokens, both by the
//! predicted run times, for the layout, and by the safe durations, for the reservation.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::layout::Step;
use crate::core::engine::{Job, JobId};
use crate::core::estimate::{Kind, Outlook};
use crate::core::saved;
use crate::core::workload::Request;
use crate::core::workload::time::Millis;

/// How long a reservation assumes that a job could run. This is `declared` if the job states a
/// limit or an estimate. Otherwise `declared` is only a default, so a high prediction is used.
pub fn safe_duration(request: &Request, declared: Millis, outlook: &Outlook) -> Millis {
    match request.stated_estimate() {
        Some(_) => declared,
        None => (outlook.cautious() as Millis).max(1),
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Stint {
    kind: Kind,
    outlook: Outlook,
    /// When the job would have started if it had run without a break.
    since: Millis,
    limit: Millis,
    // Stored state files use this name, and `declared_ends` below.
    #[serde(rename = "declared_end")]
    safe_end: Millis,
}

/// A job's predicted end. Ends are stored apart from the stints, because every plan reads all of
/// them.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct End {
    at: Millis,
    /// When to predict the end again. The longer a job has run, the later it is expected to end.
    review_at: Millis,
    tokens: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Running {
    #[serde(with = "saved::slab")]
    stints: Slab<Stint>,
    /// These have the same keys as `stints`.
    #[serde(with = "saved::slab")]
    ends: Slab<End>,
    keys: FxHashMap<JobId, usize>,
    #[serde(with = "saved::pairs", rename = "declared_ends")]
    safe_ends: BTreeMap<(Millis, JobId), u32>,
}

impl Running {
    pub fn insert(&mut self, job: &Job, kind: Kind, outlook: Outlook, now: Millis) {
        let since = now + job.restart - job.progress();
        let stint = Stint {
            kind,
            outlook,
            since,
            limit: job.request.limit,
            safe_end: since + safe_duration(&job.request, job.declared, &outlook),
        };
        self.keys.insert(job.id, self.stints.insert(stint));
        self.ends.insert(End {
            at: now,
            review_at: now,
            tokens: job.tokens(),
        });
        self.safe_ends
            .insert((stint.safe_end, job.id), job.tokens());
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.stints.iter().map(|(_, stint)| stint.kind)
    }

    /// Removes a job, and returns its kind if it was running.
    pub fn remove(&mut self, job: JobId) -> Option<Kind> {
        let key = self.keys.remove(&job)?;
        self.ends.remove(key);
        let stint = self.stints.remove(key);
        self.safe_ends.remove(&(stint.safe_end, job));
        Some(stint.kind)
    }

    /// Writes to `steps` the tokens that are predicted to be free from now on. Ends whose remaining
    /// times are within about a fifth of each other are merged into one step.
    pub fn predicted(&mut self, now: Millis, free: u32, steps: &mut Vec<Step>) {
        const BITS_PER_DOUBLING: u32 = 2;
        let mut freed = [(0, 0); 64 << BITS_PER_DOUBLING];
        for (key, end) in &mut self.ends {
            if end.review_at <= now {
                let stint = &self.stints[key];
                let left = stint.outlook.left_after(now - stint.since, stint.limit);
                let left = (left as Millis).max(1);
                (end.at, end.review_at) =
                    (now + left, now + (left / 4).min(now - stint.since).max(1));
            }
            let left = end.at - now;
            let size = ((left as f32).to_bits() - 1f32.to_bits()) >> (23 - BITS_PER_DOUBLING);
            let (latest, tokens) = &mut freed[size as usize];
            (*latest, *tokens) = (left.max(*latest), *tokens + i64::from(end.tokens));
        }
        let mut free = i64::from(free);
        steps.clear();
        steps.push(Step { from: 0.0, free });
        for (left, tokens) in freed.into_iter().filter(|&(_, tokens)| tokens > 0) {
            free += tokens;
            steps.push(Step {
                from: left as f64,
                free,
            });
        }
    }

    /// The first time from `earliest` on at which `needed` tokens are free even if every job runs
    /// for its safe duration. The second value is the number of spare tokens at that time.
    pub fn safe_start(&self, needed: i64, free: u32, earliest: Millis) -> (Millis, i64) {
        let (mut at, mut free) = (earliest, i64::from(free));
        for (&(end, _), &tokens) in &self.safe_ends {
            if free >= needed && end > at {
                break;
            }
            (at, free) = (at.max(end), free + i64::from(tokens));
        }
        (at, free - needed)
    }
}
