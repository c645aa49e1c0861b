//! What the caller of long work asks of the threads that do it. The command line asks nothing: a
//! signal ends it.

use std::cell::RefCell;

use super::error::{Error, Result};

pub struct HypotheticalJobs {
    /// Asked often, so it must be quick.
    pub wants_to_stop: Box<dyn Fn() -> bool>,
    /// Whether replays stay on this thread, since they call the caller's own code.
    pub keeps_replays: bool,
}

thread_local! {
    static HYPOTHETICAL_JOBS: RefCell<Option<HypotheticalJobs>> = const { RefCell::new(None) };
}

/// Sets this thread's, and returns those that it had.
#[cfg(feature = "python")]
pub fn replace_hypothetical_jobs(
    hypothetical_jobs: Option<HypotheticalJobs>,
) -> Option<HypotheticalJobs> {
    HYPOTHETICAL_JOBS.replace(hypothetical_jobs)
}

/// Work that cannot fail may cut corners once this is true, since its result is thrown away.
pub fn wants_to_stop() -> bool {
    HYPOTHETICAL_JOBS.with_borrow(|hypothetical_jobs| {
        hypothetical_jobs
            .as_ref()
            .is_some_and(|hypothetical_jobs| (hypothetical_jobs.wants_to_stop)())
    })
}

pub fn go_on() -> Result<()> {
    if wants_to_stop() {
        Err(Error::Unsuitable("the work was interrupted".into()))
    } else {
        Ok(())
    }
}

pub fn keeps_replays() -> bool {
    HYPOTHETICAL_JOBS.with_borrow(|hypothetical_jobs| {
        hypothetical_jobs
            .as_ref()
            .is_some_and(|hypothetical_jobs| hypothetical_jobs.keeps_replays)
    })
}
