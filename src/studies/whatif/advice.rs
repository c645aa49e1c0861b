//! Diagnoses a site's waiting and tries the remedies for it. Every remedy is replayed once, and
//! only the promising ones are repeated for a verdict.

use serde::{Deserialize, Serialize};

use super::diagnosis::Diagnosis;
use super::holds;
use super::overview::Overview;
use super::remedies::{Causes, Cost, HONEST_LIMITS, Remedy};
use super::tester::{AS_IT_IS, Tester};
use super::trial::{Recorded, Trial};
use crate::core::error::Result;
use crate::core::replay::Replay;
use crate::core::replay::breakdown::Kind;
use crate::edges::slurm::conf::rewrite;
use crate::edges::table::Source;
use crate::studies::replay::Run;
use crate::studies::verdict::{Change, LEAST_SHARE};

const STAGE: &str = "Trying remedies";

/// What is known about a site before any change is tried.
#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub overview: Overview,
    pub diagnosis: Diagnosis,
    pub remedies: Vec<Remedy>,
}

impl Findings {
    /// `run` is the result of the `replay`. Returns `None` if no job ran.
    pub fn of(recorded: &Recorded, replay: &Replay, run: &Run) -> Result<Option<Self>> {
        let (workload, site) = (&replay.workload, replay.workload.catalog.site.as_deref());
        let Some((site, overview)) =
            site.and_then(|site| Some((site, Overview::of(workload, site, &run.schedule)?)))
        else {
            return Ok(None);
        };
        let holds = holds::find(replay, &run.schedule, site)?;
        let diagnosis = Diagnosis::of(&holds, workload, site);
        let causes = Causes {
            replay,
            site,
            cluster: &recorded.original.cluster,
            holds: &holds,
            kind_use: &overview.nodes.by_kind,
            longest_queue: run.metrics.peak_queue as usize,
        };
        let mut remedies = causes.remedies();
        if !diagnosis.over_requesters.is_empty() {
            remedies.push(Remedy::new(
                Cost::Habits,
                HONEST_LIMITS,
                "have users ask for little more time than their jobs take",
            ));
        }
        // A remedy is dropped if its trial cannot be parsed, as happens when a name contains a
        // space or a semicolon.
        remedies.retain(|remedy| Trial::prepare(recorded, &remedy.change).is_ok());
        Ok(Some(Self {
            overview,
            diagnosis,
            remedies,
        }))
    }

    /// Tries each remedy, and also the combination of all free remedies that help. Afterwards the
    /// remedies are sorted by cost, and then by mean delay.
    pub fn try_remedies(&mut self, tester: &mut Tester) -> Result<()> {
        tester.screen(
            STAGE,
            &Vec::from_iter(self.remedies.iter().map(|remedy| remedy.change.clone())),
        )?;
        let helpful =
            Vec::from_iter(self.remedies.iter().filter(|remedy| {
                remedy.cost == Cost::Nothing && tester.is_promising(&remedy.change)
            }));
        if helpful.len() > 1 {
            let together = Remedy::all_of(&helpful);
            tester.screen(STAGE, std::slice::from_ref(&together.change))?;
            self.remedies.push(together);
        }
        self.remedies.sort_by(|a, b| {
            let by_delay = tester
                .mean_delay(&a.change)
                .total_cmp(&tester.mean_delay(&b.change));
            a.cost.cmp(&b.cost).then(by_delay)
        });
        let mut promising = Vec::from_iter(
            self.remedies
                .iter()
                .filter(|remedy| tester.is_promising(&remedy.change)),
        );
        if tester.has_many_jobs() {
            promising.retain(|remedy| remedy.cost != Cost::Habits);
            promising.dedup_by_key(|remedy| remedy.cost);
        }
        tester.repeat_sparingly(&Vec::from_iter(
            promising.iter().map(|remedy| remedy.change.clone()),
        ))
    }

    /// For each user who requests too much time, returns how the mean delay of all other users
    /// changes if only that user sets honest limits. With many jobs, this is only tried if honest
    /// limits for everyone make a difference.
    pub fn try_honest_users(&self, tester: &mut Tester) -> Result<Vec<Option<Change>>> {
        let users = &self.diagnosis.over_requesters;
        let changes_little = || {
            (tester.mean_delay(HONEST_LIMITS) / tester.mean_delay(AS_IT_IS) - 1.0).abs()
                < LEAST_SHARE
        };
        if users.is_empty() || (tester.has_many_jobs() && changes_little()) {
            return Ok(vec![None; users.len()]);
        }
        let texts = Vec::from_iter(
            users
                .iter()
                .map(|found| format!("{HONEST_LIMITS}:{}", found.user)),
        );
        tester.screen("Trying honest time limits", &texts)?;
        if !tester.has_many_jobs() {
            tester.repeat(&texts)?;
        }
        let change = |(text, user): (&String, &str)| {
            Change::of_others(
                tester.evidence(AS_IT_IS),
                tester.evidence(text),
                Kind::User,
                user,
            )
        };
        Ok(texts
            .iter()
            .zip(users.iter().map(|found| found.user.as_str()))
            .map(change)
            .collect())
    }
}

/// Returns the lines that the remedy changes in this `slurm.conf` or adds to it, in their new form.
pub fn conf_lines(remedy: &Remedy, conf: &Source) -> Result<Vec<String>> {
    let settings = Vec::from_iter(
        remedy
            .settings
            .iter()
            .map(|(key, value)| (key.as_str(), value.clone())),
    );
    let diff = rewrite(conf, &settings, "")?.diff;
    // The first two lines of a diff name the files.
    Ok(diff
        .lines()
        .skip(2)
        .filter_map(|line| line.strip_prefix('+'))
        .map(String::from)
        .collect())
}
