//! This module converts trees to and from the bytes in a model file. Nodes are stored in pre-order
//! without pointers, so any bytes that decode successfully form valid trees.

use super::ensemble::{Ensemble, Node};

impl Ensemble {
    /// Appends the ensemble in little-endian order. It starts with the base (NaN for a forest) as
    /// an f64 and the node count as a u64. Then come a byte for each node (its column plus 1, or 0
    /// for a leaf), an f64 for each node, and a u32 weight for each leaf.
    pub(crate) fn write_to(&self, bytes: &mut Vec<u8>) {
        let (nodes, roots, base) = self.parts();
        bytes.extend(base.unwrap_or(f64::NAN).to_le_bytes());
        bytes.extend((nodes.len() as u64).to_le_bytes());
        let (start, leaves) = (bytes.len(), (nodes.len() + roots.len()) / 2);
        bytes.resize(start + 9 * nodes.len() + 4 * leaves, 0);
        let (slots, rest) = bytes[start..].split_at_mut(nodes.len());
        let (values, weights) = rest.split_at_mut(8 * nodes.len());
        let weights = weights.as_chunks_mut().0;
        let (mut stack, mut leaf) = (Vec::from_iter(roots.iter().rev().copied()), 0);
        for (slot, value) in slots.iter_mut().zip(values.as_chunks_mut().0) {
            let node = nodes[stack.pop().unwrap_or(0) as usize];
            // Whether a node is a leaf is unpredictable, so both cases take the same steps. The
            // weight that a split writes is overwritten, because the last node is always a leaf.
            (*slot, *value, weights[leaf]) = (
                node.slot() as u8,
                node.value.to_le_bytes(),
                node.weight().to_le_bytes(),
            );
            leaf += usize::from(node.is_leaf());
            stack.extend([node.left + 1, node.left]);
            stack.truncate(stack.len() - 2 * usize::from(node.is_leaf()));
        }
    }

    /// Returns `None` unless the bytes encode whole trees over `width` columns, with nothing left
    /// over.
    pub(crate) fn read_from(bytes: &[u8], width: usize) -> Option<Self> {
        let (base, bytes) = bytes.split_first_chunk()?;
        let (count, bytes) = bytes.split_first_chunk()?;
        let count = usize::try_from(u64::from_le_bytes(*count))
            .ok()
            .filter(|count| (1..=Self::MOST_NODES).contains(count))?;
        let (slots, bytes) = bytes.split_at_checked(count)?;
        let (values, weights) = bytes.split_at_checked(count * 8)?;
        let (weights, []) = weights.as_chunks() else {
            return None;
        };
        let mut weights = weights.iter().map(|weight| u32::from_le_bytes(*weight));
        let mut ensemble = Self::empty(
            width,
            Some(f64::from_le_bytes(*base)).filter(|base| base.is_finite()),
        );
        let (mut tree, mut unfilled) = (vec![Node::leaf(0, 0.0, 0)], vec![0]);
        for (&slot, value) in slots.iter().zip(values.as_chunks().0) {
            let value = Some(f64::from_le_bytes(*value))
                .filter(|value| value.is_finite() && usize::from(slot) <= width)?;
            let at = unfilled.pop()?;
            if slot == 0 {
                tree[at] = Node::leaf(
                    at,
                    Some(value).filter(|value| value.abs() < 1e101)?,
                    weights.next()?,
                );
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
