//! `ares whatif`

use std::path::PathBuf;

use super::batches::BatchOptions;
use super::context::{Context, ReportOptions};
use super::options::ReplayOptions;
use crate::core::error::Result;
use crate::edges::table::Pair;
use crate::fronts::report::{json, pages};
use crate::studies::whatif::{PurchaseSettings, WhatIf};

const CHANGES: &str = "A change to try (repeatable). Join several in one trial with `;`. With \
                       none, the obvious remedies are tried.
  other.conf                          another slurm.conf, or with --cluster another cluster file
  PriorityWeightAge=5000              a setting, or a parameter such as bf_window=2880
  'PartitionName=gpu MaxTime=1-0'     a partition; likewise NodeName=
  'QOS=normal MaxJobsPU=20'           a limit; likewise Account= and User=
  MaxJobsPU=12                        a limit for all users, in whatever QOS
  'Account=bio Share=50'              a share
  nodes=+2:gpu  memory=+50%:gpu       for a partition, a feature, or nodes like one
  load=+20%  limits=honest  reservations=off";

#[derive(clap::Args)]
pub struct Args {
    /// The folder of a site, a dump of sacct with --slurm-conf, or any log with --cluster
    site: PathBuf,
    #[arg(long = "try", value_name = "CHANGE", help = CHANGES)]
    tries: Vec<String>,
    /// The price of one more node of a kind, which is named by a node, a feature or a partition
    /// (repeatable)
    #[arg(long, value_name = "KIND=AMOUNT", requires = "budget")]
    price: Vec<Pair>,
    /// Find the nodes that shorten waiting most for at most this amount
    #[arg(long, value_name = "AMOUNT", requires = "price")]
    budget: Option<f64>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    options: ReplayOptions,
    #[command(flatten)]
    batches: BatchOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let site = context.open_trace(&args.site, &args.options.settings())?;
    let purchase = PurchaseSettings {
        price: args.price.clone(),
        budget: args.budget,
    };
    let whatif = WhatIf::prepare(site, &args.tries, &purchase)?;
    context.take_up(&whatif.replays, whatif.sources.clone())?;
    let Some(answer) = args
        .batches
        .run("whatif", &whatif.settings_key(), &context, |batches| {
            whatif.answer(batches)
        })?
    else {
        return Ok(());
    };
    context.warn(answer.warnings.iter().cloned());
    let setup = &whatif.replays.setup;
    let document = pages::whatif::document(setup, &answer, context.has_page());
    context.finish(&document, json::whatif(setup, &answer))
}
