//! The orders that need little or no state.

use crate::policy::{Event, Lane, Order};
use crate::state::{Cluster, Waiting};
use crate::workload::Catalog;
use crate::workload::time::Millis;

pub struct Fcfs;

impl Order for Fcfs {
    fn score(&mut self, _: &Waiting, _: &Cluster) -> f64 {
        0.0
    }

    fn lane(&mut self, _: &Waiting, _: &Cluster) -> Option<Lane> {
        Some(Lane::new(0, 0.0))
    }
}

pub struct Sjf;

impl Order for Sjf {
    fn score(&mut self, job: &Waiting, _: &Cluster) -> f64 {
        job.remaining_ms() as f64
    }

    fn lane(&mut self, job: &Waiting, cluster: &Cluster) -> Option<Lane> {
        Some(Lane::new(0, self.score(job, cluster)))
    }
}

/// X, then Y, then SLA jobs first, then jobs whose AU is not full first.
pub struct Quota;

impl Quota {
    fn declared(job: &Waiting) -> f64 {
        job.request.importance() * 2.0 + f64::from(!job.request.sla)
    }
}

impl Order for Quota {
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64 {
        Self::declared(job) * 2.0 + f64::from(cluster.is_full(job.request.au))
    }

    fn lane(&mut self, job: &Waiting, cluster: &Cluster) -> Option<Lane> {
        let group = if cluster.catalog.aus.has_quotas() { job.request.au } else { 0 };
        Some(Lane::new(group.into(), Self::declared(job)))
    }
}

/// X, one step better for each aging period waited, then Y.
pub struct Priority {
    aging: Millis,
    worst_seen: u16,
}

impl Priority {
    pub fn new(aging: Millis) -> Self {
        Self { aging, worst_seen: 0 }
    }
}

impl Order for Priority {
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64 {
        let steps = job.waited_ms(cluster).checked_div(self.aging).unwrap_or(0);
        (i64::from(job.x().unwrap_or(self.worst_seen + 1)) - steps) as f64 * 65536.0 + f64::from(job.request.y.0)
    }

    /// A job that has run has waited less than its submission suggests, so it keeps no place in line.
    fn lane(&mut self, job: &Waiting, _: &Cluster) -> Option<Lane> {
        (job.progress() == 0).then(|| Lane::new(job.request.importance() as u64, 0.0))
    }

    fn observe(&mut self, _: Event, job: &Waiting, _: &Cluster) {
        self.worst_seen = self.worst_seen.max(job.x().unwrap_or(0));
    }
}

/// FCFS, with each AU held to its quota.
pub struct Static<'t> {
    catalog: &'t Catalog,
    /// Counted here, since the cluster's view does not change during a round.
    used: Vec<u32>,
}

impl<'t> Static<'t> {
    pub fn new(catalog: &'t Catalog) -> Self {
        Self { catalog, used: vec![0; catalog.aus.len()] }
    }
}

impl Order for Static<'_> {
    fn score(&mut self, _: &Waiting, _: &Cluster) -> f64 {
        0.0
    }

    fn lane(&mut self, job: &Waiting, _: &Cluster) -> Option<Lane> {
        Some(Lane::new(job.request.au.into(), 0.0))
    }

    fn observe(&mut self, event: Event, job: &Waiting, _: &Cluster) {
        for au in self.catalog.aus.lineage(job.request.au) {
            self.used[au as usize] = self.used[au as usize].saturating_add_signed(event.tokens_taken(job));
        }
    }

    fn headroom(&self, job: &Waiting) -> u32 {
        if self.catalog.aus.has_quotas() {
            self.widest(job).saturating_sub(self.used[job.request.au as usize])
        } else {
            u32::MAX
        }
    }

    fn widest(&self, job: &Waiting) -> u32 {
        self.catalog.quota(job.request.au)
    }

    fn limit_name(&self, _: &Waiting) -> &'static str {
        "its AU's quota"
    }
}
