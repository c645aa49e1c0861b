//! The caller of long-running work can install per-thread hooks here, to interrupt the work or to
//! keep replays on the calling thread. The Python bindings do so. The command line installs none,
//! because a signal simply ends the process.

use std::cell::RefCell;

use super::error::{Error, Result};

/// The hooks that a caller has installed on one thread.
pub struct CallerHooks {
    /// This is polled often, so it must be fast.
    pub wants_to_stop: Box<dyn Fn() -> bool>,
    /// Whether replays must stay on this thread, because they call back into the caller's code.
    pub keeps_replays: bool,
}

thread_local! {
    static HOOKS: RefCell<Option<CallerHooks>> = const { RefCell::new(None) };
}

/// Installs the hooks of this thread, and returns the previous ones.
#[cfg(feature = "python")]
pub fn replace_hooks(hooks: Option<CallerHooks>) -> Option<CallerHooks> {
    HOOKS.replace(hooks)
}

/// Whether the caller has asked to stop. Work that cannot return an error may then finish early
/// with an incomplete result, because that result is discarded.
pub fn wants_to_stop() -> bool {
    HOOKS.with_borrow(|hooks| hooks.as_ref().is_some_and(|hooks| (hooks.wants_to_stop)()))
}

/// Returns an error if the caller has asked to stop.
pub fn check_interrupted() -> Result<()> {
    if wants_to_stop() {
        Err(Error::Unsuitable("the work was interrupted".into()))
    } else {
        Ok(())
    }
}

pub fn keeps_replays() -> bool {
    HOOKS.with_borrow(|hooks| hooks.as_ref().is_some_and(|hooks| hooks.keeps_replays))
}
