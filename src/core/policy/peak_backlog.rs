//! The recent peak of the backlog, which a guard can follow.

use crate::core::model::Load;
use crate::core::workload::time::{DAY, Millis, Span, round_millis};

/// The longest that the cluster would recently have needed to work off its queue, by the estimates.
#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct PeakBacklog {
    height: f64,
    at: Millis,
}

impl PeakBacklog {
    /// How quickly a past peak is forgotten.
    const HALF_LIFE: Millis = 30 * DAY;

    /// Hyperbolic decay: it needs no exponential in each round, and a long gap cannot underflow it.
    pub fn faded(self, now: Millis) -> f64 {
        self.height / (1.0 + (now - self.at) as f64 / Self::HALF_LIFE as f64)
    }

    /// The load on a cluster of that capacity now.
    pub fn load(self, now: Millis, capacity: u32) -> Load {
        Load {
            capacity,
            peak_backlog: Span(round_millis(self.faded(now))),
        }
    }

    /// Takes note of the backlog at one moment.
    pub fn observe(&mut self, backlog: f64, now: Millis) {
        if backlog > self.faded(now) {
            self.raise(backlog, now);
        }
    }

    pub fn raise(&mut self, height: f64, now: Millis) {
        *self = Self { height, at: now };
    }
}
