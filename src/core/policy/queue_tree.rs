//! The queues of Hadoop's Capacity Scheduler. This module decides which queue is served next, and
//! how much a queue or a user may take. The `capacity` order of a replay and the `capacity` policy
//! of `ares tasks` both use it.

use rustc_hash::FxHashMap;

use crate::core::error::{Error, Result, listed, quoted};

/// A tolerance for rounding errors. Shares of a cluster are given as percentages, whose products
/// are not exact.
const SLACK: f64 = 1e-6;

/// One queue. Sizes are shares of the cluster, from 0 to 1.
#[derive(Debug, Clone, PartialEq)]
pub struct QueueSpec {
    /// The dotted path from `root`.
    pub path: String,
    pub parent: usize,
    pub guarantee: f64,
    pub maximum: f64,
    /// `minimum-user-limit-percent`.
    pub user_percent: f64,
    /// `user-limit-factor`; `None` lets one user go up to the queue's maximum.
    pub user_factor: Option<f64>,
    pub user_weights: Vec<(String, f64)>,
    pub is_stopped: bool,
}

/// Queue 0 is the root, and every queue comes after its parent.
#[derive(Debug, Clone, PartialEq)]
pub struct QueueTree {
    pub queues: Vec<QueueSpec>,
    /// Hadoop's `queue-mappings`, as (is a user, name, queue). The name is a group's if it is not a
    /// user's.
    pub mappings: Vec<(bool, String, String)>,
}

impl QueueTree {
    pub const DEFAULT: &str = "default";

    pub fn root() -> Self {
        let root = QueueSpec {
            path: "root".into(),
            parent: 0,
            guarantee: 1.0,
            maximum: 1.0,
            user_percent: 100.0,
            user_factor: None,
            user_weights: Vec::new(),
            is_stopped: false,
        };
        Self {
            queues: vec![root],
            mappings: Vec::new(),
        }
    }

    /// Adds a queue that inherits every setting from its parent, except for its name and guarantee.
    pub fn add(&mut self, parent: usize, name: &str, guarantee: f64) -> usize {
        let above = &self.queues[parent];
        self.queues.push(QueueSpec {
            path: format!("{}.{name}", above.path),
            parent,
            guarantee,
            ..above.clone()
        });
        self.queues.len() - 1
    }

    /// The queues without children. Only these accept work.
    pub fn leaves(&self) -> Vec<usize> {
        let mut is_leaf = vec![true; self.queues.len()];
        self.queues
            .iter()
            .skip(1)
            .for_each(|queue| is_leaf[queue.parent] = false);
        (0..self.queues.len())
            .filter(|&queue| is_leaf[queue])
            .collect()
    }

    /// The first leaf whose path ends with this name or partial path, ignoring case.
    pub fn leaf_named(&self, name: &str) -> Option<usize> {
        let ending = format!(".{}", name.to_lowercase());
        self.leaves()
            .into_iter()
            .find(|&leaf| format!(".{}", self.queues[leaf].path.to_lowercase()).ends_with(&ending))
    }

    /// The leaf for a job. It is the result of `requested_leaf` if there is one, and otherwise `default`.
    pub fn place(&self, names: &[&str], user: &str, group: &str) -> Result<usize> {
        let leaf = self
            .requested_leaf(names, user, group)
            .or_else(|| self.leaf_named(Self::DEFAULT));
        leaf.ok_or_else(|| self.unknown(names.first().unwrap_or(&"")))
    }

    /// The first leaf that the job names, or else a leaf that a mapping gives it.
    pub fn requested_leaf(&self, names: &[&str], user: &str, group: &str) -> Option<usize> {
        let mapped = self.mappings.iter().filter(|(is_user, name, _)| {
            if *is_user {
                name == user || name == "%user"
            } else {
                name == group
            }
        });
        let mapped = mapped.map(|(.., queue)| {
            queue
                .replace("%user", user)
                .replace("%primary_group", group)
        });
        names
            .iter()
            .map(|name| name.to_string())
            .chain(mapped)
            .find_map(|name| self.leaf_named(&name))
    }

    pub fn unknown(&self, name: &str) -> Error {
        let leaves = self
            .leaves()
            .into_iter()
            .map(|leaf| &self.queues[leaf].path);
        Error::Unsuitable(format!(
            "unknown queue {}; the queues that take work are: {}",
            quoted(name),
            listed(leaves)
        ))
    }
}

#[derive(Debug, Clone, Default)]
struct QueueUse {
    /// The children that have work waiting, in no particular order. With this list, idle queues
    /// cost nothing in a round.
    waiting_children: Vec<usize>,
    waiting: usize,
    used: u32,
    /// The summed weights and tokens of the users that have work waiting.
    active_weight: f64,
    active_used: u32,
}

#[derive(Debug, Clone)]
struct Member {
    queue: usize,
    weight: f64,
    used: u32,
    waiting: usize,
}

/// The tokens that the queues and their users hold at one moment. A *member* is one user in one
/// leaf.
#[derive(Debug, Clone)]
pub struct QueueState {
    tree: QueueTree,
    capacity: f64,
    /// If this is not 0, that many leaves share the cluster equally, and the guarantees in the tree
    /// are ignored.
    equal_parts: u32,
    uses: Vec<QueueUse>,
    members: Vec<Member>,
    member_numbers: FxHashMap<(usize, String), usize>,
}

impl QueueState {
    pub fn new(tree: QueueTree, capacity: u32) -> Self {
        let (uses, capacity) = (
            vec![QueueUse::default(); tree.queues.len()],
            f64::from(capacity),
        );
        Self {
            tree,
            capacity,
            equal_parts: 0,
            uses,
            members: Vec::new(),
            member_numbers: FxHashMap::default(),
        }
    }

    /// Adds a leaf under the root. With `is_equal_part`, the leaf shares the cluster equally with
    /// the other leaves added that way. Otherwise it has no guarantee.
    pub fn add_leaf(
        &mut self,
        name: &str,
        is_equal_part: bool,
        adjust: impl FnOnce(&mut QueueSpec),
    ) -> usize {
        let leaf = self.tree.add(0, name, 0.0);
        adjust(&mut self.tree.queues[leaf]);
        self.uses.push(QueueUse::default());
        self.equal_parts += u32::from(is_equal_part);
        leaf
    }

    pub fn queue_count(&self) -> usize {
        self.uses.len()
    }

    fn guarantee(&self, queue: usize) -> f64 {
        if self.equal_parts > 0 {
            1.0 / f64::from(self.equal_parts)
        } else {
            self.tree.queues[queue].guarantee
        }
    }

    pub fn member(&mut self, queue: usize, user: &str) -> usize {
        *self
            .member_numbers
            .entry((queue, user.into()))
            .or_insert_with(|| {
                let weight = self.tree.queues[queue]
                    .user_weights
                    .iter()
                    .find(|(name, _)| name == user)
                    .map_or(1.0, |&(_, weight)| weight);
                self.members.push(Member {
                    queue,
                    weight,
                    used: 0,
                    waiting: 0,
                });
                self.members.len() - 1
            })
    }

    pub fn queue_of(&self, member: usize) -> usize {
        self.members[member].queue
    }

    fn lineage(&self, queue: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(queue), |&queue| {
            (queue != 0).then(|| self.tree.queues[queue].parent)
        })
    }

    /// Changes how many of a member's requests wait, and how many tokens it holds.
    pub fn change(&mut self, member: usize, waiting: isize, tokens: i32) {
        let member = &mut self.members[member];
        let leaf = &mut self.uses[member.queue];
        if member.waiting > 0 {
            (leaf.active_weight, leaf.active_used) = (
                leaf.active_weight - member.weight,
                leaf.active_used - member.used,
            );
        }
        member.waiting = member.waiting.saturating_add_signed(waiting);
        member.used = member.used.saturating_add_signed(tokens);
        if member.waiting > 0 {
            (leaf.active_weight, leaf.active_used) = (
                leaf.active_weight + member.weight,
                leaf.active_used + member.used,
            );
        }
        let mut queue = Some(member.queue);
        while let Some(at) = queue {
            let queue_use = &mut self.uses[at];
            let was_waiting = queue_use.waiting > 0;
            (queue_use.used, queue_use.waiting) = (
                queue_use.used.saturating_add_signed(tokens),
                queue_use.waiting.saturating_add_signed(waiting),
            );
            queue = (at != 0).then(|| self.tree.queues[at].parent);
            match (queue, was_waiting, queue_use.waiting > 0) {
                (Some(parent), false, true) => self.uses[parent].waiting_children.push(at),
                (Some(parent), true, false) => self.uses[parent]
                    .waiting_children
                    .retain(|&child| child != at),
                _ => {}
            }
        }
    }

    /// The leaves that have work waiting, in the order in which they are offered the next token.
    pub fn ranking(&self, leaves: &mut Vec<usize>) {
        let standing = |queue: usize| {
            let (guarantee, used) = (self.guarantee(queue), f64::from(self.uses[queue].used));
            // The ratio is narrowed to `f32`, so that 35 of 70 ties with 15 of 30 however the
            // shares were rounded.
            let relative_use = if guarantee > 0.0 {
                used / guarantee
            } else {
                used
            };
            (guarantee <= 0.0, relative_use as f32, -guarantee)
        };
        leaves.clear();
        let mut stack: Vec<usize> = (self.uses[0].waiting > 0)
            .then_some(0)
            .into_iter()
            .collect();
        while let Some(queue) = stack.pop() {
            let (children, from) = (&self.uses[queue].waiting_children, stack.len());
            leaves.extend(children.is_empty().then_some(queue));
            stack.extend(children);
            stack[from..].sort_by(|&a, &b| {
                standing(b)
                    .partial_cmp(&standing(a))
                    .unwrap_or(std::cmp::Ordering::Equal)
                    .then(b.cmp(&a))
            });
        }
    }

    fn maximum(&self, queue: usize) -> u32 {
        let spec = &self.tree.queues[queue];
        if spec.is_stopped {
            0
        } else {
            (spec.maximum * self.capacity + SLACK) as u32
        }
    }

    /// The most that a queue could ever hold.
    pub fn widest(&self, queue: usize) -> u32 {
        self.lineage(queue)
            .map(|queue| self.maximum(queue))
            .min()
            .unwrap_or(0)
    }

    /// How many more tokens the queue may take. A maximum that equals the whole cluster is not
    /// treated as a limit. A job that only lacks free tokens must stay eligible, or it could
    /// neither reserve them nor make other jobs yield.
    pub fn room(&self, queue: usize) -> u32 {
        let limited = self
            .lineage(queue)
            .filter(|&queue| f64::from(self.maximum(queue)) < self.capacity);
        limited
            .map(|queue| self.maximum(queue).saturating_sub(self.uses[queue].used))
            .min()
            .unwrap_or(u32::MAX)
    }

    /// Hadoop's `computeUserLimit`, with a smallest allocation of one token.
    fn user_limit(&self, member: &Member) -> f64 {
        let (spec, leaf) = (&self.tree.queues[member.queue], &self.uses[member.queue]);
        let share = self.guarantee(member.queue);
        let guarantee = (share * self.capacity).max(1.0);
        let current = if f64::from(leaf.used) + SLACK < guarantee {
            guarantee
        } else {
            f64::from(leaf.used) + 1.0
        };
        let equal_part =
            (f64::from(leaf.active_used) + 1.0) / leaf.active_weight.max(member.weight).max(SLACK);
        let limit = (equal_part.max(current * spec.user_percent / 100.0) - SLACK).ceil();
        let most = spec
            .user_factor
            .filter(|_| share > 0.0)
            .map_or(spec.maximum * self.capacity, |factor| guarantee * factor);
        (limit.min((most + SLACK).floor()) * member.weight).ceil()
    }

    /// As in Hadoop, the new request is not counted, so a user can exceed the limit by one request.
    pub fn is_over_user_limit(&self, member: usize) -> bool {
        f64::from(self.members[member].used) > self.user_limit(&self.members[member])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Flat queues on 100 tokens, each with one busy user.
    fn flat(guarantees: &[f64], used: &[i32]) -> QueueState {
        let mut tree = QueueTree::root();
        guarantees
            .iter()
            .for_each(|guarantee| _ = tree.add(0, "q", guarantee / 100.0));
        let mut state = QueueState::new(tree, 100);
        for (queue, &used) in (1..).zip(used) {
            let member = state.member(queue, "user");
            state.change(member, 1, used);
        }
        state
    }

    fn served(state: &QueueState) -> usize {
        let mut leaves = Vec::new();
        state.ranking(&mut leaves);
        leaves[0] - 1
    }

    #[test]
    fn the_queue_with_the_lowest_use_of_its_guarantee_is_served() {
        assert_eq!(served(&flat(&[50.0, 30.0, 20.0], &[30, 28, 15])), 0);
        assert_eq!(served(&flat(&[70.0, 30.0], &[35, 12])), 1);
        assert_eq!(
            served(&flat(&[30.0, 70.0], &[15, 35])),
            1,
            "a tie goes to the larger guarantee"
        );
        assert_eq!(
            served(&flat(&[0.0, 100.0], &[0, 99])),
            1,
            "no guarantee goes last"
        );
    }

    #[test]
    fn endless_demand_is_served_in_proportion() {
        let mut state = flat(&[70.0, 30.0], &[0, 0]);
        let turns = (0..10).map(|_| {
            let queue = served(&state);
            state.change(queue, 0, 1);
            ["a", "b"][queue]
        });
        assert_eq!(turns.collect::<String>(), "abaabaabaa");
    }

    #[test]
    fn a_sibling_can_reduce_a_queues_room() {
        let mut tree = QueueTree::root();
        let a = tree.add(0, "a", 0.6);
        tree.queues[a].maximum = 0.8;
        let (x, y) = (tree.add(a, "x", 0.3), tree.add(a, "y", 0.3));
        tree.queues[x].maximum = 0.4;
        let mut state = QueueState::new(tree, 100);
        assert_eq!(state.room(x), 40);
        let sibling = state.member(y, "user");
        state.change(sibling, 0, 55);
        assert_eq!((state.room(x), state.widest(x)), (25, 40));
    }

    #[test]
    fn user_limits_follow_hadoops_formula() {
        // Each case holds the guarantee, percent, factor, active users, their use and the expected
        // limit.
        let cases = [
            (100, 25, 1, 2, 99, 50),
            (100, 25, 1, 3, 99, 34),
            (100, 25, 1, 4, 99, 25),
            (100, 25, 1, 5, 99, 25),
            (100, 25, 1, 2, 0, 25),
            (100, 33, 1, 4, 99, 33),
            (20, 100, 1, 1, 20, 20),
            (20, 100, 2, 1, 30, 31),
        ];
        for (guarantee, percent, factor, users, used, expected) in cases {
            let mut tree = QueueTree::root();
            let queue = tree.add(0, "q", f64::from(guarantee) / 100.0);
            (
                tree.queues[queue].user_percent,
                tree.queues[queue].user_factor,
            ) = (f64::from(percent), Some(f64::from(factor)));
            let mut state = QueueState::new(tree, 100);
            for user in 0..users {
                let member = state.member(queue, &user.to_string());
                state.change(member, 1, if user == 0 { used } else { 0 });
            }
            assert_eq!(
                state.user_limit(&state.members[0]),
                f64::from(expected),
                "{users} users holding {used}"
            );
            assert_eq!(state.is_over_user_limit(0), used > expected);
        }
    }
}
