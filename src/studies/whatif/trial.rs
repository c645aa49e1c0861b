//! One change of a site, replayed often enough for a verdict.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::Variant;
use super::jobs::hold_to_max_time;
use crate::core::error::{Error, Result, listed, quoted};

use crate::core::workload::site::{Amendment, SiteConfig};
use crate::core::workload::stable_hash;
use crate::edges::table::{Source, sha256_hex};
use crate::studies::replay::{Examiner, PolicyReader, Replays, Run, TraceFile};
use crate::studies::verdict::{Evidence, Method, Objection, Repeats};

/// The site as it is, which every trial starts from.
pub struct Recorded {
    pub trace: TraceFile,
    pub config: Arc<SiteConfig>,
    pub amendments: Vec<Amendment>,
    pub not_modelled: Vec<String>,
    /// The jobs that are measured.
    pub jobs: usize,
    pub repeats: Repeats,
    pub method: Method,
}

pub struct Trial {
    /// Empty for the site as it is.
    pub text: String,
    /// Of all that its result depends on.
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
        let prepare = || {
            let mut trial = Self {
                text: text.into(),
                key: String::new(),
                sources: Vec::new(),
                variant: Variant::of(&recorded.trace, text)?,
            };
            let (reader, _) = trial.reader(recorded)?;
            let is_same_file = trial.variant.trace.settings.policy.slurm_conf
                == recorded.trace.settings.policy.slurm_conf;
            let left_out = Vec::from_iter(
                reader
                    .side
                    .not_modelled
                    .iter()
                    .filter(|own| !recorded.not_modelled.contains(own)),
            );
            if is_same_file && !left_out.is_empty() {
                return Err(Error::Usage(format!(
                    "the mock leaves out {}, so it cannot show what that does",
                    listed(left_out)
                )));
            }
            let contents = reader
                .sources
                .iter()
                .map(|source| Ok(source.fingerprint()?.sha256))
                .collect::<Result<String>>()?;
            trial.key = sha256_hex(format!("{jobs_key}\n{contents}\n{text}").as_bytes())
                .unwrap_or_default();
            trial.sources = reader.sources;
            Ok(trial)
        };
        prepare().map_err(|error| in_trial(text, error))
    }

    /// With what the changes of nodes came to.
    fn reader(&self, recorded: &Recorded) -> Result<(PolicyReader, Vec<String>)> {
        let mut reader = PolicyReader::new(&self.variant.trace, Path::new(""))?;
        let plan = reader.side.plan.as_mut().ok_or_else(|| {
            Error::Usage("its slurm.conf names no nodes; give the whole file, or Key=Value".into())
        })?;
        plan.recorded = Some(recorded.config.clone());
        recorded
            .amendments
            .iter()
            .for_each(|amendment| amendment.apply(plan));
        // A licence that the trial does not name keeps its count.
        for (name, count) in &recorded.config.licences {
            if plan.config.licence_count(name).is_none() {
                Arc::make_mut(&mut plan.config)
                    .licences
                    .push((name.clone(), *count));
            }
        }
        // A reservation that is over holds no nodes, and its jobs run as any other.
        for booking in plan
            .bookings
            .iter_mut()
            .filter(|_| self.variant.drops_reservations)
        {
            (booking.from, booking.until) = (0, 1);
        }
        let mut notes: Vec<String> = self
            .variant
            .nodes
            .iter()
            .map(|change| change.apply(plan))
            .collect::<Result<_>>()?;
        let names = plan.config.partitions.iter().map(|own| &own.name);
        let added = names
            .filter(|name| !name.is_empty() && recorded.config.partition_named(name).is_none());
        notes.extend(added.map(|name| {
            format!("Every job that fits the new partition {name} names it beside its own.")
        }));
        Ok((reader, notes))
    }

    pub fn run(&self, recorded: &Recorded) -> Result<Outcome> {
        let ((mut reader, mut notes), trace) = (self.reader(recorded)?, &self.variant.trace);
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
        notes.extend(hold_to_max_time(&mut setup.trace, &recorded.config));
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
            warnings: setup.read.warnings.clone(),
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
