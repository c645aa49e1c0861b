//! Parses a job's state, either from the name that `sacct` prints or from the number that Slurm's
//! database stores.

use crate::edges::table::settings::Format;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobState {
    Pending,
    /// The job is running or suspended.
    Running,
    /// The job was cancelled or missed its deadline. It may never have started.
    Withdrawn,
    /// Another cluster of a federation took the job, so it never ran here.
    Revoked,
    TimedOut,
    /// The row ends where the job changed its size, and another row continues from there.
    Resizing,
    /// This attempt is over, and the job may run again.
    Requeued,
    /// The job ended in another way, or the row gives no state.
    Other,
}

impl JobState {
    #[inline]
    pub fn read(text: &str, format: Format) -> Self {
        if text.is_empty() {
            return Self::Other;
        }
        if let Some(number) = text
            .parse::<f64>()
            .ok()
            .filter(|_| format == Format::SlurmDatabase)
        {
            return Self::of_number(number as u32);
        }
        // The state may have a suffix, as in `CANCELLED by 1234`, or be truncated, as in
        // `CANCELLED+`.
        let word = text.split([' ', '+']).next().unwrap_or_default();
        let is_any = |names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name));
        match () {
            () if is_any(&["PENDING", "PD"]) => Self::Pending,
            () if is_any(&["RUNNING", "R", "SUSPENDED", "S"]) => Self::Running,
            () if is_any(&["CANCELLED", "CA", "DEADLINE", "DL"]) => Self::Withdrawn,
            () if is_any(&["RV"]) || text.ends_with("REVOKED") => Self::Revoked,
            () if is_any(&["TIMEOUT", "TO"]) => Self::TimedOut,
            () if is_any(&["RESIZING", "RS"]) => Self::Resizing,
            () if is_any(&["REQUEUED", "RQ", "NODE_FAIL", "NF", "PREEMPTED", "PR"]) => {
                Self::Requeued
            }
            () => Self::Other,
        }
    }

    /// The numbers are those of `slurm.h`: a base state in the lowest byte, and flags above it.
    fn of_number(number: u32) -> Self {
        const REQUEUED: u32 = 1 << 10;
        const RESIZING: u32 = 1 << 13;
        const REVOKED: u32 = 1 << 19;
        match number & 0xff {
            _ if number & REVOKED != 0 => Self::Revoked,
            _ if number & RESIZING != 0 => Self::Resizing,
            _ if number & REQUEUED != 0 => Self::Requeued,
            0 => Self::Pending,
            1 | 2 => Self::Running,
            4 | 10 => Self::Withdrawn,
            6 => Self::TimedOut,
            7 | 8 => Self::Requeued,
            _ => Self::Other,
        }
    }
}
