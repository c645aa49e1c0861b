//! Formats live jobs as `sacct` rows, so that the code that reads dumps can also read the live
//! queue.

use super::{LiveJob, PASSED_ON};
use crate::core::error::Result;
use crate::core::workload::NO_LIMIT;
use crate::core::workload::time::{MINUTE, Millis, SECOND};
use crate::edges::table::{Grid, Source};

/// The columns that are known before a job runs, in addition to [`PASSED_ON`].
const OF_QUEUE: [&str; 15] = [
    "JobID",
    "User",
    "Account",
    "Partition",
    "QOS",
    "Submit",
    "Eligible",
    "TimelimitRaw",
    "NNodes",
    "ReqNodes",
    "NCPUS",
    "ReqCPUS",
    "ReqTRES",
    "Nice",
    "JobName",
];

/// Returns the job's value for one of `sacct`'s columns.
pub fn cell(job: &LiveJob, header: &str, now: Millis) -> String {
    let time =
        |time: Option<Millis>| time.map_or("Unknown".into(), |time| (time / SECOND).to_string());
    let text = match header {
        "JobID" => job.id.clone(),
        "User" => job.user.to_string(),
        "Account" => job.account.to_string(),
        "Partition" => job.partition.to_string(),
        "QOS" => job.qos.to_string(),
        "JobName" => job.name.to_string(),
        "Submit" => time(Some(job.submit)),
        // Treat the job as eligible already, because the simulator knows when its reservation
        // begins.
        "Eligible" if &*job.reason == "Reservation" && !job.is_running => {
            time(Some(job.joins.map_or(now, |joins| joins.min(now))))
        }
        // Slurm gives no eligible time to array tasks that are held back by the array's throttle.
        "Eligible" => time(
            job.joins
                .or((&*job.reason == "JobArrayTaskLimit").then_some(now)),
        ),
        "Start" => time(job.start),
        "End" => time(None),
        "ElapsedRaw" => job
            .start
            .map_or(0, |start| (now - start).max(0) / SECOND)
            .to_string(),
        "TimelimitRaw" if job.limit == NO_LIMIT => "UNLIMITED".into(),
        "TimelimitRaw" => (job.limit / MINUTE).to_string(),
        "NNodes" | "ReqNodes" => job.nodes.to_string(),
        "NCPUS" | "ReqCPUS" => job.cpus.to_string(),
        "ReqTRES" => job.tres.to_string(),
        "AllocTRES" if job.is_running => job.tres.to_string(),
        "Nice" => job.nice.to_string(),
        "Reason" => job
            .reason
            .split([' ', ','])
            .next()
            .unwrap_or_default()
            .into(),
        "State" => if job.is_running { "RUNNING" } else { "PENDING" }.into(),
        _ => PASSED_ON
            .iter()
            .position(|(_, name)| *name == header)
            .map_or(String::new(), |at| job.passed_on[at].clone()),
    };
    text.replace(['\n', '\r'], " ")
}

/// Builds a table with one row for each job, in order.
pub fn table(jobs: &[LiveJob], now: Millis) -> Result<Source> {
    const NAME: &str = "the queue";
    let passed_on = PASSED_ON.map(|(_, header)| header);
    let headers = Vec::from_iter(OF_QUEUE.into_iter().chain(passed_on));
    let mut grid = Grid::default();
    headers.iter().for_each(|&header| grid.push(header));
    grid.end_row(NAME, 1)?;
    for (job, number) in jobs.iter().zip(2..) {
        headers
            .iter()
            .for_each(|header| grid.push(cell(job, header, now).as_str()));
        grid.end_row(NAME, number)?;
    }
    Ok(Source::from_grid(NAME, grid))
}
