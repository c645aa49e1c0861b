//! Slurm's two fair-share formulas over a tree of accounts and users.

/// Node 0 is the root, and every node comes after its parent.
#[derive(Debug, Clone)]
pub struct ShareTree {
    nodes: Vec<Node>,
}

#[derive(Debug, Clone)]
struct Node {
    parent: usize,
    /// `None` for Slurm's `FairShare=parent`.
    shares: Option<f64>,
    is_user: bool,
    children: Vec<usize>,
    children_shares: f64,
}

/// Hands out Fair Tree's ranks, from the number of users downwards.
struct Ranker {
    next: usize,
    current: usize,
    is_tied: bool,
}

impl ShareTree {
    pub const ROOT: usize = 0;

    pub fn new() -> Self {
        Self {
            nodes: vec![Node {
                parent: 0,
                shares: Some(1.0),
                is_user: false,
                children: Vec::new(),
                children_shares: 0.0,
            }],
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// An account with `FairShare=parent` is no node of its own: its children count as its parent's.
    pub fn add_account(&mut self, parent: usize, shares: Option<f64>) -> usize {
        if shares.is_some() { self.add(parent, shares, false) } else { parent }
    }

    pub fn add_user(&mut self, account: usize, shares: Option<f64>) -> usize {
        self.add(account, shares, true)
    }

    fn add(&mut self, parent: usize, shares: Option<f64>, is_user: bool) -> usize {
        let node = self.nodes.len();
        self.nodes.push(Node { parent, shares, is_user, children: Vec::new(), children_shares: 0.0 });
        self.nodes[parent].children.push(node);
        self.nodes[parent].children_shares += shares.unwrap_or(0.0);
        node
    }

    /// Each node's usage with that of its descendants.
    fn totals(&self, usage: &[f64]) -> Vec<f64> {
        let mut totals = usage.to_vec();
        (1..self.nodes.len()).rev().for_each(|node| totals[self.nodes[node].parent] += totals[node]);
        totals
    }

    /// The classic factor of every node, from each node's own `usage`.
    pub fn classic(&self, usage: &[f64], dampening: f64) -> Vec<f64> {
        let totals = self.totals(usage);
        // For each node, its share of the whole and its effective usage.
        let mut standing = vec![(1.0, 1.0); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            let (parent_share, parent_usage) = standing[node.parent];
            let own_usage = if totals[Self::ROOT] > 0.0 { totals[index] / totals[Self::ROOT] } else { 0.0 };
            let siblings = self.nodes[node.parent].children_shares;
            standing[index] = match node.shares {
                None => (parent_share, parent_usage),
                Some(_) if siblings == 0.0 => (0.0, parent_usage),
                Some(shares) if node.parent == Self::ROOT => (shares / siblings, own_usage),
                Some(shares) => {
                    (parent_share * shares / siblings, own_usage + (parent_usage - own_usage) * shares / siblings)
                }
            };
        }
        standing
            .into_iter()
            .map(|(share, usage)| if share > 0.0 { (-usage / share / dampening).exp2() } else { 0.0 })
            .collect()
    }

    /// The Fair Tree factor of every user. Ties follow Slurm's documentation, which does not depend on input order.
    pub fn fair_tree(&self, usage: &[f64]) -> Vec<f64> {
        let totals = self.totals(usage);
        let level = |(index, node): (usize, &Node)| match node.shares {
            Some(0.0) => 0.0,
            Some(shares) if totals[index] > 0.0 => {
                (shares / self.nodes[node.parent].children_shares) / (totals[index] / totals[node.parent])
            }
            _ => f64::INFINITY,
        };
        let levels: Vec<f64> = self.nodes.iter().enumerate().map(level).collect();
        let users = self.nodes.iter().filter(|node| node.is_user).count();
        let mut factors = vec![0.0; self.nodes.len()];
        let mut stack = self.nodes[Self::ROOT].children.clone();
        self.rank(&mut stack, 0, &levels, &mut Ranker { next: users, current: users, is_tied: false }, &mut factors);
        factors.iter_mut().for_each(|rank| *rank /= users.max(1) as f64);
        factors
    }

    /// Ranks the siblings in `stack[from..]` and all below them, and takes them off the stack.
    fn rank(&self, stack: &mut Vec<usize>, from: usize, levels: &[f64], ranker: &mut Ranker, ranks: &mut [f64]) {
        stack[from..].sort_unstable_by(|&a, &b| levels[b].total_cmp(&levels[a]));
        let (mut at, end) = (from, stack.len());
        while at < end {
            let level = levels[stack[at]];
            ranker.is_tied &= at == from;
            // Equal users share a rank, with each other and with the best user of the equal accounts, which are pooled.
            while at < end && levels[stack[at]].total_cmp(&level).is_eq() {
                let node = &self.nodes[stack[at]];
                if node.is_user {
                    ranker.current = if ranker.is_tied { ranker.current } else { ranker.next };
                    ranks[stack[at]] = ranker.current as f64;
                    (ranker.next, ranker.is_tied) = (ranker.next - 1, true);
                }
                stack.extend(&node.children);
                at += 1;
            }
            if stack.len() > end {
                self.rank(stack, end, levels, ranker, ranks);
            }
        }
        stack.truncate(from);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// Builds a tree from words `name/parent/shares[/usage]`; a usage makes the node a user.
    fn tree(text: &str) -> (ShareTree, Vec<f64>, HashMap<&str, usize>) {
        let (mut tree, mut usage, mut nodes) = (ShareTree::new(), Vec::new(), HashMap::from([("", ShareTree::ROOT)]));
        for word in text.split_whitespace() {
            let parts: Vec<&str> = word.split('/').collect();
            let (parent, shares) = (nodes[parts[1]], parts[2].parse().ok());
            let node = if parts.len() == 4 { tree.add_user(parent, shares) } else { tree.add_account(parent, shares) };
            usage.resize(tree.len(), 0.0);
            usage[node] += parts.get(3).map_or(0.0, |used| used.parse().unwrap());
            nodes.insert(parts[0], node);
        }
        (tree, usage, nodes)
    }

    #[test]
    fn classic_factors_are_those_of_slurms_worked_example() {
        let (tree, usage, nodes) = tree(
            "A//40 B/A/30 C/A/10 D//60 E/D/25 F/D/35 idle//0 u1/B/1/20 u2/C/1/25 u3/C/1/0 u4/E/1/25 u5/F/1/0 rest/idle/1/30",
        );
        let factors = tree.classic(&usage, 1.0);
        for (user, expected) in
            [("u1", 0.408_479), ("u2", 0.022_097), ("u3", 0.125), ("u4", 0.5), ("u5", 0.749_154), ("rest", 0.0)]
        {
            assert!((factors[nodes[user]] - expected).abs() < 1e-6, "{user}: {}", factors[nodes[user]]);
        }
    }

    #[test]
    fn fair_tree_ranks_are_those_of_slurms_test_suite() {
        let (tree, usage, nodes) = tree(
            "u1//10/0 u2//10/10 aA//40 aAA/aA/30 uAA1/aAA/1/20 aAB/aA/10 uAB1/aAB/1/25 uAB2/aAB/1/0 aB//60 aBA/aB/25 uBA1/aBA/1/25
             aBB/aB/35 uBB1/aBB/1/0 aC//0 uC1/aC/0/30 aD//50 uD1/aD/parent/20 uD2/aD/40/20 uD3/aD/50/25 aDA/aD/parent
             uDA1/aDA/parent/10 uDA2/aDA/30/10 uDA3/aDA/50/25 aE//10 aE1/aE/10/0 aE2/aE/10/0 aF//20 uF1/aF/10/0 uF2/aF/20/0
             aG//8 uG1/aG/10/10 aGA/aG/10 uGA1/aGA/20/4 uGA2/aGA/20/6",
        );
        let expected = "u1=21 aE1=21 aE2=21 uF1=21 uF2=21 uBB1=16 uBA1=15 u2=14 uAA1=13 uAB2=12 uAB1=11 uD1=10 uDA1=10 uDA2=8 \
                        uD3=7 uDA3=7 uD2=5 uG1=4 uGA1=4 uGA2=2 uC1=1";
        let factors = tree.fair_tree(&usage);
        for (user, rank) in expected.split(' ').map(|pair| pair.split_once('=').unwrap()) {
            assert_eq!(factors[nodes[user]], rank.parse::<f64>().unwrap() / 21.0, "{user}");
        }
    }

    #[test]
    fn equal_accounts_pool_their_users() {
        let (tree, usage, nodes) = tree("A//1 B//1 a1/A/1/1 a2/A/1/9 b1/B/1/4 b2/B/1/6");
        let factors = tree.fair_tree(&usage);
        assert_eq!(["a1", "a2", "b1", "b2"].map(|user| factors[nodes[user]]), [1.0, 0.25, 0.75, 0.5]);
    }
}
