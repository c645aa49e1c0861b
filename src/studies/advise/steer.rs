//! From the model's advice to the value that each pending job should have, and the order that
//! results.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::advice::Advice;

use crate::core::limits::SLURM_FACTOR;

use crate::edges::slurm::live::LiveJob;
use crate::edges::slurm::live::journal::{Entry, Journal, Lever};

/// One pending job, with what would become of it.
#[derive(Debug, Clone, Serialize)]
pub struct Proposal {
    pub id: String,
    pub user: String,
    pub name: String,
    pub tokens: u32,
    #[serde(flatten)]
    pub advice: Advice,
    /// That of its partition, which comes before any priority.
    pub tier: u16,
    pub slurm_rank: usize,
    pub proposed_rank: usize,
    pub slurm_priority: u32,
    pub proposed_priority: i64,
    /// The lever's value now, and as it should be. The second is `None` for a job that is left
    /// alone.
    pub current: Option<i64>,
    pub proposed: Option<i64>,
}

/// The jobs in the order that Slurm would have after the updates.
pub fn propose(
    jobs: &[LiveJob],
    advice: Vec<Advice>,
    lever: Lever,
    journal: &Journal,
    refused: &FxHashSet<String>,
) -> Vec<Proposal> {
    let entries: FxHashMap<&str, &Entry> = journal
        .entries
        .iter()
        .filter(|entry| entry.lever == lever)
        .map(|entry| (entry.job.as_str(), entry))
        .collect();
    let best = advice.iter().map(|advice| advice.factor).max().unwrap_or(0);
    let is_adjustable = |job: &LiveJob| {
        let entry = entries.get(job.id.as_str());
        let is_untouched = |value| {
            entry.map_or(value == 0, |entry| {
                entry.is_ours(value) && entry.original == 0
            })
        };
        job.site_factor.is_some_and(is_untouched) && !refused.contains(&job.id)
    };
    // A late job cannot be lifted if its factor is somebody else's, or if Slurm refuses. Then no
    // other job may be lifted past it.
    let late = advice
        .iter()
        .filter(|advice| advice.is_late)
        .map(|advice| &jobs[advice.job]);
    let barriers: BTreeSet<(u16, i64)> = late
        .filter(|job| !is_adjustable(job))
        .map(|job| (job.tier, job.priority.into()))
        .collect();
    let within_barriers = |job: &LiveJob, factor: i64| {
        let unadvised = i64::from(job.priority) - job.site_factor.unwrap_or(0);
        let next = barriers
            .range((job.tier, unadvised)..=(job.tier, i64::MAX))
            .next();
        next.map_or(factor, |(_, barrier)| {
            factor.min(barrier - unadvised - 1).max(0)
        })
    };
    let proposal = |advice: Advice| {
        let job = &jobs[advice.job];
        let (current, entry) = (lever.value(job), entries.get(job.id.as_str()));
        let original = current
            .filter(|&value| !job.is_pinned && entry.is_none_or(|entry| entry.is_ours(value)))
            .map(|value| entry.map_or(value, |entry| entry.original));
        // Nice can only lower a job, so the best gets none. A user's own nice stays on top, and a
        // negative one is an operator's word.
        let proposed = original.and_then(|original| match lever {
            // An administrator's own factor stands. If the journal shows that it was written over,
            // it is put back.
            Lever::SiteFactor if original != 0 => entry.map(|_| original),
            Lever::SiteFactor if advice.is_late && refused.contains(&job.id) => {
                Some(advice.factor.into())
            }
            Lever::SiteFactor => Some(within_barriers(job, advice.factor.into())),
            Lever::Nice => (original >= 0)
                .then(|| (original + i64::from(best - advice.factor)).min(SLURM_FACTOR.into())),
        });
        let change = proposed.zip(current).map_or(0, |(proposed, current)| {
            if lever == Lever::Nice {
                current - proposed
            } else {
                proposed - current
            }
        });
        // Slurm raises a sum of 0 to 1, which a new job with no other factor has.
        let sum = if job.priority == 1 {
            0
        } else {
            i64::from(job.priority)
        };
        Proposal {
            id: job.id.clone(),
            user: job.user.to_string(),
            name: job.name.to_string(),
            tokens: job.tokens,
            advice,
            tier: job.tier,
            slurm_rank: 0,
            proposed_rank: 0,
            slurm_priority: job.priority,
            proposed_priority: (sum + change).max(1),
            current,
            proposed,
        }
    };
    let mut proposals: Vec<Proposal> = advice.into_iter().map(proposal).collect();
    let arrival = |proposal: &Proposal| {
        (
            jobs[proposal.advice.job].submit,
            proposal
                .id
                .split(['_', '+'])
                .map(|part| part.parse().unwrap_or(0))
                .collect::<Vec<u64>>(),
        )
    };
    proposals.sort_by_cached_key(|proposal| {
        (
            std::cmp::Reverse((proposal.tier, proposal.slurm_priority)),
            arrival(proposal),
        )
    });
    proposals
        .iter_mut()
        .zip(1..)
        .for_each(|(proposal, rank)| proposal.slurm_rank = rank);
    // Where no value can be read or set, the model's own order is what there is to show.
    let is_blind = proposals
        .iter()
        .all(|proposal| proposal.current.is_none() && !jobs[proposal.advice.job].is_pinned);
    proposals.sort_by_cached_key(|proposal| {
        (
            std::cmp::Reverse((
                proposal.tier,
                if is_blind {
                    proposal.advice.factor.into()
                } else {
                    proposal.proposed_priority
                },
            )),
            arrival(proposal),
        )
    });
    proposals
        .iter_mut()
        .zip(1..)
        .for_each(|(proposal, rank)| proposal.proposed_rank = rank);
    proposals
}
