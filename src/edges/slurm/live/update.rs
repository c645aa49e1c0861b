//! Sets a job's `SiteFactor` or `Nice` with `scontrol update`. This is the only change that Ares
//! makes to the jobs in a live queue.

use super::command;
use super::journal::Lever;
use crate::core::error::Result;

/// The outcome of one update.
pub enum Update {
    Done,
    /// The job had already started or ended.
    TooLate,
    Refused {
        /// A sentence that names the job and quotes Slurm's message.
        reason: String,
        /// Whether the user lacks the right to set this field on any job.
        lacks_rights: bool,
    },
}

/// Sets one field of a job. This returns an error only if Slurm cannot be reached.
pub fn update(job: &str, lever: Lever, value: i64) -> Result<Update> {
    const TOO_LATE: [&str; 4] = [
        "already finished",
        "already completing or completed",
        "Invalid job id",
        "no longer pending",
    ];
    const DENIED: [&str; 2] = ["permission denied", "Invalid user id"];
    let arguments = [
        "update",
        &format!("JobId={job}"),
        &format!("{lever:?}={value}"),
    ];
    let Err(refusal) = command::ask("scontrol", &arguments)? else {
        return Ok(Update::Done);
    };
    let says_any = |phrases: &[&str]| phrases.iter().any(|phrase| refusal.said.contains(phrase));
    if says_any(&TOO_LATE) {
        return Ok(Update::TooLate);
    }
    if refusal.was_killed || refusal.is_controller_down() {
        return Err(refusal.into());
    }
    let rights = match lever {
        _ if !says_any(&DENIED) => "",
        Lever::SiteFactor => {
            ". SiteFactor needs an operator's rights; --nice works on your own jobs"
        }
        Lever::Nice => ". Nice on other users' jobs needs an operator's rights",
    };
    Ok(Update::Refused {
        reason: format!(
            "Slurm refused to set {lever:?}={value} on job {job} ({}){rights}",
            refusal.said
        ),
        lacks_rights: lever == Lever::SiteFactor && says_any(&DENIED),
    })
}
