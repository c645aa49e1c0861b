//! Collects a table's rows as jobs, in file order. This is the first step of `read_trace`. It skips
//! rows that are not jobs, and then joins the rows that belong to the same job.

use rustc_hash::FxHashSet;

use super::ExtraReader;
use super::recorded_cluster::HostReader;
use super::units::UnitEvidence;
use crate::core::compile::SitePlan;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::spec::Amendment;
use crate::core::workload::{AuTree, Catalog, Names, RecordedEnd, Request, Trace};
use crate::edges::records::accounting::{Accounting, Joined};
use crate::edges::records::job_rows::{JobReader, JobRow};
use crate::edges::records::job_state::JobState;
use crate::edges::records::same_id::groups_of;
use crate::edges::slurm::sacct::Steps;
use crate::edges::slurm::sacct::site_rows::SiteRows;
use crate::edges::table::settings::{ClusterSettings, Format};
use crate::edges::table::{Clock, Field, ReadSummary, Row, RowStatus, Table, Time, swf};

pub struct TraceRows<'t> {
    table: &'t Table,
    pub trace: Trace,
    pub catalog: Catalog,
    pub reader: JobReader,
    pub first_arrival: Option<Time>,
    extras: ExtraReader,
    pub units: UnitEvidence,
    steps: Option<Steps>,
    accounting: Option<Accounting>,
    site: Option<SiteRows<'t>>,
    pub amendments: Vec<Amendment>,
    pub hosts: Option<HostReader>,
    rows: u64,
    /// In an SWF log, whether the last job has had only partial records so far.
    is_in_parts: bool,
    /// Whether any time so far was a local time without a zone, and whether any was an instant.
    clocks: [bool; 2],
    ambiguous_times: usize,
    negative_waits: usize,
}

impl<'t> TraceRows<'t> {
    pub fn new(
        table: &'t Table,
        aus: AuTree,
        settings: &ClusterSettings,
        extras: &[(String, bool)],
        site: Option<&'t SitePlan>,
    ) -> Result<Self> {
        Ok(Self {
            table,
            trace: Trace::default(),
            catalog: Catalog {
                aus,
                ..Catalog::default()
            },
            reader: JobReader::new(table, settings, site.is_some())?,
            site: site.map(|plan| SiteRows::new(table, plan)),
            first_arrival: None,
            amendments: Vec::new(),
            hosts: HostReader::new(table),
            extras: ExtraReader::new(table, extras)?,
            units: UnitEvidence::new(table),
            steps: (table.format() == Format::Sacct).then(|| Steps::new(table)),
            accounting: table
                .format()
                .is_accounting()
                .then(|| Accounting::new(table)),
            rows: 0,
            is_in_parts: false,
            clocks: [false; 2],
            ambiguous_times: 0,
            negative_waits: 0,
        })
    }

    /// Reads all rows. On a site with nodes, the jobs that a filter excludes still run as
    /// background jobs. Elsewhere, a filter keeps or drops a job together with all its rows.
    pub fn read(&mut self) -> Result<ReadSummary> {
        let table = self.table;
        if self.site.as_ref().is_some_and(SiteRows::has_nodes) {
            return table.read_unfiltered(|row| {
                let status = self.add(row)?;
                Ok(if row.is_kept() {
                    status
                } else {
                    RowStatus::FILTERED_OUT
                })
            });
        }
        if self.accounting.is_none() || !table.columns.has_filters() || !table.has(Field::Id) {
            return table.read(|row| self.add(row));
        }
        let mut kept_ids = Names::default();
        table.read(|row| {
            kept_ids.intern(row.text(Field::Id));
            Ok(RowStatus::Used)
        })?;
        table.read_unfiltered(|row| {
            if row.is_kept() {
                return self.add(row);
            }
            if kept_ids.find(row.text(Field::Id)).is_none_or(|id| id == 0) {
                return Ok(RowStatus::FILTERED_OUT);
            }
            let job = self.trace.requests.len();
            let status = self.add(row)?;
            if let Some(accounting) = self
                .accounting
                .as_mut()
                .filter(|_| self.trace.requests.len() > job)
            {
                accounting.filter_out(job);
            }
            Ok(if status == RowStatus::Used {
                status
            } else {
                RowStatus::FILTERED_OUT
            })
        })
    }

    fn add(&mut self, row: &Row) -> Result<RowStatus> {
        self.rows += 1;
        if self.steps.as_mut().is_some_and(|steps| steps.is_step(row)) {
            return Ok(RowStatus::Skipped("job_step"));
        }
        let is_part = self.table.format() == Format::Swf && swf::is_part(row.cell(swf::STATUS));
        if (is_part || self.is_in_parts) && self.adds_to_last_job(row, is_part)? {
            return Ok(RowStatus::Skipped("part_of_job"));
        }
        let mut job = match self.reader.read(row, &mut self.catalog)? {
            Ok(job) => job,
            Err(reason) => return Ok(RowStatus::Skipped(reason)),
        };
        job.times
            .arrival
            .map_or(Ok(()), |arrival| self.check_clock(row, arrival))?;
        self.units.observe(row, &job);
        self.hosts
            .iter_mut()
            .for_each(|hosts| hosts.add(row, &job.request, &self.catalog));
        let Some(site) = &mut self.site else {
            self.push(row, &job, row.text(Field::Id))?;
            self.is_in_parts = is_part;
            return Ok(job.unfinished.map_or(RowStatus::Used, RowStatus::Skipped));
        };
        let facts = match site.read(row, &mut job, &self.catalog)? {
            Ok(facts) => facts,
            Err(reason) => return Ok(RowStatus::Skipped(reason)),
        };
        let tasks = if job.unfinished.is_some() {
            site.tasks_of(row, &facts)?
        } else {
            Vec::new()
        };
        for id in tasks
            .iter()
            .map(String::as_str)
            .chain(tasks.is_empty().then(|| row.text(Field::Id)))
        {
            self.push(row, &job, id)?;
            self.site.iter_mut().for_each(|site| site.push(&facts));
        }
        self.is_in_parts = is_part;
        Ok(job.unfinished.map_or(RowStatus::Used, RowStatus::Skipped))
    }

    #[inline]
    fn push(&mut self, row: &Row, job_row: &JobRow, id: &str) -> Result<()> {
        self.extras.push(row)?;
        let &JobRow {
            request,
            runtime,
            times,
            state,
            ..
        } = job_row;
        let is_timed_out = state == JobState::TimedOut;
        let (job, trace) = (self.trace.requests.len(), &mut self.trace);
        match id {
            "" => trace.ids.push(&self.rows.to_string()),
            id => trace.ids.push(id),
        }
        if let Some(wait) = times
            .wait
            .filter(|wait| (0..=limits::RUN_TIME).contains(wait))
        {
            trace.recorded_waits.resize(job, -1);
            trace.recorded_waits.push(wait);
        }
        let paused = self
            .accounting
            .as_mut()
            .map_or(0, |accounting| accounting.add(job, row, job_row));
        if paused > 0 || is_timed_out {
            trace.recorded_ends.insert(
                job as u32,
                RecordedEnd {
                    paused,
                    is_timed_out,
                    ..RecordedEnd::default()
                },
            );
        }
        trace.requests.push(Request {
            row: job as u32,
            ..request
        });
        trace.runtimes.push(runtime);
        self.clocks = [0, 1].map(|clock| self.clocks[clock] | times.clocks[clock]);
        self.ambiguous_times += usize::from(times.is_ambiguous);
        self.negative_waits +=
            usize::from(times.start.is_some() && times.wait.is_some_and(|wait| wait < 0));
        Ok(())
    }

    /// Returns whether this row belongs to the previous job, and adds up the times of partial
    /// records. SWF lists the parts of a swapped-out job one after another, with or without a
    /// summary record.
    fn adds_to_last_job(&mut self, row: &Row, is_part: bool) -> Result<bool> {
        let last = self
            .trace
            .runtimes
            .len()
            .checked_sub(1)
            .filter(|&last| self.trace.ids.get(last) == row.text(Field::Id));
        let Some(last) = last else { return Ok(false) };
        if is_part && self.is_in_parts {
            let time = |field| {
                row.duration(field)
                    .map(|time| time.unwrap_or(0).clamp(0, limits::RUN_TIME))
            };
            let (runtime, wait) = (time(Field::Runtime)?, time(Field::Wait)?);
            let end = self.trace.recorded_ends.entry(last as u32).or_default();
            end.paused = (end.paused + wait).min(limits::RUN_TIME);
            self.trace.runtimes[last] = (self.trace.runtimes[last] + runtime).min(limits::RUN_TIME);
        }
        Ok(true)
    }

    /// Rejects a column that mixes dates with numbers, unless the numbers are Unix timestamps.
    #[inline]
    fn check_clock(&mut self, row: &Row, arrival: Time) -> Result<()> {
        let first = *self.first_arrival.get_or_insert(arrival);
        match (first.clock == Clock::Count, arrival.clock == Clock::Count) {
            (false, true) if !arrival.is_dated() => {
                Err(row.expected(Field::Submit, "a date, as on the rows before"))
            }
            (true, false) if !first.is_dated() => {
                Err(row.expected(Field::Submit, "a number, as on the rows before"))
            }
            _ => Ok(()),
        }
    }

    /// Joins the rows that are one job, and returns the jobs that did not hold their tokens from
    /// start to end.
    pub fn finish(&mut self, read: &mut ReadSummary) -> Result<FxHashSet<u32>> {
        self.steps.iter().try_for_each(|steps| steps.finish(read))?;
        self.catalog.extras = std::mem::take(&mut self.extras.columns);
        if !self.trace.recorded_waits.is_empty() {
            self.trace
                .recorded_waits
                .resize(self.trace.requests.len(), -1);
        }
        let lacks_zone = self.clocks[0] && self.table.zone().is_none();
        if lacks_zone && self.clocks[1] {
            let problem = "some of its times are dates in no zone and others are instants, so \
                           they cannot be compared; pass --timezone with the zone of the dates, \
                           such as UTC";
            return Err(Error::in_file(&read.file, problem));
        }
        if self.ambiguous_times > 0 {
            read.warn(format!(
                "{} jobs have a time in the hour that is repeated when summer time ends, and \
                 their rows do not say in which; the earlier is taken",
                self.ambiguous_times
            ));
        }
        if self.negative_waits > 0 {
            let advice = if lacks_zone {
                "; across a change of summer time, --timezone corrects that"
            } else {
                ""
            };
            read.warn(format!(
                "{} jobs started before they were submitted, so they have no recorded wait{advice}",
                self.negative_waits
            ));
        }
        let (mut accounting, mut site) = (self.accounting.take(), self.site.take());
        if accounting.is_none() {
            self.warn_of_repeats(read);
        }
        let trace = &mut self.trace;
        let mut joined = match &mut accounting {
            Some(accounting) => accounting.join(trace, read),
            None if site.is_some() => Joined::none(trace.requests.len()),
            None => return Ok(FxHashSet::default()),
        };
        if let Some(accounting) = &mut accounting {
            site.iter_mut()
                .for_each(|site| site.join(trace, &mut joined));
            accounting.join_components(trace, &mut joined);
        }
        if let Some((site, amendments)) =
            site.map(|site| site.finish(trace, &self.catalog, &mut joined, read))
        {
            (self.catalog.site, self.amendments) = (Some(site.into()), amendments);
        }
        let Some(accounting) = accounting else {
            joined.remove_from(trace, read);
            return Ok(FxHashSet::default());
        };
        accounting.finish(trace, &joined, self.catalog.site.is_some(), read)?;
        Ok(accounting.unsteady)
    }

    /// A plain table may give several jobs one id, such as that of their array, so it keeps its
    /// repeats.
    fn warn_of_repeats(&self, read: &mut ReadSummary) {
        let Trace {
            ids,
            requests,
            runtimes,
            ..
        } = &self.trace;
        if (0..ids.len())
            .map(|job| ids.get(job))
            .is_sorted_by(|a, b| (a.len(), a) < (b.len(), b))
        {
            return;
        }
        let key = |job: usize| {
            Some((
                ids.get(job),
                requests[job].submit,
                requests[job].tokens,
                runtimes[job],
            ))
        };
        let groups = groups_of(ids.len(), key);
        if let Some(example) = groups.iter().map(|rows| rows[0]).min() {
            read.warn(format!(
                "{} rows repeat an earlier row's id, submission, run time and tokens, as for job \
                 {}; each counts as a job, so remove them if they are duplicates",
                groups.iter().map(|rows| rows.len() - 1).sum::<usize>(),
                crate::core::error::quoted(ids.get(example))
            ));
        }
    }
}
