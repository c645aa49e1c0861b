//! A trial is one change to a site. This module loads the changed site with its jobs and replays
//! it, when `tester` asks for the first replay or for repeats.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::{Original, Variant};
use super::jobs::{follow_default_time, hold_to_max_time};
use crate::core::compile::config_of;
use crate::core::error::{Error, Result, quoted};
use crate::core::policy::Policy;
use crate::core::replay::Replay;
use crate::core::spec::ClusterSpec;
use crate::core::workload::site::{Partition, Site};
use crate::core::workload::stable_hash;
use crate::edges::table::Source;
use crate::studies::replay::{PolicyReader, Replays, Run, Setup, each};
use crate::studies::verdict::{Evidence, Method, Objection, Repeats, Sample};

/// The unchanged site, and the method by which trials are compared with it.
pub struct Recorded {
    pub original: Original,
    /// The number of measured jobs.
    pub jobs: usize,
    pub site: Option<Arc<Site>>,
    pub repeats: Repeats,
    pub method: Method,
}

pub struct Trial<'t> {
    recorded: &'t Recorded,
    /// The text is empty for the unchanged site.
    text: &'t str,
    variant: Variant,
}

/// The result of a trial, in a form that can be stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    /// The run, in the same form as in the JSON output of `replay`.
    pub run: serde_json::Value,
    pub evidence: Evidence,
    /// A hash of the jobs' finish times, which is equal for equal schedules.
    pub schedule_hash: u64,
    /// Sentences that tell the user what the changes did.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl Outcome {
    /// `run` is the result of the `replay`. The caller adds any repeats later.
    pub fn of(setup: &Setup, replay: &Replay, run: &Run, method: Method) -> Result<Self> {
        let mut evidence = setup.evidence_of(replay, run, method)?;
        // A trial changes the cluster and keeps the policy, so nothing has to be served.
        if evidence.objection == Objection::to_serving(replay) {
            evidence.objection = None;
        }
        let finishes = run
            .schedule
            .jobs
            .iter()
            .flat_map(|job| job.finish.to_le_bytes());
        Ok(Self {
            run: serde_json::json!(run),
            evidence,
            schedule_hash: stable_hash(finishes),
            notes: Vec::new(),
            warnings: setup.read.warnings.clone(),
        })
    }
}

/// Whether outages and reservations keep the same jobs from starting on both sites.
fn has_same_downtime(before: &Site, after: &Site) -> bool {
    let nodes_of = |partition: &Partition| partition.nodes.clone();
    let [nodes_before, nodes_after] =
        [before, after].map(|site| site.config.partitions.iter().map(nodes_of));
    let has_same_nodes = before.size == after.size && nodes_before.eq(nodes_after);
    before.calendar.changes == after.calendar.changes
        && (has_same_nodes || before.calendar.changes.is_empty())
}

/// The changed site with its jobs.
struct Changed {
    setup: Setup,
    policy: Policy,
    /// How many of the measured jobs can no longer run.
    lost: usize,
    notes: Vec<String>,
}

impl<'t> Trial<'t> {
    /// Parses the trial, and reports every error that can be found without reading the jobs.
    pub fn prepare(recorded: &'t Recorded, text: &'t str) -> Result<Self> {
        let variant =
            Variant::of(&recorded.original, text).map_err(|error| in_trial(text, error))?;
        Ok(Self {
            recorded,
            text,
            variant,
        })
    }

    /// The files that the trial names.
    pub fn into_sources(self) -> Vec<Source> {
        self.variant.sources
    }

    /// Returns new warnings about settings that have no effect after the change.
    fn new_warnings(&self) -> Vec<String> {
        let warnings_of = |cluster: &ClusterSpec| {
            let on_priority = cluster.priority.warning().map(String::from);
            Vec::from_iter(cluster.warnings_on_limits().into_iter().chain(on_priority))
        };
        // If the trial names a file, its warnings were already reported when the file was read.
        let known = warnings_of(&self.recorded.original.cluster);
        warnings_of(&self.variant.cluster)
            .into_iter()
            .filter(|warning| !known.contains(warning) && self.variant.sources.is_empty())
            .collect()
    }

    fn load(&self) -> Result<Changed> {
        let (recorded, mut notes) = (self.recorded, self.variant.notes.clone());
        let Original {
            trace,
            cluster: before,
            ..
        } = &recorded.original;
        let side = self
            .variant
            .side
            .with_cluster(Arc::new(self.variant.cluster.clone()), before.clone());
        let mut reader = PolicyReader::with(side, trace, Path::new(""));
        let Replays {
            mut setup,
            mut policies,
            ..
        } = Replays::prepare(trace, &mut reader, &[], &[])?;
        let misfits = recorded
            .jobs
            .saturating_sub(setup.workload().measured().count());
        notes.extend(match misfits {
            0 => None,
            1 => Some("1 job no longer fits on any nodes, and is rejected.".to_owned()),
            _ => Some(format!(
                "{misfits} jobs no longer fit on any nodes, and are rejected."
            )),
        });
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
                    .map_err(|error| in_trial(self.text, error))?,
            );
        }
        (setup.window, _) = setup.resolve(&trace.settings.window)?;
        // The same waits are subtracted from the delays on both sides, whatever the trial's limits.
        if let Some(before) = &recorded.site
            && let Some(after) = &mut Arc::make_mut(&mut setup.trace.catalog).site
        {
            Arc::make_mut(after).limit_waits = before.limit_waits.clone();
        }
        Ok(Changed {
            setup,
            policy: policies.swap_remove(0),
            lost,
            notes,
        })
    }

    /// Replays the jobs once, as they were recorded.
    pub fn run(&self) -> Result<Outcome> {
        let Changed {
            setup,
            policy,
            lost,
            notes,
        } = self.load()?;
        let replay = setup.replay(&policy);
        let mut run = Run::of(&replay)?;
        run.metrics.rejected += lost;
        run.policy = self.text.into();
        let mut outcome = Outcome {
            notes,
            ..Outcome::of(&setup, &replay, &run, self.recorded.method)?
        };
        outcome.warnings.extend(self.new_warnings());
        if let (Some(before), Some(after)) = (&self.recorded.site, &setup.trace.catalog.site) {
            outcome.evidence.has_other_hardware = before.size != after.size;
            outcome.evidence.has_other_downtime = !has_same_downtime(before, after);
        }
        if !self.variant.jobs.is_empty() {
            let cause = "the trial changes the jobs, and no setting of the cluster can do that";
            outcome.evidence.objection = Some(Objection::new(
                cause,
                "take it as the most that users could gain",
            ));
        }
        Ok(outcome)
    }

    /// Runs the repeats with these numbers.
    pub fn repeat(&self, numbers: Range<usize>) -> Result<Vec<Sample>> {
        let Changed { setup, policy, .. } = self.load()?;
        let replay = setup.replay(&policy);
        each(
            &Vec::from_iter(numbers),
            replay.workload.requests.len(),
            |&number| self.recorded.repeats.sample(&replay, number),
        )
    }
}

/// Makes an error name the trial. A position in text that was generated for the change would mean
/// nothing to the user, so it is dropped.
fn in_trial(text: &str, error: Error) -> Error {
    match error {
        Error::Input { ref place, .. } if text == place.file => error,
        Error::Usage(problem) | Error::Input { problem, .. } => {
            Error::Usage(format!("the trial {}: {problem}", quoted(text)))
        }
        other => other,
    }
}
