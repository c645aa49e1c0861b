//! One change of a site, replayed often enough for a verdict.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::{Original, Variant};
use super::jobs::{follow_default_time, hold_to_max_time};
use crate::core::compile::config_of;
use crate::core::error::{Error, Result, quoted};
use crate::core::spec::ClusterSpec;
use crate::core::workload::stable_hash;
use crate::edges::table::{Source, sha256_hex};
use crate::studies::replay::{Examiner, PolicyReader, Replays, Run};
use crate::studies::verdict::{Evidence, Method, Objection, Repeats};

/// The site as it is, and how trials on it are judged.
pub struct Recorded {
    pub original: Original,
    /// The jobs that are measured.
    pub jobs: usize,
    pub repeats: Repeats,
    pub method: Method,
}

pub struct Trial {
    /// Empty for the site as it is.
    pub text: String,
    /// This hash of the trial's inputs is its cache key.
    pub key: String,
    pub sources: Vec<Source>,
    variant: Variant,
}

/// What a trial gave, in a form that a task of an array can store.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    /// As in the JSON of `replay`.
    pub run: serde_json::Value,
    pub evidence: Evidence,
    /// Equal for equal schedules.
    pub schedule_hash: u64,
    /// What the changes came to.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Trial {
    /// Finds every fault that needs no job to be read. `jobs_key` stands for the jobs and the
    /// settings.
    pub fn prepare(recorded: &Recorded, text: &str, jobs_key: &str) -> Result<Self> {
        let variant =
            Variant::of(&recorded.original, text).map_err(|error| in_trial(text, error))?;
        let inputs = format!("{jobs_key}\n{}\n{text}", serde_json::json!(variant.cluster));
        Ok(Self {
            text: text.into(),
            key: sha256_hex(inputs.as_bytes()).unwrap_or_default(),
            sources: variant.sources.clone(),
            variant,
        })
    }

    /// What the changed settings leave without effect.
    fn new_warnings(&self, before: &ClusterSpec) -> Vec<String> {
        let of = |cluster: &ClusterSpec| {
            Vec::from_iter(
                cluster
                    .warnings_on_limits()
                    .into_iter()
                    .chain(cluster.priority.warning().map(String::from)),
            )
        };
        // A file that the trial names has had its warnings when it was read.
        let (known, all) = (of(before), of(&self.variant.cluster));
        all.into_iter()
            .filter(|warning| !known.contains(warning) && self.sources.is_empty())
            .collect()
    }

    pub fn run(&self, recorded: &Recorded) -> Result<Outcome> {
        let (
            Original {
                trace,
                cluster: before,
                ..
            },
            mut notes,
        ) = (&recorded.original, self.variant.notes.clone());
        let side = self
            .variant
            .side
            .with_cluster(Arc::new(self.variant.cluster.clone()), before.clone());
        let mut reader = PolicyReader::with(side, trace, Path::new(""));
        let Replays {
            mut setup,
            policies,
            ..
        } = Replays::prepare(trace, &mut reader, &[], &[])?;
        let misfits = recorded
            .jobs
            .saturating_sub(setup.workload().measured().count());
        notes.extend(
            (misfits > 0)
                .then(|| format!("{misfits} jobs no longer fit on any nodes, and are rejected.")),
        );
        notes.extend(follow_default_time(
            &mut setup.trace,
            before,
            &self.variant.cluster,
        ));
        notes.extend(hold_to_max_time(&mut setup.trace, &config_of(before)));
        (setup.window, _) = setup.resolve(&trace.settings.window)?;
        let lost = recorded
            .jobs
            .saturating_sub(setup.workload().measured().count());
        for change in &self.variant.jobs {
            notes.push(
                change
                    .apply(&mut setup.trace, recorded.repeats.seed)
                    .map_err(|error| in_trial(&self.text, error))?,
            );
        }
        (setup.window, _) = setup.resolve(&trace.settings.window)?;

        let replay = setup.replay(&policies[0]);
        let mut run = Run::of(&replay)?;
        run.metrics.rejected += lost;
        if !self.text.is_empty() {
            run.policy.clone_from(&self.text);
        }
        let examiner = Examiner {
            setup: &setup,
            repeats: recorded.repeats,
            method: recorded.method,
        };
        let mut evidence = examiner.evidence(&replay, &run)?;
        if !self.variant.jobs.is_empty() {
            let cause = "the trial changes the jobs, and no setting of the cluster can do that";
            evidence.objection = Some(Objection::new(
                cause,
                "take it as the most that users could gain",
            ));
        }
        Ok(Outcome {
            evidence,
            schedule_hash: stable_hash(
                run.schedule
                    .jobs
                    .iter()
                    .flat_map(|job| job.finish.to_le_bytes()),
            ),
            run: serde_json::json!(run),
            notes,
            warnings: [setup.read.warnings.clone(), self.new_warnings(before)].concat(),
        })
    }
}

/// The lines of a file that a change has made would mean nothing to a user.
fn in_trial(text: &str, error: Error) -> Error {
    match error {
        Error::Input { ref place, .. } if text == place.file => error,
        Error::Usage(problem) | Error::Input { problem, .. } => {
            Error::Usage(format!("the trial {}: {problem}", quoted(text)))
        }
        other => other,
    }
}
