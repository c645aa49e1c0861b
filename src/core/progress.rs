//! Long-running work reports its progress here, and the command line polls it to show that progress
//! in the terminal. No result depends on this module.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

static CURRENT: Mutex<Option<Current>> = Mutex::new(None);
static STAGES_BEGUN: AtomicU64 = AtomicU64::new(0);
static STEPS_DONE: AtomicU64 = AtomicU64::new(0);
static JOBS_REPLAYED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
struct Current {
    name: &'static str,
    counter: &'static AtomicU64,
    total: u64,
}

fn current() -> MutexGuard<'static, Option<Current>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A phase of work whose total size is known. The stage ends when it is dropped. A stage that
/// begins inside another counts as part of the outer one, and is not shown separately.
pub struct Stage {
    is_shown: bool,
}

impl Stage {
    const STEPS_OF_A_SHARE: usize = 1000;

    fn begin(name: &'static str, counter: &'static AtomicU64, total: usize) -> Self {
        let mut current = current();
        let is_shown = current.is_none();
        if is_shown {
            counter.store(0, Relaxed);
            STAGES_BEGUN.fetch_add(1, Relaxed);
            *current = Some(Current {
                name,
                counter,
                total: total.max(1) as u64,
            });
        }
        Self { is_shown }
    }

    /// Begins a stage that replays `jobs` jobs in total. The replays report progress themselves.
    pub fn of_replays(name: &'static str, jobs: usize) -> Self {
        Self::begin(name, &JOBS_REPLAYED, jobs)
    }

    /// Begins a stage whose work calls [`Self::step`] `steps` times.
    pub fn of_steps(name: &'static str, steps: usize) -> Self {
        Self::begin(name, &STEPS_DONE, steps)
    }

    /// Begins a stage whose work reports the completed fraction with [`Self::set_share`].
    pub fn of_shares(name: &'static str) -> Self {
        Self::of_steps(name, Self::STEPS_OF_A_SHARE)
    }

    pub fn step(&self) {
        STEPS_DONE.fetch_add(self.is_shown.into(), Relaxed);
    }

    pub fn set_share(&self, done: f64) {
        if self.is_shown {
            STEPS_DONE.store((done * Self::STEPS_OF_A_SHARE as f64) as u64, Relaxed);
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if self.is_shown {
            *current() = None;
        }
    }
}

/// Counts the jobs that one replay has finished. It reports them in batches, so that threads rarely
/// contend for the shared counter.
#[derive(Clone, Default)]
pub struct FinishedJobs(u64);

impl FinishedJobs {
    const BATCH: u64 = 64;

    #[inline]
    pub fn add_one(&mut self) {
        self.0 += 1;
        if self.0.is_multiple_of(Self::BATCH) {
            JOBS_REPLAYED.fetch_add(Self::BATCH, Relaxed);
        }
    }
}

/// The stage that is in progress.
#[cfg(feature = "cli")]
pub struct Report {
    /// Each stage gets a new number, so that a caller can tell when the stage has changed.
    pub number: u64,
    pub name: &'static str,
    /// The completed fraction, from 0 to 1.
    pub share: f64,
}

#[cfg(feature = "cli")]
pub fn report() -> Option<Report> {
    current().map(
        |Current {
             name,
             counter,
             total,
         }| Report {
            number: STAGES_BEGUN.load(Relaxed),
            name,
            share: (counter.load(Relaxed) as f64 / total as f64).min(1.0),
        },
    )
}
