//! The event loop of the task simulation. It tracks time, slots and running tasks, so that a policy
//! only has to choose the task for each free slot.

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
        /// Each job gets a fixed, equal share of the slots
        Shared = "shared",
        /// A free slot takes a task of the oldest job, preferring one with local data
        Fifo = "fifo",
        /// Each job holds private nodes until it ends, wherever its data is
        OnDemand = "on-demand",
        /// A free slot goes to a queue, then to a job, then to a task with local data if possible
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
    /// The most nodes that `on-demand` gives a job.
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

/// The state of the simulation, which a policy reads and uses to start tasks.
pub struct Simulation<'f> {
    pub set: &'f TaskSet,
    pub cluster: &'f TaskCluster,
    pub pending: Pending<'f>,
    pub free: BTreeSet<u32>,
    /// The number of unfinished tasks of each job.
    pub unfinished: Vec<usize>,
    now: f64,
    /// The end time and the number of each running task. Times are stored as bits, which sort in
    /// the same order as non-negative floats.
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

impl Simulation<'_> {
    pub fn start(&mut self, task: u32, slot: u32) {
        let data = self.set.data_nodes(task);
        let is_remote = !data.is_empty() && !data.contains(&self.cluster.node_of(slot));
        let slowdown = if is_remote {
            1.0 + self.cluster.remote_penalty
        } else {
            1.0
        };
        let work = self.set.tasks[task as usize].work * slowdown;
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

    /// Starts tasks of `job` in the free slots among `slots`. `pick` chooses the task for each
    /// slot's node.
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

/// A task policy, as the event loop sees it.
pub trait Dispatcher {
    fn submitted(&mut self, job: usize, simulation: &Simulation);
    fn task_ended(&mut self, _job: usize, _simulation: &Simulation) {}
    /// Starts tasks. It is called after all events of one moment have been reported.
    fn dispatch(&mut self, simulation: &mut Simulation);
}

#[derive(Debug, Clone, Serialize)]
pub struct TaskRun {
    pub policy: TaskPolicy,
    pub makespan: f64,
    pub fixed_cost: f64,
    /// The busy slot time, including overhead, as a share of all slot time.
    pub utilization: Option<f64>,
    /// Among the tasks that have data, the share that ran on a node that holds their data.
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
        let mut simulation = Simulation {
            set,
            cluster,
            pending: Pending::new(set),
            free: (0..cluster.slots).collect(),
            unfinished: set.jobs.iter().map(|job| job.tasks.len()).collect(),
            now: 0.0,
            ends: BinaryHeap::new(),
            placements: vec![Placement::default(); set.tasks.len()],
        };
        let mut arrivals = set.by_age().into_iter().peekable();
        let mut finishes = vec![0.0; set.jobs.len()];
        loop {
            let next_arrival = arrivals.peek().map(|&job| set.jobs[job].submit);
            let next_end = simulation.ends.peek().map(|end| f64::from_bits(end.0.0));
            let Some(now) = [next_arrival, next_end]
                .into_iter()
                .flatten()
                .reduce(f64::min)
            else {
                break;
            };
            simulation.now = now;
            while let Some(&Reverse((_, task))) = simulation
                .ends
                .peek()
                .filter(|end| end.0.0 == now.to_bits())
            {
                simulation.ends.pop();
                let job = set.tasks[task as usize].job as usize;
                simulation
                    .free
                    .insert(simulation.placements[task as usize].slot);
                simulation.unfinished[job] -= 1;
                finishes[job] = now;
                dispatcher.task_ended(job, &simulation);
            }
            while let Some(job) = arrivals.next_if(|&job| set.jobs[job].submit == now) {
                dispatcher.submitted(job, &simulation);
            }
            dispatcher.dispatch(&mut simulation);
        }
        let placements = simulation.placements;
        let makespan = finishes.iter().copied().fold(0.0, f64::max);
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
