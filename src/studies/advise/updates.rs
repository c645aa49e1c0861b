//! Sends the proposed values to Slurm, and restores the original ones. The journal has each value
//! before Slurm does.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::steer::Proposal;
use crate::core::error::Result;
use crate::edges::slurm::live;
use crate::edges::slurm::live::journal::{Entry, Journal, Lever};
use crate::edges::slurm::live::{LiveJob, Update};

/// After so many updates that were all denied, the caller is taken to have no rights at all.
const MOST_DENIALS: usize = 50;

/// How many jobs each outcome had.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub sent: usize,
    /// Jobs that had ended by the time of their update.
    pub ended: usize,
    /// Changes past the cap of one cycle, or past a late job. In an undo, jobs that are held or
    /// have a priority set by hand.
    pub postponed: usize,
    /// Values that someone else has set.
    pub not_ours: usize,
    pub refused: usize,
    /// In an undo: jobs that still show the advised value, although Slurm accepted the update.
    pub unchanged: usize,
    /// In an undo: jobs that have started, and whose value only matters again if they are
    /// requeued.
    pub running: usize,
    #[serde(skip)]
    pub first_refusal: Option<String>,
    #[serde(skip)]
    denied: usize,
}

impl Tally {
    /// Sends one update, and says whether Slurm did not refuse it.
    fn send(&mut self, entry: &Entry, value: i64) -> Result<bool> {
        match live::update(&entry.job, entry.lever, value)? {
            Update::Done => self.sent += 1,
            Update::TooLate => self.ended += 1,
            Update::Refused {
                reason,
                lacks_rights,
            } => {
                self.refused += 1;
                self.denied += usize::from(lacks_rights);
                self.first_refusal.get_or_insert(reason);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_hopeless(&self) -> bool {
        self.sent == 0 && self.denied >= MOST_DENIALS
    }
}

/// Drops the entries of jobs that are gone. A requeued job has a later submission, and keeps its
/// entry.
pub fn forget_ended<'j>(
    journal: &mut Journal,
    jobs: &'j [LiveJob],
) -> FxHashMap<&'j str, &'j LiveJob> {
    let by_id: FxHashMap<&str, &LiveJob> = jobs.iter().map(|job| (job.id.as_str(), job)).collect();
    journal.entries.retain(|entry| {
        by_id
            .get(entry.job.as_str())
            .is_some_and(|job| *job.user == entry.user && job.submit >= entry.submit_ms)
    });
    by_id
}

/// Sends at most `cap` changes: those of late jobs, and then the largest.
///
/// A job that Slurm refuses takes no other job's place. It is added to `refused`, and in later
/// cycles it comes last.
pub fn apply(
    jobs: &[LiveJob],
    proposals: &[Proposal],
    lever: Lever,
    cap: usize,
    journal: &mut Journal,
    refused: &mut FxHashSet<String>,
) -> Result<Tally> {
    let mut changes: Vec<(&Proposal, i64, i64)> = proposals
        .iter()
        .filter_map(|proposal| Some((proposal, proposal.current?, proposal.proposed?)))
        .filter(|(_, current, proposed)| current != proposed)
        .collect();
    changes.sort_by_cached_key(|(proposal, current, proposed)| {
        (
            refused.contains(&proposal.id),
            !proposal.advice.is_late,
            Reverse((proposed - current).abs()),
        )
    });
    let is_left_alone = |proposal: &&Proposal| {
        let is_readable = proposal.current.is_some() || jobs[proposal.advice.job].is_pinned;
        is_readable && proposal.proposed.is_none()
    };
    let mut tally = Tally {
        not_ours: proposals.iter().filter(is_left_alone).count(),
        ..Tally::default()
    };

    let of_lever = journal
        .entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| entry.lever == lever);
    let mut places: FxHashMap<String, usize> = of_lever
        .map(|(place, entry)| (entry.job.clone(), place))
        .collect();
    let (mut left, mut waiting) = (cap, &changes[..]);
    // The late jobs that Slurm has refused to lift in this cycle.
    let mut stuck: Vec<&Proposal> = Vec::new();
    while left > 0 && !waiting.is_empty() && !tally.is_hopeless() {
        let batch;
        (batch, waiting) = waiting.split_at(left.min(waiting.len()));
        for &(proposal, previous, written) in batch {
            let job = &jobs[proposal.advice.job];
            let entry = Entry {
                job: job.id.clone(),
                user: job.user.to_string(),
                submit_ms: job.submit,
                lever,
                original: previous,
                written,
                previous,
            };
            match places.get(&job.id) {
                Some(&place) => {
                    journal.entries[place] = Entry {
                        original: journal.entries[place].original,
                        ..entry
                    }
                }
                None => {
                    places.insert(job.id.clone(), journal.entries.len());
                    journal.entries.push(entry);
                }
            }
        }
        journal.save()?;
        for &(proposal, ..) in batch {
            let overtakes = |late: &&Proposal| {
                late.tier == proposal.tier
                    && (i64::from(proposal.slurm_priority)..=proposal.proposed_priority)
                        .contains(&late.slurm_priority.into())
            };
            if !proposal.advice.is_late && stuck.iter().any(overtakes) {
                tally.postponed += 1;
                continue;
            }
            let entry = &mut journal.entries[places[&proposal.id]];
            let is_accepted = tally.send(entry, entry.written)?;
            if is_accepted {
                entry.previous = entry.written;
                refused.remove(&proposal.id);
            }
            stuck.extend((!is_accepted && proposal.advice.is_late).then_some(proposal));
            let is_first_refusal = !is_accepted && refused.insert(proposal.id.clone());
            left -= usize::from(!is_first_refusal);
        }
    }
    tally.postponed += waiting.len();
    journal.save().map(|()| tally)
}

/// Restores the values that are still ours, and checks that against the queue that `look_again`
/// gives.
///
/// An entry only leaves the journal once its job is known to need nothing more, so a later undo can
/// finish the work.
pub fn undo(
    jobs: &[LiveJob],
    journal: &mut Journal,
    look_again: impl FnOnce() -> Result<Vec<LiveJob>>,
) -> Result<Tally> {
    let by_id = forget_ended(journal, jobs);
    let (mut tally, mut kept, mut sent) = (Tally::default(), Vec::new(), Vec::new());
    for entry in &journal.entries {
        let job = by_id[entry.job.as_str()];
        match entry.lever.value(job) {
            _ if job.is_running => {
                tally.running += 1;
                kept.push(entry.clone());
            }
            Some(value) if value == entry.original => {}
            Some(value) if !entry.is_ours(value) => tally.not_ours += 1,
            // Somebody has taken this job in hand, and Slurm does not show whether they changed its
            // factor too.
            None if job.is_pinned || job.priority == 0 => {
                tally.postponed += 1;
                kept.push(entry.clone());
            }
            _ if tally.is_hopeless() => {
                tally.refused += 1;
                kept.push(entry.clone());
            }
            // Slurm does not show the factor of a task that its array's throttle holds back either.
            // That is restored unseen.
            _ if tally.send(entry, entry.original)? => sent.push(entry.clone()),
            _ => kept.push(entry.clone()),
        }
    }
    if !sent.is_empty() {
        let jobs = look_again()?;
        let by_id: FxHashMap<&str, &LiveJob> =
            jobs.iter().map(|job| (job.id.as_str(), job)).collect();
        sent.retain(|entry| {
            let pending = by_id.get(entry.job.as_str()).filter(|job| !job.is_running);
            let value = pending.and_then(|job| entry.lever.value(job));
            value.is_some_and(|value| value != entry.original && entry.is_ours(value))
        });
        tally.unchanged = sent.len();
        tally.sent = tally.sent.saturating_sub(sent.len());
    }
    journal.entries = [kept, sent].concat();
    journal.save().map(|()| tally)
}
