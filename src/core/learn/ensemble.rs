//! Fitted trees in one flat array, and prediction from them.

use linfa::traits::PredictInplace;
use ndarray::{Array1, ArrayBase, ArrayView2, Data, Ix2};
use rayon::prelude::*;

use crate::core::{caller, limits};

/// A split or a leaf. A leaf points to itself and reads slot 0 of the row, which holds NaN, so
/// that many walks can take their steps together without a branch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Node {
    /// A split's threshold, or a leaf's prediction.
    pub value: f64,
    /// The child for values up to the threshold; the other follows it.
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

/// The positions from `root` down to the leaf of a row.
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

/// How many walks go on together: enough to keep the processor busy while each waits for memory.
const LANES: usize = 8;
const ROWS_AT_ONCE: usize = 4096;

/// A fitted forest or set of boosted trees. Predict with linfa's `Predict`, or
/// [`Self::predict_row`].
#[derive(Debug, Clone, PartialEq)]
pub struct Ensemble {
    /// Every `left` of a leaf, and `left + 1` of a split, is a position in here, and no slot
    /// exceeds `width`.
    nodes: Vec<Node>,
    roots: Vec<u32>,
    width: usize,
    /// Boosted trees are added to this; a forest has none, and is averaged.
    base: Option<f64>,
}

impl Ensemble {
    /// Keeps a model's file within its limit.
    pub(crate) const MOST_NODES: usize = (limits::MODEL_BYTES / 16) as usize;

    pub(crate) fn empty(width: usize, base: Option<f64>) -> Self {
        Self {
            nodes: Vec::new(),
            roots: Vec::new(),
            width,
            base,
        }
    }

    /// Adds a tree whose positions count from its own root.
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

    /// The distinct values at which the trees split a column.
    pub(crate) fn thresholds(&self, column: usize) -> Vec<f64> {
        let splits = self.nodes.iter().filter(|node| node.slot() == column + 1);
        let distinct: rustc_hash::FxHashSet<u64> =
            splits.map(|node| node.value.to_bits()).collect();
        distinct.into_iter().map(f64::from_bits).collect()
    }

    fn combine(&self, sum: f64, trees: usize) -> f64 {
        self.base.map_or(sum / trees as f64, |base| base + sum)
    }

    /// Takes `N` walks down to their leaves, walk `i` on the row at `rows[i * stride..]`.
    #[inline(always)]
    fn walk<const N: usize>(&self, mut at: [u32; N], rows: &[f64], stride: usize) -> [f64; N] {
        assert!(rows.len() > (N - 1) * stride + self.width);
        // SAFETY: walks start at roots, and `push` checks that every child is a position in `nodes`
        // and that no slot exceeds `width`; a leaf reads NaN, so it stays where it is. The two
        // bounds checks would be a third of the instructions of this loop, in which prediction
        // lives.
        let node = |at: u32| unsafe { *self.nodes.get_unchecked(at as usize) };
        // SAFETY: as above, with the assertion on the length of `rows`.
        let value = |lane: usize, slot: usize| unsafe { *rows.get_unchecked(lane * stride + slot) };
        loop {
            let mut open = 0;
            for _ in 0..2 {
                open = 0;
                for (lane, at) in at.iter_mut().enumerate() {
                    let node = node(*at);
                    open |= node.slot();
                    *at = node.child(value(lane, node.slot()));
                }
            }
            if open == 0 {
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
        self.combine(
            rest.iter()
                .fold(grouped, |sum, &root| sum + self.walk([root], &slots, 0)[0]),
            self.roots.len(),
        )
    }

    /// Predicts from the first `trees` trees. Rows are taken in the order of their leaves in the
    /// first tree, so that rows walked together are alike and end at about the same depth.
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
        for (sum, &(_, row)) in blocks
            .collect::<Vec<_>>()
            .into_iter()
            .flatten()
            .flatten()
            .zip(&order)
        {
            predictions[row] = self.combine(sum, roots.len());
        }
        predictions
    }

    /// The value of the leaf that a row reaches in one tree.
    #[cfg(feature = "python")]
    pub(super) fn leaf_of(&self, tree: usize, row: impl Fn(usize) -> f64) -> f64 {
        path(&self.nodes, self.roots[tree], row)
            .last()
            .map_or(0.0, |leaf| self.nodes[leaf].value)
    }

    /// For each node, the mean and the weight of the training rows below it.
    pub(crate) fn node_means(&self) -> Vec<(f64, f64)> {
        // Children stand after their parent, so one backward pass has them ready.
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

    /// Splits predictions into a start and one part for each column: each step down a tree moves
    /// the mean of the training rows below, and the move is put down to the column that was asked.
    pub(crate) fn contributions(&self, records: ArrayView2<f64>) -> (f64, Vec<Vec<f64>>) {
        let means = self.node_means();
        let share = if self.base.is_some() {
            1.0
        } else {
            1.0 / self.roots.len() as f64
        };
        let of_row = |row: usize| {
            let mut parts = vec![0.0; self.width];
            for &root in if caller::wants_to_stop() {
                &[][..]
            } else {
                &self.roots
            } {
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
