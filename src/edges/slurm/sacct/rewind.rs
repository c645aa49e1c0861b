//! Restores a row of `sacct` to what was known at an earlier time, so that a forecast cannot use
//! anything that happened later.

use crate::core::error::Result;
use crate::core::workload::time::Millis;
use crate::edges::records::job_rows::{JobRow, NEVER_STARTED, NOT_ENDED};
use crate::edges::records::job_state::JobState;
use crate::edges::table::{Field, Row};

/// The status of a job at the earlier time.
pub enum Then {
    NotSubmitted,
    /// The job was not eligible to start, for the reason that Slurm gives.
    NotEligible(String),
    Known,
}

/// Whether Slurm's pending reason means that the job cannot start until someone changes the job or
/// its partition.
pub fn is_stuck(reason: &str) -> bool {
    let is_refused = ["Partition", "Invalid", "BadConstraints"]
        .iter()
        .any(|start| reason.starts_with(start));
    is_refused || reason.contains("PerJob") || reason.ends_with("NotAllowed")
}

/// Removes from `job` everything that happened after `now`. `reason` is the row's pending reason,
/// which is used only if the job is still pending in the dump.
pub fn rewind(row: &Row, reason: &str, job: &mut JobRow, now: Millis) -> Result<Then> {
    let times = &mut job.times;
    let submit = row
        .time(Field::Submit)?
        .map_or(job.request.submit, |time| time.at);
    if submit > now {
        return Ok(Then::NotSubmitted);
    }
    if times.end.is_some_and(|end| end <= now) {
        return Ok(Then::Known);
    }
    let start = times.start.filter(|&start| start <= now);
    let reason = if job.unfinished == Some(NEVER_STARTED) && times.end.is_none() {
        reason
    } else {
        ""
    };
    let is_eligible = job.request.submit <= now
        && (row.time(Field::Eligible)?.is_some() || !row.has(Field::Eligible));
    // A job that is not yet eligible is kept only if it has a begin time, because nothing else says
    // in advance when it will be.
    if start.is_none() && (is_stuck(reason) || (!is_eligible && reason != "BeginTime")) {
        let reason = if ["", "None"].contains(&reason) {
            "NotEligible"
        } else {
            reason
        };
        return Ok(Then::NotEligible(reason.into()));
    }
    let elapsed = start.map_or(0, |start| now - start);
    times.start = start;
    times.end = None;
    times.elapsed = Some(elapsed);
    times.wait = start.and(times.wait);
    job.runtime = elapsed.max(1);
    job.state = if start.is_some() {
        JobState::Running
    } else {
        JobState::Pending
    };
    job.unfinished = Some(if start.is_some() {
        NOT_ENDED
    } else {
        NEVER_STARTED
    });
    Ok(Then::Known)
}
