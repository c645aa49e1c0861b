//! Builds a trace from a table. `read_trace` reads the jobs, determines the cluster's capacity,
//! sorts the jobs by submission time and sets the trace's clock.

use jiff::tz::TimeZone;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::trace_rows::TraceRows;
use super::units::InferredUnit;
use super::{dump_start, pools, recorded_cluster, warnings};
use crate::core::compile::SitePlan;
use crate::core::error::{Error, Result};
use crate::core::facts::{FactUse, Facts, PartitionHosts};
use crate::core::limits;
use crate::core::spec::Amendment;
use crate::core::workload::peak::peak_use;
use crate::core::workload::time::{Millis, SECOND};
use crate::core::workload::{AuTree, Catalog, RecordedJob, Request, Trace};
use crate::edges::records::TokenSource;
use crate::edges::slurm::sacct::SACCT_FIELDS;
use crate::edges::table::field::{ARES_X_HEADERS, Needed, folded};
use crate::edges::table::settings::{ClusterSettings, Format};
use crate::edges::table::{Clock, Field, ReadSummary, Table, Time, swf};

pub const TRACE_FIELDS: Needed = &[
    &[Field::Submit, Field::Eligible],
    &[Field::Runtime, Field::End],
];

/// Where the cluster's capacity came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CapacityOrigin {
    Given,
    Quotas,
    Header,
    RecordedPeak,
    /// The capacity was inferred from the record, which shows something other than one pool as
    /// large as the peak use.
    Record,
    Nodes,
    ClusterFile,
}

impl CapacityOrigin {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Given => "as given",
            Self::Quotas => "the sum of the root quotas",
            Self::Header => "from the log's header",
            Self::RecordedPeak => "inferred from the recorded peak use",
            Self::Record => "as the record shows",
            Self::ClusterFile => "from the cluster file",
            Self::Nodes => "the CPUs of the nodes in slurm.conf",
        }
    }
}

pub struct LoadedTrace {
    pub trace: Trace,
    pub read: ReadSummary,
    /// This is `None` if the capacity is unknown. The catalog then uses the tokens of the widest
    /// job as its capacity.
    pub capacity_origin: Option<CapacityOrigin>,
    pub tokens: TokenSource,
    /// The units that were inferred for columns that state no unit.
    pub inferred_units: Vec<InferredUnit>,
    /// The corrections that the record made to the site's description.
    pub amendments: Vec<Amendment>,
    /// Empty if the log names no hosts.
    pub hosts: PartitionHosts,
}

/// Reads the jobs of `table`. `extras` lists the extra columns to read, and whether each must be
/// numeric.
pub fn read_trace(
    table: &Table,
    aus: AuTree,
    settings: &ClusterSettings,
    extras: &[(String, bool)],
    site: Option<&SitePlan>,
) -> Result<LoadedTrace> {
    let is_ares = table
        .header_of(Field::X)
        .and_then(|header| Field::X.recognise(&folded(header)))
        .is_some_and(|(place, _)| place < ARES_X_HEADERS);
    check_columns(table, is_ares)?;
    let mut rows = TraceRows::new(table, aus.clone(), settings, extras, site)?;
    let mut read = rows.read()?;
    let is_dated = rows.first_arrival.is_some_and(Time::is_dated);
    if let Some(unit) = rows.units.correction(table, is_dated)? {
        // A column is in another unit than was assumed, so read the table again.
        drop(rows);
        let mut loaded = read_trace(
            &table.with_unit(unit.field, unit.symbol)?,
            aus,
            settings,
            extras,
            site,
        )?;
        loaded.read.note(&unit.note);
        loaded.inferred_units.push(unit);
        return Ok(loaded);
    }
    let unsteady = rows.finish(&mut read)?;
    let TraceRows {
        mut trace,
        mut catalog,
        reader,
        first_arrival,
        units,
        amendments,
        hosts,
        ..
    } = rows;
    let hosts = hosts.map(|reader| reader.finish()).unwrap_or_default();
    if site.is_none_or(|site| site.cluster.is_pooled()) {
        reader.tokens.account_for(table, &mut read)?;
    }

    let mut capacity = stated_capacity(table, &mut trace, &unsteady, &mut catalog, settings)?;
    if capacity.is_none()
        && let Some(record) = recorded_cluster::record_of(&trace, &catalog, &unsteady)
    {
        // Only a plain pool has rounds and yields.
        let needs_plain_pool = is_ares || trace.requests.iter().any(|job| job.may_yield_others);
        let wanted = if needs_plain_pool && settings.facts == FactUse::All {
            FactUse::UsableSize
        } else {
            settings.facts
        };
        if settings.facts == FactUse::UsableSize
            && !needs_plain_pool
            && !Facts::of(&record, &hosts, reader.tokens.kind()).is_plain()
        {
            read.warn(
                "the pools, limits or stops that the record shows are left out, because \
                 rounds, yields, the rule `hold` and other capacities need a plain pool",
            );
        }
        let (tokens, is_peak) = recorded_cluster::apply(
            &record,
            &hosts,
            (wanted, reader.tokens.kind()),
            &mut trace,
            &mut catalog,
            &mut read,
        );
        capacity = Some((
            tokens,
            if is_peak {
                CapacityOrigin::RecordedPeak
            } else {
                CapacityOrigin::Record
            },
        ));
    }
    let capacity = capacity.map(checked_capacity).transpose()?;
    let pools_sized_by_peak = !catalog.pools.is_empty()
        && capacity.is_some_and(|(_, origin)| origin == CapacityOrigin::RecordedPeak);
    let cluster_peak = if pools_sized_by_peak {
        recorded_peak(
            &trace.requests,
            &trace.runtimes,
            &trace.recorded_waits,
            &unsteady,
        )
    } else {
        None
    };
    if settings.facts != FactUse::Peak || !catalog.pools.is_empty() {
        pools::describe(table, &catalog, cluster_peak, &mut read);
    }
    catalog.capacity = match capacity {
        Some((tokens, _)) => tokens,
        None => trace
            .requests
            .iter()
            .map(|job| job.tokens)
            .max()
            .unwrap_or(1),
    };
    (trace.catalog, trace.is_ares) = (catalog.into(), is_ares);
    arrange(&mut trace);
    read.drop_jobs(
        "wider_than_cluster",
        read.jobs - trace.count_measured(0..trace.requests.len()),
    );
    set_clock(
        table,
        &mut trace,
        first_arrival.map_or(Clock::Count, |time| time.clock),
    )?;
    if let Some(site) = site {
        let stated = site
            .complete_from
            .map(|since| (since - trace.origin).max(0));
        // For a cluster of pools, the facts already represent an incomplete beginning as a stop of
        // the cluster.
        let stated = stated.or(site.cluster.is_pooled().then_some(0));
        trace.complete_from = stated.unwrap_or_else(|| dump_start::complete_from(&trace));
    }
    warnings::warn(table, &trace, &reader.importance, &units, &mut read);
    Ok(LoadedTrace {
        trace,
        read,
        capacity_origin: capacity.map(|(_, origin)| origin),
        tokens: reader.tokens,
        inferred_units: Vec::new(),
        amendments,
        hosts,
    })
}

fn check_columns(table: &Table, is_ares: bool) -> Result<()> {
    let has_runtime =
        table.has(Field::Runtime) || (table.has(Field::Start) && table.has(Field::End));
    let has_arrival = table.has(Field::Submit) || table.has(Field::Eligible);
    match table.format() {
        Format::Sacct if !has_runtime || !has_arrival => Err(Error::in_file(
            table.file(),
            format!(
                "this sacct dump lacks Submit or Elapsed; make it with: SLURM_TIME_FORMAT=%s \
                 sacct -a -X -D -P -S now-90days -E now -o {SACCT_FIELDS}"
            ),
        )),
        _ if !has_arrival => table.require(Field::Submit),
        _ if !has_runtime => table.require(Field::Runtime),
        _ if is_ares => table.require(Field::Au),
        _ => Ok(()),
    }
}

/// Returns the capacity from the first source that gives one: the pools, the capacity setting, the
/// site, the quotas or the log's header.
fn stated_capacity(
    table: &Table,
    Trace {
        requests,
        runtimes,
        recorded_waits,
        ..
    }: &mut Trace,
    unsteady: &FxHashSet<u32>,
    catalog: &mut Catalog,
    settings: &ClusterSettings,
) -> Result<Option<(u64, CapacityOrigin)>> {
    let peak_of = |jobs: &[Request]| recorded_peak(jobs, runtimes, recorded_waits, unsteady);
    let mut of_pools = None;
    if !settings.pools.is_empty() && !requests.is_empty() {
        if settings.capacity.is_some() {
            return Err(Error::setting(
                "%s are sized one by one, so leave out %s",
                &["pools", "capacity"],
            ));
        }
        let are_given = pools::split(table, &settings.pools, requests, catalog, peak_of)?;
        let origin = if are_given {
            CapacityOrigin::Given
        } else {
            CapacityOrigin::RecordedPeak
        };
        of_pools = Some((catalog.pools.iter().copied().map(u64::from).sum(), origin));
    }
    let Catalog { aus, site, .. } = &*catalog;
    let given = settings
        .capacity
        .map(|tokens| (tokens, CapacityOrigin::Given));
    let found = of_pools
        .or(given)
        .or_else(|| {
            let origin = if settings.cluster.is_some() {
                CapacityOrigin::ClusterFile
            } else {
                CapacityOrigin::Nodes
            };
            site.as_ref().map(|site| (site.size.cpus, origin))
        })
        .or_else(|| {
            aus.has_quotas()
                .then(|| (aus.root_quota(), CapacityOrigin::Quotas))
        })
        .or_else(|| swf::capacity(table.preamble()).map(|tokens| (tokens, CapacityOrigin::Header)));
    Ok(found)
}

fn checked_capacity((tokens, origin): (u64, CapacityOrigin)) -> Result<(u32, CapacityOrigin)> {
    if (1..=u64::from(limits::TOKENS)).contains(&tokens) {
        return Ok((tokens as u32, origin));
    }
    let problem = format!(
        "the capacity, {}, is {tokens} tokens; pass --capacity with 1 to {}",
        origin.phrase(),
        limits::TOKENS
    );
    Err(if origin == CapacityOrigin::Given {
        Error::Usage(problem)
    } else {
        Error::Unsuitable(problem)
    })
}

/// Returns the most tokens that the real cluster had in use at once, or `None` if fewer than half
/// of the jobs have a recorded wait. An `unsteady` job did not hold its tokens from start to end,
/// so it shows only that the cluster was at least as wide as the job.
fn recorded_peak(
    jobs: &[Request],
    runtimes: &[Millis],
    waits: &[Millis],
    unsteady: &FxHashSet<u32>,
) -> Option<u64> {
    let (mut changes, mut known, mut widest) = (Vec::new(), 0, 0);
    for job in jobs {
        let Some(wait) = waits.get(job.row as usize).filter(|&&wait| wait >= 0) else {
            continue;
        };
        let (start, tokens) = (job.submit + wait, i64::from(job.tokens));
        (known, widest) = (known + 1, tokens.max(widest));
        if !unsteady.contains(&job.row) {
            changes.extend([
                (start, tokens),
                (start + runtimes[job.row as usize], -tokens),
            ]);
        }
    }
    if known == 0 || 2 * known < jobs.len() {
        return None;
    }
    Some(peak_use(changes).max(widest as u64))
}

/// Sets aside the jobs that are wider than the cluster, and sorts the rest by submission and then
/// by row.
fn arrange(trace: &mut Trace) {
    let (capacity, count) = (trace.catalog.capacity, trace.runtimes.len());
    if trace.catalog.site.is_some() {
        // On a site every job is known to fit, although its record may show larger nodes than the
        // cluster has now.
        trace
            .requests
            .iter_mut()
            .for_each(|job| job.tokens = job.tokens.min(capacity));
    }
    let is_too_wide = |job: &mut Request| {
        job.tokens
            > *trace
                .catalog
                .pools
                .get(job.partition as usize)
                .unwrap_or(&capacity)
    };
    let recorded = |request: Request| {
        let wait = *trace
            .recorded_waits
            .get(request.row as usize)
            .filter(|&&wait| wait >= 0)?;
        Some(RecordedJob {
            request,
            runtime: trace.runtimes[request.row as usize],
            wait,
        })
    };
    trace.too_wide = trace
        .requests
        .extract_if(.., is_too_wide)
        .filter_map(recorded)
        .collect();
    trace.too_wide.sort_by_key(|job| job.request.submit);
    if trace.requests.len() == count && trace.requests.is_sorted_by_key(|job| job.submit) {
        return;
    }
    trace
        .requests
        .sort_unstable_by_key(|job| (job.submit, job.row));
    for values in [&mut trace.runtimes, &mut trace.recorded_waits]
        .into_iter()
        .filter(|values| !values.is_empty())
    {
        *values = trace
            .requests
            .iter()
            .map(|job| values[job.row as usize])
            .collect();
    }
}

/// Shifts all times so that the first submission is at 0, and rejects implausible times. Instants
/// are displayed in UTC unless the table has a time zone.
fn set_clock(table: &Table, trace: &mut Trace, clock: Clock) -> Result<()> {
    let (Some(first), Some(last)) = (
        trace.requests.first().map(|job| job.submit),
        trace.requests.last().map(|job| job.submit),
    ) else {
        return Ok(());
    };
    let fault = |problem: &str| {
        Err(Error::at(
            table.file(),
            None,
            table
                .header_of(Field::Submit)
                .map(crate::core::error::quoted),
            problem,
        ))
    };
    if last - first > limits::TIME_SPAN {
        return fault(
            "the submissions span more than the limit of 100 years; if they are not in seconds, \
             pass --unit submit=ms",
        );
    }
    // Spreadsheets count days from 1900, so that recent dates are numbers near 45000.
    let is_bare = clock == Clock::Count
        && table
            .columns
            .get(Field::Submit)
            .is_some_and(|column| column.unit.is_none());
    if is_bare
        && first > 35_000 * SECOND
        && last < 55_000 * SECOND
        && last - first < 2000 * SECOND
        && trace.requests.iter().any(|job| job.submit % SECOND != 0)
    {
        return fault(
            "these could be seconds or a spreadsheet's day numbers; pass --unit submit=s or \
             --unit submit=d",
        );
    }
    // Even if the jobs ran one after another, the last must end within the range of `Millis`.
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
    let is_dated = Time {
        at: first,
        repeat: 0,
        clock,
    }
    .is_dated();
    trace.epoch = if is_dated {
        Some(first)
    } else {
        swf::start_time(table.preamble()).map(|start| start + first)
    };
    trace.origin = first;
    trace.clock_zero = if is_dated { 0 } else { -first };
    trace.zone = table
        .zone()
        .cloned()
        .or((clock != Clock::Wall).then_some(TimeZone::UTC));
    trace
        .requests
        .iter_mut()
        .for_each(|job| job.submit -= first);
    trace
        .too_wide
        .iter_mut()
        .for_each(|job| job.request.submit -= first);
    Ok(())
}
