//! `ares generate`

use std::path::PathBuf;

use serde_json::json;

use super::context::Context;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::model::SYNTHETIC_PREFIX;
use crate::core::workload::generate::Generator;
use crate::core::workload::time::{MINUTE, format_timestamp, minutes};
use crate::edges::output::TableWriter;
use crate::fronts::report::Document;
use crate::fronts::report::numbers::count;

const HEADERS: [&str; 13] = [
    "JobId",
    "AUId",
    "SLA",
    "jobToken",
    "SubmitTime",
    "TotalRunningTimeInMinutes",
    "priorityX",
    "priorityY",
    "IsYieldForEnabled",
    "IsYieldedEnabled",
    "EstimatedRunningTimeInMins",
    "User",
    "JobName",
];

#[derive(clap::Args)]
pub struct Args {
    /// The number of jobs; about 3,000 make a day
    #[arg(long, value_name = "N", default_value_t = 6000, value_parser = clap::value_parser!(u32).range(1..=limits::ROWS as i64))]
    jobs: u32,
    /// The trace to write; its extension picks the format [default: CSV on standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The AU tree to write, whose root quota is the cluster's capacity
    #[arg(long, value_name = "FILE")]
    quotas_out: Option<PathBuf>,
    /// The work submitted over what the cluster can do; above 1 it is overloaded
    #[arg(long, value_name = "SHARE", default_value_t = 0.85)]
    load: f64,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    if !(0.01..=3.0).contains(&args.load) {
        return Err(Error::Usage("--load must be from 0.01 to 3".into()));
    }
    let output = context.table_destination(Some(args.output.as_ref().unwrap_or(&"-".into())))?;
    let quotas_out = context.table_destination(args.quotas_out.as_ref())?;
    let mut generator = Generator::new(context.seed());
    let tree = generator.tree(args.load);
    if let Some(destination) = &quotas_out {
        let mut writer = TableWriter::create(destination, ["AUID", "ParentID", "QuotaTokens"])?;
        tree.iter().try_for_each(|au| writer.row(&[&au.id, &au.parent.unwrap_or_default(), &au.quota]))?;
        context.stage(writer.finish()?);
    }
    if let Some(destination) = &output {
        let mut writer = TableWriter::create(destination, HEADERS)?;
        for number in 1..=args.jobs {
            let job = generator.next_job();
            let request = job.request;
            writer.cell(format_args!("{SYNTHETIC_PREFIX}{number}"))?;
            writer.cell(job.au)?;
            writer.cell(u8::from(request.sla))?;
            writer.cell(request.tokens)?;
            writer.cell(format_timestamp(request.submit, "%Y-%m-%d %H:%M:%S"))?;
            writer.cell((minutes(job.runtime) * 100.0).round() / 100.0)?;
            [request.x, request.y].into_iter().try_for_each(|level| writer.optional(level.value()))?;
            [request.may_yield_others, request.may_be_yielded]
                .into_iter()
                .try_for_each(|flag| writer.cell(u8::from(flag)))?;
            writer.optional(request.own_estimate().map(|estimate| estimate / MINUTE))?;
            writer.row(&[&job.user, &job.name])?;
        }
        context.stage(writer.finish()?);
    }
    let mut document = Document::default();
    document.text(format!(
        "Generated {} synthetic jobs for a cluster of {} tokens.",
        count(args.jobs as usize),
        count(tree[0].quota as usize)
    ));
    let json = json!({"jobs": args.jobs, "capacity": tree[0].quota, "aus": tree.len(), "seed": context.seed()});
    context.finish(&document, json)
}
