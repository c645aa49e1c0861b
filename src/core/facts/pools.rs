//! Which partitions share nodes.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::record::Record;

/// The hosts that the jobs of each partition ran on. Hosts are given by number.
#[derive(Debug, Clone, Default)]
pub struct PartitionHosts(pub BTreeMap<String, FxHashSet<u32>>);

impl PartitionHosts {
    /// The groups of the record's partitions that share no host with each other, each with the
    /// number of its hosts. If the hosts of some partition are not known, all are one group.
    pub(super) fn groups(&self, record: &Record) -> Vec<(Vec<u32>, usize)> {
        let mut jobs = vec![0_usize; record.partitions.len()];
        record
            .stays
            .iter()
            .for_each(|stay| jobs[stay.partition as usize] += 1);
        let mut used = Vec::from_iter(
            (0..jobs.len() as u32).filter(|&partition| jobs[partition as usize] > 0),
        );
        used.sort_by_key(|&partition| std::cmp::Reverse(jobs[partition as usize]));
        let hosts_of = |partition: u32| {
            self.0
                .get(record.partitions.get(partition))
                .filter(|hosts| !hosts.is_empty())
        };
        if used.iter().any(|&partition| hosts_of(partition).is_none())
            || (used.len() > 1 && used.contains(&0))
        {
            return vec![(used, 0)];
        }

        // Each partition is in the group of the first that it is linked to.
        let mut group = Vec::from_iter(0..used.len());
        let mut first_user = FxHashMap::default();
        for (at, &partition) in used.iter().enumerate() {
            for &host in hosts_of(partition).into_iter().flatten() {
                let other = *first_user.entry(host).or_insert(at);
                let (kept, merged) = (group[other].min(group[at]), group[other].max(group[at]));
                if kept != merged {
                    group
                        .iter_mut()
                        .filter(|own| **own == merged)
                        .for_each(|own| *own = kept);
                }
            }
        }
        let mut groups = BTreeMap::<usize, (Vec<u32>, usize)>::new();
        used.iter()
            .zip(&group)
            .for_each(|(&partition, &group)| groups.entry(group).or_default().0.push(partition));
        first_user
            .into_values()
            .for_each(|at| groups.entry(group[at]).or_default().1 += 1);
        groups.into_values().collect()
    }
}
