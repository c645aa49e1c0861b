//! How long a plan takes a job to run.

use crate::core::engine::Job;
use crate::core::estimate::doubled_past;
use crate::core::model::Reserve;
use crate::core::workload::NO_LIMIT;
use crate::core::workload::time::Millis;

/// With no [`Reserve`], plans go by the declared estimates.
#[derive(Debug, Clone, Copy)]
pub struct Durations(pub Option<Reserve>);

impl Durations {
    /// For a job that asks to start. Next to an overdue job, a hopeful estimate from history does
    /// not count.
    #[inline]
    pub fn waiting(self, job: &Job, is_guarding: bool) -> Millis {
        left_of(self.in_all(job, job.estimate(), is_guarding), job)
    }

    /// The whole run of a waiting job, were this its estimate. It never falls as the estimate
    /// rises.
    #[inline]
    pub fn in_all(self, job: &Job, estimate: Millis, is_guarding: bool) -> Millis {
        let Some(reserve) = self.0 else {
            return job.declared;
        };
        scaled(job, estimate, reserve.waiting_factor).max(if is_guarding {
            job.declared
        } else {
            0
        })
    }

    /// For a job that has just started.
    pub fn running(self, job: &Job) -> Millis {
        left_of(
            self.0.map_or(job.declared, |reserve| {
                scaled(job, job.estimate(), reserve.running_factor)
            }),
            job,
        )
    }

    /// For a job that has outrun its `expected` stint, and has now `run` for that long.
    pub fn extended(self, job: &Job, expected: Millis, run: Millis) -> Millis {
        let doubled = doubled_past(expected, run);
        let until_limit = (job.request.limit - job.progress()).saturating_add(job.restart);
        // A replay kills a job at its limit, but a real cluster may let it go on.
        if self.0.is_some() && until_limit > run {
            doubled.min(until_limit)
        } else {
            doubled
        }
    }
}

/// The estimate times a factor, within the limit. With no limit, a factor cannot lift it past the
/// declared estimate.
#[inline]
fn scaled(job: &Job, estimate: Millis, factor: f64) -> Millis {
    let most = if job.request.limit == NO_LIMIT {
        job.declared.max(estimate)
    } else {
        job.request.limit
    };
    ((estimate as f64 * factor) as Millis).clamp(1, most)
}

/// What a job that was yielded still needs of a whole run.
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
