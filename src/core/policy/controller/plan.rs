//! The backfill pass's plan for real nodes. It records the periods in which each node is held for a
//! waiting job, and is cleared after each pass.

use crate::core::engine::Cluster;
use crate::core::workload::site::{Passes, Share, Site};
use crate::core::workload::time::{Millis, round_from};

#[derive(Clone)]
pub struct Plan {
    /// For each node, the periods for which it is held, sorted by start.
    held: Vec<Vec<(Millis, Millis)>>,
    used: Vec<usize>,
    /// The origin and the step of the time grid to which reservations are rounded.
    grid: (Millis, Millis),
}

impl Plan {
    pub fn new(site: &Site) -> Self {
        Self {
            held: vec![Vec::new(); site.config.nodes.len()],
            used: Vec::new(),
            grid: (0, 0),
        }
    }

    pub fn begin(&mut self, passes: &Passes, cluster: &Cluster) {
        self.grid = (cluster.origin, passes.resolution);
    }

    pub fn clear(&mut self) {
        self.used.drain(..).for_each(|node| self.held[node].clear());
    }

    /// The first time from `from` on at which the node is not held for `length`. With a grid, as in
    /// Slurm, a job conflicts with a reservation even if its end only touches the reservation's
    /// start.
    #[inline]
    pub fn earliest(&self, node: usize, from: Millis, length: Millis) -> Millis {
        let (length, mut time) = (length + Millis::from(self.grid.1 > 0), from);
        for &(start, end) in &self.held[node] {
            if start >= time + length {
                break;
            }
            time = time.max(end);
        }
        time
    }

    pub fn reserve(&mut self, shares: &[Share], start: Millis, length: Millis) {
        let (origin, step) = self.grid;
        let period = (
            round_from(start - (step - 1).max(0), origin, step),
            round_from(start + length, origin, step),
        );
        for node in shares.iter().map(|share| share.node as usize) {
            let held = &mut self.held[node];
            self.used.extend(held.is_empty().then_some(node));
            let at = held.partition_point(|&other| other < period);
            // Most periods directly follow another. Merging them makes later searches quicker.
            match held[..at].last_mut().filter(|before| before.1 >= period.0) {
                Some(before) => before.1 = before.1.max(period.1),
                None => held.insert(at, period),
            }
        }
    }
}
