//! Where a site's waiting time goes, who asks for too much time, and the remedies that suggest
//! themselves.

use std::collections::BTreeMap;

use serde::Serialize;

use super::holds::{self, Cause, Hold};
use super::jobs::honest_limit;
use crate::core::error::Result;
use crate::core::policy::Admission;
use crate::core::replay::Replay;
use crate::core::stats::percentile;
use crate::core::workload::Workload;
use crate::core::workload::site::{Cap, Ceiling, Setter, Site};
use crate::core::workload::time::{MINUTE, Millis, minutes};
use crate::edges::slurm::db::columns::spelled;

/// A cause of less of all waiting than this gets no remedy.
const NOTABLE: f64 = 0.03;
/// The most remedies of one kind.
const FEW: usize = 3;

#[derive(Debug, Clone, Serialize)]
pub struct Waiting {
    pub partition: String,
    pub reason: Hold,
    pub job_min: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct HeldByLimit {
    /// As a trial would set it.
    pub limit: String,
    pub job_min: f64,
    #[serde(skip)]
    raised: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct OverRequester {
    pub user: String,
    pub jobs: usize,
    /// Of a job's limit.
    pub median_share_used: f64,
    /// What the user's limits have beyond honest ones, times the jobs' CPUs.
    pub spare_cpu_min: f64,
}

/// Each list has the largest first.
#[derive(Debug, Clone, Serialize)]
pub struct Diagnosis {
    pub waiting: Vec<Waiting>,
    pub limits: Vec<HeldByLimit>,
    #[serde(skip)]
    pub over_requesters: Vec<OverRequester>,
    /// The texts of trials.
    #[serde(skip)]
    pub remedies: Vec<String>,
}

/// The times summed by a key, in minutes, the largest first.
fn summed<K: Ord>(holds: &[(Cause, Millis)], key: impl Fn(&Cause) -> Option<K>) -> Vec<(K, f64)> {
    let mut sums = BTreeMap::new();
    holds
        .iter()
        .filter_map(|(cause, time)| Some((key(cause)?, time)))
        .for_each(|(key, time)| *sums.entry(key).or_insert(0.0) += minutes(*time));
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums
}

impl Diagnosis {
    pub fn of(replay: &Replay, site: &Site) -> Result<Self> {
        let (holds, workload) = (holds::find(replay, site)?, &replay.workload);
        let name = |partition: usize| site.config.partitions[partition].name.clone();
        let waiting = summed(&holds, |cause| Some((name(cause.partition), cause.hold)));
        let limits = summed(&holds, |cause| {
            limit_and_raised(site, &site.caps[cause.cap? as usize])
        });
        let mut found = Self {
            waiting: waiting
                .into_iter()
                .map(|((partition, reason), job_min)| Waiting {
                    partition,
                    reason,
                    job_min,
                })
                .collect(),
            limits: limits
                .into_iter()
                .map(|((limit, raised), job_min)| HeldByLimit {
                    limit,
                    job_min,
                    raised,
                })
                .collect(),
            over_requesters: Vec::new(),
            remedies: Vec::new(),
        };
        let notable = NOTABLE * found.total_min();
        if notable == 0.0 {
            return Ok(found);
        }
        let of_cause = |cause: &Cause| match (cause.hold, name(cause.partition)) {
            (Hold::Reservation, _) => Some("reservations=off".to_owned()),
            (Hold::Limit | Hold::Outage, _) => None,
            (hold, name) => {
                let change = if hold == Hold::Memory {
                    "memory=+50%"
                } else {
                    "nodes=+10%"
                };
                Some(if name.is_empty() {
                    change.into()
                } else {
                    format!("{change}:{name}")
                })
            }
        };
        let of_limits = found
            .limits
            .iter()
            .map(|own| (own.raised.clone(), own.job_min))
            .take(FEW);
        let remedies = summed(&holds, of_cause)
            .into_iter()
            .take(FEW + 1)
            .chain(of_limits);
        found.remedies = remedies
            .filter(|&(_, time)| time >= notable)
            .map(|(text, _)| text)
            .collect();
        found.remedies.extend(match replay.admission() {
            Admission::Slurm => of_backfilling(workload, site),
            Admission::Strict => Some("admission=easy".into()),
            _ => None,
        });
        found.over_requesters = over_requesters(workload);
        found
            .remedies
            .extend((!found.over_requesters.is_empty()).then(|| "limits=honest".into()));
        Ok(found)
    }

    /// The texts of all that it wants tried: the remedies, and then honest limits for each of the
    /// over-requesters.
    pub fn trials(&self) -> Vec<String> {
        let honest = self
            .over_requesters
            .iter()
            .map(|own| format!("limits=honest:{}", own.user));
        self.remedies.iter().cloned().chain(honest).collect()
    }

    pub fn total_min(&self) -> f64 {
        self.waiting.iter().map(|own| own.job_min).sum()
    }
}

/// The limit as a trial would set it, and the same with half as much again.
fn limit_and_raised(site: &Site, Cap { key, ceiling, .. }: &Cap) -> Option<(String, String)> {
    let key = key.as_ref()?;
    let owner = match key.setter {
        Setter::Cluster => site.config.limits[key.place]
            .1
            .map(|at| format!("PartitionName={} ", site.config.partitions[at].name))
            .unwrap_or_default(),
        Setter::Qos(qos) => format!("QOS={} ", site.config.qos[qos].name),
        Setter::Association(association) => {
            let (names, _) = site
                .config
                .associations
                .named
                .iter()
                .find(|&(_, &at)| at == association)?;
            let named = ["Account", "User", "Partition"]
                .iter()
                .zip(names)
                .filter(|(_, name)| !name.is_empty());
            named.map(|(key, name)| format!("{key}={name} ")).collect()
        }
    };
    let with = |most| {
        format!(
            "{owner}{}",
            spelled(
                &Ceiling {
                    most,
                    ..ceiling.clone()
                },
                key.setter.is_association()
            )
        )
    };
    Some((
        with(ceiling.most),
        with(ceiling.most + ceiling.most.div_ceil(2)),
    ))
}

/// Slurm's manual asks for a window as long as the longest limit.
fn of_backfilling(workload: &Workload, site: &Site) -> Option<String> {
    /// Slurm takes no longer one.
    const LONGEST_WINDOW: Millis = 43_200 * MINUTE;
    let longest = workload
        .measured()
        .map(|job| workload.requests[job].limit)
        .max()?
        .min(LONGEST_WINDOW);
    match site.config.passes.backfill_interval {
        None => Some("SchedulerType=sched/backfill".into()),
        Some(_) => {
            (longest > site.config.passes.window).then(|| format!("bf_window={}", longest / MINUTE))
        }
    }
}

fn over_requesters(workload: &Workload) -> Vec<OverRequester> {
    let mut users = BTreeMap::<u32, (Vec<f64>, f64)>::new();
    for job in workload.measured() {
        let (request, run_time) = (&workload.requests[job], workload.run_time(job));
        let (limit, (shares, spare)) = (
            Site::planned_limit(request),
            users.entry(request.user).or_default(),
        );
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
    let mut all: Vec<_> = users
        .into_iter()
        .map(described)
        .filter(|own| own.spare_cpu_min > 0.0 && is_plain(&own.user))
        .collect();
    all.sort_by(|a, b| b.spare_cpu_min.total_cmp(&a.spare_cpu_min));
    all.truncate(FEW);
    all
}
