//! `ares generate`

use std::path::PathBuf;

use serde_json::json;

use super::context::Context;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::model::SYNTHETIC_PREFIX;
use crate::core::workload::generate::Generator;
use crate::core::workload::time::{MINUTE, SECOND, minutes};
use crate::edges::output::TableWriter;
use crate::edges::value::ColumnType::{self, Real, Text, WallTime, Whole};
use crate::edges::value::Scalar;
use crate::fronts::report::Document;
use crate::fronts::report::numbers::count;

const COLUMNS: [(&str, ColumnType); 13] = [
    ("JobId", Text),
    ("AUId", Text),
    ("SLA", Whole),
    ("jobToken", Whole),
    ("SubmitTime", WallTime),
    ("TotalRunningTimeInMinutes", Real),
    ("priorityX", Whole),
    ("priorityY", Whole),
    ("IsYieldForEnabled", Whole),
    ("IsYieldedEnabled", Whole),
    ("EstimatedRunningTimeInMins", Whole),
    ("User", Text),
    ("JobName", Text),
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
        let mut writer = TableWriter::create(
            destination,
            [("AUID", Text), ("ParentID", Text), ("QuotaTokens", Whole)],
        )?;
        tree.iter()
            .try_for_each(|au| writer.row([au.id.into(), au.parent.into(), au.quota.into()]))?;
        context.stage(writer.finish()?);
    }
    if let Some(destination) = &output {
        let mut writer = TableWriter::create(destination, COLUMNS)?;
        for number in (1..=args.jobs).take_while(|_| !destination.is_closed()) {
            let job = generator.next_job();
            let request = job.request;
            writer.row([
                format!("{SYNTHETIC_PREFIX}{number}").as_str().into(),
                job.au.into(),
                u8::from(request.sla).into(),
                request.tokens.into(),
                Scalar::WallTime(request.submit / SECOND * SECOND).into(),
                ((minutes(job.runtime) * 100.0).round() / 100.0).into(),
                request.x.value().into(),
                request.y.value().into(),
                u8::from(request.may_yield_others).into(),
                u8::from(request.may_be_yielded).into(),
                request
                    .own_estimate()
                    .map(|estimate| estimate / MINUTE)
                    .into(),
                job.user.as_str().into(),
                job.name.as_str().into(),
            ])?;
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
