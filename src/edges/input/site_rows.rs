//! The rows of `sacct` on a site, where every job that was in the queue takes its place, measured
//! or not.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::accounting::Joined;
use super::asks::Asks;
use super::cell::is_cut;
use super::job_rows::{JobRow, NEVER_STARTED, NOT_ENDED};
use super::rewind::{Then, rewind};
use super::same_id::groups_of;
use super::{Field, ReadSummary, Row, Table};
use crate::core::error::{Result, quoted, some_of};
use crate::core::limits;
use crate::core::workload::site::{
    Ask, Booking, Calendar, LooseEnds, Misfit, Outage, Owner, Sidelined, Site, SiteBuilder,
    SiteJob, SitePlan,
};
use crate::core::workload::time::{DAY, MINUTE, Millis};
use crate::core::workload::{Catalog, NO_LIMIT, Names, Trace};

pub const FITS_NO_NODES: &str = "fits_no_nodes";

/// In the order in which a job goes through them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Pending,
    Running,
    /// At this time, while it waited.
    Cancelled(Millis),
    Ended,
}

#[derive(Debug, Clone, Copy)]
pub struct Facts {
    ask: u32,
    nodes: u32,
    array: u32,
    held_for: Millis,
    stage: Stage,
    is_preempted: bool,
}

pub struct SiteRows<'p> {
    plan: &'p SitePlan,
    asks: Asks,
    /// By row.
    facts: Vec<Facts>,
    arrays: Names,
    /// The column of a dump that has this cluster's jobs, and maybe others'.
    cluster: Option<usize>,
    has_eligible: bool,
    has_limits: bool,
    /// The latest time that the dump knows of.
    dump_time: Millis,
    /// How many more jobs the rows of waiting arrays may stand for.
    spare_tasks: usize,
    runaways: usize,
    /// The rows of arrays that stand for more tasks than were read from them.
    cut_arrays: usize,
    reason: Option<usize>,
    loose_ends: LooseEnds,
}

impl<'p> SiteRows<'p> {
    pub fn new(table: &Table, plan: &'p SitePlan) -> Self {
        let is_own =
            |at: &usize| table.any_row(|row| row.cell(*at).eq_ignore_ascii_case(&plan.config.name));
        Self {
            plan,
            asks: Asks::new(table, plan),
            facts: Vec::new(),
            arrays: Names::default(),
            cluster: table.position("Cluster").ok().filter(is_own),
            has_limits: table.has(Field::Limit),
            has_eligible: table.has(Field::Eligible),
            dump_time: plan.now.map_or(Millis::MIN, |now| now + 1),
            spare_tasks: 200_000,
            runaways: 0,
            cut_arrays: 0,
            reason: table.position("Reason").ok(),
            loose_ends: LooseEnds::default(),
        }
    }

    /// Completes the job, or gives the reason why it takes no place.
    pub fn read(&mut self, row: &Row, job: &mut JobRow) -> Result<Result<Facts, &'static str>> {
        if self
            .cluster
            .is_some_and(|at| !row.cell(at).eq_ignore_ascii_case(&self.plan.config.name))
        {
            return Ok(Err("other_cluster"));
        }
        match self
            .plan
            .now
            .map(|now| rewind(row, self.reason.map_or("", |at| row.cell(at)), job, now))
            .transpose()?
        {
            Some(Then::NotSubmitted) => return Ok(Err("submitted_later")),
            Some(Then::NotEligible(reason)) => {
                let [id, user, partition] =
                    [Field::Id, Field::User, Field::Partition].map(|field| row.text(field).into());
                self.loose_ends.sidelined.push(Sidelined {
                    id,
                    user,
                    partition,
                    reason,
                });
                return Ok(Err(NEVER_STARTED));
            }
            Some(Then::Known) | None => {}
        }
        let (times, request) = (job.times, &mut job.request);
        let (ask, nodes) = self.asks.read(row)?;
        let Ask {
            totals, partition, ..
        } = &self.asks.all[ask as usize];
        if request.limit == NO_LIMIT && !row.text(Field::Limit).eq_ignore_ascii_case("unlimited") {
            request.limit = self.plan.config.partitions[*partition]
                .default_limit
                .unwrap_or(NO_LIMIT);
        }
        let stage = match (job.unfinished, times.end) {
            (None, _) => Stage::Ended,
            (Some(NEVER_STARTED), _)
                if self.has_eligible && row.time(Field::Eligible)?.is_none() =>
            {
                return Ok(Err(NEVER_STARTED));
            }
            (Some(NEVER_STARTED), end) => end.map_or(Stage::Pending, Stage::Cancelled),
            // Slurm's database can miss a job's end, and then shows it as running for ever.
            _ if job.runtime - DAY > request.limit => {
                self.runaways += 1;
                return Ok(Err(NOT_ENDED));
            }
            _ => Stage::Running,
        };
        if totals.cpus == 0 {
            return Ok(Err(job.unfinished.unwrap_or("tokens_not_positive")));
        }
        request.tokens = totals.cpus.min(limits::TOKENS.into()) as u32;
        request.is_bystander = stage != Stage::Ended || !row.is_kept();
        let submit = row
            .time(Field::Submit)?
            .map_or(request.submit, |time| time.at.min(request.submit));
        let last_seen = times
            .end
            .filter(|_| stage != Stage::Running)
            .or(times.start.map(|start| start + job.runtime));
        self.dump_time = self.dump_time.max(submit).max(last_seen.unwrap_or(submit));
        Ok(Ok(Facts {
            ask,
            nodes,
            array: row
                .text(Field::Id)
                .split_once('_')
                .map_or(0, |(array, _)| self.arrays.intern(array)),
            held_for: request.submit - submit,
            stage,
            is_preempted: (stage == Stage::Ended || self.plan.now.is_none())
                && matches!(row.text(Field::State), "PREEMPTED" | "PR"),
        }))
    }

    pub fn push(&mut self, facts: Facts) {
        self.facts.push(facts);
    }

    /// The ids of the tasks that a row such as `7_[1-19%4]` stands for. Its throttle lets only so
    /// many be in the queue.
    pub fn tasks_of(&mut self, row: &Row, facts: &Facts) -> Result<Vec<String>> {
        let id = row.text(Field::Id);
        let tasks = self.listed_tasks(id).unwrap_or_default();
        let problem = match id.contains("_[") {
            true if id.contains("...") || is_cut(id) => {
                "this list of tasks is cut, so it does not say how many wait; make the dump again \
                 with -P and SLURM_BITSTR_LEN=0"
            }
            true if self.spare_tasks == 0 => {
                "the arrays up to this row have more than the limit of 200,000 waiting tasks; \
                 leave some of them out of the dump"
            }
            _ => return Ok(tasks),
        };
        // A forecast is about the waiting jobs. In a replay they count in no figure.
        if self.plan.now.is_some() && facts.stage == Stage::Pending {
            return Err(row.fault(Field::Id, problem));
        }
        self.cut_arrays += 1;
        Ok(tasks)
    }

    fn listed_tasks(&mut self, id: &str) -> Option<Vec<String>> {
        let (array, list) = id.split_once("_[")?;
        let (ranges, throttle) = list
            .trim_end_matches(']')
            .split_once('%')
            .unwrap_or((list.trim_end_matches(']'), ""));
        let tasks = |range: &str| {
            let (range, step) = range.split_once(':').unwrap_or((range, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(
                (first.parse::<u32>().ok()?..=last.parse().ok()?)
                    .step_by(step.parse().ok().filter(|&step| step > 0)?),
            )
        };
        let throttle = throttle.parse::<usize>().ok();
        self.loose_ends
            .throttles
            .extend(throttle.map(|most| (self.arrays.intern(array), most.max(1) as u64)));
        let most = throttle
            .filter(|_| self.plan.now.is_none())
            .unwrap_or(usize::MAX)
            .min(self.spare_tasks)
            .max(1);
        let ids: Vec<String> = ranges
            .split(',')
            .filter_map(tasks)
            .flatten()
            .take(most)
            .map(|task| format!("{array}_{task}"))
            .collect();
        self.spare_tasks = self.spare_tasks.saturating_sub(ids.len());
        Some(ids).filter(|ids| !ids.is_empty())
    }

    /// Whether a later dump may show the row's job further on.
    fn is_open(&self, job: usize) -> bool {
        self.facts[job].stage <= Stage::Running
    }

    /// Drops the rows that a later dump supersedes, and makes one job of the attempts of a
    /// preempted one.
    pub fn join(&mut self, trace: &mut Trace, joined: &mut Joined) {
        for &(job, last) in &joined.last_pieces {
            (self.facts[job].stage, self.facts[job].is_preempted) =
                (self.facts[last].stage, self.facts[last].is_preempted);
        }
        let key = |job: usize| {
            Some(trace.ids.get(job)).filter(|id| joined.gone[job].is_none() && !is_cut(id))
        };
        for mut rows in groups_of(self.facts.len(), key) {
            let submitted = |job: usize| trace.requests[job].submit - self.facts[job].held_for;
            rows.sort_by_key(|&job| (submitted(job), self.facts[job].stage, trace.runtimes[job]));
            for pair in rows.windows(2).filter(|pair| self.is_open(pair[0])) {
                joined.gone[pair[0]] = Some("repeated_job");
            }
            rows.retain(|&job| joined.gone[job].is_none());
            let chains: Vec<_> = rows
                .chunk_by(|&before, _| self.facts[before].is_preempted)
                .filter(|chain| chain.len() > 1)
                .collect();
            chains
                .into_iter()
                .for_each(|attempts| self.join_attempts(attempts, trace, joined));
        }
    }

    fn join_attempts(&mut self, attempts: &[usize], trace: &mut Trace, joined: &mut Joined) {
        let start = |job: usize| {
            Some(
                trace.requests[job].submit
                    + trace.recorded_waits.get(job).filter(|&&wait| wait >= 0)?,
            )
        };
        let (first, last) = (attempts[0], attempts[attempts.len() - 1]);
        let Some(began) = start(first) else { return };
        let last_began = start(last).unwrap_or(self.dump_time);
        let is_timed_out = trace
            .recorded_ends
            .get(&(last as u32))
            .is_some_and(|end| end.is_timed_out);
        let end = trace.recorded_ends.entry(first as u32).or_default();
        (end.first_attempt, end.is_timed_out) = (Some(trace.runtimes[first]), is_timed_out);
        (end.paused, trace.runtimes[first]) = ((last_began - began).max(0), trace.runtimes[last]);
        (self.facts[first].stage, self.facts[first].nodes) =
            (self.facts[last].stage, self.facts[last].nodes);
        attempts[1..]
            .iter()
            .for_each(|&attempt| joined.gone[attempt] = Some("part_of_job"));
    }

    /// Finds each job its shape and class, and marks those that could never run. Times are still on
    /// the dump's clock.
    pub fn finish(
        self,
        trace: &mut Trace,
        catalog: &Catalog,
        joined: &mut Joined,
        read: &mut ReadSummary,
    ) -> Site {
        let origin = |gone: &[Option<&str>]| {
            trace
                .requests
                .iter()
                .filter(|job| gone[job.row as usize].is_none())
                .map(|job| job.submit)
                .min()
        };
        let Self {
            plan,
            mut asks,
            facts,
            dump_time,
            runaways,
            cut_arrays,
            has_limits,
            mut loose_ends,
            ..
        } = self;
        let mut builder = SiteBuilder::new(plan.config.clone());
        // The calendar numbers its reservations in the same way at any origin.
        let names = calendar(plan, 0, dump_time).names;
        let unknown: Vec<&str> = asks
            .reservations
            .iter()
            .skip(1)
            .filter(|name| names.find(name).is_none())
            .collect();
        if !unknown.is_empty() {
            read.warn(format!(
                "these reservations are not known, so their jobs run as any other: {}",
                some_of(&unknown)
            ));
        }
        for ask in &mut asks.all {
            ask.booking = ask
                .booking
                .and_then(|name| names.find(asks.reservations.get(name)));
        }
        let (mut shapes, mut classes) = (FxHashMap::default(), FxHashMap::default());
        let (mut jobs, mut misfits) = (
            vec![SiteJob::default(); facts.len()],
            BTreeMap::<Misfit, (usize, usize)>::new(),
        );
        let (mut deadlines, mut parts) = (Vec::new(), Vec::new());
        for (job, (request, own)) in trace.requests.iter().zip(&facts).enumerate() {
            let deadline = match own.stage {
                Stage::Ended => None,
                Stage::Cancelled(end) => Some(end),
                // A job with a begin time is yet to join the queue.
                Stage::Pending if plan.now.is_some() => Some(dump_time.max(request.submit + 1)),
                Stage::Pending | Stage::Running => Some(dump_time),
            };
            if deadline.is_some_and(|deadline| deadline <= request.submit) {
                joined.gone[job].get_or_insert(NEVER_STARTED);
            }
            if joined.gone[job].is_some() {
                continue;
            }
            parts.clear();
            parts.extend(
                joined
                    .components
                    .get(&job)
                    .map_or(&[job][..], Vec::as_slice)
                    .iter()
                    .map(|&row| facts[row].ask),
            );
            if !shapes.contains_key(&parts) {
                let shape = builder.shape(
                    &parts
                        .iter()
                        .map(|&ask| &asks.all[ask as usize])
                        .collect::<Vec<_>>(),
                );
                shapes.insert(parts.clone(), shape);
            }
            let (shape, misfit) = shapes[&parts];
            misfit
                .into_iter()
                .for_each(|misfit| misfits.entry(misfit).or_insert((0, job)).0 += 1);
            let Some(shape) = shape else {
                joined.gone[job] = Some(FITS_NO_NODES);
                let reason = if misfit == Some(Misfit::PartitionDown) {
                    "PartitionDown"
                } else {
                    "PartitionConfig"
                };
                let is_pending = plan.now.is_some() && own.stage == Stage::Pending;
                loose_ends.sidelined.extend(is_pending.then(|| Sidelined {
                    id: trace.ids.get(job).into(),
                    user: catalog.users.get(request.user).into(),
                    partition: catalog.partitions.get(request.partition).into(),
                    reason: reason.into(),
                }));
                continue;
            };
            let partition = asks.all[own.ask as usize].partition;
            let class = *classes
                .entry((request.au, request.user, request.qos, partition))
                .or_insert_with(|| {
                    let (account, user) = (
                        catalog.aus.name(request.au),
                        catalog.users.get(request.user),
                    );
                    builder.class(Owner {
                        account,
                        user,
                        qos: catalog.qos.get(request.qos),
                        partition,
                    })
                });
            jobs[job] = SiteJob {
                shape,
                class,
                number: number_of(trace.ids.get(job)),
                array: own.array,
                held_for: own.held_for,
            };
            deadlines.extend(deadline.map(|deadline| (job, deadline)));
        }
        let calendar = calendar(plan, origin(&joined.gone).unwrap_or(0), dump_time);
        for (job, deadline) in deadlines {
            let request = &mut trace.requests[job];
            trace.recorded_ends.entry(job as u32).or_default().patience =
                Some(deadline - request.submit);
            // The last attempt of a job that was preempted may be the one that is unfinished.
            read.drop_jobs(
                NOT_ENDED,
                usize::from(!std::mem::replace(&mut request.is_bystander, true)),
            );
        }
        // A suspended job keeps its memory, and the record does not say who had its CPUs.
        for (&job, end) in trace
            .recorded_ends
            .iter_mut()
            .filter(|(_, end)| end.first_attempt.is_none())
        {
            trace.runtimes[job as usize] += std::mem::take(&mut end.paused);
        }
        let left_out = joined
            .gone
            .iter()
            .filter(|&&reason| reason == Some(FITS_NO_NODES))
            .count();
        for (misfit, (count, job)) in misfits {
            read.warn(misfit_warning(
                misfit,
                count,
                trace.ids.get(job),
                &asks.all[facts[job].ask as usize],
                plan,
            ));
        }
        if !has_limits && !facts.is_empty() {
            read.warn(
                "it has no time limits, by which Slurm backfills, so each job gets its \
                 partition's; add the column TimelimitRaw",
            );
        }
        if cut_arrays > 0 && plan.now.is_none() {
            read.note(format!(
                "{cut_arrays} arrays never started, and not all of their tasks are listed. Only \
                 the listed ones take a place in the queue."
            ));
        }
        if runaways > 0 {
            read.warn(format!(
                "{runaways} jobs show as running over a day past their limits, and are left out; \
                 see `sacctmgr show runawayjobs`"
            ));
        }
        if plan.config.counts_memory && !asks.has_memory && !facts.is_empty() {
            read.warn(
                "it does not say how much memory jobs held, so each gets the default, or none; \
                 add the column AllocTRES",
            );
        }
        let held = jobs
            .iter()
            .zip(&trace.requests)
            .filter(|(job, request)| job.held_for > MINUTE && !request.is_bystander)
            .count();
        if held > 0 {
            read.note(format!(
                "{held} jobs were first held, as by a dependency. Under every policy they join \
                 the queue when they really did."
            ));
        }
        trace.recorded_nodes = asks.recorded;
        trace.recorded_nodes.of_row = facts.iter().map(|own| own.nodes).collect();
        let loose_ends = LooseEnds {
            time: dump_time,
            ..loose_ends
        };
        Site {
            left_out: left_out as f64 / facts.len().max(1) as f64,
            loose_ends,
            ..builder.finish(jobs, calendar)
        }
    }
}

/// The two numbers of an id such as `7_3` or `7+0`.
fn number_of(id: &str) -> (u32, u32) {
    let mut numbers = id
        .split(['_', '+'])
        .map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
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
        Misfit::Size => format!(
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
            quoted(if ask.constraint.is_empty() {
                &ask.gpu_type
            } else {
                &ask.constraint
            })
        ),
    }
}
