//! The cluster settings that a job log does not show directly, and the values that calibration
//! tries for each. Only a replay can tell which value fits the record best.

use std::collections::BTreeMap;

use crate::core::policy::Admission;
use crate::core::spec::{ClusterSpec, Priority};
use crate::core::workload::time::{DAY, HOUR, Span};

/// The weight of age in every guess that sets priority weights. The other weights are expressed
/// relative to it.
const UNIT: u32 = 1000;

/// A cluster with one guess changed.
pub struct Candidate {
    pub cluster: ClusterSpec,
    /// A sentence that states the guess to the user.
    pub claim: String,
}

/// A group of settings whose values are guessed together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Pools,
    Admission,
    FairShare,
    Size,
    Partitions,
    Age,
}

/// The properties of the jobs that determine which values are worth trying.
pub struct JobFeatures<'c> {
    pub has_owners: bool,
    /// For each partition with enough jobs, how much longer its jobs waited in the replay than in
    /// the record.
    pub excess_waits: &'c BTreeMap<String, f64>,
}

impl Topic {
    /// The order in which topics are tried. One guess can change the best value of another, so the
    /// most influential topics are tried twice.
    pub const TURNS: [Self; 8] = [
        Self::Admission,
        Self::FairShare,
        Self::Size,
        Self::Partitions,
        Self::Age,
        Self::Admission,
        Self::FairShare,
        Self::Size,
    ];

    pub fn candidates(self, cluster: &ClusterSpec, job_features: &JobFeatures) -> Vec<Candidate> {
        let mut candidates = match self {
            Self::Admission => of_admission(cluster),
            Self::FairShare if job_features.has_owners => of_fair_share(cluster),
            Self::Size => of_size(cluster),
            Self::Partitions => of_partitions(cluster, job_features.excess_waits),
            Self::Age if cluster.priority.has_weights() => of_age(cluster),
            _ => Vec::new(),
        };
        candidates.retain(|candidate| candidate.cluster != *cluster);
        candidates
    }
}

fn of_admission(cluster: &ClusterSpec) -> Vec<Candidate> {
    let rules = [
        (
            Admission::Easy,
            "Later jobs may start if they do not delay the first in the queue.",
        ),
        (
            Admission::Conservative { depth: 10 },
            "Backfilling looks at the first 10 jobs in the queue, and delays none of them.",
        ),
        (
            Admission::Conservative { depth: 100 },
            "Backfilling looks at the first 100 jobs in the queue, and delays none of them.",
        ),
        (
            Admission::Strict,
            "Jobs start strictly in order, with no backfilling.",
        ),
        (
            Admission::FirstFit,
            "Any job that fits may start, and nothing is reserved for those before it.",
        ),
    ];
    let with_rule = |(admission, claim): (Admission, &str)| {
        let mut cluster = cluster.clone();
        cluster.scheduling.admission = admission;
        Candidate {
            cluster,
            claim: claim.into(),
        }
    };
    rules.into_iter().map(with_rule).collect()
}

fn with_priority(
    cluster: &ClusterSpec,
    claim: impl Into<String>,
    change: impl FnOnce(&mut Priority),
) -> Candidate {
    let mut cluster = cluster.clone();
    cluster.priority.weight_age = UNIT;
    change(&mut cluster.priority);
    Candidate {
        cluster,
        claim: claim.into(),
    }
}

fn of_fair_share(cluster: &ClusterSpec) -> Vec<Candidate> {
    let with_values = |(weight, half_life): (u32, Span)| {
        let claim = format!(
            "Fair share puts those first who have used least, and usage has a half-life of \
                 {half_life}."
        );
        with_priority(cluster, claim, |priority| {
            (priority.weight_fairshare, priority.half_life) = (weight, half_life)
        })
    };
    let weights = [UNIT / 10, UNIT, 10 * UNIT].into_iter();
    weights
        .flat_map(|weight| [DAY, 7 * DAY].map(|half_life| (weight, Span(half_life))))
        .map(with_values)
        .collect()
}

fn of_size(cluster: &ClusterSpec) -> Vec<Candidate> {
    let kinds = [
        ("Larger jobs go first.", false, false),
        ("Smaller jobs go first.", true, false),
        (
            "Jobs that are large for their time limit go first.",
            false,
            true,
        ),
    ];
    let mut candidates = Vec::new();
    for (claim, favor_small, is_relative) in kinds {
        // Size divided by the time limit in minutes is far smaller than size, so it needs a larger
        // weight.
        let scale = if is_relative { 100 } else { 1 };
        candidates.extend([UNIT, 10 * UNIT].map(|weight| {
            with_priority(cluster, claim, |priority| {
                (
                    priority.weight_size,
                    priority.favor_small,
                    priority.size_relative_to_time,
                ) = (scale * weight, favor_small, is_relative)
            })
        }));
    }
    candidates
}

/// Ranks the partitions by their excess waits. A partition whose jobs waited less in the record
/// than in the replay presumably had a higher priority.
fn of_partitions(cluster: &ClusterSpec, excess_waits: &BTreeMap<String, f64>) -> Vec<Candidate> {
    if excess_waits.len() < 2 {
        return Vec::new();
    }
    let mut ranked = cluster.clone();
    for partition in &mut ranked.partitions {
        let rank_of = |excess: &f64| {
            excess_waits
                .values()
                .filter(|&other| other < excess)
                .count()
        };
        let middle_rank = excess_waits.len() / 2;
        let rank = excess_waits
            .get(&partition.name)
            .map_or(middle_rank, rank_of);
        partition.job_factor = 1 + rank as u32;
    }
    let claim = "The jobs of some partitions go before those of others.";
    [UNIT / 10, UNIT, 10 * UNIT]
        .map(|weight| {
            with_priority(&ranked, claim, |priority| {
                priority.weight_partition = weight
            })
        })
        .into()
}

fn of_age(cluster: &ClusterSpec) -> Vec<Candidate> {
    let with_age = |max_age: Span| {
        with_priority(
            cluster,
            format!("A job gains priority until it has waited for {max_age}."),
            |priority| priority.max_age = max_age,
        )
    };
    [6 * HOUR, 2 * DAY, 30 * DAY].map(Span).map(with_age).into()
}
