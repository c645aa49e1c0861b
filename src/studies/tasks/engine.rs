//! The event loop of the task level. A policy only says which task a free slot gets.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use serde::Serialize;

use super::capacity::Capacity;
use super::pending::Pending;
use super::{TaskSet, simple};
use crate::core::error::Result;
use crate::core::keyword::{Keyword, keywords};
use crate::core::policy::queue_tree::QueueTree;
use crate::core::stats::{mean, ratio};

keywords! {
    pub enum TaskPolicy {
        /// One job at a time has the whole cluster, by priority and then input order
        Priority = "priority",
        /// The slots are divided equally between the jobs, and stay so
        Shared = "shared",
        /// A free slot takes a task of the oldest job, preferring one whose data is there
        Fifo = "fifo",
        /// Each job holds private nodes until it ends, wherever its data is
        OnDemand = "on-demand",
        /// A queue, then a job, then a task that is local if it can be
        Capacity = "capacity",
    }
}

#[derive(Debug, Clone)]
pub struct TaskCluster {
    pub slots: u32,
    pub slots_per_node: u32,
    pub overhead: f64,
    /// The share by which a task's work grows when its data is on another node.
    pub remote_penalty: f64,
    /// How many offers a job may turn down while it waits for a local slot.
    pub locality_wait: u32,
    /// The nodes that `on-demand` gives a job, at most.
    pub nodes_per_job: u32,
    pub queues: Option<QueueTree>,
}

impl TaskCluster {
    pub fn nodes(&self) -> u32 {
        self.slots.div_ceil(self.slots_per_node)
    }

    pub fn node_of(&self, slot: u32) -> u32 {
        slot / self.slots_per_node
    }
}

/// What a policy sees, and how it starts tasks.
pub struct Floor<'f> {
    pub set: &'f TaskSet,
    pub cluster: &'f TaskCluster,
    pub pending: Pending<'f>,
    pub free: BTreeSet<u32>,
    /// Each job's tasks that have not finished.
    pub unfinished: Vec<usize>,
    now: f64,
    /// Ends as bits, which sort as numbers that are not negative do, with the task.
    ends: BinaryHeap<Reverse<(u64, u32)>>,
    placements: Vec<Placement>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Placement {
    pub slot: u32,
    pub start: f64,
    pub end: f64,
    pub is_remote: bool,
}

impl Floor<'_> {
    pub fn start(&mut self, task: u32, slot: u32) {
        let data = self.set.data_nodes(task);
        let is_remote = !data.is_empty() && !data.contains(&self.cluster.node_of(slot));
        let work = self.set.tasks[task as usize].work
            * if is_remote {
                1.0 + self.cluster.remote_penalty
            } else {
                1.0
            };
        let end = self.now + self.cluster.overhead + work;
        self.free.remove(&slot);
        self.ends.push(Reverse((end.to_bits(), task)));
        self.placements[task as usize] = Placement {
            slot,
            start: self.now,
            end,
            is_remote,
        };
    }

    /// Fills a job's free slots among `slots` with the tasks that `pick` gives for each slot's
    /// node.
    pub fn fill(
        &mut self,
        job: usize,
        slots: std::ops::Range<u32>,
        pick: fn(&mut Pending, usize, u32) -> Option<u32>,
    ) {
        while let Some(&slot) = self.free.range(slots.clone()).next()
            && let Some(task) = pick(&mut self.pending, job, self.cluster.node_of(slot))
        {
            self.start(task, slot);
        }
    }
}

pub trait Dispatcher {
    fn submitted(&mut self, job: usize, floor: &Floor);
    fn task_ended(&mut self, _job: usize, _floor: &Floor) {}
    /// Starts tasks, after all that happened at one moment has been told.
    fn dispatch(&mut self, floor: &mut Floor);
}

#[derive(Debug, Clone, Serialize)]
pub struct TaskRun {
    pub policy: TaskPolicy,
    pub makespan: f64,
    pub fixed_cost: f64,
    /// Busy slot-time, overhead included, over all slot-time.
    pub utilization: Option<f64>,
    /// Of the tasks that have data, the share that ran beside it.
    pub local_share: Option<f64>,
    pub mean_turnaround: Option<f64>,
    #[serde(skip)]
    pub finishes: Vec<f64>,
    #[serde(skip)]
    pub placements: Vec<Placement>,
}

impl TaskPolicy {
    pub fn name(self) -> String {
        self.word().into()
    }

    pub fn run(self, set: &TaskSet, cluster: &TaskCluster) -> Result<TaskRun> {
        let mut dispatcher: Box<dyn Dispatcher> = match self {
            Self::Priority => Box::new(simple::Priority::default()),
            Self::Shared => Box::new(simple::Shared::new(set, cluster)?),
            Self::Fifo => Box::new(simple::Fifo::default()),
            Self::OnDemand => Box::new(simple::OnDemand::new(cluster)),
            Self::Capacity => Box::new(Capacity::new(set, cluster)?),
        };
        let mut floor = Floor {
            set,
            cluster,
            pending: Pending::new(set),
            free: (0..cluster.slots).collect(),
            unfinished: set.jobs.iter().map(|job| job.tasks.len()).collect(),
            now: 0.0,
            ends: BinaryHeap::new(),
            placements: vec![Placement::default(); set.tasks.len()],
        };
        let (mut arrivals, mut finishes) = (
            set.by_age().into_iter().peekable(),
            vec![0.0; set.jobs.len()],
        );
        while let Some(now) = [
            arrivals.peek().map(|&job| set.jobs[job].submit),
            floor.ends.peek().map(|end| f64::from_bits(end.0.0)),
        ]
        .into_iter()
        .flatten()
        .reduce(f64::min)
        {
            floor.now = now;
            while let Some(&Reverse((_, task))) =
                floor.ends.peek().filter(|end| end.0.0 == now.to_bits())
            {
                floor.ends.pop();
                let job = set.tasks[task as usize].job as usize;
                floor.free.insert(floor.placements[task as usize].slot);
                floor.unfinished[job] -= 1;
                finishes[job] = now;
                dispatcher.task_ended(job, &floor);
            }
            while let Some(job) = arrivals.next_if(|&job| set.jobs[job].submit == now) {
                dispatcher.submitted(job, &floor);
            }
            dispatcher.dispatch(&mut floor);
        }
        let (placements, makespan) = (
            floor.placements,
            finishes.iter().copied().fold(0.0, f64::max),
        );
        let with_data = placements
            .iter()
            .zip(0..)
            .filter(|&(_, task)| !set.data_nodes(task).is_empty());
        Ok(TaskRun {
            policy: self,
            makespan,
            fixed_cost: set.tasks.len() as f64 * cluster.overhead,
            utilization: ratio(
                placements
                    .iter()
                    .map(|placed| placed.end - placed.start)
                    .sum(),
                f64::from(cluster.slots) * makespan,
            ),
            local_share: mean(with_data.map(|(placed, _)| f64::from(!placed.is_remote))),
            mean_turnaround: mean(
                finishes
                    .iter()
                    .zip(&set.jobs)
                    .map(|(finish, job)| finish - job.submit),
            ),
            finishes,
            placements,
        })
    }
}
