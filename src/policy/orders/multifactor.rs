//! Slurm's `priority/multifactor`.

use rustc_hash::FxHashMap;

use super::RangeLog;
use super::fair_share::Standing;
use super::site_term::{SiteFactors, SiteTerm};
use crate::error::Result;
use crate::model::SlurmWeights;
use crate::policy::site::SlurmSite;
use crate::policy::{Event, Lane, Order};
use crate::state::{Cluster, Waiting};
use crate::workload::time::{Millis, minutes};
use crate::workload::{NO_LIMIT, Request, Workload};

pub struct Multifactor<'s> {
    weights: &'s SlurmWeights,
    standing: Standing<'s>,
    /// Each partition's factor and tier, and each QOS's factor.
    partitions: Vec<(f64, u16)>,
    qos: Vec<f64>,
    site: Option<Refreshed<'s>>,
    groups: FxHashMap<(usize, u32, u32, u64), u64>,
}

/// The site factors as they were last written to the cluster. A job that came later has none yet.
struct Refreshed<'s> {
    every: Millis,
    at: Option<Millis>,
    source: SiteFactors<'s>,
    factors: FxHashMap<u32, u32>,
}

impl<'s> Multifactor<'s> {
    pub fn new(site: &'s SlurmSite, term: Option<&'s SiteTerm>, workload: &Workload, log: &RangeLog) -> Result<Self> {
        let catalog = workload.catalog;
        let refreshed = |term: &'s SiteTerm| {
            SiteFactors::new(term, catalog, log).map(|source| Refreshed {
                every: term.refresh,
                at: None,
                source,
                factors: FxHashMap::default(),
            })
        };
        Ok(Self {
            weights: &site.weights,
            standing: Standing::new(site, workload),
            partitions: catalog.partitions.iter().map(|name| site.partition_factor_and_tier(name)).collect(),
            qos: catalog.qos.iter().map(|name| site.qos_factor(name)).collect(),
            site: term.map(refreshed).transpose()?,
            groups: FxHashMap::default(),
        })
    }
}

/// Slurm averages the job's shares of the nodes and of the CPUs. With one kind of token they are the same.
fn size_factor(weights: &SlurmWeights, job: &Request, capacity: u32) -> f64 {
    let mut share = f64::from(job.tokens) / f64::from(capacity);
    if weights.size_relative_to_time {
        share = if job.limit == NO_LIMIT { 0.0 } else { share / minutes(job.limit).ceil() };
    }
    (if weights.favor_small { 1.0 - share } else { share }).clamp(0.0, 1.0)
}

fn age_factor(weights: &SlurmWeights, waited: Millis) -> f64 {
    (waited as f64 / weights.max_age.0.max(1) as f64).clamp(0.0, 1.0)
}

/// From the factors of age, fair share, size, partition and QOS. Slurm truncates once, at the end.
fn priority(weights: &SlurmWeights, factors: [f64; 5], site: f64) -> u32 {
    let weights = [weights.age, weights.fairshare, weights.size, weights.partition, weights.qos];
    (weights.into_iter().zip(factors).map(|(weight, factor)| f64::from(weight) * factor).sum::<f64>() + site).max(1.0)
        as u32
}

impl Order for Multifactor<'_> {
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64 {
        let (request, period_end) = (job.request, self.standing.last_period_end(cluster));
        let (partition, tier) = self.partitions[request.partition as usize];
        let refreshed_at = self.site.as_ref().and_then(|site| site.at).unwrap_or(Millis::MIN);
        // Priorities only change at the end of a period, or when the site factors are written.
        let work_out = || {
            let age = age_factor(self.weights, period_end + cluster.origin - job.waiting_since);
            let fair_share = if self.weights.fairshare > 0 { self.standing.factor(request, period_end) } else { 0.0 };
            let factors = [
                age,
                fair_share,
                size_factor(self.weights, request, cluster.capacity()),
                partition,
                self.qos[request.qos as usize],
            ];
            let site = self.site.as_ref().and_then(|site| site.factors.get(&job.index)).copied().unwrap_or(0);
            (-((u64::from(tier) << 32 | u64::from(priority(self.weights, factors, site.into()))) as f64), 0.0)
        };
        job.remembered(period_end.wrapping_add(refreshed_at) as u64, work_out).0
    }

    fn lane(&mut self, job: &Waiting, cluster: &Cluster) -> Option<Lane> {
        let request = job.request;
        let size = f64::from(self.weights.size) * size_factor(self.weights, request, cluster.capacity());
        let leaf = if self.weights.fairshare > 0 { self.standing.leaf(request) } else { 0 };
        let next = self.groups.len() as u64;
        let is_by_age_alone = self.site.is_none() && job.progress() == 0;
        is_by_age_alone.then(|| {
            Lane::new(*self.groups.entry((leaf, request.partition, request.qos, size.to_bits())).or_insert(next), 0.0)
        })
    }

    fn begin_round(&mut self, queue: &mut dyn Iterator<Item = &Waiting>, cluster: &Cluster) {
        let Some(site) = &mut self.site else { return };
        let due = cluster.now - cluster.elapsed_ms().checked_rem_euclid(site.every).unwrap_or(0);
        if site.at.replace(due) != Some(due) {
            site.factors.clear();
            let seen = queue.filter(|job| job.request.submit <= due);
            site.factors.extend(site.source.rate(seen, cluster, due).iter().map(|rating| (rating.job, rating.factor)));
        }
    }

    fn observe(&mut self, event: Event, job: &Waiting, cluster: &Cluster) {
        self.standing.observe(event, job, cluster);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::time::{DAY, HOUR};

    #[test]
    fn the_sum_is_truncated_once_and_never_below_one() {
        let weights = SlurmWeights { qos: 0, ..SlurmWeights::TYPICAL };
        assert_eq!(priority(&weights, [0.5, 0.408_479, 0.15, 0.5, 1.0], 100.0 - 50.0), 5284);
        assert_eq!(priority(&SlurmWeights::UNSET, [1.0; 5], 0.0), 1);
    }

    #[test]
    fn age_and_size_factors_follow_slurm() {
        assert_eq!([0, DAY * 7 / 2, 9 * DAY].map(|waited| age_factor(&SlurmWeights::UNSET, waited)), [0.0, 0.5, 1.0]);
        let job = Request { tokens: 64, limit: HOUR, ..Request::default() };
        let size = |favor_small, size_relative_to_time| {
            size_factor(&SlurmWeights { favor_small, size_relative_to_time, ..SlurmWeights::UNSET }, &job, 320)
        };
        assert_eq!([size(false, false), size(true, false), size(false, true)], [0.2, 0.8, 0.2 / 60.0]);
    }
}
