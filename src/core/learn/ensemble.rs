//! An `Ensemble` stores fitted trees in one flat array of nodes, and predicts from them. Replays
//! score jobs very often, so prediction walks down several trees or rows at once.

use linfa::traits::PredictInplace;
use ndarray::{Array1, ArrayBase, ArrayView2, Data, Ix2};
use rayon::prelude::*;

use crate::core::{caller, limits};

/// A split or a leaf. A leaf points to itself and reads slot 0 of the row, which holds NaN. A walk
/// that has reached a leaf therefore stays there, and many walks can step together without a
/// branch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Node {
    /// A split's threshold, or a leaf's prediction.
    pub value: f64,
    /// The child for values up to the threshold. The other child is at the next position.
    pub left: u32,
    /// The low byte is the column plus 1, or 0 in a leaf. The rest is a leaf's training weight.
    slot_and_weight: u32,
}

impl Node {
    pub fn leaf(position: usize, value: f64, weight: u32) -> Self {
        Self {
            value,
            left: position as u32,
            slot_and_weight: weight.clamp(1, u32::MAX >> 8) << 8,
        }
    }

    pub fn split(column: usize, threshold: f64, left: usize) -> Self {
        Self {
            value: threshold,
            left: left as u32,
            slot_and_weight: column as u32 + 1,
        }
    }

    #[inline]
    pub fn slot(self) -> usize {
        usize::from(self.slot_and_weight as u8)
    }

    pub fn is_leaf(self) -> bool {
        self.slot() == 0
    }

    pub fn weight(self) -> u32 {
        self.slot_and_weight >> 8
    }

    #[inline]
    fn child(self, value: f64) -> u32 {
        self.left + u32::from(value > self.value)
    }
}

/// Lists the positions of the nodes on a row's path, from `root` down to its leaf.
fn path(nodes: &[Node], root: u32, row: impl Fn(usize) -> f64) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(root as usize), move |&at| {
        (!nodes[at].is_leaf()).then(|| nodes[at].child(row(nodes[at].slot() - 1)) as usize)
    })
}

pub(super) fn leaf_value(tree: &[Node], row: impl Fn(usize) -> f64) -> f64 {
    path(tree, 0, row)
        .last()
        .map_or(0.0, |leaf| tree[leaf].value)
}

/// The number of walks that step together. It is enough to keep the processor busy while each walk
/// waits for memory.
const LANES: usize = 8;
const ROWS_AT_ONCE: usize = 4096;

/// A fitted forest or set of boosted trees. Predict with linfa's `Predict`, or
/// [`Self::predict_row`].
#[derive(Debug, Clone, PartialEq)]
pub struct Ensemble {
    /// The unsafe code in `walk` relies on an invariant: every `left` of a leaf and every `left +
    /// 1` of a split is a position in this vector, and no slot exceeds `width`.
    nodes: Vec<Node>,
    roots: Vec<u32>,
    width: usize,
    /// The value to which boosted trees are added. A forest has none, and its trees are averaged.
    base: Option<f64>,
}

impl Ensemble {
    /// This limit keeps a model file within its maximum size.
    pub(crate) const MOST_NODES: usize = (limits::MODEL_BYTES / 16) as usize;

    pub(crate) fn empty(width: usize, base: Option<f64>) -> Self {
        Self {
            nodes: Vec::new(),
            roots: Vec::new(),
            width,
            base,
        }
    }

    /// Adds a tree whose positions are relative to its root.
    pub(crate) fn push(&mut self, tree: &[Node]) {
        let root = self.nodes.len() as u32;
        let is_inside = |node: &Node| {
            node.left as usize + usize::from(!node.is_leaf()) < tree.len()
                && node.slot() <= self.width
        };
        assert!(
            !tree.is_empty() && tree.iter().all(is_inside),
            "the unchecked walk relies on this"
        );
        self.roots.push(root);
        self.nodes.extend(tree.iter().map(|node| Node {
            left: node.left + root,
            ..*node
        }));
    }

    pub(crate) fn parts(&self) -> (&[Node], &[u32], Option<f64>) {
        (&self.nodes, &self.roots, self.base)
    }

    pub(crate) fn tree_count(&self) -> usize {
        self.roots.len()
    }

    pub(crate) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Returns the distinct thresholds at which the trees split a column.
    pub(crate) fn thresholds(&self, column: usize) -> Vec<f64> {
        let splits = self.nodes.iter().filter(|node| node.slot() == column + 1);
        let distinct: rustc_hash::FxHashSet<u64> =
            splits.map(|node| node.value.to_bits()).collect();
        distinct.into_iter().map(f64::from_bits).collect()
    }

    fn combine(&self, sum: f64, trees: usize) -> f64 {
        self.base.map_or(sum / trees as f64, |base| base + sum)
    }

    /// Takes `N` walks down to their leaves. Walk `i` reads the row at `rows[i * stride..]`.
    #[inline(always)]
    fn walk<const N: usize>(&self, mut at: [u32; N], rows: &[f64], stride: usize) -> [f64; N] {
        assert!(rows.len() > (N - 1) * stride + self.width);
        // SAFETY: Walks start at roots, and `push` checks that every child is a position in `nodes`
        // and that no slot exceeds `width`. A leaf reads NaN, so a walk stays at its leaf. The two
        // bounds checks would be a third of the instructions in this loop, where prediction spends
        // its time.
        let node = |at: u32| unsafe { *self.nodes.get_unchecked(at as usize) };
        // SAFETY: No slot exceeds `width`, and the assertion above checks the length of `rows`.
        let value = |lane: usize, slot: usize| unsafe { *rows.get_unchecked(lane * stride + slot) };
        loop {
            let mut unfinished = 0;
            for _ in 0..2 {
                unfinished = 0;
                for (lane, at) in at.iter_mut().enumerate() {
                    let node = node(*at);
                    unfinished |= node.slot();
                    *at = node.child(value(lane, node.slot()));
                }
            }
            if unfinished == 0 {
                return at.map(|leaf| node(leaf).value);
            }
        }
    }

    /// Predicts one row without allocating. Columns that the row lacks count as missing, and go
    /// left.
    pub fn predict_row(&self, row: &[f64]) -> f64 {
        let mut slots = [f64::NAN; limits::MODEL_COLUMNS + 1];
        slots[1..]
            .iter_mut()
            .zip(row)
            .for_each(|(slot, value)| *slot = *value);
        let (groups, rest) = self.roots.as_chunks::<LANES>();
        let grouped = groups.iter().fold(0.0, |sum, &roots| {
            self.walk(roots, &slots, 0)
                .iter()
                .fold(sum, |sum, leaf| sum + leaf)
        });
        let sum = rest
            .iter()
            .fold(grouped, |sum, &root| sum + self.walk([root], &slots, 0)[0]);
        self.combine(sum, self.roots.len())
    }

    /// Predicts from the first `trees` trees. Rows are sorted by their leaf in the first tree, so
    /// that rows that are walked together are similar and end at about the same depth.
    pub(crate) fn predict_with(&self, records: ArrayView2<f64>, trees: usize) -> Vec<f64> {
        let roots = &self.roots[..trees.min(self.roots.len())];
        let cell =
            |row: usize, column: usize| records.get((row, column)).copied().unwrap_or(f64::NAN);
        let first_leaf = |row: usize| path(&self.nodes, 0, |column| cell(row, column)).last();
        let mut order: Vec<(Option<usize>, usize)> = (0..records.nrows())
            .map(|row| (first_leaf(row), row))
            .collect();
        order.sort_unstable();
        let stride = self.width + 1;
        let blocks = order.par_chunks(ROWS_AT_ONCE).map(|block| {
            let mut slots = vec![f64::NAN; block.len().next_multiple_of(LANES) * stride];
            for (slots, &(_, row)) in slots.chunks_mut(stride).zip(block) {
                slots[1..]
                    .iter_mut()
                    .enumerate()
                    .for_each(|(column, slot)| *slot = cell(row, column));
            }
            let mut sums = vec![[0.0; LANES]; block.len().div_ceil(LANES)];
            for &root in roots.iter().take_while(|_| !caller::wants_to_stop()) {
                for (sums, rows) in sums.iter_mut().zip(slots.chunks(LANES * stride)) {
                    sums.iter_mut()
                        .zip(self.walk([root; LANES], rows, stride))
                        .for_each(|(sum, leaf)| *sum += leaf);
                }
            }
            sums
        });
        let mut predictions = vec![0.0; records.nrows()];
        let block_sums: Vec<_> = blocks.collect();
        let row_sums = block_sums.into_iter().flatten().flatten();
        for (sum, &(_, row)) in row_sums.zip(&order) {
            predictions[row] = self.combine(sum, roots.len());
        }
        predictions
    }

    /// Returns the value of the leaf that a row reaches in one tree.
    #[cfg(feature = "python")]
    pub(super) fn leaf_of(&self, tree: usize, row: impl Fn(usize) -> f64) -> f64 {
        path(&self.nodes, self.roots[tree], row)
            .last()
            .map_or(0.0, |leaf| self.nodes[leaf].value)
    }

    /// Returns the mean and the weight of the training rows below each node.
    pub(crate) fn node_means(&self) -> Vec<(f64, f64)> {
        // Children come after their parent, so a backward pass computes them first.
        let mut means = vec![(0.0, 0.0); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().rev() {
            means[at] = if node.is_leaf() {
                (node.value, f64::from(node.weight()))
            } else {
                let [(left, left_weight), (right, right_weight)] =
                    [0, 1].map(|side| means[node.left as usize + side]);
                (
                    (left * left_weight + right * right_weight) / (left_weight + right_weight),
                    left_weight + right_weight,
                )
            };
        }
        means
    }

    /// Splits predictions into a start value and one part for each column. Each step down a tree
    /// changes the mean of the training rows below, and that change is credited to the column that
    /// was tested.
    pub(crate) fn contributions(&self, records: ArrayView2<f64>) -> (f64, Vec<Vec<f64>>) {
        let means = self.node_means();
        let share = if self.base.is_some() {
            1.0
        } else {
            1.0 / self.roots.len() as f64
        };
        let of_row = |row: usize| {
            let mut parts = vec![0.0; self.width];
            let roots: &[u32] = if caller::wants_to_stop() {
                &[]
            } else {
                &self.roots
            };
            for &root in roots {
                path(&self.nodes, root, |column| records[(row, column)]).reduce(|parent, child| {
                    parts[self.nodes[parent].slot() - 1] +=
                        (means[child].0 - means[parent].0) * share;
                    child
                });
            }
            parts
        };
        let start = self.combine(
            self.roots.iter().map(|&root| means[root as usize].0).sum(),
            self.roots.len(),
        );
        (
            start,
            (0..records.nrows()).into_par_iter().map(of_row).collect(),
        )
    }
}

impl<D: Data<Elem = f64>> PredictInplace<ArrayBase<D, Ix2>, Array1<f64>> for Ensemble {
    fn predict_inplace(&self, records: &ArrayBase<D, Ix2>, targets: &mut Array1<f64>) {
        targets
            .iter_mut()
            .zip(self.predict_with(records.view(), usize::MAX))
            .for_each(|(target, prediction)| *target = prediction);
    }

    fn default_target(&self, records: &ArrayBase<D, Ix2>) -> Array1<f64> {
        Array1::zeros(records.nrows())
    }
}
