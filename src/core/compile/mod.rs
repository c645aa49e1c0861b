//! This module turns the description of a cluster and its job log into the [`Site`] that the engine
//! reads. `compile` runs the steps, which are in the submodules:
//!
//! - `config` resolves the settings and numbers the nodes. `order` extracts the priority settings.
//! - `record` and `later` correct the description where the record contradicts it.
//! - `seats` finds the ways in which each job can run, with the help of `builder` and `constraint`.
//! - `links` finds dependencies and array throttles.
//! - `used_limits` and `earlier_usage` derive limits and fair-share usage from the jobs that ran.
//! - `limit_waits` finds how long limits alone could keep each job waiting.

mod builder;
mod config;
pub mod constraint;
mod earlier_usage;
mod later;
mod limit_waits;
mod links;
mod order;
mod record;
mod seats;
mod used_limits;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::builder::Misfit;
pub use self::builder::{Owner, ResourceRequest, SiteBuilder};
pub use self::config::{config_of, events_of};
pub use self::order::order_of;
use self::seats::Seater;
use crate::core::error::{quoted, some_of};
use crate::core::spec::{Amendment, ClusterSpec, JobLog, Stage};
use crate::core::workload::site::{
    Calendar, EarlierUsage, ExcludedJob, Outage, Reservation, Site, SiteConfig, SiteJob,
};
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, RecordedNodes, Trace};

/// A cluster, and how its jobs are to be read. Times are on the clock of the log.
#[derive(Debug, Clone, Default)]
pub struct SitePlan {
    pub cluster: Arc<ClusterSpec>,
    /// The time from which the log has every job, if that is known.
    pub complete_from: Option<Millis>,
    /// The cluster that the jobs really ran on, if that has already been determined. Otherwise they
    /// are taken to have run on `cluster`, with the corrections that follow from the record.
    pub recorded: Option<Arc<ClusterSpec>>,
    /// If this is set, the log is read as it stood at this time, with every task of the waiting
    /// arrays.
    pub now: Option<Millis>,
}

/// Why a job of the log takes no part in a replay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeftOut {
    /// The job never entered the queue that Slurm's passes see.
    NeverQueued,
    /// The log shows the job as running, but the record proves that it had ended.
    Runaway,
    FitsNoNodes,
}

/// What compiling found out, in addition to the site itself.
#[derive(Default)]
pub struct Findings {
    pub left_out: Vec<(usize, LeftOut)>,
    /// The rows of the jobs that were cancelled while waiting or were not over, each with the time
    /// at which the job leaves.
    pub deadlines: Vec<(usize, Millis)>,
    /// The corrections that follow from the record. They have already been applied to the site.
    pub amendments: Vec<Amendment>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// Builds the site. The trace must still be in row order and on the log's clock. This also sets the
/// trace's recorded nodes.
pub fn compile(
    plan: &SitePlan,
    mut log: JobLog,
    trace: &mut Trace,
    catalog: &Catalog,
) -> (Site, Findings) {
    // 1. Correct the cluster so that it agrees with the record.
    let (mut cluster, mut found) = (plan.cluster.clone(), Findings::default());
    let mut config = Arc::new(config_of(&cluster));
    for row in record::runaways(&config, &log, trace) {
        log.jobs[row].is_job = false;
        found.left_out.push((row, LeftOut::Runaway));
    }
    let other_cluster = plan
        .recorded
        .as_ref()
        .filter(|recorded| !Arc::ptr_eq(recorded, &cluster));
    found.amendments = match (&plan.recorded, other_cluster) {
        (None, _) => record::amendments(plan, &config, &log, trace),
        (Some(_), None) => later::amendments(&cluster, &config, &log, trace),
        (Some(_), Some(_)) => Vec::new(),
    };
    if !found.amendments.is_empty() {
        for amendment in &found.amendments {
            amendment.apply(Arc::make_mut(&mut cluster));
        }
        config = Arc::new(config_of(&cluster));
    }
    let ran_on = other_cluster.map_or(config.clone(), |recorded| Arc::new(config_of(recorded)));
    let calendar_from = |origin| calendar(&cluster, &config, origin, log.dump_end.time);

    // 2. Find the seats of the jobs. The numbers of the reservations do not depend on the
    // calendar's origin, so any origin will do here.
    let mut seater = Seater::new(
        [&config, &ran_on],
        &log,
        &trace.requests,
        catalog,
        calendar_from(0).names,
    );
    let (mut jobs, excluded) = seat_all(
        &mut seater,
        plan.now.is_some(),
        &log,
        trace,
        catalog,
        &mut found,
    );
    let (mut builder, lists) = seater.finish();
    for &(row, _) in &found.left_out {
        log.jobs[row].is_job = false;
    }

    // 3. Find the links between jobs. A forecast needs none, because it only knows eligible jobs
    // and applies the array throttles itself.
    let (links, notes) = if plan.now.is_none() {
        links::find(&log, trace, &jobs)
    } else {
        Default::default()
    };
    for (job, _) in jobs
        .iter_mut()
        .zip(&log.jobs)
        .filter(|(_, logged)| logged.is_job)
    {
        if let Some(&most) = links.throttles.get(&job.array) {
            *job = builder.throttled(*job, most);
        }
    }
    found.notes = notes;
    let kept = trace
        .requests
        .iter()
        .zip(&log.jobs)
        .filter(|(_, logged)| logged.is_job);
    let origin = kept.map(|(request, _)| request.submit).min().unwrap_or(0);
    let mut site = builder.finish(jobs, calendar_from(origin));
    site.links = Arc::new(links);

    // 4. Derive limits and earlier fair-share usage from the resources that the jobs used.
    if plan.recorded.is_none() && plan.now.is_none() {
        found
            .amendments
            .extend(used_limits::raise_limits(&mut site, &cluster, &log, trace));
        found.warnings.extend(used_limits::lost_limits(&site, &log));
    }
    if plan.now.is_none() {
        site.limit_waits = limit_waits::find(&site, &log, trace);
    }
    let earlier = cluster.earlier_usage.clone().unwrap_or_else(|| {
        let from = plan.complete_from.map_or(origin, |time| time.max(origin));
        let usage =
            earlier_usage::before(from, &site, &cluster, &log, &found.left_out, trace, catalog);
        if plan.now.is_none() {
            found.amendments.push(Amendment::SettleUsage(usage.clone()));
        }
        usage
    });
    site.earlier_usage = Arc::new(EarlierUsage {
        at: earlier.at - origin,
        ..earlier
    });
    found
        .warnings
        .splice(..0, record::warnings(&found.amendments));
    if config.is_pooled {
        found.notes.extend(narrow_to_pools(&site, &log, trace));
    }

    let without_nodes = found
        .left_out
        .iter()
        .filter(|(_, cause)| *cause == LeftOut::FitsNoNodes)
        .count();
    site.left_out = without_nodes as f64 / log.jobs.len().max(1) as f64;
    trace.recorded_nodes = RecordedNodes {
        lists,
        of_row: log.jobs.iter().map(|logged| logged.hosts).collect(),
    };
    site.dump_end = log.dump_end;
    site.dump_end.excluded.extend(excluded);
    (site, found)
}

/// Finds the seats of all jobs. Returns the jobs indexed by row and, for a forecast, the pending
/// jobs that have no seat.
fn seat_all(
    seater: &mut Seater,
    is_forecast: bool,
    log: &JobLog,
    trace: &Trace,
    catalog: &Catalog,
    found: &mut Findings,
) -> (Vec<SiteJob>, Vec<ExcludedJob>) {
    let (mut jobs, mut excluded) = (vec![SiteJob::default(); log.jobs.len()], Vec::new());
    // For each kind of misfit, this holds the number of jobs and the row of the first.
    let mut misfits = BTreeMap::<Misfit, (usize, usize)>::new();
    let dump_time = log.dump_end.time;
    for (row, (request, logged)) in trace
        .requests
        .iter()
        .zip(&log.jobs)
        .enumerate()
        .filter(|(_, (_, logged))| logged.is_job)
    {
        let deadline = match logged.stage {
            Stage::Ended => None,
            Stage::Cancelled(end) => Some(end),
            // A job with a future begin time has yet to join the queue, and must be kept.
            Stage::Pending if is_forecast => Some(dump_time.max(request.submit + 1)),
            Stage::Pending | Stage::Running => Some(dump_time),
        };
        if deadline.is_some_and(|deadline| deadline <= request.submit) {
            found.left_out.push((row, LeftOut::NeverQueued));
            continue;
        }
        let (job, misfit) = seater.seat(row, request);
        if let Some(misfit) = misfit.filter(|&misfit| misfit != Misfit::TimeLimit) {
            misfits.entry(misfit).or_insert((0, row)).0 += 1;
        }
        let Some(job) = job else {
            let (cause, reason) = match misfit {
                Some(Misfit::TimeLimit) => (LeftOut::NeverQueued, "PartitionTimeLimit"),
                Some(Misfit::PartitionDown) => (LeftOut::FitsNoNodes, "PartitionDown"),
                _ => (LeftOut::FitsNoNodes, "PartitionConfig"),
            };
            found.left_out.push((row, cause));
            if is_forecast && logged.stage == Stage::Pending {
                excluded.push(ExcludedJob {
                    id: trace.ids.get(row).into(),
                    user: catalog.users.get(request.user).into(),
                    partition: catalog.partitions.get(request.partition).into(),
                    reason: reason.into(),
                });
            }
            continue;
        };
        jobs[row] = SiteJob {
            number: number_of(trace.ids.get(row)),
            array: logged.array,
            held_for: logged.held_for,
            ..job
        };
        found
            .deadlines
            .extend(deadline.map(|deadline| (row, deadline)));
    }
    let named = log.asked.iter().map(|asked| asked.reservation.as_str());
    let unknown = BTreeSet::from_iter(named.filter(|name| !seater.knows_reservation(name)));
    if !unknown.is_empty() {
        found.warnings.push(format!(
            "these reservations are not known, so their jobs run as any other: {}",
            some_of(&Vec::from_iter(unknown))
        ));
    }
    for (misfit, (count, row)) in misfits {
        found.warnings.push(misfit_warning(
            misfit,
            count,
            trace.ids.get(row),
            &seater.request_of(row),
            seater.config,
        ));
    }
    found.warnings.extend(seater.warnings());
    (jobs, excluded)
}

/// Sets each job's tokens to those of its seat, which narrows a job that is wider than its pool.
/// Returns a note with the number of narrowed jobs, if there are any.
fn narrow_to_pools(site: &Site, log: &JobLog, trace: &mut Trace) -> Option<String> {
    let mut count = 0;
    for (request, _) in trace
        .requests
        .iter_mut()
        .zip(&log.jobs)
        .filter(|(_, logged)| logged.is_job)
    {
        let seated = site.shape(request).totals.cpus as u32;
        count += usize::from(std::mem::replace(&mut request.tokens, seated) > seated);
    }
    (count > 0).then(|| format!("{count} jobs are wider than their pool, so each takes all of it."))
}

/// Parses the two numbers of a job id such as `7_3` or `7+0`.
fn number_of(id: &str) -> (u32, u32) {
    let mut numbers = id
        .split(['_', '+'])
        .map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// Returns when the job in this row began its last attempt, and when that attempt ended or was last
/// seen.
fn recorded_stay(trace: &Trace, row: usize) -> Option<(Millis, Millis)> {
    let wait = *trace.recorded_waits.get(row).filter(|&&wait| wait >= 0)?;
    let paused = trace
        .recorded_ends
        .get(&(row as u32))
        .map_or(0, |end| end.paused);
    let start = trace.requests[row].submit + wait + paused;
    Some((start, start + trace.runtimes[row]))
}

/// Builds the calendar, with times counted from `origin`. An outage or a reservation that is not
/// over ends when the dump does.
fn calendar(
    cluster: &ClusterSpec,
    config: &SiteConfig,
    origin: Millis,
    dump_time: Millis,
) -> Calendar {
    let shifted = |from: Millis, until: Millis| {
        let until = if until == Millis::MAX {
            dump_time.max(from + 1)
        } else {
            until
        };
        (from - origin, until - origin)
    };
    let outage = |outage: &Outage| {
        let (from, until) = shifted(outage.from, outage.until);
        Outage {
            from,
            until,
            ..*outage
        }
    };
    let reservation = |reservation: &Reservation| {
        let (from, until) = shifted(reservation.from, reservation.until);
        Reservation {
            from,
            until,
            ..reservation.clone()
        }
    };
    let (outages, reservations) = events_of(cluster, config);
    Calendar::new(
        config.nodes.len(),
        outages.iter().map(outage).collect(),
        reservations.iter().map(reservation).collect(),
    )
}

fn misfit_warning(
    misfit: Misfit,
    count: usize,
    id: &str,
    request: &ResourceRequest,
    config: &SiteConfig,
) -> String {
    let totals = request.totals;
    let (id, partition) = (
        quoted(id),
        quoted(&config.partitions[request.partition].name),
    );
    match misfit {
        Misfit::Size if config.is_pooled => format!(
            "{count} jobs are left out, since no pool of their partition can hold them, as \
                 for job {id} with {} tokens",
            totals.cpus
        ),
        Misfit::Size | Misfit::TimeLimit => format!(
            "{count} jobs are left out, since no nodes of their partition can hold them. Job {id} \
             has node={},cpu={},mem={}M,gres/gpu={} in {partition}. Is the slurm.conf the one of \
             that time?",
            totals.nodes.max(1),
            totals.cpus,
            totals.memory,
            totals.gpus
        ),
        Misfit::PartitionDown => format!(
            "{count} jobs are left out, since slurm.conf has their partition down, as for job \
             {id} in {partition}"
        ),
        Misfit::Constraint => format!(
            "{count} jobs run without their constraint or type of GPU, since too few nodes have \
             it. Job {id} asks for {} in {partition}",
            quoted(match request.devices.first() {
                Some(device) if request.constraint.is_empty() && device.kind.is_empty() =>
                    &device.name,
                Some(device) if request.constraint.is_empty() => &device.kind,
                _ => &request.constraint,
            })
        ),
    }
}
