//! `ares explain`

use std::path::PathBuf;

use serde_json::{Value, json};

use super::context::Context;
use super::options::ReplayOptions;
use super::replay::POLICY_HELP;
use crate::core::error::{Error, Result, quoted};
use crate::core::policy::Policy;
use crate::core::workload::time::{Millis, seconds, spoken};
use crate::fronts::report::Document;
use crate::fronts::report::pages::explain::{demands, differences, lines, table};
use crate::studies::replay::explain::{Explanation, explain};
use crate::studies::replay::{Moment, Replays, Setup};

#[derive(clap::Args)]
pub struct Args {
    /// The trace, or the folder of a site
    trace: PathBuf,
    /// The job's id
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    job: String,
    /// Forecast the start from what was known at T: an offset (1d), a share (50%), a timestamp or `submit`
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
    let Replays { setup, policies, .. } = context.load(&trace, &args.policy, &[])?;
    let workload = setup.workload();
    let attempts: Vec<usize> = workload
        .measured()
        .filter(|&job| setup.trace.id(&workload.requests[job]).eq_ignore_ascii_case(args.job.trim()))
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
                "no job {} among those measured. It may be skipped, unfinished, or outside the window{example}",
                quoted(&args.job)
            ),
        ));
    };
    context.warn(
        (attempts.len() > 1)
            .then(|| format!("{} jobs have this id; this is the first, and --from picks a later one", attempts.len())),
    );
    let submit = workload.requests[job].submit;
    let at = args.at.as_ref().map(|_| at.map_or(Ok(submit), |at| setup.time_of(&at))).transpose()?;
    if at.is_some_and(|at| at < submit) {
        return Err(Error::Usage(format!(
            "--at lies before the job was submitted, at {}; pass a later time, or `submit`",
            setup.trace.moment(submit)
        )));
    }
    let mut document = Document::default();
    let runs =
        policies.iter().map(|policy| describe(&setup, policy, job, at, &mut document)).collect::<Result<Vec<_>>>()?;
    let json = json!({"read": setup.read, "job": setup.trace.id(&workload.requests[job]), "submit_s": seconds(submit - workload.origin()), "runs": runs});
    context.finish(&document, json)
}

fn describe(setup: &Setup, policy: &Policy, job: usize, at: Option<Millis>, document: &mut Document) -> Result<Value> {
    let (workload, Explanation { schedule, stretches, forecast }) =
        (setup.workload(), explain(&setup.replay(policy), job, at)?);
    let (request, record) = (&workload.requests[job], schedule.jobs[job]);
    let time_s = |time: Millis| seconds(time - workload.origin());
    let about = format!(
        "Job {} ({}, {} {})",
        setup.trace.id(request),
        demands(setup, request),
        if workload.catalog.site.is_some() { "eligible" } else { "submitted" },
        setup.trace.moment(request.submit)
    );
    let Some(delay) = schedule.delay(&workload, job) else {
        document.text(match policy.is_recorded() {
            true => format!("{about} has no recorded start."),
            false => format!(
                "{about} is rejected under {}: it is wider than its quota, queue or limits could ever allow.",
                policy.name
            ),
        });
        return Ok(json!({"policy": policy.name, "state": record.fate.name(), "timeline": []}));
    };
    document.text(format!(
        "{about} waited {} in all under {}, and first started at {}.",
        spoken(delay),
        policy.name,
        setup.trace.moment(record.first_start)
    ));
    if let Some(site) = &workload.catalog.site {
        document.text(format!("It ran on {}.", site.config.names_of(schedule.nodes_of(&workload, job))));
    }
    let recorded = workload.recorded_waits.get(job).filter(|&&wait| wait >= 0).map(|wait| request.submit + wait);
    if let Some(start) = recorded.filter(|_| !policy.is_recorded()) {
        document
            .text(format!("That is in the replay. On the real cluster it started at {}.", setup.trace.moment(start)));
    }
    let lines = lines(setup, &stretches);
    document.table(table(setup, &stretches, &lines));
    schedule.outside_range.iter().for_each(|range| document.text(range.sentence()));
    let mut json = json!({
        "policy": policy.name, "state": record.fate.name(), "first_start_s": time_s(record.first_start), "finish_s": time_s(record.finish),
        "recorded_start_s": recorded.map(time_s), "delay_s": seconds(delay), "yields": record.yields, "timeline": lines, "outside_training_range": schedule.outside_range,
    });
    let Some((at, forecast)) = forecast.map(|forecast| (forecast.at, forecast)) else { return Ok(json) };
    let (known, replayed) = (setup.trace.moment(at), setup.trace.moment(record.first_start));
    document.text(match forecast.start {
        _ if record.first_start < at => format!("By {known} the job had already started in the replay, at {replayed}."),
        Some(start) if start == record.first_start => {
            format!("From what was known at {known}, the forecast start is {replayed}, and the replay starts it then.")
        }
        Some(start) => format!(
            "From what was known at {known}, the forecast start is {}. The replay starts it at {replayed}.",
            setup.trace.moment(start)
        ),
        None => {
            format!("From what was known at {known}, the job would never start. The replay starts it at {replayed}.")
        }
    });
    document.list(differences(setup, &schedule, job, &forecast));
    let ids = |jobs: &[usize]| jobs.iter().map(|&job| setup.trace.id(&workload.requests[job])).collect::<Vec<_>>();
    json["forecast"] = json!({
        "at_s": time_s(at), "start_s": forecast.start.map(time_s), "actual_start_s": time_s(record.first_start),
        "with_true_run_times_s": forecast.with_true_run_times.map(time_s),
        "overtaken_by": ids(&forecast.overtaken_by), "ended_early": ids(&forecast.ended_early), "ended_late": ids(&forecast.ended_late),
    });
    Ok(json)
}
