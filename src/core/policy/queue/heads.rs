//! A priority queue for the candidates of a walk, from which the walk repeatedly takes the best.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Most rounds take one or two candidates and drop the rest. The first few are therefore found by a
/// linear scan, and a heap is only built if more are needed.
#[derive(Clone)]
pub struct Heads<T> {
    unordered: Vec<T>,
    heap: BinaryHeap<Reverse<T>>,
    scans: u8,
}

impl<T: Ord> Default for Heads<T> {
    fn default() -> Self {
        Self {
            unordered: Vec::new(),
            heap: BinaryHeap::new(),
            scans: 0,
        }
    }
}

impl<T: Ord + Copy> Heads<T> {
    const MOST_SCANS: u8 = 4;

    pub fn clear(&mut self) {
        self.unordered.clear();
        self.heap.clear();
        self.scans = 0;
    }

    #[inline]
    pub fn push(&mut self, head: T) {
        if self.heap.is_empty() {
            self.unordered.push(head)
        } else {
            self.heap.push(Reverse(head))
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        if self.heap.is_empty() && (self.scans < Self::MOST_SCANS || self.unordered.len() <= 4) {
            self.scans = self.scans.saturating_add(1);
            let (best, _) = self
                .unordered
                .iter()
                .copied()
                .enumerate()
                .min_by_key(|&(_, head)| head)?;
            return Some(self.unordered.swap_remove(best));
        }
        self.heap.extend(self.unordered.drain(..).map(Reverse));
        self.heap.pop().map(|Reverse(head)| head)
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.unordered
            .extend(self.heap.drain().map(|Reverse(head)| head));
        self.unordered.retain(keep);
        self.scans = 0;
    }
}
