//! The limits of QOS and associations, and which of them hold for a job.

use rustc_hash::FxHashMap;

use super::Class;
use super::shape::{Shape, Totals};
use crate::core::workload::time::Millis;

/// Something that Slurm counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Tres {
    Jobs,
    Cpu,
    Memory,
    Node,
    /// Of this type, or of any if that is empty.
    Gpu(String),
    Billing,
    /// A licence or another generic resource, by Slurm's name such as `gres/shard`.
    Counted(String),
}

impl Tres {
    pub fn amount_in(&self, totals: Totals, gpu_type: &str, counted: &[(String, u64)]) -> u64 {
        match self {
            Self::Jobs => 1,
            Self::Cpu => totals.cpus,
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ceiling {
    pub scope: Scope,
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
    pub ceilings: Vec<Ceiling>,
}

#[derive(Debug, Clone, Default)]
pub struct Association {
    /// `None` for the root.
    pub parent: Option<usize>,
    pub priority: Option<u32>,
    pub ceilings: Vec<Ceiling>,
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

/// Where a cap comes from, and whose jobs it counts.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CapKey {
    pub is_of_qos: bool,
    /// The position of the QOS or the association, and that of the ceiling there.
    pub setter: usize,
    pub place: usize,
    pub member: String,
}

/// One limit on one set of jobs. Each has a count of its own.
#[derive(Debug, Clone)]
pub struct Cap {
    /// `None` for the throttle of an array, and for a licence.
    pub key: Option<CapKey>,
    pub ceiling: Ceiling,
    /// What `squeue` shows for a job that it holds back.
    pub reason: &'static str,
}

impl Cap {
    pub const OF_ARRAY: &str = "JobArrayTaskLimit";

    pub fn of_licence(name: &str, most: u64) -> Self {
        Self {
            key: None,
            ceiling: Ceiling {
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
        let Ceiling { scope, tres, most } = &self.ceiling;
        let is_scaled = || {
            *scope == Scope::Group
                && *tres != Tres::Jobs
                && self.key.as_ref().is_some_and(|key| !key.is_of_qos)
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
        match self.ceiling.scope {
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
            ceiling: Ceiling {
                scope: Scope::Group,
                tres: Tres::Jobs,
                most,
            },
            reason: Self::OF_ARRAY,
        }
    }

    pub fn new(ceiling: &Ceiling, key: CapKey) -> Self {
        let words = match (key.is_of_qos, ceiling.scope) {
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
        };
        let place = match ceiling.tres {
            Tres::Jobs => 0,
            Tres::Cpu => 1,
            Tres::Memory => 2,
            Tres::Node => 3,
            Tres::Gpu(_) | Tres::Counted(_) => 4,
            Tres::Billing => 5,
        };
        Self {
            key: Some(key),
            ceiling: ceiling.clone(),
            reason: words.split(' ').nth(place).unwrap_or(words),
        }
    }

    #[inline]
    pub fn amount(&self, shape: &Shape) -> u64 {
        match &self.ceiling.tres {
            Tres::Billing => shape.billing as u64,
            tres => tres.amount_in(shape.totals, &shape.gpu_type, &shape.counted),
        }
    }

    /// Jobs that share a node count it once.
    pub fn counts_distinct_nodes(&self) -> bool {
        self.ceiling.tres == Tres::Node && self.ceiling.scope != Scope::GroupMinutes
    }
}
