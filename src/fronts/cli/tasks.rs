//! `ares tasks`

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
    /// One row for each task: job and work, and optionally submit, priority (lower first), queue,
    /// user and nodes
    tasks: PathBuf,
    /// Repeatable; the first is the baseline [default: all]
    #[arg(long, short, value_parser = keyword::<TaskPolicy>(), value_delimiter = ',')]
    policy: Vec<TaskPolicy>,
    /// The slots in the cluster
    #[arg(long, value_name = "N", required_unless_present = "nodes")]
    slots: Option<u32>,
    /// The nodes that they are spread over [default: those that the tasks name, or one for each
    /// slot]
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// The slots in each node
    #[arg(long, value_name = "N")]
    slots_per_node: Option<u32>,
    /// The fixed cost of each task, in the unit of the work
    #[arg(long, value_name = "WORK", default_value_t = TaskSettings::default().overhead, allow_negative_numbers = true)]
    overhead: f64,
    /// The share by which a task's work grows when its data is on another node
    #[arg(long, value_name = "SHARE", default_value_t = TaskSettings::default().remote_penalty, allow_negative_numbers = true)]
    remote_penalty: f64,
    /// Under `capacity`, the offers that a job may turn down to get a local slot; at most one for
    /// each node
    #[arg(long, value_name = "N", default_value_t = TaskSettings::default().locality_wait)]
    locality_wait: u32,
    /// Under `on-demand`, the most nodes that one job holds [default: half of them]
    #[arg(long, value_name = "N")]
    nodes_per_job: Option<u32>,
    /// The queues of `capacity`: a TOML file or a capacity-scheduler.xml [default: equal shares]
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
    let (set, read) = TaskSet::read(&Table::open(
        &context.open(&args.tasks)?,
        &args.table.settings(),
    )?)?;
    context.account(&read);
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
