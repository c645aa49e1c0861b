//! Merges identical tasks of an array into one entry of the line, so that a pass examines them only
//! once.
//!
//! Such tasks always have the same score. Their numbers are consecutive, so no other job can come
//! between them. The entry represents the first task, and the others are its *followers*.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::entry::Entry;
use crate::core::engine::{Handle, JobId};
use crate::core::policy::queue::RankingContext;
use crate::core::workload::Request;
use crate::core::workload::site::Site;

/// The only fields in which a follower differs from its entry.
#[derive(Clone, Copy)]
struct Follower {
    handle: Handle,
    id: JobId,
    task: u32,
    row: u32,
}

impl Follower {
    fn in_place_of(self, first: &Entry) -> Entry {
        Entry {
            handle: self.handle,
            id: self.id,
            key: first.key.for_task(self.task, self.row),
            ..*first
        }
    }
}

#[derive(Clone, Default)]
pub struct Bundles {
    /// The followers of each entry, keyed by [`Entry::bundle`].
    followers: FxHashMap<u32, VecDeque<Follower>>,
    made: u32,
    count: usize,
}

/// Whether neither the passes nor the order could ever tell these two new entries apart.
fn are_alike(first: &Entry, next: &Entry, site: &Site, ranking_context: &RankingContext) -> bool {
    let facts = |entry: &Entry| {
        (
            entry.array,
            entry.group(),
            entry.eligible,
            entry.has_siblings,
        )
    };
    // A job that may preempt is never bundled, because its entry tracks the grace time of its
    // victims.
    if first.array == 0
        || first.has_siblings
        || facts(first) != facts(next)
        || first.class(site).may_preempt
    {
        return false;
    }
    let [one, other] = [first, next].map(|entry| ranking_context.state.unestimated(entry.handle));
    let same_row = Request {
        row: one.request.row,
        ..other.request
    };
    let is_ranked_by_request = |job| {
        ranking_context
            .ranker
            .goes_by_request(job, ranking_context.state)
    };
    next.key.follows(&first.key, first.followers + 1)
        && same_row == one.request
        && (one.waiting_since, one.moved) == (other.waiting_since, other.moved)
        && [one, other]
            .into_iter()
            .all(|job| !job.is_requeued && is_ranked_by_request(job))
}

impl Bundles {
    /// How many followers there are.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Makes `next` the last follower of `first` if the two are identical, and returns whether it
    /// did. Both must be joining the line now.
    pub fn join(
        &mut self,
        first: &mut Entry,
        next: &Entry,
        site: &Site,
        ranking_context: &RankingContext,
    ) -> bool {
        if !are_alike(first, next, site, ranking_context) {
            return false;
        }
        if first.followers == 0 {
            self.made += 1;
            first.bundle = self.made;
        }
        let (task, row) = next.key.task();
        self.followers
            .entry(first.bundle)
            .or_default()
            .push_back(Follower {
                handle: next.handle,
                id: next.id,
                task,
                row,
            });
        first.followers += 1;
        self.count += 1;
        true
    }

    /// The entry, and then one for each of its followers.
    pub fn members<'b>(&'b self, first: &'b Entry) -> impl Iterator<Item = Entry> + 'b {
        let followers = (first.followers > 0)
            .then(|| &self.followers[&first.bundle])
            .into_iter()
            .flatten();
        [*first]
            .into_iter()
            .chain(followers.map(|follower| follower.in_place_of(first)))
    }

    /// Replaces the entry's job with its first follower. Returns whether there was a follower.
    pub fn promote(&mut self, first: &mut Entry) -> bool {
        let next = (first.followers > 0)
            .then(|| self.followers.get_mut(&first.bundle)?.pop_front())
            .flatten();
        if let Some(next) = next {
            *first = next.in_place_of(first);
            self.shrink(first, 1);
        }
        next.is_some()
    }

    pub fn remove_followers(&mut self, first: &mut Entry, jobs: &FxHashSet<JobId>) {
        if let Some(followers) = self
            .followers
            .get_mut(&first.bundle)
            .filter(|_| first.followers > 0)
        {
            followers.retain(|follower| !jobs.contains(&follower.id));
            let gone = first.followers - followers.len() as u32;
            self.shrink(first, gone);
        }
    }

    fn shrink(&mut self, first: &mut Entry, gone: u32) {
        first.followers -= gone;
        self.count -= gone as usize;
        if first.followers == 0 {
            self.followers.remove(&first.bundle);
        }
    }
}
