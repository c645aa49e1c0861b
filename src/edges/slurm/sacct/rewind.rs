//! A row of `sacct` as it stood at an earlier time.

use crate::core::error::Result;
use crate::core::workload::time::Millis;
use crate::edges::records::job_rows::{JobRow, NEVER_STARTED, NOT_ENDED};
use crate::edges::records::job_state::JobState;
use crate::edges::table::{Field, Row};

/// What was known of a job.
pub enum Then {
    NotSubmitted,
    /// With Slurm's word for why.
    NotEligible(String),
    Known,
}

/// Whether Slurm's reason for a wait says that the job cannot start until someone changes it or its
/// partition.
pub fn is_stuck(reason: &str) -> bool {
    let is_refused = ["Partition", "Invalid", "BadConstraints"]
        .iter()
        .any(|start| reason.starts_with(start));
    is_refused || reason.contains("PerJob") || reason.ends_with("NotAllowed")
}

/// Takes out of the job what happened after `now`. `reason` is the row's, and only counts while the
/// job is pending.
pub fn rewind(row: &Row, reason: &str, job: &mut JobRow, now: Millis) -> Result<Then> {
    let times = &mut job.times;
    if row
        .time(Field::Submit)?
        .map_or(job.request.submit, |time| time.at)
        > now
    {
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
    // Only a begin time says beforehand when a job will be eligible.
    if start.is_none() && (is_stuck(reason) || (!is_eligible && reason != "BeginTime")) {
        return Ok(Then::NotEligible(
            if ["", "None"].contains(&reason) {
                "NotEligible"
            } else {
                reason
            }
            .into(),
        ));
    }
    let elapsed = start.map_or(0, |start| now - start);
    (times.start, times.end, times.elapsed, times.wait) =
        (start, None, Some(elapsed), start.and(times.wait));
    (job.runtime, job.state) = (
        elapsed.max(1),
        if start.is_some() {
            JobState::Running
        } else {
            JobState::Pending
        },
    );
    job.unfinished = Some(if start.is_some() {
        NOT_ENDED
    } else {
        NEVER_STARTED
    });
    Ok(Then::Known)
}
