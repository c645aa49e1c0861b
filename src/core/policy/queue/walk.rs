//! A walk returns the waiting jobs to an admission rule in rank order during one round. It merges
//! the lanes, the job groups and the loose jobs, and skips the jobs that the rule does not want.
//! The current candidates of the merge are called *heads*.

use super::cost::Cost;
use super::heads::Heads;
use super::job_group::ROOT;
use super::lane::{Entry, Key};
use super::ranking_context::{Batch, Rank, RankingContext};
use super::{Loose, OpenLane, Queue};
use crate::core::engine::{Handle, JobId};

/// The location of a candidate. A node of a job group stands for all the members under it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spot {
    Lane(u32),
    Loose(u32),
    Node { job_group: u32, node: u32 },
    Member { job_group: u32, position: u32 },
}

/// Buffers that outlive a round, so that rounds do not allocate.
#[derive(Clone, Default)]
pub(super) struct Scratch {
    heads: Heads<(Rank, Spot)>,
    /// The candidates outside the lanes that were not wanted. They are kept because a yield may
    /// make them wanted.
    parked: Vec<Spot>,
    batch: Batch,
    /// By handle, the pass in which a job outside the lanes was last returned.
    visited_in: Vec<u64>,
    pass: u64,
    taken_loose: Vec<u32>,
    emptied_job_groups: Vec<u32>,
}

/// Describes the jobs that an admission rule wants to see next.
#[derive(Clone, Copy)]
pub struct Wanted<F> {
    /// No job with more tokens is wanted. Checking this first saves calls of `could_start`.
    pub most_tokens: u32,
    /// A test of a job's tokens and cost. If it accepts a pair, it must also accept fewer tokens
    /// and a lower cost.
    pub could_start: F,
    /// Whether an overdue job is wanted even if it cannot start.
    pub or_overdue: bool,
}

pub struct Walk<'w, 'j> {
    queue: &'w mut Queue,
    pub ranking_context: &'w mut RankingContext<'j>,
    cost: Cost,
    reranks: bool,
    /// The rank and location of the job that was last returned. There is no rank if the queue is a
    /// single lane.
    current: Option<(Option<Rank>, Spot)>,
    /// Whether every job will start, whatever the ranking.
    is_uncontested: bool,
    /// Whether the heads must be found again from the start.
    is_stale: bool,
    /// Whether the rule may now want jobs that it did not want when the heads were found.
    is_wider: bool,
    /// Whether the jobs already visited get another turn when the heads are next found.
    must_restart: bool,
}

/// The token count that marks a loose job as taken. The job keeps its position until the walk is
/// over.
const TAKEN: u32 = 0;

impl<'w, 'j> Walk<'w, 'j> {
    pub fn new(queue: &'w mut Queue, ranking_context: &'w mut RankingContext<'j>) -> Self {
        let (cost, reranks) = (queue.cost, ranking_context.changes_with_each_start());
        let mut walk = Self {
            queue,
            ranking_context,
            cost,
            reranks,
            current: None,
            is_uncontested: false,
            is_stale: true,
            is_wider: false,
            must_restart: false,
        };
        walk.forget_visits();
        walk
    }

    pub fn jobs_left(&self) -> usize {
        self.queue.len
    }

    /// Whether the ranking can change within the round.
    pub fn reranks(&self) -> bool {
        self.reranks
    }

    pub fn cost_of(&self, job: Handle) -> i64 {
        self.cost.of(job, self.ranking_context.state)
    }

    /// From now on, assumes that jobs run for at least their declared estimates. Returns true if
    /// that was not assumed before.
    pub fn start_guarding(&mut self) -> bool {
        let Cost::Duration { is_guarding, .. } = &mut self.cost else {
            return false;
        };
        !std::mem::replace(is_guarding, true)
    }

    /// Turns off scoring if the ranking cannot matter, because all jobs fit together into `free`
    /// tokens and there are no more than `most` of them.
    pub fn skip_ranking_if_all_fit(&mut self, free: u32, most: usize) {
        let Queue { loose, len, .. } = &*self.queue;
        let left = || {
            loose.iter().try_fold(free, |left, loose| {
                left.checked_sub(loose.tokens)
                    .filter(|_| self.ranking_context.headroom(loose.job) == u32::MAX)
            })
        };
        self.is_uncontested =
            !self.reranks && loose.len() == *len && *len <= most && left().is_some();
    }

    /// Whether any job needs at most `free` tokens, regardless of its limit.
    pub fn any_fits(&mut self, free: u32) -> bool {
        let Queue {
            loose,
            lanes,
            occupied,
            job_groups,
            ..
        } = &mut *self.queue;
        let state = self.ranking_context.state;
        free > 0
            && (loose.iter().any(|loose| loose.tokens <= free)
                || occupied
                    .iter()
                    .any(|&lane| lanes[lane as usize].tree.any_fits(free))
                || job_groups.iter().any(|(_, job_group)| {
                    job_group
                        .least_needs(ROOT, Cost::Claim, free, state)
                        .is_some()
                }))
    }

    /// The tokens and cost of some eligible job that is wanted, regardless of its rank.
    pub fn any(&mut self, wanted: &Wanted<impl Fn(u32, i64) -> bool>) -> Option<(u32, i64)> {
        let is_wanted = |job: Handle| self.accepts(job, wanted);
        let in_job_group = |job_group: usize| {
            self.queue.job_groups[job_group].1.find(
                ROOT,
                &|node| self.is_promising(job_group as u32, node, wanted),
                &is_wanted,
            )
        };
        let mut loose = self
            .queue
            .loose
            .iter()
            .filter(|loose| (TAKEN + 1..=wanted.most_tokens).contains(&loose.tokens));
        let found = loose
            .find(|loose| is_wanted(loose.job))
            .map(|loose| loose.job);
        let found = found
            .or_else(|| (0..self.queue.job_groups.len()).find_map(in_job_group))
            .or_else(|| {
                (0..self.queue.occupied.len()).find_map(|at| {
                    let tree = &mut self.queue.lanes[self.queue.occupied[at] as usize].tree;
                    let headroom = self
                        .ranking_context
                        .headroom(tree.last()?.job)
                        .min(wanted.most_tokens);
                    let could_start =
                        |tokens, cost| tokens <= headroom && (wanted.could_start)(tokens, cost);
                    let entry = tree.first(&mut |_| false, &could_start)?;
                    Some(entry.job)
                })
            });
        found.map(|job| {
            (
                self.ranking_context.state.unestimated(job).tokens(),
                self.cost_of(job),
            )
        })
    }

    fn forget_visits(&mut self) {
        let Queue {
            lanes,
            occupied,
            scratch,
            ..
        } = &mut *self.queue;
        occupied
            .iter()
            .for_each(|&lane| lanes[lane as usize].visited = None);
        scratch.pass += 1;
    }

    #[inline]
    fn is_visited(&self, job: Handle) -> bool {
        let scratch = &self.queue.scratch;
        self.reranks && scratch.visited_in.get(job.index()) == Some(&scratch.pass)
    }

    /// The next eligible job that is wanted. Within a round, `wanted` may only become stricter,
    /// unless [`Self::reopen`] is called.
    pub fn next(&mut self, wanted: &Wanted<impl Fn(u32, i64) -> bool>) -> Option<Handle> {
        if let Some(lane) = self.only_lane() {
            return self.next_in_only_lane(lane, wanted);
        }
        match self.current {
            _ if self.is_stale => self.find_heads(wanted),
            _ if self.is_wider => self.widen(wanted),
            Some((_, Spot::Lane(lane))) => {
                self.advance(lane, self.queue.lanes[lane as usize].visited, None, wanted)
            }
            _ => {}
        }
        while let Some((rank, spot)) = self
            .queue
            .scratch
            .heads
            .pop()
            .filter(|_| !self.ranking_context.has_failed())
        {
            let job = match spot {
                Spot::Loose(at) => self.queue.loose[at as usize].job,
                Spot::Member {
                    job_group,
                    position,
                } => self.queue.job_groups[job_group as usize]
                    .1
                    .member(position)?,
                Spot::Node { job_group, node } => {
                    self.open(job_group, node, wanted);
                    continue;
                }
                Spot::Lane(lane) => {
                    // A head is outdated if its lane has found another front since. Skipping it
                    // here is cheaper than removing it from the heads.
                    let front = self.queue.lanes[lane as usize]
                        .front
                        .take_if(|front| rank.is_of(front.key.1));
                    let Some(Entry { key, job, .. }) = front else {
                        continue;
                    };
                    if !self.accepts(job, wanted) {
                        self.advance(lane, Some(key), None, wanted);
                        continue;
                    }
                    self.queue.lanes[lane as usize].visited = Some(key);
                    self.current = Some((Some(rank), spot));
                    return Some(job);
                }
            };
            if self.accepts(job, wanted) {
                self.mark_visited(job);
                self.current = Some((Some(rank), spot));
                return Some(job);
            }
        }
        None
    }

    /// Records that the job has had its turn. This is only needed if ranks change within the round,
    /// since otherwise the walk's current rank shows which jobs it has passed.
    fn mark_visited(&mut self, job: Handle) {
        let Scratch {
            visited_in, pass, ..
        } = &mut self.queue.scratch;
        if self.reranks {
            visited_in.resize(visited_in.len().max(job.index() + 1), 0);
            visited_in[job.index()] = *pass;
        }
    }

    /// The lane that holds the whole queue, if there is one and ranks are fixed for the round. The
    /// walk then has nothing to merge.
    #[inline]
    fn only_lane(&self) -> Option<u32> {
        let Queue {
            occupied,
            loose,
            job_groups,
            ..
        } = &*self.queue;
        let &[lane] = &occupied[..] else { return None };
        (loose.is_empty() && job_groups.is_empty() && !self.reranks).then_some(lane)
    }

    /// Quickly skips up to `most` of the next eligible jobs, for as long as `passes` accepts their
    /// ids, tokens and costs. It may stop sooner, and [`Self::next`] continues from where it
    /// stopped. Returns the number of jobs skipped.
    #[inline]
    pub fn pass(&mut self, most: usize, mut passes: impl FnMut(JobId, u32, i64) -> bool) -> usize {
        let Some(lane) = self.only_lane() else {
            return 0;
        };
        let OpenLane { tree, visited, .. } = &mut self.queue.lanes[lane as usize];
        let headroom = tree
            .last()
            .map_or(0, |last| self.ranking_context.headroom(last.job));
        let (mut count, mut last) = (0, *visited);
        tree.all_past(last, &mut |entry: &Entry| {
            let Entry {
                key, tokens, cost, ..
            } = *entry;
            let is_passed = tokens <= headroom && count < most && passes(key.1, tokens, cost);
            if is_passed {
                (count, last) = (count + 1, Some(key));
            }
            is_passed
        });
        *visited = last;
        count
    }

    #[inline]
    fn next_in_only_lane(
        &mut self,
        lane: u32,
        wanted: &Wanted<impl Fn(u32, i64) -> bool>,
    ) -> Option<Handle> {
        let OpenLane { tree, visited, .. } = &mut self.queue.lanes[lane as usize];
        let headroom = self
            .ranking_context
            .headroom(tree.last()?.job)
            .min(wanted.most_tokens);
        let Entry { key, job, .. } = tree
            .first(&mut |entry| Some(entry.key) <= *visited, &|tokens, cost| {
                tokens <= headroom && (wanted.could_start)(tokens, cost)
            })?;
        *visited = Some(key);
        self.current = Some((None, Spot::Lane(lane)));
        Some(job)
    }

    #[inline]
    fn is_wanted(
        &self,
        job: Handle,
        tokens: u32,
        wanted: &Wanted<impl Fn(u32, i64) -> bool>,
    ) -> bool {
        (tokens <= wanted.most_tokens && (wanted.could_start)(tokens, self.cost_of(job)))
            || (wanted.or_overdue
                && self
                    .ranking_context
                    .overdue
                    .includes(self.ranking_context.state.unestimated(job)))
    }

    #[inline]
    fn accepts(&self, job: Handle, wanted: &Wanted<impl Fn(u32, i64) -> bool>) -> bool {
        let tokens = self.ranking_context.state.unestimated(job).tokens();
        self.is_wanted(job, tokens, wanted) && tokens <= self.ranking_context.headroom(job)
    }

    /// Whether a job under this node of a job group could be accepted.
    #[inline]
    fn is_promising(
        &self,
        job_group: u32,
        node: u32,
        wanted: &Wanted<impl Fn(u32, i64) -> bool>,
    ) -> bool {
        let (job_group, state) = (
            &self.queue.job_groups[job_group as usize].1,
            self.ranking_context.state,
        );
        let headroom = job_group
            .any_member()
            .map_or(0, |job| self.ranking_context.headroom(job));
        if wanted.or_overdue && job_group.may_be_overdue(node, self.ranking_context.overdue) {
            return job_group
                .least_needs(node, self.cost, headroom, state)
                .is_some();
        }
        let needs = job_group.least_needs(node, self.cost, headroom.min(wanted.most_tokens), state);
        needs.is_some_and(|(tokens, cost)| (wanted.could_start)(tokens, cost))
    }

    /// The rank up to which the walk has advanced. It is `None` if ranks change within the round,
    /// in which case the walk continues with the jobs that it has not visited.
    fn passed(&self) -> Option<Rank> {
        self.current
            .and_then(|(rank, _)| rank)
            .filter(|_| !self.reranks)
    }

    fn find_heads(&mut self, wanted: &Wanted<impl Fn(u32, i64) -> bool>) {
        (self.is_stale, self.is_wider) = (false, false);
        if std::mem::take(&mut self.must_restart) {
            self.forget_visits();
        }
        self.queue.scratch.heads.clear();
        self.queue.scratch.parked.clear();
        let Queue {
            lanes, occupied, ..
        } = &mut *self.queue;
        occupied
            .iter()
            .for_each(|&lane| lanes[lane as usize].front = None);
        let passed = self.passed();
        for at in 0..self.queue.loose.len() as u32 {
            let loose = self.queue.loose[at as usize];
            if self.is_uncontested {
                let id = self.ranking_context.state.unestimated(loose.job).id;
                self.queue
                    .scratch
                    .heads
                    .push((Rank::new(0, 0.0, id), Spot::Loose(at)));
            } else if loose.tokens != TAKEN {
                self.offer(loose.job, loose.tokens, at, Spot::Loose, wanted);
            }
        }
        self.rank_offered(passed, Spot::Loose);
        self.advance_lanes(wanted);
        (0..self.queue.job_groups.len() as u32)
            .for_each(|job_group| self.offer_node(job_group, ROOT, wanted));
    }

    fn advance_lanes(&mut self, wanted: &Wanted<impl Fn(u32, i64) -> bool>) {
        for at in 0..self.queue.occupied.len() {
            let lane = self.queue.occupied[at];
            self.advance(
                lane,
                self.queue.lanes[lane as usize].visited,
                self.passed(),
                wanted,
            );
        }
    }

    /// Reconsiders the candidates that were not wanted, and keeps the heads that are already
    /// ranked.
    fn widen(&mut self, wanted: &Wanted<impl Fn(u32, i64) -> bool>) {
        self.is_wider = false;

        self.advance_lanes(wanted);
        // Candidates that are parked again are appended after the ones that this loop reads.
        let parked = self.queue.scratch.parked.len();
        for at in 0..parked {
            let spot = self.queue.scratch.parked[at];
            let job = match spot {
                Spot::Loose(at) => Some(self.queue.loose[at as usize].job),
                Spot::Member {
                    job_group,
                    position,
                } => self.queue.job_groups[job_group as usize].1.member(position),
                Spot::Node { job_group, node } => {
                    self.offer_node(job_group, node, wanted);
                    None
                }
                Spot::Lane(_) => None,
            };
            if let Some(job) = job {
                self.offer(
                    job,
                    self.ranking_context.state.unestimated(job).tokens(),
                    0,
                    |_| spot,
                    wanted,
                );
                self.rank_offered(self.passed(), |_| spot);
            }
        }
        self.queue.scratch.parked.drain(..parked);
    }

    /// Makes the job a candidate if it is wanted, and parks it otherwise. An overdue job becomes a
    /// head at once, and any other job when its batch is ranked.
    #[inline]
    fn offer(
        &mut self,
        job: Handle,
        tokens: u32,
        tag: u32,
        spot: impl Fn(u32) -> Spot,
        wanted: &Wanted<impl Fn(u32, i64) -> bool>,
    ) {
        if !self.is_wanted(job, tokens, wanted) {
            self.queue.scratch.parked.push(spot(tag));
        } else if !self.is_visited(job)
            && let Some(rank) = self
                .ranking_context
                .add(&mut self.queue.scratch.batch, job, tag)
            && self.passed() < Some(rank)
        {
            self.queue.scratch.heads.push((rank, spot(tag)));
        }
    }

    #[inline]
    fn rank_offered(&mut self, passed: Option<Rank>, spot: impl Fn(u32) -> Spot) {
        let Scratch { heads, batch, .. } = &mut self.queue.scratch;
        self.ranking_context.rank_batch(batch, |rank, tag| {
            if passed < Some(rank) {
                heads.push((rank, spot(tag)));
            }
        });
    }

    #[inline]
    fn offer_node(
        &mut self,
        job_group: u32,
        node: u32,
        wanted: &Wanted<impl Fn(u32, i64) -> bool>,
    ) {
        if !self.is_promising(job_group, node, wanted) {
            self.queue
                .scratch
                .parked
                .push(Spot::Node { job_group, node });
        } else if let Some(lower_bound) = self.queue.job_groups[job_group as usize]
            .1
            .lower_bound(node, self.ranking_context)
        {
            // After a yield, many jobs that have had their turn may fit. Skip the nodes that hold
            // only such jobs, because opening them would score them all.
            let passed = self.passed().filter(|&passed| lower_bound < passed);
            let members = &self.queue.job_groups[job_group as usize].1;
            if !passed.is_some_and(|passed| members.is_before(node, passed, self.ranking_context)) {
                self.queue
                    .scratch
                    .heads
                    .push((lower_bound, Spot::Node { job_group, node }));
            }
        }
    }

    /// Replaces a node among the candidates with its children, or with its members if it is a leaf.
    fn open(&mut self, job_group: u32, node: u32, wanted: &Wanted<impl Fn(u32, i64) -> bool>) {
        if !self.is_promising(job_group, node, wanted) {
            return self
                .queue
                .scratch
                .parked
                .push(Spot::Node { job_group, node });
        }
        let Some(bucket) = self.queue.job_groups[job_group as usize].1.bucket(node) else {
            return (2 * node..2 * node + 2)
                .for_each(|child| self.offer_node(job_group, child, wanted));
        };
        let passed = self.passed();
        let spot = |position| Spot::Member {
            job_group,
            position,
        };
        for position in bucket {
            if let Some(job) = self.queue.job_groups[job_group as usize].1.member(position) {
                self.offer(
                    job,
                    self.ranking_context.state.unestimated(job).tokens(),
                    position,
                    spot,
                    wanted,
                );
            }
        }
        self.rank_offered(passed, spot);
    }

    /// Finds a lane's next candidate after both `key` and `rank`.
    fn advance(
        &mut self,
        lane: u32,
        key: Option<Key>,
        rank: Option<Rank>,
        wanted: &Wanted<impl Fn(u32, i64) -> bool>,
    ) {
        let OpenLane { tree, front, .. } = &mut self.queue.lanes[lane as usize];
        let Some(headroom) = tree.last().map(|entry| {
            self.ranking_context
                .headroom(entry.job)
                .min(wanted.most_tokens)
        }) else {
            return;
        };
        let could_start = |tokens, cost| tokens <= headroom && (wanted.could_start)(tokens, cost);
        let known = front.map(|front| front.key);
        *front = tree.first(&mut |entry| Some(entry.key) <= key, &could_start);
        if front.map(|front| front.key) == known {
            return;
        }
        let mut found = front.map(|front| self.ranking_context.rank(front.job));
        // A search by rank scores many jobs, so it is only done if the search by key found a job
        // that the walk has already passed.
        if found.is_some() && found <= rank {
            let mut is_behind = |entry: &Entry| {
                Some(entry.key) <= key || Some(self.ranking_context.rank(entry.job)) <= rank
            };
            *front = tree.first(&mut is_behind, &could_start);
            found = front.map(|front| self.ranking_context.rank(front.job));
        }
        if let Some(found) = found.filter(|_| front.map(|front| front.key) != known) {
            self.queue.scratch.heads.push((found, Spot::Lane(lane)));
        }
    }

    /// Drops in one sweep the loose candidates that a much stricter `wanted` would reject one by
    /// one. No job may yield afterwards in this round.
    pub fn narrow(&mut self, wanted: &Wanted<impl Fn(u32, i64) -> bool>) {
        let mut heads = std::mem::take(&mut self.queue.scratch.heads);
        heads.retain(|&(_, spot)| match spot {
            Spot::Loose(at) => {
                let loose = self.queue.loose[at as usize];
                self.is_wanted(loose.job, loose.tokens, wanted)
            }
            _ => true,
        });
        self.queue.scratch.heads = heads;
    }

    /// Removes the job that was last returned from the queue.
    pub fn take(&mut self) {
        let queue = &mut *self.queue;
        match self.current {
            Some((_, Spot::Loose(at))) => {
                queue.loose[at as usize].tokens = TAKEN;
                queue.scratch.taken_loose.push(at);
            }
            Some((_, Spot::Lane(lane))) => {
                let lane = &mut queue.lanes[lane as usize];
                lane.visited
                    .into_iter()
                    .for_each(|key| lane.tree.remove(key));
            }
            Some((
                _,
                Spot::Member {
                    job_group: number,
                    position,
                },
            )) => {
                let (_, job_group) = &mut queue.job_groups[number as usize];
                job_group.remove(position, queue.cost, self.ranking_context.state);
                queue
                    .scratch
                    .emptied_job_groups
                    .extend(job_group.is_empty().then_some(number));
            }
            Some((_, Spot::Node { .. })) | None => return,
        }
        queue.len -= 1;
        self.is_stale |= self.reranks;
    }

    /// Turns the job that was last returned into a loose job, so that its rank can change. The job
    /// stays in the queue.
    pub fn loosen(&mut self, job: Handle) {
        if !matches!(self.current, Some((_, Spot::Loose(_)))) {
            self.take();
            self.queue.loose.push(Loose {
                job,
                tokens: self.ranking_context.state.unestimated(job).tokens(),
            });
            self.queue.len += 1;
        }
    }

    /// Restarts the walk over the remaining jobs, in order of submission.
    pub fn go_by_submission(&mut self) {
        self.ranking_context.goes_by_submission = true;
        self.current = None;
        self.is_stale = true;
    }

    /// Tells the walk that jobs have yielded. Jobs further back may now fit, if the yields left
    /// `more_free` tokens than before or freed some of a quota.
    pub fn reopen(&mut self, more_free: bool) {
        self.is_wider |= more_free || self.ranking_context.has_limit();
        self.is_stale |= self.reranks;
        self.must_restart = self.reranks;
    }
}

impl Drop for Walk<'_, '_> {
    fn drop(&mut self) {
        let Queue {
            lanes,
            occupied,
            loose,
            scratch,
            ..
        } = &mut *self.queue;
        scratch.taken_loose.sort_unstable();
        scratch
            .taken_loose
            .drain(..)
            .rev()
            .for_each(|at| _ = loose.swap_remove(at as usize));
        occupied.retain(|&lane| lanes[lane as usize].tree.last().is_some());
        scratch.emptied_job_groups.sort_unstable();
        while let Some(number) = self.queue.scratch.emptied_job_groups.pop() {
            self.queue.drop_job_group(number as usize);
        }
    }
}
