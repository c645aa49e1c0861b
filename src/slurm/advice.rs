//! A model's site factors for a live queue, from the same code that a replay runs.

use serde::Serialize;

use super::live::LiveJob;
use crate::error::Result;
use crate::estimate::{Classes, History};
use crate::features::{Input, RangeCount, Schema};
use crate::input::ImportanceMap;
use crate::labels::audit::schema_of;
use crate::labels::effects::{Curve, grid, probes, responses};
use crate::model::Model;
use crate::policy::orders::{RangeLog, SiteFactors, SiteTerm};
use crate::policy::site::SlurmConf;
use crate::state::{Cluster, Waiting};
use crate::workload::time::{Millis, minutes};
use crate::workload::{DEFAULT_SEED, Level, Request, Trace};

/// The advice on one pending job.
#[derive(Debug, Clone, Serialize)]
pub struct Advice {
    #[serde(skip)]
    pub job: usize,
    pub waited_min: f64,
    pub score: f64,
    pub is_overdue: bool,
    pub factor: u32,
}

/// Rates the eligible pending jobs. `past` holds the finished jobs, and the cluster's size and AUs.
pub fn rate(
    term: &SiteTerm,
    jobs: &[LiveJob],
    mut past: Trace,
    importance: &ImportanceMap,
    now: Millis,
) -> Result<(Vec<Advice>, RangeCount)> {
    let catalog = &mut past.catalog;
    let live: Vec<Request> = jobs
        .iter()
        .map(|job| Request {
            submit: job.eligible.unwrap_or(job.submit).min(now),
            limit: job.limit,
            tokens: job.tokens.max(1),
            x: importance.level(&job.qos, &job.partition).unwrap_or(Level::MISSING),
            au: catalog.aus.intern(&job.account),
            user: catalog.users.intern(&job.user),
            name: catalog.names.intern(&job.name),
            ..Request::default()
        })
        .collect();
    let mut cluster = Cluster::new(&past.catalog, live.iter().map(|job| job.submit).min().unwrap_or(now));
    cluster.now = now;
    jobs.iter().zip(&live).filter(|(job, _)| job.is_running).for_each(|(_, request)| cluster.occupy(request));
    let pending =
        (0..jobs.len()).filter(|&job| !jobs[job].is_running && jobs[job].eligible.is_some() && jobs[job].tokens > 0);
    let mut queue: Vec<Waiting> = pending.map(|job| Waiting::new(&live[job], job as u32)).collect();
    if let Some(memory) = &term.model.steering.history {
        let classes = Classes::new(&past.catalog, &[&past.requests[..], &live].concat());
        let mut history = History::new(&classes, memory);
        history.learn_from(&past.workload(&past.whole()), 0..past.requests.len());
        queue.iter_mut().for_each(|job| {
            job.estimate = history.estimate_afresh(past.requests.len() + job.index as usize, job.request)
        });
    }
    let log = RangeLog::default();
    let mut factors = SiteFactors::new(term, &past.catalog, &log)?;
    let advice = factors.rate(queue.iter(), &cluster, now).iter().map(|rating| {
        let job = rating.job as usize;
        Advice {
            job,
            waited_min: minutes(now - live[job].submit),
            score: rating.score,
            is_overdue: rating.is_overdue,
            factor: rating.factor,
        }
    });
    Ok((advice.collect(), log.take()))
}

/// The reasons not to put this model to work on this cluster.
pub fn objections(model: &Model, conf: &SlurmConf, sets_site_factor: bool) -> Vec<String> {
    let plugin = conf.site_factor_plugin.as_ref().filter(|_| sets_site_factor);
    let found = [
        model.provenance.as_ref().is_some_and(|provenance| provenance.synthetic).then(|| "the model was trained on synthetic data".into()),
        waiting_hurts(model).then(|| "under this model, waiting longer makes a job less urgent (see `ares audit --model`; train with --monotone)".into()),
        conf.is_basic.then(|| "the cluster runs priority/basic, on which the factor has no effect".into()),
        plugin.map(|plugin| format!("the cluster's site-factor plugin ({plugin}) would overwrite the factor; use --nice")),
    ];
    found.into_iter().flatten().collect()
}

/// Stricter than an audit: any real loss of rank by waiting can starve a job.
fn waiting_hurts(model: &Model) -> bool {
    let jobs = probes(&schema_of(model), DEFAULT_SEED);
    let waiting = &Schema::standard().features[Input::Waiting as usize];
    let values = grid(waiting, &jobs, &[0, 20, 40, 60, 80, 100]);
    let scores = responses(waiting.origin, &values, &jobs, |inputs| model.score_all(inputs));
    let curve = Curve::of(waiting, values, &scores).priorities;
    let (least, most) =
        crate::stats::extent(scores.concat().into_iter().filter(|score| score.is_finite())).unwrap_or_default();
    let ends_worse = curve.first().zip(curve.last()).is_some_and(|(first, last)| last - first > 1e-9 * (most - least));
    ends_worse
        || (0..curve.len())
            .any(|later| curve[..later].iter().any(|earlier| curve[later] - earlier > 0.01 * (most - least)))
}
