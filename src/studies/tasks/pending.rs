//! The tasks that have not started, by job and by the node that holds their data.

use rustc_hash::FxHashMap;

use super::TaskSet;

pub struct Pending<'s> {
    set: &'s TaskSet,
    is_taken: Vec<bool>,
    left: Vec<usize>,
    /// How far each job's tasks have been handed out in order.
    cursors: Vec<usize>,
    /// For a job and a node, the tasks whose data is there, last first. Tasks without data are
    /// under `ANYWHERE`.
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

    /// The job's next task in the order of the input.
    pub fn next(&mut self, job: usize) -> Option<u32> {
        let tasks = &self.set.jobs[job].tasks;
        self.cursors[job] += tasks[self.cursors[job]..]
            .iter()
            .position(|&task| !self.is_taken[task as usize])?;
        Some(self.take(tasks[self.cursors[job]]))
    }

    /// The job's next task that needs no remote read on this node.
    pub fn next_local(&mut self, job: usize, node: u32) -> Option<u32> {
        let task = [node, ANYWHERE].into_iter().find_map(|place| {
            let tasks = self.local.get_mut(&(job as u32, place))?;
            std::iter::from_fn(|| tasks.pop()).find(|&task| !self.is_taken[task as usize])
        });
        task.map(|task| self.take(task))
    }

    pub fn next_preferring(&mut self, job: usize, node: u32) -> Option<u32> {
        self.next_local(job, node).or_else(|| self.next(job))
    }
}
