//! The priority settings of a Slurm site: its weights, partitions, QOS priorities and fair-share
//! accounts. The `fairshare` and `multifactor` orders are built from these settings.

use rustc_hash::FxHashMap;

use super::admission::Admission;
use super::share_tree::ShareTree;
use crate::core::model::SlurmWeights;
use crate::core::workload::Names;

/// All the settings that determine how Slurm orders the queue.
#[derive(Debug, Clone)]
pub struct SlurmSite {
    pub weights: SlurmWeights,
    /// The admission rule that the site's `slurm.conf` implies, if such a file was read.
    pub admission: Option<Admission>,
    pub partitions: Vec<Partition>,
    pub qos: Vec<(String, u32)>,
    pub shares: Option<Shares>,
    /// `NO_NORMAL_PART` and `NO_NORMAL_QOS`. When set, priorities are used as they are, and are not
    /// divided by the largest.
    pub raw_partition: bool,
    pub raw_qos: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Partition {
    pub name: String,
    pub job_factor: u32,
    pub tier: u16,
}

impl SlurmSite {
    /// Slurm's default `bf_max_job_test`.
    pub const DEFAULT_DEPTH: usize = 500;

    pub fn with_weights(weights: SlurmWeights) -> Self {
        Self {
            weights,
            admission: None,
            partitions: Vec::new(),
            qos: Vec::new(),
            shares: None,
            raw_partition: false,
            raw_qos: false,
        }
    }

    /// The priority factor and tier for a comma-separated list of partitions. The partition that
    /// ranks the job highest is the one that counts.
    pub fn partition_factor_and_tier(&self, names: &str) -> (f64, u16) {
        let named = self
            .partitions
            .iter()
            .filter(|partition| names.split(',').any(|name| partition.name == name));
        let best = named.max_by_key(|partition| (partition.tier, partition.job_factor));
        let (factor, tier) =
            best.map_or((1, 1), |partition| (partition.job_factor, partition.tier));
        (
            normalised(
                factor,
                self.partitions.iter().map(|partition| partition.job_factor),
                self.raw_partition,
            ),
            tier,
        )
    }

    pub fn qos_factor(&self, name: &str) -> f64 {
        let priority = self
            .qos
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map_or(0, |&(_, priority)| priority);
        normalised(
            priority,
            self.qos.iter().map(|&(_, priority)| priority),
            self.raw_qos,
        )
    }
}

fn normalised(value: u32, all: impl Iterator<Item = u32>, raw: bool) -> f64 {
    let divisor = if raw {
        1.0
    } else {
        f64::from(all.max().unwrap_or(1).max(1))
    };
    f64::from(value) / divisor
}

/// The accounts and users of a cluster. A share count of `None` stands for `FairShare=parent`.
#[derive(Debug, Clone, Default)]
pub struct Shares {
    /// The account names, in lower case. Account 0 is the root.
    pub names: Names,
    /// Each account's parent and shares.
    pub accounts: Vec<(usize, Option<f64>)>,
    pub parents_first: Vec<usize>,
    /// Each user's account, name, partition if it has one, and shares.
    pub users: Vec<(usize, String, String, Option<f64>)>,
}

/// Finds the node of each association in a share tree. An association that the dump lacks is added
/// with one share.
#[derive(Clone)]
pub struct Associations {
    accounts: FxHashMap<String, usize>,
    users: FxHashMap<[String; 3], usize>,
}

impl Shares {
    pub fn account(&mut self, name: &str) -> usize {
        let account = if name.eq_ignore_ascii_case("root") {
            0
        } else {
            self.names.intern(&name.to_lowercase()) as usize
        };
        self.accounts.resize(self.names.len(), (0, Some(1.0)));
        account
    }

    /// Adds every account and user to the tree. Idle ones are included, since they count in Fair
    /// Tree's ranks.
    pub fn build(&self, tree: &mut ShareTree, is_by_partition: bool) -> Associations {
        let mut nodes = vec![ShareTree::ROOT; self.accounts.len()];
        for &account in self.parents_first.iter().filter(|&&account| account != 0) {
            let (parent, shares) = self.accounts[account];
            nodes[account] = tree.add_account(nodes[parent], shares);
        }
        let name = |account: usize| {
            if account == 0 {
                "root".into()
            } else {
                self.names.get(account as u32).to_owned()
            }
        };
        let mut users = FxHashMap::default();
        for (account, user, partition, shares) in &self.users {
            // A user has one row for each partition that has separate settings.
            let partition = if is_by_partition {
                partition.clone()
            } else {
                String::new()
            };
            users
                .entry([name(*account), user.clone(), partition])
                .or_insert_with(|| tree.add_user(nodes[*account], *shares));
        }
        Associations {
            accounts: nodes
                .iter()
                .enumerate()
                .map(|(account, &node)| (name(account), node))
                .collect(),
            users,
        }
    }
}

impl Associations {
    pub fn user(
        &mut self,
        tree: &mut ShareTree,
        account: &str,
        user: &str,
        partition: &str,
    ) -> usize {
        let key = |partition: &str| {
            [
                account.to_lowercase(),
                user.to_lowercase(),
                partition.into(),
            ]
        };
        if let Some(&node) = self.users.get(&key(partition)) {
            return node;
        }
        let parent = *self
            .accounts
            .entry(account.to_lowercase())
            .or_insert_with(|| tree.add_account(ShareTree::ROOT, Some(1.0)));
        *self
            .users
            .entry(key(""))
            .or_insert_with(|| tree.add_user(parent, Some(1.0)))
    }
}
