//! Computes a model's site factors for a live queue, with the same code that a replay uses. It also
//! checks whether the model is suitable for the cluster.

use serde::Serialize;

use super::AdviseSettings;
use crate::core::engine::{Cluster, State};
use crate::core::error::Result;
use crate::core::estimate::History;
use crate::core::features::{Input, RangeCount, Schema};
use crate::core::message::Message;
use crate::core::model::{Model, SiteMap};
use crate::core::policy::PeakBacklog;
use crate::core::policy::orders::{SiteFactors, SiteTerm};
use crate::core::workload::time::{Millis, Span, minutes};
use crate::core::workload::{DEFAULT_SEED, Level, Request, Trace};
use crate::edges::records::ImportanceMap;
use crate::edges::slurm::conf::SlurmConf;
use crate::edges::slurm::live::LiveJob;
use crate::edges::slurm::live::journal::Lever;
use crate::studies::labels::audit::schema_of;
use crate::studies::labels::effects::{Curve, grid, probes, responses};
use crate::studies::replay::check_gaps;

/// The advice on one pending job.
#[derive(Debug, Clone, Serialize)]
pub struct Advice {
    #[serde(skip)]
    pub job: usize,
    pub waited_min: f64,
    pub score: f64,
    /// Whether the job has waited past the model's guard.
    pub is_overdue: bool,
    /// Whether the job has waited longer than the wait limit. It then gets the highest factor in
    /// the range.
    pub is_late: bool,
    pub factor: u32,
}

/// Rates the eligible pending jobs. `past` holds the finished jobs and the cluster's capacity and
/// AUs, but its extra columns have one row for each of the live `jobs`. `peak` carries the peak
/// backlog from one cycle to the next.
pub fn rate(
    term: &SiteTerm,
    jobs: &[LiveJob],
    mut past: Trace,
    importance: &ImportanceMap,
    wait_limit: Option<Span>,
    peak: &mut PeakBacklog,
    now: Millis,
) -> Result<(Vec<Advice>, RangeCount)> {
    let catalog = std::sync::Arc::make_mut(&mut past.catalog);
    let live: Vec<Request> = jobs
        .iter()
        .zip(0..)
        .map(|(job, row)| Request {
            row,
            submit: job.eligible.unwrap_or(job.submit).min(now),
            limit: job.limit,
            tokens: job.tokens.max(1),
            x: importance
                .level(&job.qos, &job.partition)
                .unwrap_or(Level::MISSING),
            au: catalog.aus.intern(&job.account),
            user: catalog.users.intern(&job.user),
            name: catalog.names.intern(&job.name),
            ..Request::default()
        })
        .collect();
    let mut history = term.model.steering.history.as_ref().map(History::new);
    history
        .iter_mut()
        .for_each(|history| history.run_times.learn_from(&past.workload(&past.whole())));
    let recorded_peak = super::past::peak_backlog(&past, history.as_mut(), now);
    peak.observe(recorded_peak.faded(now), now);
    let mut cluster = Cluster::new(
        past.catalog.clone(),
        live.iter().map(|job| job.submit).min().unwrap_or(now),
    );
    cluster.now = now;
    jobs.iter()
        .zip(&live)
        .filter(|(job, _)| job.is_running)
        .for_each(|(_, request)| cluster.occupy(request));
    let mut state = State::new(cluster, history);
    let pending: Vec<usize> = (0..jobs.len())
        .filter(|&job| {
            !jobs[job].is_running && jobs[job].eligible.is_some() && jobs[job].tokens > 0
        })
        .collect();
    let requests = Vec::from_iter(pending.iter().map(|&job| live[job]));
    check_gaps(&term.model, &requests, &past.catalog, |job| {
        jobs[job.row as usize].id.clone()
    })?;
    requests.into_iter().for_each(|job| _ = state.submit(job));
    let mut factors = SiteFactors::new(term, &past.catalog)?;
    factors.peak_backlog = *peak;
    let advice = factors
        .rate(state.jobs().map(|(_, job)| job), &state, now)
        .iter()
        .map(|rating| {
            let job = pending[rating.job.index()];
            let waited = now - live[job].submit;
            let is_late = wait_limit.is_some_and(|limit| waited > limit.0);
            Advice {
                job,
                waited_min: minutes(waited),
                score: rating.score,
                is_overdue: rating.is_overdue,
                is_late,
                factor: if is_late { term.range } else { rating.factor },
            }
        });
    let advice = advice.collect();
    *peak = factors.peak_backlog;
    Ok((advice, factors.outside_range().clone()))
}

/// Returns the reasons why this model should not be applied to this cluster.
pub fn objections(model: &Model, conf: &SlurmConf, settings: &AdviseSettings) -> Vec<Message> {
    let sets_site_factor = settings.lever == Lever::SiteFactor;
    let site_map = model.steering.site.as_ref();
    let plugin = conf
        .site_factor_plugin
        .as_ref()
        .filter(|_| sets_site_factor);
    let found = [
        model
            .provenance
            .as_ref()
            .is_some_and(|provenance| provenance.synthetic)
            .then(|| "the model was trained on synthetic data".to_owned().into()),
        model.objection().map(Message::from),
        site_map
            .filter(|map| map.tuned_for != conf.cluster.priority.weights())
            .map(|map| {
                let (tuned_for, weights) = (&map.tuned_for, &conf.cluster.priority.weights());
                let text = format!(
                    "the model was tuned for the weights {tuned_for}, and the cluster has \
                     {weights}, so tune it again with the cluster's %s"
                );
                Message::new(text, &["slurm-conf"])
            }),
        site_map
            .map(|map| map.range)
            .filter(|&judged| settings.range.is_some_and(|range| range != judged))
            .map(|judged| {
                let text = format!(
                    "the model was judged with factors from 0 to {judged}, and another range gives \
                     another order; leave out %s, or give it to `ares tune`"
                );
                Message::new(text, &["site-range"])
            }),
        site_map
            .map(SiteMap::refresh)
            .filter(|judged| settings.every.is_some_and(|every| every.0 > judged.0))
            .map(|judged| {
                let text = format!(
                    "the model was judged with its factors written every {judged}, and its gain \
                     may not hold at a longer interval; use %s {judged}"
                );
                Message::new(text, &["every"])
            }),
        site_map
            .map(SiteMap::most_updates)
            .filter(|&judged| settings.max_updates.is_some_and(|most| most < judged))
            .map(|judged| {
                let text = format!(
                    "the model was judged with up to {judged} updates in a cycle, and its gain may \
                     not hold with fewer; leave out %s"
                );
                Message::new(text, &["max-updates"])
            }),
        waiting_hurts(model).then(|| {
            Message::new(
                "under this model, waiting longer makes a job less urgent (see `ares audit %s`; \
                 train with %s)",
                &["model", "monotone"],
            )
        }),
        (model.is_tuned() && site_map.is_none()).then(|| {
            let text = "the model was judged as the only order of the queue, and not as a part of \
                        Slurm's priority; tune it again with the cluster's %s and %s slurm";
            Message::new(text, &["slurm-conf", "for"])
        }),
        (conf.cluster.priority.basic && sets_site_factor).then(|| {
            Message::new(
                "the cluster runs priority/basic, on which the factor has no effect; use %s",
                &["nice"],
            )
        }),
        plugin.map(|plugin| {
            Message::after_input(
                format!(
                    "the cluster's site-factor plugin ({plugin}) would overwrite the factor; use \
                     %s"
                ),
                &["nice"],
            )
        }),
    ];
    found.into_iter().flatten().collect()
}

/// Whether the model makes a job less urgent as it waits. This check is stricter than an audit,
/// because any real loss of rank through waiting can starve a job.
fn waiting_hurts(model: &Model) -> bool {
    let jobs = probes(&schema_of(model), DEFAULT_SEED);
    let waiting = &Schema::standard().features[Input::Waiting as usize];
    let values = grid(waiting, &jobs, &[0, 20, 40, 60, 80, 100]);
    let scores = responses(waiting.origin, &values, &jobs, |inputs| {
        model.score_all(inputs)
    });
    let curve = Curve::of(waiting, values, &scores).priorities;
    let finite_scores = scores
        .concat()
        .into_iter()
        .filter(|score| score.is_finite());
    let (least, most) = crate::core::stats::extent(finite_scores).unwrap_or_default();
    let spread = most - least;
    let ends_worse = curve
        .first()
        .zip(curve.last())
        .is_some_and(|(first, last)| last - first > 1e-9 * spread);
    let is_worse_than_before = |later: usize| {
        curve[..later]
            .iter()
            .any(|earlier| curve[later] - earlier > 0.01 * spread)
    };
    ends_worse || (0..curve.len()).any(is_worse_than_before)
}
