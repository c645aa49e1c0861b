//! One round's pass over the queue in rank order, merging the lanes and the loose jobs.

use super::heads::Heads;
use super::line::{Entry, Key};
use super::{Group, Queue, sortable};
use crate::policy::{Order, Overdue};
use crate::state::{Cluster, Waiting};

/// A job's place in one round's ranking: its guard tier, its score and its index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(u128);

impl Rank {
    #[inline]
    pub fn of(job: &Waiting, order: &mut dyn Order, cluster: &Cluster, overdue: Overdue) -> Self {
        let score = if overdue.includes(job) { job.waiting_since as f64 } else { order.score(job, cluster) };
        Self(u128::from(overdue.tier(job)) << 96 | u128::from(sortable(score)) << 32 | u128::from(job.index))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spot {
    Group(u32),
    Loose(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mark {
    Unseen,
    Visited,
    Taken,
}

/// Buffers that outlive a round, so that rounds do not allocate.
#[derive(Default)]
pub(super) struct Scratch {
    heads: Heads<(Rank, Spot)>,
    marks: Vec<Mark>,
    taken: Vec<u32>,
}

pub struct Walk<'w, 't> {
    queue: &'w mut Queue<'t>,
    pub order: &'w mut dyn Order,
    pub cluster: &'w Cluster<'t>,
    pub overdue: Overdue,
    reranks: bool,
    /// The job last handed out.
    current: Option<(Rank, Spot)>,
    /// Whether every job will start, whatever the ranking.
    is_uncontested: bool,
    /// Whether the heads must be found again from the start.
    is_stale: bool,
    /// Whether the jobs already visited get another turn then.
    must_restart: bool,
}

impl<'w, 't> Walk<'w, 't> {
    pub fn new(queue: &'w mut Queue<'t>, order: &'w mut dyn Order, cluster: &'w Cluster<'t>, overdue: Overdue) -> Self {
        let mut walk = Self {
            queue,
            reranks: order.ranks_after_each_start(),
            order,
            cluster,
            overdue,
            current: None,
            is_uncontested: false,
            is_stale: true,
            must_restart: false,
        };
        walk.queue.scratch.marks.clear();
        walk.queue.scratch.marks.resize(walk.queue.loose.len(), Mark::Unseen);
        walk.forget_visits();
        walk
    }

    /// Spares the scoring if all jobs fit together into `free` tokens, and the round may start `most` jobs.
    pub fn skip_ranking_if_all_fit(&mut self, free: u32, most: usize) {
        let Queue { loose, len, .. } = &*self.queue;
        let left = || {
            loose.iter().try_fold(free, |left, job| {
                left.checked_sub(job.tokens).filter(|_| self.order.headroom(job) == u32::MAX)
            })
        };
        self.is_uncontested = !self.reranks && loose.len() == *len && *len <= most && left().is_some();
    }

    fn forget_visits(&mut self) {
        let Queue { groups, occupied, scratch, .. } = &mut *self.queue;
        occupied.iter().for_each(|&group| groups[group as usize].visited = None);
        if self.current.is_some() {
            scratch.marks.iter_mut().filter(|mark| **mark == Mark::Visited).for_each(|mark| *mark = Mark::Unseen);
        }
    }

    pub fn rank(&self) -> Option<Rank> {
        self.current.map(|(rank, _)| rank)
    }

    /// The next eligible job that `could_start` accepts, or that is overdue. Within a round
    /// `could_start` may only grow stricter, unless [`Self::reopen`] is called.
    pub fn next(&mut self, could_start: impl Fn(u32, i64) -> bool) -> Option<Waiting<'t>> {
        if let ([group], [], false) = (&self.queue.occupied[..], &self.queue.loose[..], self.reranks) {
            return self.next_in_only_group(*group, &could_start);
        }
        match self.current {
            _ if self.is_stale => self.find_heads(&could_start),
            Some((_, Spot::Group(group))) => {
                self.advance(group, self.queue.groups[group as usize].visited, None, &could_start)
            }
            _ => {}
        }
        while let Some((rank, spot)) = self.queue.scratch.heads.pop() {
            match spot {
                Spot::Loose(at) if self.accepts(&self.queue.loose[at as usize], &could_start) => {
                    self.queue.scratch.marks[at as usize] = Mark::Visited;
                    self.current = Some((rank, spot));
                    return Some(self.queue.loose[at as usize].clone());
                }
                Spot::Loose(_) => {}
                Spot::Group(group) => {
                    let Entry { key, job, .. } = self.queue.groups[group as usize].front.take()?;
                    if self.accepts(&job, &could_start) {
                        self.queue.groups[group as usize].visited = Some(key);
                        self.current = Some((rank, spot));
                        return Some(job);
                    }
                    self.advance(group, Some(key), None, &could_start);
                }
            }
        }
        None
    }

    /// With one lane there is nothing to merge.
    #[inline]
    fn next_in_only_group(&mut self, group: u32, could_start: &impl Fn(u32, i64) -> bool) -> Option<Waiting<'t>> {
        let Group { line, visited, .. } = &mut self.queue.groups[group as usize];
        let headroom = self.order.headroom(&line.last()?.job);
        let Entry { key, job, .. } = line.first(&mut |entry| Some(entry.key) <= *visited, &|tokens, cost| {
            tokens <= headroom && could_start(tokens, cost)
        })?;
        *visited = Some(key);
        self.current = Some((Rank::of(&job, self.order, self.cluster, self.overdue), Spot::Group(group)));
        Some(job)
    }

    #[inline]
    fn accepts(&self, job: &Waiting, could_start: &impl Fn(u32, i64) -> bool) -> bool {
        (could_start(job.tokens, self.queue.cost.of(job)) || self.overdue.includes(job))
            && job.tokens <= self.order.headroom(job)
    }

    fn find_heads(&mut self, could_start: &impl Fn(u32, i64) -> bool) {
        self.is_stale = false;
        if std::mem::take(&mut self.must_restart) {
            self.forget_visits();
        }
        // Where ranks hold for the round, the walk goes on from its rank; otherwise, with the jobs not yet visited.
        let passed = self.rank().filter(|_| !self.reranks);
        self.queue.scratch.heads.clear();
        for (at, job) in self.queue.loose.iter().enumerate() {
            if self.queue.scratch.marks[at] == Mark::Unseen
                && (could_start(job.tokens, self.queue.cost.of(job)) || self.overdue.includes(job))
            {
                let rank = if self.is_uncontested {
                    Rank(job.index.into())
                } else {
                    Rank::of(job, self.order, self.cluster, self.overdue)
                };
                if passed < Some(rank) {
                    self.queue.scratch.heads.push((rank, Spot::Loose(at as u32)));
                }
            }
        }
        for at in 0..self.queue.occupied.len() {
            let group = self.queue.occupied[at];
            self.advance(group, self.queue.groups[group as usize].visited, passed, could_start);
        }
    }

    /// Finds a group's next candidate past `key` and past `rank`.
    fn advance(&mut self, group: u32, key: Option<Key>, rank: Option<Rank>, could_start: &impl Fn(u32, i64) -> bool) {
        let members = &mut self.queue.groups[group as usize];
        let Some(headroom) = members.line.last().map(|entry| self.order.headroom(&entry.job)) else { return };
        let mut is_behind = |entry: &Entry| {
            Some(entry.key) <= key
                || rank.is_some_and(|rank| Rank::of(&entry.job, self.order, self.cluster, self.overdue) <= rank)
        };
        members.front =
            members.line.first(&mut is_behind, &|tokens, cost| tokens <= headroom && could_start(tokens, cost));
        if let Some(front) = &members.front {
            self.queue
                .scratch
                .heads
                .push((Rank::of(&front.job, self.order, self.cluster, self.overdue), Spot::Group(group)));
        }
    }

    /// Drops at once the loose jobs that a much stricter `could_start` would drop one by one.
    pub fn narrow(&mut self, could_start: impl Fn(u32, i64) -> bool) {
        let Queue { scratch, loose, cost, .. } = &mut *self.queue;
        scratch.heads.retain(|&(_, spot)| match spot {
            Spot::Loose(at) => could_start(loose[at as usize].tokens, cost.of(&loose[at as usize])),
            Spot::Group(_) => true,
        });
    }

    /// Takes the job last handed out from the queue.
    pub fn take(&mut self) {
        let queue = &mut *self.queue;
        match self.current {
            Some((_, Spot::Loose(at))) => {
                queue.scratch.marks[at as usize] = Mark::Taken;
                queue.scratch.taken.push(at);
            }
            Some((_, Spot::Group(group))) => {
                let group = &mut queue.groups[group as usize];
                group.visited.into_iter().for_each(|key| group.line.remove(key));
            }
            None => return,
        }
        queue.len -= 1;
        self.is_stale |= self.reranks;
    }

    /// Says that tokens have been freed, so that jobs further on may fit after all.
    pub fn reopen(&mut self) {
        self.is_stale = true;
        self.must_restart = self.reranks;
    }
}

impl Drop for Walk<'_, '_> {
    fn drop(&mut self) {
        let Queue { groups, occupied, loose, scratch, .. } = &mut *self.queue;
        scratch.taken.sort_unstable();
        scratch.taken.drain(..).rev().for_each(|at| _ = loose.swap_remove(at as usize));
        occupied.retain(|&group| groups[group as usize].line.last().is_some());
    }
}
