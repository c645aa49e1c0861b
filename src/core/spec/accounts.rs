//! What Slurm's database says of QOS, accounts and users.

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
    /// Set if its limits on resources are percentages.
    pub relative: bool,
    /// Set if its jobs may ask for more time than their partition allows.
    pub override_max_time: bool,
    /// Set if its limits go before those of a partition's QOS.
    pub override_partition: bool,
    pub no_reserve: bool,
    /// The names of the QOS whose jobs it may preempt.
    pub preempts: Vec<String>,
    /// If it is not set, the cluster's holds.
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

/// An account, or a user in an account. A user can have one more for each partition.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AssociationSpec {
    pub account: String,
    pub user: String,
    pub partition: String,
    /// The account above an account. It is the root if this is empty.
    pub parent: String,
    pub shares: Share,
    pub priority: Option<u32>,
    pub limits: Vec<TresLimit>,
    /// A user's decayed usage at the end of the log, in billing-seconds.
    pub usage: f64,
}

impl AssociationSpec {
    /// What tells it from the others. Slurm ignores the case of accounts and users.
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
    /// It stands wherever its account does.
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
    pub fn own(self) -> Option<f64> {
        match self {
            Self::Parent => None,
            Self::Own(shares) => Some(shares),
        }
    }
}

/// Sets one limit among others, or clears it. Slurm tests them in the order in which they are kept.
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
