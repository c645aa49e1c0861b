//! Proposes the guards that `finalists` tries on a model. They are scaled to the baseline's longest
//! delay and peak backlog on the training jobs.

use super::scenarios::Scenarios;
use crate::core::engine::{Ranked, Sink, State};
use crate::core::error::Result;
use crate::core::model::Guard;
use crate::core::policy::{Policy, work_of};
use crate::core::replay::Replay;
use crate::core::stats::rounded;
use crate::core::workload::time::{Millis, SECOND, Span};

/// At the peak backlog of the training jobs, the guards' waits are these shares of the baseline's
/// longest delay.
const SHARES: [f64; 4] = [0.5, 0.65, 0.8, 0.95];
/// The share of a guard's wait that follows the backlog. A fixed guard would move every job to the
/// front in a busier week. Only a part follows, because the backlog grows faster than the longest
/// delay.
const FOLLOWING: f64 = 0.4;

#[derive(Default)]
struct PeakWork {
    work: f64,
    rounds: usize,
}

impl Sink for PeakWork {
    /// Long queues are sampled less often, so that the work stays proportional to the number of
    /// rounds.
    fn wants_reasons(&mut self, _: Millis, queue_length: usize) -> bool {
        self.rounds += 1;
        self.rounds.is_multiple_of(queue_length / 200 + 1)
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let works = queue.iter().map(|ranked| work_of(state.job(ranked.handle)));
        self.work = self.work.max(works.sum());
    }
}

/// The longest time, in milliseconds, that the cluster would have needed to clear its queue at any
/// point of this replay.
pub fn peak_backlog(baseline: &Replay, is_by_history: bool) -> Result<f64> {
    let policy = Policy {
        history: is_by_history.then(Default::default),
        reserve: None,
        ..baseline.policy.clone()
    };
    let mut peak = PeakWork::default();
    baseline.under(&policy).watch(&mut peak)?;
    Ok(peak.work / f64::from(baseline.workload.catalog.capacity))
}

pub struct Guards {
    longest_delay: Millis,
    /// The guards' waits as shares of `longest_delay`, starting with the loosest.
    shares: Vec<f64>,
    /// `None` where a guard cannot follow the backlog.
    peak_backlog: Option<f64>,
}

impl Guards {
    pub fn fixed(scenarios: &Scenarios) -> Self {
        // If a limit causes the longest delay, the usual guards may be too loose for all other jobs.
        let tighter = SHARES
            .map(|share| rounded(share * scenarios.share_without_limits))
            .into_iter()
            .filter(|&share| share < SHARES[0]);
        Self {
            longest_delay: scenarios.longest_delay,
            shares: tighter.chain(SHARES).rev().collect(),
            peak_backlog: None,
        }
    }

    /// Guards that follow the backlog. The backlog uses estimates from history if `is_by_history`
    /// is set, and the declared estimates otherwise.
    pub fn following(
        baseline: &Replay,
        scenarios: &Scenarios,
        is_by_history: bool,
    ) -> Result<Self> {
        let backlog = peak_backlog(baseline, is_by_history)?;
        Ok(Self {
            peak_backlog: (backlog > 0.0).then_some(backlog),
            ..Self::fixed(scenarios)
        })
    }

    /// Returns each guard with its share of the longest delay, starting with the loosest.
    pub fn all(
        &self,
        width_discount: f64,
        urgent_first: bool,
    ) -> impl Iterator<Item = (f64, Guard)> {
        self.shares.iter().map(move |&share| {
            let wait = share * self.longest_delay as f64;
            let (least, backlog_factor) = self.peak_backlog.map_or((wait, 0.0), |peak| {
                (wait * (1.0 - FOLLOWING), rounded(wait * FOLLOWING / peak))
            });
            let least = Span((rounded(least / SECOND as f64) as Millis).max(1) * SECOND);
            (
                share,
                Guard {
                    least,
                    backlog_factor,
                    width_discount,
                    urgent_first,
                },
            )
        })
    }
}
