//! The `ares forecast` command, which predicts when the pending jobs, or a hypothetical job, will
//! start.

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
    /// A site (a folder written by `ares collect`), the output of sacct with --slurm-conf, or any
    /// trace with --cluster [default: the live Slurm cluster]
    site: Option<PathBuf>,
    /// Use the cluster that this TOML file describes. `ares calibrate` writes such a file from a
    /// trace
    #[arg(long, value_name = "FILE", requires = "site")]
    cluster: Option<PathBuf>,
    /// Write a table with one row for each job. Its times are in seconds since 1970
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Forecast only this job, or the tasks of this job array (repeatable)
    #[arg(
        long,
        value_name = "ID",
        value_delimiter = ',',
        conflicts_with = "time"
    )]
    job: Vec<String>,
    /// Forecast only this user's jobs. With --time, the owner of the hypothetical job [default:
    /// with --time, the current user]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Forecast from this time in the trace, and ignore everything after it: a timestamp, seconds
    /// since 1970, or an offset from the start of the trace [default: the end of the trace]
    #[arg(long, value_name = "TIME", requires = "site", visible_alias = "now")]
    at: Option<Moment>,
    /// A site or a trace with more finished jobs to learn from
    #[arg(long, value_name = "TRACE")]
    history: Option<PathBuf>,
    /// How much job history to request from sacct on the live cluster [default: 14d]
    #[arg(long, value_name = "DURATION", conflicts_with = "site")]
    since: Option<Span>,
    /// The number of simulations to run [default: 20 to 200, depending on the size of the queue]
    #[arg(long, value_name = "N")]
    draws: Option<u32>,
    /// The most jobs to print. The outputs of -o and --json have all jobs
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
    /// Forecast the start of a hypothetical job with this time limit, written as 8h or in a format
    /// of sbatch
    #[arg(long, value_name = "DURATION")]
    time: Option<String>,
    /// The job's total number of CPUs [default: one on each node]
    #[arg(long, value_name = "N", requires = "time")]
    cpus: Option<u32>,
    /// The job's number of nodes [default: as few as possible]
    #[arg(long, value_name = "N", requires = "time")]
    nodes: Option<u32>,
    /// The job's total number of GPUs
    #[arg(long, value_name = "[TYPE:]N", requires = "time")]
    gpus: Option<String>,
    /// The job's memory on each node, such as 64G, or 0 for all of a node's memory [default: the
    /// partition's default]
    #[arg(long, value_name = "SIZE", requires = "time")]
    mem: Option<String>,
    /// The node features that the job requires
    #[arg(long, value_name = "FEATURES", requires = "time")]
    constraint: Option<String>,
    /// Give the job whole nodes
    #[arg(long, requires = "time")]
    exclusive: bool,
    /// The partitions to try. Each gets a separate forecast [default: all]
    #[arg(long, value_name = "A,B,...", requires = "time", value_delimiter = ',')]
    partition: Vec<String>,
    /// The job's account [default: the account of the user's last job]
    #[arg(long, value_name = "NAME", requires = "time")]
    account: Option<String>,
    /// The job's QOS [default: the QOS of the user's last job]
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
        at: args.at.clone(),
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
    found
        .reads
        .iter()
        .for_each(|read| context.report_read(read));
    context.warn(found.warnings.iter().cloned());
    if let Some(output) = &output {
        context.stage(tables::starts(output, &found.starts)?);
    }
    context.finish(
        &pages::forecast::document(&found, args.top),
        json::forecast(&found),
    )
}
