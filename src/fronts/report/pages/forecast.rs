//! When pending jobs will start.

use super::pending_job;
use super::words::named;
use crate::core::workload::time::SECOND;
use crate::fronts::report::numbers::{count, whole_percent};
use crate::fronts::report::{Document, Table};
use crate::studies::forecast::{Accuracy, Forecast, SelfCheck, Start};

/// What Slurm's word for a wait means.
fn meaning(reason: &str) -> &'static str {
    match reason.split([' ', ',']).next().unwrap_or_default() {
        "None" => "nothing holds it back",
        "Priority" => "other jobs are ahead of it",
        "Resources" => "its nodes are busy",
        "Reservation" => "its reservation has not begun",
        "ReqNodeNotAvail" => "its nodes are reserved or down",
        "BeginTime" => "its begin time has not come",
        "JobArrayTaskLimit" => "its array runs as many tasks as it may",
        "PartitionTimeLimit" => "it asks for more than the partition's MaxTime",
        "PartitionConfig" => "no nodes of the partition could hold it",
        "PartitionDown" => "the partition is down",
        "AccountingPolicy" => "it alone is past a limit of its QOS or account",
        "NotEligible" => "it is held, or waits for another job",
        word if word.contains("PerJob") => "it alone is past a limit of its QOS or account",
        word if word.starts_with("JobHeld") => "it is held",
        word if word.starts_with("Dependency") => "it waits for another job",
        word if ["QOS", "Assoc", "Max"]
            .iter()
            .any(|start| word.starts_with(start)) =>
        {
            "its QOS or account is at a limit"
        }
        _ => "see `man squeue`",
    }
}

pub fn document(found: &Forecast, top: usize) -> Document {
    let mut document = Document::default();
    document.is_synthetic = found.is_synthetic;
    let moment = |time: i64| found.trace.moment(time * SECOND - found.epoch);
    let wait = |time: Option<i64>| pending_job::wait(found.now, time);
    let range = |start: &Start| pending_job::range(found.now, start.start_p10, start.start_p90);
    let told = |subject: String, start: &Start| {
        let why = format!(
            "Its reason is {}: {}.",
            start.reason,
            meaning(&start.reason)
        );
        match start.start_p50 {
            Some(time) => {
                format!(
                    "{subject} in about {} ({}), at {}. {why}",
                    wait(Some(time)),
                    range(start),
                    moment(time)
                )
            }
            None => format!("No start can be foreseen. {why}"),
        }
    };
    document
        .verdict
        .extend(match (&found.owner, &found.starts[..]) {
            (Some(_), [first, ..]) if first.partition.is_empty() => {
                Some(told("It would start".into(), first))
            }
            (Some(_), [first, ..]) => Some(told(
                format!("It would start first in {},", named(&first.partition)),
                first,
            )),
            (None, [only]) => Some(told(format!("Job {} should start", only.job_id), only)),
            (_, []) if found.pending > 0 => Some("That user has no pending job.".into()),
            _ => None,
        });
    let (running, pending, finished) = (
        count(found.running),
        count(found.pending),
        count(found.finished),
    );
    let method = format!(
        " That state was played forward {} times, with run times drawn from {finished} finished \
         jobs.",
        found.draws
    );
    let method = if found.starts.iter().any(|start| start.start_p10.is_some()) {
        &method
    } else {
        ""
    };
    document.verdict.push(format!(
        "As of {}, {running} jobs run and {pending} are pending.{method}",
        moment(found.now)
    ));
    if let Some(explanation) = &found.explanation {
        pending_job::add(&mut document, explanation, found.now);
    }
    if found.starts.len() > 1 {
        let row = |start: &Start| {
            let own = [start.job_id.clone(), start.user.clone()]
                .into_iter()
                .filter(|_| found.owner.is_none());
            own.chain([
                start.partition.clone(),
                wait(start.start_p50),
                range(start),
                start.reason.clone(),
            ])
            .collect::<Vec<_>>()
        };
        let headers = ["Job", "User", "Partition", "Starts in", "Range", "Reason"];
        document.table(
            Table::new(
                headers
                    .into_iter()
                    .skip(if found.owner.is_some() { 2 } else { 0 }),
            )
            .with_rows(found.starts.iter().take(top).map(row)),
        );
    }
    let notes = [
        found
            .starts
            .iter()
            .any(|start| start.start_p50.is_some())
            .then(|| {
                "The time is the median, and the range should hold eight starts in ten.".into()
            }),
        found.self_check.as_ref().map(self_check),
        (found.starts.len() > top.max(1)).then(|| {
            format!(
                "Not shown: {} more, which start later.",
                count(found.starts.len() - top)
            )
        }),
        found
            .owner
            .as_ref()
            .zip(found.starts.first())
            .map(|([account, qos], start)| {
                format!(
                    "The job is taken as one of the user {}, the account {} and the QOS {}, who \
                     may use every partition.",
                    named(&start.user),
                    named(account),
                    named(qos)
                )
            }),
    ];
    let notes: Vec<String> = notes.into_iter().flatten().collect();
    (!notes.is_empty()).then(|| document.text(notes.join(" ")));
    document
}

fn self_check(check: &SelfCheck) -> String {
    let told = |accuracy: Accuracy| {
        format!(
            "{} of the starts in its range, and its median wait was typically off by a \
                 factor of {:.1}",
            whole_percent(accuracy.share_in_range),
            accuracy.median_error_factor
        )
    };
    let unchecked = "The forecast was not checked at past moments, because";
    let (moments, share_of_similar, simulated, corrected) = match check {
        SelfCheck::TooLarge => {
            return format!("{unchecked} that would take too long on a cluster of this size.");
        }
        SelfCheck::TooFewWaits => return format!("{unchecked} too few past jobs had to wait."),
        SelfCheck::Holds { moments, simulated } => {
            return format!(
                "At {moments} past moments, the same forecast had {}.",
                told(*simulated)
            );
        }
        SelfCheck::Corrected {
            moments,
            share_of_similar,
            simulated,
            corrected,
        } => (moments, share_of_similar, simulated, corrected),
    };
    let test = simulated.zip(*corrected).map(|(simulated, corrected)| {
        format!(
            " At the later half of those moments, the simulation alone had {}. Corrected by \
             the earlier half, it had {}.",
            told(simulated),
            told(corrected)
        )
    });
    let blend = (*share_of_similar > 0.0).then(|| {
        format!(
            ", and takes {} from the waits of similar jobs",
            whole_percent(*share_of_similar)
        )
    });
    format!(
        "The forecast is corrected by its errors at {moments} past moments{}.{}",
        blend.unwrap_or_default(),
        test.unwrap_or_default()
    )
}

/// How many jobs are listed, unless the user says otherwise.
pub const JOBS_SHOWN: usize = 40;
