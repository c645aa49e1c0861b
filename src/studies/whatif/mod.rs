//! Compares a changed site with the unchanged one, for `ares whatif`. The changes are the user's,
//! or `remedies` for the causes of waiting, or a `purchase` of nodes. `change` and `jobs` apply a
//! change, `trial` replays it, and `tester` decides how many repeats it gets. Before any change is
//! tried, `advice` describes the site with the help of `overview`, `node_use`, `holds` and
//! `diagnosis`.

mod advice;
mod change;
mod diagnosis;
mod holds;
mod jobs;
mod node_use;
mod overview;
mod purchase;
mod remedies;
mod tester;
mod trial;

use std::path::Path;
use std::sync::Arc;

use self::advice::{Findings, conf_lines};
use self::change::Original;
pub use self::diagnosis::{Bottleneck, Diagnosis, Group, OverRequester};
pub use self::holds::Hold;
pub use self::overview::{Overview, Row};
use self::purchase::Shop;
pub use self::purchase::{Point, Purchase, PurchaseSettings};
pub use self::remedies::{Cost, Remedy};
pub use self::tester::Judged;
use self::tester::Tester;
use self::trial::{Outcome, Recorded, Trial};
use super::batches::Batches;
use super::replay::fidelity::Fidelity;
use super::replay::{PolicyReader, Replays, Run, TraceFile};
use super::verdict::Change;
use crate::core::error::{Error, Result, quoted};
use crate::core::stats::ratio;
use crate::edges::table::Source;

/// A site that has been read, with the changes to try and the budget to spend.
pub struct WhatIf {
    pub replays: Replays,
    /// The files that were read in addition to the jobs.
    pub sources: Vec<Source>,
    recorded: Recorded,
    /// The site's `slurm.conf`, or `None` if the cluster comes from a cluster file.
    conf: Option<Source>,
    changes: Vec<String>,
    shop: Option<Shop>,
}

/// A remedy that has been tried.
pub struct Tried {
    pub remedy: Remedy,
    pub trial: Judged,
    /// The new lines of `slurm.conf`.
    pub conf_lines: Vec<String>,
}

/// The causes of the site's waiting, and the changes that help.
pub struct Advice {
    pub overview: Overview,
    pub diagnosis: Diagnosis,
    /// The remedies in order of cost, and then of mean delay. Those that cost nothing come first.
    pub remedies: Vec<Tried>,
    /// For each over-requester in the diagnosis, how the mean delay of all other users changes if
    /// only that user sets honest time limits.
    pub honest_users: Vec<Option<Change>>,
    /// This is set if there is a budget. It includes the trial of the purchased nodes, if any are
    /// worth buying.
    pub purchase: Option<(Purchase, Option<Judged>)>,
}

impl Advice {
    /// Returns the best remedy of this cost that clearly lowers the mean delay. Remedies are ranked
    /// by verdict, then by whether they spare the jobs that are filtered out, and then by mean delay.
    pub fn best(&self, cost: Cost) -> Option<&Tried> {
        let helpful = self
            .remedies
            .iter()
            .filter(|tried| tried.remedy.cost == cost && tried.trial.clearly_helps());
        helpful.min_by_key(|tried| {
            let judgement = &tried.trial.judgement;
            (judgement.verdict, judgement.harms_filtered_out)
        })
    }

    /// The reduction in mean delay from the best free remedy, divided by the reduction from the
    /// purchase.
    pub fn free_share_of_gain(&self) -> Option<f64> {
        let gain = |trial: &Judged| {
            trial
                .mean_delay()
                .map_or(0.0, |change| change.baseline - change.value)
        };
        let bought = self.purchase.as_ref()?.1.as_ref()?;
        ratio(
            self.best(Cost::Nothing)
                .map_or(0.0, |free| gain(&free.trial)),
            gain(bought),
        )
    }
}

pub struct Answer {
    pub baseline: Run,
    pub fidelity: Option<Fidelity>,
    /// The trials that the user asked for, in the order given.
    pub trials: Vec<Judged>,
    /// This is set if the user asked for no trials, or gave a budget.
    pub advice: Option<Advice>,
    pub warnings: Vec<String>,
}

impl Answer {
    /// Returns the user's trials, then the purchase, and then the remedies.
    pub fn all_trials(&self) -> impl Iterator<Item = &Judged> {
        let advised = self.advice.iter().flat_map(|advice| {
            let bought = advice.purchase.iter().flat_map(|(_, trial)| trial);
            bought.chain(advice.remedies.iter().map(|tried| &tried.trial))
        });
        self.trials.iter().chain(advised)
    }
}

impl WhatIf {
    /// Reads the site, and reports every error in the `changes` and the prices that can be found
    /// without a replay.
    pub fn prepare(
        mut trace: TraceFile,
        changes: &[String],
        purchase: &PurchaseSettings,
    ) -> Result<Self> {
        if changes
            .iter()
            .any(|text| text.trim_matches([' ', ';']).is_empty())
        {
            return Err(Error::setting(
                "%s expects a slurm.conf or Key=Value, and one is empty",
                &["try"],
            ));
        }
        let mut reader = PolicyReader::new(&trace, Path::new(""))?;
        let mut cluster = reader.side.require_site()?.cluster.clone();
        let replays = Replays::prepare(&trace, &mut reader, &[], &[])?;
        let (jobs, workload) = (&replays.setup.trace, replays.setup.workload());
        // The time from which the dump is complete is inferred from the cluster's size. It is fixed
        // here, so that a trial that changes the size does not move it.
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
        let conf = reader
            .sources
            .first()
            .filter(|_| !cluster.is_from_file())
            .cloned();
        let recorded = Recorded {
            original: Original {
                trace,
                side: reader.side,
                cluster,
                amendments,
            },
            jobs: workload.measured().count(),
            site: jobs.catalog.site.clone(),
            repeats: replays.repeats,
            method: replays.repeats.method_for(&workload),
        };
        let mut sources = reader.sources;
        for text in changes {
            sources.extend(Trial::prepare(&recorded, text)?.into_sources());
        }
        Ok(Self {
            shop: Shop::open(purchase, &recorded)?,
            replays,
            sources,
            recorded,
            conf,
            changes: changes.into(),
        })
    }

    /// A cache key for everything that the replays depend on, apart from the files that were read.
    pub fn settings_key(&self) -> String {
        let Original { trace, cluster, .. } = &self.recorded.original;
        format!(
            "{:?} {}",
            trace.complete_from,
            serde_json::json!((&trace.settings, &**cluster))
        )
    }

    pub fn answer(&self, batches: &Batches) -> Result<Answer> {
        let (setup, replay) = (&self.replays.setup, self.replays.baseline());
        let wants_advice = self.changes.is_empty() || self.shop.is_some();
        let mut baseline = None;
        let (outcome, fidelity, findings) =
            batches.here(&format!("as it is, with advice: {wants_advice}"), || {
                let run = baseline.insert(Run::of(&replay)?);
                let findings = if wants_advice {
                    Findings::of(&self.recorded, &replay, run)?
                } else {
                    None
                };
                let fidelity = self
                    .replays
                    .fidelity(setup.workload(), std::slice::from_ref(run))?;
                Ok((
                    Outcome::of(setup, &replay, run, self.recorded.method)?,
                    fidelity,
                    findings,
                ))
            })?;

        let mut tester = Tester::new(
            &self.recorded,
            batches,
            outcome,
            fidelity.as_ref().is_some_and(Fidelity::is_far),
        );
        tester.screen("Trying the changes", &self.changes)?;
        tester.repeat(&self.changes)?;
        let mut answer = Answer {
            advice: findings
                .map(|findings| self.advise(findings, &mut tester))
                .transpose()?,
            trials: self
                .changes
                .iter()
                .map(|text| tester.judged(text))
                .collect(),
            // A stored result does not include the whole schedule, so the baseline is replayed in
            // that case.
            baseline: baseline.map_or_else(|| Run::of(&replay), Ok)?,
            fidelity,
            warnings: Vec::new(),
        };
        let warnings = answer.all_trials().flat_map(|trial| {
            let new = trial
                .outcome
                .warnings
                .iter()
                .filter(|warning| !setup.read.warnings.contains(warning));
            new.map(|warning| format!("in the trial {}: {warning}", quoted(&trial.text)))
        });
        answer.warnings = warnings.collect();
        Ok(answer)
    }

    fn advise(&self, mut findings: Findings, tester: &mut Tester) -> Result<Advice> {
        findings.try_remedies(tester)?;
        let honest_users = findings.try_honest_users(tester)?;
        let purchase = self
            .shop
            .as_ref()
            .map(|shop| shop.choose(tester))
            .transpose()?;
        let tried = |mut remedy: Remedy| {
            // A cluster file may describe any scheduler, so Slurm's commands do not apply to it.
            remedy.commands.retain(|_| self.conf.is_some());
            let conf_lines = self
                .conf
                .as_ref()
                .map_or(Ok(Vec::new()), |conf| conf_lines(&remedy, conf))?;
            Ok(Tried {
                trial: tester.judged(&remedy.change),
                remedy,
                conf_lines,
            })
        };
        Ok(Advice {
            overview: findings.overview,
            diagnosis: findings.diagnosis,
            remedies: findings
                .remedies
                .into_iter()
                .map(tried)
                .collect::<Result<_>>()?,
            honest_users,
            purchase: purchase.map(|purchase| {
                let trial = (!purchase.nodes.is_empty()).then(|| tester.judged(&purchase.change));
                (purchase, trial)
            }),
        })
    }
}
