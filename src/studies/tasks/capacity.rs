//! Hadoop's three steps for a free slot: a queue, then a job, then a task.

use std::collections::BTreeSet;

use super::engine::{Dispatcher, Floor};
use super::{TaskCluster, TaskSet};
use crate::core::error::{Error, Result, quoted};
use crate::core::policy::queue_tree::{QueueState, QueueTree};
use crate::core::stats::sortable;

/// Priority, submission and position in the input.
type JobKey = (u64, u64, usize);

pub struct Capacity {
    state: QueueState,
    /// Each job's member in `state`, and how many offers it has turned down since its last local
    /// task.
    members: Vec<usize>,
    missed: Vec<u32>,
    /// Each member's jobs that have tasks left, and for each queue, the first job of each of its
    /// members.
    jobs_of_member: Vec<BTreeSet<JobKey>>,
    fronts: Vec<BTreeSet<JobKey>>,
    ranking: Vec<usize>,
}

enum Answer {
    Task(u32),
    /// Some job could run there, but waits for a better slot.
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

/// Each job's leaf. Without a file, the queues that the jobs name get equal shares.
pub fn place_jobs(set: &TaskSet, queues: Option<&QueueTree>) -> Result<(QueueTree, Vec<usize>)> {
    let names: BTreeSet<(String, &str)> = set
        .jobs
        .iter()
        .map(|job| (job.queue.to_lowercase(), job.user.as_str()))
        .collect();
    let tree = queues.cloned().unwrap_or_else(|| {
        let (mut tree, distinct) = (
            QueueTree::root(),
            names
                .iter()
                .map(|(queue, _)| queue)
                .collect::<BTreeSet<_>>(),
        );
        distinct.iter().for_each(|name| {
            _ = tree.add(
                0,
                if name.is_empty() { "default" } else { name },
                1.0 / distinct.len() as f64,
            )
        });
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

    /// Changes a member's jobs, and keeps its queue's view of the first of them right.
    fn with_jobs(&mut self, member: usize, change: impl FnOnce(&mut BTreeSet<JobKey>) -> bool) {
        let (jobs, fronts) = (
            &mut self.jobs_of_member[member],
            &mut self.fronts[self.state.queue_of(member)],
        );
        jobs.first().map(|first| fronts.remove(first));
        change(jobs);
        fronts.extend(jobs.first());
    }

    fn offer(&mut self, floor: &mut Floor, node: u32) -> Answer {
        self.state.ranking(&mut self.ranking);
        let mut answer = Answer::NoTaker;
        for &queue in self
            .ranking
            .iter()
            .filter(|&&queue| self.state.room(queue) > 0)
        {
            // The jobs in order, of users within their limit: each member's next job joins as its
            // last is passed.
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
                if let Some(task) = floor.pending.next_local(job, node) {
                    self.missed[job] = 0;
                    return Answer::Task(task);
                }
                self.missed[job] = self.missed[job].saturating_add(1);
                if self.missed[job] > floor.cluster.locality_wait.min(floor.cluster.nodes()) {
                    return floor.pending.next(job).map_or(answer, Answer::Task);
                }
                answer = Answer::Declined;
                later.extend(self.jobs_of_member[self.members[job]].range(key..).nth(1));
            }
        }
        answer
    }
}

impl Dispatcher for Capacity {
    fn submitted(&mut self, job: usize, floor: &Floor) {
        self.state.change(self.members[job], 1, 0);
        self.with_jobs(self.members[job], |jobs| jobs.insert(key(floor.set, job)));
    }

    fn task_ended(&mut self, job: usize, _: &Floor) {
        self.state.change(self.members[job], 0, -1);
    }

    /// Offers each node with a free slot once. Slots that are turned down wait for the next event,
    /// unless nothing is running: then no event would come, so the offers go round again.
    fn dispatch(&mut self, floor: &mut Floor) {
        let mut from = 0;
        loop {
            let Some(&slot) = floor.free.range(from..).next() else {
                if floor.free.len() < floor.cluster.slots as usize || from == 0 {
                    return;
                }
                from = 0;
                continue;
            };
            let node = floor.cluster.node_of(slot);
            match self.offer(floor, node) {
                Answer::NoTaker => return,
                Answer::Declined => from = (node + 1) * floor.cluster.slots_per_node,
                Answer::Task(task) => {
                    floor.start(task, slot);
                    let job = floor.set.tasks[task as usize].job as usize;
                    let is_last = floor.pending.left(job) == 0;
                    self.state
                        .change(self.members[job], -isize::from(is_last), 1);
                    if is_last {
                        self.with_jobs(self.members[job], |jobs| jobs.remove(&key(floor.set, job)));
                    }
                }
            }
        }
    }
}
