//! Slurm limits the trackable resources (TRES) that the jobs of a QOS or an association may use. A
//! `TresLimit` is one such limit as it is configured. A `LimitCounter` applies it to one set of
//! jobs, such as those of one user, and the scheduler keeps a count for each.

use std::fmt;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Class;
use super::shape::{Shape, Totals};
use crate::core::error::quoted;
use crate::core::keyword::serde_as_text;
use crate::core::workload::time::Millis;

/// A resource that Slurm can count and limit.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Tres {
    Jobs,
    /// The tokens of a pool. On a cluster of nodes, tokens are CPUs.
    Tokens,
    Cpu,
    Memory,
    Node,
    /// GPUs of this type, or of any type if the string is empty.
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
    /// Parses Slurm's name for a resource. Returns `None` if the simulator does not count it.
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
                .filter(|(resource, _)| resource == name)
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
    /// Counts the whole group's resources, multiplied by the minutes left of each job's time limit.
    GroupMinutes,
    User,
    Account,
    /// Counts one user's waiting jobs that accrue age.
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
    /// Whether the resource limits are percentages.
    pub is_relative: bool,
    pub longest_limit: Option<Millis>,
    /// Whether jobs of this QOS may request more time than their partition allows.
    pub overrides_longest_limit: bool,
    pub overrides_partition: bool,
    pub may_reserve: bool,
    /// The positions in `SiteConfig::qos` of the QOS whose jobs this one may preempt.
    pub preempts: Vec<usize>,
    /// `None` means that the cluster's mode applies, and `Some(None)` that preemption is off.
    /// `Some(Some(true))` requeues a preempted job, and `Some(Some(false))` cancels it.
    pub preempt_mode: Option<Option<bool>>,
    pub grace: Millis,
    pub tres_limits: Vec<TresLimit>,
}

#[derive(Debug, Clone, Default)]
pub struct Association {
    /// The position of the parent association, or `None` for the root.
    pub parent: Option<usize>,
    pub priority: Option<u32>,
    pub tres_limits: Vec<TresLimit>,
}

#[derive(Debug, Clone, Default)]
pub struct Associations {
    pub all: Vec<Association>,
    /// Positions in `all`, keyed by lower-case account, lower-case user and partition. The
    /// association of an account itself has an empty user and partition.
    pub named: FxHashMap<[String; 3], usize>,
}

impl Associations {
    /// The position of the association above all accounts, if it is listed.
    pub fn root(&self) -> Option<usize> {
        self.named.get(&["root", "", ""].map(String::from)).copied()
    }

    /// Returns the user's association, if it is listed, and the chain of associations that apply to
    /// the job, from the most specific one up to the root.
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
        let of_user = find(account, user, partition)
            .or_else(|| find(account, user, ""))
            .filter(|_| !user.is_empty());
        let first = of_user
            .or_else(|| find(account, "", ""))
            .or_else(|| self.root());
        (
            of_user,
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

/// Identifies a limit counter by the limit that it enforces and the jobs that it counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LimitCounterKey {
    pub setter: Setter,
    /// The position of the TRES limit among those of its setter.
    pub place: usize,
    /// The user or account whose jobs are counted. It is empty for a group limit.
    pub member: String,
}

/// One limit applied to one set of jobs. The scheduler keeps a separate count for each.
#[derive(Debug, Clone)]
pub struct LimitCounter {
    /// This is `None` for an array throttle and for a licence.
    pub key: Option<LimitCounterKey>,
    pub tres_limit: TresLimit,
    /// The reason that `squeue` shows for a job that this limit holds back.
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

    /// Returns the limit for a job of this class, after applying the class's limit factor.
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

    /// Returns the amount that a running job adds to the count.
    #[inline]
    pub fn charge(&self, shape: &Shape, class: &Class) -> u64 {
        match self.tres_limit.scope {
            Scope::GroupMinutes => (self.amount(shape) as f64 * class.usage_factor).round() as u64,
            _ => self.amount(shape),
        }
    }

    /// Returns the amount that must fit under the limit before a waiting job can start.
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

    /// Whether `word` is Slurm's reason code for a kind of limit that a limit counter can enforce.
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

    /// Returns Slurm's reason codes for limits on jobs, CPUs, memory, nodes, generic resources and
    /// billing, in that order. A `-` means that there is no such code.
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

    /// Whether a node counts only once when several jobs share it.
    pub fn counts_distinct_nodes(&self) -> bool {
        self.tres_limit.tres == Tres::Node && self.tres_limit.scope != Scope::GroupMinutes
    }
}
