//! Reads the rows of a site's job log into a `JobLog`, and compiles that with the cluster. On a
//! site, every job that was in the queue takes part in the replay. Jobs that are not measured, such
//! as unfinished ones, become background jobs.

use super::request_columns::RequestColumns;
use super::rewind::{Then, rewind};
use super::submit_line::{self, SubmitOptions};
use crate::core::compile::{LeftOut, SitePlan, compile, config_of};
use crate::core::error::Result;
use crate::core::limits;
use crate::core::spec::{Amendment, Dependency, JobLog, LoggedJob, PoolRequests, Stage};
use crate::core::workload::site::{ExcludedJob, Site, SiteConfig};
use crate::core::workload::time::{DAY, Millis};
use crate::core::workload::{Catalog, NO_LIMIT, Names, Trace};
use crate::edges::records::accounting::Joined;
use crate::edges::records::job_rows::{JobRow, NEVER_STARTED, NOT_ENDED};
use crate::edges::records::same_id::groups_of;
use crate::edges::table::cell::is_cut;
use crate::edges::table::{Field, ReadSummary, Row, Table};

pub const FITS_NO_NODES: &str = "fits_no_nodes";

/// The facts on a row that do not fit in the job's `Request`.
pub struct Facts {
    job: LoggedJob,
    dependency: Option<Dependency>,
}

pub struct SiteRows<'p> {
    plan: &'p SitePlan,
    /// The cluster that the jobs ran on. Its partitions supply the default time limits.
    ran_on: SiteConfig,
    request_columns: RequestColumns,
    pool_requests: PoolRequests,
    log: JobLog,
    arrays: Names,
    /// The `Cluster` column, if it names this cluster. The dump may then also hold jobs of other
    /// clusters.
    cluster: Option<usize>,
    has_eligible: bool,
    has_limits: bool,
    /// The latest time that appears in the dump.
    dump_time: Millis,
    /// How many more tasks may be created from the rows of waiting arrays.
    spare_tasks: usize,
    runaways: usize,
    /// The number of array rows from which not all tasks could be read.
    cut_arrays: usize,
    reason: Option<usize>,
    is_held: Option<usize>,
    submit_line: Option<usize>,
    /// The columns in which `collect` has stored the options of the submit line.
    options: [Option<usize>; 3],
}

impl<'p> SiteRows<'p> {
    pub fn new(table: &Table, plan: &'p SitePlan) -> Self {
        let names_this_cluster = |at: &usize| {
            table.any_row(|row| row.cell(*at).eq_ignore_ascii_case(&plan.cluster.name))
        };
        Self {
            plan,
            ran_on: config_of(plan.recorded.as_ref().unwrap_or(&plan.cluster)),
            request_columns: RequestColumns::new(table, plan.cluster.is_from_file()),
            pool_requests: PoolRequests::default(),
            is_held: table.position(submit_line::HELD).ok(),
            log: JobLog {
                host_lists: vec![Box::default()],
                ..JobLog::default()
            },
            arrays: Names::default(),
            cluster: table.position("Cluster").ok().filter(names_this_cluster),
            has_limits: table.has(Field::Limit),
            has_eligible: table.has(Field::Eligible),
            dump_time: plan.now.map_or(Millis::MIN, |now| now + 1),
            spare_tasks: 200_000,
            runaways: 0,
            cut_arrays: 0,
            reason: table.position("Reason").ok(),
            submit_line: table.position("SubmitLine").ok(),
            options: submit_line::HEADERS.map(|header| table.position(header).ok()),
        }
    }

    pub fn has_nodes(&self) -> bool {
        !self.plan.cluster.is_pooled()
    }

    fn options<'r>(&self, row: &Row<'r>) -> SubmitOptions<'r> {
        let [partitions, dependency, throttle] =
            self.options.map(|at| at.map_or("", |at| row.cell(at)));
        self.submit_line.map_or(
            SubmitOptions {
                partitions,
                dependency,
                throttle,
                is_held: self.is_held.is_some_and(|at| !row.cell(at).is_empty()),
            },
            |at| SubmitOptions::of(row.cell(at)),
        )
    }

    /// Completes `job` and returns its facts, or returns the reason why the job is left out.
    pub fn read(
        &mut self,
        row: &Row,
        job: &mut JobRow,
        catalog: &Catalog,
    ) -> Result<Result<Facts, &'static str>> {
        // A cluster of pools uses the same jobs as a plain pool. A row with no run time usually
        // belongs to a job that was cancelled while it waited.
        let start_to_end = job
            .times
            .end
            .zip(job.times.start)
            .map(|(end, start)| end - start);
        let has_run = job.times.elapsed.or(start_to_end) > Some(0);
        if !self.has_nodes() && job.unfinished.is_none() && !has_run {
            return Ok(Err("run_time_not_positive"));
        }
        // Some logs give a wait and a run time in place of a start and an end.
        if let (None, Some(wait @ 0..=limits::RUN_TIME)) = (job.unfinished, job.times.wait) {
            let start = *job.times.start.get_or_insert(job.request.submit + wait);
            job.times.end.get_or_insert(start + job.runtime);
        }
        if self
            .cluster
            .is_some_and(|at| !row.cell(at).eq_ignore_ascii_case(&self.plan.cluster.name))
        {
            return Ok(Err("other_cluster"));
        }
        let reason = self.reason.map_or("", |at| row.cell(at));
        let rewound = self.plan.now.map(|now| rewind(row, reason, job, now));
        match rewound.transpose()? {
            Some(Then::NotSubmitted) => return Ok(Err("submitted_later")),
            Some(Then::NotEligible(reason)) => {
                let [id, user, partition] =
                    [Field::Id, Field::User, Field::Partition].map(|field| row.text(field).into());
                self.log.dump_end.excluded.push(ExcludedJob {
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
        let options = self.options(row);
        let (asked, hosts) = match self.has_nodes() {
            true => self
                .request_columns
                .read(row, options.partitions, &mut self.log)?,
            false => (
                self.pool_requests.position(request, catalog, &mut self.log),
                0,
            ),
        };
        let resources = &self.log.asked[asked as usize];
        let cpus = resources.cpus.max(resources.nodes);
        if request.limit == NO_LIMIT && !row.text(Field::Limit).eq_ignore_ascii_case("unlimited") {
            request.limit = self.ran_on.partitions
                [self.ran_on.partition_for(&resources.partitions)]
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
        if cpus == 0 {
            return Ok(Err(job.unfinished.unwrap_or("tokens_not_positive")));
        }
        request.tokens = cpus.min(limits::TOKENS.into()) as u32;
        request.is_background = stage != Stage::Ended || !row.is_kept();
        let submit = row
            .time(Field::Submit)?
            .map_or(request.submit, |time| time.at.min(request.submit));
        let last_seen = times
            .end
            .filter(|_| stage != Stage::Running)
            .or(times.start.map(|start| start + job.runtime));
        self.dump_time = self.dump_time.max(submit).max(last_seen.unwrap_or(submit));
        let array = row
            .text(Field::Id)
            .split_once('_')
            .map_or(0, |(array, _)| self.arrays.intern(array));
        if let (1.., Ok(most @ 1..)) = (array, options.throttle.parse()) {
            self.log.dump_end.throttles.entry(array).or_insert(most);
        }
        self.log.reasons.intern(reason);
        let job = LoggedJob {
            asked,
            hosts,
            array,
            held_for: request.submit - submit,
            was_held_on_purpose: options.is_held
                || reason == "BeginTime"
                || reason.starts_with("JobHeld"),
            stage,
            is_preempted: (stage == Stage::Ended || self.plan.now.is_none())
                && matches!(row.text(Field::State), "PREEMPTED" | "PR"),
            was_requeued: false,
            is_job: true,
        };
        let dependency = Some(options.dependency)
            .filter(|text| !text.is_empty())
            .and_then(submit_line::dependency);
        Ok(Ok(Facts { job, dependency }))
    }

    pub fn push(&mut self, facts: &Facts) {
        self.log.dependencies.extend(
            facts
                .dependency
                .clone()
                .map(|dependency| (self.log.jobs.len(), dependency)),
        );
        self.log.jobs.push(facts.job);
    }

    /// Returns the ids of the tasks that a row such as `7_[1-19%4]` represents. In a replay, the
    /// throttle limits how many of them are queued.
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
        // A forecast is about the waiting jobs, so it needs all of them. In a replay they do not
        // count in any metric.
        if self.plan.now.is_some() && facts.job.stage == Stage::Pending {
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
        self.log
            .dump_end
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

    /// Whether the row's job was unfinished, so that a later dump may have a newer row for it.
    fn is_open(&self, job: usize) -> bool {
        self.log.jobs[job].stage <= Stage::Running
    }

    /// Drops the rows that a later dump supersedes, and joins the attempts of a preempted job into
    /// one job.
    pub fn join(&mut self, trace: &mut Trace, joined: &mut Joined) {
        for &(job, last) in &joined.last_pieces {
            self.log.jobs[job].stage = self.log.jobs[last].stage;
            self.log.jobs[job].is_preempted = self.log.jobs[last].is_preempted;
        }
        let key = |job: usize| {
            Some(trace.ids.get(job)).filter(|id| joined.gone[job].is_none() && !is_cut(id))
        };
        for mut rows in groups_of(self.log.jobs.len(), key) {
            let submitted = |job: usize| trace.requests[job].submit - self.log.jobs[job].held_for;
            rows.sort_by_key(|&job| {
                (
                    submitted(job),
                    self.log.jobs[job].stage,
                    trace.runtimes[job],
                )
            });
            for pair in rows.windows(2).filter(|pair| self.is_open(pair[0])) {
                joined.gone[pair[0]] = Some("repeated_job");
            }
            rows.retain(|&job| joined.gone[job].is_none());
            let chains: Vec<_> = rows
                .chunk_by(|&before, _| self.log.jobs[before].is_preempted)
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
        end.first_attempt = Some(trace.runtimes[first]);
        end.is_timed_out = is_timed_out;
        end.paused = (last_began - began).max(0);
        trace.runtimes[first] = trace.runtimes[last];
        self.log.jobs[first].stage = self.log.jobs[last].stage;
        self.log.jobs[first].hosts = self.log.jobs[last].hosts;
        self.log.jobs[first].was_requeued = true;
        attempts[1..]
            .iter()
            .for_each(|&attempt| joined.gone[attempt] = Some("part_of_job"));
    }

    /// Compiles the log into a site, and marks the jobs that are left out. Times are still on the
    /// dump's clock.
    pub fn finish(
        self,
        trace: &mut Trace,
        catalog: &Catalog,
        joined: &mut Joined,
        read: &mut ReadSummary,
    ) -> (Site, Vec<Amendment>) {
        let Self {
            plan,
            request_columns,
            mut log,
            mut runaways,
            cut_arrays,
            has_limits,
            ..
        } = self;
        // As on a plain pool, a replay on pools has only the jobs that ran to their end.
        if plan.cluster.is_pooled() && plan.now.is_none() {
            let unfinished = joined
                .gone
                .iter_mut()
                .zip(&log.jobs)
                .filter(|(_, job)| job.stage != Stage::Ended);
            unfinished.for_each(|(gone, _)| _ = gone.get_or_insert(NOT_ENDED));
        }
        log.jobs
            .iter_mut()
            .zip(&joined.gone)
            .for_each(|(job, gone)| job.is_job = gone.is_none());
        (log.components, log.dump_end.time) = (joined.components.clone(), self.dump_time);
        let has_jobs = !log.jobs.is_empty();
        let (site, compiled) = compile(plan, log, trace, catalog);
        for (job, cause) in compiled.left_out {
            runaways += usize::from(cause == LeftOut::Runaway);
            joined.gone[job] = Some(match cause {
                LeftOut::NeverQueued => NEVER_STARTED,
                LeftOut::Runaway => NOT_ENDED,
                LeftOut::FitsNoNodes => FITS_NO_NODES,
            });
        }
        for (job, deadline) in compiled.deadlines {
            let request = &mut trace.requests[job];
            trace
                .recorded_ends
                .entry(job as u32)
                .or_default()
                .left_after = Some(deadline - request.submit);
            // A preempted job may have been counted as used, although its last attempt is
            // unfinished.
            let was_measured = !request.is_background;
            request.is_background = true;
            read.drop_jobs(NOT_ENDED, usize::from(was_measured));
        }
        // Suspended time counts as run time, because a suspended job keeps its memory and the
        // record does not say who used its CPUs.
        for (&job, end) in trace
            .recorded_ends
            .iter_mut()
            .filter(|(_, end)| end.first_attempt.is_none())
        {
            trace.runtimes[job as usize] += std::mem::take(&mut end.paused);
        }
        compiled
            .warnings
            .iter()
            .for_each(|warning| read.warn(warning));
        compiled.notes.iter().for_each(|note| read.note(note));
        if !has_limits && has_jobs && !plan.cluster.is_from_file() {
            read.warn(
                "it has no time limits, by which Slurm backfills, so each job gets its \
                 partition's; add the column TimelimitRaw",
            );
        }
        if cut_arrays > 0 && plan.now.is_none() && !plan.cluster.is_pooled() {
            read.note(format!(
                "{cut_arrays} arrays never started, and not all of their tasks are listed. Only \
                 the listed ones take a place in the queue."
            ));
        }
        if runaways > 0 {
            read.warn(format!(
                "{runaways} jobs show as running long after they must have ended, and are left \
                 out; see `sacctmgr show runawayjobs`"
            ));
        }
        if site.config.counts_memory && !request_columns.has_memory && has_jobs {
            read.warn(
                "it does not say how much memory jobs held, so each gets the default, or none; \
                 add the column AllocTRES",
            );
        }
        (site, compiled.amendments)
    }
}
