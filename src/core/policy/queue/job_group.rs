//! A job group holds similar jobs whose order changes as they wait or as their estimates change, so
//! that they cannot share a lane.
//!
//! The group is a binary tree of summaries over its members. Each summary bounds the ranks under
//! it, so a walk only opens the branches that could hold the next job, and only scores the few jobs
//! there.

use super::cost::Cost;
use super::ranking_context::{Rank, RankingContext};
use crate::core::engine::{Handle, Job, JobId, State};
use crate::core::features::Extent;
use crate::core::model::Overdue;
use crate::core::stats::Interval;
use crate::core::workload::time::Millis;

/// The number of members under one leaf of the tree.
const BUCKET: usize = 8;
/// Node `n` has the children `2n` and `2n + 1`.
pub const ROOT: u32 = 1;

#[derive(Debug, Clone, Copy)]
pub struct Member {
    pub job: Handle,
    /// In a sorted job group, the job's two keys as sortable bits.
    pub keys: [u64; 2],
}

#[derive(Debug, Clone, Copy)]
struct Summary {
    first: JobId,
    /// For each of the two keys, `best` holds the member with the lowest value and `worst` the
    /// member with the highest.
    best: [(u64, Handle); 2],
    worst: [(u64, Handle); 2],
    tokens: Interval<u32>,
    submit: Interval<Millis>,
    waiting_since: Interval<Millis>,
    progress: Interval<Millis>,
    declared: Interval<Millis>,
    limit: Interval<Millis>,
    /// The lowest cost of any member. It is 0 if costs follow the history.
    least_cost: i64,
}

impl Summary {
    fn of(member: Member, cost: Cost, state: &State) -> Self {
        let job = state.unestimated(member.job);
        Self {
            first: job.id,
            best: member.keys.map(|key| (key, member.job)),
            worst: member.keys.map(|key| (key, member.job)),
            tokens: Interval::point(job.tokens()),
            submit: Interval::point(job.request.submit),
            waiting_since: Interval::point(job.waiting_since),
            progress: Interval::point(job.progress()),
            declared: Interval::point(job.declared),
            limit: Interval::point(job.request.limit_or_estimate()),
            least_cost: if cost.follows_history() {
                0
            } else {
                cost.of(member.job, state)
            },
        }
    }

    fn join(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            best: [0, 1].map(|key| {
                if other.best[key].0 < self.best[key].0 {
                    other.best[key]
                } else {
                    self.best[key]
                }
            }),
            worst: [0, 1].map(|key| {
                if other.worst[key].0 > self.worst[key].0 {
                    other.worst[key]
                } else {
                    self.worst[key]
                }
            }),
            tokens: self.tokens.join(other.tokens),
            submit: self.submit.join(other.submit),
            waiting_since: self.waiting_since.join(other.waiting_since),
            progress: self.progress.join(other.progress),
            declared: self.declared.join(other.declared),
            limit: self.limit.join(other.limit),
            least_cost: self.least_cost.min(other.least_cost),
        }
    }

    fn any_member<'s>(&self, state: &'s State) -> &'s Job {
        state.unestimated(self.best[0].1)
    }

    /// The range of the members' estimates. With a history, the result is only valid if the members
    /// are of one kind.
    fn estimates(&self, state: &State) -> Interval<Millis> {
        let job = self.any_member(state);
        state.history.as_ref().map_or(self.declared, |history| {
            Interval::point(history.estimate(job.kind))
        })
    }

    fn extent<'s>(&self, state: &'s State) -> Extent<'s> {
        let Self {
            tokens,
            submit,
            waiting_since,
            progress,
            limit,
            ..
        } = *self;
        Extent {
            like: self.any_member(state),
            tokens,
            submit,
            waiting_since,
            progress,
            estimate: self.estimates(state),
            limit,
        }
    }

    fn may_be_overdue(&self, overdue: Overdue) -> bool {
        overdue.reaches(self.waiting_since.least, self.tokens.most)
    }
}

/// A tree of similar waiting jobs. All members have the same headroom and the same urgency.
#[derive(Debug, Clone)]
pub struct JobGroup {
    is_sorted: bool,
    /// The members, sorted by their first key at the last rebuild and followed by later arrivals. A
    /// member that has left is replaced by `None`.
    members: Vec<Option<Member>>,
    /// How many members have arrived out of key order. Each of them loosens the bounds above it.
    strays: usize,
    len: usize,
    /// The summaries in heap order, with the leaves in the second half.
    nodes: Vec<Option<Summary>>,
    /// The version of the history, and the members' total work at that version.
    work: Option<(u32, f64)>,
}

/// The job's estimated work, which is its tokens times its estimate.
pub fn work_of(job: &Job) -> f64 {
    f64::from(job.tokens()) * job.estimate() as f64
}

fn version(job: &Job, state: &State) -> u32 {
    state
        .history
        .as_ref()
        .map_or(0, |history| history.run_times.version(job.kind))
}

impl JobGroup {
    pub fn new(is_sorted: bool) -> Self {
        Self {
            is_sorted,
            members: Vec::new(),
            strays: 0,
            len: 0,
            nodes: vec![None; 2],
            work: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn leaves(&self) -> usize {
        self.nodes.len() / 2
    }

    pub fn handles(&self) -> impl Iterator<Item = Handle> {
        self.members.iter().flatten().map(|member| member.job)
    }

    pub fn member(&self, position: u32) -> Option<Handle> {
        self.members[position as usize].map(|member| member.job)
    }

    pub fn position(&self, job: Handle) -> Option<u32> {
        (0..self.members.len() as u32).find(|&position| self.member(position) == Some(job))
    }

    pub fn any_member(&self) -> Option<Handle> {
        self.nodes[ROOT as usize]
            .as_ref()
            .map(|summary| summary.best[0].1)
    }

    /// The positions of the members under a leaf, or `None` if the node is not a leaf.
    pub fn bucket(&self, node: u32) -> Option<std::ops::Range<u32>> {
        let first = (node as usize).checked_sub(self.leaves())? * BUCKET;
        Some(first as u32..(first + BUCKET).min(self.members.len()) as u32)
    }

    pub fn push(&mut self, member: Member, cost: Cost, state: &State) {
        let is_stray = self.nodes[ROOT as usize]
            .as_ref()
            .is_some_and(|all| member.keys[0] < all.worst[0].0);
        self.strays += usize::from(is_stray);
        if self.members.len() == self.leaves() * BUCKET || self.strays > BUCKET + self.len / 32 {
            self.rebuild(cost, state);
        }
        let summary = Summary::of(member, cost, state);
        let mut node = self.leaves() + self.members.len() / BUCKET;
        while node > 0 {
            self.nodes[node] = Some(self.nodes[node].map_or(summary, |known| known.join(summary)));
            node /= 2;
        }
        self.members.push(Some(member));
        self.len += 1;
        self.count_work(member.job, 1.0, state);
    }

    /// Removes a member. The other members keep their positions, so that a walk can continue.
    pub fn remove(&mut self, position: u32, cost: Cost, state: &State) {
        let Some(member) = self.members[position as usize].take() else {
            return;
        };
        self.len -= 1;
        self.count_work(member.job, -1.0, state);
        let mut node = self.leaves() + position as usize / BUCKET;
        while node > 0 {
            self.summarise(node, cost, state);
            node /= 2;
        }
    }

    fn summarise(&mut self, node: usize, cost: Cost, state: &State) {
        self.nodes[node] = match self.bucket(node as u32) {
            Some(bucket) => {
                let members = bucket.filter_map(|position| self.members[position as usize]);
                members
                    .map(|member| Summary::of(member, cost, state))
                    .reduce(Summary::join)
            }
            None => self.nodes[2 * node..2 * node + 2]
                .iter()
                .flatten()
                .copied()
                .reduce(Summary::join),
        };
    }

    /// Sorts the members, closes the gaps, and leaves room for half as many members again.
    fn rebuild(&mut self, cost: Cost, state: &State) {
        self.members.retain(Option::is_some);
        self.members
            .sort_by_key(|member| member.map(|member| member.keys[0]));
        self.strays = 0;
        self.nodes = vec![None; 2 * (self.len * 3 / 2 / BUCKET + 1).next_power_of_two()];
        (1..self.nodes.len())
            .rev()
            .for_each(|node| self.summarise(node, cost, state));
    }

    fn count_work(&mut self, job: Handle, sign: f64, state: &State) {
        let current = self
            .work
            .filter(|&(at, _)| at == version(state.unestimated(job), state));
        self.work = current.map(|(at, work)| (at, work + sign * work_of(state.job(job))));
    }

    fn known_work(&self, state: &State) -> Option<f64> {
        let job = state.unestimated(self.any_member()?);
        self.work
            .filter(|&(at, _)| at == version(job, state))
            .map(|(_, work)| work)
    }

    /// An upper bound on the members' total work, computed without visiting each member.
    pub fn most_work(&self, state: &State) -> f64 {
        let bound = |all: &Summary| {
            self.len as f64 * f64::from(all.tokens.most) * all.estimates(state).most as f64
        };
        self.known_work(state)
            .unwrap_or_else(|| self.nodes[ROOT as usize].as_ref().map_or(0.0, bound))
    }

    pub fn work(&mut self, state: &State) -> f64 {
        let Some(job) = self.any_member() else {
            return 0.0;
        };
        let work = self
            .known_work(state)
            .unwrap_or_else(|| self.handles().map(|job| work_of(state.job(job))).sum());
        self.work = Some((version(state.unestimated(job), state), work));
        work
    }

    /// Lower bounds on the tokens and the cost of the members under the node. Returns `None` if no
    /// member there needs at most `most_tokens`.
    #[inline]
    pub fn least_needs(
        &self,
        node: u32,
        cost: Cost,
        most_tokens: u32,
        state: &State,
    ) -> Option<(u32, i64)> {
        let summary = self.nodes[node as usize]
            .as_ref()
            .filter(|summary| summary.tokens.least <= most_tokens)?;
        let least_cost = match cost {
            Cost::Duration {
                durations,
                is_guarding,
            } if cost.follows_history() && summary.progress.most == 0 => durations.in_all(
                summary.any_member(state),
                summary.estimates(state).least,
                is_guarding,
            ),
            _ => summary.least_cost,
        };
        Some((summary.tokens.least, least_cost))
    }

    #[inline]
    pub fn may_be_overdue(&self, node: u32, overdue: Overdue) -> bool {
        self.nodes[node as usize]
            .as_ref()
            .is_some_and(|summary| summary.may_be_overdue(overdue))
    }

    /// The first member that `is_wanted` accepts. The search only descends into nodes that
    /// `is_promising` accepts.
    pub fn find(
        &self,
        node: u32,
        is_promising: &impl Fn(u32) -> bool,
        is_wanted: &impl Fn(Handle) -> bool,
    ) -> Option<Handle> {
        match self.bucket(node) {
            _ if !is_promising(node) => None,
            Some(bucket) => bucket
                .filter_map(|position| self.member(position))
                .find(|&job| is_wanted(job)),
            None => [2 * node, 2 * node + 1]
                .into_iter()
                .find_map(|child| self.find(child, is_promising, is_wanted)),
        }
    }

    /// Whether every member under the node is known to rank before `rank`.
    pub fn is_before(&self, node: u32, rank: Rank, ranking_context: &mut RankingContext) -> bool {
        let Some(summary) = self.nodes[node as usize].as_ref() else {
            return false;
        };
        let tier = ranking_context
            .overdue
            .tier(false, &summary.any_member(ranking_context.state).request);
        if !self.is_sorted {
            let upper_bound = ranking_context.ranker.upper_bound(
                &summary.extent(ranking_context.state),
                ranking_context.state,
            );
            // A NaN score ranks after even an infinite one, so an infinite bound proves nothing.
            return upper_bound.is_finite() && Rank::new(tier, upper_bound, JobId(u32::MAX)) < rank;
        }
        let [(_, first), (_, second)] = summary.worst;
        let mut is_before =
            |job| Rank::new(tier, ranking_context.score(job), JobId(u32::MAX)) < rank;
        is_before(first) && (first == second || is_before(second))
    }

    /// A lower bound on the ranks of the members under the node.
    pub fn lower_bound(&self, node: u32, ranking_context: &mut RankingContext) -> Option<Rank> {
        let (summary, state) = (self.nodes[node as usize].as_ref()?, ranking_context.state);
        let (like, is_overdue) = (
            summary.any_member(state),
            summary.may_be_overdue(ranking_context.overdue),
        );
        let score = match summary.best {
            _ if is_overdue => summary.waiting_since.least as f64,
            [(_, first), (_, second)] if self.is_sorted && first == second => {
                ranking_context.score(first)
            }
            [(_, first), (_, second)] if self.is_sorted => ranking_context
                .score(first)
                .min(ranking_context.score(second)),
            _ => ranking_context
                .ranker
                .lower_bound(&summary.extent(state), state),
        };
        Some(Rank::new(
            ranking_context.overdue.tier(is_overdue, &like.request),
            score,
            summary.first,
        ))
    }
}
