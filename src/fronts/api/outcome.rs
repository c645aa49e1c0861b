//! The result of a replay, as the Rust API returns it. `Simulation` creates an `Outcome`, which
//! exposes the metrics and the schedule without exposing the engine's types.

use std::fmt;
use std::sync::Arc;

use crate::core::message::Message;
use crate::core::replay::Fate;
use crate::studies::replay::{Run, Setup};

/// The metrics of one replay, and what became of each job.
#[derive(Clone)]
pub struct Outcome {
    setup: Arc<Setup>,
    run: Arc<Run>,
    warnings: Vec<Message>,
}

/// One job of a replay. Times are milliseconds from the window's first submission, and `None` if
/// the job never ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobResult<'o> {
    /// The job's id in the trace.
    pub id: &'o str,
    /// The job's AU (team), or an empty string if the trace has none.
    pub au: &'o str,
    /// The job's user, or an empty string if the trace has none.
    pub user: &'o str,
    /// The number of tokens that the job needs.
    pub tokens: u32,
    /// The time at which the job was submitted.
    pub submit_ms: i64,
    /// The time at which the job first started.
    pub first_start_ms: Option<i64>,
    /// The time at which the job finished.
    pub finish_ms: Option<i64>,
    /// The total time that the job spent waiting.
    pub delay_ms: Option<i64>,
    /// The number of times that the job was paused for a more important job.
    pub yields: u32,
    /// How the job ended.
    pub fate: Fate,
}

impl Outcome {
    pub(super) fn new(setup: Arc<Setup>, run: Run, mut warnings: Vec<Message>) -> Self {
        warnings.extend(run.warnings());
        Self {
            setup,
            run: Arc::new(run),
            warnings,
        }
    }

    /// The mean delay in minutes; `None` if no job ran.
    pub fn mean_delay_min(&self) -> Option<f64> {
        self.run.metrics.delay_min.map(|delay| delay.mean)
    }

    /// The longest delay in minutes; `None` if no job ran.
    pub fn max_delay_min(&self) -> Option<f64> {
        self.run.metrics.delay_min.map(|delay| delay.max)
    }

    /// The jobs of the window, in order of submission.
    pub fn jobs(&self) -> impl ExactSizeIterator<Item = JobResult<'_>> {
        let (trace, workload, schedule) =
            (&self.setup.trace, self.setup.workload(), &self.run.schedule);
        workload
            .measured()
            .collect::<Vec<_>>()
            .into_iter()
            .map(move |job| {
                let (request, record) = (&workload.requests[job], schedule.jobs[job]);
                let if_ran = |time: i64| record.ran().then(|| time - workload.origin());
                JobResult {
                    id: trace.id(request),
                    au: trace.catalog.aus.name(request.au),
                    user: trace.catalog.users.get(request.user),
                    tokens: request.tokens,
                    submit_ms: schedule.arrival(&workload, job) - workload.origin(),
                    first_start_ms: if_ran(record.first_start),
                    finish_ms: if_ran(record.finish),
                    delay_ms: schedule.delay(&workload, job),
                    yields: record.yields,
                    fate: record.fate,
                }
            })
    }

    /// Returns warnings to read before trusting the metrics, for example that the policy depends on
    /// a field that the trace lacks.
    pub fn warnings(&self) -> &[Message] {
        &self.warnings
    }

    /// Returns every metric as JSON, in the form of one entry of `runs` in `ares replay --json`.
    pub fn to_json(&self) -> String {
        serde_json::json!(self.run.metrics).to_string()
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outcome").field(&self.run.metrics).finish()
    }
}
