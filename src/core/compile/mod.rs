//! Turns a cluster's settings and its job log into the [`Site`] that the engine reads.

mod builder;
mod constraint;
mod links;
mod record;
mod seats;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::builder::Misfit;
pub use self::builder::{Ask, Owner, SiteBuilder};
use self::seats::Seater;
use crate::core::error::{quoted, some_of};
use crate::core::spec::{JobLog, Stage};
use crate::core::workload::site::{Booking, Calendar, Outage, Sidelined, Site, SiteJob, SitePlan};
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, RecordedNodes, Trace};

/// Why a job of the log takes no part in a replay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeftOut {
    /// It was never in the queue that Slurm's passes see.
    NeverQueued,
    /// It shows as running, and the record proves that it was over.
    Runaway,
    FitsNoNodes,
}

pub struct Compiled {
    pub site: Site,
    pub left_out: Vec<(usize, LeftOut)>,
    /// The rows of the jobs that were not over, each with the time at which it leaves.
    pub deadlines: Vec<(usize, Millis)>,
    pub recorded_nodes: RecordedNodes,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// The trace must still be in the order of its rows, and on the clock of the dump.
pub fn compile(plan: &SitePlan, mut log: JobLog, trace: &Trace, catalog: &Catalog) -> Compiled {
    let (mut plan, mut warnings) = (plan.clone(), Vec::new());
    let runaways = record::runaways(&plan.config, &log, trace);
    runaways
        .iter()
        .for_each(|&row| log.jobs[row].is_job = false);
    let mut left_out = Vec::from_iter(runaways.into_iter().map(|row| (row, LeftOut::Runaway)));
    // A trial has been given the amendments of the site as it is.
    let amendments = if plan.recorded.is_none() {
        record::amendments(&plan, &log, trace)
    } else {
        Vec::new()
    };
    for amendment in &amendments {
        amendment.apply(&mut plan);
    }
    warnings.extend(record::warnings(&amendments));

    let dump_time = log.loose_ends.time;
    // The calendar numbers its reservations in the same way at any origin.
    let reservations = calendar(&plan, 0, dump_time).names;
    let named = log.asked.iter().map(|asked| asked.reservation.as_str());
    let unknown = std::collections::BTreeSet::from_iter(
        named.filter(|name| !name.is_empty() && reservations.find(name).is_none()),
    );
    if !unknown.is_empty() {
        warnings.push(format!(
            "these reservations are not known, so their jobs run as any other: {}",
            some_of(&Vec::from_iter(unknown))
        ));
    }

    let mut seater = Seater::new(&plan, &log, &trace.requests, catalog, reservations);
    let mut jobs = vec![SiteJob::default(); log.jobs.len()];
    let mut misfits = BTreeMap::<Misfit, (usize, usize)>::new();
    let (mut deadlines, mut sidelined) = (Vec::new(), Vec::new());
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
            // A job with a begin time is yet to join the queue.
            Stage::Pending if plan.now.is_some() => Some(dump_time.max(request.submit + 1)),
            Stage::Pending | Stage::Running => Some(dump_time),
        };
        if deadline.is_some_and(|deadline| deadline <= request.submit) {
            left_out.push((row, LeftOut::NeverQueued));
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
            left_out.push((row, cause));
            let is_pending = plan.now.is_some() && logged.stage == Stage::Pending;
            sidelined.extend(is_pending.then(|| Sidelined {
                id: trace.ids.get(row).into(),
                user: catalog.users.get(request.user).into(),
                partition: catalog.partitions.get(request.partition).into(),
                reason: reason.into(),
            }));
            continue;
        };
        jobs[row] = SiteJob {
            number: number_of(trace.ids.get(row)),
            array: logged.array,
            held_for: logged.held_for,
            ..job
        };
        deadlines.extend(deadline.map(|deadline| (row, deadline)));
    }
    warnings.extend(misfits.into_iter().map(|(misfit, (count, row))| {
        misfit_warning(
            misfit,
            count,
            trace.ids.get(row),
            &seater.ask_of(row),
            &plan,
        )
    }));
    warnings.extend(seater.warnings());
    let (mut builder, lists) = seater.finish();
    left_out
        .iter()
        .for_each(|&(row, _)| log.jobs[row].is_job = false);

    // A forecast knows of no job that is not yet eligible, and applies the throttles itself.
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
    let kept = trace
        .requests
        .iter()
        .zip(&log.jobs)
        .filter(|(_, logged)| logged.is_job);
    let origin = kept.map(|(request, _)| request.submit).min().unwrap_or(0);
    let without_nodes = left_out
        .iter()
        .filter(|(_, cause)| *cause == LeftOut::FitsNoNodes)
        .count();
    log.loose_ends.sidelined.extend(sidelined);
    let site = Site {
        left_out: without_nodes as f64 / log.jobs.len().max(1) as f64,
        loose_ends: log.loose_ends,
        links: Arc::new(links),
        amendments,
        ..builder.finish(jobs, calendar(&plan, origin, dump_time))
    };
    let of_row = log.jobs.iter().map(|logged| logged.hosts).collect();
    Compiled {
        site,
        left_out,
        deadlines,
        recorded_nodes: RecordedNodes { lists, of_row },
        warnings,
        notes,
    }
}

/// The two numbers of an id such as `7_3` or `7+0`.
fn number_of(id: &str) -> (u32, u32) {
    let mut numbers = id
        .split(['_', '+'])
        .map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// When the job in this row began its last attempt, and when that ended or was last seen.
fn recorded_stay(trace: &Trace, row: usize) -> Option<(Millis, Millis)> {
    let wait = *trace.recorded_waits.get(row).filter(|&&wait| wait >= 0)?;
    let paused = trace
        .recorded_ends
        .get(&(row as u32))
        .map_or(0, |end| end.paused);
    let start = trace.requests[row].submit + wait + paused;
    Some((start, start + trace.runtimes[row]))
}

/// The outages and reservations from `origin` on. A node that is still out comes back when the dump
/// ends.
fn calendar(plan: &SitePlan, origin: Millis, dump_time: Millis) -> Calendar {
    let shifted = |from: Millis, until: Millis| {
        (
            from - origin,
            if until == Millis::MAX {
                dump_time.max(from + 1)
            } else {
                until
            } - origin,
        )
    };
    let outage = |outage: &Outage| {
        let (from, until) = shifted(outage.from, outage.until);
        Outage {
            from,
            until,
            ..*outage
        }
    };
    let booking = |booking: &Booking| {
        let (from, until) = shifted(booking.from, booking.until);
        Booking {
            from,
            until,
            ..booking.clone()
        }
    };
    Calendar::new(
        plan.config.nodes.len(),
        plan.outages.iter().map(outage).collect(),
        plan.bookings.iter().map(booking).collect(),
    )
}

fn misfit_warning(misfit: Misfit, count: usize, id: &str, ask: &Ask, plan: &SitePlan) -> String {
    let (config, totals) = (&plan.config, ask.totals);
    let (id, partition) = (quoted(id), quoted(&config.partitions[ask.partition].name));
    match misfit {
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
            quoted(match ask.devices.first() {
                Some(device) if ask.constraint.is_empty() && device.kind.is_empty() => &device.name,
                Some(device) if ask.constraint.is_empty() => &device.kind,
                _ => &ask.constraint,
            })
        ),
    }
}
