//! The `multifactor` order, which follows Slurm's `priority/multifactor` plugin. A job's priority
//! is a weighted sum of its age, fair share, size, partition and QOS, to which a model can add a
//! site factor.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::accrual::Accrual;
use super::basic::{lane_by_age, likeness_by_age};
use super::fair_share::Standing;
use super::site_term::SiteTerm;
use super::written_factors::WrittenFactors;
use crate::core::engine::{Handle, Job, State};
use crate::core::error::Result;
use crate::core::features::RangeCount;
use crate::core::model::SlurmWeights;
use crate::core::policy::ranker::{Event, Lane, Likeness, Ranker, score_each};
use crate::core::policy::slurm_site::SlurmSite;
use crate::core::saved::Saved;
use crate::core::workload::site::Site;
use crate::core::workload::time::{Millis, minutes};
use crate::core::workload::{Catalog, NO_LIMIT, Request};

#[derive(Clone)]
pub struct Multifactor {
    weights: SlurmWeights,
    standing: Standing,
    accrual: Accrual,
    /// Each partition's factor and tier, and each QOS's factor. On a site, the partitions are those
    /// of its configuration.
    partitions: Arc<[(f64, u16)]>,
    qos: Arc<[f64]>,
    site: Option<WrittenFactors>,
    groups: FxHashMap<(usize, u32, u32, u64), u64>,
    /// Priorities only change at the end of a period, when a user joins, or when the site factors
    /// are written. This holds the period's end, the tree's size and the time of writing as last
    /// seen, and a count of the changes, which is the key of the scores cached on jobs.
    edition: ((Millis, usize, Option<Millis>), u64),
}

impl Multifactor {
    pub fn new(site: &SlurmSite, term: Option<&SiteTerm>, catalog: &Catalog) -> Result<Self> {
        let written = |term| WrittenFactors::new(term, catalog);
        Ok(Self {
            weights: site.weights.clone(),
            standing: Standing::new(site, catalog),
            accrual: Accrual::default(),
            partitions: match &catalog.site {
                Some(nodes) => nodes
                    .config
                    .partitions
                    .iter()
                    .map(|partition| site.partition_factor_and_tier(&partition.name))
                    .collect(),
                None => catalog
                    .partitions
                    .iter()
                    .map(|name| site.partition_factor_and_tier(name))
                    .collect(),
            },
            qos: catalog
                .qos
                .iter()
                .map(|name| site.qos_factor(name))
                .collect(),
            site: term.map(written).transpose()?,
            groups: FxHashMap::default(),
            edition: Default::default(),
        })
    }

    /// The number of the job's group, whose members have priorities that differ by age alone. There
    /// are no such groups with a site term.
    fn group(&mut self, job: &Request, state: &State) -> Option<u64> {
        let size =
            f64::from(self.weights.size) * size_factor(&self.weights, job, &state.cluster.catalog);
        let user = if self.weights.fairshare > 0 {
            self.standing.user(job)
        } else {
            0
        };
        let next = self.groups.len() as u64;
        self.site.is_none().then(|| {
            *self
                .groups
                .entry((user, job.partition, job.qos, size.to_bits()))
                .or_insert(next)
        })
    }
}

/// Slurm's size factor, which averages the job's shares of the nodes and of the CPUs. On a pool,
/// the two shares are the same.
fn size_factor(weights: &SlurmWeights, job: &Request, catalog: &Catalog) -> f64 {
    let [nodes, cpus] = catalog.site_of_nodes().map_or(
        [f64::from(job.tokens) / f64::from(catalog.capacity); 2],
        |site| {
            let shape = site.shape(job);
            [
                shape.asked_nodes as f64 / site.size.nodes as f64,
                shape.asked_cpus as f64 / site.size.cpus as f64,
            ]
        },
    );
    let share = match weights.size_relative_to_time {
        true if job.limit == NO_LIMIT => 0.0,
        true => nodes.max(cpus) / minutes(job.limit).ceil(),
        false => (nodes + cpus) / 2.0,
    };
    let factor = if weights.favor_small {
        1.0 - share
    } else {
        share
    };
    factor.clamp(0.0, 1.0)
}

fn age_factor(weights: &SlurmWeights, waited: Millis) -> f64 {
    (waited as f64 / weights.max_age.0.max(1) as f64).clamp(0.0, 1.0)
}

/// The priority for the factors of age, fair share, size, partition and QOS, in that order, plus
/// any other `points`. As in Slurm, the sum is truncated once, at the end.
fn priority(weights: &SlurmWeights, factors: [f64; 5], points: f64) -> u32 {
    let weights = [
        weights.age,
        weights.fairshare,
        weights.size,
        weights.partition,
        weights.qos,
    ];
    let weighted: f64 = weights
        .into_iter()
        .zip(factors)
        .map(|(weight, factor)| f64::from(weight) * factor)
        .sum();
    (weighted + points).max(1.0) as u32
}

impl Ranker for Multifactor {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        let period_end = self.standing.last_period_end(state);
        let basis = (
            period_end,
            self.standing.size(),
            self.site.as_ref().and_then(|site| site.at),
        );
        if basis != self.edition.0 {
            self.edition = (basis, self.edition.1 + 1);
        }
        score_each(jobs, state, scores, |job| {
            if let Some([score, _]) = job.noted(self.edition.1) {
                return score;
            }
            let (request, weights, catalog) = (&job.request, &self.weights, &state.cluster.catalog);
            let (since, points, partition_number) = match &catalog.site {
                None => (Some(job.waiting_since), 0.0, request.partition as usize),
                Some(site) => {
                    let priority_offset = site
                        .priority_offsets
                        .get(&request.row)
                        .copied()
                        .unwrap_or(0.0);
                    let class = site.class(request);
                    let points = site.shape(request).points + class.points + priority_offset;
                    (self.accrual.since(job, site), points, class.partition)
                }
            };
            let (partition, tier) = self.partitions[partition_number];
            let factors = [
                since.map_or(0.0, |since| {
                    age_factor(weights, period_end + state.cluster.origin - since)
                }),
                if weights.fairshare > 0 {
                    self.standing.factor(request, period_end)
                } else {
                    0.0
                },
                size_factor(weights, request, catalog),
                partition,
                self.qos[request.qos as usize],
            ];
            let site_factor = self
                .site
                .as_ref()
                .and_then(|site| site.factors.get(&job.id))
                .copied()
                .unwrap_or(0);
            let priority = priority(weights, factors, points + f64::from(site_factor));
            // The partition's tier outranks any priority. The lowest score goes first, hence the
            // minus.
            let score = -((u64::from(tier) << 32 | u64::from(priority)) as f64);
            job.note(self.edition.1, [score, 0.0])[0]
        })
    }

    fn lane(&mut self, job: &Job, state: &State) -> Option<Lane> {
        lane_by_age(self.group(&job.request, state)?, job)
    }

    fn likeness(&mut self, job: &Job, state: &State) -> Option<Likeness> {
        Some(likeness_by_age(self.group(&job.request, state)?, job))
    }

    fn goes_by_request(&self, job: &Job, state: &State) -> bool {
        let has_individual_terms = |site: &Arc<Site>| {
            site.class(&job.request).accrual.is_some()
                || site.priority_offsets.contains_key(&job.request.row)
        };
        self.site.is_none()
            && !state
                .cluster
                .catalog
                .site
                .as_ref()
                .is_some_and(has_individual_terms)
    }

    fn begin_round(&mut self, queue: &mut dyn Iterator<Item = &Job>, state: &State) {
        self.standing.last_period_end(state);
        if let Some(site) = &mut self.site {
            site.catch_up(queue, state);
        }
    }

    fn observe(&mut self, event: Event, job: &Job, state: &State) -> Result<()> {
        self.standing.observe(event, job, state);
        if let Some(site) = &state.cluster.catalog.site {
            self.accrual.observe(event, job, site, state.now());
        }
        Ok(())
    }

    fn save(&self) -> Result<Saved> {
        let site = self
            .site
            .as_ref()
            .map(|site| (site.at, &site.factors, site.source.peak_backlog));
        Saved::of(&(&self.standing, site))
    }

    fn restore(&mut self, saved: &Saved, _: &[&Job], _: &State) -> Result<()> {
        let (standing, of_site): (_, Option<_>) = saved.read()?;
        self.standing = standing;
        if let Some((site, of_site)) = self.site.as_mut().zip(of_site) {
            (site.at, site.factors, site.source.peak_backlog) = of_site;
        }
        Ok(())
    }

    fn outside_range(&self) -> Option<&RangeCount> {
        self.site.as_ref().map(|site| site.source.outside_range())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::workload::time::{DAY, HOUR};

    #[test]
    fn the_sum_is_truncated_once_and_never_below_one() {
        let weights = SlurmWeights {
            qos: 0,
            ..SlurmWeights::TYPICAL
        };
        assert_eq!(
            priority(&weights, [0.5, 0.408_479, 0.15, 0.5, 1.0], 100.0 - 50.0),
            5284
        );
        assert_eq!(priority(&SlurmWeights::UNSET, [1.0; 5], 0.0), 1);
    }

    #[test]
    fn age_and_size_factors_follow_slurm() {
        assert_eq!(
            [0, DAY * 7 / 2, 9 * DAY].map(|waited| age_factor(&SlurmWeights::UNSET, waited)),
            [0.0, 0.5, 1.0]
        );
        let job = Request {
            tokens: 64,
            limit: HOUR,
            ..Request::default()
        };
        let catalog = Catalog {
            capacity: 320,
            ..Catalog::default()
        };
        let size = |favor_small, size_relative_to_time| {
            size_factor(
                &SlurmWeights {
                    favor_small,
                    size_relative_to_time,
                    ..SlurmWeights::UNSET
                },
                &job,
                &catalog,
            )
        };
        assert_eq!(
            [size(false, false), size(true, false), size(false, true)],
            [0.2, 0.8, 0.2 / 60.0]
        );
    }
}
