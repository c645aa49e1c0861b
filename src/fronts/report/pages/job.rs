//! Builds the report of `ares explain`: what happened to one job under each policy, and what start
//! could have been forecast for it.

use serde_json::{Value, json};

use super::explain::{demands, differences, lines, table};
use crate::core::policy::Policy;
use crate::core::workload::time::{Millis, seconds, spoken};
use crate::fronts::report::Document;
use crate::studies::replay::Vocabulary;
use crate::studies::replay::explain::Explanation;
use crate::studies::replay::inquiry::Inquiry;
use crate::studies::replay::{Replays, Setup};

pub fn document(
    Replays {
        setup, policies, ..
    }: &Replays,
    inquiry: Inquiry,
) -> (Document, Value) {
    let (workload, mut document) = (setup.workload(), Document::default());
    let explained = policies.iter().zip(inquiry.explanations);
    let runs = Vec::from_iter(
        explained.map(|(policy, found)| describe(setup, policy, inquiry.job, found, &mut document)),
    );
    let mut legend = String::from(
        "Rounds counts the times that the scheduler considered the job without starting it, and \
         Rank is the job's place in the queue in the first and the last of those rounds.",
    );
    if workload.catalog.site_of_nodes().is_none() {
        legend += " Importance 0 is the highest.";
        if setup.words.token == Vocabulary::TOKEN {
            legend += " A token is one unit of capacity, such as a CPU.";
        }
    }
    let has_timeline = runs.iter().any(|run| run["timeline"][0].is_object());
    if has_timeline {
        document.text(legend);
    }
    let request = &workload.requests[inquiry.job];
    let (id, submit_s) = (
        setup.trace.id(request),
        seconds(request.submit - workload.origin()),
    );
    (
        document,
        json!({"read": setup.read, "job": id, "submit_s": submit_s, "runs": runs}),
    )
}

/// Adds one policy's part to the document, and returns it as JSON.
fn describe(
    setup: &Setup,
    policy: &Policy,
    job: usize,
    found: Explanation,
    document: &mut Document,
) -> Value {
    let (
        workload,
        Explanation {
            schedule,
            stretches,
            forecast,
        },
    ) = (setup.workload(), found);
    let (request, record) = (&workload.requests[job], schedule.jobs[job]);
    let time_s = |time: Millis| seconds(time - workload.origin());
    let about = format!(
        "Job {} ({}, {} {})",
        setup.trace.id(request),
        demands(setup, request),
        if workload.catalog.site_of_nodes().is_some() {
            "eligible"
        } else {
            "submitted"
        },
        setup.trace.moment(schedule.arrival(&workload, job))
    );
    let Some(delay) = schedule.delay(&workload, job) else {
        document.text(match policy.is_recorded() {
            true => format!("{about} has no recorded start."),
            false => format!(
                "{about} is rejected under {}: it requests more than its quota, queue or limits \
                 could ever allow.",
                policy.name
            ),
        });
        return json!({"policy": policy.name, "state": record.fate.name(), "timeline": []});
    };
    document.text(format!(
        "{about} waited {} in total under {}, and first started at {}.",
        spoken(delay),
        policy.name,
        setup.trace.moment(record.first_start)
    ));
    if let Some(site) = workload.catalog.site_of_nodes() {
        document.text(format!(
            "It ran on {}.",
            site.config.names_of(schedule.nodes_of(&workload, job))
        ));
    }
    let recorded = workload.recorded_start(job);
    if let Some(start) = recorded.filter(|_| !policy.is_recorded()) {
        document.text(format!(
            "Those times are simulated. On the real cluster it started at {}.",
            setup.trace.moment(start)
        ));
    }
    let lines = lines(setup, &stretches);
    document.table(table(setup, &stretches, &lines));
    schedule
        .outside_range
        .iter()
        .for_each(|range| document.text(range.sentence()));
    let mut json = json!({
        "policy": policy.name, "state": record.fate.name(), "first_start_s": time_s(record.first_start), "finish_s": time_s(record.finish),
        "recorded_start_s": recorded.map(time_s), "delay_s": seconds(delay), "yields": record.yields, "timeline": lines, "outside_training_range": schedule.outside_range,
    });
    let Some((at, forecast)) = forecast.map(|forecast| (forecast.at, forecast)) else {
        return json;
    };
    let (known, replayed) = (
        setup.trace.moment(at),
        setup.trace.moment(record.first_start),
    );
    document.text(match forecast.start {
        _ if record.first_start < at => {
            format!("By {known} the job had already started in the replay, at {replayed}.")
        }
        Some(start) if start == record.first_start => {
            format!(
                "From what was known at {known}, the forecast start is {replayed}, and the replay \
                 starts it then."
            )
        }
        Some(start) => format!(
            "From what was known at {known}, the forecast start is {}. The replay starts it at \
             {replayed}.",
            setup.trace.moment(start)
        ),
        None => {
            format!(
                "From what was known at {known}, the job would never start. The replay starts it \
                 at {replayed}."
            )
        }
    });
    document.list(differences(setup, &schedule, job, &forecast));
    let ids = |jobs: &[usize]| {
        jobs.iter()
            .map(|&job| setup.trace.id(&workload.requests[job]))
            .collect::<Vec<_>>()
    };
    json["forecast"] = json!({
        "at_s": time_s(at), "start_s": forecast.start.map(time_s), "actual_start_s": time_s(record.first_start),
        "with_true_run_times_s": forecast.with_true_run_times.map(time_s),
        "overtaken_by": ids(&forecast.overtaken_by), "ended_early": ids(&forecast.ended_early), "ended_late": ids(&forecast.ended_late),
    });
    json
}
