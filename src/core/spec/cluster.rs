//! A `ClusterSpec` describes a cluster. It is read from a site's Slurm files or from a cluster
//! file, or it is inferred from a job log.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::accounts::{AssociationSpec, QosSpec};
use super::hosts::Hosts;
use super::nodes::{NamedNodes, NodeGroup, Pool};
use super::settings::{DefaultMemory, PreemptMode, Priority, Scheduling};
use super::timestamp::Timestamp;
use crate::core::error::some_of;
use crate::core::workload::TokenKind;
use crate::core::workload::site::{EarlierUsage, Scope, Tres, TresLimit, Weights};
use crate::core::workload::time::{Millis, Span};

/// The description of a cluster. Its serde form is the format of a cluster file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ClusterSpec {
    /// The version of the cluster file that this was read from, or 0 if there was no such file.
    pub version: u32,
    pub name: String,
    /// The resource that a token of the pools stands for.
    pub tokens: Option<TokenKind>,
    /// Whether the dates are in UTC. Otherwise they have no time zone, like the dates of some logs.
    pub utc: bool,
    /// The end of the log from which this description was inferred. After this time, the growth of
    /// the pools and the stops of the cluster are taken from the log that is being replayed.
    pub known_until: Option<Timestamp>,
    /// A cluster has either pools or nodes, but not both.
    pub pools: Vec<Pool>,
    pub nodes: Vec<NodeGroup>,
    pub node_sets: Vec<NamedNodes>,
    /// A job of a partition that is not listed here may use all nodes.
    pub partitions: Vec<PartitionSpec>,
    pub limits: Vec<Limit>,
    pub priority: Priority,
    pub scheduling: Scheduling,
    pub qos: Vec<QosSpec>,
    pub associations: Vec<AssociationSpec>,
    pub outages: Vec<OutageSpec>,
    pub reservations: Vec<ReservationSpec>,
    /// The fair-share usage from before the log, once it has been computed from the record. Its
    /// time is on the log's clock.
    #[serde(skip)]
    pub earlier_usage: Option<EarlierUsage>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PartitionSpec {
    pub name: String,
    /// The names of nodes, sets of nodes or pools.
    pub nodes: Hosts,
    pub default: bool,
    pub up: bool,
    pub tier: u16,
    pub job_factor: u32,
    pub min_nodes: u32,
    pub max_nodes: Option<u32>,
    /// Whether only some accounts, groups or QOS may use the partition.
    pub restricted: bool,
    pub whole_nodes: bool,
    pub least_loaded: bool,
    pub default_time: Option<Span>,
    pub max_time: Option<Span>,
    pub qos: String,
    pub billing: Weights,
    pub grace_time: Span,
    /// If this or the next two settings are unset, the cluster's setting applies.
    pub default_memory: DefaultMemory,
    pub overtime: Option<Span>,
    pub preempt_mode: Option<PreemptMode>,
}

impl Default for PartitionSpec {
    fn default() -> Self {
        Self {
            name: String::new(),
            nodes: Hosts::default(),
            default: false,
            up: true,
            tier: 1,
            job_factor: 1,
            min_nodes: 0,
            max_nodes: None,
            restricted: false,
            whole_nodes: false,
            least_loaded: false,
            default_time: None,
            max_time: None,
            qos: String::new(),
            billing: Weights::new(),
            grace_time: Span(0),
            default_memory: DefaultMemory::default(),
            overtime: None,
            preempt_mode: None,
        }
    }
}

/// A limit on running jobs that belongs to no QOS and no association. It is always enforced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    #[serde(rename = "per")]
    pub scope: Scope,
    #[serde(rename = "resource")]
    pub tres: Tres,
    pub most: u64,
    /// If this is not empty, only the jobs of this partition count.
    #[serde(default)]
    pub partition: String,
}

impl Limit {
    pub fn tres_limit(&self) -> TresLimit {
        TresLimit {
            scope: self.scope,
            tres: self.tres.clone(),
            most: self.most,
        }
    }
}

/// A period in which no job starts on some nodes or pools. The scheduler does not foresee it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OutageSpec {
    #[serde(default = "Hosts::all")]
    pub nodes: Hosts,
    pub from: Timestamp,
    /// This is `None` if the outage is not over.
    pub until: Option<Timestamp>,
}

impl OutageSpec {
    /// Returns an outage of the whole cluster.
    pub fn of_all((from, until): (Millis, Millis)) -> Self {
        Self {
            nodes: Hosts::all(),
            from: Timestamp(from),
            until: Some(Timestamp(until)),
        }
    }
}

/// One period of a reservation, which the scheduler knows in advance.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReservationSpec {
    pub name: String,
    #[serde(default = "Hosts::all")]
    pub nodes: Hosts,
    pub from: Timestamp,
    pub until: Option<Timestamp>,
    #[serde(default)]
    pub maintenance: bool,
}

/// The nodes that a list stands for.
pub enum Members {
    All,
    Named(FxHashSet<String>),
}

impl Members {
    pub fn contains(&self, node: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.contains(node),
        }
    }
}

impl ClusterSpec {
    /// Whether the description comes from a cluster file, and not from Slurm's files.
    pub fn is_from_file(&self) -> bool {
        self.version > 0
    }

    /// Whether any time in the description is a date.
    pub fn has_dates(&self) -> bool {
        let of_pools = self
            .pools
            .iter()
            .flat_map(|pool| &pool.earlier)
            .map(|earlier| earlier.until);
        let starts = self
            .outages
            .iter()
            .map(|outage| outage.from)
            .chain(self.reservations.iter().map(|reservation| reservation.from));
        of_pools
            .chain(starts)
            .chain(self.known_until)
            .any(Timestamp::is_date)
    }

    pub fn is_pooled(&self) -> bool {
        !self.pools.is_empty()
    }

    pub fn partition(&self, name: &str) -> Option<&PartitionSpec> {
        self.partitions
            .iter()
            .find(|partition| partition.name == name)
    }

    /// Every node with its name, in order.
    pub fn each_node(&self) -> Vec<(String, &NodeGroup)> {
        let groups = self.nodes.iter();
        groups
            .flat_map(|group| {
                group
                    .names
                    .names()
                    .into_iter()
                    .map(move |name| (name, group))
            })
            .collect()
    }

    pub fn node_names(&self) -> FxHashSet<String> {
        let of_pools = self.pools.iter().map(|pool| pool.name.clone());
        self.nodes
            .iter()
            .flat_map(|group| group.names.names())
            .chain(of_pools)
            .collect()
    }

    /// Lets `change` edit the nodes individually, and then regroups adjacent identical nodes.
    /// `change` gets each node as its name and a `NodeGroup` whose `names` is empty.
    pub fn change_nodes(&mut self, change: impl FnOnce(&mut Vec<(String, NodeGroup)>)) {
        let nameless = |(name, group): (String, &NodeGroup)| (name, group.named(Hosts::default()));
        let mut nodes = Vec::from_iter(self.each_node().into_iter().map(nameless));
        change(&mut nodes);
        let runs = nodes.chunk_by(|a, b| a.1 == b.1);
        self.nodes = runs
            .map(|run| run[0].1.named(run.iter().map(|(name, _)| name).collect()))
            .collect();
    }

    /// Expands `ALL` and the names of node sets in a list. An unknown name is kept, and matches no
    /// node.
    pub fn members(&self, list: &Hosts) -> Members {
        let mut names = FxHashSet::from_iter(list.names());
        // A set can only refer to earlier sets, so one pass in reverse order resolves them all.
        for set in self.node_sets.iter().rev() {
            if names.remove(&set.name) {
                let has_feature = |group: &&NodeGroup| {
                    set.feature
                        .as_ref()
                        .is_some_and(|feature| group.features.contains(feature))
                };
                names.extend(set.nodes.names());
                names.extend(
                    self.nodes
                        .iter()
                        .filter(has_feature)
                        .flat_map(|group| group.names.names()),
                );
            }
        }
        let means_all = |name: &String| {
            name.eq_ignore_ascii_case(Hosts::ALL)
                && self.pools.iter().all(|pool| pool.name != *name)
        };
        if names.iter().any(means_all) {
            Members::All
        } else {
            Members::Named(names)
        }
    }

    /// Returns warnings about limits that are not enforced or are not known.
    pub fn warnings_on_limits(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let has_limits = self.qos.iter().any(|qos| !qos.limits.is_empty())
            || self
                .associations
                .iter()
                .any(|association| !association.limits.is_empty());
        if has_limits && !self.scheduling.enforce_limits {
            warnings.push(
                "its AccountingStorageEnforce has no `limits`, so Slurm ignores the limits of QOS \
                 and associations, such as GrpTRES and MaxJobs, and so does the replay"
                    .into(),
            );
        }
        let is_unknown = |name: &&String| {
            !name.is_empty()
                && !self
                    .qos
                    .iter()
                    .any(|qos| qos.name.eq_ignore_ascii_case(name))
        };
        let unknown = std::collections::BTreeSet::from_iter(
            self.partitions
                .iter()
                .map(|partition| &partition.qos)
                .filter(is_unknown),
        );
        if !unknown.is_empty() && self.scheduling.enforce_limits {
            warnings.push(format!(
                "the limits of its partitions' QOS are not known: {}",
                some_of(&Vec::from_iter(unknown))
            ));
        }
        warnings
    }
}

impl OutageSpec {
    /// Whether this outage stands for the time before its nodes were added to the cluster.
    pub fn is_before_joining(&self) -> bool {
        self.from == Timestamp(0)
    }
}
