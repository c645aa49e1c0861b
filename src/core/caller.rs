//! What the caller of long work asks of the threads that do it. The command line asks nothing: a
//! signal ends it.

use std::cell::RefCell;

use super::error::{Error, Result};

pub struct Wishes {
    /// Asked often, so it must be quick.
    pub wants_to_stop: Box<dyn Fn() -> bool>,
    /// Whether replays stay on this thread, since they call the caller's own code.
    pub keeps_replays: bool,
}

thread_local! {
    static WISHES: RefCell<Option<Wishes>> = const { RefCell::new(None) };
}

/// Sets this thread's, and returns those that it had.
#[cfg(feature = "python")]
pub fn replace_wishes(wishes: Option<Wishes>) -> Option<Wishes> {
    WISHES.replace(wishes)
}

/// Work that cannot fail may cut corners once this is true, since its result is thrown away.
pub fn wants_to_stop() -> bool {
    WISHES.with_borrow(|wishes| {
        wishes
            .as_ref()
            .is_some_and(|wishes| (wishes.wants_to_stop)())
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
    WISHES.with_borrow(|wishes| wishes.as_ref().is_some_and(|wishes| wishes.keeps_replays))
}
