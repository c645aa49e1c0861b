//! The `ares whatif` command, which replays a site with changes to its settings, hardware or load,
//! and compares each trial with the unchanged site.

use std::path::PathBuf;

use super::batches::BatchOptions;
use super::context::{Context, ReportOptions};
use super::options::ReplayOptions;
use crate::core::error::Result;
use crate::edges::table::Pair;
use crate::fronts::report::{json, pages};
use crate::studies::whatif::{PurchaseSettings, WhatIf};

const CHANGES: &str = "A change to simulate (repeatable). To try several changes together, join \
                       them with `;`. Without this option, Ares tries a standard set of remedies.
- `other.conf`: another slurm.conf, or with --cluster another cluster file
- `PriorityWeightAge=5000` or `bf_window=2880`: a setting or a scheduler parameter
- `'PartitionName=gpu MaxTime=1-0'`: a partition's setting; NodeName= changes nodes
- `'QOS=normal MaxJobsPU=20'`: a limit of a QOS; Account= and User= work too
- `MaxJobsPU=12`: a limit for all users, in addition to those of each QOS
- `'Account=bio Share=50'`: an account's fair share
- `nodes=+2:gpu` or `memory=+50%:gpu`: hardware, named by a partition, feature or node
- `load=+20%`: the amount of submitted work
- `limits=honest`: time limits that are a fifth above each job's run time
- `reservations=off`: no reservations";

#[derive(clap::Args)]
pub struct Args {
    /// A site (a folder written by `ares collect`), the output of sacct with --slurm-conf, or any
    /// trace with --cluster
    site: PathBuf,
    #[arg(long = "try", value_name = "CHANGE", help = CHANGES)]
    tries: Vec<String>,
    /// With --budget: the price of one more node of a kind. KIND is the name of a node, a feature
    /// or a partition (repeatable)
    #[arg(long, value_name = "KIND=AMOUNT", requires = "budget")]
    price: Vec<Pair>,
    /// Find the nodes to buy that reduce waiting most, for at most this total price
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
    context.register_replays(&whatif.replays, whatif.sources.clone())?;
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
