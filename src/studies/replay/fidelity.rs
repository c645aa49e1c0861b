//! Measures how close the simulated waits are to the recorded ones. Comparisons and `validate`
//! report the result, and a simulation that is `far` from the record withholds the advice to adopt
//! a policy.

use serde::{Deserialize, Serialize};

use crate::core::error::Result;
use crate::core::replay::{Replay, Schedule};
use crate::core::stats::{mean, ratio, spearman};
use crate::core::workload::Workload;
use crate::core::workload::time::minutes;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Closeness {
    Close,
    Rough,
    Far,
}

/// One job's wait for its first start, in minutes.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    pub job: usize,
    pub recorded: f64,
    pub replayed: f64,
}

/// The measured jobs that started both in the record and in the replay.
pub fn waits(workload: &Workload, schedule: &Schedule) -> Vec<Wait> {
    let wait = |job: usize| {
        let (record, submit) = (schedule.jobs[job], workload.requests[job].submit);
        let recorded = minutes(workload.recorded_start(job).filter(|_| record.ran())? - submit);
        Some(Wait {
            job,
            recorded,
            replayed: minutes(record.first_start - schedule.arrival(workload, job)),
        })
    };
    workload.measured().filter_map(wait).collect()
}

/// Statistics that compare the recorded and the simulated waits of the same jobs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Agreement {
    pub jobs: usize,
    pub recorded_mean_min: f64,
    pub replayed_mean_min: f64,
    pub mean_abs_error_min: f64,
    /// `None` if either side has the same wait for every job.
    pub spearman: Option<f64>,
}

impl Agreement {
    /// A real scheduler takes a few seconds to start any job, so errors below this many minutes are
    /// ignored.
    const NEGLIGIBLE_MIN: f64 = 5.0 / 60.0;

    pub fn of(waits: &[Wait]) -> Option<Self> {
        let (recorded, replayed): (Vec<f64>, Vec<f64>) = waits
            .iter()
            .map(|wait| (wait.recorded, wait.replayed))
            .unzip();
        Some(Self {
            jobs: waits.len(),
            recorded_mean_min: mean(recorded.iter().copied())?,
            replayed_mean_min: mean(replayed.iter().copied())?,
            mean_abs_error_min: mean(
                waits
                    .iter()
                    .map(|wait| (wait.recorded - wait.replayed).abs()),
            )?,
            spearman: spearman(&recorded, &replayed),
        })
    }

    /// The simulated mean wait divided by the recorded one.
    pub fn share(&self) -> Option<f64> {
        ratio(self.replayed_mean_min, self.recorded_mean_min)
    }

    /// Whether jobs hardly waited, in the record and in the replay.
    pub fn is_uncongested(&self) -> bool {
        self.recorded_mean_min.max(self.replayed_mean_min) <= Self::NEGLIGIBLE_MIN
    }

    /// Grades the agreement. `docs/sites.md` documents these thresholds.
    pub fn closeness(&self) -> Closeness {
        let (share, spearman) = (
            self.share().unwrap_or(f64::INFINITY),
            self.spearman.unwrap_or(0.0),
        );
        let error = self.mean_abs_error_min / self.recorded_mean_min;
        let is_close = (0.85..=1.15).contains(&share) && spearman >= 0.75 && error <= 0.6;
        if self.mean_abs_error_min <= Self::NEGLIGIBLE_MIN || is_close {
            Closeness::Close
        } else if (0.5..=2.0).contains(&share) && spearman >= 0.4 {
            Closeness::Rough
        } else {
            Closeness::Far
        }
    }
}

/// The summary of fidelity that is reported with a comparison.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fidelity {
    pub verdict: Closeness,
    /// The name of the policy that represents the real cluster's scheduler.
    pub policy: String,
    pub wait: Agreement,
    /// The share of the jobs that ran in the record but that the replay could not run.
    #[serde(default)]
    pub left_out: f64,
}

impl Fidelity {
    /// A replay that leaves out a larger share of the jobs is never `close`, however well it
    /// matches the rest.
    pub const FEW: f64 = 0.05;

    pub fn is_far(&self) -> bool {
        self.verdict == Closeness::Far
    }

    /// Returns `None` if the trace has no recorded waits.
    pub fn of(policy: &str, workload: &Workload, schedule: &Schedule) -> Option<Self> {
        Self::of_waits(policy, workload, &waits(workload, schedule))
    }

    pub fn of_waits(policy: &str, workload: &Workload, waits: &[Wait]) -> Option<Self> {
        let wait = Agreement::of(waits)?;
        let recorded = workload
            .measured()
            .filter_map(|job| workload.recorded_start(job))
            .count();
        let site = workload.catalog.site.as_ref();
        let placed = 1.0 - site.map_or(0.0, |site| site.left_out);
        let left_out =
            1.0 - placed * waits.len() as f64 / (recorded + workload.too_wide.len()) as f64;
        let at_best = [(0.25, Closeness::Far), (Self::FEW, Closeness::Rough)]
            .into_iter()
            .find(|&(share, _)| left_out > share);
        let verdict = wait
            .closeness()
            .max(at_best.map_or(Closeness::Close, |(_, verdict)| verdict));
        Some(Self {
            verdict,
            policy: policy.into(),
            wait,
            left_out,
        })
    }

    pub fn of_replay(replay: &Replay) -> Result<Option<Self>> {
        if replay.workload.recorded_waits.is_empty() {
            return Ok(None);
        }
        Ok(Self::of(
            &replay.policy.name,
            &replay.workload,
            &replay.run()?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_takes_the_mean_and_the_single_jobs_into_account() {
        let verdict = |replayed: fn(f64) -> f64| {
            let wait = |job: usize| Wait {
                job,
                recorded: job as f64,
                replayed: replayed(job as f64),
            };
            Agreement::of(&(0..=100).map(wait).collect::<Vec<_>>())
                .unwrap()
                .closeness()
        };
        assert_eq!(verdict(|wait| wait * 1.1), Closeness::Close);
        assert_eq!(verdict(|wait| wait * 0.7), Closeness::Rough);
        assert_eq!(verdict(|wait| wait * 0.4), Closeness::Far);
        assert_eq!(
            verdict(|wait| 100.0 - wait),
            Closeness::Far,
            "the right mean from the wrong jobs"
        );
        assert_eq!(verdict(|_| 0.0), Closeness::Far);
    }
}
