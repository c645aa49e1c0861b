//! The durations that a scheduler assumes for jobs when it makes reservations and backfills.

use crate::core::engine::Job;
use crate::core::estimate::doubled_past;
use crate::core::model::Reserve;
use crate::core::workload::NO_LIMIT;
use crate::core::workload::time::{Millis, SECOND};

/// Computes the assumed durations. With a [`Reserve`] they are scaled estimates from history, and
/// without one they are the declared estimates.
#[derive(Debug, Clone, Copy)]
pub struct Durations(pub Option<Reserve>);

impl Durations {
    /// The duration of a waiting job if it starts. `is_guarding` says that an overdue job is being
    /// protected, in which case the whole run is assumed to take at least the declared estimate.
    #[inline]
    pub fn waiting(self, job: &Job, is_guarding: bool) -> Millis {
        left_of(self.in_all(job, job.estimate(), is_guarding), job)
    }

    /// The whole run of a waiting job, if its estimate were `estimate`. The result never falls as
    /// the estimate rises.
    #[inline]
    pub fn in_all(self, job: &Job, estimate: Millis, is_guarding: bool) -> Millis {
        let Some(reserve) = self.0 else {
            return job.declared;
        };
        let least = if is_guarding { job.declared } else { 0 };
        scaled(job, estimate, reserve.waiting_factor).max(least)
    }

    /// The duration of a job that has just started.
    pub fn running(self, job: &Job) -> Millis {
        let whole = self.0.map_or(job.declared, |reserve| {
            scaled(job, job.estimate(), reserve.running_factor)
        });
        left_of(whole, job)
    }

    /// The next duration to assume for a job that has overrun its `expected` duration. Both count
    /// from the job's latest start.
    pub fn extended(self, job: &Job, expected: Millis) -> Millis {
        let until_limit = (job.request.limit - job.progress()).saturating_add(job.restart);
        if expected >= until_limit {
            // A real cluster takes some seconds to kill a job. Doubling the whole run would postpone
            // a reservation by the length of that run, just when its tokens are about to be free.
            return expected.saturating_add((expected - until_limit).max(SECOND));
        }
        let doubled = expected.max(1).saturating_mul(2);
        match self.0 {
            Some(_) => doubled.min(until_limit),
            None => doubled,
        }
    }
}

/// The estimate times a factor, but at most the job's limit. If the job has no limit, the factor
/// cannot raise the estimate above the declared one.
#[inline]
fn scaled(job: &Job, estimate: Millis, factor: f64) -> Millis {
    let most = if job.request.limit == NO_LIMIT {
        job.declared.max(estimate)
    } else {
        job.request.limit
    };
    ((estimate as f64 * factor) as Millis).clamp(1, most)
}

/// The part of a whole run that a job still needs, given its progress before it yielded.
#[inline]
fn left_of(whole: Millis, job: &Job) -> Millis {
    match job.progress() {
        0 => whole,
        progress => {
            let left = doubled_past(whole, progress).min(job.request.limit) - progress;
            left.max(1).saturating_add(job.restart)
        }
    }
}
