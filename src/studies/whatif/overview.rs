//! Summarises a site's use and waiting from its record, as the first part of the advice. If the
//! record lacks the jobs' starts or nodes, the replay of the unchanged site is used instead.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::node_use::NodeUse;
use crate::core::replay::Schedule;
use crate::core::stats::{mean, percentile, ratio};
use crate::core::workload::site::Site;
use crate::core::workload::time::{Millis, minutes};
use crate::core::workload::{NO_LIMIT, Request, Workload};

/// The period is cut into this many steps.
const STEPS: usize = 120;

/// The jobs of one partition or account.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub jobs: usize,
    /// The share of all jobs' CPU time.
    pub share_of_use: f64,
    pub mean_wait_min: f64,
    pub share_of_waiting: f64,
}

/// The means over one step of the period.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Step {
    pub share_of_cpus_used: f64,
    pub jobs_waiting: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Overview {
    /// Whether the waits are the recorded ones.
    pub is_recorded: bool,
    pub jobs: usize,
    pub mean_wait_min: f64,
    pub longest_wait_min: f64,
    pub share_of_cpus_used: f64,
    /// The length of a step of `over_time`. The steps begin at the first submission.
    pub step_ms: Millis,
    pub over_time: Vec<Step>,
    /// The partitions and the accounts are sorted with the most waiting first.
    pub by_partition: Vec<Row>,
    pub by_account: Vec<Row>,
    pub nodes: NodeUse,
    /// The share of the allocated CPU time that jobs did not request, but held because they got
    /// whole nodes.
    pub share_of_cpus_unasked: f64,
    /// This is `None` if no job has a time limit.
    pub median_share_of_limit_used: Option<f64>,
}

impl Overview {
    /// Returns `None` if no job ran.
    pub fn of(workload: &Workload, site: &Site, replayed: &Schedule) -> Option<Self> {
        let started = |schedule: &Schedule| schedule.delays(workload).count();
        let record = Schedule::recorded(workload)
            .ok()
            .filter(|record| 2 * started(record) > started(replayed));
        let schedule = record.as_ref().unwrap_or(replayed);
        let waits = || schedule.delays(workload).map(|(_, wait)| minutes(wait));
        let mean_wait_min = mean(waits())?;

        let period = period_of(workload, schedule, mean_wait_min);
        let step_ms = (period.end - period.start) / STEPS as Millis + 1;
        let over_time = over_time(workload, site, schedule, step_ms);

        let held = |job: usize| site.shape(&workload.requests[job]);
        let cpu_time = |cpus: &dyn Fn(usize) -> u64| {
            workload
                .measured()
                .map(|job| cpus(job) as f64 * workload.run_time(job) as f64)
                .sum::<f64>()
        };
        let unasked = cpu_time(&|job| held(job).totals.cpus.saturating_sub(held(job).asked_cpus));
        let with_limit = workload
            .measured()
            .filter(|&job| workload.requests[job].limit != NO_LIMIT);
        let mut limits_used = Vec::from_iter(with_limit.filter_map(|job| {
            ratio(
                workload.run_time(job) as f64,
                workload.requests[job].limit as f64,
            )
        }));
        Some(Self {
            is_recorded: record.is_some(),
            jobs: waits().count(),
            mean_wait_min,
            longest_wait_min: waits().fold(0.0, f64::max),
            share_of_cpus_used: mean(over_time.iter().map(|step| step.share_of_cpus_used))?,
            step_ms,
            over_time,
            by_partition: rows(workload, schedule, |job| {
                &site.config.partitions[site.class(job).partition].name
            }),
            by_account: rows(workload, schedule, |job| workload.catalog.aus.name(job.au)),
            nodes: NodeUse::of(workload, site, record.as_ref(), replayed, period),
            share_of_cpus_unasked: ratio(unasked, cpu_time(&|job| held(job).totals.cpus))
                .unwrap_or(0.0),
            median_share_of_limit_used: percentile(&mut limits_used, 50),
        })
    }
}

/// Returns the period in which jobs arrive, because after it the cluster drains for lack of new
/// jobs. If all jobs arrive in one burst, the period lasts until the last job ends.
fn period_of(workload: &Workload, schedule: &Schedule, mean_wait_min: f64) -> Range<Millis> {
    let last_submission = workload.origin() + workload.span();
    let finishes = schedule
        .delays(workload)
        .map(|(job, _)| schedule.jobs[job].finish);
    let is_burst = minutes(workload.span()) <= mean_wait_min;
    let end = finishes
        .max()
        .filter(|_| is_burst)
        .unwrap_or(last_submission);
    workload.origin()..end + 1
}

fn over_time(workload: &Workload, site: &Site, schedule: &Schedule, step_ms: Millis) -> Vec<Step> {
    let (mut steps, origin) = (vec![Step::default(); STEPS], workload.origin());
    let mut add = |from: Millis, until: Millis, amount: f64, field: fn(&mut Step) -> &mut f64| {
        let (from, until) = ((from - origin).max(0), until - origin);
        let with_starts = steps
            .iter_mut()
            .zip(0..)
            .map(|(step, number)| (step, number * step_ms));
        for (step, start) in with_starts
            .skip((from / step_ms) as usize)
            .take_while(|&(_, start)| start < until)
        {
            let overlap = (until.min(start + step_ms) - from.max(start)).max(0);
            *field(step) += amount * overlap as f64 / step_ms as f64;
        }
    };
    for (job, record) in schedule
        .jobs
        .iter()
        .enumerate()
        .filter(|(_, record)| record.ran())
    {
        let share =
            site.shape(&workload.requests[job]).totals.cpus as f64 / site.size.cpus.max(1) as f64;
        add(
            record.finish - schedule.run_time(workload, job),
            record.finish,
            share,
            |step| &mut step.share_of_cpus_used,
        );
        add(
            schedule.arrival(workload, job),
            record.first_start,
            1.0,
            |step| &mut step.jobs_waiting,
        );
    }
    steps
}

fn rows<'n>(
    workload: &Workload,
    schedule: &Schedule,
    name_of: impl Fn(&Request) -> &'n str,
) -> Vec<Row> {
    let mut sums = BTreeMap::<&str, (usize, f64, f64)>::new();
    for (job, wait) in schedule.delays(workload) {
        let (jobs, used, waited) = sums.entry(name_of(&workload.requests[job])).or_default();
        *jobs += 1;
        *used += schedule.token_time(workload, job);
        *waited += minutes(wait);
    }
    let (all_used, all_waited) = sums.values().fold((0.0, 0.0), |(used, waited), sum| {
        (used + sum.1, waited + sum.2)
    });
    let mut rows = Vec::from_iter(sums.into_iter().map(|(name, (jobs, used, waited))| Row {
        name: name.into(),
        jobs,
        share_of_use: ratio(used, all_used).unwrap_or(0.0),
        mean_wait_min: waited / jobs as f64,
        share_of_waiting: ratio(waited, all_waited).unwrap_or(0.0),
    }));
    rows.sort_by(|a, b| b.share_of_waiting.total_cmp(&a.share_of_waiting));
    rows
}
