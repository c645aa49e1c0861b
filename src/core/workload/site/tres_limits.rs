//! The limits of QOS and associations, and which of them hold for a job.

use std::fmt;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Class;
use super::shape::{Shape, Totals};
use crate::core::error::quoted;
use crate::core::keyword::serde_as_text;
use crate::core::workload::time::Millis;

/// Something that Slurm counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Tres {
    Jobs,
    /// The tokens of a pool. On nodes, those are CPUs.
    Tokens,
    Cpu,
    Memory,
    Node,
    /// Of this type, or of any if that is empty.
    Gpu(String),
    Billing,
    /// A licence or another generic resource, by Slurm's name such as `gres/shard`.
    Counted(String),
}

impl FromStr for Tres {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = match name.trim().to_lowercase().as_str() {
            "jobs" => Some(Self::Jobs),
            "tokens" => Some(Self::Tokens),
            _ => Self::named(name),
        };
        known.ok_or_else(|| {
            format!(
                "expected jobs, tokens, or a resource such as cpu, node, mem or gres/gpu, found {}",
                quoted(name)
            )
        })
    }
}

impl fmt::Display for Tres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Jobs => "jobs",
            Self::Tokens => "tokens",
            Self::Cpu => "cpu",
            Self::Memory => "mem",
            Self::Node => "node",
            Self::Gpu(kind) if kind.is_empty() => "gres/gpu",
            Self::Gpu(kind) => return write!(f, "gres/gpu:{kind}"),
            Self::Billing => "billing",
            Self::Counted(name) => name,
        })
    }
}

serde_as_text!(Tres);

impl Tres {
    /// By its name in Slurm. `None` for a resource that the simulation does not count.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.trim().to_lowercase().as_str() {
            "cpu" => Self::Cpu,
            "mem" => Self::Memory,
            "node" => Self::Node,
            "billing" => Self::Billing,
            "gres/gpu" => Self::Gpu(String::new()),
            other if let Some(kind) = other.strip_prefix("gres/gpu:") => Self::Gpu(kind.into()),
            other if other.starts_with("gres/") || other.starts_with("license/") => {
                Self::Counted(other.into())
            }
            _ => return None,
        })
    }

    pub fn amount_in(&self, totals: Totals, gpu_type: &str, counted: &[(String, u64)]) -> u64 {
        match self {
            Self::Jobs => 1,
            Self::Cpu | Self::Tokens => totals.cpus,
            Self::Memory => totals.memory,
            Self::Node => totals.nodes,
            Self::Gpu(kind) if kind.is_empty() || kind == gpu_type => totals.gpus,
            Self::Counted(name) => counted
                .iter()
                .filter(|(own, _)| own == name)
                .map(|(_, count)| count)
                .sum(),
            Self::Gpu(_) | Self::Billing => 0,
        }
    }
}

/// Whose jobs a limit counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    Group,
    /// The whole group's, times the minutes that are left of their limits.
    GroupMinutes,
    User,
    Account,
    /// One user's waiting jobs that gain age.
    Accrual,
}

/// One limit as it is configured.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TresLimit {
    #[serde(rename = "per")]
    pub scope: Scope,
    #[serde(rename = "resource")]
    pub tres: Tres,
    pub most: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Qos {
    pub name: String,
    pub priority: u32,
    pub usage_factor: f64,
    pub is_usage_factor_safe: bool,
    pub limit_factor: Option<f64>,
    /// Set if its limits on resources are percentages.
    pub is_relative: bool,
    pub longest_limit: Option<Millis>,
    /// Set if its jobs may ask for more time than their partition allows.
    pub overrides_longest_limit: bool,
    pub overrides_partition: bool,
    pub may_reserve: bool,
    /// Positions among the site's QOS.
    pub preempts: Vec<usize>,
    /// Whether it has a mode of its own; and then whether that requeues or cancels, unless it is
    /// off.
    pub preempt_mode: Option<Option<bool>>,
    pub grace: Millis,
    pub tres_limits: Vec<TresLimit>,
}

#[derive(Debug, Clone, Default)]
pub struct Association {
    /// `None` for the root.
    pub parent: Option<usize>,
    pub priority: Option<u32>,
    pub tres_limits: Vec<TresLimit>,
}

#[derive(Debug, Clone, Default)]
pub struct Associations {
    pub all: Vec<Association>,
    /// By account and user in lower case, and partition. An account's own has neither of the last
    /// two.
    pub named: FxHashMap<[String; 3], usize>,
}

impl Associations {
    /// The job's association if that is listed, and those above it.
    pub fn lineage(
        &self,
        account: &str,
        user: &str,
        partition: &str,
    ) -> (Option<usize>, Vec<usize>) {
        let find = |account: &str, user: &str, partition: &str| {
            self.named
                .get(&[
                    account.to_lowercase(),
                    user.to_lowercase(),
                    partition.into(),
                ])
                .copied()
        };
        let own = find(account, user, partition)
            .or_else(|| find(account, user, ""))
            .filter(|_| !user.is_empty());
        let first = own
            .or_else(|| find(account, "", ""))
            .or_else(|| find("root", "", ""));
        (
            own,
            std::iter::successors(first, |&at| self.all[at].parent).collect(),
        )
    }
}

/// Who sets a limit. A QOS or an association is given by its position.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Setter {
    Cluster,
    Qos(usize),
    Association(usize),
}

impl Setter {
    pub fn is_association(self) -> bool {
        matches!(self, Self::Association(_))
    }
}

/// Where a cap comes from, and whose jobs it counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LimitCounterKey {
    pub setter: Setter,
    /// The position of the ceiling among those of its setter.
    pub place: usize,
    pub member: String,
}

/// One limit on one set of jobs. Each has a count of its own.
#[derive(Debug, Clone)]
pub struct LimitCounter {
    /// `None` for the throttle of an array, and for a licence.
    pub key: Option<LimitCounterKey>,
    pub tres_limit: TresLimit,
    /// What `squeue` shows for a job that it holds back.
    pub reason: &'static str,
}

impl LimitCounter {
    pub const OF_ARRAY: &str = "JobArrayTaskLimit";

    pub fn of_licence(name: &str, most: u64) -> Self {
        Self {
            key: None,
            tres_limit: TresLimit {
                scope: Scope::Group,
                tres: Tres::Counted(name.into()),
                most,
            },
            reason: "Licenses",
        }
    }

    /// The limit for a job of this class.
    #[inline]
    pub fn most_for(&self, class: &Class) -> u64 {
        let TresLimit { scope, tres, most } = &self.tres_limit;
        let is_scaled = || {
            *scope == Scope::Group
                && *tres != Tres::Jobs
                && self
                    .key
                    .as_ref()
                    .is_some_and(|key| key.setter.is_association())
        };
        if class.limit_factor != 1.0 && is_scaled() {
            (*most as f64 * class.limit_factor) as u64
        } else {
            *most
        }
    }

    /// What a running job counts towards it.
    #[inline]
    pub fn charge(&self, shape: &Shape, class: &Class) -> u64 {
        match self.tres_limit.scope {
            Scope::GroupMinutes => (self.amount(shape) as f64 * class.usage_factor).round() as u64,
            _ => self.amount(shape),
        }
    }

    /// What a waiting job must find room for.
    #[inline]
    pub fn claim(&self, shape: &Shape, class: &Class) -> u64 {
        if class.is_usage_factor_safe {
            self.charge(shape, class)
        } else {
            self.amount(shape)
        }
    }

    pub fn of_array(most: u64) -> Self {
        Self {
            key: None,
            tres_limit: TresLimit {
                scope: Scope::Group,
                tres: Tres::Jobs,
                most,
            },
            reason: Self::OF_ARRAY,
        }
    }

    /// Whether this is Slurm's word for a kind of limit that a cap can be.
    pub fn is_reason(word: &str) -> bool {
        let scopes = [
            Scope::Group,
            Scope::GroupMinutes,
            Scope::User,
            Scope::Account,
        ];
        let all = scopes
            .into_iter()
            .flat_map(|scope| [true, false].map(|is_of_qos| Self::reasons(is_of_qos, scope)));
        word != "-"
            && all
                .flat_map(|words| words.split(' '))
                .any(|known| known == word)
    }

    /// Slurm's words for limits on jobs, CPUs, memory, nodes, generic resources and billing.
    fn reasons(is_of_qos: bool, scope: Scope) -> &'static str {
        match (is_of_qos, scope) {
            (true, Scope::Group) => {
                "QOSGrpJobsLimit QOSGrpCpuLimit QOSGrpMemLimit QOSGrpNodeLimit QOSGrpGRES \
                 QOSGrpBilling"
            }
            (true, Scope::GroupMinutes) => {
                "- QOSGrpCPURunMinutesLimit QOSGrpMemoryRunMinutes QOSGrpNodeRunMinutes \
                 QOSGrpGRESRunMinutes QOSGrpBillingRunMinutes"
            }
            (true, Scope::User) => {
                "QOSMaxJobsPerUserLimit QOSMaxCpuPerUserLimit QOSMaxMemoryPerUser \
                 QOSMaxNodePerUserLimit QOSMaxGRESPerUser QOSMaxBillingPerUser"
            }
            (true, Scope::Account) => {
                "MaxJobsPerAccount MaxCpuPerAccount MaxMemoryPerAccount MaxNodePerAccount \
                 MaxGRESPerAccount MaxBillingPerAccount"
            }
            (false, Scope::Group) => {
                "AssocGrpJobsLimit AssocGrpCpuLimit AssocGrpMemLimit AssocGrpNodeLimit \
                 AssocGrpGRES AssocGrpBilling"
            }
            (false, Scope::GroupMinutes) => {
                "- AssocGrpCPURunMinutesLimit AssocGrpMemRunMinutes AssocGrpNodeRunMinutes \
                 AssocGrpGRESRunMinutes AssocGrpBillingRunMinutes"
            }
            (false, Scope::User | Scope::Account) | (_, Scope::Accrual) => "AssocMaxJobsLimit",
        }
    }

    pub fn new(tres_limit: &TresLimit, key: LimitCounterKey) -> Self {
        let words = Self::reasons(!key.setter.is_association(), tres_limit.scope);
        let place = match tres_limit.tres {
            Tres::Jobs => 0,
            Tres::Cpu | Tres::Tokens => 1,
            Tres::Memory => 2,
            Tres::Node => 3,
            Tres::Gpu(_) | Tres::Counted(_) => 4,
            Tres::Billing => 5,
        };
        let word = words.split(' ').nth(place).unwrap_or(words);
        let reason = match (key.setter, &tres_limit.tres, tres_limit.scope) {
            (Setter::Cluster, Tres::Tokens, Scope::User) => "MaxTokensPerUser",
            (Setter::Cluster, Tres::Tokens, Scope::Account) => "MaxTokensPerAccount",
            (Setter::Cluster, Tres::Tokens, Scope::Group) => "GrpTokensLimit",
            (Setter::Cluster, ..) => word.trim_start_matches("QOS"),
            _ => word,
        };
        Self {
            key: Some(key),
            tres_limit: tres_limit.clone(),
            reason,
        }
    }

    #[inline]
    pub fn amount(&self, shape: &Shape) -> u64 {
        match &self.tres_limit.tres {
            Tres::Billing => shape.billing as u64,
            tres => tres.amount_in(shape.totals, &shape.gpu_type, &shape.counted),
        }
    }

    /// Jobs that share a node count it once.
    pub fn counts_distinct_nodes(&self) -> bool {
        self.tres_limit.tres == Tres::Node && self.tres_limit.scope != Scope::GroupMinutes
    }
}
