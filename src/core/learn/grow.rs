//! The `Grower` grows one regression tree by minimising squared error. Each sorted column has a
//! list of the tree's rows in order of value. A split partitions these lists in place, so no node
//! has to sort. Training spends its time here, so the inner loops avoid branches.

use std::hint::select_unpredictable;
use std::ops::Range;

use rand::RngCore;
use rand_chacha::ChaCha8Rng;

use super::ValidEnsembleParams;
use super::columns::{Columns, Item, between};
use super::ensemble::Node;

/// A row that the tree has drawn.
#[derive(Debug, Clone, Copy, Default)]
struct Sample {
    bits: u64,
    target: f64,
    weight: u32,
    row: u32,
}

/// The total weight of some rows, and the weighted sum of their targets.
#[derive(Debug, Clone, Copy, Default)]
struct Mass {
    weight: f64,
    sum: f64,
}

/// A node that has yet to be split. Its rows occupy the same range in every list.
struct Pending {
    node: usize,
    rows: Range<usize>,
    depth: usize,
    /// The range of values that monotone constraints allow below this node.
    bounds: (f64, f64),
}

/// A way to split a node, on either a binary column or a sorted column.
#[derive(Debug, Clone, Copy)]
enum Cut {
    Binary(usize),
    /// A sorted column, and how many of the node's rows go left.
    Sorted(usize, usize),
}

impl Cut {
    fn sorted(self) -> Option<usize> {
        if let Self::Sorted(index, _) = self {
            Some(index)
        } else {
            None
        }
    }
}

/// The best split found so far at one node.
struct Best {
    total: Mass,
    gain: f64,
    left: Mass,
    cut: Option<Cut>,
}

impl Best {
    /// Returns the reduction in squared error as a numerator and a denominator, up to a factor that
    /// is the same for all splits of the node.
    #[inline]
    fn gain_of(&self, left: Mass) -> (f64, f64) {
        let imbalance = left.sum * self.total.weight - self.total.sum * left.weight;
        (
            imbalance * imbalance,
            left.weight * (self.total.weight - left.weight),
        )
    }

    fn means(&self, left: Mass) -> (f64, f64) {
        (
            left.sum / left.weight,
            (self.total.sum - left.sum) / (self.total.weight - left.weight),
        )
    }

    #[inline]
    fn obeys(&self, left: Mass, direction: i8) -> bool {
        direction == 0
            || f64::from(direction) * (self.total.sum * left.weight - left.sum * self.total.weight)
                > 0.0
    }
}

/// Buffers that one thread reuses from tree to tree.
pub struct Grower<'a> {
    columns: &'a Columns,
    params: &'a ValidEnsembleParams,
    /// How many columns each split draws.
    draws: usize,
    samples: Vec<Sample>,
    lists: Vec<Vec<Item>>,
    mass_of_row: Vec<Mass>,
    goes_right: Vec<bool>,
    spare_samples: Vec<Sample>,
    spare_items: Vec<Item>,
    /// The columns that vary at the current node.
    candidates: Vec<Cut>,
    /// The sorted columns that are being tried.
    chosen: Vec<usize>,
    /// For each sorted column, its best gain at the current node and how many rows then go left.
    best_splits: Vec<(f64, usize)>,
    /// The splits on sorted columns that still lack a threshold. Each has the node, the column, and
    /// the codes of the values on either side.
    pending_thresholds: Vec<(u32, u32, [u32; 2])>,
}

impl<'a> Grower<'a> {
    pub fn new(columns: &'a Columns, params: &'a ValidEnsembleParams) -> Self {
        let rows = columns.bits.len();
        Self {
            columns,
            params,
            draws: ((params.max_features * columns.width as f64) as usize).max(1),
            samples: Vec::new(),
            lists: vec![vec![Item::default(); rows + 1]; columns.sorted.len()],
            mass_of_row: vec![Mass::default(); rows],
            goes_right: vec![false; rows],
            spare_samples: vec![Sample::default(); rows],
            spare_items: vec![Item::default(); rows],
            candidates: Vec::new(),
            chosen: Vec::new(),
            best_splits: vec![(0.0, 0); columns.sorted.len()],
            pending_thresholds: Vec::new(),
        }
    }

    /// Grows a tree on the rows whose `weights` are not 0. A node's two children are adjacent.
    pub fn grow(&mut self, targets: &[f64], weights: &[u32], random: &mut ChaCha8Rng) -> Vec<Node> {
        self.load(targets, weights);
        let mut nodes = Vec::with_capacity(self.params.most_nodes_of_tree(self.samples.len()));
        nodes.push(Node::leaf(0, 0.0, 0));
        let mut stack = vec![Pending {
            node: 0,
            rows: 0..self.samples.len(),
            depth: 0,
            bounds: (f64::NEG_INFINITY, f64::INFINITY),
        }];
        while let Some(Pending {
            node,
            rows,
            depth,
            bounds,
        }) = stack.pop()
        {
            let samples = &self.samples[rows.clone()];
            let (mut total, mut varying_bits, mut is_mixed) = (Mass::default(), 0, false);
            for sample in samples {
                total.weight += f64::from(sample.weight);
                total.sum += f64::from(sample.weight) * sample.target;
                varying_bits |= sample.bits ^ samples[0].bits;
                is_mixed |= sample.target != samples[0].target;
            }
            let mean = if is_mixed {
                total.sum / total.weight
            } else {
                samples[0].target
            };
            let mut best = Best {
                total,
                gain: -1.0,
                left: Mass::default(),
                cut: None,
            };
            if is_mixed
                && rows.len() / 2 >= self.params.min_leaf
                && self.params.max_depth.is_none_or(|most| depth < most)
            {
                self.search(&mut best, &rows, varying_bits, random);
            }
            let Some(cut) = best.cut else {
                nodes[node] = Node::leaf(node, mean.clamp(bounds.0, bounds.1), total.weight as u32);
                continue;
            };
            let left = nodes.len();
            nodes[node] = Node::split(
                self.column(cut),
                self.note_threshold(node, cut, &rows),
                left,
            );
            let middle = self.partition(cut, &rows, self.params.max_depth == Some(depth + 1));
            let (left_bounds, right_bounds) = self.child_bounds(&best, cut, bounds);
            // Each child starts as a leaf for its first row, and is revisited only if it has more
            // rows.
            let leaf = |node: usize, row: usize, (least, most): (f64, f64)| {
                Node::leaf(
                    node,
                    self.samples[row].target.clamp(least, most),
                    self.samples[row].weight,
                )
            };
            nodes.extend([
                leaf(left, rows.start, left_bounds),
                leaf(left + 1, middle, right_bounds),
            ]);
            for (node, rows, bounds) in [
                (left + 1, middle..rows.end, right_bounds),
                (left, rows.start..middle, left_bounds),
            ] {
                // Pushing and then truncating drops a child with a single row without a branch.
                let kept = stack.len() + usize::from(rows.len() > 1);
                stack.push(Pending {
                    node,
                    rows,
                    depth: depth + 1,
                    bounds,
                });
                stack.truncate(kept);
            }
        }
        // The column values are far apart in memory. Fetching them all in one loop lets the cache
        // misses overlap.
        for (node, column, codes) in self.pending_thresholds.drain(..) {
            let [low, high] =
                codes.map(|code| self.columns.sorted[column as usize].values[code as usize]);
            nodes[node as usize].value = between(low, high);
        }
        nodes
    }

    fn load(&mut self, targets: &[f64], weights: &[u32]) {
        self.samples.clear();
        for (row, (&weight, &target)) in weights
            .iter()
            .zip(targets)
            .enumerate()
            .filter(|(_, (weight, _))| **weight > 0)
        {
            self.samples.push(Sample {
                bits: self.columns.bits[row],
                target,
                weight,
                row: row as u32,
            });
            self.mass_of_row[row] = Mass {
                weight: f64::from(weight),
                sum: f64::from(weight) * target,
            };
        }
        for (list, column) in self.lists.iter_mut().zip(&self.columns.sorted) {
            let mut length = 0;
            for &item in &column.items {
                list[length] = item;
                length += usize::from(weights[item.row as usize] > 0);
            }
        }
    }

    fn column(&self, cut: Cut) -> usize {
        match cut {
            Cut::Binary(index) => self.columns.binary[index].column,
            Cut::Sorted(index, _) => self.columns.sorted[index].column,
        }
    }

    fn direction(&self, cut: Cut) -> i8 {
        if self.params.directions.is_empty() {
            0
        } else {
            self.params.directions[self.column(cut)]
        }
    }

    /// Tries the drawn columns in random order. As in scikit-learn, a column that is constant at
    /// this node uses up a draw, but the search continues until some column has given a split.
    fn search(
        &mut self,
        best: &mut Best,
        rows: &Range<usize>,
        mut varying_bits: u64,
        random: &mut ChaCha8Rng,
    ) {
        self.candidates.clear();
        while varying_bits != 0 {
            self.candidates
                .push(Cut::Binary(varying_bits.trailing_zeros() as usize));
            varying_bits &= varying_bits - 1;
        }
        let varying = self
            .lists
            .iter()
            .enumerate()
            .filter(|(_, list)| list[rows.start].code != list[rows.end - 1].code);
        self.candidates
            .extend(varying.map(|(index, _)| Cut::Sorted(index, 0)));
        let mut random_below =
            |count: usize| ((u64::from(random.next_u32()) * count as u64) >> 32) as usize;
        let mut drawn = 0;
        for unseen in 0..self.candidates.len() {
            drawn += usize::from(random_below(self.columns.width - unseen) + drawn < self.draws);
        }
        // With only two rows, every column that varies splits them equally well.
        let drawn = if rows.len() == 2 { 1 } else { drawn };
        let mut tried = 0;
        while tried < self.candidates.len() && (tried < drawn || best.cut.is_none()) {
            let turns = tried..drawn.max(tried + 1);
            for turn in turns.clone() {
                let pick = turn + random_below(self.candidates.len() - turn);
                self.candidates.swap(turn, pick);
            }
            tried = turns.end;
            self.try_columns(best, rows, turns);
        }
    }

    /// Tries the candidates in the range `turns`. If two splits are equally good, the earlier one
    /// wins.
    fn try_columns(&mut self, best: &mut Best, rows: &Range<usize>, turns: Range<usize>) {
        self.chosen.clear();
        self.chosen.extend(
            self.candidates[turns.clone()]
                .iter()
                .filter_map(|cut| cut.sorted()),
        );
        for at in (0..self.chosen.len()).step_by(4) {
            match self.chosen[at..] {
                [a] => self.find_best_splits([a], best.total, rows),
                [a, b] => self.find_best_splits([a, b], best.total, rows),
                [a, b, c] => self.find_best_splits([a, b, c], best.total, rows),
                [a, b, c, d, ..] => self.find_best_splits([a, b, c, d], best.total, rows),
                [] => {}
            }
        }
        for &cut in &self.candidates[turns] {
            match cut {
                Cut::Binary(index) => self.try_binary(best, rows, index),
                Cut::Sorted(index, _) => {
                    let (gain, count) = self.best_splits[index];
                    (best.gain, best.cut) = select_unpredictable(
                        gain > best.gain,
                        (gain, Some(Cut::Sorted(index, count))),
                        (best.gain, best.cut),
                    );
                }
            }
        }
        if let Some(cut @ Cut::Sorted(index, count)) = best.cut
            && self.direction(cut) != 0
        {
            best.left = self.mass_of(&self.lists[index][rows.start..][..count]);
        }
    }

    fn mass_of(&self, items: &[Item]) -> Mass {
        let masses = items.iter().map(|item| self.mass_of_row[item.row as usize]);
        masses.fold(Mass::default(), |left, mass| Mass {
            weight: left.weight + mass.weight,
            sum: left.sum + mass.sum,
        })
    }

    fn try_binary(&self, best: &mut Best, rows: &Range<usize>, index: usize) {
        let (mut weight, mut sum, mut count) = (0, 0.0, 0);
        for sample in &self.samples[rows.clone()] {
            let is_left = (!sample.bits >> index & 1) as u32;
            weight += sample.weight * is_left;
            sum += f64::from(sample.weight * is_left) * sample.target;
            count += is_left as usize;
        }
        let (left, cut) = (
            Mass {
                weight: f64::from(weight),
                sum,
            },
            Cut::Binary(index),
        );
        let (numerator, denominator) = best.gain_of(left);
        if numerator > best.gain * denominator
            && count.min(rows.len() - count) >= self.params.min_leaf
            && best.obeys(left, self.direction(cut))
        {
            (best.gain, best.left, best.cut) = (numerator / denominator, left, Some(cut));
        }
    }

    /// Finds the best split of each of `N` sorted columns. The columns are scanned in lockstep, so
    /// that the processor can overlap their work.
    fn find_best_splits<const N: usize>(
        &mut self,
        indices: [usize; N],
        total: Mass,
        rows: &Range<usize>,
    ) {
        let fewest = self.params.min_leaf;
        let steps = rows.len() + 1 - 2 * fewest;
        let lists = indices.map(|index| &self.lists[index][rows.start + fewest - 1..][..steps + 1]);
        let before =
            indices.map(|index| self.mass_of(&self.lists[index][rows.start..][..fewest - 1]));
        let (mut weights, mut sums) = (before.map(|mass| mass.weight), before.map(|mass| mass.sum));
        let directions = indices.map(|index| f64::from(self.direction(Cut::Sorted(index, 0))));
        // The slack makes the test of the direction always pass for an unconstrained column.
        let slacks = directions.map(|direction| if direction == 0.0 { 1.0 } else { 0.0 });
        let (mut gains, mut found) = ([-1.0; N], [0; N]);
        for step in 0..steps {
            for lane in 0..N {
                let (item, next) = (lists[lane][step], lists[lane][step + 1]);
                let mass = self.mass_of_row[item.row as usize];
                weights[lane] += mass.weight;
                sums[lane] += mass.sum;
                let imbalance = sums[lane] * total.weight - total.sum * weights[lane];
                let gain = imbalance * imbalance / (weights[lane] * (total.weight - weights[lane]));
                // Whether a position is the best so far is close to random, so a branch would often
                // be mispredicted.
                let is_allowed =
                    (item.code != next.code) & (directions[lane] * imbalance < slacks[lane]);
                let gain = select_unpredictable(is_allowed, gain, -1.0);
                found[lane] = select_unpredictable(gain > gains[lane], step, found[lane]);
                gains[lane] = if gain > gains[lane] {
                    gain
                } else {
                    gains[lane]
                };
            }
        }
        (0..N)
            .for_each(|lane| self.best_splits[indices[lane]] = (gains[lane], found[lane] + fewest));
    }

    /// Returns the threshold of a binary column. For a sorted column it returns a placeholder, and
    /// the threshold is filled in after the tree is grown.
    fn note_threshold(&mut self, node: usize, cut: Cut, rows: &Range<usize>) -> f64 {
        match cut {
            Cut::Binary(index) => self.columns.binary[index].threshold,
            Cut::Sorted(index, count) => {
                let codes = [count - 1, count].map(|at| self.lists[index][rows.start + at].code);
                self.pending_thresholds
                    .push((node as u32, index as u32, codes));
                0.0
            }
        }
    }

    /// Moves the rows that go left to the front of every list that is still needed, keeping their
    /// order, and returns where the others start.
    fn partition(&mut self, cut: Cut, rows: &Range<usize>, into_leaves: bool) -> usize {
        match cut {
            Cut::Binary(index) => self.samples[rows.clone()].iter().for_each(|sample| {
                self.goes_right[sample.row as usize] = sample.bits >> index & 1 == 1
            }),
            Cut::Sorted(index, count) => {
                self.lists[index][rows.clone()]
                    .iter()
                    .enumerate()
                    .for_each(|(at, item)| self.goes_right[item.row as usize] = at >= count);
            }
        }
        let left = move_left(
            &mut self.samples[rows.clone()],
            &mut self.spare_samples,
            |sample| self.goes_right[sample.row as usize],
        );
        if !into_leaves && rows.len() > 2 {
            // A list that is constant at this node is not partitioned. Whichever rows it then
            // holds, it is also constant in both children.
            for candidate in &self.candidates {
                match (*candidate, cut) {
                    (Cut::Sorted(index, _), Cut::Sorted(chosen, _)) if index == chosen => {}
                    (Cut::Sorted(index, _), _) => {
                        _ = move_left(
                            &mut self.lists[index][rows.clone()],
                            &mut self.spare_items,
                            |item| self.goes_right[item.row as usize],
                        )
                    }
                    (Cut::Binary(_), _) => {}
                }
            }
        }
        rows.start + left
    }

    /// Returns the bounds for both children. Under a monotone constraint, neither side may cross
    /// the midpoint of the two means.
    fn child_bounds(
        &self,
        best: &Best,
        cut: Cut,
        (least, most): (f64, f64),
    ) -> ((f64, f64), (f64, f64)) {
        let direction = self.direction(cut);
        if direction == 0 {
            return ((least, most), (least, most));
        }
        let (left, right) = best.means(best.left);
        let middle = (left / 2.0 + right / 2.0).clamp(least, most);
        if direction > 0 {
            ((least, middle), (middle, most))
        } else {
            ((middle, most), (least, middle))
        }
    }
}

/// Partitions `list` stably and without branches, and returns how many entries stay on the left.
#[inline]
fn move_left<T: Copy>(list: &mut [T], spare: &mut [T], goes_right: impl Fn(&T) -> bool) -> usize {
    let (mut left, mut right) = (0, 0);
    for at in 0..list.len() {
        let entry = list[at];
        let is_right = goes_right(&entry);
        list[left] = entry;
        spare[right] = entry;
        left += usize::from(!is_right);
        right += usize::from(is_right);
    }
    list[left..].copy_from_slice(&spare[..right]);
    left
}
