//! Indexes the tasks that have not started, by job and by the nodes that hold their data. The task
//! policies take their next task from here.

use rustc_hash::FxHashMap;

use super::TaskSet;

pub struct Pending<'s> {
    set: &'s TaskSet,
    is_taken: Vec<bool>,
    left: Vec<usize>,
    /// For each job, the position in its task list before which every task has been taken.
    cursors: Vec<usize>,
    /// For each job and node, the tasks whose data is on that node, in reverse input order. Tasks
    /// without data are listed under `ANYWHERE`.
    local: FxHashMap<(u32, u32), Vec<u32>>,
}

const ANYWHERE: u32 = u32::MAX;

impl<'s> Pending<'s> {
    pub fn new(set: &'s TaskSet) -> Self {
        let mut local: FxHashMap<(u32, u32), Vec<u32>> = FxHashMap::default();
        for (task, job) in set.tasks.iter().map(|task| task.job).enumerate().rev() {
            let nodes = Some(set.data_nodes(task as u32))
                .filter(|nodes| !nodes.is_empty())
                .unwrap_or(&[ANYWHERE]);
            nodes
                .iter()
                .for_each(|&node| local.entry((job, node)).or_default().push(task as u32));
        }
        Self {
            set,
            is_taken: vec![false; set.tasks.len()],
            left: set.jobs.iter().map(|job| job.tasks.len()).collect(),
            cursors: vec![0; set.jobs.len()],
            local,
        }
    }

    pub fn left(&self, job: usize) -> usize {
        self.left[job]
    }

    fn take(&mut self, task: u32) -> u32 {
        self.is_taken[task as usize] = true;
        self.left[self.set.tasks[task as usize].job as usize] -= 1;
        task
    }

    /// Takes the job's next task in input order.
    pub fn next(&mut self, job: usize) -> Option<u32> {
        let tasks = &self.set.jobs[job].tasks;
        self.cursors[job] += tasks[self.cursors[job]..]
            .iter()
            .position(|&task| !self.is_taken[task as usize])?;
        Some(self.take(tasks[self.cursors[job]]))
    }

    /// Takes the job's next task that needs no remote read on this node.
    pub fn next_local(&mut self, job: usize, node: u32) -> Option<u32> {
        let task = [node, ANYWHERE].into_iter().find_map(|place| {
            let tasks = self.local.get_mut(&(job as u32, place))?;
            std::iter::from_fn(|| tasks.pop()).find(|&task| !self.is_taken[task as usize])
        });
        task.map(|task| self.take(task))
    }

    /// Takes a task that is local to this node if there is one, and otherwise the job's next task.
    pub fn next_preferring(&mut self, job: usize, node: u32) -> Option<u32> {
        self.next_local(job, node).or_else(|| self.next(job))
    }
}
