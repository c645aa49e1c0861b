//! Maps a point of the search to a model. Every coordinate starts at 0, and a step of 1 is a large
//! change.
//!
//! The starting model is the same for every trace with the same admission rule. It puts short and
//! narrow jobs first, and has aging and a guard.

use std::sync::Arc;

use super::settings::Target;
use crate::core::error::{Error, Result};
use crate::core::estimate::Memory;

use crate::core::model::{
    Guard, LinearScore, Model, Reserve, Rule, SchedulerSettings, Scorer, SiteMap, SlurmWeights,
    Steering, Term, VictimWeights,
};
use crate::core::policy::Rules;
use crate::core::policy::orders::SiteTerm;
use crate::core::policy::slurm_site::SlurmSite;
use crate::core::policy::{Admission, OrderKind, Policy};
use crate::core::stats::rounded;
use crate::core::workload::time::{HOUR, MINUTE, Millis, SECOND, Span};
use crate::core::workload::{Level, Workload};
use crate::studies::verdict::LEAST_SHARE;

/// The range of a site factor that makes up Slurm's whole priority. It is wide enough to tell close
/// scores apart.
const LONE_FACTOR_RANGE: u32 = 1_000_000;

/// Returns a shorter interval between cycles if the default is too long for these jobs.
/// `mean_queueing` is their mean queueing time in milliseconds.
///
/// A new job has no site factor until the next cycle, so it can lose up to one interval. The
/// default is too long if that loss is a large enough share of the queueing time to count in a
/// verdict.
pub fn shorter_refresh(mean_queueing: f64) -> Option<Span> {
    (SiteMap::DEFAULT_REFRESH.0 as f64 > LEAST_SHARE * mean_queueing).then_some(Span(MINUTE))
}

/// The choices that the user has made, which the search must not change.
#[derive(Debug, Clone)]
pub struct Fixed {
    pub rule: Option<Rule>,
    /// `Some(None)` means that there must be no guard.
    pub guard: Option<Option<Guard>>,
    /// Whether estimates must come from history, or must not.
    pub has_history: Option<bool>,
    pub fills: bool,
    pub target: Target,
    /// Whether a `slurm.conf` states the sum to which a site factor is added.
    pub has_conf: bool,
    /// The other settings of that `slurm.conf`.
    pub scheduler: SchedulerSettings,
    /// The filter's conditions on the partition and the QOS, or `None` if no filter removes jobs
    /// from the replays. It is always `None` on a site, because all jobs run there.
    pub filter: Option<Vec<String>>,
    /// How often the site factor is written, if not at the default interval.
    pub site_refresh: Option<Span>,
    /// The most jobs whose site factors are written at a time, if not the default number.
    pub site_updates: Option<u32>,
    /// Whether a monotone forest of the standard features must be able to follow the score.
    pub is_for_forest: bool,
    /// The real cluster's policy, if the user's files describe it.
    pub real_policy: Option<Policy>,
}

/// The weights from which the search starts. The weights of waiting and the guard's wait are in
/// units of the baseline's longest delay.
#[derive(Clone, Copy)]
struct Start {
    important: f64,
    sla: f64,
    wait: f64,
    squared_wait: f64,
    wide_wait: f64,
    important_wait: f64,
    guard: f64,
    guard_backlog: f64,
}

impl Start {
    /// The start for first-fit admission. Nothing is reserved, so an overdue job holds up all the
    /// others. The square of the wait therefore bounds the delays, and the guard is only a last
    /// resort. No reservation helps an important job either, so importance outweighs any size and
    /// all but the longest waits.
    const FIRST_FIT: Self = Self {
        important: 16.0,
        sla: 1.2,
        wait: 0.3,
        squared_wait: 0.7,
        wide_wait: 0.05,
        important_wait: 6.0,
        guard: 0.6,
        guard_backlog: 1.0,
    };
    /// The start for the other admission rules. Reserving late for a wide job is costly, so jobs
    /// age from the beginning.
    const RESERVING: Self = Self {
        important: 3.0,
        sla: 1.5,
        wait: 3.0,
        squared_wait: 1.0,
        wide_wait: 0.5,
        important_wait: 3.0,

        guard: 0.35,
        guard_backlog: 0.6,
    };
}

/// The family of models that the search explores for one trace.
pub struct Space {
    fixed: Fixed,
    admission: Admission,
    /// The site and the range of the site factor, if the model will supply a site factor.
    site: Option<(Arc<SlurmSite>, u32)>,
    /// The baseline's longest delay, which is the unit of waiting.
    longest_delay: Millis,
    /// This flag and the next three say what the trace has. The search leaves out the terms for
    /// anything else.
    has_x: bool,
    has_sla: bool,
    has_limits: bool,
    has_yields: bool,
}

impl Space {
    pub fn new(
        training: &Workload,
        baseline: &Policy,
        rules: Rules,
        fixed: Fixed,
        site_range: Option<u32>,
        longest_delay: Millis,
    ) -> Result<Self> {
        let site = match &baseline.order {
            _ if fixed.target != Target::Slurm => None,
            OrderKind::Multifactor(site, _) => Some((
                site.clone(),
                site_range.unwrap_or(site.weights.site_range()),
            )),
            _ if !fixed.has_conf => Some((
                Arc::new(SlurmSite::with_weights(SlurmWeights::UNSET)),
                site_range.unwrap_or(LONE_FACTOR_RANGE),
            )),
            _ => {
                return Err(Error::setting(
                    "with %s the baseline is `multifactor`, since the model is added to that sum",
                    &["slurm-conf"],
                ));
            }
        };
        if fixed
            .rule
            .as_ref()
            .is_some_and(|rule| rule.file.constants.is_empty())
        {
            return Err(Error::Unsuitable(
                "the rule has no [constants] to tune".into(),
            ));
        }
        let admission = if site.is_some() && !fixed.has_conf {
            // This is the nearest that the pool has to Slurm's backfilling.
            Admission::Conservative {
                depth: SlurmSite::DEFAULT_DEPTH,
            }
        } else {
            rules.admission_of(baseline)
        };
        let jobs = training.requests;
        let has_x = jobs.iter().any(|job| job.x != Level::MISSING);
        let chooses_victims = fixed.target == Target::Ares;
        Ok(Self {
            fixed,
            admission,
            longest_delay: longest_delay.max(MINUTE),
            has_x,
            has_sla: jobs.iter().any(|job| job.sla),
            has_limits: jobs.iter().any(|job| job.stated_estimate().is_some()),
            has_yields: has_x
                && chooses_victims
                && admission == Admission::FirstFit
                && jobs.iter().any(|job| job.may_yield_others),
            site,
        })
    }

    /// Whether backfilling may use estimates from history. Slurm's backfilling always uses time
    /// limits.
    pub fn plans_on_history(&self) -> bool {
        self.fixed.has_history != Some(false) && self.site.is_none() && self.admission.plans_ahead()
    }

    /// Whether a guard could put urgent jobs first. For a site factor, Slurm's priority sum decides
    /// that instead.
    pub fn has_urgent_jobs(&self) -> bool {
        (self.has_x || self.has_sla) && self.site.is_none()
    }

    /// The map from scores to the range of the site factor, or `None` if the model is not a site
    /// factor. It spreads the given `scores` over the range, or the scores of the current queue if
    /// none are given.
    pub fn site_map(&self, scores: Option<(f64, f64)>) -> Option<SiteMap> {
        self.site.as_ref().map(|(site, range)| SiteMap {
            range: *range,
            scores,
            tuned_for: site.weights.clone(),
            scheduler: self.fixed.scheduler.clone(),
            is_filtered: self.fixed.filter.is_some(),
            filter: self.fixed.filter.clone().unwrap_or_default(),
            refresh: self.fixed.site_refresh,
            most_updates: self.fixed.site_updates,
        })
    }

    pub fn dimensions(&self) -> usize {
        let mut count = 0;
        self.build(&mut || {
            count += 1;
            0.0
        });
        count
    }

    pub fn model(&self, point: &[f64]) -> Model {
        let mut coordinates = point.iter().map(|coordinate| coordinate.clamp(-8.0, 8.0));
        self.build(&mut || coordinates.next().unwrap_or(0.0))
    }

    pub fn policy(&self, model: Arc<Model>) -> Policy {
        let mut policy = Policy::of_model("tuned", model.clone(), self.fixed.real_policy.clone());
        if model.steering.plan.is_none() {
            policy.admission = Some(self.admission);
        }
        match &self.site {
            None => policy,
            Some((site, _)) => {
                let term = SiteTerm::of(model, &site.weights);
                Policy {
                    order: OrderKind::Multifactor(site.clone(), Some(term)),
                    guard: None,
                    ..policy
                }
            }
        }
    }

    /// Builds a model, calling `next` once for each coordinate. The order of those calls defines
    /// what each coordinate means.
    fn build(&self, next: &mut dyn FnMut() -> f64) -> Model {
        let scorer = match &self.fixed.rule {
            Some(rule) => tuned_rule(rule, next),
            None => Scorer::Linear(self.linear_score(next)),
        };
        let start = self.start();
        let uses_history = self.fixed.has_history != Some(false);
        let mut around = |centre: f64, step: f64| rounded(centre * (step * next()).exp());
        let guard = self.fixed.guard.unwrap_or_else(|| {
            let least_s = around(start.guard, 0.6) * (self.longest_delay / SECOND) as f64;
            let least = Span(least_s as Millis * SECOND);
            // `advise` keeps no state between runs, so the guard of a site factor cannot follow the
            // backlog.
            let backlog_factor = if self.site.is_none() {
                around(start.guard_backlog, 0.5)
            } else {
                0.0
            };
            let odds = around(2.0, 1.0);
            Some(Guard {
                least,
                backlog_factor,
                width_discount: rounded(odds / (1.0 + odds)),
                urgent_first: false,
            })
        });
        let reserve = self.plans_on_history().then(|| Reserve {
            waiting_factor: around(0.7, 1.0),
            running_factor: if self.has_limits {
                Reserve::UP_TO_LIMIT
            } else {
                around(4.0, 1.0)
            },
        });
        let site = self.site.as_ref().and_then(|_| {
            let (centre, reach) = (5.0 + 2.0 * next(), 5.0 * (0.5 * next()).exp());
            self.site_map(Some((rounded(centre - reach), rounded(centre + reach))))
        });
        let victims = self.has_yields.then(|| VictimWeights {
            log_tokens: 1.0,
            log_remaining: rounded(0.5 * next()),
            log_waited: rounded(0.5 * next() - 0.5),
        });
        Model {
            scorer,
            steering: Steering {
                guard,
                history: uses_history.then(Memory::default),
                reserve,
                victims,
                site,
                fills: self.fixed.fills,
                ..Steering::default()
            },
            provenance: None,
        }
    }

    /// Only the order of scores matters, so the estimate's weight is fixed at 1. The signs of
    /// importance and waiting are fixed too: no search may make either count against a job.
    fn linear_score(&self, next: &mut dyn FnMut() -> f64) -> LinearScore {
        let (start, per_hour) = (self.start(), HOUR as f64 / self.longest_delay as f64);
        let is_free = !self.fixed.is_for_forest;
        // The less the estimates can be trusted, the more all other terms count.
        let (scale, width) = if self.admission == Admission::FirstFit {
            let scale = 2.5 * (0.5 * next()).exp();
            (scale, scale)
        } else {
            (1.0, 0.3 + 0.5 * next())
        };
        let mut terms = vec![
            (Term::LogRemaining, 1.0),
            (
                Term::LogTokens,
                if is_free { width } else { width.max(0.0) },
            ),
        ];
        terms.extend((self.has_limits && is_free).then(|| (Term::LogLimit, 0.4 + 0.3 * next())));
        if self.has_x {
            let importance = -scale * start.important * (0.7 * next()).exp();
            terms.extend([(Term::Important, importance), (Term::X, 0.3 * next().exp())]);
            // An SLA makes up for a share of the missing importance, so importance still never
            // counts against a job.
            terms.extend(self.has_sla.then(|| {
                (
                    Term::SlaIfUnimportant,
                    importance / (1.0 + (-1.0 - next()).exp()),
                )
            }));
        }
        terms.extend(
            self.has_sla
                .then(|| (Term::Sla, -scale * start.sla * (0.7 * next()).exp())),
        );
        let mut aging = |term, weight: f64| (term, -scale * weight * next().exp());
        terms.push(aging(Term::Wait, start.wait * per_hour));
        terms.push(aging(
            Term::SquaredWait,
            start.squared_wait * per_hour * per_hour,
        ));
        terms.extend(
            self.has_x
                .then(|| aging(Term::ImportantWait, start.important_wait * per_hour)),
        );

        terms.extend(is_free.then(|| aging(Term::WideWait, start.wide_wait * per_hour)));
        LinearScore {
            terms: terms
                .into_iter()
                .map(|(term, weight)| (term, rounded(weight)))
                .collect(),
        }
    }

    fn start(&self) -> Start {
        if self.admission == Admission::FirstFit {
            Start::FIRST_FIT
        } else {
            Start::RESERVING
        }
    }
}

/// Tunes the constants of a rule. A constant is multiplied by a positive factor, so it keeps its
/// sign, but a constant of 0 is set to the coordinate.
fn tuned_rule(rule: &Rule, next: &mut dyn FnMut() -> f64) -> Scorer {
    let mut file = rule.file.clone();
    file.constants.values_mut().for_each(|value| {
        *value = rounded(if *value == 0.0 {
            next()
        } else {
            *value * next().exp()
        })
    });
    Scorer::Rule(Box::new(
        Rule::compile(file).unwrap_or_else(|_| rule.clone()),
    ))
}
