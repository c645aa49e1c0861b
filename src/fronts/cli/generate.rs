//! The `ares generate` command, which writes a synthetic trace and its quota tree.

use std::path::PathBuf;

use serde_json::json;

use super::context::Context;
use crate::core::error::Result;
use crate::fronts::report::Document;
use crate::fronts::report::numbers::count;
use crate::fronts::report::synthetic::Synthetic;

#[derive(clap::Args)]
pub struct Args {
    /// The number of jobs to generate. About 3,000 jobs cover one day
    #[arg(long, value_name = "N", default_value_t = Synthetic::default().jobs)]
    jobs: u32,
    /// Write the trace to this file, whose extension selects the format [default: CSV on standard
    /// output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the quota tree to this file, for use with --quotas. Its root quota is the cluster's
    /// capacity
    #[arg(long, value_name = "FILE")]
    quotas_out: Option<PathBuf>,
    /// The ratio of the submitted work to what the cluster can do. Above 1, the cluster is
    /// overloaded
    #[arg(long, value_name = "RATIO", default_value_t = Synthetic::default().load)]
    load: f64,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let synthetic = Synthetic {
        jobs: args.jobs,
        load: args.load,
        seed: context.seed(),
    }
    .checked()?;
    let output = context.table_destination(Some(args.output.as_ref().unwrap_or(&"-".into())))?;
    let quotas_out = context.table_destination(args.quotas_out.as_ref())?;
    if let Some(file) = &quotas_out {
        context.stage(synthetic.quotas(file)?);
    }
    if let Some(file) = &output {
        context.stage(synthetic.trace(file, || !file.is_closed())?);
    }
    let (capacity, aus) = synthetic.size();
    let mut document = Document::default();
    document.text(format!(
        "Generated {} synthetic jobs for a cluster of {} tokens.",
        count(args.jobs as usize),
        count(capacity as usize)
    ));
    let json = json!({"jobs": args.jobs, "capacity": capacity, "aus": aus, "seed": context.seed()});
    context.finish(&document, json)
}
