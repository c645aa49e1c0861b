//! Breaks the delays of a schedule down by importance, SLA, size, run time, AU, user and partition.
//! The result is part of a replay's metrics, and shows which groups of jobs a policy serves well or
//! badly.

use serde::{Deserialize, Serialize};

use super::Schedule;
use crate::core::stats::ratio;
use crate::core::workload::time::{HOUR, MINUTE, Millis, minutes};
use crate::core::workload::{Level, Workload};

pub const WITH_SLA: &str = "SLA";

const RUN_TIME_CLASSES: [(Millis, &str); 5] = [
    (MINUTE, "under 1 min"),
    (10 * MINUTE, "1 to 10 min"),
    (HOUR, "10 to 60 min"),
    (10 * HOUR, "1 to 10 h"),
    (Millis::MAX, "10 h or more"),
];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Group {
    pub group: String,
    pub jobs: usize,
    pub mean_delay_min: f64,
    pub max_delay_min: f64,
    pub jobs_per_hour: Option<f64>,
    /// The group's share of all the token-time that was used.
    pub share_of_use: Option<f64>,
    /// For an AU in a quota tree, the part of its quota that it does not pass to its children, as a
    /// share of the tree's whole quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share_of_quota: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Breakdown {
    pub by_x: Vec<Group>,
    pub by_sla: Vec<Group>,
    pub by_size: Vec<Group>,
    pub by_run_time: Vec<Group>,
    pub by_au: Vec<Group>,
    /// Empty unless the trace names partitions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_partition: Vec<Group>,
    #[serde(skip)]
    pub by_user: Vec<Group>,
    /// The AU with the highest mean delay.
    pub worst_served_au: Option<Group>,
    pub worst_served_user: Option<Group>,
}

/// One way of dividing the jobs into groups. If groups of two kinds hold the same jobs, the kind
/// that is listed first is the more informative.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Sla,
    Importance,
    Partition,
    Au,
    User,
    Size,
    RunTime,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Sla,
        Self::Importance,
        Self::Partition,
        Self::Au,
        Self::User,
        Self::Size,
        Self::RunTime,
    ];

    pub fn of(self, breakdown: &Breakdown) -> &[Group] {
        match self {
            Self::Sla => &breakdown.by_sla,
            Self::Importance => &breakdown.by_x,
            Self::Partition => &breakdown.by_partition,
            Self::Au => &breakdown.by_au,
            Self::User => &breakdown.by_user,
            Self::Size => &breakdown.by_size,
            Self::RunTime => &breakdown.by_run_time,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    jobs: usize,
    delay: f64,
    longest: Millis,
    token_time: f64,
}

impl Breakdown {
    pub fn of(workload: &Workload, schedule: &Schedule, makespan: Millis) -> Self {
        let catalog = workload.catalog;
        let mut tallies: [Vec<Tally>; 7] = Default::default();
        let kinds = tallies.len() - usize::from(!catalog.partitions.has_any());
        for (job, delay) in schedule.delays(workload) {
            let request = &workload.requests[job];
            let run_time = schedule.run_time(workload, job);
            let token_time = schedule.token_time(workload, job);
            let run_time_class = RUN_TIME_CLASSES
                .iter()
                .filter(|&&(bound, _)| run_time >= bound)
                .count();
            // A missing X wraps around to group 0, which is moved to the end below.
            let x = usize::from(request.x.0.wrapping_add(1));
            let groups = [
                x,
                usize::from(request.sla),
                request.tokens.ilog2() as usize / 2,
                run_time_class,
                request.au as usize,
                request.user as usize,
                request.partition as usize,
            ];
            for (tallies, group) in tallies.iter_mut().zip(groups).take(kinds) {
                if group >= tallies.len() {
                    tallies.resize(group + 1, Tally::default());
                }
                let tally = &mut tallies[group];
                tally.jobs += 1;
                tally.delay += delay as f64;
                tally.longest = tally.longest.max(delay);
                tally.token_time += token_time;
            }
        }
        let [x, sla, size, run_time, au, user, partition] = &tallies;
        let all_use: f64 = sla.iter().map(|tally| tally.token_time).sum();
        let groups =
            |tallies: &[Tally], describe: &dyn Fn(usize) -> (String, Option<f64>)| -> Vec<Group> {
                let group = |(index, tally): (usize, &Tally)| {
                    let (group, share_of_quota) = describe(index);
                    Group {
                        group,
                        jobs: tally.jobs,
                        mean_delay_min: tally.delay / tally.jobs as f64 / MINUTE as f64,
                        max_delay_min: minutes(tally.longest),
                        jobs_per_hour: ratio(tally.jobs as f64, makespan as f64 / HOUR as f64),
                        share_of_use: ratio(tally.token_time, all_use),
                        share_of_quota,
                    }
                };
                tallies
                    .iter()
                    .enumerate()
                    .filter(|(_, tally)| tally.jobs > 0)
                    .map(group)
                    .collect()
            };
        let kept = catalog.aus.kept_quotas(catalog.capacity);
        let whole = catalog.aus.root_quota() as f64;
        let quota_share = |au: usize| {
            catalog
                .aus
                .has_quotas()
                .then(|| ratio(f64::from(kept[au]), whole).unwrap_or(0.0))
        };
        let by_au = groups(au, &|au| {
            (catalog.aus.name(au as u32).into(), quota_share(au))
        });
        let by_user = groups(user, &|user| (catalog.users.get(user as u32).into(), None));
        let worst = |groups: &[Group]| {
            groups
                .iter()
                .rev()
                .filter(|group| !group.group.is_empty())
                .max_by(|a, b| a.mean_delay_min.total_cmp(&b.mean_delay_min))
                .cloned()
        };
        let mut by_x = groups(x, &|x| {
            (format!("X={}", Level((x as u16).wrapping_sub(1))), None)
        });
        by_x.rotate_left(usize::from(
            x.first().is_some_and(|missing| missing.jobs > 0),
        ));
        Self {
            by_x,
            by_sla: groups(sla, &|sla| (["no SLA", WITH_SLA][sla].into(), None)),
            by_size: groups(size, &|class| {
                (
                    format!(
                        "{} to {} tokens",
                        1u64 << (2 * class),
                        (4u64 << (2 * class)) - 1
                    ),
                    None,
                )
            }),
            by_run_time: groups(run_time, &|class| (RUN_TIME_CLASSES[class].1.into(), None)),
            by_partition: groups(partition, &|partition| {
                (catalog.partitions.get(partition as u32).into(), None)
            }),
            worst_served_au: worst(&by_au),
            worst_served_user: worst(&by_user),
            by_user,
            by_au,
        }
    }
}
