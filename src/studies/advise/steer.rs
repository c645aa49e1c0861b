//! From advice to updates, and back again.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::advice::Advice;
use crate::core::error::Result;
use crate::core::limits::SLURM_FACTOR;
use crate::edges::slurm;
use crate::edges::slurm::journal::{Entry, Journal, Lever};
use crate::edges::slurm::live::LiveJob;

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
    /// The lever's value now, and as it should be. The second is `None` for a job that is left alone.
    pub current: Option<i64>,
    pub proposed: Option<i64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub sent: usize,
    /// Jobs that had ended by the time of their update.
    pub ended: usize,
    /// Changes past the cap, or values that cannot be read while their job is held.
    pub postponed: usize,
    /// Values that someone else has set.
    pub not_ours: usize,
}

/// Drops the entries of jobs that are gone. A requeued job has a later submission, and keeps its entry.
pub fn forget_ended<'j>(
    journal: &mut Journal,
    jobs: &'j [LiveJob],
) -> FxHashMap<&'j str, &'j LiveJob> {
    let by_id: FxHashMap<&str, &LiveJob> = jobs.iter().map(|job| (job.id.as_str(), job)).collect();
    journal.entries.retain(|entry| {
        by_id
            .get(entry.job.as_str())
            .is_some_and(|job| job.user == entry.user && job.submit >= entry.submit_ms)
    });
    by_id
}

/// The jobs in the order that Slurm would have after the updates.
pub fn propose(
    jobs: &[LiveJob],
    advice: Vec<Advice>,
    lever: Lever,
    journal: &Journal,
) -> Vec<Proposal> {
    let entries: FxHashMap<&str, &Entry> = journal
        .entries
        .iter()
        .filter(|entry| entry.lever == lever)
        .map(|entry| (entry.job.as_str(), entry))
        .collect();
    let best = advice.iter().map(|advice| advice.factor).max().unwrap_or(0);
    let proposal = |advice: Advice| {
        let job = &jobs[advice.job];
        let (current, entry) = (lever.value(job), entries.get(job.id.as_str()));
        let original = current
            .filter(|&value| !job.is_pinned && entry.is_none_or(|entry| entry.is_ours(value)))
            .map(|value| entry.map_or(value, |entry| entry.original));
        // Nice can only lower a job, so the best gets none. A user's own nice stays on top, and a negative one is an operator's word.
        let proposed = original.and_then(|original| match lever {
            // An administrator's own factor stands. If a release has written over it, it is put back.
            Lever::SiteFactor if original != 0 => entry.map(|_| original),
            Lever::SiteFactor => Some(advice.factor.into()),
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
            user: job.user.clone(),
            name: job.name.clone(),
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

/// Sends the largest changes, `cap` at most. The journal has each before Slurm does.
pub fn apply(
    jobs: &[LiveJob],
    proposals: &[Proposal],
    lever: Lever,
    cap: usize,
    journal: &mut Journal,
) -> Result<Tally> {
    let wanted = proposals.iter().filter_map(|proposal| {
        Some((
            &jobs[proposal.advice.job],
            proposal.current?,
            proposal.proposed?,
        ))
    });
    let mut changes: Vec<(&LiveJob, i64, i64)> = wanted
        .filter(|(_, current, proposed)| current != proposed)
        .collect();
    changes.sort_by_key(|(_, current, proposed)| std::cmp::Reverse((proposed - current).abs()));
    let is_others = |own: &&Proposal| {
        (own.current.is_some() || jobs[own.advice.job].is_pinned) && own.proposed.is_none()
    };
    let not_ours = proposals.iter().filter(is_others).count();
    let mut tally = Tally {
        postponed: changes.len().saturating_sub(cap),
        not_ours,
        ..Tally::default()
    };
    changes.truncate(cap);
    let places: Vec<usize> = changes
        .iter()
        .map(|&(job, previous, written)| {
            let place = journal
                .entries
                .iter()
                .position(|entry| entry.job == job.id && entry.lever == lever)
                .unwrap_or(journal.entries.len());
            let original = journal
                .entries
                .get(place)
                .map_or(previous, |entry| entry.original);
            let entry = Entry {
                job: job.id.clone(),
                user: job.user.clone(),
                submit_ms: job.submit,
                lever,
                original,
                written,
                previous,
            };
            journal
                .entries
                .splice(place..journal.entries.len().min(place + 1), [entry]);
            place
        })
        .collect();
    journal.save()?;
    let sent = places.into_iter().try_for_each(|place| {
        let entry = &mut journal.entries[place];
        update(entry, entry.written, &mut tally).map(|()| entry.previous = entry.written)
    });
    journal.save().and(sent).map(|()| tally)
}

/// Restores the values that are still ours.
pub fn undo(jobs: &[LiveJob], journal: &mut Journal) -> Result<Tally> {
    let by_id = forget_ended(journal, jobs);
    let (mut tally, mut kept, mut outcome) = (Tally::default(), Vec::new(), Ok(()));
    for entry in std::mem::take(&mut journal.entries) {
        let job = by_id[entry.job.as_str()];
        match entry.lever.value(job) {
            // It keeps the value if it is requeued.
            _ if job.is_running => kept.push(entry),
            Some(value) if value == entry.original => {}
            Some(value) if !entry.is_ours(value) => tally.not_ours += 1,
            Some(_) if outcome.is_ok() => {
                outcome = update(&entry, entry.original, &mut tally);
                kept.extend(outcome.is_err().then_some(entry));
            }
            _ => {
                tally.postponed += 1;
                kept.push(entry);
            }
        }
    }
    journal.entries = kept;
    journal.save().and(outcome).map(|()| tally)
}

fn update(entry: &Entry, value: i64, tally: &mut Tally) -> Result<()> {
    *if slurm::update(&entry.job, entry.lever, value)? {
        &mut tally.sent
    } else {
        &mut tally.ended
    } += 1;
    Ok(())
}
