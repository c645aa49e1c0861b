//! Tracks the recent peak of the backlog. A guard can use this peak to adapt its threshold to the
//! load on the cluster.

use crate::core::model::Load;
use crate::core::workload::time::{DAY, Millis, Span, round_millis};

/// The recent maximum of the backlog, which is the estimated time that the cluster needs to work
/// off its queue.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct PeakBacklog {
    height: f64,
    at: Millis,
}

impl PeakBacklog {
    /// The time after which a peak counts for half its height.
    const HALF_LIFE: Millis = 30 * DAY;

    /// The height of the peak after decay. The decay is hyperbolic, which avoids an exponential in
    /// each round and cannot underflow after a long gap.
    pub fn faded(self, now: Millis) -> f64 {
        self.height / (1.0 + (now - self.at) as f64 / Self::HALF_LIFE as f64)
    }

    /// The current load on a cluster of this capacity.
    pub fn load(self, now: Millis, capacity: u32) -> Load {
        Load {
            capacity,
            peak_backlog: Span(round_millis(self.faded(now))),
        }
    }

    /// Records the backlog at one moment.
    pub fn observe(&mut self, backlog: f64, now: Millis) {
        if backlog > self.faded(now) {
            self.raise(backlog, now);
        }
    }

    pub fn raise(&mut self, height: f64, now: Millis) {
        *self = Self { height, at: now };
    }
}
