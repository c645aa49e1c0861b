//! This module infers a cluster's pools, their sizes, its limits and its stops from a log with
//! start times, without any replay. The result describes the cluster when no other description is
//! given. `docs/calibration.md` explains the rules to users.
//!
//! `record` turns the log into timelines of use. `pools` groups the partitions, and `sizes`,
//! `limits` and `stops` each find one kind of fact.
//!
//! No rule depends on a single job, because such a rule would reproduce the record but predict
//! nothing.

mod limits;
mod pools;
mod record;
mod sizes;
mod stops;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use self::limits::FoundLimit;
pub use self::pools::PartitionHosts;
pub use self::record::{Record, Stay};
pub use self::sizes::Sizes;
use crate::core::error::some_of;
use crate::core::spec::{
    ClusterSpec, EarlierSize, Hosts, OutageSpec, PartitionSpec, Pool, Timestamp,
};
use crate::core::workload::TokenKind;
use crate::core::workload::time::{Millis, spoken};

/// How many of the inferred facts are applied when no description of the cluster is given.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FactUse {
    #[default]
    All,
    /// Only the usable size is applied. This is for work that needs a plain pool.
    UsableSize,
    /// The cluster is a plain pool as large as the peak use.
    Peak,
}

/// A part of the cluster that shares no node with the rest.
#[derive(Debug, Clone)]
pub struct FoundPool {
    pub name: String,
    pub partitions: Vec<String>,
    /// The number of hosts that the pool's jobs ran on, or 0 if that is not known.
    pub hosts: usize,
    pub sizes: Sizes,
}

/// Everything that the record shows about its cluster.
#[derive(Debug, Clone)]
pub struct Facts {
    pub tokens: Option<TokenKind>,
    pub pools: Vec<FoundPool>,
    pub limits: Vec<FoundLimit>,
    /// The start and the end of each stop of the whole cluster.
    pub stops: Vec<(Millis, Millis)>,
    /// Whether nothing ran before the first stop.
    pub begins_with_stop: bool,
}

impl Facts {
    /// Finds one size for the whole cluster over the whole record.
    pub fn usable_size(record: &Record) -> Sizes {
        Sizes::of(&record.timeline(|_| true), false)
    }

    pub fn stops_in(record: &Record) -> Vec<(Millis, Millis)> {
        stops::find(record, &record.timeline(|_| true))
    }

    /// Infers all the facts. If `hosts` is empty, all partitions share one pool.
    pub fn of(record: &Record, hosts: &PartitionHosts, tokens: Option<TokenKind>) -> Self {
        let whole = record.timeline(|_| true);
        let groups = hosts.groups(record);
        let mut pool_of = vec![0; record.partitions.len()];
        let mut pools = Vec::new();
        for (at, (members, hosts)) in groups.iter().enumerate() {
            for &partition in members {
                pool_of[partition as usize] = at;
            }
            let timeline = (groups.len() > 1)
                .then(|| record.timeline(|stay| members.contains(&stay.partition)));
            let partitions = Vec::from_iter(
                members
                    .iter()
                    .map(|&partition| record.partitions.get(partition).to_owned()),
            );
            let name = if groups.len() > 1 {
                pool_name(&partitions[0], &pools)
            } else {
                "main".into()
            };
            pools.push(FoundPool {
                name,
                partitions,
                hosts: *hosts,
                sizes: Sizes::of(timeline.as_ref().unwrap_or(&whole), true),
            });
        }
        let sizes = Vec::from_iter(pools.iter().map(|pool| &pool.sizes));
        let limits = limits::find(record, &pool_of, &sizes);
        if !limits.is_empty() {
            // A job that waited for a limit does not show that its pool was full, so the sizes are
            // computed again without those waits.
            let held = limits::held_by(&limits, record);
            for (pool, at) in pools.iter_mut().zip(0..) {
                let timeline = record
                    .timeline_without_waits(|stay| pool_of[stay.partition as usize] == at, &held);
                pool.sizes = Sizes::of(&timeline, true);
            }
        }
        let stops = stops::find(record, &whole);
        let begins_with_stop = stops
            .first()
            .is_some_and(|&(from, _)| Some(from) == record.beginning());
        Self {
            tokens,
            pools,
            limits,
            stops,
            begins_with_stop,
        }
    }

    /// Whether a plain pool of constant size can represent all the facts.
    pub fn is_plain(&self) -> bool {
        matches!(&self.pools[..], [pool] if pool.sizes.earlier.is_empty())
            && self.limits.is_empty()
            && self.stops.is_empty()
    }

    /// Describes a cluster with these facts. It orders its queue by submission time, and backfills
    /// with the rule `easy`.
    pub fn cluster(&self) -> ClusterSpec {
        let pool = |found: &FoundPool| {
            let size = found.sizes.size;
            let is_in_whole_nodes = found.sizes.is_full
                && found.hosts > 0
                && (size as usize).is_multiple_of(found.hosts);
            Pool {
                name: found.name.clone(),
                size,
                tokens_per_node: is_in_whole_nodes.then(|| size / found.hosts as u32),
                earlier: found
                    .sizes
                    .earlier
                    .iter()
                    .map(|&(until, size)| EarlierSize {
                        until: Timestamp(until),
                        size,
                    })
                    .collect(),
            }
        };
        let partitions = self.pools.iter().flat_map(|pool| {
            let named = pool.partitions.iter().filter(|name| !name.is_empty());
            named.map(|name| PartitionSpec {
                name: name.clone(),
                nodes: Hosts::from_iter([&pool.name]),
                ..PartitionSpec::default()
            })
        });

        ClusterSpec {
            version: 1,
            tokens: self.tokens,
            pools: self.pools.iter().map(pool).collect(),
            partitions: partitions.collect(),
            limits: self
                .limits
                .iter()
                .map(|found| found.limit.clone())
                .collect(),
            outages: self.stops.iter().copied().map(OutageSpec::of_all).collect(),
            ..ClusterSpec::default()
        }
    }

    /// Returns false if the record shows clearly more tokens in use than the log's header states.
    pub fn is_credible(&self) -> bool {
        self.pools
            .iter()
            .all(|pool| pool.sizes.overruled_by.is_none())
    }

    /// Returns the plural noun for the tokens.
    pub fn unit(&self) -> &'static str {
        TokenKind::plural(self.tokens)
    }

    /// Describes each fact and its evidence for the user. A single pool that is as large as its
    /// peak use gets no sentence.
    pub fn sentences(&self) -> Vec<String> {
        let mut all = Vec::new();
        if self.pools.len() > 1 {
            let sizes = Vec::from_iter(
                self.pools
                    .iter()
                    .map(|pool| format!("{} ({})", pool.name, pool.sizes.size)),
            );
            all.push(format!(
                "Its partitions form {} pools that share no node, with so many {}: {}.",
                self.pools.len(),
                self.unit(),
                some_of(&sizes)
            ));
        }
        for pool in self
            .pools
            .iter()
            .filter(|pool| pool.sizes.differs_from_peak())
        {
            let subject = if self.pools.len() > 1 {
                format!("The pool {}", pool.name)
            } else {
                "The cluster".into()
            };
            all.push(pool.sizes.sentence(&subject, self.unit()));
        }
        all.extend(self.limits.iter().map(|limit| limit.sentence(self.unit())));
        all.extend(self.sentence_on_stops());
        all
    }

    /// Works like `sentences`, but always includes a sentence about the size.
    pub fn all_sentences(&self) -> Vec<String> {
        let of_peak = match &self.pools[..] {
            [pool] if !pool.sizes.differs_from_peak() => {
                Some(pool.sizes.sentence("The cluster", self.unit()))
            }
            _ => None,
        };
        of_peak.into_iter().chain(self.sentences()).collect()
    }

    pub fn sentence_on_stops(&self) -> Option<String> {
        let (opening, stops) = self.stops.split_at(self.begins_with_stop.into());
        let length = |stops: &[(Millis, Millis)]| {
            spoken(stops.iter().map(|(from, until)| until - from).sum())
        };
        let times = if stops.len() == 1 {
            "once".into()
        } else {
            format!("{} times", stops.len())
        };
        let sentences = [
    (!opening.is_empty()).then(|| format!("No job starts in the first {}, as in a dump that begins after some of its jobs were \
         submitted.", length(opening))),
    (!stops.is_empty()).then(|| format!("The cluster stopped {times}, for {} in all: several jobs waited, and none ran.", length(stops))),
];
        Some(Vec::from_iter(sentences.into_iter().flatten()).join(" "))
            .filter(|text| !text.is_empty())
    }
}

/// Derives a pool's name from a partition's. The name is valid in a host list, and differs from the
/// names of the `others`.
fn pool_name(partition: &str, others: &[FoundPool]) -> String {
    let plain: String = partition
        .replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_")
        .chars()
        .take(50)
        .collect();
    let taken = BTreeSet::from_iter(others.iter().map(|pool| pool.name.as_str()));
    if plain.is_empty() || taken.contains(plain.as_str()) {
        format!("{plain}+{}", others.len() + 1)
    } else {
        plain
    }
}
