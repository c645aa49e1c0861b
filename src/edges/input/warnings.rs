//! Adds the warnings and notes that a user should see before trusting a replay of a trace.
//! `read_trace` calls this last, when the trace is complete.

use super::units::{GRACE, UnitEvidence};
use crate::core::error::{listed, quoted, some_of};
use crate::core::limits;
use crate::core::workload::Trace;
use crate::core::workload::time::DAY;
use crate::edges::records::job_rows::ImportanceMap;
use crate::edges::table::settings::Format;
use crate::edges::table::{Field, ReadSummary, Table};

pub fn warn(
    table: &Table,
    trace: &Trace,
    importance: &ImportanceMap,
    units: &UnitEvidence,
    read: &mut ReadSummary,
) {
    warn_of_aus(trace, read);
    warn_of_times(trace, read);
    for field in [Field::MayYieldOthers, Field::MayBeYielded, Field::Sla] {
        if trace.is_ares && !table.has(field) {
            read.warn(format!(
                "no {} column; it is taken as no for every job",
                field.headers()[0]
            ));
        }
    }
    if trace.is_ares && !table.has(Field::Estimate) && !table.has(Field::Limit) {
        read.warn("no EstimatedRunningTimeInMins column; every job is estimated at 360 min");
    }
    for name in importance.unused(&trace.catalog) {
        read.warn(format!(
            "--importance names {}, which no job has as its QOS, queue or partition",
            quoted(name)
        ));
    }
    if let Some(exact) = trace.workload(&trace.whole()).exact_estimates() {
        read.warn(format!(
            "the limit or estimate equals the true run time on {exact} of {} jobs, which leaks \
             the future to any policy that uses it",
            trace.requests.len()
        ));
    }
    let bare = [Field::Runtime, Field::Limit, Field::Estimate]
        .into_iter()
        .filter(|&field| units.is_assumed(table, field));
    let bare: Vec<String> = bare
        .filter_map(|field| Some(format!("{} ({})", table.header_of(field)?, field.name())))
        .collect();
    if table.format() == Format::Table && !bare.is_empty() {
        read.warn(format!(
            "no unit is stated for {}; bare numbers are read as seconds, and --unit FIELD=m \
             changes that",
            listed(bare)
        ));
    }
}

/// Reports the AUs that have jobs but are not in the tree, and those in the tree that have no jobs.
fn warn_of_aus(trace: &Trace, read: &mut ReadSummary) {
    let aus = &trace.catalog.aus;
    if !aus.has_quotas() {
        return;
    }
    let mut is_used = vec![false; aus.len()];
    trace
        .requests
        .iter()
        .for_each(|job| is_used[job.au as usize] = true);
    let name = |au| if au == 0 { "(no AU)" } else { aus.name(au) };
    let undefined: Vec<&str> = aus
        .all()
        .filter(|&au| is_used[au as usize] && !aus.is_defined(au))
        .map(name)
        .collect();
    if !undefined.is_empty() {
        read.warn(format!(
            "the tree lacks {} of its AUs, which get a quota of 0: {}",
            undefined.len(),
            some_of(&undefined)
        ));
    }
    aus.all()
        .filter_map(|au| aus.parent(au))
        .for_each(|parent| is_used[parent as usize] = true);
    let idle: Vec<&str> = aus
        .all()
        .filter(|&au| !is_used[au as usize] && aus.is_defined(au))
        .map(name)
        .collect();
    if !idle.is_empty() {
        read.note(format!(
            "it has no job of {} of the tree's AUs: {}.",
            idle.len(),
            some_of(&idle)
        ));
    }
}

fn warn_of_times(trace: &Trace, read: &mut ReadSummary) {
    if trace.span() > limits::LIKELY_SPAN {
        read.warn(format!(
            "its submissions span {} years; look for a stray time, and check their unit (--unit \
             submit=UNIT)",
            trace.span() / (365 * DAY)
        ));
    }
    let (mut overruns, mut work_cut, mut total_work) = (0, 0.0, 0.0);
    for (job, &runtime) in trace.requests.iter().zip(&trace.runtimes) {
        total_work += f64::from(job.tokens) * runtime as f64;
        if runtime - GRACE > job.limit {
            overruns += 1;
            work_cut += f64::from(job.tokens) * (runtime - job.limit) as f64;
        }
    }
    if trace.complete_from > 0 {
        read.note(format!(
            "it begins at {}, with jobs that were already there. They go on where they were, and \
             count in no metric.",
            trace.moment(trace.complete_from)
        ));
    }
    if work_cut > 0.01 * total_work && trace.catalog.site.is_none() {
        read.warn(format!(
            "{overruns} jobs ran well past their limits; a replay ends them there, which takes \
             away {:.0}% of the work. Only `recorded` lets them run on",
            100.0 * work_cut / total_work
        ));
    }
}
