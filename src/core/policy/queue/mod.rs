//! The waiting jobs of a pool, stored so that a round does not have to look at all of them.
//!
//! Each job is in one of three places: a *lane* (`lane`) keeps its jobs sorted, a *job group*
//! (`job_group`) keeps bounds on the ranks of its members, and the remaining *loose* jobs are
//! scored in every round, which is fastest while they are few. `walk` merges the three in rank
//! order, with its current candidates in `heads`. `ranking_context` supplies the ranks, and `cost`
//! says what a start depends on apart from tokens.

mod cost;
mod heads;
mod job_group;
mod lane;
mod ranking_context;
mod walk;

use rustc_hash::FxHashMap;

pub use self::cost::Cost;
pub use self::job_group::work_of;
use self::job_group::{JobGroup, Member, ROOT};
use self::lane::{Entry, Key, LaneTree};
pub use self::ranking_context::{Batch, Rank, RankingContext};
pub use self::walk::{Walk, Wanted};
use super::ranker::Likeness;
use crate::core::engine::{Handle, State};
use crate::core::estimate::Kind;
use crate::core::model::Guard;
use crate::core::model::Overdue;
use crate::core::stats::sortable;

#[derive(Clone)]
struct OpenLane {
    tree: LaneTree,
    /// The next job that the walk in progress will consider.
    front: Option<Entry>,
    /// The last job of this lane that the walk has returned.
    visited: Option<Key>,
}

#[derive(Debug, Clone, Copy)]
struct Loose {
    job: Handle,
    tokens: u32,
}

/// What the members of a job group have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct JobGroupKey {
    ranker_group: u128,
    limit_group: u32,
    is_sorted: bool,
    urgency: u8,
    was_yielded: bool,
    /// The kind of the jobs, if estimates from history matter to the ranker or the queue.
    kind: Option<Kind>,
    /// The size classes of the jobs' tokens, estimates and limits. Narrower classes give tighter
    /// bounds.
    sizes: [u16; 3],
}

/// The thresholds at which loose jobs are gathered into job groups.
#[derive(Clone, Copy)]
struct Gathering {
    fewest_loose: usize,
    fewest_members: usize,
    /// Twice the smallest number of loose jobs since the last gathering. Waiting for that many
    /// keeps the work of gathering proportional to the number of new jobs.
    next_at: usize,
}

#[derive(Clone)]
pub struct Queue {
    cost: Cost,
    /// Lanes are not used with a guard, which can move any job, or with costs that change while
    /// jobs wait.
    has_lanes: bool,
    /// Whether the queue itself reads estimates, whatever the ranker does.
    reads_estimates: bool,
    lanes: Vec<OpenLane>,
    lane_numbers: FxHashMap<(u64, u32), u32>,
    /// The lanes that hold jobs.
    occupied: Vec<u32>,
    job_groups: Vec<(JobGroupKey, JobGroup)>,
    job_group_numbers: FxHashMap<JobGroupKey, usize>,
    loose: Vec<Loose>,
    gathering: Gathering,
    len: usize,
    scratch: walk::Scratch,
}

/// The number's size class on a logarithmic scale with `1 << bits` classes for each doubling.
fn rough_size(number: i64, bits: u32) -> u16 {
    ((number as f32).to_bits() >> (23 - bits)) as u16
}

impl Queue {
    pub fn new(cost: Cost, guard: Option<Guard>) -> Self {
        Self {
            cost,
            has_lanes: guard.is_none() && !cost.follows_history(),
            reads_estimates: cost.follows_history()
                || guard.is_some_and(|guard| guard.reads_backlog()),
            lanes: Vec::new(),
            lane_numbers: FxHashMap::default(),
            occupied: Vec::new(),
            job_groups: Vec::new(),
            job_group_numbers: FxHashMap::default(),
            loose: Vec::new(),
            gathering: Gathering {
                fewest_loose: 256,
                fewest_members: 8,
                next_at: 0,
            },
            len: 0,
            scratch: walk::Scratch::default(),
        }
    }

    /// Keeps every job loose. A rule that walks the queue in two different orders needs this.
    pub fn all_loose(self) -> Self {
        Self {
            has_lanes: false,
            gathering: Gathering {
                fewest_loose: usize::MAX,
                ..self.gathering
            },
            ..self
        }
    }

    #[cfg(test)]
    pub fn gather_early(&mut self) {
        if self.gathering.fewest_loose < usize::MAX {
            self.gathering = Gathering {
                fewest_loose: 2,
                fewest_members: 1,
                next_at: 0,
            };
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, handle: Handle, ranking_context: &mut RankingContext) {
        let (state, job) = (ranking_context.state, ranking_context.state.job(handle));
        self.len += 1;
        let may_take_lane = self.has_lanes && ranking_context.head != Some(job.id);
        if let Some(lane) = may_take_lane
            .then(|| ranking_context.ranker.lane(job, state))
            .flatten()
        {
            let number = *self
                .lane_numbers
                .entry((lane.group, ranking_context.limit_group(job)))
                .or_insert_with(|| {
                    self.lanes.push(OpenLane {
                        tree: LaneTree::Leaf(Vec::new()),
                        front: None,
                        visited: None,
                    });
                    self.lanes.len() as u32 - 1
                });
            let tree = &mut self.lanes[number as usize].tree;
            if tree.last().is_none() {
                self.occupied.push(number);
            }
            let (key, cost) = ((sortable(lane.key), job.id), self.cost.of(handle, state));
            return tree.insert(Entry {
                key,
                cost,
                tokens: job.tokens(),
                job: handle,
            });
        }
        let place = (!self.job_groups.is_empty())
            .then(|| self.job_group_place(handle, ranking_context))
            .flatten();
        match place.and_then(|(key, member)| Some((*self.job_group_numbers.get(&key)?, member))) {
            Some((number, member)) => self.job_groups[number].1.push(member, self.cost, state),
            None => self.loose.push(Loose {
                job: handle,
                tokens: job.tokens(),
            }),
        }
    }

    /// Removes a job that leaves between two walks. A job outside the lanes needs a linear search.
    pub fn remove(&mut self, handle: Handle, ranking_context: &mut RankingContext) {
        let (state, job) = (ranking_context.state, ranking_context.state.job(handle));
        self.len -= 1;
        if let Some(at) = self.loose.iter().position(|loose| loose.job == handle) {
            self.loose.swap_remove(at);
        } else if let Some(lane) = self
            .has_lanes
            .then(|| ranking_context.ranker.lane(job, state))
            .flatten()
        {
            let number = self.lane_numbers[&(lane.group, ranking_context.limit_group(job))];
            let tree = &mut self.lanes[number as usize].tree;
            tree.remove((sortable(lane.key), job.id));
            if tree.last().is_none() {
                self.occupied.retain(|&other| other != number);
            }
        } else {
            let mut job_groups = self.job_groups.iter().enumerate();
            let place = job_groups
                .find_map(|(number, (_, job_group))| Some((number, job_group.position(handle)?)));
            if let Some((number, position)) = place {
                self.job_groups[number].1.remove(position, self.cost, state);
                if self.job_groups[number].1.is_empty() {
                    self.drop_job_group(number);
                }
            }
        }
    }

    /// The key of the job group that the job belongs in and its entry there, or `None` if the job
    /// must stay loose.
    fn job_group_place(
        &self,
        handle: Handle,
        ranking_context: &mut RankingContext,
    ) -> Option<(JobGroupKey, Member)> {
        let (state, job) = (ranking_context.state, ranking_context.state.job(handle));
        let likeness = ranking_context.ranker.likeness(job, state);
        let is_head = ranking_context.head == Some(job.id);
        let (ranker_group, keys) = match likeness.filter(|_| !is_head)? {
            Likeness::Sorted { group, keys } => (group.into(), Some(keys.map(sortable))),
            Likeness::Bounded { group } => (group, None),
        };
        let is_by_kind = state.history.is_some() && (self.reads_estimates || keys.is_none());
        let key = JobGroupKey {
            ranker_group,
            limit_group: ranking_context.limit_group(job),
            is_sorted: keys.is_some(),
            urgency: job.request.urgency(),
            was_yielded: job.progress() > 0,
            kind: is_by_kind.then_some(job.kind),
            sizes: match keys {
                // If all members have the same claim, the smallest token count of a branch says
                // exactly whether the branch holds a job that could start.
                Some(_) if matches!(self.cost, Cost::Claim) => {
                    [self.cost.of(handle, state) as u16, 0, 0]
                }
                Some(_) => [rough_size(job.tokens().into(), 0), 0, 0],
                None => [job.tokens().into(), job.declared, job.request.limit]
                    .map(|size| rough_size(size, 2)),
            },
        };
        Some((
            key,
            Member {
                job: handle,
                keys: keys.unwrap_or_default(),
            },
        ))
    }

    /// Once many jobs are loose, moves each job that has enough similar jobs into a job group.
    pub fn gather(&mut self, ranking_context: &mut RankingContext) {
        let Gathering {
            fewest_loose,
            fewest_members,
            next_at,
        } = self.gathering;
        if self.loose.len() < fewest_loose.max(next_at) {
            self.gathering.next_at = next_at.min(2 * self.loose.len());
            return;
        }
        let mut loose = std::mem::take(&mut self.loose);
        loose.sort_unstable_by_key(|loose| ranking_context.state.unestimated(loose.job).id);
        let places: Vec<_> = loose
            .iter()
            .map(|loose| self.job_group_place(loose.job, ranking_context))
            .collect();
        let mut counts: FxHashMap<JobGroupKey, usize> = FxHashMap::default();
        places
            .iter()
            .flatten()
            .for_each(|(key, _)| *counts.entry(*key).or_default() += 1);
        for (loose, place) in loose.into_iter().zip(places) {
            match place.filter(|(key, _)| {
                counts[key] >= fewest_members || self.job_group_numbers.contains_key(key)
            }) {
                None => self.loose.push(loose),
                Some((key, member)) => {
                    let number = *self.job_group_numbers.entry(key).or_insert_with(|| {
                        self.job_groups.push((key, JobGroup::new(key.is_sorted)));
                        self.job_groups.len() - 1
                    });
                    self.job_groups[number]
                        .1
                        .push(member, self.cost, ranking_context.state);
                }
            }
        }
        self.gathering.next_at = 2 * self.loose.len();
    }

    fn drop_job_group(&mut self, number: usize) {
        self.job_group_numbers
            .remove(&self.job_groups.swap_remove(number).0);
        if let Some((moved, _)) = self.job_groups.get(number) {
            self.job_group_numbers.insert(*moved, number);
        }
    }

    /// Every job, in no particular order.
    pub fn handles(&self) -> impl Iterator<Item = Handle> {
        let in_lanes = self
            .occupied
            .iter()
            .flat_map(|&lane| self.lanes[lane as usize].tree.iter());
        let in_job_groups = self
            .job_groups
            .iter()
            .flat_map(|(_, job_group)| job_group.handles());
        self.loose
            .iter()
            .map(|loose| loose.job)
            .chain(in_lanes)
            .chain(in_job_groups)
    }

    /// The estimated time that the cluster needs to work off the queue, if that is more than
    /// `peak`. Lanes are ignored here and in `has_unimportant_job`, because only a guard calls
    /// these methods and a queue with a guard has no lanes.
    pub fn backlog_above(&mut self, peak: f64, state: &State) -> Option<f64> {
        let loose: f64 = self
            .loose
            .iter()
            .map(|loose| work_of(state.job(loose.job)))
            .sum();
        let above = |in_job_groups: f64| {
            Some((loose + in_job_groups) / f64::from(state.cluster.capacity()))
                .filter(|&backlog| backlog > peak)
        };
        // Try a cheap upper bound before computing the exact work.
        let upper_bound: f64 = self
            .job_groups
            .iter()
            .map(|(_, job_group)| job_group.most_work(state))
            .sum();
        above(upper_bound)?;
        let exact: f64 = self
            .job_groups
            .iter_mut()
            .map(|(_, job_group)| job_group.work(state))
            .sum();
        above(exact)
    }

    /// Whether any overdue job is not important.
    pub fn has_unimportant_job(&self, overdue: Overdue, state: &State) -> bool {
        let is_match = |job: Handle| {
            let job = state.unestimated(job);
            overdue.includes(job) && !job.request.x.is_important()
        };
        let has_match = |job_group: &JobGroup| {
            job_group
                .find(
                    ROOT,
                    &|node| job_group.may_be_overdue(node, overdue),
                    &is_match,
                )
                .is_some()
        };
        self.loose.iter().any(|loose| is_match(loose.job))
            || self
                .job_groups
                .iter()
                .any(|(key, job_group)| key.urgency > 0 && has_match(job_group))
    }
}
