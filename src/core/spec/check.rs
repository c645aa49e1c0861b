//! These checks validate the description of a cluster, whatever its source is.

use rustc_hash::{FxHashMap, FxHashSet};

use super::accounts::AssociationSpec;
use super::cluster::{ClusterSpec, Members};
use super::hosts::Hosts;
use crate::core::error::{quoted, some_of};
use crate::core::limits;
use crate::core::policy::Admission;
use crate::core::workload::depth_order;
use crate::core::workload::site::{Preemption, Tres};

/// The result of a check. An error says what the problem is and how to fix it.
type Checked = Result<(), String>;

fn require(holds: bool, problem: impl Into<String>) -> Checked {
    holds.then_some(()).ok_or_else(|| problem.into())
}

fn require_unique(kind: &str, names: impl IntoIterator<Item = String>) -> Checked {
    let mut seen = FxHashSet::default();
    names
        .into_iter()
        .try_for_each(|name| match seen.replace(name.clone()) {
            _ if name.is_empty() => Err(format!("one {kind} has no name; give it one")),
            Some(_) => Err(format!(
                "the {kind} {} is listed twice; keep one",
                quoted(&name)
            )),
            None => Ok(()),
        })
}

impl ClusterSpec {
    pub fn check(&self) -> Checked {
        self.check_sizes()?;
        self.check_names()?;
        self.check_settings()?;
        AssociationSpec::check_tree(&self.associations)?;
        self.check_pools()
    }

    fn check_sizes(&self) -> Checked {
        require(
            self.nodes.is_empty() != self.pools.is_empty(),
            "a cluster has either [[pools]] or [[nodes]]; give one of the two",
        )?;
        let real_nodes: u64 = self.nodes.iter().map(|group| group.names.count()).sum();
        let nodes = real_nodes + self.pools.len() as u64;
        require(
            nodes <= limits::NODES,
            format!("it has more than the limit of {} nodes", limits::NODES),
        )?;
        require(
            self.partitions
                .len()
                .max(self.pools.len())
                .max(self.node_sets.len())
                <= limits::PARTITIONS,
            format!(
                "it has more than the limit of {} partitions, pools or sets of nodes",
                limits::PARTITIONS
            ),
        )?;
        let lists = self
            .partitions
            .iter()
            .map(|partition| &partition.nodes)
            .chain(self.node_sets.iter().map(|set| &set.nodes))
            .chain(self.outages.iter().map(|outage| &outage.nodes))
            .chain(
                self.reservations
                    .iter()
                    .map(|reservation| &reservation.nodes),
            );
        let listed: u64 = lists
            .map(|list| {
                if *list == Hosts::all() {
                    nodes
                } else {
                    list.count()
                }
            })
            .sum();
        require(
            listed <= limits::LISTED_HOSTS,
            format!(
                "its lists name more than the limit of {} nodes in all",
                limits::LISTED_HOSTS
            ),
        )?;
        let is_sound = |names: u64, cpus: u32, per_core: u32| {
            names > 0 && cpus > 0 && (1..=cpus).contains(&per_core)
        };
        require(
            self.nodes
                .iter()
                .all(|group| is_sound(group.names.count(), group.cpus, group.cpus_per_core)),
            "each group of nodes needs names, and CPUs for at least one core",
        )
    }

    fn check_names(&self) -> Checked {
        require_unique("node", self.each_node().into_iter().map(|(name, _)| name))?;
        require_unique("pool", self.pools.iter().map(|pool| pool.name.clone()))?;
        require_unique(
            "partition",
            self.partitions
                .iter()
                .map(|partition| partition.name.clone()),
        )?;
        require_unique("QOS", self.qos.iter().map(|qos| qos.name.to_lowercase()))?;
        let known = self.node_names();
        let of_partitions = self.partitions.iter().map(|partition| {
            (
                format!("the partition {}", quoted(&partition.name)),
                &partition.nodes,
            )
        });
        let of_outages = self
            .outages
            .iter()
            .map(|outage| (format!("the outage from {}", outage.from), &outage.nodes));
        let of_reservations = self.reservations.iter().map(|reservation| {
            (
                format!("the reservation {}", quoted(&reservation.name)),
                &reservation.nodes,
            )
        });
        for (owner, list) in of_partitions.chain(of_outages).chain(of_reservations) {
            let Members::Named(names) = self.members(list) else {
                continue;
            };
            let mut unknown = Vec::from_iter(names.difference(&known));
            unknown.sort();
            require(
                !names.is_empty(),
                format!("{owner} has no nodes; name some, or write nodes = \"ALL\""),
            )?;
            require(
                unknown.is_empty(),
                format!(
                    "{owner} names nodes or pools that the cluster lacks; add them, or \
                         take them out of the list: {}",
                    some_of(&unknown)
                ),
            )?;
        }
        let unlisted = self.limits.iter().find(|limit| {
            !limit.partition.is_empty() && self.partition(&limit.partition).is_none()
        });
        unlisted.map_or(Ok(()), |limit| {
            Err(format!(
                "a limit is for the partition {}, which is not listed; add it to [[partitions]]",
                quoted(&limit.partition)
            ))
        })
    }

    fn check_settings(&self) -> Checked {
        let outages = self
            .outages
            .iter()
            .map(|outage| (outage.from, outage.until));
        for (from, until) in outages.chain(
            self.reservations
                .iter()
                .map(|reservation| (reservation.from, reservation.until)),
        ) {
            require(
                until.is_none_or(|until| from < until),
                format!(
                    "the outage or reservation from {from} ends before it begins; correct \
                         its `until`"
                ),
            )?;
        }
        let (priority, passes) = (&self.priority, &self.scheduling.passes);
        require(
            !matches!(self.scheduling.admission, Admission::Hold { .. }),
            "the admission rule `hold` is only for a plain pool; choose another",
        )?;
        require(
            priority.period.0 > 0 && passes.tests > 0 && passes.window > 0,
            "the priority's `period`, and `tests` and `window` of the passes, must be above 0",
        )?;
        let factors = self
            .qos
            .iter()
            .flat_map(|qos| [qos.usage_factor, qos.limit_factor.unwrap_or(1.0)]);
        let of_associations = self
            .associations
            .iter()
            .flat_map(|association| [association.shares.count().unwrap_or(1.0), association.usage]);
        require(
            factors
                .chain(of_associations)
                .all(|number| (0.0..1e18).contains(&number)),
            "shares, usage and the factors of a QOS must be numbers from 0",
        )?;
        let mut weights = self
            .partitions
            .iter()
            .flat_map(|partition| &partition.billing)
            .chain(&priority.weight_resources);
        require(
            weights.all(|(_, weight)| weight.abs() < 1e15),
            "the weights of resources must be ordinary numbers",
        )
    }

    /// Checks the rules that only apply to a cluster of pools.
    pub fn check_pools(&self) -> Checked {
        if !self.is_pooled() {
            return Ok(());
        }
        let largest: u64 = self
            .pools
            .iter()
            .map(|pool| u64::from(pool.largest_size()))
            .sum();
        require(
            largest <= limits::TOKENS.into(),
            format!(
                "its pools have more than the limit of {} tokens",
                limits::TOKENS
            ),
        )?;
        for pool in &self.pools {
            let name = quoted(&pool.name);
            require(
                !pool.name.contains([',', '[', ']']) && pool.name.trim() == pool.name,
                format!(
                    "the name of the pool {name} has a comma, a bracket or an outer space; \
                         rename it"
                ),
            )?;
            require(
                pool.size > 0 && pool.tokens_per_node != Some(0),
                format!("the pool {name} needs a size above 0, and so does its `tokens-per-node`"),
            )?;
            require(
                pool.earlier.is_sorted_by(|a, b| a.until < b.until),
                format!(
                    "the earlier sizes of the pool {name} are out of order; put the oldest first"
                ),
            )?;
        }
        let of_others = self.qos.iter().flat_map(|qos| &qos.limits).chain(
            self.associations
                .iter()
                .flat_map(|association| &association.limits),
        );
        let mut limited = self
            .limits
            .iter()
            .map(|limit| &limit.tres)
            .chain(of_others.map(|limit| &limit.tres));
        require(
            limited.all(|tres| matches!(tres, Tres::Jobs | Tres::Tokens)),
            "a pool only counts `jobs` and `tokens`, so a limit must be on one of these",
        )?;
        let has_whole_nodes = self.scheduling.whole_nodes
            || self
                .partitions
                .iter()
                .any(|partition| partition.whole_nodes);
        require(
            self.reservations.is_empty()
                && self.scheduling.preemption == Preemption::Off
                && !has_whole_nodes,
            "reservations, preemption and whole nodes cannot be simulated on pools; \
                 describe the [[nodes]] in their place",
        )
    }
}

impl AssociationSpec {
    /// Refuses accounts whose parents form a cycle.
    pub fn check_tree(all: &[Self]) -> Checked {
        let accounts = Vec::from_iter(all.iter().filter(|association| association.user.is_empty()));
        let numbered = accounts.iter().enumerate().rev();
        let positions = FxHashMap::from_iter(
            numbered.map(|(at, account)| (account.account.to_lowercase(), at)),
        );
        // Two extra positions follow the listed accounts. One is the root, and the other stands for
        // every parent that is not listed.
        let (root, unlisted) = (accounts.len(), accounts.len() + 1);
        let parent = |at: usize| match accounts.get(at) {
            None => (at == unlisted).then_some(root),
            Some(account) if account.account.eq_ignore_ascii_case("root") => None,
            Some(account) if account.parent.is_empty() => Some(root),
            Some(account) => Some(
                positions
                    .get(&account.parent.to_lowercase())
                    .copied()
                    .unwrap_or(unlisted),
            ),
        };
        depth_order(unlisted + 1, parent).map(drop).map_err(|at| {
            format!(
                "the parents of {} form a cycle, or go deeper than the limit of {} levels",
                quoted(&accounts[at].account),
                limits::HIERARCHY_DEPTH
            )
        })
    }
}
