//! Sends the proposed values to Slurm, and restores the original values in an undo. Each value is
//! saved in the journal before it is sent, so that an interrupted run can still be undone.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::steer::Proposal;
use crate::core::error::Result;
use crate::edges::slurm::live;
use crate::edges::slurm::live::journal::{Entry, Journal, Lever};
use crate::edges::slurm::live::{LiveJob, Update};

/// After this many denied updates with no successful one, the caller is assumed to have no
/// permission to update any job.
const MOST_DENIALS: usize = 50;

/// The number of jobs with each outcome of an update.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub sent: usize,
    /// Jobs that had ended by the time of their update.
    pub ended: usize,
    /// Changes that exceed the limit of one cycle, or that would move a job ahead of a late job. In
    /// an undo, this counts the jobs that are held or whose priority was set by hand.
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
    /// Sends one update. Returns `false` if Slurm refused it.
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

/// Drops the journal entries of jobs that have left the queue, and returns the `jobs` by id. A
/// requeued job keeps its entry, although its submission time is later.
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

/// Sends at most `max_updates` changes. Those of late jobs go first, and then the largest.
///
/// A job's first refusal does not count toward `max_updates`. The job is added to `refused`, and in
/// later cycles it is tried last.
pub fn apply(
    jobs: &[LiveJob],
    proposals: &[Proposal],
    lever: Lever,
    max_updates: usize,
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
    let (mut updates_left, mut unsent) = (max_updates, &changes[..]);
    // These are the late jobs that Slurm has refused to raise in this cycle.
    let mut stuck: Vec<&Proposal> = Vec::new();
    while updates_left > 0 && !unsent.is_empty() && !tally.is_hopeless() {
        let batch;
        (batch, unsent) = unsent.split_at(updates_left.min(unsent.len()));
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
            updates_left -= usize::from(!is_first_refusal);
        }
    }
    tally.postponed += unsent.len();
    journal.save().map(|()| tally)
}

/// Restores the original value of each job that still has the value that Ares set. It then calls
/// `reread_queue` to check that the values have changed.
///
/// An entry stays in the journal until its job is known to need no further update, so a later undo
/// can finish the work.
pub fn undo(
    jobs: &[LiveJob],
    journal: &mut Journal,
    reread_queue: impl FnOnce() -> Result<Vec<LiveJob>>,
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
            // Someone has held this job or set its priority by hand, and Slurm does not show
            // whether they changed its factor too.
            None if job.is_pinned || job.priority == 0 => {
                tally.postponed += 1;
                kept.push(entry.clone());
            }
            _ if tally.is_hopeless() => {
                tally.refused += 1;
                kept.push(entry.clone());
            }
            // Slurm also hides the factor of a task that its array's throttle holds back. Such a
            // factor is restored without checking its current value.
            _ if tally.send(entry, entry.original)? => sent.push(entry.clone()),
            _ => kept.push(entry.clone()),
        }
    }
    if !sent.is_empty() {
        let jobs = reread_queue()?;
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
