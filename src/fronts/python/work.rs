//! Work without the GIL that Ctrl-C stops, and its errors as exceptions.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::core::caller::{HypotheticalJobs, replace_hypothetical_jobs};
use crate::core::error::{Error, Result};

const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

pyo3::import_exception!(ares._errors, AresError);

/// A setting as a keyword argument.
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

/// The first exception that Python raised while the work went on. It ends the work, and then it is
/// raised again.
#[derive(Debug, Clone, Default)]
pub struct Raised(Arc<std::sync::Mutex<Option<PyErr>>>);

impl Raised {
    pub fn keep(&self, exception: PyErr) -> Error {
        self.0
            .lock()
            .into_iter()
            .zip([exception])
            .for_each(|(mut kept, exception)| _ = kept.get_or_insert(exception));
        Error::Unsuitable("the policy raised an exception".into())
    }

    fn outcome<T>(&self, result: Result<T>) -> PyResult<T> {
        self.0
            .lock()
            .ok()
            .and_then(|mut kept| kept.take())
            .map_or_else(|| result.map_err(exception), Err)
    }

    /// Runs Python's handlers of signals, and says whether one raised.
    fn has_signal(&self) -> bool {
        Python::attach(|py| py.check_signals())
            .map_err(|exception| self.keep(exception))
            .is_err()
    }
}

/// Does the work on so many threads, or with 0 on all cores. They are its own, so a forked process
/// lacks none.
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
            replace_hypothetical_jobs(Some(HypotheticalJobs {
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
                match receiver.recv_timeout(BETWEEN_LOOKS) {
                    Ok(result) => return result,
                    Err(RecvTimeoutError::Timeout) => {
                        _ = must_stop.fetch_or(raised.has_signal(), Ordering::Relaxed)
                    }
                    // The scope passes the panic on.
                    Err(RecvTimeoutError::Disconnected) => {
                        return Err(Error::Unsuitable("the work broke off".into()));
                    }
                }
            }
        })
    });
    raised.outcome(result)
}

/// For work that calls the user's code, which may count on its thread and on running alone.
pub fn on_this_thread<T: Send>(
    py: Python,
    raised: &Raised,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    /// Puts an outer call's wishes back, even after a panic.
    struct Restore(Option<HypotheticalJobs>);

    impl Drop for Restore {
        fn drop(&mut self) {
            replace_hypothetical_jobs(self.0.take());
        }
    }

    let result = py.detach(|| {
        let (raised, last_look, has_stopped) =
            (raised.clone(), Cell::new(Instant::now()), OnceLock::new());
        let wants_to_stop = move || {
            if last_look.get().elapsed() > BETWEEN_LOOKS {
                last_look.set(Instant::now());
                raised.has_signal().then(|| has_stopped.set(()));
            }
            has_stopped.get().is_some()
        };
        let _outer = Restore(replace_hypothetical_jobs(Some(HypotheticalJobs {
            wants_to_stop: Box::new(wants_to_stop),
            keeps_replays: true,
        })));
        work()
    });
    raised.outcome(result)
}
