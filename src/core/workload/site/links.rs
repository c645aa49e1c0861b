//! The jobs that become eligible through what other jobs do: by a dependency, or by the throttle of
//! their array. Jobs are given by [`Request::row`](crate::core::workload::Request::row).

use rustc_hash::FxHashMap;

use crate::core::workload::time::Millis;

/// It opens once all these jobs have ended.
pub type Gate = Vec<u32>;

#[derive(Debug, Clone, Copy)]
pub struct Link {
    /// The position of the gate that the job waits at, and how long after it opens the job follows.
    pub gate: Option<(u32, Millis)>,
    /// A task under a throttle joins the queue with the first of its array, which in the record is
    /// this long before its own eligible time.
    pub early: Millis,
}

#[derive(Debug, Clone, Default)]
pub struct Links {
    pub gates: Vec<Gate>,
    pub of_row: FxHashMap<u32, Link>,
    /// How many tasks may run at once, by [`SiteJob::array`](super::SiteJob::array).
    pub throttles: FxHashMap<u32, u64>,
    /// A number that is the same for the jobs that dependencies join.
    pub pipelines: FxHashMap<u32, u32>,
}
