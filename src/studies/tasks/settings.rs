//! The settings of the task simulation and of the split study. This module checks them, builds the
//! cluster, and runs each policy.

use rayon::prelude::*;

use super::capacity::place_jobs;
use super::engine::{TaskCluster, TaskPolicy, TaskRun};
use super::simple::Shared;
use super::workload::TaskSet;
use crate::core::error::{Error, Result, listed};
use crate::core::keyword::Keyword;
use crate::core::limits;
use crate::core::message::Message;
use crate::core::policy::queue_tree::QueueTree;

#[derive(Debug, Clone, serde::Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct TaskSettings {
    /// The policies to run. An empty list means every policy that can run on this cluster.
    pub policy: Vec<TaskPolicy>,
    pub slots: Option<u32>,
    pub nodes: Option<u32>,
    pub slots_per_node: Option<u32>,
    pub overhead: f64,
    pub remote_penalty: f64,
    pub locality_wait: u32,
    pub nodes_per_job: Option<u32>,
}

impl Default for TaskSettings {
    fn default() -> Self {
        Self {
            policy: Vec::new(),
            slots: None,
            nodes: None,
            slots_per_node: None,
            overhead: DEFAULT_OVERHEAD,
            remote_penalty: 0.5,
            locality_wait: 40,
            nodes_per_job: None,
        }
    }
}

/// The numbers of tasks and of slots to try for one job.
#[derive(Debug, Clone, serde::Deserialize)]
#[serde(default)]
pub struct SplitSettings {
    pub tasks: Vec<u32>,
    pub slots: Vec<u32>,
    pub overhead: f64,
}

impl Default for SplitSettings {
    fn default() -> Self {
        Self {
            tasks: vec![4, 8, 16, 32],
            slots: vec![1, 2, 4, 8, 16],
            overhead: DEFAULT_OVERHEAD,
        }
    }
}

/// The fixed cost of each task, in the unit of the work.
const DEFAULT_OVERHEAD: f64 = 50.0;

fn check_counts<'c>(
    setting: &'static str,
    counts: impl IntoIterator<Item = &'c u32>,
) -> Result<()> {
    if counts
        .into_iter()
        .all(|&count| (1..=limits::SLOTS).contains(&(count as usize)))
    {
        return Ok(());
    }
    Err(Error::setting(
        format!("%s expects a whole number from 1 to {}", limits::SLOTS),
        &[setting],
    ))
}

fn check_amount(setting: &'static str, amount: f64) -> Result<()> {
    if (0.0..=super::MOST_WORK).contains(&amount) {
        Ok(())
    } else {
        Err(Error::setting(
            "%s expects a number of 0 or more",
            &[setting],
        ))
    }
}

impl SplitSettings {
    pub fn run(&self, keys: &super::split::Keys) -> Result<super::split::Split> {
        if self.tasks.is_empty() || self.slots.is_empty() {
            return Err(Error::setting(
                "%s and %s each need a number",
                &["tasks", "slots"],
            ));
        }
        check_counts("tasks", &self.tasks)?;
        check_counts("slots", &self.slots)?;
        check_amount("overhead", self.overhead)?;
        Ok(keys.split(&self.tasks, &self.slots, self.overhead.abs()))
    }
}

pub struct TaskRuns {
    pub cluster: TaskCluster,
    pub runs: Vec<TaskRun>,
    pub warnings: Vec<Message>,
}

impl TaskSettings {
    /// Returns the total number of slots and the number of slots per node.
    fn shape(&self, named_nodes: u32) -> Result<(u32, u32)> {
        let nodes = self
            .nodes
            .or(Some(named_nodes).filter(|&named| named > 0 && self.slots_per_node.is_none()));
        let per_node = self.slots_per_node.unwrap_or_else(|| {
            self.slots
                .zip(nodes)
                .map_or(1, |(slots, nodes)| (slots / nodes).max(1))
        });
        let implied = self
            .nodes
            .map(|nodes| u64::from(nodes) * u64::from(per_node));
        match self.slots.map(u64::from).or(implied) {
            Some(slots)
                if slots <= limits::SLOTS as u64
                    && implied.is_none_or(|implied| implied == slots) =>
            {
                Ok((slots as u32, per_node))
            }
            _ => Err(Error::setting(
                format!("%s must be %s times %s, and at most {}", limits::SLOTS),
                &["slots", "nodes", "slots-per-node"],
            )),
        }
    }

    pub fn run(&self, set: &TaskSet, queues: Option<QueueTree>) -> Result<TaskRuns> {
        if self.slots.or(self.nodes).is_none() {
            return Err(Error::setting(
                "the cluster needs %s or %s",
                &["slots", "nodes"],
            ));
        }
        check_counts("slots", &self.slots)?;
        check_counts("nodes", &self.nodes)?;
        check_counts("slots-per-node", &self.slots_per_node)?;
        check_counts("nodes-per-job", &self.nodes_per_job)?;
        check_amount("overhead", self.overhead)?;
        check_amount("remote-penalty", self.remote_penalty)?;
        queues
            .as_ref()
            .map(|queues| place_jobs(set, Some(queues)))
            .transpose()?;
        let (slots, slots_per_node) = self.shape(set.node_names.len() as u32)?;
        let (nodes, mut warnings) = (slots.div_ceil(slots_per_node), Vec::new());
        if let Some(names) = set
            .node_names
            .get(nodes as usize..)
            .filter(|outside| !outside.is_empty())
        {
            warnings.push(
                format!(
                    "the cluster has {nodes} nodes, so data on these is always remote: {}",
                    listed(names)
                )
                .into(),
            );
        }
        let cluster = TaskCluster {
            slots,
            slots_per_node,
            overhead: self.overhead,
            remote_penalty: self.remote_penalty,
            locality_wait: self.locality_wait,
            nodes_per_job: self.nodes_per_job.unwrap_or(nodes.div_ceil(2)),
            queues,
        };
        let mut policies = self.policy.clone();
        if policies.is_empty() {
            policies.extend(TaskPolicy::WORDS.iter().map(|word| word.value));
            if set.jobs.len() > slots as usize {
                policies.retain(|&policy| policy != TaskPolicy::Shared);
                warnings.push(Message::joined(
                    "one policy is left out: ",
                    &[],
                    Shared::too_few_slots(slots, set.jobs.len()),
                ));
            }
        }
        let runs = policies
            .par_iter()
            .map(|policy| policy.run(set, &cluster))
            .collect::<Result<_>>()?;
        Ok(TaskRuns {
            cluster,
            runs,
            warnings,
        })
    }
}
