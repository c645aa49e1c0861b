//! Runs the work of a call with the GIL released, and lets Ctrl-C stop it. Python handles signals
//! only when asked to, so this module polls for them and tells the work through `core::caller`. It
//! also converts errors to Python exceptions.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::core::caller::{CallerHooks, replace_hooks};
use crate::core::error::{Error, Result};

/// How often Python is asked whether a signal has arrived.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pyo3::import_exception!(ares._errors, AresError);

/// Spells the name of a setting as a Python keyword argument, for use in messages.
pub fn keyword(setting: &str) -> String {
    format!(
        "`{}`",
        if ["from", "for"].contains(&setting) {
            format!("{setting}_")
        } else {
            setting.replace('-', "_")
        }
    )
}

/// Converts an error to an `OSError` if it is an I/O error, and to an `AresError` otherwise.
pub fn exception(error: Error) -> PyErr {
    let text = match error.spelled(keyword) {
        Error::Io {
            action,
            path,
            source,
        } => {
            return std::io::Error::new(source.kind(), format!("cannot {action} {path}: {source}"))
                .into();
        }
        other => other.to_string(),
    };
    let hint = "\nIn Python, an option is a keyword: --capacity 64 is capacity=64, and --unit \
                limit=m is unit={\"limit\": \"m\"}.";
    AresError::new_err(if text.contains(" --") || text.contains("(--") {
        text + hint
    } else {
        text
    })
}

/// Holds the first exception that Python raised during the work. The exception ends the work, and
/// is raised again when the call returns.
#[derive(Debug, Clone, Default)]
pub struct Raised(Arc<std::sync::Mutex<Option<PyErr>>>);

impl Raised {
    /// Stores the exception unless one is already stored, and returns an error that ends the work.
    pub fn keep(&self, exception: PyErr) -> Error {
        if let Ok(mut kept) = self.0.lock() {
            kept.get_or_insert(exception);
        }
        Error::Unsuitable("the policy raised an exception".into())
    }

    /// Returns the stored exception if there is one, and the work's result otherwise.
    fn outcome<T>(&self, result: Result<T>) -> PyResult<T> {
        let kept = self.0.lock().ok().and_then(|mut kept| kept.take());
        match kept {
            Some(raised) => Err(raised),
            None => result.map_err(exception),
        }
    }

    /// Runs Python's signal handlers, and returns whether one of them raised an exception.
    fn has_signal(&self) -> bool {
        Python::attach(|py| py.check_signals())
            .map_err(|exception| self.keep(exception))
            .is_err()
    }
}

/// Runs the work on `threads` threads, or on all cores if that is 0. Each call starts a new thread
/// pool, because a forked process would not inherit the threads of a global pool.
pub fn in_parallel<T: Send>(
    py: Python,
    threads: usize,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    let (raised, must_stop) = (Raised::default(), Arc::new(AtomicBool::new(false)));
    let for_workers = must_stop.clone();
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .start_handler(move |_| {
            let must_stop = for_workers.clone();
            replace_hooks(Some(CallerHooks {
                wants_to_stop: Box::new(move || must_stop.load(Ordering::Relaxed)),
                keeps_replays: false,
            }));
        });
    let pool = pool
        .build()
        .map_err(|error| AresError::new_err(format!("cannot start the threads: {error}")))?;
    let result = py.detach(|| {
        let (sender, receiver) = mpsc::channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| _ = sender.send(work()));
            loop {
                match receiver.recv_timeout(SIGNAL_CHECK_INTERVAL) {
                    Ok(result) => return result,
                    Err(RecvTimeoutError::Timeout) => {
                        _ = must_stop.fetch_or(raised.has_signal(), Ordering::Relaxed)
                    }
                    // The work has panicked, and the scope will propagate the panic.
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(Error::Unsuitable("the work broke off".into()));
                    }
                }
            }
        })
    });
    raised.outcome(result)
}

/// Runs the work on the calling thread. This is for work that calls the user's code, which may rely
/// on staying on its thread and on not being called concurrently.
pub fn on_this_thread<T: Send>(
    py: Python,
    raised: &Raised,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    /// Restores the thread-local state of an enclosing call, even after a panic.
    struct Restore(Option<CallerHooks>);

    impl Drop for Restore {
        fn drop(&mut self) {
            replace_hooks(self.0.take());
        }
    }

    let result = py.detach(|| {
        let (raised, last_check, has_stopped) =
            (raised.clone(), Cell::new(Instant::now()), OnceLock::new());
        let wants_to_stop = move || {
            if last_check.get().elapsed() > SIGNAL_CHECK_INTERVAL {
                last_check.set(Instant::now());
                raised.has_signal().then(|| has_stopped.set(()));
            }
            has_stopped.get().is_some()
        };
        let _outer = Restore(replace_hooks(Some(CallerHooks {
            wants_to_stop: Box::new(wants_to_stop),
            keeps_replays: true,
        })));
        work()
    });
    raised.outcome(result)
}
