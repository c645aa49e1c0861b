//! Trees as bytes. Nodes are stored in pre-order with no pointers, so any bytes that decode are trees.

use super::ensemble::{Ensemble, Node};

impl Ensemble {
    /// Little-endian: the base (NaN for a forest) as f64 and the node count as u64; then a byte for
    /// each node (its column plus 1, or 0 for a leaf), an f64 for each node, and a u32 weight for each leaf.
    pub(crate) fn write_to(&self, bytes: &mut Vec<u8>) {
        let (nodes, roots, base) = self.parts();
        let mut order = Vec::with_capacity(nodes.len());
        let mut stack: Vec<u32> = roots.iter().rev().copied().collect();
        while let Some(at) = stack.pop() {
            let node = nodes[at as usize];
            order.push(at);
            if !node.is_leaf() {
                stack.extend([node.left + 1, node.left]);
            }
        }
        let in_order = || order.iter().map(|&at| nodes[at as usize]);
        bytes.extend(base.unwrap_or(f64::NAN).to_le_bytes());
        bytes.extend((nodes.len() as u64).to_le_bytes());
        bytes.extend(in_order().map(|node| node.slot() as u8));
        in_order().for_each(|node| bytes.extend_from_slice(&node.value.to_le_bytes()));
        in_order().filter(|node| node.is_leaf()).for_each(|leaf| bytes.extend_from_slice(&leaf.weight().to_le_bytes()));
    }

    /// `None` unless the bytes are exactly some trees over `width` columns.
    pub(crate) fn read_from(bytes: &[u8], width: usize) -> Option<Self> {
        let (base, bytes) = bytes.split_first_chunk()?;
        let (count, bytes) = bytes.split_first_chunk()?;
        let count =
            usize::try_from(u64::from_le_bytes(*count)).ok().filter(|count| (1..=Self::MOST_NODES).contains(count))?;
        let (slots, bytes) = bytes.split_at_checked(count)?;
        let (values, weights) = bytes.split_at_checked(count * 8)?;
        let (weights, []) = weights.as_chunks() else { return None };
        let mut weights = weights.iter().map(|weight| u32::from_le_bytes(*weight));
        let mut ensemble = Self::empty(width, Some(f64::from_le_bytes(*base)).filter(|base| base.is_finite()));
        let (mut tree, mut unfilled) = (vec![Node::leaf(0, 0.0, 0)], vec![0]);
        for (&slot, value) in slots.iter().zip(values.as_chunks().0) {
            let value =
                Some(f64::from_le_bytes(*value)).filter(|value| value.is_finite() && usize::from(slot) <= width)?;
            let at = unfilled.pop()?;
            if slot == 0 {
                tree[at] = Node::leaf(at, Some(value).filter(|value| value.abs() < 1e101)?, weights.next()?);
            } else {
                let left = tree.len();
                tree[at] = Node::split(usize::from(slot) - 1, value, left);
                tree.extend([Node::leaf(0, 0.0, 0); 2]);
                unfilled.extend([left + 1, left]);
            }
            if unfilled.is_empty() {
                ensemble.push(&tree);
                tree.truncate(1);
                unfilled.push(0);
            }
        }
        (tree.len() == 1 && weights.next().is_none()).then_some(ensemble)
    }
}
