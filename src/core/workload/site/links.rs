//! These types describe jobs whose eligibility depends on other jobs, through a dependency or an
//! array throttle. `core::compile` finds the links, and the engine holds each job back until they
//! allow it to queue. Jobs are identified by [`Request::row`](crate::core::workload::Request::row).

use rustc_hash::FxHashMap;

use crate::core::workload::time::Millis;

/// A list of parent jobs. The gate opens once all of them have ended.
pub type Gate = Vec<u32>;

#[derive(Debug, Clone, Copy)]
pub struct Link {
    /// The position of the gate that the job waits for, and the delay from its opening until the
    /// job becomes eligible.
    pub gate: Option<(u32, Millis)>,
    /// A throttled task joins the queue together with the first task of its array. In the record,
    /// that is this long before the task itself became eligible.
    pub early: Millis,
}

#[derive(Debug, Clone, Default)]
pub struct Links {
    pub gates: Vec<Gate>,
    pub of_row: FxHashMap<u32, Link>,
    /// How many tasks may run at once, by [`SiteJob::array`](super::SiteJob::array).
    pub throttles: FxHashMap<u32, u64>,
    /// The pipeline number of each row. Jobs that are connected by dependencies share a number.
    pub pipelines: FxHashMap<u32, u32>,
}
