//! `ares forecast`

use std::path::PathBuf;

use serde_json::json;

use super::context::Context;
use super::options::{SiteOptions, TableOptions};
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::workload::site::Tres;
use crate::core::workload::time::{MINUTE, Span, round_from, round_millis};
use crate::edges::input::cell::duration;
use crate::edges::input::tres::amount;
use crate::fronts::report::{pages, tables};
use crate::studies::forecast::{ForecastSettings, Subject, Wish, forecast};
use crate::studies::replay::{Moment, ReplaySettings};

#[derive(clap::Args)]
pub struct Args {
    /// The folder of a site, or a dump of sacct with --slurm-conf [default: the live cluster]
    site: Option<PathBuf>,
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
    /// How far back the live cluster's sacct is asked
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "14d",
        conflicts_with = "site"
    )]
    since: Span,
    /// How many futures to play [default: 20 to 200, by the size of the queue]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    draws: Option<u32>,
    /// The most jobs to print; -o and --json have all
    #[arg(long, value_name = "N", default_value_t = 40)]
    top: usize,
    #[command(flatten)]
    wish: WishOptions,
    #[command(flatten)]
    files: SiteOptions,
    #[command(flatten)]
    table: TableOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A job that is not yet submitted")]
struct WishOptions {
    /// Its time limit, as 8h or in sbatch's way
    #[arg(long, value_name = "DURATION", value_parser = time_limit)]
    time: Option<Span>,
    /// Its CPUs in all [default: one on each node]
    #[arg(long, value_name = "N", requires = "time", value_parser = clap::value_parser!(u32).range(1..))]
    cpus: Option<u32>,
    /// Its nodes [default: the fewest]
    #[arg(long, value_name = "N", requires = "time", value_parser = clap::value_parser!(u32).range(1..))]
    nodes: Option<u32>,
    /// Its GPUs in all
    #[arg(long, value_name = "[TYPE:]N", requires = "time", value_parser = gpus)]
    gpus: Option<(String, u32)>,
    /// Its memory on each node, as 64G; 0 for all [default: the partition's]
    #[arg(long, value_name = "SIZE", requires = "time", value_parser = memory)]
    mem: Option<u64>,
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

fn time_limit(text: &str) -> Result<Span, &'static str> {
    let time = duration::slurm(text)
        .map(round_millis)
        .or_else(|| text.parse().ok().map(|Span(time)| time));
    let time = time.filter(|time| (1..=limits::RUN_TIME).contains(time));
    time.map(|time| Span(round_from(time, 0, MINUTE)))
        .ok_or("expected a time such as 8h, 90 (minutes), 8:00:00 or 2-0")
}

fn gpus(text: &str) -> Result<(String, u32), &'static str> {
    let (kind, count) = text.rsplit_once(':').unwrap_or(("", text));
    count
        .parse()
        .map(|count| (kind.into(), count))
        .map_err(|_| "expected a number, or a type and a number such as a100:4")
}

fn memory(text: &str) -> Result<u64, &'static str> {
    amount(&Tres::Memory, text.trim_end_matches(['B', 'b']))
        .ok_or("expected a size such as 64G, or megabytes")
}

impl Args {
    fn subject(&self) -> Subject {
        let own = &self.wish;
        let Some(time) = own.time else {
            return Subject::Pending {
                ids: self.job.clone(),
                user: self.user.clone(),
            };
        };
        let (gpu_type, gpus) = own.gpus.clone().unwrap_or_default();
        Subject::Wish(Wish {
            time,
            cpus: own.cpus,
            nodes: own.nodes,
            gpus,
            gpu_type,
            memory: own.mem,
            constraint: own.constraint.clone().unwrap_or_default(),
            is_exclusive: own.exclusive,
            partitions: own.partition.clone(),
            user: self
                .user
                .clone()
                .or_else(|| {
                    std::env::var("USER")
                        .or_else(|_| std::env::var("LOGNAME"))
                        .ok()
                })
                .unwrap_or_default(),
            account: own.account.clone(),
            qos: own.job_qos.clone(),
        })
    }
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let (output, table) = (
        context.table_destination(args.output.as_ref())?,
        args.table.settings(),
    );
    if !table.filters.is_empty() {
        return Err(Error::Usage(
            "a forecast needs every job; --job and --user narrow what it shows, in place of \
             --where"
                .into(),
        ));
    }
    if args.wish.time.is_some() && args.files.settings().qos.is_some_and(|file| !file.exists()) {
        return Err(Error::Usage(
            "--qos names a file of sacctmgr's, and there is no such file; the job's own QOS is \
             --job-qos"
                .into(),
        ));
    }
    let settings = ForecastSettings {
        site: args.site.clone(),
        now: args.now.clone(),
        history: args.history.clone(),
        since: args.since,
        subject: args.subject(),
        draws: args.draws,
        seed: context.seed(),
        replay: ReplaySettings {
            policy: args.files.settings(),
            table,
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
    let json = json!({
        "read": found.reads[0], "now": found.now, "running": found.running, "pending": found.pending,
        "finished": found.finished, "draws": found.draws, "jobs": found.starts,
    });
    context.finish(&pages::forecast::document(&found, args.top), json)
}
