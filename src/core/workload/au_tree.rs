//! An AU (allocation unit) is a team with a quota of tokens. AUs form a tree, in which a parent
//! passes part of its quota to its children.

use super::names::Names;
use crate::core::limits;

/// All the AUs that the quota tree or a job names. Ids ignore case, and AU 0 means "none".
#[derive(Debug, Clone)]
pub struct AuTree {
    /// Each spelling seen so far. `au_of_spelling` gives the AU that it stands for.
    spellings: Names,
    au_of_spelling: Vec<u32>,
    /// The lower-case id of each AU.
    folded: Names,
    nodes: Vec<Au>,
    has_quotas: bool,
}

#[derive(Debug, Clone, Default)]
struct Au {
    first_spelling: u32,
    parent: Option<u32>,
    /// This is `None` for an AU that jobs name but the quota tree does not.
    quota: Option<u32>,
}

impl Default for AuTree {
    fn default() -> Self {
        Self {
            spellings: Names::default(),
            au_of_spelling: vec![0],
            folded: Names::default(),
            nodes: vec![Au::default()],
            has_quotas: false,
        }
    }
}

impl AuTree {
    pub fn intern(&mut self, id: &str) -> u32 {
        let spelling = self.spellings.intern(id);
        if spelling as usize == self.au_of_spelling.len() {
            let au = self.folded.intern(&id.to_lowercase());
            if au as usize == self.nodes.len() {
                self.nodes.push(Au {
                    first_spelling: spelling,
                    ..Au::default()
                });
            }
            self.au_of_spelling.push(au);
        }
        self.au_of_spelling[spelling as usize]
    }

    /// Places an AU in the tree. The caller must check for cycles with [`Self::parents_first`].
    pub fn define(&mut self, au: u32, parent: Option<u32>, quota: u32) {
        let node = &mut self.nodes[au as usize];
        (node.parent, node.quota) = (parent, Some(quota));
        self.has_quotas = true;
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn all(&self) -> std::ops::Range<u32> {
        0..self.nodes.len() as u32
    }

    pub fn has_quotas(&self) -> bool {
        self.has_quotas
    }

    pub fn name(&self, au: u32) -> &str {
        self.spellings.get(self.nodes[au as usize].first_spelling)
    }

    pub fn parent(&self, au: u32) -> Option<u32> {
        self.nodes[au as usize].parent
    }

    pub fn is_defined(&self, au: u32) -> bool {
        self.nodes[au as usize].quota.is_some()
    }

    /// Returns the AU's quota. It is 0 if the tree lacks the AU, and `capacity` if there is no
    /// tree.
    pub fn quota(&self, au: u32, capacity: u32) -> u32 {
        if self.has_quotas {
            self.nodes[au as usize].quota.unwrap_or(0)
        } else {
            capacity
        }
    }

    /// The part of each AU's quota that it has not handed down to its children.
    pub fn kept_quotas(&self, capacity: u32) -> Vec<u32> {
        let mut kept: Vec<u32> = self.all().map(|au| self.quota(au, capacity)).collect();
        for node in &self.nodes {
            if let (Some(parent), Some(quota)) = (node.parent, node.quota) {
                kept[parent as usize] = kept[parent as usize].saturating_sub(quota);
            }
        }
        kept
    }

    pub fn root_quota(&self) -> u64 {
        self.nodes
            .iter()
            .filter(|node| node.parent.is_none())
            .filter_map(|node| node.quota)
            .map(u64::from)
            .sum()
    }

    /// Lists the AUs with each after its parent. The error is an AU that is in a cycle or too deep.
    pub fn parents_first(&self) -> Result<Vec<usize>, usize> {
        depth_order(self.nodes.len(), |au| {
            self.nodes[au].parent.map(|parent| parent as usize)
        })
    }

    /// The AU and its ancestors, from the AU upwards.
    pub fn lineage(&self, au: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(au), |&au| self.parent(au))
    }
}

/// Sorts the nodes of a forest so that parents come before their children. The error is a node that
/// is in a cycle or too deep.
pub fn depth_order(
    count: usize,
    parent: impl Fn(usize) -> Option<usize>,
) -> Result<Vec<usize>, usize> {
    let depth = |node: usize| {
        let depth = std::iter::successors(Some(node), |&node| parent(node))
            .take(limits::HIERARCHY_DEPTH + 1)
            .count();
        if depth > limits::HIERARCHY_DEPTH {
            Err(node)
        } else {
            Ok((depth, node))
        }
    };
    let mut nodes = (0..count).map(depth).collect::<Result<Vec<_>, _>>()?;
    nodes.sort_unstable();
    Ok(nodes.into_iter().map(|(_, node)| node).collect())
}
