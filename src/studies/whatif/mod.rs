//! A site with changes, beside the site as it is.

mod change;
mod diagnosis;
mod holds;
mod jobs;

mod trial;

use std::path::Path;
use std::sync::Arc;

use self::change::Original;
pub use self::diagnosis::{Diagnosis, OverRequester};
pub use self::holds::Hold;
use self::trial::Recorded;
pub use self::trial::{Outcome, Trial};
use super::replay::fidelity::Fidelity;
use super::replay::{PolicyReader, Replays, Run, TraceFile};
use super::verdict::figures::MEAN_DELAY;
use super::verdict::{Change, Judgement};
use crate::core::error::{Error, Result, quoted};
use crate::core::replay::breakdown::Kind;
use crate::edges::table::Source;

/// A site that has been read.
pub struct WhatIf {
    pub replays: Replays,
    /// Every file read beside the jobs' own.
    pub sources: Vec<Source>,
    recorded: Recorded,
}

/// A trial beside the site as it is.
pub struct Judged {
    pub text: String,
    pub outcome: Outcome,
    pub judgement: Judgement,
    pub is_same_schedule: bool,
}

pub struct Answer {
    pub baseline: Run,
    pub fidelity: Option<Fidelity>,
    /// As they were asked for. Remedies have the one that lowers the mean delay most first.
    pub trials: Vec<Judged>,

    /// Set if no trial was asked for.
    pub diagnosis: Option<Diagnosis>,
    /// Each with what honest limits of that user alone do to the mean delay of all others.
    pub over_requesters: Vec<(OverRequester, Option<Change>)>,
    pub warnings: Vec<String>,
}

impl WhatIf {
    pub fn prepare(mut trace: TraceFile) -> Result<Self> {
        let mut reader = PolicyReader::new(&trace, Path::new(""))?;
        let mut cluster = reader.side.require_site()?.cluster.clone();
        let replays = Replays::prepare(&trace, &mut reader, &[], &[])?;
        let jobs = &replays.setup.trace;
        // Where the dump is complete is judged from the cluster's size, and must not move with it.
        trace.complete_from = Some(jobs.origin + jobs.complete_from);
        reader
            .side
            .plan
            .iter_mut()
            .for_each(|plan| plan.complete_from = trace.complete_from);
        let amendments = replays.setup.amendments.clone();
        amendments
            .iter()
            .for_each(|amendment| amendment.apply(Arc::make_mut(&mut cluster)));
        let recorded = Recorded {
            original: Original {
                trace,
                side: reader.side,
                cluster,
                amendments,
            },
            jobs: replays.setup.workload().measured().count(),
            repeats: replays.repeats,
            method: replays.repeats.method_for(&replays.setup.workload()),
        };
        Ok(Self {
            replays,
            sources: reader.sources,
            recorded,
        })
    }

    fn diagnose(&self) -> Result<Option<Diagnosis>> {
        let site = self.replays.setup.trace.catalog.site.as_deref();
        site.map(|site| Diagnosis::of(&self.replays.baseline(), site))
            .transpose()
    }

    /// The site as it is, and then a trial for each text.
    pub fn trials(&self, texts: &[String]) -> Result<Vec<Trial>> {
        let Recorded {
            original: Original { trace, cluster, .. },
            repeats,
            ..
        } = &self.recorded;
        if texts
            .iter()
            .any(|text| text.trim_matches([' ', ';']).is_empty())
        {
            return Err(Error::setting(
                "%s expects a slurm.conf or Key=Value, and one is empty",
                &["try"],
            ));
        }
        let (version, jobs) = (
            env!("CARGO_PKG_VERSION"),
            trace.source.fingerprint()?.sha256,
        );
        let key = format!(
            "{version} {jobs} {repeats:?} {:?} {}",
            trace.complete_from,
            serde_json::json!((&trace.settings, &**cluster))
        );
        [""].into_iter()
            .chain(texts.iter().map(String::as_str))
            .map(|text| Trial::prepare(&self.recorded, text, &key))
            .collect()
    }

    /// The trials of these changes. With none, it finds what holds the jobs back, and tries the
    /// remedies.
    pub fn plan(&self, changes: &[String]) -> Result<(Vec<Trial>, Option<Diagnosis>)> {
        let diagnosis = if changes.is_empty() {
            self.diagnose()?
        } else {
            None
        };
        let remedies = diagnosis.as_ref().map(Diagnosis::trials);
        Ok((
            self.trials(remedies.as_deref().unwrap_or(changes))?,
            diagnosis,
        ))
    }

    pub fn run(&self, trial: &Trial) -> Result<Outcome> {
        trial.run(&self.recorded)
    }

    /// `outcomes` are those of the `trials`. With a diagnosis, those are its remedies and then
    /// those of its over-requesters.
    pub fn answer(
        &self,
        trials: &[Trial],
        outcomes: Vec<Outcome>,
        diagnosis: Option<Diagnosis>,
    ) -> Result<Answer> {
        let baseline = Run::of(&self.replays.baseline())?;
        let fidelity = self.replays.fidelity(
            self.replays.setup.workload(),
            std::slice::from_ref(&baseline),
        )?;
        let is_far = fidelity.as_ref().is_some_and(Fidelity::is_far);
        let (usual, usual_hash) = outcomes
            .first()
            .map(|own| (own.evidence.clone(), own.schedule_hash))
            .unwrap_or_default();
        let judged = trials
            .iter()
            .zip(outcomes)
            .skip(1)
            .map(|(trial, outcome)| Judged {
                text: trial.text.clone(),
                judgement: Judgement::of(&usual, &outcome.evidence, is_far),
                is_same_schedule: outcome.schedule_hash == usual_hash,
                outcome,
            });
        let (mut trials, mut over_requesters) = (Vec::from_iter(judged), Vec::new());
        if let Some(found) = &diagnosis {
            over_requesters.extend(
                found
                    .over_requesters
                    .iter()
                    .zip(trials.split_off(found.remedies.len()))
                    .map(|(user, trial)| {
                        (
                            user.clone(),
                            Change::of_others(
                                &usual,
                                &trial.outcome.evidence,
                                Kind::User,
                                &user.user,
                            ),
                        )
                    }),
            );
            let mean_delay = |trial: &Judged| {
                trial.judgement.changes[MEAN_DELAY].map_or(f64::MAX, |change| change.value)
            };
            trials.sort_by(|a, b| mean_delay(a).total_cmp(&mean_delay(b)));
        }
        let known = &self.replays.setup.read.warnings;
        let warnings = trials.iter().flat_map(|trial| {
            let own = trial
                .outcome
                .warnings
                .iter()
                .filter(|warning| !known.contains(warning));
            own.map(|warning| format!("in the trial {}: {warning}", quoted(&trial.text)))
        });
        Ok(Answer {
            warnings: warnings.collect(),
            baseline,
            fidelity,
            trials,

            diagnosis,
            over_requesters,
        })
    }
}
