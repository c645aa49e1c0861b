//! The `ares calibrate` command, which infers a cluster's settings from a trace and writes them as
//! a cluster file.

use std::path::PathBuf;

use super::context::{Context, ReportOptions};
use super::options::{TableOptions, keyword};
use crate::core::error::Result;
use crate::core::workload::TokenKind;
use crate::edges::table::ClusterSettings;
use crate::fronts::report::{json, pages};
use crate::studies::calibrate::Calibrator;
use crate::studies::replay::{Moment, ReplaySettings, WindowSettings};

#[derive(clap::Args)]
pub struct Args {
    /// A trace (job log) from any scheduler. It must record each job's start time or wait
    trace: PathBuf,
    /// Write the cluster's description to this TOML file, which other commands read with --cluster
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The resource that the cluster runs short of, which counts as the unit of capacity (token)
    /// [default: the trace's token column, else cpus]
    #[arg(long, value_name = "RESOURCE", value_parser = keyword::<TokenKind>())]
    tokens: Option<TokenKind>,
    /// Use only the jobs submitted from this time on: an offset from the start of the trace (1d), a
    /// percentage of its length (50%) or a timestamp
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// Use only the jobs submitted before this time: an offset from the start of the trace
    /// (1d), a percentage of its length (50%) or a timestamp
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let output = args
        .output
        .as_deref()
        .map(|path| context.configuration_destination(path, "a cluster file", "toml"))
        .transpose()?;
    let settings = ReplaySettings {
        cluster: ClusterSettings {
            tokens: args.tokens,
            ..ClusterSettings::default()
        },
        window: WindowSettings {
            from: args.from,
            until: args.until,
            ..WindowSettings::default()
        },
        table: args.table.settings(),
        ..ReplaySettings::default()
    };
    let calibrator = Calibrator::prepare(context.open_trace(&args.trace, &settings)?)?;
    context.register_replays(&calibrator.replays, Vec::new())?;
    let found = calibrator.calibrate()?;
    if let Some(output) = output {
        for file in output.staged_configuration(found.text.as_bytes())? {
            context.stage(file);
        }
    }
    let setup = &calibrator.replays.setup;
    let name = args.output.map(|path| path.display().to_string());
    let document = pages::calibrate::document(setup, &found, name.as_deref(), context.has_page());
    context.finish(&document, json::calibrate(setup, &found))
}
