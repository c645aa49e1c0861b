//! These types hold what Slurm's accounting database says about QOS, accounts and users. They are
//! part of a `ClusterSpec`.

use serde::{Deserialize, Serialize};

use super::settings::PreemptMode;
use crate::core::workload::site::{Scope, Tres, TresLimit};
use crate::core::workload::time::Span;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct QosSpec {
    pub name: String,
    pub priority: u32,
    pub limits: Vec<TresLimit>,
    pub max_time: Option<Span>,
    pub usage_factor: f64,
    pub usage_factor_safe: bool,
    pub limit_factor: Option<f64>,
    /// Whether the resource limits are percentages.
    pub relative: bool,
    /// Whether jobs of this QOS may request more time than their partition allows.
    pub override_max_time: bool,
    /// Whether these limits take precedence over those of a partition's QOS.
    pub override_partition: bool,
    pub no_reserve: bool,
    /// The names of the QOS whose jobs this QOS may preempt.
    pub preempts: Vec<String>,
    /// If this is unset, the cluster's mode applies.
    pub preempt_mode: Option<PreemptMode>,
    pub grace_time: Span,
}

impl Default for QosSpec {
    fn default() -> Self {
        Self {
            name: String::new(),
            priority: 0,
            limits: Vec::new(),
            max_time: None,
            usage_factor: 1.0,
            usage_factor_safe: false,
            limit_factor: None,
            relative: false,
            override_max_time: false,
            override_partition: false,
            no_reserve: false,
            preempts: Vec::new(),
            preempt_mode: None,
            grace_time: Span(0),
        }
    }
}

/// An account, or a user in an account. A user can have a further association for each partition.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AssociationSpec {
    pub account: String,
    pub user: String,
    pub partition: String,
    /// The parent of an account. An empty string means the root.
    pub parent: String,
    pub shares: Share,
    pub priority: Option<u32>,
    pub limits: Vec<TresLimit>,
    /// A user's decayed usage at the end of the log, in billing-seconds.
    pub usage: f64,
}

impl AssociationSpec {
    /// Returns the key that identifies the association. Slurm ignores the case of accounts and
    /// users.
    pub fn key(&self) -> [String; 3] {
        [
            self.account.to_lowercase(),
            self.user.to_lowercase(),
            self.partition.clone(),
        ]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "lowercase",
    expecting = "expected a number of shares, or \"parent\""
)]
pub enum Share {
    /// The association uses the fair share of its parent account.
    Parent,
    #[serde(untagged)]
    Own(f64),
}

impl Default for Share {
    fn default() -> Self {
        Self::Own(1.0)
    }
}

impl Share {
    pub fn count(self) -> Option<f64> {
        match self {
            Self::Parent => None,
            Self::Own(shares) => Some(shares),
        }
    }
}

/// Sets one limit in the list, or removes it if `most` is `None`. The list is kept in the order in
/// which Slurm tests the limits.
pub fn set_limit(limits: &mut Vec<TresLimit>, scope: Scope, tres: Tres, most: Option<u64>) {
    let known = limits
        .iter()
        .position(|limit| limit.scope == scope && limit.tres == tres);
    match (known, most) {
        (Some(at), Some(most)) => limits[at].most = most,
        (Some(at), None) => _ = limits.remove(at),
        (None, most) => limits.extend(most.map(|most| TresLimit { scope, tres, most })),
    }
    limits.sort_by_key(|limit| (limit.scope, limit.tres != Tres::Jobs));
}
