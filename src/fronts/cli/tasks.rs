//! The `ares tasks` command, which simulates how the tasks of several jobs share a cluster's slots
//! under each task policy.

use std::path::PathBuf;

use super::context::{Context, ReportOptions};
use super::options::{TableOptions, keyword};

use crate::core::error::Result;
use crate::edges::hadoop::read_queues;
use crate::edges::table::Table;
use crate::fronts::report::{json, pages};
use crate::studies::tasks::{TaskPolicy, TaskSet, TaskSettings};

#[derive(clap::Args)]
pub struct Args {
    /// A table with one row for each task. It has the columns job and work, and optionally submit,
    /// priority (the lowest goes first), queue, user and nodes (the nodes that hold the task's
    /// data)
    #[arg(value_name = "TABLE")]
    tasks: PathBuf,
    /// A policy to simulate (repeatable). The first is the baseline, with which the others are
    /// compared [default: all]
    #[arg(long, short, value_parser = keyword::<TaskPolicy>(), value_delimiter = ',')]
    policy: Vec<TaskPolicy>,
    /// The number of slots in the cluster. A slot runs one task at a time
    #[arg(long, value_name = "N", required_unless_present = "nodes")]
    slots: Option<u32>,
    /// The number of nodes over which the slots are spread [default: the nodes that the tasks name,
    /// else one node for each slot]
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// The number of slots on each node
    #[arg(long, value_name = "N")]
    slots_per_node: Option<u32>,
    /// The fixed cost of each task, in the same unit as the work column
    #[arg(long, value_name = "WORK", default_value_t = TaskSettings::default().overhead, allow_negative_numbers = true)]
    overhead: f64,
    /// The fraction by which a task's work grows when its data is on another node
    #[arg(long, value_name = "FRACTION", default_value_t = TaskSettings::default().remote_penalty, allow_negative_numbers = true)]
    remote_penalty: f64,
    /// Under the `capacity` policy, the number of free slots that a job may decline while it waits
    /// for a slot on a node with its data. At most the number of nodes is used
    #[arg(long, value_name = "N", default_value_t = TaskSettings::default().locality_wait)]
    locality_wait: u32,
    /// Under the `on-demand` policy, the most nodes that one job may hold [default: half of the
    /// nodes]
    #[arg(long, value_name = "N")]
    nodes_per_job: Option<u32>,
    /// The queues of the `capacity` policy: Hadoop's capacity-scheduler.xml, or a TOML file with
    /// the same keys [default: all queues have equal shares]
    #[arg(long, value_name = "FILE")]
    queues: Option<PathBuf>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let queues = args
        .queues
        .as_deref()
        .map(|path| read_queues(&context.open(path)?))
        .transpose()?;
    let (queues, queues_read) = queues.unzip();
    context.warn(queues_read.unwrap_or_default().warnings);
    let table = Table::open(&context.open(&args.tasks)?, &args.table.settings())?;
    let (set, read) = TaskSet::read(&table)?;
    context.report_read(&read);
    let Args {
        slots,
        nodes,
        slots_per_node,
        overhead,
        remote_penalty,
        locality_wait,
        nodes_per_job,
        ..
    } = *args;
    let policy = args.policy.clone();
    let settings = TaskSettings {
        policy,
        slots,
        nodes,
        slots_per_node,
        overhead,
        remote_penalty,
        locality_wait,
        nodes_per_job,
    };
    let found = settings.run(&set, queues)?;
    context.warn(found.warnings.iter().cloned());
    let json = context.json.then(|| json::tasks(&set, &found, &read));
    let document = pages::tasks::runs(&set, &found.cluster, &found.runs, context.has_page());
    context.finish(&document, json)
}
