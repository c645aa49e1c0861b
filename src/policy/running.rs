//! The running jobs, in the two orders that admission rules ask for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::queue::sortable;
use crate::model::{Reserve, VictimWeights};
use crate::state::Waiting;
use crate::workload::time::{Millis, minutes};
use crate::workload::{Level, NO_LIMIT};

/// Worst X, then most tokens or the learned preference, then latest start, then latest input row.
type VictimKey = Reverse<(Level, u64, Millis, u32)>;

#[derive(Debug, Clone)]
pub struct Running<'t> {
    /// The job as it left the queue.
    pub job: Waiting<'t>,
    pub started: Millis,
    expected_end: Millis,
}

pub struct RunningSet<'t> {
    slots: Vec<Option<Running<'t>>>,
    spare_slots: Vec<u32>,
    /// Tokens by expected end and slot. Kept only under a rule that plans ahead.
    ends: Option<BTreeMap<(Millis, u32), u32>>,
    /// Kept only under a rule that yields.
    victims: Option<BTreeMap<VictimKey, u32>>,
    victim_weights: Option<VictimWeights>,
    /// Set when backfilling plans on estimates from history.
    reserve: Option<Reserve>,
}

impl<'t> RunningSet<'t> {
    pub fn new(plans: bool, yields: bool, victim_weights: Option<VictimWeights>, reserve: Option<Reserve>) -> Self {
        Self {
            slots: Vec::new(),
            spare_slots: Vec::new(),
            ends: plans.then(BTreeMap::new),
            victims: yields.then(BTreeMap::new),
            victim_weights,
            reserve,
        }
    }

    pub fn get(&self, slot: u32) -> Option<&Running<'t>> {
        self.slots[slot as usize].as_ref()
    }

    pub fn insert(&mut self, job: Waiting<'t>, now: Millis) -> u32 {
        let expected = self.reserve.map_or(job.reserve, |reserve| scaled_estimate(&job, reserve.running_factor));
        let slot = self.spare_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        if let Some(ends) = &mut self.ends {
            ends.insert((now + expected, slot), job.tokens);
        }
        self.slots[slot as usize] = Some(Running { job, started: now, expected_end: now + expected });
        slot
    }

    /// Lets the job be yielded from now on. A job is safe in the round that starts it.
    pub fn expose(&mut self, slot: u32) {
        if let Some(key) = self.get(slot).and_then(|running| self.victim_key(running))
            && let Some(victims) = &mut self.victims
        {
            victims.insert(key, slot);
        }
    }

    fn victim_key(&self, running: &Running) -> Option<VictimKey> {
        let job = &running.job;
        if self.victims.is_none() || !job.request.may_be_yielded {
            return None;
        }
        let preference = self.victim_weights.map_or(u64::from(job.tokens), |weights| {
            let (remaining, waited) = (minutes(job.remaining_ms()), minutes(running.started - job.waiting_since));
            sortable(
                weights.log_tokens * f64::from(job.tokens).ln()
                    + weights.log_remaining * remaining.ln_1p()
                    + weights.log_waited * waited.ln_1p(),
            )
        });
        Some(Reverse((job.request.x, preference, running.started, job.request.row)))
    }

    pub fn remove(&mut self, slot: u32) -> Option<Running<'t>> {
        let running = self.slots[slot as usize].take()?;
        self.spare_slots.push(slot);
        if let Some(ends) = &mut self.ends {
            ends.remove(&(running.expected_end, slot));
        }
        if let (Some(key), Some(victims)) = (self.victim_key(&running), &mut self.victims) {
            victims.remove(&key);
        }
        Some(running)
    }

    /// The jobs that may be yielded, first choice first: their slot, X and tokens.
    pub fn victims(&self) -> impl Iterator<Item = (u32, Level, u32)> {
        let victims = self.victims.iter().flatten();
        victims.filter_map(|(Reverse((x, ..)), &slot)| Some((slot, *x, self.get(slot)?.job.tokens)))
    }

    /// Doubles the estimate of each job that has outrun it, until the job is expected to end after `now`.
    pub fn extend_overruns(&mut self, now: Millis) {
        let Some(ends) = &mut self.ends else { return };
        while let Some(first) = ends.first_entry().filter(|first| first.key().0 <= now) {
            let ((_, slot), tokens) = first.remove_entry();
            let Some(running) = &mut self.slots[slot as usize] else { continue };
            let mut expected = doubled_past(running.expected_end - running.started, now - running.started);
            if self.reserve.is_some() {
                expected = expected.min(running.job.request.limit);
            }
            running.expected_end = running.started + expected;
            ends.insert((running.expected_end, slot), tokens);
        }
    }

    /// When tokens are expected to be freed, and how many, from the soonest.
    pub fn expected_ends(&self) -> impl Iterator<Item = (Millis, u32)> {
        self.ends.iter().flatten().map(|(&(end, _), &tokens)| (end, tokens))
    }
}

/// The estimate, doubled until it is longer than the time already run.
pub fn doubled_past(estimate: Millis, run: Millis) -> Millis {
    std::iter::successors(Some(estimate.max(1)), |estimate| estimate.checked_mul(2))
        .find(|&estimate| estimate > run)
        .unwrap_or(Millis::MAX)
}

/// The job's ranking estimate times a factor, within its limit. With no limit, a factor cannot lift it past the declared estimate.
pub fn scaled_estimate(job: &Waiting, factor: f64) -> Millis {
    let most = if job.request.limit == NO_LIMIT {
        job.request.declared_estimate().max(job.estimate)
    } else {
        job.request.limit
    };
    ((job.estimate as f64 * factor) as Millis).clamp(1, most)
}
