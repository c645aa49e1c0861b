//! What a job needs of the nodes, and what it gets of each.

use std::ops::{Add, Sub};
use std::sync::Arc;

use super::devices::{self, Gres, SlotCounts};
use super::{Node, NodeSet};

/// Resources on one node. Memory is in megabytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Amounts {
    pub cpus: u32,
    pub memory: u32,
    pub gpus: u32,
    /// By [`Node::slots`].
    pub slots: SlotCounts,
}

impl Amounts {
    /// What is left of these after `used`, which may be more.
    pub fn without(self, used: Self) -> Self {
        Self {
            cpus: self.cpus.saturating_sub(used.cpus),
            memory: self.memory.saturating_sub(used.memory),
            gpus: self.gpus.saturating_sub(used.gpus),
            slots: std::array::from_fn(|slot| self.slots[slot].saturating_sub(used.slots[slot])),
        }
    }

    /// The size of a node, as in "32 CPUs, 128 GB".
    pub fn described(self) -> String {
        let memory =
            (self.memory >= 512).then(|| format!(", {:.0} GB", f64::from(self.memory) / 1024.0));
        let gpus = (self.gpus > 0).then(|| format!(", {} GPUs", self.gpus));
        format!(
            "{} CPUs{}{}",
            self.cpus,
            memory.unwrap_or_default(),
            gpus.unwrap_or_default()
        )
    }

    /// 256 TiB, so that sums on one node stay within 32 bits.
    pub const MOST_MEMORY: u32 = 1 << 28;
}

impl Add for Amounts {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            cpus: self.cpus + other.cpus,
            memory: self.memory + other.memory,
            gpus: self.gpus + other.gpus,
            slots: std::array::from_fn(|slot| self.slots[slot].wrapping_add(other.slots[slot])),
        }
    }
}

impl Sub for Amounts {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self {
            cpus: self.cpus - other.cpus,
            memory: self.memory - other.memory,
            gpus: self.gpus - other.gpus,
            slots: std::array::from_fn(|slot| self.slots[slot].wrapping_sub(other.slots[slot])),
        }
    }
}

/// Resources over several nodes. Memory is in megabytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Totals {
    pub nodes: u64,
    pub cpus: u64,
    pub memory: u64,
    pub gpus: u64,
}

impl Totals {
    pub fn of_node(
        Amounts {
            cpus, memory, gpus, ..
        }: Amounts,
    ) -> Self {
        Self {
            nodes: 1,
            cpus: cpus.into(),
            memory: memory.into(),
            gpus: gpus.into(),
        }
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            nodes: a.nodes + b.nodes,
            cpus: a.cpus + b.cpus,
            memory: a.memory + b.memory,
            gpus: a.gpus + b.gpus,
        })
    }
}

/// What a running job holds of one node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    pub node: u32,
    pub amounts: Amounts,
}

/// All that a job asks for. Jobs that ask for the same have the same shape.
#[derive(Debug, Clone)]
pub struct Shape {
    /// One, or one for each component of a heterogeneous job.
    pub parts: Vec<Part>,
    /// What it is accounted for, which on whole nodes is more than its parts need.
    pub totals: Totals,
    /// The CPUs and the nodes that count in its size factor.
    pub asked_cpus: u64,
    pub asked_nodes: u64,
    /// Its other resources, by Slurm's names such as `license/solver`.
    pub counted: Vec<(String, u64)>,
    /// In lower case; empty for any.
    pub gpu_type: String,
    pub billing: f64,
    /// What its resources add to a priority.
    pub points: f64,
    /// The name of the reservation that it runs in.
    pub reservation: Option<u32>,
}

/// Exactly so many nodes, with the GPUs spread evenly, the CPUs in any split, and memory in step
/// with the CPUs.
#[derive(Debug, Clone)]
pub struct Part {
    pub nodes: u32,
    pub cpus: u32,
    /// 0 where memory does not count.
    pub memory: u64,
    pub gpus: u32,
    /// The devices that it needs on each node, those of a type first.
    pub needs: Arc<[Gres]>,
    pub is_whole: bool,
    pub partition: usize,
    /// The features that it asks for, as Slurm writes them.
    pub constraint: Arc<str>,
    /// Whether some node of its partition lacks those features.
    pub is_constrained: bool,
    /// The nodes of its partition that have its features, and could hold a share of it.
    pub eligible: Arc<NodeSet>,
    /// The least that a node must have free, given what the others could hold.
    pub least: Amounts,
}

impl Part {
    pub fn memory_for(&self, cpus: u32) -> u32 {
        (self.memory.saturating_mul(cpus.into()) / u64::from(self.cpus)).min(u32::MAX.into()) as u32
    }

    /// Whether the node can take a share. One without slots that is `eligible` has the right GPUs.
    #[inline]
    pub fn suits(&self, free: Amounts, node: &Node) -> bool {
        free.cpus >= self.least.cpus
            && free.memory >= self.least.memory
            && free.gpus >= self.least.gpus
            && (!self.is_whole || free.cpus == node.size.cpus)
            && (node.slots.is_empty()
                || devices::take(&node.slots, free.slots, &self.needs, self.least.gpus).is_some())
    }

    /// The free CPUs of a node that suits, as far as its memory goes with them.
    #[inline]
    pub fn room(&self, free: Amounts) -> u32 {
        let backed = u64::from(free.memory) * u64::from(self.cpus);
        if self.memory.saturating_mul(free.cpus.into()) <= backed {
            free.cpus
        } else {
            ((backed / self.memory) as u32).max(self.least.cpus)
        }
    }

    /// Whether some of the nodes with these rooms can hold all of it. Reorders them.
    pub fn fits_in(&self, rooms: &mut [u32]) -> bool {
        let Some(spare) = rooms.len().checked_sub(self.nodes as usize) else {
            return false;
        };
        rooms.select_nth_unstable(spare);
        rooms[spare..]
            .iter()
            .map(|&room| u64::from(room))
            .sum::<u64>()
            >= self.cpus.into()
    }
}
