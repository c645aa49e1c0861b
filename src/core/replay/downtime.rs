//! Measures how much of a job's delay was *downtime*: the time in which outages or reservations
//! left too few nodes for that job. No order can shorten downtime.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Schedule;
use crate::core::workload::site::{NodeSet, Part, Seat, Site};
use crate::core::workload::time::Millis;
use crate::core::workload::{Request, Workload};

/// The nodes and CPUs that a set of nodes offers. A pool counts as one node, and its tokens as CPUs.
#[derive(Clone, Copy, Default)]
struct Supply {
    nodes: i64,
    cpus: i64,
}

impl Supply {
    fn holds(self, part: &Part) -> bool {
        self.nodes >= part.nodes.into() && self.cpus >= part.cpus.into()
    }

    fn add(&mut self, sign: i64, cpus: i64) {
        self.nodes += sign;
        self.cpus += sign * cpus;
    }
}

/// What a set of nodes offers from this time until the next step.
struct Step {
    from: Millis,
    /// The nodes that are not reserved, whether or not they are in service.
    unreserved: Supply,
    /// The nodes that are in service and not reserved.
    usable: Supply,
}

/// What currently keeps jobs off one node.
#[derive(Clone, Copy, Default)]
struct Obstacles {
    reservations: i64,
    outages: i64,
}

/// Finds the downtime of the jobs in one replay.
pub struct Downtime<'w> {
    site: &'w Site,
    /// Outages and reservations outside this period cannot affect a measured job.
    period: Range<Millis>,
    /// The steps of each set of nodes that has been needed so far. A site stores each set once, so
    /// its address identifies it.
    steps: FxHashMap<*const NodeSet, Vec<Step>>,
}

impl<'w> Downtime<'w> {
    /// Returns `None` if no outage or reservation applies to this schedule.
    pub fn of(workload: &Workload<'w>, schedule: &Schedule) -> Option<Self> {
        let site = workload.catalog.site.as_deref()?;
        if !workload.keeps_calendar || schedule.is_record || site.calendar.changes.is_empty() {
            return None;
        }
        let horizon =
            |job: usize| schedule.jobs[job].finish + Site::planned_limit(&workload.requests[job]);
        Some(Self {
            site,
            period: workload.origin()..workload.measured().map(horizon).max()?,
            steps: FxHashMap::default(),
        })
    }

    /// The downtime of a job that waits during `wait`. For a job in a reservation, this is the time
    /// in which that reservation is not open.
    pub fn during(&mut self, request: &Request, wait: Range<Millis>) -> Millis {
        let site = self.site;
        if wait.is_empty() {
            return 0;
        }
        if let Some(name) = site
            .calendar
            .binding(site.shape(request).reservation, wait.start)
        {
            return site.calendar.time_closed(name, wait.start, wait.end);
        }
        // The time limit only matters ahead of a reservation.
        let limit = match site.calendar.has_reservations() {
            true => Site::planned_limit(request),
            false => 0,
        };
        let of_seat = |seat: Seat| {
            let parts = site.of_seat(seat).0.parts.iter();
            let each = parts.map(|part| of_part(part, limit, &wait, self.steps_of(&part.eligible)));
            each.max().unwrap_or(0)
        };
        site.seats(request).map(of_seat).min().unwrap_or(0)
    }

    fn steps_of(&mut self, nodes: &Arc<NodeSet>) -> &[Step] {
        self.steps
            .entry(Arc::as_ptr(nodes))
            .or_insert_with(|| steps(self.site, nodes, &self.period))
    }
}

/// The time within `wait` in which this part of a job could not have started on an empty cluster.
fn of_part(part: &Part, limit: Millis, wait: &Range<Millis>, steps: &[Step]) -> Millis {
    let begun_by = |time: Millis| steps.partition_point(|step| step.from <= time);
    let relevant = begun_by(wait.start).saturating_sub(1)..begun_by(wait.end + limit);
    // The steps are visited from the latest, because a reservation also closes the time before it.
    let (mut downtime, mut counted_from) = (0, wait.end);
    for at in relevant.rev() {
        let step = &steps[at];
        let closed_from = if !step.unreserved.holds(part) {
            // A job does not start if its time limit would reach into the reservation.
            step.from - limit
        } else if !step.usable.holds(part) {
            step.from
        } else {
            continue;
        };
        let from = closed_from.max(wait.start);
        let until = steps.get(at + 1).map_or(wait.end, |next| next.from);
        downtime += (until.min(counted_from) - from).max(0);
        counted_from = counted_from.min(from);
    }
    downtime
}

/// How the supply of these `nodes` changes during `period`. All of it is available before the first
/// step.
fn steps(site: &Site, nodes: &NodeSet, period: &Range<Millis>) -> Vec<Step> {
    let cpus_of = |node: u32| i64::from(site.config.nodes[node as usize].size.cpus);
    let mut changes = Vec::new();
    let mut add = |from: Millis, until: Millis, node: u32, reservations: i64, outages: i64| {
        if nodes.contains(node as usize) && from < period.end && until > period.start {
            changes.extend([
                (from, node, reservations, outages),
                (until, node, -reservations, -outages),
            ]);
        }
    };
    // A pool that has only lost some of its tokens still runs any job once it is idle.
    let outages = site.calendar.outages.iter();
    for outage in outages.filter(|outage| outage.tokens.is_none()) {
        add(outage.from, outage.until, outage.node, 0, 1);
    }
    for reservation in &site.calendar.reservations {
        for &node in &reservation.nodes {
            add(reservation.from, reservation.until, node, 1, 0);
        }
    }
    changes.sort_unstable();

    let mut unreserved = Supply::default();
    nodes
        .ones()
        .for_each(|node| unreserved.add(1, cpus_of(node as u32)));
    let mut usable = unreserved;
    let mut obstacles = FxHashMap::<u32, Obstacles>::default();
    let step = |together: &[(Millis, u32, i64, i64)]| {
        for &(_, node, reservations, outages) in together {
            let mut count = |sign: i64, found: Obstacles| {
                if found.reservations == 0 {
                    unreserved.add(sign, cpus_of(node));
                    if found.outages == 0 {
                        usable.add(sign, cpus_of(node));
                    }
                }
            };
            let found = obstacles.entry(node).or_default();
            count(-1, *found);
            found.reservations += reservations;
            found.outages += outages;
            count(1, *found);
        }
        Step {
            from: together[0].0,
            unreserved,
            usable,
        }
    };
    changes.chunk_by(|a, b| a.0 == b.0).map(step).collect()
}
