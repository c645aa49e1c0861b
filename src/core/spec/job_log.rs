//! A `JobLog` holds what each job of a site requested, and how far the job got. The readers fill it
//! alongside the trace, and `core/compile` matches it to the cluster.

use rustc_hash::FxHashMap;

use crate::core::workload::site::DumpEnd;
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, Names, Request};

/// The parts of a site's record that do not fit in a `Trace`. Times are on the dump's clock.
#[derive(Debug, Clone, Default)]
pub struct JobLog {
    /// This has one entry for each row of the trace.
    pub jobs: Vec<LoggedJob>,
    /// The distinct resource requests. Most jobs repeat an earlier request, so each is stored once.
    pub asked: Vec<LoggedRequest>,
    pub hosts: Names,
    /// Lists of numbers from `hosts`. The first list is empty.
    pub host_lists: Vec<Box<[u32]>>,
    /// The rows of each heterogeneous job, keyed by its first row.
    pub components: FxHashMap<usize, Vec<usize>>,
    /// The dependencies that submit lines state, keyed by row.
    pub dependencies: FxHashMap<usize, Dependency>,
    pub dump_end: DumpEnd,
    /// The distinct values of the Reason column.
    pub reasons: Names,
}

/// Numbers the distinct requests on a cluster of pools, where a job only requests a partition and a
/// number of tokens.
#[derive(Default)]
pub struct PoolRequests(FxHashMap<[u32; 3], u32>);

impl PoolRequests {
    /// Returns the position of the job's request in `log.asked`, adding the request if it is new.
    pub fn position(&mut self, job: &Request, catalog: &Catalog, log: &mut JobLog) -> u32 {
        let key = [job.partition, job.qos, job.tokens];
        *self.0.entry(key).or_insert_with(|| {
            let partitions = vec![catalog.partition_or_queue(job).to_owned()];
            log.asked.push(LoggedRequest {
                partitions,
                cpus: job.tokens.into(),
                ..LoggedRequest::default()
            });
            log.asked.len() as u32 - 1
        })
    }
}

/// How far a job got. The variants are in the order in which a job goes through them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Pending,
    Running,
    /// The job was cancelled at this time, while it was waiting.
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
    /// This and `hosts` are positions in [`JobLog::asked`] and [`JobLog::host_lists`].
    pub asked: u32,
    pub hosts: u32,
    /// A number that the tasks of one array share. It is 0 for any other job.
    pub array: u32,
    /// The time from the job's submission until it became eligible.
    pub held_for: Millis,
    /// Whether the record gives a begin time or a hold as the cause of `held_for`.
    pub was_held_on_purpose: bool,
    pub stage: Stage,
    pub is_preempted: bool,
    pub was_requeued: bool,
    /// This is false for a row that repeats another row, or is part of another job.
    pub is_job: bool,
}

impl LoggedJob {
    /// A placeholder for a row that is not a job.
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
    /// The job requested all the memory of its nodes, which Slurm writes as `--mem=0`.
    AllOfEachNode,
    Megabytes(u64),
}

/// What a job, or one component of it, requested and was allocated. Amounts are totals over all its
/// nodes, and 0 means unknown.
#[derive(Debug, Clone, Default)]
pub struct LoggedRequest {
    /// If the job started, it ran in the first of these. An empty name means the default partition.
    pub partitions: Vec<String>,
    pub nodes: u64,
    pub asked_nodes: u64,
    pub cpus: u64,
    pub asked_cpus: u64,
    pub memory: Memory,
    pub gpus: u64,
    /// The requested GPU types, with the count of each.
    pub typed_gpus: Vec<(String, u64)>,
    /// The GPU type that accounting shows for the job, if there is exactly one.
    pub held_gpu_type: String,
    /// Other resources, by Slurm's names such as `gres/shard` and `license/solver`.
    pub counted: Vec<(String, u64)>,
    pub constraint: String,
    /// This and `excluded_hosts` are positions in [`JobLog::host_lists`].
    pub required_hosts: u32,
    pub excluded_hosts: u32,
    pub reservation: String,
}

impl LoggedRequest {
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
    /// Whether it is enough for one of the parents to end.
    pub needs_any: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parent {
    /// A job, or all the tasks of an array.
    Job(u32),
    Task(u32, u32),
    /// The task of that array that has the same index as the dependent task.
    SameTask(u32),
    /// The user's last earlier job with the same name.
    Namesake,
}
