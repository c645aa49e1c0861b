//! A table to a trace: its jobs in order of submission, and the cluster's size.

use serde::Serialize;

use super::field::{ARES_X_HEADERS, folded};
use super::job_rows::{ExtraReader, ImportanceMap, JobReader, TokenSource};
use super::settings::{ClusterSettings, Format};
use super::{Field, ReadSummary, Table, Verdict, swf};
use crate::core::error::{Error, Result, listed};
use crate::core::limits;
use crate::core::workload::time::{Millis, SECOND};
use crate::core::workload::{AuTree, Catalog, Trace};

/// The `sacct` columns that Ares can use. The name is last, so that a `|` in it does no harm.
pub const SACCT_FIELDS: &str = "JobID,User,Account,Partition,QOS,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,NCPUS,NNodes,AllocTRES,State,JobName";

/// Seconds past this are taken to count from 1970.
const EARLIEST_EPOCH_TIME: Millis = 300_000_000 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CapacityOrigin {
    Given,
    Quotas,
    Header,
    RecordedPeak,
}

impl CapacityOrigin {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Given => "as given",
            Self::Quotas => "the sum of the root quotas",
            Self::Header => "from the log's header",
            Self::RecordedPeak => "inferred from the recorded peak use",
        }
    }
}

pub struct LoadedTrace {
    pub trace: Trace,
    pub read: ReadSummary,
    /// `None` where nothing gives the capacity; the catalog then holds the widest job's tokens.
    pub capacity_origin: Option<CapacityOrigin>,
    pub token_field: Field,
}

/// Reads the jobs of `table`. `extras` names the user's own columns, each with whether it must be numeric.
pub fn read_trace(
    table: &Table,
    aus: AuTree,
    settings: &ClusterSettings,
    extras: &[(String, bool)],
) -> Result<LoadedTrace> {
    let is_ares = table
        .header_of(Field::X)
        .and_then(|header| Field::X.recognise(&folded(header)))
        .is_some_and(|(place, _)| place < ARES_X_HEADERS);
    check_columns(table, is_ares)?;
    let reader = JobReader {
        format: table.format(),
        tokens: TokenSource::choose(table, settings.tokens)?,
        importance: ImportanceMap::parse(&settings.importance, table.preamble())?,
        has_start: table.has(Field::Start),
        has_end: table.has(Field::End),
    };
    let mut extras = ExtraReader::new(table, extras)?;
    let (mut trace, mut catalog) = (Trace { is_ares, ..Trace::default() }, Catalog { aus, ..Catalog::default() });
    let (mut rows, mut first_is_dated) = (0u64, None);
    let mut read = table.read(|row| {
        rows += 1;
        let job = match reader.read(row, &mut catalog)? {
            Ok(job) => job,
            Err(reason) => return Ok(Verdict::Skipped(reason)),
        };
        let is_dated = job.is_dated || job.request.submit >= EARLIEST_EPOCH_TIME;
        if first_is_dated.get_or_insert(job.is_dated) != &job.is_dated && !is_dated {
            return Err(row.expected(Field::Submit, "a date, as on the rows before"));
        }
        if job.is_dated
            && trace
                .requests
                .first()
                .is_some_and(|first| first_is_dated == Some(false) && first.submit < EARLIEST_EPOCH_TIME)
        {
            return Err(row.expected(Field::Submit, "a number, as on the rows before"));
        }
        extras.push(row)?;
        match row.text(Field::Id) {
            "" => trace.ids.push(&rows.to_string()),
            id => trace.ids.push(id),
        }
        if let Some(wait) = job.recorded_wait {
            trace.recorded_waits.resize(trace.requests.len(), -1);
            trace.recorded_waits.push(wait);
        }
        trace.requests.push(crate::core::workload::Request { row: trace.requests.len() as u32, ..job.request });
        trace.runtimes.push(job.runtime);
        Ok(Verdict::Used)
    })?;
    catalog.extras = extras.columns;
    if !trace.recorded_waits.is_empty() {
        trace.recorded_waits.resize(trace.requests.len(), -1);
    }

    let capacity = find_capacity(table, &trace, &catalog.aus, settings)?;
    catalog.capacity =
        capacity.map_or_else(|| trace.requests.iter().map(|job| job.tokens).max().unwrap_or(1), |(tokens, _)| tokens);
    trace.catalog = catalog.into();
    arrange(&mut trace);
    read.drop_jobs("wider_than_cluster", read.jobs - trace.requests.len());
    set_clock(table, &mut trace, first_is_dated == Some(true))?;
    warn(table, &trace, &reader.importance, &mut read);
    Ok(LoadedTrace {
        trace,
        read,
        capacity_origin: capacity.map(|(_, origin)| origin),
        token_field: reader.tokens.field(),
    })
}

fn check_columns(table: &Table, is_ares: bool) -> Result<()> {
    let has_runtime = table.has(Field::Runtime) || (table.has(Field::Start) && table.has(Field::End));
    let has_arrival = table.has(Field::Submit) || table.has(Field::Eligible);
    match table.format() {
        Format::Sacct if !has_runtime || !has_arrival => Err(Error::in_file(
            table.file(),
            format!(
                "this sacct dump lacks Submit or Elapsed; make it with: SLURM_TIME_FORMAT=%s sacct -a -X -D -P -S now-90days -E now -o {SACCT_FIELDS}"
            ),
        )),
        _ if !has_arrival => table.require(Field::Submit),
        _ if !has_runtime => table.require(Field::Runtime),
        _ if is_ares => table.require(Field::Au),
        _ => Ok(()),
    }
}

fn find_capacity(
    table: &Table,
    trace: &Trace,
    aus: &AuTree,
    settings: &ClusterSettings,
) -> Result<Option<(u32, CapacityOrigin)>> {
    let found = (settings.capacity.map(|tokens| (tokens, CapacityOrigin::Given)))
        .or_else(|| aus.has_quotas().then(|| (aus.root_quota(), CapacityOrigin::Quotas)))
        .or_else(|| swf::capacity(table.preamble()).map(|tokens| (tokens, CapacityOrigin::Header)))
        .or_else(|| recorded_peak(trace).map(|tokens| (tokens, CapacityOrigin::RecordedPeak)));
    match found {
        Some((tokens, origin)) if tokens == 0 || tokens > u64::from(limits::TOKENS) => {
            let problem = format!(
                "the capacity, {}, is {tokens} tokens; pass --capacity with 1 to {}",
                origin.phrase(),
                limits::TOKENS
            );
            Err(if origin == CapacityOrigin::Given { Error::Usage(problem) } else { Error::Unsuitable(problem) })
        }
        found => Ok(found.map(|(tokens, origin)| (tokens as u32, origin))),
    }
}

/// The most tokens that the real cluster had in use at once. It takes the waits of most jobs to say.
fn recorded_peak(trace: &Trace) -> Option<u64> {
    let jobs = trace.requests.iter().zip(&trace.runtimes).zip(&trace.recorded_waits).filter(|(_, wait)| **wait >= 0);
    let mut changes: Vec<(Millis, i64)> = jobs
        .flat_map(|((job, runtime), wait)| {
            [(job.submit + wait, i64::from(job.tokens)), (job.submit + wait + runtime, -i64::from(job.tokens))]
        })
        .collect();
    if changes.len() < trace.requests.len() {
        return None;
    }
    changes.sort_unstable();
    let used = changes.iter().scan(0, |used, (_, change)| {
        *used += change;
        Some(*used as u64)
    });
    used.max()
}

/// Drops the jobs that are wider than the cluster, and sorts the rest by submission and then by row.
fn arrange(trace: &mut Trace) {
    let (capacity, count) = (trace.catalog.capacity, trace.requests.len());
    trace.requests.retain(|job| job.tokens <= capacity);
    if trace.requests.len() == count && trace.requests.is_sorted_by_key(|job| job.submit) {
        return;
    }
    trace.requests.sort_unstable_by_key(|job| (job.submit, job.row));
    for values in [&mut trace.runtimes, &mut trace.recorded_waits].into_iter().filter(|values| !values.is_empty()) {
        *values = trace.requests.iter().map(|job| values[job.row as usize]).collect();
    }
}

/// Counts time from the first submission.
fn set_clock(table: &Table, trace: &mut Trace, has_dates: bool) -> Result<()> {
    let (Some(first), Some(last)) =
        (trace.requests.first().map(|job| job.submit), trace.requests.last().map(|job| job.submit))
    else {
        return Ok(());
    };
    let fault = |problem: &str| {
        Err(Error::at(table.file(), None, table.header_of(Field::Submit).map(crate::core::error::quoted), problem))
    };
    if last - first > limits::TIME_SPAN {
        return fault(
            "the submissions span more than the limit of 100 years; if they are not in seconds, pass --unit submit=ms or --unit submit=us",
        );
    }
    // Spreadsheets count days from 1900, so that recent dates are numbers near 45000.
    let is_bare = !has_dates && table.columns.get(Field::Submit).is_some_and(|column| column.unit.is_none());
    if is_bare
        && first > 35_000 * SECOND
        && last < 55_000 * SECOND
        && last - first < 2000 * SECOND
        && trace.requests.iter().any(|job| job.submit % SECOND != 0)
    {
        return fault("these could be seconds or a spreadsheet's day numbers; pass --unit submit=s or --unit submit=d");
    }
    // Run one after another, the jobs must still end within the range of our clock.
    if trace
        .runtimes
        .iter()
        .try_fold(0, |sum: Millis, runtime| sum.checked_add(*runtime))
        .is_none_or(|sum| sum > Millis::MAX / 8)
    {
        return Err(Error::in_file(
            table.file(),
            "its run times add up to millions of years; check their unit (see --unit)",
        ));
    }
    let is_epoch = has_dates || first >= EARLIEST_EPOCH_TIME;
    trace.epoch = if is_epoch { Some(first) } else { swf::start_time(table.preamble()).map(|start| start + first) };
    trace.requests.iter_mut().for_each(|job| job.submit -= first);
    Ok(())
}

fn warn(table: &Table, trace: &Trace, importance: &ImportanceMap, read: &mut ReadSummary) {
    let aus = &trace.catalog.aus;
    if aus.has_quotas() {
        let mut is_used = vec![false; aus.len()];
        trace.requests.iter().for_each(|job| is_used[job.au as usize] = true);
        let strangers: Vec<&str> =
            aus.all().filter(|&au| is_used[au as usize] && !aus.is_defined(au)).map(|au| aus.name(au)).collect();
        if !strangers.is_empty() {
            let some = strangers.iter().take(5).map(|name| if name.is_empty() { "(no AU)" } else { name });
            read.warn(format!(
                "the tree lacks {} of its AUs, which get a quota of 0: {}",
                strangers.len(),
                listed(some)
            ));
        }
    }
    for field in [Field::MayYieldOthers, Field::MayBeYielded, Field::Sla] {
        if trace.is_ares && !table.has(field) {
            read.warn(format!("no {} column; it is taken as no for every job", field.headers()[0]));
        }
    }
    if trace.is_ares && !table.has(Field::Estimate) && !table.has(Field::Limit) {
        read.warn("no EstimatedRunningTimeInMins column; every job is estimated at 360 min");
    }
    for name in importance.unused(&trace.catalog) {
        read.warn(format!(
            "--importance names {}, which no job has as its QOS, queue or partition",
            crate::core::error::quoted(name)
        ));
    }
    let exact = trace
        .requests
        .iter()
        .zip(&trace.runtimes)
        .filter(|(job, runtime)| job.own_estimate() == Some(**runtime))
        .count();
    if trace.requests.len() >= 10 && exact * 10 >= trace.requests.len() * 9 {
        read.warn(format!("the limit or estimate equals the true run time on {exact} of {} jobs, which leaks the future to any policy that uses it", trace.requests.len()));
    }
    let bare = [Field::Runtime, Field::Limit, Field::Estimate]
        .into_iter()
        .filter(|&field| table.columns.get(field).is_some_and(|column| column.unit.is_none()));
    let bare: Vec<String> =
        bare.filter_map(|field| Some(format!("{} ({})", table.header_of(field)?, field.name()))).collect();
    if table.format() == Format::Table && !bare.is_empty() {
        read.warn(format!(
            "no unit is stated for {}; bare numbers are read as seconds, and --unit FIELD=m changes that",
            listed(bare)
        ));
    }
}
