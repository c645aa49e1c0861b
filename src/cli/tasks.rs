//! `ares tasks`

use std::path::PathBuf;

use clap::ValueEnum;
use rayon::prelude::*;
use serde_json::json;

use super::context::{Context, ReportOptions};
use super::split::{amount, positive_count, with_whole_numbers};
use crate::error::{Error, Result, listed};
use crate::input::{Table, TableOptions};
use crate::limits;
use crate::policy::site::read_queues;
use crate::report::pages;
use crate::tasks::{TaskCluster, TaskPolicy, TaskRun, TaskSet, place_jobs};

#[derive(clap::Args)]
pub struct Args {
    /// One row for each task: job and work, and optionally submit, priority (lower first), queue, user and nodes
    tasks: PathBuf,
    /// Repeatable; the first is the baseline [default: all]
    #[arg(long, short, value_enum, value_delimiter = ',')]
    policy: Vec<TaskPolicy>,
    /// The slots in the cluster
    #[arg(long, value_name = "N", value_parser = positive_count, required_unless_present = "nodes")]
    slots: Option<u32>,
    /// The nodes that they are spread over [default: those that the tasks name, or one for each slot]
    #[arg(long, value_name = "N", value_parser = positive_count)]
    nodes: Option<u32>,
    /// The slots in each node
    #[arg(long, value_name = "N", value_parser = positive_count)]
    slots_per_node: Option<u32>,
    /// The fixed cost of each task, in the unit of the work
    #[arg(long, value_name = "WORK", default_value = "50", value_parser = amount, allow_negative_numbers = true)]
    overhead: f64,
    /// The share by which a task's work grows when its data is on another node
    #[arg(long, value_name = "SHARE", default_value = "0.5", value_parser = amount, allow_negative_numbers = true)]
    remote_penalty: f64,
    /// Under `capacity`, the offers that a job may turn down to get a local slot; at most one for each node
    #[arg(long, value_name = "N", default_value_t = 40)]
    locality_wait: u32,
    /// Under `on-demand`, the most nodes that one job holds [default: half of them]
    #[arg(long, value_name = "N", value_parser = positive_count)]
    nodes_per_job: Option<u32>,
    /// The queues of `capacity`: a TOML file or a capacity-scheduler.xml [default: equal shares]
    #[arg(long, value_name = "FILE", alias = "capacity-conf")]
    queues: Option<PathBuf>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    table: TableOptions,
}

/// The slots, and the slots in each node.
fn shape(args: &Args, named_nodes: u32) -> Result<(u32, u32)> {
    let nodes = args.nodes.or(Some(named_nodes).filter(|&named| named > 0 && args.slots_per_node.is_none()));
    let per_node =
        args.slots_per_node.unwrap_or_else(|| args.slots.zip(nodes).map_or(1, |(slots, nodes)| (slots / nodes).max(1)));
    let implied = args.nodes.map(|nodes| u64::from(nodes) * u64::from(per_node));
    match args.slots.map(u64::from).or(implied) {
        Some(slots) if slots <= limits::SLOTS as u64 && implied.is_none_or(|implied| implied == slots) => {
            Ok((slots as u32, per_node))
        }
        _ => {
            Err(Error::Usage(format!("--slots must be --nodes times --slots-per-node, and at most {}", limits::SLOTS)))
        }
    }
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let queues = args.queues.as_deref().map(|path| read_queues(&context.open(path)?)).transpose()?;
    let (set, read) = TaskSet::read(&Table::open(&context.open(&args.tasks)?, &args.table)?)?;
    context.account(&read);
    queues.as_ref().map(|queues| place_jobs(&set, Some(queues))).transpose()?;
    let (slots, slots_per_node) = shape(args, set.node_names.len() as u32)?;
    let nodes = slots.div_ceil(slots_per_node);
    let outside = set.node_names.get(nodes as usize..).filter(|outside| !outside.is_empty());
    context.warn(
        outside.map(|names| {
            format!("the cluster has {nodes} nodes, so data on these is always remote: {}", listed(names))
        }),
    );
    let nodes_per_job = args.nodes_per_job.unwrap_or(nodes.div_ceil(2));
    let cluster = TaskCluster {
        slots,
        slots_per_node,
        overhead: args.overhead,
        remote_penalty: args.remote_penalty,
        locality_wait: args.locality_wait,
        nodes_per_job,
        queues,
    };
    let possible = TaskPolicy::value_variants()
        .iter()
        .copied()
        .filter(|&policy| policy != TaskPolicy::Shared || set.jobs.len() <= slots as usize);
    let policies = if args.policy.is_empty() { possible.collect() } else { args.policy.clone() };
    let runs = policies.par_iter().map(|policy| policy.run(&set, &cluster)).collect::<Result<Vec<_>>>()?;
    let run_json = |run: &TaskRun| {
        let mut json = json!(run);
        json["finish"] = set.jobs.iter().zip(&run.finishes).map(|(job, &finish)| (&job.name, finish)).collect();
        with_whole_numbers(json)
    };
    let json = json!({"read": read, "slots": slots, "nodes": nodes, "runs": runs.iter().filter(|_| context.json).map(run_json).collect::<Vec<_>>()});
    let document = pages::tasks::runs(&set, &cluster, &runs, context.has_page());
    context.finish(&document, json)
}
