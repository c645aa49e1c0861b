//! Computes a model's site factors for a live queue, with the same code that a replay uses.

use serde::Serialize;

use crate::core::engine::{Cluster, State};
use crate::core::error::Result;
use crate::core::estimate::History;
use crate::core::features::RangeCount;
use crate::core::policy::PeakBacklog;
use crate::core::policy::orders::{SiteFactors, SiteTerm};
use crate::core::workload::time::{Millis, Span, minutes};
use crate::core::workload::{Level, Request, Trace};
use crate::edges::records::ImportanceMap;
use crate::edges::slurm::live::LiveJob;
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
