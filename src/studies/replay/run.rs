//! Holds `Run`, the result of one policy's replay. It also has the helpers that run replays in
//! parallel and verify their schedules.

use rayon::prelude::*;
use serde::Serialize;

use super::filling::Filling;
use crate::core::caller;
use crate::core::error::{Error, Result, quoted};
use crate::core::message::Message;
use crate::core::policy::{Admission, Rules};
use crate::core::replay::check::check;
use crate::core::replay::metrics::Metrics;
use crate::core::replay::reason_check::check_reasons;
use crate::core::replay::{Replay, Schedule, pools, site_check};
use crate::studies::verdict::{Evidence, Judgement};

/// One policy's schedule and its metrics.
#[derive(Debug, Serialize)]
pub struct Run {
    pub policy: String,
    /// `None` for the recorded schedule.
    pub admission: Option<Admission>,
    #[serde(rename = "oracle", skip_serializing_if = "std::ops::Not::not")]
    pub is_oracle: bool,
    #[serde(skip)]
    pub has_guard: bool,
    /// Set for every run of a comparison except the baseline.
    #[serde(flatten)]
    pub judgement: Option<Judgement>,
    #[serde(flatten)]
    pub metrics: Metrics,
    /// Set in a comparison that has rounds.
    #[serde(flatten)]
    pub idle_split: Option<IdleSplit>,
    /// Set if the policy fills between rounds and the baseline does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filling: Option<Filling>,
    /// Empty outside a comparison.
    #[serde(skip)]
    pub evidence: Evidence,
    #[serde(skip)]
    pub schedule: Schedule,
}

impl Run {
    pub fn of(replay: &Replay) -> Result<Self> {
        let mut run = Self::with_schedule(replay, replay.run()?);
        if replay.policy.is_recorded() && !replay.workload.too_wide.is_empty() {
            run.metrics = Metrics::of_record(&replay.workload)?;
        }
        Ok(run)
    }

    pub fn with_schedule(replay: &Replay, schedule: Schedule) -> Self {
        Self {
            policy: replay.policy.name.clone(),
            admission: (!replay.policy.is_recorded()).then(|| replay.admission()),
            is_oracle: replay.policy.is_oracle,
            has_guard: replay.policy.guard.is_some(),
            metrics: Metrics::of(&replay.workload, &schedule),
            schedule,
            judgement: None,
            idle_split: None,
            filling: None,
            evidence: Evidence::default(),
        }
    }

    /// Warns of anything that makes the metrics misleading or the replay slow.
    pub fn warnings(&self) -> Vec<Message> {
        /// From about this length, planning the whole queue in each round takes most of a replay's
        /// time.
        const LONG_QUEUE: i64 = 2000;
        let name = quoted(&self.policy);
        let Metrics {
            rejected,
            peak_queue,
            ..
        } = &self.metrics;
        let plans_all = self.admission
            == Some(Admission::Conservative {
                depth: Admission::NO_DEPTH,
            });
        let found = [
            self.is_oracle.then(|| {
                format!("{name} knows the true run times, which no real scheduler does").into()
            }),
            (*rejected > 0).then(|| {
                format!(
                    "{name} rejects {rejected} jobs that it could never start, so its delays \
                     cover fewer jobs"
                )
                .into()
            }),
            (plans_all && *peak_queue > LONG_QUEUE).then(|| {
                let text = format!(
                    "{name} planned a queue of up to {peak_queue} jobs, which is slow; %s bounds \
                     that, as Slurm does at 500"
                );
                Message::after_input(text, &["depth"])
            }),
        ];
        found.into_iter().flatten().collect()
    }
}

/// The token-minutes that were idle while jobs waited, split by cause.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct IdleSplit {
    /// The part that would disappear if there were a round at every event.
    pub idle_token_min_from_round: f64,
    pub idle_token_min_from_order: f64,
}

/// Runs `work` on each item, with as many items in parallel as memory allows. `jobs` is the size of
/// one item's replay, whose memory grows with its number of jobs.
pub fn each<I: Sync, T: Send>(
    items: &[I],
    jobs: usize,
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    const JOBS_IN_FLIGHT: usize = 8_000_000;
    if caller::keeps_replays() {
        return items.iter().map(work).collect();
    }
    let batches = items.chunks((JOBS_IN_FLIGHT / jobs.max(1)).max(1));
    batches
        .flat_map(|batch| {
            batch
                .par_iter()
                .with_max_len(1)
                .map(&work)
                .collect::<Vec<_>>()
        })
        .collect()
}

/// Verifies a schedule, and the reasons that its rounds give, with code that shares nothing with
/// the engine.
pub fn verify(replay: &Replay, schedule: &Schedule) -> Result<()> {
    let (workload, name) = (&replay.workload, &replay.policy.name);
    let wrong = |fault: String| {
        Error::Unsuitable(format!(
            "the schedule of `{name}` is wrong: {fault}. Please report this"
        ))
    };
    if !workload.catalog.pools.is_empty() {
        return pools::each(replay, |pool, jobs| {
            let pool_schedule = pool.run()?;
            let is_part = jobs
                .iter()
                .zip(&pool_schedule.jobs)
                .all(|(&job, record)| schedule.jobs.get(job) == Some(record));
            if is_part {
                verify(pool, &pool_schedule)
            } else {
                Err(wrong("it is not the join of its pools' schedules".into()))
            }
        });
    }
    let fault = match workload.catalog.site.as_deref() {
        None => match check(workload, schedule, replay.policy, replay.rules) {
            Ok(()) => check_reasons(replay, schedule)?,
            Err(fault) => Some(fault),
        },
        Some(site) => match site_check::check(workload, site, schedule) {
            Ok(()) => site_check::check_reasons(replay, site, schedule)?,
            Err(fault) => Some(fault),
        },
    };
    fault.map(wrong).map_or(Ok(()), Err)
}

pub(super) fn idle_split(replay: &Replay, metrics: &Metrics) -> Result<Option<IdleSplit>> {
    if replay.rules.round == 0 {
        return Ok(None);
    }
    // Only the rounds inside the window are removed. The state at its start stays the same.
    let at_once = Run::of(&Replay {
        rules: Rules {
            round: 0,
            ..replay.rules
        },
        ..*replay
    })?;
    let (all, left) = (
        metrics.idle_token_min_while_queued,
        at_once.metrics.idle_token_min_while_queued,
    );
    Ok(Some(IdleSplit {
        idle_token_min_from_round: (all - left).max(0.0),
        idle_token_min_from_order: left.min(all),
    }))
}
