//! Implements `ares.read`, which returns an input file as a data frame. A trace is converted to
//! standard columns, and any other table is copied as it is.

use pyo3::prelude::*;

use super::answer::Call;
use super::frames::{Lists, TableInput, lists};
use super::work::in_parallel;
use crate::core::error::Result;
use crate::core::facts::FactUse;
use crate::core::workload::time::Millis;
use crate::core::workload::{NO_LIMIT, Request, Trace};
use crate::edges::input::CapacityOrigin;
use crate::edges::input::TRACE_FIELDS;
use crate::edges::output::{Frame, Memory, Target};
use crate::edges::table::{Field, RowStatus, Table};
use crate::edges::value::{ColumnType, Scalar, Value};
use crate::fronts::report::job_columns::copied_columns;
use crate::studies::replay::{ReplaySettings, look_at};

/// A column's header, its type, and a function that returns a job's cell from the job's index and
/// request.
type Column<'t> = (
    &'static str,
    ColumnType,
    Box<dyn Fn(usize, &Request) -> Value<'t> + 't>,
);

fn time(time: Millis, is_known: bool) -> Value<'static> {
    is_known.then_some(Scalar::Seconds(time)).into()
}

/// Returns the jobs of a trace in the order of the file. The headers are chosen so that replaying
/// the frame gives the same result as replaying the file.
fn jobs_of(trace: &Trace, table: &Table) -> Result<Frame> {
    use ColumnType::{Real, Whole};
    let (catalog, name) = (&*trace.catalog, |field| table.name_type(field));
    let columns: [Column; 17] = [
        (
            "job_id",
            name(Field::Id),
            Box::new(|_, job| trace.id(job).into()),
        ),
        (
            "submit_s",
            Real,
            Box::new(|_, job| time(trace.epoch.unwrap_or(0) + job.submit, true)),
        ),
        (
            "runtime_s",
            Real,
            Box::new(|index, _| time(trace.runtimes[index], true)),
        ),
        (
            "queue_wait_s",
            Real,
            Box::new(|index, _| {
                trace
                    .recorded_waits
                    .get(index)
                    .map(|&wait| time(wait, wait >= 0))
                    .into()
            }),
        ),
        ("tokens", Whole, Box::new(|_, job| job.tokens.into())),
        (
            "limit_s",
            Real,
            Box::new(|_, job| time(job.limit, job.limit != NO_LIMIT)),
        ),
        (
            "estimate_s",
            Real,
            Box::new(|_, job| time(job.estimate, job.estimate > 0)),
        ),
        (
            "user",
            name(Field::User),
            Box::new(|_, job| catalog.users.get(job.user).into()),
        ),
        (
            "au",
            name(Field::Au),
            Box::new(|_, job| catalog.aus.name(job.au).into()),
        ),
        (
            "name",
            name(Field::Name),
            Box::new(|_, job| catalog.names.get(job.name).into()),
        ),
        (
            "qos",
            name(Field::Qos),
            Box::new(|_, job| catalog.qos.get(job.qos).into()),
        ),
        (
            "partition",
            name(Field::Partition),
            Box::new(|_, job| catalog.partitions.get(job.partition).into()),
        ),
        // The header `priority_x` marks an Ares trace, which has different defaults in a replay.
        (
            if trace.is_ares { "priority_x" } else { "x" },
            Whole,
            Box::new(|_, job| job.x.value().into()),
        ),
        (
            if trace.is_ares { "priority_y" } else { "y" },
            Whole,
            Box::new(|_, job| job.y.value().into()),
        ),
        (
            "may_yield_others",
            Whole,
            Box::new(|_, job| u8::from(job.may_yield_others).into()),
        ),
        (
            "may_be_yielded",
            Whole,
            Box::new(|_, job| u8::from(job.may_be_yielded).into()),
        ),
        ("sla", Whole, Box::new(|_, job| u8::from(job.sla).into())),
    ];
    let mut jobs: Vec<(usize, &Request)> = trace
        .requests
        .iter()
        .enumerate()
        .filter(|(_, job)| !job.is_background)
        .collect();
    jobs.sort_by_key(|(_, job)| job.row);
    let is_needed = |(header, _, cell): &&Column| match header.parse() {
        Ok(Field::Id | Field::Submit | Field::Runtime | Field::Tokens) => true,
        Ok(Field::X | Field::Au) if trace.is_ares => true,
        Ok(field @ (Field::MayYieldOthers | Field::MayBeYielded | Field::Sla)) => table.has(field),
        _ => jobs
            .iter()
            .any(|&(index, job)| cell(index, job) != Value::Missing),
    };
    let columns: Vec<&Column> = columns.iter().filter(is_needed).collect();
    Memory.write_table(
        columns.iter().map(|(header, kind, _)| (*header, *kind)),
        |writer| {
            jobs.iter().try_for_each(|&(index, job)| {
                writer.row(columns.iter().map(|(.., cell)| cell(index, job)))
            })
        },
    )
}

/// Returns the frame, the cluster's size if the file gives it, the summary of used and skipped rows
/// as JSON, and the warnings.
#[pyfunction]
pub fn read(
    py: Python,
    file: TableInput,
    call: Call,
) -> PyResult<(Lists, Option<Capacity>, String, Vec<String>)> {
    let (frame, capacity, read) = in_parallel(py, 1, || {
        let mut section = call.section()?;
        let mut settings = ReplaySettings {
            cluster: section.settings()?,
            table: section.settings()?,
            ..Default::default()
        };
        // The frame must keep each job as it is in the file, so the pools and limits that the
        // record shows are not applied.
        settings.cluster.facts = FactUse::Peak;
        let trace = section
            .finish()
            .and_then(|()| file.trace(&settings, &call.frames))?;
        let table = Table::open_with(&trace.source, &settings.table, TRACE_FIELDS)?;
        // A table of labelled jobs (which has quotas) and a schedule can also have a trace's time
        // columns, but they are copied as they are.
        if table.is_trace() && !table.has(Field::Quota) && !table.is_schedule() {
            let loaded = look_at(&trace, &table)?;
            let capacity = loaded.capacity_origin.map(|origin| {
                (
                    loaded.trace.catalog.capacity,
                    origin == CapacityOrigin::RecordedPeak,
                )
            });
            return Ok((jobs_of(&loaded.trace, &table)?, capacity, loaded.read));
        }
        let (mut read, mut buffer) = (Default::default(), String::new());
        let frame = Memory.write_table(copied_columns(&table), |writer| {
            read = table.read(|row| {
                (0..table.headers().len())
                    .try_for_each(|index| writer.cell(row.copied(index, &mut buffer)))?;
                writer.end_row().map(|()| RowStatus::Used)
            })?;
            Ok(())
        })?;
        Ok((frame, None, read))
    })?;
    Ok((
        lists(py, frame)?,
        capacity,
        serde_json::json!(read).to_string(),
        read.warnings,
    ))
}

/// The size of a cluster in tokens, and whether that size is only the recorded peak use.
type Capacity = (u32, bool);
