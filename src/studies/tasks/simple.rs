//! The task policies that have no queues.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::engine::{Dispatcher, Floor};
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
    fn submitted(&mut self, job: usize, floor: &Floor) {
        self.waiting
            .insert((sortable(floor.set.jobs[job].priority), job));
    }

    fn dispatch(&mut self, floor: &mut Floor) {
        self.current = self
            .current
            .filter(|&job| floor.unfinished[job] > 0)
            .or_else(|| self.waiting.pop_first().map(|(_, job)| job));
        if let Some(job) = self.current {
            floor.fill(job, 0..floor.cluster.slots, |pending, job, node| {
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
    fn submitted(&mut self, job: usize, _: &Floor) {
        self.ready.push(job);
    }

    fn task_ended(&mut self, job: usize, _: &Floor) {
        self.ready.push(job);
    }

    fn dispatch(&mut self, floor: &mut Floor) {
        self.ready.drain(..).for_each(|job| {
            floor.fill(job, self.slots[job].clone(), |pending, job, node| {
                pending.next_preferring(job, node)
            })
        });
    }
}

#[derive(Default)]
pub struct Fifo(VecDeque<usize>);

impl Dispatcher for Fifo {
    fn submitted(&mut self, job: usize, _: &Floor) {
        self.0.push_back(job);
    }

    fn dispatch(&mut self, floor: &mut Floor) {
        while let Some(&oldest) = self.0.front().filter(|_| !floor.free.is_empty()) {
            floor.fill(oldest, 0..floor.cluster.slots, |pending, job, node| {
                pending.next_preferring(job, node)
            });
            self.0.pop_front_if(|job| floor.pending.left(*job) == 0);
        }
    }
}

/// Jobs get their nodes in order of arrival: as many as their tasks can fill, up to a cap.
pub struct OnDemand {
    waiting: VecDeque<usize>,
    free_nodes: BTreeSet<u32>,
    /// Each running job's nodes, as stretches of slots.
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
    fn submitted(&mut self, job: usize, _: &Floor) {
        self.waiting.push_back(job);
    }

    fn task_ended(&mut self, job: usize, floor: &Floor) {
        if floor.unfinished[job] == 0 {
            let slots = self.held.remove(&job).into_iter().flatten().flatten();
            self.free_nodes
                .extend(slots.map(|slot| floor.cluster.node_of(slot)));
        } else if floor.pending.left(job) > 0 {
            self.ready.push(job);
        }
    }

    fn dispatch(&mut self, floor: &mut Floor) {
        let cluster = floor.cluster;
        let need = |job: usize| {
            floor.set.jobs[job]
                .tasks
                .len()
                .div_ceil(cluster.slots_per_node as usize)
                .min(cluster.nodes_per_job.min(cluster.nodes()) as usize)
        };
        while let Some(job) = self
            .waiting
            .pop_front_if(|job| need(*job) <= self.free_nodes.len())
        {
            let nodes: Vec<u32> = (0..need(job))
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
                floor.fill(job, slots.clone(), |pending, job, _| pending.next(job))
            });
        }
    }
}
