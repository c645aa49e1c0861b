//! The one change that Ares makes to a live queue.

use super::command;
use super::journal::Lever;
use crate::core::error::{Error, Result};

/// Sets a job's lever. Returns false if the job had ended or started by then.
pub fn update(job: &str, lever: Lever, value: i64) -> Result<bool> {
    const GONE: [&str; 4] = [
        "already finished",
        "already completing or completed",
        "Invalid job id",
        "no longer pending",
    ];
    match command::ask(
        "scontrol",
        &[
            "update",
            &format!("JobId={job}"),
            &format!("{lever:?}={value}"),
        ],
    )? {
        Ok(_) => Ok(true),
        Err(refusal) if GONE.iter().any(|words| refusal.said.contains(words)) => Ok(false),
        Err(refusal) if refusal.is_controller_down() => Err(refusal.into()),
        Err(refusal) => {
            let rights = if lever == Lever::SiteFactor {
                "SiteFactor needs an operator's rights; --nice works on your own jobs"
            } else {
                "Nice on other users' jobs needs an operator's rights"
            };
            Err(Error::Slurm(format!(
                "Slurm refused to set {lever:?}={value} on job {job} ({}). {rights}",
                refusal.said
            )))
        }
    }
}
