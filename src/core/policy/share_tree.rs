//! Slurm's two fair-share formulas, the classic one and Fair Tree, over a tree of accounts and
//! users. The `fairshare` and `multifactor` orders get their fair-share factors from here.
//!
//! In both formulas, the usage of a node includes the usage of its descendants.

use serde::{Deserialize, Serialize};

/// Node 0 is the root, and every node comes after its parent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShareTree {
    nodes: Vec<Node>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Shares {
    Own(f64),
    /// Slurm's `FairShare=parent`.
    OfParent,
    /// These shares are divided equally among the node and its siblings of the same variant.
    PartOf(f64),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Node {
    parent: usize,
    shares: Shares,
    is_user: bool,
    children_shares: f64,
    /// How many children have a [`Shares::PartOf`].
    partners: u32,
}

impl ShareTree {
    pub const ROOT: usize = 0;

    pub fn new() -> Self {
        Self {
            nodes: vec![Node {
                parent: 0,
                shares: Shares::Own(1.0),
                is_user: false,
                children_shares: 0.0,
                partners: 0,
            }],
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn users(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|&node| self.nodes[node].is_user)
    }

    /// The node and its ancestors, up to the root.
    pub fn lineage(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |&node| {
            (node != Self::ROOT).then(|| self.nodes[node].parent)
        })
    }

    /// Adds an account and returns its node. An account with `FairShare=parent` gets no node, so
    /// its children count as children of its parent.
    pub fn add_account(&mut self, parent: usize, shares: Option<f64>) -> usize {
        shares.map_or(parent, |shares| {
            self.add(parent, Shares::Own(shares), false)
        })
    }

    pub fn add_user(&mut self, account: usize, shares: Option<f64>) -> usize {
        self.add(account, shares.map_or(Shares::OfParent, Shares::Own), true)
    }

    /// Adds one of the users that divide `shares` equally. Their number need not be known in
    /// advance.
    pub fn add_partner(&mut self, account: usize, shares: f64) -> usize {
        self.add(account, Shares::PartOf(shares), true)
    }

    fn add(&mut self, parent: usize, shares: Shares, is_user: bool) -> usize {
        let above = &mut self.nodes[parent];
        above.children_shares += match shares {
            Shares::Own(shares) => shares,
            Shares::PartOf(shares) if above.partners == 0 => shares,
            _ => 0.0,
        };
        above.partners += u32::from(matches!(shares, Shares::PartOf(_)));
        self.nodes.push(Node {
            parent,
            shares,
            is_user,
            children_shares: 0.0,
            partners: 0,
        });
        self.nodes.len() - 1
    }

    /// The node's shares, and the total shares of all its parent's children.
    fn shares(&self, node: usize) -> (Option<f64>, f64) {
        let above = &self.nodes[self.nodes[node].parent];
        let node_shares = match self.nodes[node].shares {
            Shares::Own(shares) => Some(shares),
            Shares::PartOf(shares) => Some(shares / f64::from(above.partners)),
            Shares::OfParent => None,
        };
        (node_shares, above.children_shares)
    }

    /// The classic factor of one node.
    pub fn classic(&self, node: usize, usage: &impl Fn(usize) -> f64, dampening: f64) -> f64 {
        let (share, effective_usage) = self.standing(node, usage);
        if share > 0.0 {
            (-effective_usage / share / dampening).exp2()
        } else {
            0.0
        }
    }

    /// The node's share of the whole, and its effective usage.
    fn standing(&self, node: usize, usage: &impl Fn(usize) -> f64) -> (f64, f64) {
        if node == Self::ROOT {
            return (1.0, 1.0);
        }
        let parent = self.nodes[node].parent;
        let (parent_share, parent_usage) = self.standing(parent, usage);
        let node_usage = if usage(Self::ROOT) > 0.0 {
            usage(node) / usage(Self::ROOT)
        } else {
            0.0
        };
        match self.shares(node) {
            (None, _) => (parent_share, parent_usage),
            (_, 0.0) => (0.0, parent_usage),
            (Some(shares), siblings) if parent == Self::ROOT => (shares / siblings, node_usage),
            (Some(shares), siblings) => (
                parent_share * shares / siblings,
                node_usage + (parent_usage - node_usage) * shares / siblings,
            ),
        }
    }

    /// Fair Tree's "level fairshare".
    fn level(&self, node: usize, usage: &impl Fn(usize) -> f64) -> f64 {
        match self.shares(node) {
            (Some(0.0), _) => 0.0,
            (Some(shares), siblings) if usage(node) > 0.0 => {
                (shares / siblings) / (usage(node) / usage(self.nodes[node].parent))
            }
            _ => f64::INFINITY,
        }
    }
}

/// Ranks a subset of the users by Fair Tree. The work is proportional to that subset, and not to
/// the whole tree. Ties are handled as in Slurm's documentation, so they do not depend on the input
/// order.
#[derive(Debug, Clone, Default)]
pub struct FairTree {
    /// Indexed by node. Only the entries of the nodes in `reached` belong to the current ranking.
    places: Vec<Place>,
    reached: Vec<usize>,
    users: usize,
    /// The state while ranks are assigned. `next` counts down from the number of users, `current`
    /// is the last rank assigned, and `is_tied` says whether the next user shares that rank.
    next: usize,
    current: usize,
    is_tied: bool,
    /// The nodes that are being ranked, each with its level fairshare.
    stack: Vec<(f64, usize)>,
}

#[derive(Debug, Clone, Default)]
struct Place {
    is_reached: bool,
    /// The children that were reached, with their levels.
    children: Vec<(f64, usize)>,
    rank: usize,
}

impl FairTree {
    /// A ranked user's rank divided by the number of ranked users. If all users were ranked, this
    /// is Slurm's factor.
    pub fn factor(&self, user: usize) -> f64 {
        self.places[user].rank as f64 / self.users.max(1) as f64
    }

    pub fn rank(
        &mut self,
        tree: &ShareTree,
        users: impl IntoIterator<Item = usize>,
        usage: impl Fn(usize) -> f64,
    ) {
        self.places.resize(tree.len(), Place::default());
        for node in self.reached.drain(..).chain([ShareTree::ROOT]) {
            self.places[node].is_reached = false;
            self.places[node].children.clear();
        }
        self.users = 0;
        for user in users {
            self.users += 1;
            for node in tree.lineage(user).filter(|&node| node != ShareTree::ROOT) {
                if std::mem::replace(&mut self.places[node].is_reached, true) {
                    break;
                }
                self.reached.push(node);
                self.places[tree.nodes[node].parent]
                    .children
                    .push((tree.level(node, &usage), node));
            }
        }
        (self.next, self.current, self.is_tied) = (self.users, self.users, false);
        self.stack
            .clone_from(&self.places[ShareTree::ROOT].children);
        self.rank_siblings(tree, 0);
    }

    /// Ranks the siblings in `stack[from..]` and all their descendants, and removes them from the
    /// stack.
    fn rank_siblings(&mut self, tree: &ShareTree, from: usize) {
        self.stack[from..].sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let (mut at, end) = (from, self.stack.len());
        while at < end {
            let level = self.stack[at].0;
            self.is_tied &= at == from;
            // Users with equal levels share a rank. Accounts with that level are merged, and their
            // best user shares the rank too.
            while at < end && self.stack[at].0.total_cmp(&level).is_eq() {
                let node = self.stack[at].1;
                if tree.nodes[node].is_user {
                    self.current = if self.is_tied {
                        self.current
                    } else {
                        self.next
                    };
                    self.places[node].rank = self.current;
                    (self.next, self.is_tied) = (self.next - 1, true);
                }
                self.stack.extend(&self.places[node].children);
                at += 1;
            }
            if self.stack.len() > end {
                self.rank_siblings(tree, end);
            }
        }
        self.stack.truncate(from);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// Builds a tree from words `name/parent/shares[/usage]`; a usage makes the node a user.
    fn tree(text: &str) -> (ShareTree, Vec<f64>, HashMap<&str, usize>) {
        let (mut tree, mut usage, mut nodes) = (
            ShareTree::new(),
            Vec::new(),
            HashMap::from([("", ShareTree::ROOT)]),
        );
        for word in text.split_whitespace() {
            let parts: Vec<&str> = word.split('/').collect();
            let (parent, shares) = (nodes[parts[1]], parts[2].parse().ok());
            let node = if parts.len() == 4 {
                tree.add_user(parent, shares)
            } else {
                tree.add_account(parent, shares)
            };
            usage.resize(tree.len(), 0.0);
            usage[node] += parts.get(3).map_or(0.0, |used| used.parse().unwrap());
            nodes.insert(parts[0], node);
        }
        for node in (1..tree.len()).rev() {
            usage[tree.nodes[node].parent] += usage[node];
        }
        (tree, usage, nodes)
    }

    fn fair_tree(tree: &ShareTree, usage: &[f64]) -> Vec<f64> {
        let mut ranks = FairTree::default();
        ranks.rank(tree, tree.users(), |node| usage[node]);
        (0..tree.len()).map(|node| ranks.factor(node)).collect()
    }

    #[test]
    fn classic_factors_are_those_of_slurms_worked_example() {
        let (tree, usage, nodes) = tree(
            "A//40 B/A/30 C/A/10 D//60 E/D/25 F/D/35 idle//0 u1/B/1/20 u2/C/1/25 u3/C/1/0 \
             u4/E/1/25 u5/F/1/0 rest/idle/1/30",
        );
        let factors: Vec<f64> = (0..tree.len())
            .map(|node| tree.classic(node, &|node| usage[node], 1.0))
            .collect();
        for (user, expected) in [
            ("u1", 0.408_479),
            ("u2", 0.022_097),
            ("u3", 0.125),
            ("u4", 0.5),
            ("u5", 0.749_154),
            ("rest", 0.0),
        ] {
            assert!(
                (factors[nodes[user]] - expected).abs() < 1e-6,
                "{user}: {}",
                factors[nodes[user]]
            );
        }
    }

    #[test]
    fn fair_tree_ranks_are_those_of_slurms_test_suite() {
        let (tree, usage, nodes) = tree(
            "u1//10/0 u2//10/10 aA//40 aAA/aA/30 uAA1/aAA/1/20 aAB/aA/10 uAB1/aAB/1/25 \
             uAB2/aAB/1/0 aB//60 aBA/aB/25 uBA1/aBA/1/25
             aBB/aB/35 uBB1/aBB/1/0 aC//0 uC1/aC/0/30 aD//50 uD1/aD/parent/20 uD2/aD/40/20 \
             uD3/aD/50/25 aDA/aD/parent
             uDA1/aDA/parent/10 uDA2/aDA/30/10 uDA3/aDA/50/25 aE//10 aE1/aE/10/0 aE2/aE/10/0 \
             aF//20 uF1/aF/10/0 uF2/aF/20/0
             aG//8 uG1/aG/10/10 aGA/aG/10 uGA1/aGA/20/4 uGA2/aGA/20/6",
        );
        let expected = "u1=21 aE1=21 aE2=21 uF1=21 uF2=21 uBB1=16 uBA1=15 u2=14 uAA1=13 uAB2=12 \
                        uAB1=11 uD1=10 uDA1=10 uDA2=8 uD3=7 uDA3=7 uD2=5 uG1=4 uGA1=4 uGA2=2 uC1=1";
        let factors = fair_tree(&tree, &usage);
        for (user, rank) in expected
            .split(' ')
            .map(|pair| pair.split_once('=').unwrap())
        {
            assert_eq!(
                factors[nodes[user]],
                rank.parse::<f64>().unwrap() / 21.0,
                "{user}"
            );
        }
    }

    #[test]
    fn equal_accounts_pool_their_users() {
        let (tree, usage, nodes) = tree("A//1 B//1 a1/A/1/1 a2/A/1/9 b1/B/1/4 b2/B/1/6");
        let factors = fair_tree(&tree, &usage);
        assert_eq!(
            ["a1", "a2", "b1", "b2"].map(|user| factors[nodes[user]]),
            [1.0, 0.25, 0.75, 0.5]
        );
    }

    #[test]
    fn ranking_only_some_users_keeps_their_order() {
        let (tree, usage, nodes) =
            tree("A//1 B//1 C//5 a1/A/1/1 a2/A/1/9 b1/B/1/4 b2/B/1/6 c1/C/1/70 c2/C/2/0");
        let (all, mut some) = (fair_tree(&tree, &usage), FairTree::default());
        let mut users = ["a2", "b1", "b2", "c2"].map(|user| nodes[user]);
        some.rank(&tree, users, |node| usage[node]);
        users.sort_by(|&a, &b| all[a].total_cmp(&all[b]));
        assert_eq!(users.map(|user| some.factor(user)), [0.25, 0.5, 0.75, 1.0]);
    }
}
