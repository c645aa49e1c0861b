//! A Slurm cluster of nodes, and what each job of a trace asks of it.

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

/// Some of a site's nodes, by their positions.
pub type NodeSet = fixedbitset::FixedBitSet;

#[derive(Debug, Clone)]
pub struct Site {
    pub config: Arc<SiteConfig>,
    pub calendar: Arc<Calendar>,
    /// All the nodes together.
    pub size: Totals,
    pub shapes: Vec<Shape>,
    pub classes: Vec<Class>,
    pub counters: Vec<LimitCounter>,
    /// By [`Request::row`].
    pub jobs: Vec<SiteJob>,
    /// By [`Request::row`]: points that a job's priority has on a live cluster, beyond those of
    /// the formula.
    pub lifts: FxHashMap<u32, f64>,
    /// The share of the dump's jobs that no nodes could hold.
    pub left_out: f64,
    pub loose_ends: LooseEnds,
    /// By [`SiteJob::other_seats`].
    pub other_seats: Vec<Vec<Seat>>,
    pub links: Arc<Links>,
    pub earlier_usage: Arc<EarlierUsage>,
}

/// The fair-share usage of the jobs that were over before the record begins.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EarlierUsage {
    /// The time on the trace's clock to which it has decayed.
    pub at: Millis,
    /// By account, user and partition, in billing-seconds.
    pub of_users: Vec<([String; 3], f64)>,
}

/// One way for a job to run. It has one for each of its partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Seat {
    pub shape: u32,
    pub class: u32,
}

/// What a dump leaves open at its end.
#[derive(Debug, Clone, Default)]
pub struct LooseEnds {
    /// The latest time that it knows of, on its own clock.
    pub time: Millis,
    /// How many tasks may run at once, by [`SiteJob::array`].
    pub throttles: FxHashMap<u32, u64>,
    /// For a dump that is read as of some moment: the pending jobs that take no place in the queue.
    pub sidelined: Vec<Sidelined>,
}

#[derive(Debug, Clone)]
pub struct Sidelined {
    pub id: String,
    pub user: String,
    pub partition: String,
    /// Slurm's word for why.
    pub reason: String,
}

/// What Slurm knows of a job at its submission, beside its [`Request`].
#[derive(Debug, Clone, Copy, Default)]
pub struct SiteJob {
    pub shape: u32,
    pub class: u32,
    /// The position of its seats beside that of `shape` and `class`. At 0 there are none.
    pub other_seats: u32,
    /// The same for the tasks of one array, and 0 for any other job.
    pub array: u32,
    /// Its id and its index in an array, by which Slurm breaks ties.
    pub number: (u32, u32),
    /// How long before it became eligible it was submitted.
    pub held_for: Millis,
}

/// What the jobs of one user, account, QOS and partition have in common.
#[derive(Debug, Clone)]
pub struct Class {
    /// The caps that its jobs count towards, each with whether it also holds them back.
    pub counters: Vec<(u32, bool)>,
    /// The cap on how many of its waiting jobs gain age.
    pub accrual: Option<u32>,
    /// Its position among the site's QOS.
    pub qos: Option<usize>,
    pub partition: usize,
    pub usage_factor: f64,
    /// Whether that factor also applies to a new job's own minutes under a cap.
    pub is_usage_factor_safe: bool,
    /// What its associations' limits on resources are multiplied by.
    pub limit_factor: f64,
    /// What its association adds to a priority.
    pub points: f64,
    pub may_reserve: bool,
    /// How many levels of QOS can preempt it.
    pub preemption_depth: u16,
    pub may_preempt: bool,
    /// Set if its jobs can be preempted.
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

    /// The first is the one that [`Self::shape`] and [`Self::class`] give.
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

    /// What fair share is charged for each second that the job runs.
    pub fn charge(&self, request: &Request) -> f64 {
        self.shape(request).billing * self.class(request).usage_factor
    }

    /// Slurm plans a job that has no limit as a year.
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
                    // Slurm refuses QOS that preempt each other, which would never end.
                    claimant.preemption_depth < victim.preemption_depth
                        && claimant
                            .qos
                            .zip(victim.qos)
                            .is_some_and(|(own, other)| qos[own].preempts.contains(&other))
                }
            }
    }

    /// Of the jobs that can be preempted, those with the lowest of this go first.
    pub fn victim_rank(&self, class: &Class) -> u32 {
        match self.config.preemption {
            Preemption::ByQos => class.qos.map_or(0, |qos| self.config.qos[qos].priority),
            _ => self.config.partitions[class.partition].tier.into(),
        }
    }
}
