//! Searches for better Slurm settings greedily, one setting at a time. A change is only kept if it
//! lowers the loss by enough to justify a line in the diff, and if every account still gets its
//! share.

use std::sync::Arc;

use super::knobs::{Changes, Current, KNOBS};
use super::shares::{Accounts, Use};
use crate::core::error::Result;
use crate::core::policy::slurm_site::SlurmSite;
use crate::core::policy::{OrderKind, Policy};
use crate::core::progress::Stage;
use crate::core::spec::ClusterSpec;
use crate::core::workload::Workload;
use crate::core::workload::site::Site;
use crate::edges::slurm::conf::{Parsed, changes};
use crate::studies::batches::{Batch, Batches};
use crate::studies::tune::objective::Objective;
use crate::studies::tune::scenarios::Scenarios;
use crate::studies::tune::search::{Budget, Progress, Step};

/// A change must lower the loss by more than this.
const WORTH_A_LINE: f64 = 0.03;
/// One setting can make another worth changing, so all are tried twice.
const TURNS: usize = 2 * KNOBS.len();

pub struct Search<'s> {
    /// The cluster as the `slurm.conf` alone describes it.
    pub cluster: &'s ClusterSpec,
    pub site: &'s SlurmSite,
    pub scenarios: &'s Scenarios<'s>,
    pub objective: &'s Objective,
    pub accounts: &'s Accounts,
    pub batches: &'s Batches<'s>,
}

/// The cluster after some changes, and the policy that results from them.
pub struct Candidate {
    pub changes: Changes,
    policy: Policy,
    cluster: ClusterSpec,
}

impl Candidate {
    fn is_like(&self, other: &Self) -> bool {
        self.cluster.priority.weights() == other.cluster.priority.weights()
            && self.policy.passes == other.policy.passes
    }
}

impl Search<'_> {
    const NAME: &'static str = "Searching";

    pub fn policy_of(&self, cluster: &ClusterSpec) -> Policy {
        let site = Arc::new(SlurmSite {
            weights: cluster.priority.weights(),
            ..self.site.clone()
        });
        Policy {
            admission: site.admission,
            passes: Some(cluster.scheduling.passes()),
            ..Policy::new("proposed", OrderKind::Multifactor(site, None))
        }
    }

    /// Applies the changes to the cluster. If a key is changed more than once, the last change
    /// counts.
    fn candidate(&self, all: Changes) -> Result<Candidate> {
        let (mut changes, mut cluster) = (Changes::new(), self.cluster.clone());
        for (key, value) in all {
            for setting in Parsed::line(&format!("{key}={value}"))? {
                changes::of_setting(&setting, &cluster)?.apply(&mut cluster)?;
            }
            changes.retain(|(known, _)| *known != key);
            changes.push((key, value));
        }
        Ok(Candidate {
            changes,
            policy: self.policy_of(&cluster),
            cluster,
        })
    }

    /// Each candidate's loss, and what the accounts use under it.
    fn judge(&self, candidates: &[Candidate], budget: &Budget) -> Result<Vec<(f64, Use)>> {
        let replay = |candidate: &Candidate| {
            let measure =
                |workload: &Workload, schedule: &_| self.accounts.measure(workload, schedule);
            let (loss, effort, uses) =
                self.scenarios
                    .judge_with(&candidate.policy, self.objective, measure)?;
            Ok((loss, effort, Use::sum(uses)))
        };
        let batch = Batch {
            name: Self::NAME,
            jobs: self.scenarios.jobs(),
        };
        let results = self.batches.run(
            batch,
            candidates,
            |candidate| format!("{:?}", candidate.changes),
            replay,
        )?;
        budget.spend(results.iter().map(|(_, effort, _)| effort).sum());
        Ok(results
            .into_iter()
            .map(|(loss, _, used)| (loss, used))
            .collect())
    }

    pub fn run(
        &self,
        training: &Workload,
        budget: &Budget,
        progress: &dyn Progress,
    ) -> Result<(Candidate, Vec<Step>)> {
        let limits = training
            .measured()
            .map(|job| Site::planned_limit(&training.requests[job]));
        let (longest_limit, longest_delay) =
            (limits.max().unwrap_or(0), self.scenarios.longest_delay);
        let by_work = |value: &dyn Fn(usize) -> f64| {
            training
                .measured()
                .map(|job| value(job) * training.token_time(job))
                .sum::<f64>()
        };
        let typical_size = by_work(&|job| training.requests[job].tokens.into())
            / by_work(&|_| training.catalog.capacity.into());
        let mut best = self.candidate(Changes::new())?;
        let stage = Stage::of_shares(Self::NAME);
        let (mut least, baseline_use) = self.judge(std::slice::from_ref(&best), budget)?.remove(0);
        let mut steps = vec![Step {
            evaluations: 1,
            loss: least,
            best_loss: least,
        }];
        let (mut evaluations, mut idle_turns) = (1, 0);
        for (turn, knob) in KNOBS.iter().cycle().take(TURNS).enumerate() {
            let Some(passes) = best
                .policy
                .passes
                .as_ref()
                .filter(|_| idle_turns < KNOBS.len() && budget.used(evaluations) < 1.0)
            else {
                break;
            };
            let now = Current {
                weights: &best.cluster.priority.weights(),
                passes,
                is_basic: best.cluster.priority.basic,
                longest_limit,
                longest_delay,
                typical_size,
            };
            let tried = knob(&now)
                .into_iter()
                .map(|new| self.candidate([best.changes.clone(), new].concat()));
            let mut tried = tried.collect::<Result<Vec<_>>>()?;
            tried.retain(|candidate| !candidate.is_like(&best));
            let results = self.judge(&tried, budget)?;
            (evaluations, idle_turns) = (evaluations + tried.len(), idle_turns + 1);
            let honours_shares = |used: &Use| {
                self.accounts
                    .compare([&baseline_use, used])
                    .iter()
                    .all(|account| account.is_honoured)
            };
            let fair = tried
                .into_iter()
                .zip(results)
                .filter_map(|(candidate, (loss, used))| {
                    honours_shares(&used).then_some((candidate, loss))
                });
            let mut step = Step {
                evaluations,
                loss: least,
                best_loss: least,
            };
            if let Some((candidate, loss)) = fair.min_by(|a, b| a.1.total_cmp(&b.1)) {
                if loss < least - WORTH_A_LINE {
                    (best, least, idle_turns) = (candidate, loss, 0);
                }
                (step.loss, step.best_loss) = (loss, least);
            }
            let done = budget
                .used(evaluations)
                .max((turn + 1) as f64 / TURNS as f64);
            progress.step(&step, done);
            stage.set_share(done);
            steps.push(step);
        }
        Ok((best, steps))
    }
}
