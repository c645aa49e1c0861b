//! These types describe the resources that a job needs, and the resources that it holds on each
//! node. The scheduler uses them to test whether a job fits.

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
    /// The count for each of [`Node::slots`].
    pub slots: SlotCounts,
}

impl Amounts {
    /// Subtracts `used`, stopping at zero for each resource.
    pub fn without(self, used: Self) -> Self {
        Self {
            cpus: self.cpus.saturating_sub(used.cpus),
            memory: self.memory.saturating_sub(used.memory),
            gpus: self.gpus.saturating_sub(used.gpus),
            slots: std::array::from_fn(|slot| self.slots[slot].saturating_sub(used.slots[slot])),
        }
    }

    /// Describes the size of a node, as in "32 CPUs, 128 GB".
    pub fn described(self) -> String {
        let memory =
            (self.memory >= 512).then(|| format!(", {:.0} GB", f64::from(self.memory) / 1024.0));
        let plural = |is_one: bool| if is_one { "" } else { "s" };
        let gpus =
            (self.gpus > 0).then(|| format!(", {} GPU{}", self.gpus, plural(self.gpus == 1)));
        format!(
            "{} CPU{}{}{}",
            self.cpus,
            plural(self.cpus == 1),
            memory.unwrap_or_default(),
            gpus.unwrap_or_default()
        )
    }

    /// The most memory that a node can have. It is 256 TiB, so that sums on one node fit in 32
    /// bits.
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

/// The resources that a running job holds on one node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    pub node: u32,
    pub amounts: Amounts,
}

/// Everything that a job requests. Jobs with identical requests share one shape.
#[derive(Debug, Clone)]
pub struct Shape {
    /// An ordinary job has one part. A heterogeneous job has one for each component.
    pub parts: Vec<Part>,
    /// The resources that the job is charged for. With whole nodes, this can exceed what it needs.
    pub totals: Totals,
    /// The requested CPUs and nodes, which the size factor of the priority uses.
    pub asked_cpus: u64,
    pub asked_nodes: u64,
    /// The job's other resources, under Slurm's names such as `license/solver`.
    pub counted: Vec<(String, u64)>,
    /// The GPU type in lower case. An empty string means any type.
    pub gpu_type: String,
    pub billing: f64,
    /// The priority points that the job's resources contribute.
    pub points: f64,
    /// The number of the name of the job's reservation, in `Calendar::names`.
    pub reservation: Option<u32>,
}

/// A request for exactly `nodes` nodes. The GPUs are spread evenly over them, the CPUs may be split
/// in any way, and the memory is split in proportion to the CPUs.
#[derive(Debug, Clone)]
pub struct Part {
    pub nodes: u32,
    pub cpus: u32,
    /// The total megabytes, or 0 if the scheduler does not count memory.
    pub memory: u64,
    pub gpus: u32,
    /// The devices needed on each node. Requests for a specific type come first.
    pub needs: Arc<[Gres]>,
    pub is_whole: bool,
    pub partition: usize,
    /// The required node features, in Slurm's syntax.
    pub constraint: Arc<str>,
    /// Whether some node of the partition lacks those features.
    pub is_constrained: bool,
    /// The nodes of the partition that have those features, and could hold a share of this part.
    pub eligible: Arc<NodeSet>,
    /// The least that each node must have free, given the most that the other nodes could hold.
    pub least: Amounts,
}

impl Part {
    pub fn memory_for(&self, cpus: u32) -> u32 {
        (self.memory.saturating_mul(cpus.into()) / u64::from(self.cpus)).min(u32::MAX.into()) as u32
    }

    /// Whether the node can take a share of this part. GPU types are not checked on a node without
    /// slots, because such a node is only `eligible` if it has the right type.
    #[inline]
    pub fn suits(&self, free: Amounts, node: &Node) -> bool {
        free.cpus >= self.least.cpus
            && free.memory >= self.least.memory
            && free.gpus >= self.least.gpus
            && (!self.is_whole || free.cpus == node.size.cpus)
            && (node.slots.is_empty()
                || devices::take(&node.slots, free.slots, &self.needs, self.least.gpus).is_some())
    }

    /// Returns how many free CPUs of a suitable node this part can use, given the free memory
    /// there.
    #[inline]
    pub fn room(&self, free: Amounts) -> u32 {
        let backed = u64::from(free.memory) * u64::from(self.cpus);
        if self.memory.saturating_mul(free.cpus.into()) <= backed {
            free.cpus
        } else {
            ((backed / self.memory) as u32).max(self.least.cpus)
        }
    }

    /// Whether the best `nodes` nodes have enough CPUs together. `rooms` holds the result of `room`
    /// for each candidate node, and is reordered.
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
