//! Converts one row of a trace into one job, for every trace format. Rows that belong together are
//! joined afterwards, in `accounting`.

use std::collections::BTreeMap;

use super::TokenSource;
use super::job_state::JobState;
use super::job_times::JobTimes;
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::workload::time::{Millis, SECOND, round_millis};
use crate::core::workload::{Catalog, Level, NO_LIMIT, Request};
use crate::edges::table::settings::{ClusterSettings, Format, Pair};
use crate::edges::table::{Clock, Field, Row, Table, swf};

/// Assigns an importance X to jobs by their QOS, queue or partition.
#[derive(Debug, Clone, Default)]
pub struct ImportanceMap(Vec<(String, Level)>);

impl ImportanceMap {
    pub fn parse(pairs: &[String], swf_preamble: &[String]) -> Result<Self> {
        let entry = |pair: &str| {
            let entry = pair
                .parse()
                .ok()
                .and_then(|Pair { name, value }| Some((name, Level(value.parse().ok()?))));
            let (name, x) = entry.filter(|&(_, x)| x != Level::MISSING).ok_or_else(|| {
                Error::Usage(format!(
                    "--importance expects QOS=X with a whole X from 0, found {}",
                    quoted(pair)
                ))
            })?;
            Ok((swf::queue_number(swf_preamble, &name).to_owned(), x))
        };
        pairs
            .iter()
            .flat_map(|pairs| pairs.split(','))
            .map(entry)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Looks up X by the job's QOS or queue, or else by its partition.
    #[inline]
    pub fn level(&self, qos: &str, partition: &str) -> Option<Level> {
        [qos, partition]
            .into_iter()
            .find_map(|name| {
                self.0
                    .iter()
                    .find(|(known, _)| known.eq_ignore_ascii_case(name))
            })
            .map(|&(_, x)| x)
    }

    /// Returns the level of each name, so that two maps can be compared regardless of the order of
    /// their entries and the case of their names.
    pub fn levels_by_name(self) -> BTreeMap<String, Level> {
        // If a name is repeated, its first level applies.
        let entries = self.0.into_iter().rev();
        entries
            .map(|(name, x)| (name.to_ascii_lowercase(), x))
            .collect()
    }

    /// The mapped names that no job has.
    pub fn unused<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a str> {
        let is_used = |name: &str| {
            catalog
                .qos
                .iter()
                .chain(catalog.partitions.iter())
                .any(|used| used.eq_ignore_ascii_case(name))
        };
        self.0
            .iter()
            .map(|(name, _)| name.as_str())
            .filter(move |name| !is_used(name))
    }
}

/// A job as it was read from one row. Its times are still on the file's clock.
pub struct JobRow {
    pub request: Request,
    pub runtime: Millis,
    pub times: JobTimes,
    pub state: JobState,
    /// Set if the job never started or has not ended. Such a row is kept for now, but cannot be
    /// measured.
    pub unfinished: Option<&'static str>,
}

pub const NEVER_STARTED: &str = "never_started";
pub const NOT_ENDED: &str = "not_ended";

pub struct JobReader {
    pub tokens: TokenSource,
    pub importance: ImportanceMap,
    format: Format,
    has_start: bool,
    has_end: bool,
    has_zone: bool,
    /// In Slurm's database: the column with the seconds for which a job was suspended.
    suspended: Option<usize>,
    are_limits_estimates: bool,
    is_for_site: bool,
}

impl JobReader {
    pub fn new(table: &Table, settings: &ClusterSettings, is_for_site: bool) -> Result<Self> {
        Ok(Self {
            is_for_site,
            tokens: TokenSource::choose(table, settings.tokens)?,
            importance: ImportanceMap::parse(&settings.importance, table.preamble())?,
            format: table.format(),
            has_start: table.has(Field::Start),
            has_end: table.has(Field::End),
            has_zone: table.zone().is_some(),
            suspended: table
                .position("time_suspended")
                .ok()
                .filter(|_| table.format() == Format::SlurmDatabase),
            are_limits_estimates: swf::allows_overuse(table.preamble()),
        })
    }

    /// Returns the row's job, or the reason to skip the row.
    pub fn read(&self, row: &Row, catalog: &mut Catalog) -> Result<Result<JobRow, &'static str>> {
        let mut times = JobTimes::read(row, self.format)?;
        let state = JobState::read(row.text(Field::State), self.format);
        if let (Some(column), Some(start), Some(end), None) =
            (self.suspended, times.start, times.end, times.elapsed)
        {
            let suspended = round_millis(row.number_at(column)?.unwrap_or(0.0) * SECOND as f64);
            times.elapsed = (1..end - start)
                .contains(&suspended)
                .then(|| end - start - suspended);
        }
        if self.format.is_accounting() {
            times.reconcile(state, self.has_zone);
        }
        let lacks_start = self.has_start && times.start.is_none();
        let lacks_end = self.has_end && times.end.is_none();
        let unfinished = match self.format.is_accounting() || times.elapsed.is_none() {
            true if lacks_start || matches!(state, JobState::Pending | JobState::Revoked) => {
                Some(NEVER_STARTED)
            }
            true if lacks_end || state == JobState::Running => Some(NOT_ENDED),
            _ => None,
        };
        // In a `sacct` dump, a row that has not ended is kept, because it may be one piece of a job
        // with several rows.
        if let Some(reason) = unfinished.filter(|&reason| {
            !self.is_for_site && (reason == NEVER_STARTED || self.format != Format::Sacct)
        }) {
            return Ok(Err(reason));
        }
        let Some(arrival) = times
            .arrival
            .filter(|time| time.clock != Clock::Count || time.at >= 0)
        else {
            return Ok(Err("no_submit_time"));
        };
        let runtime = times
            .elapsed
            .or_else(|| Some(times.end? - times.start?))
            .unwrap_or(0);
        if runtime > limits::RUN_TIME {
            return Err(row.expected(
                if times.elapsed.is_some() {
                    Field::Runtime
                } else {
                    Field::End
                },
                "a run time of at most 10 years (see --unit)",
            ));
        }
        let mut tokens = self.tokens.read(row)?;
        if self.format == Format::Swf && tokens.is_none() {
            tokens = row
                .count_at(swf::ALLOCATED_PROCESSORS)?
                .filter(|&count| count > 0)
                .map(|count| count as u32);
        }
        // On a site, a job with no run time is kept, because it still waited for its nodes. Its
        // tokens are computed later from its whole resource request.
        let (runtime, tokens) = if self.is_for_site && runtime >= 0 {
            (runtime.max(1), tokens.or(Some(0)))
        } else {
            (runtime, tokens)
        };
        if runtime <= 0 {
            return Ok(Err(unfinished.unwrap_or("run_time_not_positive")));
        }
        let Some(tokens) = tokens else {
            return Ok(Err(unfinished.unwrap_or("tokens_not_positive")));
        };
        let positive = |time: Option<Millis>| {
            time.filter(|&time| time > 0)
                .map(|time| time.min(limits::TIME_SPAN))
        };
        let (limit, estimate) = match (
            positive(row.duration(Field::Limit)?),
            positive(row.duration(Field::Estimate)?),
        ) {
            (limit, _) if self.are_limits_estimates => (None, limit),
            // No site allows a limit of a century, so this is Slurm's number for "not set".
            (Some(limits::TIME_SPAN), estimate) if self.format.is_slurms() => (None, estimate),
            both => both,
        };
        let (qos, partition) = (row.text(Field::Qos), row.text(Field::Partition));
        let request = Request {
            submit: arrival.at,
            tokens,
            limit: limit.unwrap_or(NO_LIMIT),
            estimate: estimate.unwrap_or(0),
            x: self
                .importance
                .level(qos, partition)
                .map_or_else(|| row.level(Field::X), Ok)?,
            y: row.level(Field::Y)?,
            may_yield_others: row.flag(Field::MayYieldOthers)?,
            may_be_yielded: row.flag(Field::MayBeYielded)?,
            sla: row.has_sla(),
            is_background: unfinished.is_some(),
            row: 0,
            au: catalog.aus.intern(row.text(Field::Au)),
            user: catalog.users.intern(row.text(Field::User)),
            name: catalog.names.intern(row.text(Field::Name)),
            qos: catalog.qos.intern(qos),
            partition: catalog.partitions.intern(partition),
        };
        Ok(Ok(JobRow {
            request,
            runtime,
            times,
            state,
            unfinished,
        }))
    }
}
