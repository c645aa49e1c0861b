//! A sorted tree of the jobs of one lane. The tree finds the next job that could start without
//! visiting the jobs that could not, so that simulating an overloaded cluster does not take
//! quadratic time.

use crate::core::engine::{Handle, JobId};

const FANOUT: usize = 32;

/// The lane's key as sortable bits, then the job's id.
pub type Key = (u64, JobId);

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub key: Key,
    /// The cost and the tokens together decide whether the job can start. See [`super::Cost`].
    pub cost: i64,
    pub tokens: u32,
    pub job: Handle,
}

/// A B-tree whose branches record the cheapest jobs under each child.
#[derive(Debug, Clone)]
pub enum LaneTree {
    Leaf(Vec<Entry>),
    Branch(Vec<Child>),
}

#[derive(Debug, Clone)]
pub struct Child {
    tree: LaneTree,
    /// A Pareto front of (tokens, cost). Every job under this child needs at least as much as one
    /// of these pairs.
    cheapest: Vec<(u32, i64)>,
    /// Set by a removal, which leaves `cheapest` valid but possibly too optimistic. The front is
    /// recomputed the next time that it misleads a search.
    is_slack: bool,
}

/// Adds a pair to a Pareto front unless another pair dominates it, and removes the pairs that it
/// dominates.
fn update_cheapest(cheapest: &mut Vec<(u32, i64)>, (tokens, cost): (u32, i64)) {
    if !cheapest
        .iter()
        .any(|&(fewer, less)| fewer <= tokens && less <= cost)
    {
        cheapest.retain(|&(more, dearer)| more < tokens || dearer < cost);
        cheapest.push((tokens, cost));
    }
}

impl Child {
    fn new(tree: LaneTree) -> Self {
        let mut child = Self {
            tree,
            cheapest: Vec::new(),
            is_slack: true,
        };
        child.tighten();
        child
    }

    fn tighten(&mut self) {
        self.cheapest.clear();
        self.is_slack = false;
        match &self.tree {
            LaneTree::Leaf(entries) => entries
                .iter()
                .for_each(|entry| update_cheapest(&mut self.cheapest, (entry.tokens, entry.cost))),
            LaneTree::Branch(children) => {
                children
                    .iter()
                    .flat_map(|child| &child.cheapest)
                    .for_each(|&pair| update_cheapest(&mut self.cheapest, pair));
                self.is_slack = children.iter().any(|child| child.is_slack);
            }
        }
    }
}

impl LaneTree {
    #[inline]
    pub fn last(&self) -> Option<&Entry> {
        match self {
            Self::Leaf(entries) => entries.last(),
            Self::Branch(children) => children.last()?.tree.last(),
        }
    }

    fn child_for(children: &[Child], key: Key) -> usize {
        children
            .partition_point(|child| child.tree.last().is_some_and(|last| last.key < key))
            .min(children.len() - 1)
    }

    pub fn insert(&mut self, entry: Entry) {
        if let Some(right) = self.insert_below(entry) {
            let left = std::mem::replace(self, Self::Leaf(Vec::new()));
            *self = Self::Branch(vec![Child::new(left), Child::new(right)]);
        }
    }

    /// Returns the upper half of this node, if it overflowed.
    fn insert_below(&mut self, entry: Entry) -> Option<Self> {
        match self {
            Self::Leaf(entries) => {
                // Most jobs join at the back.
                let before = entries.iter().rposition(|other| other.key < entry.key);
                entries.insert(before.map_or(0, |before| before + 1), entry);
                (entries.len() > FANOUT).then(|| Self::Leaf(entries.split_off(FANOUT / 2)))
            }
            Self::Branch(children) => {
                let at = Self::child_for(children, entry.key);
                update_cheapest(&mut children[at].cheapest, (entry.tokens, entry.cost));
                let right = children[at].tree.insert_below(entry)?;
                children[at].tighten();
                children.insert(at + 1, Child::new(right));
                (children.len() > FANOUT).then(|| Self::Branch(children.split_off(FANOUT / 2)))
            }
        }
    }

    pub fn remove(&mut self, key: Key) {
        self.remove_below(key);
        while let Self::Branch(children) = self
            && children.len() <= 1
        {
            *self = children
                .pop()
                .map_or(Self::Leaf(Vec::new()), |only| only.tree);
        }
    }

    fn remove_below(&mut self, key: Key) {
        match self {
            Self::Leaf(entries) => {
                if let Some(at) = entries.iter().position(|entry| entry.key == key) {
                    entries.remove(at);
                }
            }
            Self::Branch(children) => {
                let at = Self::child_for(children, key);
                children[at].tree.remove_below(key);
                children[at].is_slack = true;
                if children[at].tree.last().is_none() {
                    children.remove(at);
                }
            }
        }
    }

    /// The first entry that the walk has not passed and that `could_start` accepts. `could_start`
    /// must be monotonic: if it accepts a pair of tokens and cost, it must also accept fewer tokens
    /// and a lower cost.
    pub fn first(
        &mut self,
        is_behind: &mut impl FnMut(&Entry) -> bool,
        could_start: &impl Fn(u32, i64) -> bool,
    ) -> Option<Entry> {
        match self {
            Self::Leaf(entries) => {
                let start = if entries.first().is_some_and(&mut *is_behind) {
                    entries.partition_point(is_behind)
                } else {
                    0
                };
                entries[start..]
                    .iter()
                    .find(|entry| could_start(entry.tokens, entry.cost))
                    .copied()
            }
            Self::Branch(children) => {
                let start = children
                    .partition_point(|child| child.tree.last().is_some_and(&mut *is_behind));
                let mut promising = children[start..].iter_mut().filter(|child| {
                    child
                        .cheapest
                        .iter()
                        .any(|&(tokens, cost)| could_start(tokens, cost))
                });
                promising.find_map(|child| {
                    let found = child.tree.first(is_behind, could_start);
                    if found.is_none() && child.is_slack {
                        child.tighten();
                    }
                    found
                })
            }
        }
    }

    /// Calls `goes_on` with each entry after `key`, in order, until it returns false. Returns
    /// whether it accepted every entry.
    pub fn all_past(&self, key: Option<Key>, goes_on: &mut impl FnMut(&Entry) -> bool) -> bool {
        let is_behind = |entry: &Entry| Some(entry.key) <= key;
        match self {
            Self::Leaf(entries) => entries[key.map_or(0, |_| entries.partition_point(is_behind))..]
                .iter()
                .all(goes_on),
            Self::Branch(children) => {
                let start =
                    children.partition_point(|child| child.tree.last().is_some_and(is_behind));
                let mut key = key;
                children[start..]
                    .iter()
                    .all(|child| child.tree.all_past(key.take(), goes_on))
            }
        }
    }

    pub fn any_fits(&mut self, free: u32) -> bool {
        match self {
            Self::Leaf(entries) => entries.iter().any(|entry| entry.tokens <= free),
            Self::Branch(_) => self
                .first(&mut |_| false, &|tokens, _| tokens <= free)
                .is_some(),
        }
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = Handle> + '_> {
        match self {
            Self::Leaf(entries) => Box::new(entries.iter().map(|entry| entry.job)),
            Self::Branch(children) => Box::new(children.iter().flat_map(|child| child.tree.iter())),
        }
    }
}
