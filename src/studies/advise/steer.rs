//! Turns the model's advice into the site factor or nice value that each pending job should have.
//! It also computes the order that Slurm's queue would have with those values. The `updates` module
//! then sends the values to Slurm.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::advice::Advice;

use crate::core::limits::SLURM_FACTOR;

use crate::edges::slurm::live::LiveJob;
use crate::edges::slurm::live::journal::{Entry, Journal, Lever};

/// A pending job, with its current and proposed priority and rank.
#[derive(Debug, Clone, Serialize)]
pub struct Proposal {
    pub id: String,
    pub user: String,
    pub name: String,
    pub tokens: u32,
    #[serde(flatten)]
    pub advice: Advice,
    /// The priority tier of the job's partition. Slurm orders by tier before priority.
    pub tier: u16,
    pub slurm_rank: usize,
    pub proposed_rank: usize,
    pub slurm_priority: u32,
    pub proposed_priority: i64,
    /// `current` is the lever's value now, and `proposed` is the value that it should have.
    /// `proposed` is `None` for a job that is left alone.
    pub current: Option<i64>,
    pub proposed: Option<i64>,
}

/// Returns one proposal per rated job, in the order that Slurm would have after the updates.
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
    let highest_factor = advice.iter().map(|advice| advice.factor).max().unwrap_or(0);
    let is_adjustable = |job: &LiveJob| {
        let entry = entries.get(job.id.as_str());
        let is_untouched = |value| {
            entry.map_or(value == 0, |entry| {
                entry.is_ours(value) && entry.original == 0
            })
        };
        job.site_factor.is_some_and(is_untouched) && !refused.contains(&job.id)
    };
    // A late job cannot be raised if someone else set its factor, or if Slurm refuses the update.
    // Its priority then becomes a barrier that no other job may be raised past.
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
        // A nice value can only lower a job, so none is added to the job with the highest factor.
        // The advice is added to any nice value that the user set. A negative nice value was set by
        // an operator, so that job is left alone.
        let proposed = original.and_then(|original| match lever {
            // A factor that an administrator set is kept. If the journal shows that it was
            // overwritten, it is restored.
            Lever::SiteFactor if original != 0 => entry.map(|_| original),
            Lever::SiteFactor if advice.is_late && refused.contains(&job.id) => {
                Some(advice.factor.into())
            }
            Lever::SiteFactor => Some(within_barriers(job, advice.factor.into())),
            Lever::Nice => (original >= 0).then(|| {
                (original + i64::from(highest_factor - advice.factor)).min(SLURM_FACTOR.into())
            }),
        });
        let change = proposed.zip(current).map_or(0, |(proposed, current)| {
            if lever == Lever::Nice {
                current - proposed
            } else {
                proposed - current
            }
        });
        // Slurm raises a priority of 0 to 1, so a new job with no other priority factor shows 1
        // although the sum of its factors is 0.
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
        let id_parts = proposal.id.split(['_', '+']);
        let id_numbers: Vec<u64> = id_parts.map(|part| part.parse().unwrap_or(0)).collect();
        (jobs[proposal.advice.job].submit, id_numbers)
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
    // If no job's value can be read or set, the proposed order is simply the model's order.
    let has_no_values = proposals
        .iter()
        .all(|proposal| proposal.current.is_none() && !jobs[proposal.advice.job].is_pinned);
    proposals.sort_by_cached_key(|proposal| {
        let priority = if has_no_values {
            i64::from(proposal.advice.factor)
        } else {
            proposal.proposed_priority
        };
        (
            std::cmp::Reverse((proposal.tier, priority)),
            arrival(proposal),
        )
    });
    proposals
        .iter_mut()
        .zip(1..)
        .for_each(|(proposal, rank)| proposal.proposed_rank = rank);
    proposals
}
