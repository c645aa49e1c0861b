//! This module groups partitions into pools. Partitions whose jobs ran on a common host belong to
//! the same pool.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::record::Record;

/// The hosts that the jobs of each partition ran on. Hosts are given by number.
#[derive(Debug, Clone, Default)]
pub struct PartitionHosts(pub BTreeMap<String, FxHashSet<u32>>);

impl PartitionHosts {
    /// Splits the record's partitions into groups that share no host, and counts the hosts of each
    /// group. If the hosts of any partition are unknown, all partitions form one group.
    pub(super) fn groups(&self, record: &Record) -> Vec<(Vec<u32>, usize)> {
        let mut jobs = vec![0_usize; record.partitions.len()];
        for stay in &record.stays {
            jobs[stay.partition as usize] += 1;
        }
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

        // Each partition is labelled with the position of the first partition that it is connected
        // to.
        let mut group = Vec::from_iter(0..used.len());
        let mut first_user = FxHashMap::default();
        for (at, &partition) in used.iter().enumerate() {
            for &host in hosts_of(partition).into_iter().flatten() {
                let other = *first_user.entry(host).or_insert(at);
                let (kept, merged) = (group[other].min(group[at]), group[other].max(group[at]));
                if kept != merged {
                    group
                        .iter_mut()
                        .filter(|label| **label == merged)
                        .for_each(|label| *label = kept);
                }
            }
        }
        let mut groups = BTreeMap::<usize, (Vec<u32>, usize)>::new();
        for (&partition, &label) in used.iter().zip(&group) {
            let (members, _) = groups.entry(label).or_default();
            members.push(partition);
        }
        for at in first_user.into_values() {
            let (_, host_count) = groups.entry(group[at]).or_default();
            *host_count += 1;
        }
        groups.into_values().collect()
    }
}
