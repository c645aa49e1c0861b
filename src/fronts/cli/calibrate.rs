//! `ares calibrate`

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
    /// A job log of any scheduler that records starts or waits
    trace: PathBuf,
    /// The cluster file to write, for the option --cluster of other commands
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What the cluster runs short of [default: the token column, or else cpus]
    #[arg(long, value_parser = keyword::<TokenKind>())]
    tokens: Option<TokenKind>,
    /// Use only the jobs submitted from T on: an offset (1d), a share of the trace (50%) or a
    /// timestamp
    #[arg(long, value_name = "T")]
    from: Option<Moment>,
    /// Use only the jobs submitted before T
    #[arg(long, value_name = "T")]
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
    context.take_up(&calibrator.replays, Vec::new())?;
    let found = calibrator.calibrate()?;
    for file in output
        .map(|output| output.staged_configuration(found.text.as_bytes()))
        .transpose()?
        .into_iter()
        .flatten()
    {
        context.stage(file);
    }
    let (setup, name) = (
        &calibrator.replays.setup,
        args.output.map(|path| path.display().to_string()),
    );
    let document = pages::calibrate::document(setup, &found, name.as_deref(), context.has_page());
    context.finish(&document, json::calibrate(setup, &found))
}
