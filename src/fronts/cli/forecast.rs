//! `ares forecast`

use std::path::PathBuf;

use super::context::Context;
use super::options::{SiteOptions, TableOptions};
use crate::core::error::Result;
use crate::core::workload::time::Span;
use crate::edges::table::ClusterSettings;
use crate::fronts::report::{json, pages, tables};
use crate::studies::forecast::{ForecastSettings, NewJob, forecast};
use crate::studies::replay::{Moment, ReplaySettings};

#[derive(clap::Args)]
pub struct Args {
    /// The folder of a site, a dump of sacct with --slurm-conf, or any log with --cluster [default:
    /// the live cluster]
    site: Option<PathBuf>,
    /// The cluster that the log is of, as a file such as `ares calibrate` writes
    #[arg(long, value_name = "FILE", requires = "site")]
    cluster: Option<PathBuf>,
    /// Write one row for each job, with times in seconds since 1970
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only this job, or the tasks of this array (repeatable)
    #[arg(
        long,
        value_name = "ID",
        value_delimiter = ',',
        conflicts_with = "time"
    )]
    job: Vec<String>,
    /// Only this user's jobs; with --time, whose job it is [default there: you]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Start from this moment of the dump, and use nothing after it: a timestamp, seconds since
    /// 1970 or an offset [default: its end]
    #[arg(long, value_name = "T", requires = "site")]
    now: Option<Moment>,
    /// More finished jobs to learn from: a site or a trace
    #[arg(long, value_name = "SITE_OR_TRACE")]
    history: Option<PathBuf>,
    /// How far back the live cluster's sacct is asked [default: 14d]
    #[arg(long, value_name = "DURATION", conflicts_with = "site")]
    since: Option<Span>,
    /// How many futures to play [default: 20 to 200, by the size of the queue]
    #[arg(long, value_name = "N")]
    draws: Option<u32>,
    /// The most jobs to print; -o and --json have all
    #[arg(long, value_name = "N", default_value_t = pages::forecast::JOBS_SHOWN)]
    top: usize,
    #[command(flatten)]
    hypothetical_job: HypotheticalJobOptions,
    #[command(flatten)]
    files: SiteOptions,
    #[command(flatten)]
    table: TableOptions,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "A job that is not yet submitted")]
struct HypotheticalJobOptions {
    /// Its time limit, as 8h or in sbatch's way
    #[arg(long, value_name = "DURATION")]
    time: Option<String>,
    /// Its CPUs in all [default: one on each node]
    #[arg(long, value_name = "N", requires = "time")]
    cpus: Option<u32>,
    /// Its nodes [default: the fewest]
    #[arg(long, value_name = "N", requires = "time")]
    nodes: Option<u32>,
    /// Its GPUs in all
    #[arg(long, value_name = "[TYPE:]N", requires = "time")]
    gpus: Option<String>,
    /// Its memory on each node, as 64G; 0 for all [default: the partition's]
    #[arg(long, value_name = "SIZE", requires = "time")]
    mem: Option<String>,
    /// The features that its nodes need
    #[arg(long, value_name = "FEATURES", requires = "time")]
    constraint: Option<String>,
    /// It takes whole nodes
    #[arg(long, requires = "time")]
    exclusive: bool,
    /// The partitions to try, each by itself [default: all]
    #[arg(long, value_name = "A,B,...", requires = "time", value_delimiter = ',')]
    partition: Vec<String>,
    /// Its account [default: that of the user's last job]
    #[arg(long, value_name = "NAME", requires = "time")]
    account: Option<String>,
    /// Its QOS [default: that of the user's last job]
    #[arg(long, value_name = "NAME", requires = "time")]
    job_qos: Option<String>,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let output = context.table_destination(args.output.as_ref())?;
    let HypotheticalJobOptions {
        time,
        cpus,
        nodes,
        gpus,
        mem,
        constraint,
        exclusive,
        partition,
        account,
        job_qos,
    } = args.hypothetical_job.clone();
    let settings = ForecastSettings {
        site: args.site.clone(),
        job: args.job.clone(),
        user: args.user.clone(),
        now: args.now.clone(),
        history: args.history.clone(),
        since: args.since,
        draws: args.draws,
        new_job: NewJob {
            time,
            cpus,
            nodes,
            gpus,
            mem,
            constraint,
            exclusive,
            partition,
            account,
            job_qos,
        },
        seed: context.seed(),
        replay: ReplaySettings {
            cluster: ClusterSettings {
                cluster: args.cluster.clone(),
                ..ClusterSettings::default()
            },
            policy: args.files.settings(),
            table: args.table.settings(),
            ..ReplaySettings::default()
        },
    };
    let found = forecast(&settings)?;
    context.add_inputs(found.sources.iter().cloned())?;
    found.reads.iter().for_each(|read| context.account(read));
    context.warn(found.warnings.iter().cloned());
    if let Some(output) = &output {
        context.stage(tables::starts(output, &found.starts)?);
    }
    context.finish(
        &pages::forecast::document(&found, args.top),
        json::forecast(&found),
    )
}
