//! The `capacity` task policy, which follows Hadoop's capacity scheduler. For each free slot it
//! chooses a queue, then a job in that queue, then a task of that job.

use std::collections::BTreeSet;

use super::engine::{Dispatcher, Simulation};
use super::{TaskCluster, TaskSet};
use crate::core::error::{Error, Result, quoted};
use crate::core::policy::queue_tree::{QueueState, QueueTree};
use crate::core::stats::sortable;

/// The sort key of a job: its priority, its submission time and its position in the input.
type JobKey = (u64, u64, usize);

pub struct Capacity {
    state: QueueState,
    /// The member of `state` that each job belongs to. A member is one user in one queue.
    members: Vec<usize>,
    /// The number of offers that each job has declined since its last local task.
    missed: Vec<u32>,
    /// Each member's jobs that have tasks left to start.
    jobs_of_member: Vec<BTreeSet<JobKey>>,
    /// For each queue, the first job of each of its members.
    fronts: Vec<BTreeSet<JobKey>>,
    ranking: Vec<usize>,
}

enum Answer {
    Task(u32),
    /// A job could run on the offered node, but is waiting for a node that holds its data.
    Declined,
    NoTaker,
}

fn key(set: &TaskSet, job: usize) -> JobKey {
    (
        sortable(set.jobs[job].priority),
        sortable(set.jobs[job].submit),
        job,
    )
}

/// Returns the queue tree and each job's leaf queue. If no tree is given, the queues that the jobs
/// name get equal shares.
pub fn place_jobs(set: &TaskSet, queues: Option<&QueueTree>) -> Result<(QueueTree, Vec<usize>)> {
    let names: BTreeSet<(String, &str)> = set
        .jobs
        .iter()
        .map(|job| (job.queue.to_lowercase(), job.user.as_str()))
        .collect();
    let tree = queues.cloned().unwrap_or_else(|| {
        let mut tree = QueueTree::root();
        let distinct: BTreeSet<&String> = names.iter().map(|(queue, _)| queue).collect();
        let share = 1.0 / distinct.len() as f64;
        for name in distinct {
            let name = if name.is_empty() {
                "default"
            } else {
                name.as_str()
            };
            _ = tree.add(0, name, share);
        }
        tree
    });
    let place = |(queue, user): &(String, &str)| {
        if queue.is_empty() {
            tree.place(&[], user, "")
        } else {
            tree.leaf_named(queue).ok_or_else(|| tree.unknown(queue))
        }
    };
    let leaves = names
        .iter()
        .map(|name| Ok((name.clone(), place(name)?)))
        .collect::<Result<std::collections::BTreeMap<_, _>>>()?;
    let of_jobs = set
        .jobs
        .iter()
        .map(|job| leaves[&(job.queue.to_lowercase(), job.user.as_str())])
        .collect();
    Ok((tree, of_jobs))
}

impl Capacity {
    pub fn new(set: &TaskSet, cluster: &TaskCluster) -> Result<Self> {
        let (tree, leaves) = place_jobs(set, cluster.queues.as_ref())?;
        let mut state = QueueState::new(tree.clone(), cluster.slots);
        if let Some(&closed) = leaves.iter().find(|&&leaf| state.widest(leaf) == 0) {
            return Err(Error::Unsuitable(format!(
                "the queue {} has jobs, but is stopped or may not hold a single slot",
                quoted(&tree.queues[closed].path)
            )));
        }
        let members: Vec<usize> = set
            .jobs
            .iter()
            .zip(leaves)
            .map(|(job, leaf)| state.member(leaf, &job.user))
            .collect();
        let jobs_of_member = vec![BTreeSet::new(); members.iter().max().map_or(0, |last| last + 1)];
        Ok(Self {
            state,
            missed: vec![0; members.len()],
            members,
            jobs_of_member,
            fronts: vec![BTreeSet::new(); tree.queues.len()],
            ranking: Vec::new(),
        })
    }

    /// Changes a member's jobs, and updates the member's first job in `fronts`.
    fn with_jobs(&mut self, member: usize, change: impl FnOnce(&mut BTreeSet<JobKey>) -> bool) {
        let (jobs, fronts) = (
            &mut self.jobs_of_member[member],
            &mut self.fronts[self.state.queue_of(member)],
        );
        jobs.first().map(|first| fronts.remove(first));
        change(jobs);
        fronts.extend(jobs.first());
    }

    fn offer(&mut self, simulation: &mut Simulation, node: u32) -> Answer {
        self.state.ranking(&mut self.ranking);
        let mut answer = Answer::NoTaker;
        for &queue in self
            .ranking
            .iter()
            .filter(|&&queue| self.state.room(queue) > 0)
        {
            // Visit the jobs of users who are within their limit, in order. When a member's job
            // declines the offer, that member's next job becomes a candidate.
            let mut fronts = self.fronts[queue]
                .iter()
                .copied()
                .filter(|key| !self.state.is_over_user_limit(self.members[key.2]))
                .peekable();
            let mut later: BTreeSet<JobKey> = BTreeSet::new();
            while let Some(key) = fronts
                .next_if(|front| later.first().is_none_or(|other| front < other))
                .or_else(|| later.pop_first())
            {
                let job = key.2;
                if let Some(task) = simulation.pending.next_local(job, node) {
                    self.missed[job] = 0;
                    return Answer::Task(task);
                }
                self.missed[job] = self.missed[job].saturating_add(1);
                if self.missed[job]
                    > simulation
                        .cluster
                        .locality_wait
                        .min(simulation.cluster.nodes())
                {
                    return simulation.pending.next(job).map_or(answer, Answer::Task);
                }
                answer = Answer::Declined;
                later.extend(self.jobs_of_member[self.members[job]].range(key..).nth(1));
            }
        }
        answer
    }
}

impl Dispatcher for Capacity {
    fn submitted(&mut self, job: usize, simulation: &Simulation) {
        self.state.change(self.members[job], 1, 0);
        self.with_jobs(self.members[job], |jobs| {
            jobs.insert(key(simulation.set, job))
        });
    }

    fn task_ended(&mut self, job: usize, _: &Simulation) {
        self.state.change(self.members[job], 0, -1);
    }

    /// Offers each node that has a free slot once. Declined slots normally wait for the next event.
    /// If nothing is running, no event may come, so the offers are repeated.
    fn dispatch(&mut self, simulation: &mut Simulation) {
        let mut from = 0;
        loop {
            let Some(&slot) = simulation.free.range(from..).next() else {
                if simulation.free.len() < simulation.cluster.slots as usize || from == 0 {
                    return;
                }
                from = 0;
                continue;
            };
            let node = simulation.cluster.node_of(slot);
            match self.offer(simulation, node) {
                Answer::NoTaker => return,
                Answer::Declined => from = (node + 1) * simulation.cluster.slots_per_node,
                Answer::Task(task) => {
                    simulation.start(task, slot);
                    let job = simulation.set.tasks[task as usize].job as usize;
                    let is_last = simulation.pending.left(job) == 0;
                    self.state
                        .change(self.members[job], -isize::from(is_last), 1);
                    if is_last {
                        self.with_jobs(self.members[job], |jobs| {
                            jobs.remove(&key(simulation.set, job))
                        });
                    }
                }
            }
        }
    }
}
