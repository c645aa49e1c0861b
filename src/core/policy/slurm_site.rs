//! What a Slurm site has configured.

use rustc_hash::FxHashMap;

use super::admission::Admission;
use super::share_tree::ShareTree;
use crate::core::model::SlurmWeights;
use crate::core::workload::Names;

/// All that goes into Slurm's order of the queue.
#[derive(Debug, Clone)]
pub struct SlurmSite {
    pub weights: SlurmWeights,
    /// What Slurm does with that order, if a `slurm.conf` has said.
    pub admission: Option<Admission>,
    pub partitions: Vec<Partition>,
    pub qos: Vec<(String, u32)>,
    pub shares: Option<Shares>,
    /// `NO_NORMAL_PART` and `NO_NORMAL_QOS`: priorities count as they are, not over the largest.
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

    /// Of a list of partitions, the one in which a job stands first counts.
    pub fn partition_factor_and_tier(&self, names: &str) -> (f64, u16) {
        let named = self
            .partitions
            .iter()
            .filter(|partition| names.split(',').any(|name| partition.name == name));
        let own = named.max_by_key(|partition| (partition.tier, partition.job_factor));
        let (factor, tier) = own.map_or((1, 1), |partition| (partition.job_factor, partition.tier));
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
        let own = self
            .qos
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map_or(0, |&(_, priority)| priority);
        normalised(
            own,
            self.qos.iter().map(|&(_, priority)| priority),
            self.raw_qos,
        )
    }
}

fn normalised(own: u32, all: impl Iterator<Item = u32>, raw: bool) -> f64 {
    f64::from(own)
        / if raw {
            1.0
        } else {
            f64::from(all.max().unwrap_or(1).max(1))
        }
}

/// The accounts and users of a cluster. Shares of `None` are `FairShare=parent`.
#[derive(Debug, Clone, Default)]
pub struct Shares {
    /// In lower case. Account 0 is the root.
    pub names: Names,
    /// Each account's parent and shares.
    pub accounts: Vec<(usize, Option<f64>)>,
    pub parents_first: Vec<usize>,
    /// Each user's account, name, partition if it has one, and shares.
    pub users: Vec<(usize, String, String, Option<f64>)>,
}

/// Finds associations in a tree, and adds those that the dump lacks with one share.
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

    /// Adds every account and user, idle ones too, since they count in Fair Tree's ranks.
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
            // A user has one row for each partition that has settings of its own.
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
        if let Some(&own) = self.users.get(&key(partition)) {
            return own;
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
