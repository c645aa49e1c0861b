//! What each job of a site asked for, and how far it got.

use rustc_hash::FxHashMap;

use crate::core::workload::site::LooseEnds;
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, Names, Request};

/// The part of a site's record that a trace has no place for. Times are on the clock of the dump.
#[derive(Debug, Clone, Default)]
pub struct JobLog {
    /// One for each row of the trace.
    pub jobs: Vec<LoggedJob>,
    /// Few jobs ask for anything new, so each request is kept once.
    pub asked: Vec<Asked>,
    pub hosts: Names,
    /// Each list has numbers from `hosts`. The first is empty.
    pub host_lists: Vec<Box<[u32]>>,
    /// The rows of each heterogeneous job, by its first.
    pub components: FxHashMap<usize, Vec<usize>>,
    /// By row, for the jobs whose submit line states one.
    pub dependencies: FxHashMap<usize, Dependency>,
    pub loose_ends: LooseEnds,
    /// The words that the column Reason holds.
    pub reasons: Names,
}

/// Numbers what jobs ask of a cluster of pools, which is only a partition and tokens.
#[derive(Default)]
pub struct PoolRequests(FxHashMap<[u32; 3], u32>);

impl PoolRequests {
    /// The position of the job's request in the log, to which it is added if it is new.
    pub fn position(&mut self, job: &Request, catalog: &Catalog, log: &mut JobLog) -> u32 {
        *self
            .0
            .entry([job.partition, job.qos, job.tokens])
            .or_insert_with(|| {
                let partitions = vec![catalog.partition_or_queue(job).to_owned()];
                log.asked.push(Asked {
                    partitions,
                    cpus: job.tokens.into(),
                    ..Asked::default()
                });
                log.asked.len() as u32 - 1
            })
    }
}

/// In the order in which a job goes through them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Pending,
    Running,
    /// At this time, while it waited.
    Cancelled(Millis),
    Ended,
}

impl Stage {
    pub fn has_started(self) -> bool {
        matches!(self, Self::Running | Self::Ended)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct LoggedJob {
    /// Positions in [`JobLog::asked`] and [`JobLog::host_lists`].
    pub asked: u32,
    pub hosts: u32,
    /// The same for the tasks of one array, and 0 for any other job.
    pub array: u32,
    /// How long before it became eligible it was submitted.
    pub held_for: Millis,
    /// Whether the record names a begin time or a hold as the cause of that.
    pub was_held_on_purpose: bool,
    pub stage: Stage,
    pub is_preempted: bool,
    pub was_requeued: bool,
    /// Unset for a row that repeats another, or is a part of another job.
    pub is_job: bool,
}

impl LoggedJob {
    /// A row that is no job, and of which nothing else is known.
    pub const NONE: Self = Self {
        asked: 0,
        hosts: 0,
        array: 0,
        held_for: 0,
        was_held_on_purpose: false,
        stage: Stage::Ended,
        is_preempted: false,
        was_requeued: false,
        is_job: false,
    };
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Memory {
    #[default]
    Unstated,
    /// `--mem=0`.
    AllOfEachNode,
    Megabytes(u64),
}

/// What a job, or one component of it, asked for and was given. Amounts are over all its nodes, and
/// 0 is unknown.
#[derive(Debug, Clone, Default)]
pub struct Asked {
    /// If the job started, the first is the one that it ran in. An empty name is the default.
    pub partitions: Vec<String>,
    pub nodes: u64,
    pub asked_nodes: u64,
    pub cpus: u64,
    pub asked_cpus: u64,
    pub memory: Memory,
    pub gpus: u64,
    /// The types of GPU that it asked for.
    pub typed_gpus: Vec<(String, u64)>,
    /// The type that it is accounted for, if there is just one.
    pub held_gpu_type: String,
    /// Other resources, by Slurm's names such as `gres/shard` and `license/solver`.
    pub counted: Vec<(String, u64)>,
    pub constraint: String,
    /// Positions in [`JobLog::host_lists`].
    pub required_hosts: u32,
    pub excluded_hosts: u32,
    pub reservation: String,
}

impl Asked {
    pub fn licences(&self) -> impl Iterator<Item = &(String, u64)> {
        self.counted
            .iter()
            .filter(|(name, _)| name.starts_with("license/"))
    }
}

/// The jobs that must end before a job is eligible.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dependency {
    pub parents: Vec<Parent>,
    /// Set if one of them is enough.
    pub needs_any: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parent {
    /// A job, or all the tasks of an array.
    Job(u32),
    Task(u32, u32),
    /// The task of that array with the dependent task's own index.
    SameTask(u32),
    /// The user's last earlier job with the same name.
    Namesake,
}
