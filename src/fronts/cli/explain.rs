//! `ares explain`

use std::path::PathBuf;

use serde_json::json;

use super::context::Context;
use super::options::ReplayOptions;
use super::replay::POLICY_HELP;
use crate::core::error::{Error, Result, quoted};
use crate::core::workload::time::seconds;
use crate::fronts::report::Document;
use crate::fronts::report::pages::job::describe;
use crate::studies::replay::Moment;

#[derive(clap::Args)]
pub struct Args {
    /// The trace, or the folder of a site
    trace: PathBuf,
    /// The job's id
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    job: String,
    /// Forecast the start from what was known at T: an offset (1d), a share (50%), a timestamp or
    /// `submit`
    #[arg(long, value_name = "T")]
    at: Option<String>,
    #[arg(long, short, help = format!("Repeatable. {POLICY_HELP}"))]
    policy: Vec<String>,
    #[command(flatten)]
    options: ReplayOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let at = args
        .at
        .as_deref()
        .filter(|at| *at != "submit")
        .map(str::parse::<Moment>)
        .transpose()
        .map_err(|problem| Error::Usage(format!("--at: {problem}")))?;
    let trace = context.open_trace(&args.trace, &args.options.settings())?;
    let replays = context.load(&trace, &args.policy, &[])?;
    let (setup, workload) = (&replays.setup, replays.setup.workload());
    let attempts: Vec<usize> = workload
        .measured()
        .filter(|&job| {
            setup
                .trace
                .id(&workload.requests[job])
                .eq_ignore_ascii_case(args.job.trim())
        })
        .collect();
    let Some(&job) = attempts.first() else {
        let example = workload
            .requests
            .last()
            .map(|last| format!("; ids look like {}", quoted(setup.trace.id(last))))
            .unwrap_or_default();
        return Err(Error::in_file(
            trace.source.name(),
            format!(
                "no job {} among those measured. It may be skipped, unfinished, or outside the \
                 window{example}",
                quoted(&args.job)
            ),
        ));
    };
    context.warn((attempts.len() > 1).then(|| {
        format!(
            "{} jobs have this id; this is the first, and --from picks a later one",
            attempts.len()
        )
    }));
    let submit = workload.requests[job].submit;
    let at = args
        .at
        .as_ref()
        .map(|_| at.map_or(Ok(submit), |at| setup.time_of(&at)))
        .transpose()?;
    if at.is_some_and(|at| at < submit) {
        return Err(Error::Usage(format!(
            "--at lies before the job was submitted, at {}; pass a later time, or `submit`",
            setup.trace.moment(submit)
        )));
    }
    let mut document = Document::default();
    let explained = replays.policies.iter().zip(replays.explain(job, at)?);
    let runs = Vec::from_iter(
        explained.map(|(policy, found)| describe(setup, policy, job, found, &mut document)),
    );
    let json = json!({"read": setup.read, "job": setup.trace.id(&workload.requests[job]), "submit_s": seconds(submit - workload.origin()), "runs": runs});
    context.finish(&document, json)
}
