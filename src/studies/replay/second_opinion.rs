//! Scores the queue of one round with a different order than the one that is replayed. The second
//! order observes every event of the replay, so an order that learns, such as fair share, is up to
//! date when that round comes.

use rustc_hash::FxHashMap;

use crate::core::engine::{Change, Handle, Job, JobId, Ranked, Sink, State};
use crate::core::error::Result;
use crate::core::model::{Load, Overdue};
use crate::core::policy::{Event, OwnedPolicyParts, Policy, PolicyParts};
use crate::core::replay::Replay;
use crate::core::workload::time::Millis;

struct Observer {
    policy_parts: OwnedPolicyParts,
    /// A state with only the clock and the catalog, which is all that an order reads when it
    /// observes an event.
    clock: State,
    waiting: FxHashMap<JobId, Job>,
    at: Millis,
    load: Load,
    outcome: Option<Result<Vec<f64>>>,
}

impl Observer {
    fn score(&mut self, queue: &[Ranked], state: &State) -> Result<Vec<f64>> {
        // The notes on the jobs were written by the replayed order, so the second order must not
        // see them.
        let state = &state.clone();
        state.forget_notes();
        let jobs: Vec<Handle> = queue.iter().map(|ranked| ranked.handle).collect();
        for &job in &jobs {
            self.waiting.remove(&state.job(job).id);
        }

        let ranker = self.policy_parts.split().0;
        // A replay does not report the jobs that were rejected or cancelled.
        for gone in self.waiting.values() {
            ranker.observe(Event::Withdrawn, gone, state)?;
        }
        ranker.begin_round(&mut jobs.iter().map(|&job| state.job(job)), state);
        ranker.follow_guard(Overdue::NOBODY, self.load);
        let mut scores = vec![f64::NAN; jobs.len()];
        ranker.score(&jobs, state, &mut scores).map(|()| scores)
    }
}

impl Sink for Observer {
    fn changed(&mut self, change: Change, job: &Job, now: Millis) {
        if self.outcome.is_some() || job.tokens() > self.clock.cluster.capacity() {
            return;
        }
        let event = match change {
            Change::Submitted => Event::Submitted,
            Change::Started => Event::Started,
            Change::Yielded { .. } => Event::Yielded,
            Change::Finished { .. } | Change::Cancelled => Event::Finished,
        };
        self.waiting.remove(&job.id);
        if matches!(event, Event::Submitted | Event::Yielded) {
            self.waiting.insert(job.id, job.clone());
        }
        self.clock.cluster.now = now.max(self.clock.now());
        let ranker = self.policy_parts.split().0;
        self.outcome = ranker.observe(event, job, &self.clock).err().map(Err);
    }

    fn wants_reasons(&mut self, now: Millis, queue_length: usize) -> bool {
        self.outcome.is_none() && now >= self.at && queue_length >= 2
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        self.outcome = Some(self.score(queue, state));
    }
}

/// Returns the scores that `policy` gives the queue that [`round_at`](super::snapshot::round_at)
/// finds.
pub fn scores_at(replay: &Replay, policy: &Policy, at: Millis, load: Load) -> Result<Vec<f64>> {
    let mut observer = Observer {
        policy_parts: policy.policy_parts(replay.workload.catalog, replay.rules)?,
        clock: replay.empty_state(),
        waiting: FxHashMap::default(),
        at,
        load,
        outcome: None,
    };
    replay.watch(&mut observer)?;
    observer.outcome.unwrap_or(Ok(Vec::new()))
}
