//! The task policies that need no queue tree: `priority`, `shared`, `fifo` and `on-demand`. Each is
//! a `Dispatcher` that the engine calls.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::engine::{Dispatcher, Simulation};
use super::{TaskCluster, TaskSet};
use crate::core::error::{Error, Result};
use crate::core::message::Message;
use crate::core::stats::sortable;

#[derive(Default)]
pub struct Priority {
    waiting: BTreeSet<(u64, usize)>,
    current: Option<usize>,
}

impl Dispatcher for Priority {
    fn submitted(&mut self, job: usize, simulation: &Simulation) {
        self.waiting
            .insert((sortable(simulation.set.jobs[job].priority), job));
    }

    fn dispatch(&mut self, simulation: &mut Simulation) {
        self.current = self
            .current
            .filter(|&job| simulation.unfinished[job] > 0)
            .or_else(|| self.waiting.pop_first().map(|(_, job)| job));
        if let Some(job) = self.current {
            simulation.fill(job, 0..simulation.cluster.slots, |pending, job, node| {
                pending.next_preferring(job, node)
            });
        }
    }
}

pub struct Shared {
    slots: Vec<Range<u32>>,
    /// The jobs that have arrived, or had a slot freed, since the last dispatch.
    ready: Vec<usize>,
}

impl Shared {
    pub fn too_few_slots(slots: u32, jobs: usize) -> Message {
        let text = format!(
            "`shared` gives each job slots of its own, and {slots} slots are too few for {jobs} \
             jobs; raise %s"
        );
        Message::new(text, &["slots"])
    }

    pub fn new(set: &TaskSet, cluster: &TaskCluster) -> Result<Self> {
        let jobs = set.jobs.len() as u32;
        if jobs > cluster.slots {
            return Err(Error::unsuitable(Self::too_few_slots(
                cluster.slots,
                set.jobs.len(),
            )));
        }
        let first_slot =
            |place: u32| place * (cluster.slots / jobs) + place.min(cluster.slots % jobs);
        let mut slots = vec![0..0; set.jobs.len()];
        set.by_age()
            .into_iter()
            .zip(0..)
            .for_each(|(job, place)| slots[job] = first_slot(place)..first_slot(place + 1));
        Ok(Self {
            slots,
            ready: Vec::new(),
        })
    }
}

impl Dispatcher for Shared {
    fn submitted(&mut self, job: usize, _: &Simulation) {
        self.ready.push(job);
    }

    fn task_ended(&mut self, job: usize, _: &Simulation) {
        self.ready.push(job);
    }

    fn dispatch(&mut self, simulation: &mut Simulation) {
        self.ready.drain(..).for_each(|job| {
            simulation.fill(job, self.slots[job].clone(), |pending, job, node| {
                pending.next_preferring(job, node)
            })
        });
    }
}

#[derive(Default)]
pub struct Fifo(VecDeque<usize>);

impl Dispatcher for Fifo {
    fn submitted(&mut self, job: usize, _: &Simulation) {
        self.0.push_back(job);
    }

    fn dispatch(&mut self, simulation: &mut Simulation) {
        while let Some(&oldest) = self.0.front().filter(|_| !simulation.free.is_empty()) {
            simulation.fill(oldest, 0..simulation.cluster.slots, |pending, job, node| {
                pending.next_preferring(job, node)
            });
            self.0
                .pop_front_if(|job| simulation.pending.left(*job) == 0);
        }
    }
}

/// Jobs get their nodes in order of arrival. Each gets as many as its tasks can fill, up to
/// `nodes_per_job`.
pub struct OnDemand {
    waiting: VecDeque<usize>,
    free_nodes: BTreeSet<u32>,
    /// Each running job's nodes, as ranges of slots.
    held: FxHashMap<usize, Vec<Range<u32>>>,
    ready: Vec<usize>,
}

impl OnDemand {
    pub fn new(cluster: &TaskCluster) -> Self {
        Self {
            waiting: VecDeque::new(),
            free_nodes: (0..cluster.nodes()).collect(),
            held: FxHashMap::default(),
            ready: Vec::new(),
        }
    }
}

impl Dispatcher for OnDemand {
    fn submitted(&mut self, job: usize, _: &Simulation) {
        self.waiting.push_back(job);
    }

    fn task_ended(&mut self, job: usize, simulation: &Simulation) {
        if simulation.unfinished[job] == 0 {
            let slots = self.held.remove(&job).into_iter().flatten().flatten();
            self.free_nodes
                .extend(slots.map(|slot| simulation.cluster.node_of(slot)));
        } else if simulation.pending.left(job) > 0 {
            self.ready.push(job);
        }
    }

    fn dispatch(&mut self, simulation: &mut Simulation) {
        let cluster = simulation.cluster;
        let nodes_needed = |job: usize| {
            simulation.set.jobs[job]
                .tasks
                .len()
                .div_ceil(cluster.slots_per_node as usize)
                .min(cluster.nodes_per_job.min(cluster.nodes()) as usize)
        };
        while let Some(job) = self
            .waiting
            .pop_front_if(|job| nodes_needed(*job) <= self.free_nodes.len())
        {
            let nodes: Vec<u32> = (0..nodes_needed(job))
                .filter_map(|_| self.free_nodes.pop_first())
                .collect();
            let slots = |run: &[u32]| {
                run[0] * cluster.slots_per_node
                    ..((run[run.len() - 1] + 1) * cluster.slots_per_node).min(cluster.slots)
            };
            self.held
                .insert(job, nodes.chunk_by(|a, b| a + 1 == *b).map(slots).collect());
            self.ready.push(job);
        }
        for job in self.ready.drain(..) {
            self.held.get(&job).into_iter().flatten().for_each(|slots| {
                simulation.fill(job, slots.clone(), |pending, job, _| pending.next(job))
            });
        }
    }
}
