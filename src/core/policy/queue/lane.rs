//! The jobs of one lane, in order. It finds the next job that could start without looking at those
//! that could not, which keeps an overloaded cluster from turning quadratic.

use crate::core::engine::{Handle, JobId};

const FANOUT: usize = 32;

/// The lane's key as sortable bits, then the job's id.
pub type Key = (u64, JobId);

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub key: Key,
    /// With the tokens, all that decides whether the job can start: see [`super::Cost`].
    pub cost: i64,
    pub tokens: u32,
    pub job: Handle,
}

/// A B-tree whose branches know the cheapest jobs below each child.
#[derive(Debug, Clone)]
pub enum LaneTree {
    Leaf(Vec<Entry>),
    Branch(Vec<Child>),
}

#[derive(Debug, Clone)]
pub struct Child {
    tree: LaneTree,
    /// Pairs of tokens and cost such that every job below needs at least as much as one of them.
    cheapest: Vec<(u32, i64)>,
    /// A removal leaves `cheapest` valid but too hopeful. It is tightened when it next misleads a
    /// search.
    is_slack: bool,
}

fn admit(cheapest: &mut Vec<(u32, i64)>, (tokens, cost): (u32, i64)) {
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
                .for_each(|entry| admit(&mut self.cheapest, (entry.tokens, entry.cost))),
            LaneTree::Branch(children) => {
                children
                    .iter()
                    .flat_map(|child| &child.cheapest)
                    .for_each(|&pair| admit(&mut self.cheapest, pair));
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
                entries.insert(
                    entries
                        .iter()
                        .rposition(|other| other.key < entry.key)
                        .map_or(0, |before| before + 1),
                    entry,
                );
                (entries.len() > FANOUT).then(|| Self::Leaf(entries.split_off(FANOUT / 2)))
            }
            Self::Branch(children) => {
                let at = Self::child_for(children, entry.key);
                admit(&mut children[at].cheapest, (entry.tokens, entry.cost));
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

    /// The first entry that is not behind the walk and that `could_start` accepts. If that accepts
    /// some tokens and cost, it must accept fewer tokens and a lower cost.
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
                let mut hopeful = children[start..].iter_mut().filter(|child| {
                    child
                        .cheapest
                        .iter()
                        .any(|&(tokens, cost)| could_start(tokens, cost))
                });
                hopeful.find_map(|child| {
                    let found = child.tree.first(is_behind, could_start);
                    if found.is_none() && child.is_slack {
                        child.tighten();
                    }
                    found
                })
            }
        }
    }

    /// Shows the entries past `key` to `goes_on` in order, and says whether it took them all.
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
