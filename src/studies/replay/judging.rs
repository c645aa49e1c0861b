//! Gathers the evidence on each replay of a comparison, including any repeats. It then passes that
//! evidence to `verdict`, which compares each policy with the baseline.

use super::fidelity::Fidelity;
use super::filling::Filling;
use super::run::{Run, each, idle_split};
use super::setup::Setup;
use crate::core::error::Result;
use crate::core::progress::Stage;
use crate::core::replay::Replay;
use crate::studies::verdict::{Evidence, Judgement, Method, Objection, Repeats};

/// Tests all the replays of one comparison by the same method.
#[derive(Clone, Copy)]
pub struct Examiner<'s> {
    setup: &'s Setup,
    repeats: Repeats,
    method: Method,
}

impl<'s> Examiner<'s> {
    pub fn new(setup: &'s Setup, baseline: &Replay, repeats: Repeats) -> Self {
        Self {
            setup,
            repeats,
            method: repeats.method_for(&baseline.workload),
        }
    }

    /// Gathers the evidence on one replay, with its repeats. `run` must be the result of `replay`.
    pub fn evidence(&self, replay: &Replay, run: &Run) -> Result<Evidence> {
        let mut evidence = self.setup.evidence_of(replay, run, self.method)?;
        if self.method == Method::Repeats {
            let numbers = Vec::from_iter(0..self.repeats.count());
            let jobs = replay.workload.requests.len();
            evidence.samples.extend(each(&numbers, jobs, |&number| {
                self.repeats.sample(replay, number)
            })?);
        }
        Ok(evidence)
    }

    /// Judges each run against the first run that is simulated and not recorded. `replays` must be
    /// the replays that produced the `runs`.
    pub fn judge(
        &self,
        replays: &[Replay],
        runs: &mut [Run],
        fidelity: Option<&Fidelity>,
    ) -> Result<()> {
        let replayed = Vec::from_iter((0..runs.len()).filter(|&at| runs[at].admission.is_some()));
        if let [baseline, _, ..] = replayed[..] {
            // All the repeats of a policy may be in memory at once.
            let jobs = match self.method {
                Method::Repeats => {
                    replays[baseline].workload.requests.len() * self.repeats.count().max(1)
                }
                _ => replays[baseline].workload.requests.len(),
            };
            let _stage = Stage::of_replays("Testing the differences", jobs * replayed.len());
            let found = each(&replayed, jobs, |&at| {
                Ok((
                    self.evidence(&replays[at], &runs[at])?,
                    idle_split(&replays[at], &runs[at].metrics)?,
                    Filling::of(&replays[baseline], replays[at].policy)?,
                ))
            })?;
            for (&at, found) in replayed.iter().zip(found) {
                (runs[at].evidence, runs[at].idle_split, runs[at].filling) = found;
            }
        }
        for at in (1..runs.len()).filter(|at| replayed.first() != Some(at)) {
            let baseline = &runs[replayed.first().copied().unwrap_or(0)].evidence;
            runs[at].judgement = Some(Judgement::of(
                baseline,
                &runs[at].evidence,
                fidelity.is_some_and(Fidelity::is_far),
            ));
        }
        Ok(())
    }
}

impl Setup {
    /// Gathers the evidence on one replay, without any repeats. `run` must be the result of
    /// `replay`.
    pub fn evidence_of(&self, replay: &Replay, run: &Run, method: Method) -> Result<Evidence> {
        let mut evidence =
            Evidence::of_replay(&replay.workload, &run.schedule, &run.metrics, method);
        evidence.objection = self.objection_to(replay)?;
        Ok(evidence)
    }

    /// Finds a reason not to adopt the policy of this replay, however well it does in the
    /// simulation.
    pub fn objection_to(&self, replay: &Replay) -> Result<Option<Objection>> {
        let saw_these_jobs = self.was_tuned_on(replay.policy, &replay.workload)?;
        Ok(Objection::to_knowledge_of(replay)
            .or(Objection::to_refresh_of(replay.policy))
            .or(Objection::to_serving(replay))
            .or(saw_these_jobs.then(Objection::to_training_jobs)))
    }
}
