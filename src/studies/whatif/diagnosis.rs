//! Breaks down a site's waiting time by what the jobs lacked, by the limits that they reached, and
//! by the groups of jobs that waited most. It works from the causes that `holds` finds. It also
//! identifies the users who request much more time than they need.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::holds::{Cause, Hold};
use super::jobs::honest_limit;
use crate::core::stats::percentile;
use crate::core::workload::Workload;
use crate::core::workload::site::{LimitCounter, Need, Site, Tres};
use crate::core::workload::time::{Millis, minutes};
use crate::studies::limit_names::NamedLimit;

/// A cause is only named if it accounts for at least this share of all waiting.
pub const NOTABLE: f64 = 0.03;
/// The most groups, users or remedies of one kind that are named.
pub const FEW: usize = 3;
/// A user who has at least this share of a group's waiting is named with the group.
const MOST_OF_A_GROUP: f64 = 2.0 / 3.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Waiting {
    pub partition: String,
    pub reason: Hold,
    pub job_min: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HeldByLimit {
    /// The limit, written as a trial would set it.
    pub limit: String,
    pub job_min: f64,
}

/// What the jobs of a group have in common.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Bottleneck {
    Limit {
        limit: String,
    },
    /// The jobs compete for the same nodes.
    Nodes {
        partition: String,
        need: Need,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Group {
    #[serde(flatten)]
    pub bottleneck: Bottleneck,
    /// This is set if one user has most of the group's waiting. `share` then covers only that
    /// user's jobs.
    pub user: Option<String>,
    pub users: usize,
    /// The group's share of all waiting.
    pub share: f64,
    /// What the group's jobs lacked for the longest time.
    pub reason: Hold,
    /// The number of nodes that the group's longest-waiting request can run on.
    pub nodes: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OverRequester {
    pub user: String,
    pub jobs: usize,
    /// The median share of its time limit that a job of this user used.
    pub median_share_used: f64,
    /// The minutes by which the user's limits exceed honest limits, multiplied by each job's CPUs
    /// and summed.
    pub spare_cpu_min: f64,
}

/// The breakdown of a site's waiting. Each list is sorted with the largest entry first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Diagnosis {
    pub waiting: Vec<Waiting>,
    pub limits: Vec<HeldByLimit>,
    pub groups: Vec<Group>,
    pub over_requesters: Vec<OverRequester>,
}

/// Sums the waiting times by a key. The sums are in minutes, largest first.
pub fn summed<K: Ord>(
    holds: &[(Cause, Millis)],
    mut key: impl FnMut(&Cause) -> Option<K>,
) -> Vec<(K, f64)> {
    let mut sums = BTreeMap::new();
    for (cause, time) in holds {
        key(cause)
            .into_iter()
            .for_each(|key| *sums.entry(key).or_insert(0.0) += minutes(*time));
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums
}

pub fn total_min(holds: &[(Cause, Millis)]) -> f64 {
    holds.iter().map(|&(_, time)| minutes(time)).sum()
}

/// Groups the waits by bottleneck, largest first, and keeps the groups with a notable share of all
/// waiting.
pub fn by_bottleneck(
    holds: &[(Cause, Millis)],
    site: &Site,
) -> Vec<(Bottleneck, Vec<(Cause, Millis)>)> {
    let (mut known, mut groups) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for &(cause, time) in holds {
        let bottleneck = known
            .entry((cause.counter, cause.shape))
            .or_insert_with(|| bottleneck_of(&cause, site));
        groups
            .entry(Bottleneck::clone(bottleneck))
            .or_default()
            .push((cause, time));
    }
    let notable = NOTABLE * total_min(holds);
    let mut groups = Vec::from_iter(
        groups
            .into_iter()
            .filter(|(_, waits)| total_min(waits) >= notable),
    );
    groups.sort_by(|a, b| total_min(&b.1).total_cmp(&total_min(&a.1)));
    groups
}

fn bottleneck_of(cause: &Cause, site: &Site) -> Bottleneck {
    let Some(counter) = cause
        .counter
        .map(|counter| &site.counters[counter as usize])
    else {
        let need = Need::of(&site.shapes[cause.shape as usize].parts[0], &site.config);
        return Bottleneck::Nodes {
            partition: site.config.partitions[cause.partition].name.clone(),
            need,
        };
    };
    Bottleneck::Limit {
        limit: limit_name(site, counter),
    }
}

fn limit_name(site: &Site, counter: &LimitCounter) -> String {
    match (NamedLimit::of(site, counter), &counter.tres_limit.tres) {
        (Some(limit), _) => limit.text(),
        (None, Tres::Jobs) => "the throttle of an array".into(),
        (None, licence) => format!("{licence}={}", counter.tres_limit.most),
    }
}

impl Group {
    fn of(
        bottleneck: Bottleneck,
        waits: &[(Cause, Millis)],
        all_min: f64,
        workload: &Workload,
        site: &Site,
    ) -> Option<Self> {
        let (users, group_min) = (summed(waits, |cause| Some(cause.user)), total_min(waits));
        let name_of = |user: u32| workload.catalog.users.get(user);
        let has_others = |user: u32| workload.requests.iter().any(|job| job.user != user);
        let main_user = users.first().filter(|&&(user, time)| {
            time >= MOST_OF_A_GROUP * group_min && has_others(user) && !name_of(user).is_empty()
        });
        let (shape, _) = *summed(waits, |cause| Some(cause.shape)).first()?;
        Some(Self {
            bottleneck,
            user: main_user.map(|&(user, _)| name_of(user).into()),
            users: if main_user.is_some() { 1 } else { users.len() },
            share: main_user.map_or(group_min, |&(_, time)| time) / all_min,
            reason: summed(waits, |cause| Some(cause.hold)).first()?.0,
            nodes: site.shapes[shape as usize].parts[0].eligible.count_ones(..),
        })
    }
}

impl Diagnosis {
    pub fn of(holds: &[(Cause, Millis)], workload: &Workload, site: &Site) -> Self {
        let waiting = summed(holds, |cause| {
            Some((&site.config.partitions[cause.partition].name, cause.hold))
        });
        let limits = summed(holds, |cause| {
            Some(limit_name(site, &site.counters[cause.counter? as usize]))
        });
        let groups = by_bottleneck(holds, site).into_iter().take(FEW);
        let all_min = total_min(holds);
        let mut groups = Vec::from_iter(groups.filter_map(|(bottleneck, waits)| {
            Group::of(bottleneck, &waits, all_min, workload, site)
        }));
        groups.sort_by(|a, b| b.share.total_cmp(&a.share));
        Self {
            waiting: waiting
                .into_iter()
                .map(|((partition, reason), job_min)| Waiting {
                    partition: partition.clone(),
                    reason,
                    job_min,
                })
                .collect(),
            limits: limits
                .into_iter()
                .map(|(limit, job_min)| HeldByLimit { limit, job_min })
                .collect(),
            groups,
            over_requesters: if holds.is_empty() {
                Vec::new()
            } else {
                over_requesters(workload)
            },
        }
    }

    pub fn total_min(&self) -> f64 {
        self.waiting.iter().map(|waiting| waiting.job_min).sum()
    }
}

fn over_requesters(workload: &Workload) -> Vec<OverRequester> {
    let mut users = BTreeMap::<u32, (Vec<f64>, f64)>::new();
    for job in workload.measured() {
        let (request, run_time) = (&workload.requests[job], workload.run_time(job));
        let limit = Site::planned_limit(request);
        let (shares, spare) = users.entry(request.user).or_default();
        shares.push(run_time as f64 / limit as f64);
        *spare += f64::from(request.tokens) * minutes((limit - honest_limit(run_time)).max(0));
    }
    let described = |(user, (mut shares, spare_cpu_min)): (u32, (Vec<f64>, f64))| OverRequester {
        user: workload.catalog.users.get(user).into(),
        jobs: shares.len(),
        median_share_used: percentile(&mut shares, 50).unwrap_or(1.0),
        spare_cpu_min,
    };
    let is_plain = |name: &str| !name.is_empty() && !name.contains([' ', ';', '"', '#']);
    let mut requesters: Vec<_> = users
        .into_iter()
        .map(described)
        .filter(|found| found.spare_cpu_min > 0.0 && is_plain(&found.user))
        .collect();
    requesters.sort_by(|a, b| b.spare_cpu_min.total_cmp(&a.spare_cpu_min));
    requesters.truncate(FEW);
    requesters
}
