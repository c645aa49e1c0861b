//! Builds the report of `ares forecast`, which says when pending jobs are expected to start and how
//! accurate the forecast has been.

use super::pending_job;
use super::words::named;
use crate::core::workload::time::SECOND;
use crate::fronts::report::numbers::{agreeing, count, counted, whole_percent};
use crate::fronts::report::{Document, Table};
use crate::studies::forecast::{Accuracy, Forecast, SelfCheck, Start};

/// Explains Slurm's reason code for a pending job.
fn meaning(reason: &str) -> &'static str {
    match reason.split([' ', ',']).next().unwrap_or_default() {
        "None" => "nothing holds it back",
        "Priority" => "other jobs are ahead of it",
        "Resources" => "its nodes are busy",
        "Reservation" => "its reservation has not begun",
        "ReqNodeNotAvail" => "its nodes are reserved or down",
        "BeginTime" => "its begin time has not come",
        "JobArrayTaskLimit" => "its array already runs the most tasks that it may",
        "PartitionTimeLimit" => "it asks for more than the partition's MaxTime",
        "PartitionConfig" => "no nodes of the partition could hold it",
        "PartitionDown" => "the partition is down",
        "AccountingPolicy" => "its request alone exceeds a limit of its QOS or account",
        "NotEligible" => "it is held, or waits for another job",
        word if word.contains("PerJob") => {
            "its request alone exceeds a limit of its QOS or account"
        }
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
    let describe = |subject: String, start: &Start| {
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
            None => format!("No start can be predicted. {why}"),
        }
    };
    document
        .verdict
        .extend(match (&found.owner, &found.starts[..]) {
            (Some(_), [first, ..]) if first.partition.is_empty() => {
                Some(describe("It would start".into(), first))
            }
            (Some(_), [first, ..]) => Some(describe(
                format!("It would start first in {},", named(&first.partition)),
                first,
            )),
            (None, [only]) => Some(describe(format!("Job {} should start", only.job_id), only)),
            (_, []) if found.pending > 0 => Some("That user has no pending job.".into()),
            _ => None,
        });
    let (running, pending, finished) = (
        format!(
            "{} {}",
            counted(found.running, "job"),
            agreeing(found.running, "is", "are")
        ),
        format!(
            "{} {}",
            count(found.pending),
            agreeing(found.pending, "is", "are")
        ),
        counted(found.finished, "finished job"),
    );
    let method = format!(
        " The forecast comes from {} of what happens next, with run times drawn from {finished}.",
        counted(found.draws as usize, "simulation")
    );
    let method = if found.starts.iter().any(|start| start.start_p10.is_some()) {
        &method
    } else {
        ""
    };
    document.verdict.push(format!(
        "As of {}, {running} running and {pending} pending.{method}",
        moment(found.now)
    ));
    if let Some(explanation) = &found.explanation {
        pending_job::add(&mut document, explanation, found.now);
    }
    if found.starts.len() > 1 {
        let row = |start: &Start| {
            let identity = [start.job_id.clone(), start.user.clone()]
                .into_iter()
                .filter(|_| found.owner.is_none());
            identity
                .chain([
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
                "The start time is the median, and eight out of ten starts should fall within the \
                 range. The reasons are Slurm's codes, as in squeue."
                    .into()
            }),
        found.self_check.as_ref().map(self_check),
        (found.starts.len() > top.max(1)).then(|| {
            format!(
                "Not shown: {} more, with later starts.",
                count(found.starts.len() - top)
            )
        }),
        found
            .owner
            .as_ref()
            .zip(found.starts.first())
            .map(|([account, qos], start)| {
                format!(
                    "The forecast assumes that the job belongs to the user {}, the account {} and \
                     the QOS {}, and that it may use every partition.",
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
    let describe = |accuracy: Accuracy| {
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
                describe(*simulated)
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
            " In the later half of those moments, the simulation alone had {}. With a correction \
             learned from the earlier half, it had {}.",
            describe(simulated),
            describe(corrected)
        )
    });
    let blend = (*share_of_similar > 0.0).then(|| {
        format!(
            ", and {} of it comes from the waits of similar jobs",
            whole_percent(*share_of_similar)
        )
    });
    format!(
        "The forecast is corrected by its errors at {moments} past moments{}.{}",
        blend.unwrap_or_default(),
        test.unwrap_or_default()
    )
}

/// The default number of jobs that are listed.
pub const JOBS_SHOWN: usize = 25;
