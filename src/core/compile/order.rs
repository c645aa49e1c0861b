//! This module extracts from a cluster's description the settings that order its queue: the
//! priority weights, the factors of partitions and QOS, and the tree of shares.

use rustc_hash::FxHashSet;

use crate::core::policy::Admission;
use crate::core::policy::slurm_site::{Partition, Shares, SlurmSite};
use crate::core::spec::{AssociationSpec, ClusterSpec};
use crate::core::workload::depth_order;

pub fn order_of(cluster: &ClusterSpec) -> SlurmSite {
    let (priority, scheduling) = (&cluster.priority, &cluster.scheduling);
    let is_plain_pool = cluster.nodes.is_empty() && cluster.pools.is_empty();
    let partitions = cluster.partitions.iter().map(|partition| Partition {
        name: partition.name.clone(),
        job_factor: partition.job_factor,
        tier: partition.tier,
    });
    SlurmSite {
        weights: priority.weights(),
        // A plain pool cannot run Slurm's passes, so it gets the admission rule that is closest to
        // them.
        admission: Some(match scheduling.admission {
            Admission::Slurm if is_plain_pool && scheduling.backfill => Admission::Conservative {
                depth: scheduling.passes.tests,
            },
            Admission::Slurm if is_plain_pool => Admission::Strict,
            admission => admission,
        }),
        partitions: partitions.collect(),
        qos: cluster
            .qos
            .iter()
            .map(|qos| (qos.name.clone(), qos.priority))
            .collect(),
        shares: (!cluster.associations.is_empty()).then(|| shares_of(&cluster.associations)),
        raw_partition: priority.raw_partition,
        raw_qos: priority.raw_qos,
    }
}

fn shares_of(associations: &[AssociationSpec]) -> Shares {
    let mut shares = Shares {
        accounts: vec![(0, Some(1.0))],
        ..Shares::default()
    };
    let mut seen = FxHashSet::default();
    for association in associations {
        let account = shares.account(&association.account);
        let share_count = association.shares.count();
        if !association.user.is_empty() {
            shares.users.push((
                account,
                association.user.to_lowercase(),
                association.partition.clone(),
                share_count,
            ));
        } else if seen.insert(account) {
            shares.accounts[account] = (shares.account(&association.parent), share_count);
        }
    }
    let parent = |account: usize| (account != 0).then(|| shares.accounts[account].0);
    // The description has been checked for cycles.
    shares.parents_first = depth_order(shares.accounts.len(), parent).unwrap_or_default();
    shares
}
