//! A `Site` is a Slurm cluster together with what each job of a trace needs from it.
//! `core::compile` builds it, and the scheduler in `core::policy::controller` reads it.
//!
//! - `config` holds the nodes, partitions and settings, and `calendar` the outages and
//!   reservations.
//! - `shape` and `devices` describe the resources that a job needs.
//! - `tres_limits` holds the limits of QOS and associations, and `links` the job dependencies.
//! - `kinds` groups identical nodes, for explaining why jobs wait.

mod calendar;
mod config;
pub mod devices;
mod kinds;
mod links;
mod shape;
mod tres_limits;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use self::calendar::{Calendar, Outage, Reservation, Turn};
pub use self::config::{
    Eviction, Node, Partition, Passes, Preemption, PriorityTerms, SiteConfig, Weights,
};
pub use self::devices::Gres;
pub use self::kinds::{Need, NodeKinds};
pub use self::links::{Gate, Link, Links};
pub use self::shape::{Amounts, Part, Shape, Share, Totals};
pub use self::tres_limits::{
    Association, Associations, LimitCounter, LimitCounterKey, Qos, Scope, Setter, Tres, TresLimit,
};
use super::Request;
use super::time::{DAY, Millis};

/// A set of a site's nodes, given by their positions.
pub type NodeSet = fixedbitset::FixedBitSet;

/// A compiled site. Jobs refer to its shapes, classes and limit counters by position.
#[derive(Debug, Clone)]
pub struct Site {
    pub config: Arc<SiteConfig>,
    pub calendar: Arc<Calendar>,
    /// The total resources of all nodes.
    pub size: Totals,
    pub shapes: Vec<Shape>,
    pub classes: Vec<Class>,
    pub counters: Vec<LimitCounter>,
    /// This is indexed by [`Request::row`].
    pub jobs: Vec<SiteJob>,
    /// The priority points that a job has on a live cluster in addition to those of the formula,
    /// keyed by [`Request::row`].
    pub priority_offsets: FxHashMap<u32, f64>,
    /// The fraction of the dump's jobs that were left out because no nodes could hold them.
    pub left_out: f64,
    pub dump_end: DumpEnd,
    /// This is indexed by [`SiteJob::other_seats`].
    pub other_seats: Vec<Vec<Seat>>,
    pub links: Arc<Links>,
    pub earlier_usage: Arc<EarlierUsage>,
    /// How long a limit could keep each job waiting even on a cluster of unlimited size. This is
    /// indexed by [`Request::row`], and is empty if no job would wait.
    pub limit_waits: Arc<[Millis]>,
}

/// The fair-share usage of the jobs that ended before the record begins.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EarlierUsage {
    /// The usage has been decayed up to this time on the trace's clock.
    pub at: Millis,
    /// The usage in billing-seconds, keyed by account, user and partition.
    pub of_users: Vec<([String; 3], f64)>,
}

/// One way in which a job can run, as a shape and a class. A job has a seat for each partition that
/// it may run in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Seat {
    pub shape: u32,
    pub class: u32,
}

/// What is still unfinished at the end of a dump.
#[derive(Debug, Clone, Default)]
pub struct DumpEnd {
    /// The latest time that appears in the dump, on the dump's clock.
    pub time: Millis,
    /// How many tasks may run at once, by [`SiteJob::array`].
    pub throttles: FxHashMap<u32, u64>,
    /// If the dump is read as of a given moment, the pending jobs that are not in the queue.
    pub excluded: Vec<ExcludedJob>,
}

/// A pending job that is kept out of the simulated queue.
#[derive(Debug, Clone)]
pub struct ExcludedJob {
    pub id: String,
    pub user: String,
    pub partition: String,
    /// Slurm's reason code, such as `PartitionDown`.
    pub reason: String,
}

/// What Slurm knows about a job at its submission, in addition to its [`Request`].
#[derive(Debug, Clone, Copy, Default)]
pub struct SiteJob {
    pub shape: u32,
    pub class: u32,
    /// The index in `Site::other_seats` of the job's further seats. 0 means that it has none.
    pub other_seats: u32,
    /// A number that the tasks of one array share. It is 0 for any other job.
    pub array: u32,
    /// The job's id and its array index, which Slurm uses to break ties.
    pub number: (u32, u32),
    /// The time from the job's submission until it became eligible.
    pub held_for: Millis,
}

/// What the jobs of one user, account, QOS and partition have in common.
#[derive(Debug, Clone)]
pub struct Class {
    /// The limit counters that these jobs count towards, each with whether it is enforced on them.
    pub counters: Vec<(u32, bool)>,
    /// The limit counter that restricts how many waiting jobs accrue age.
    pub accrual: Option<u32>,
    /// The position of the class's QOS in `SiteConfig::qos`.
    pub qos: Option<usize>,
    pub partition: usize,
    pub usage_factor: f64,
    /// Whether `usage_factor` also applies to a waiting job when it is checked against a limit on
    /// run minutes.
    pub is_usage_factor_safe: bool,
    /// The factor by which the resource limits of the class's associations are multiplied.
    pub limit_factor: f64,
    /// The priority points that the class's association contributes.
    pub points: f64,
    pub may_reserve: bool,
    /// The number of QOS levels that can preempt these jobs.
    pub preemption_depth: u16,
    pub may_preempt: bool,
    /// This is set if these jobs can be preempted.
    pub eviction: Option<Eviction>,
}

impl Site {
    #[inline]
    pub fn job(&self, request: &Request) -> SiteJob {
        self.jobs[request.row as usize]
    }

    #[inline]
    pub fn shape(&self, request: &Request) -> &Shape {
        &self.shapes[self.job(request).shape as usize]
    }

    #[inline]
    pub fn class(&self, request: &Request) -> &Class {
        &self.classes[self.job(request).class as usize]
    }

    /// Lists the job's seats. The first is the one that [`Self::shape`] and [`Self::class`] return.
    pub fn seats(&self, request: &Request) -> impl Iterator<Item = Seat> {
        let SiteJob {
            shape,
            class,
            other_seats,
            ..
        } = self.job(request);
        std::iter::once(Seat { shape, class })
            .chain(self.other_seats[other_seats as usize].iter().copied())
    }

    pub fn longest_limit(&self, seat: Seat) -> Option<Millis> {
        let class = &self.classes[seat.class as usize];
        self.config.longest_limit(class.partition, class.qos)
    }

    pub fn of_seat(&self, seat: Seat) -> (&Shape, &Class) {
        (
            &self.shapes[seat.shape as usize],
            &self.classes[seat.class as usize],
        )
    }

    /// Returns the fair-share usage that the job is charged for each second that it runs.
    pub fn charge(&self, request: &Request) -> f64 {
        self.shape(request).billing * self.class(request).usage_factor
    }

    /// Returns the limit to plan with. Slurm plans a job that has no limit as lasting a year.
    #[inline]
    pub fn planned_limit(request: &Request) -> Millis {
        request.limit.min(365 * DAY)
    }

    #[inline]
    pub fn can_preempt(&self, claimant: &Class, victim: &Class) -> bool {
        let SiteConfig {
            partitions,
            qos,
            preemption,
            ..
        } = &*self.config;
        victim.eviction.is_some()
            && match preemption {
                Preemption::Off => false,
                Preemption::ByPartition => {
                    partitions[victim.partition].tier < partitions[claimant.partition].tier
                }
                Preemption::ByQos => {
                    // Comparing depths rules out QOS that preempt each other endlessly. Slurm
                    // refuses such a setup.
                    claimant.preemption_depth < victim.preemption_depth
                        && claimant
                            .qos
                            .zip(victim.qos)
                            .is_some_and(|(claimant_qos, victim_qos)| {
                                qos[claimant_qos].preempts.contains(&victim_qos)
                            })
                }
            }
    }

    /// Among the preemptable jobs, those with the lowest rank are preempted first.
    pub fn victim_rank(&self, class: &Class) -> u32 {
        match self.config.preemption {
            Preemption::ByQos => class.qos.map_or(0, |qos| self.config.qos[qos].priority),
            _ => self.config.partitions[class.partition].tier.into(),
        }
    }
}
