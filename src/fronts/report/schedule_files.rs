//! A schedule in the forms that other tools read.

use std::ops::Range;

use super::tables;
use crate::core::error::{Result, printable};
use crate::core::keyword::keywords;
use crate::core::replay::placement::Placement;
use crate::core::replay::{Fate, Schedule};
use crate::core::workload::time::{Millis, SECOND};
use crate::core::workload::{NO_LIMIT, Request};
use crate::edges::output::{Destination, Staged, TableWriter, Target};
use crate::edges::value::{ColumnType, Scalar};
use crate::studies::replay::{Run, Setup};

keywords! {
    pub enum JobsFormat {
        /// One row for each policy and job
        Table = "table",
        /// The Standard Workload Format, with the replayed waits
        Swf = "swf",
        /// Batsim's out_jobs.csv, which evalys reads
        Batsim = "batsim",
    }
}

/// Only a table holds more than the first of the `runs`.
pub fn write(
    destination: &Destination,
    format: JobsFormat,
    setup: &Setup,
    runs: &[Run],
) -> Result<Staged> {
    match format {
        JobsFormat::Table => tables::schedules(destination, setup, setup.workload(), runs),
        JobsFormat::Swf => swf(destination, setup, &runs[0]),
        JobsFormat::Batsim => batsim(destination, setup, &runs[0].policy, &runs[0].schedule),
    }
}

fn requested_time(request: &Request) -> Option<Millis> {
    Some(request.limit)
        .filter(|&limit| limit != NO_LIMIT)
        .or(request.own_estimate())
}

/// SWF has only numbers. Names keep theirs if all are numbers, and are else counted from 1; the
/// first name is that of none.
fn numbers<'n>(names: impl Iterator<Item = &'n str>) -> Vec<i64> {
    let own = Vec::from_iter(
        names
            .skip(1)
            .map(|name| name.parse::<u32>().ok().map(i64::from)),
    );
    let all: Option<Vec<i64>> = own.iter().copied().collect();
    [-1].into_iter()
        .chain(all.unwrap_or_else(|| (1..=own.len() as i64).collect()))
        .collect()
}

fn swf(
    destination: &Destination,
    setup: &Setup,
    Run {
        policy, schedule, ..
    }: &Run,
) -> Result<Staged> {
    let (workload, trace) = (setup.workload(), &setup.trace);
    let (catalog, origin, count) = (
        workload.catalog,
        workload.origin(),
        workload.measured().count(),
    );
    let whole = |time: Millis| (time + SECOND / 2).div_euclid(SECOND);
    let notes = [
        Some("Version: 2.2".into()),
        Some(format!(
            "Note: The waits are those of a replay by Ares, under {}.",
            printable(policy)
        )),
        Some(format!("MaxJobs: {count}")),
        Some(format!("MaxRecords: {count}")),
        Some(format!("MaxProcs: {}", catalog.capacity)),
        trace
            .epoch
            .map(|epoch| format!("UnixStartTime: {}", whole(epoch + origin))),
        trace
            .zone
            .as_ref()
            .and_then(|zone| zone.iana_name())
            .filter(|_| trace.epoch.is_some())
            .map(|name| format!("TimeZoneString: {name}")),
        workload
            .measured()
            .any(|job| {
                schedule.run_time(&workload, job)
                    > requested_time(&workload.requests[job]).unwrap_or(NO_LIMIT)
            })
            .then(|| "AllowOveruse: True".into()),
    ];
    let mut writer = TableWriter::create_log(destination, notes.into_iter().flatten())?;
    let ids = numbers(
        [""].into_iter().chain(
            workload
                .measured()
                .map(|job| trace.id(&workload.requests[job])),
        ),
    );
    let groups = numbers(catalog.aus.all().map(|au| catalog.aus.name(au)));
    let [users, names, queues, partitions] = [
        &catalog.users,
        &catalog.names,
        &catalog.qos,
        &catalog.partitions,
    ]
    .map(|names| numbers(names.iter()));
    for (job, &id) in workload.measured().zip(&ids[1..]) {
        let (request, record) = (&workload.requests[job], &schedule.jobs[job]);
        let arrival = schedule.arrival(&workload, job);
        let (submit, tokens) = (whole(arrival - origin), i64::from(request.tokens));
        // Moments are rounded, not lengths, so that no two jobs come to overlap.
        let [wait, run, held] = schedule.delay(&workload, job).map_or([-1; 3], |delay| {
            let start = whole(arrival + delay - origin);
            [
                start - submit,
                whole(record.finish - origin) - start,
                tokens,
            ]
        });
        let status = match record.fate {
            Fate::Completed => 1,
            Fate::TimedOut => 0,
            _ => 5,
        };
        let asked = requested_time(request).map_or(-1, |time| {
            whole(time).max(if time >= schedule.run_time(&workload, job) {
                run
            } else {
                0
            })
        });
        let named = [
            (&users, request.user),
            (&groups, request.au),
            (&names, request.name),
            (&queues, request.qos),
            (&partitions, request.partition),
        ];
        let own = [
            id, submit, wait, run, held, -1, -1, tokens, asked, -1, status,
        ];
        writer.row(
            own.into_iter()
                .chain(named.map(|(numbers, own)| numbers[own as usize]))
                .chain([-1, -1])
                .map(Into::into),
        )?;
    }
    writer.finish()
}

/// As `0-3 7`.
fn interval_set(tokens: &[Range<u64>]) -> String {
    let word = |run: &Range<u64>| match (run.start, run.end - 1) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    };
    Vec::from_iter(tokens.iter().map(word)).join(" ")
}

/// A job that was paused has a row for each stay. As in Batsim, the later ones are `ID#1` and so
/// on, and submitted anew.
fn batsim(
    destination: &Destination,
    setup: &Setup,
    policy: &str,
    schedule: &Schedule,
) -> Result<Staged> {
    use ColumnType::{Real, Text, Whole};
    let columns = [
        ("job_id", Text),
        ("workload_name", Text),
        ("submission_time", Real),
        ("requested_number_of_resources", Whole),
        ("requested_time", Real),
        ("success", Whole),
        ("starting_time", Real),
        ("execution_time", Real),
        ("finish_time", Real),
        ("waiting_time", Real),
        ("turnaround_time", Real),
        ("stretch", Real),
        ("consumed_energy", Real),
        ("allocated_resources", Text),
    ];
    let (workload, time) = (setup.workload(), |time: Millis| {
        Scalar::Seconds(time).into()
    });
    destination.write_table(columns, |writer| {
        Placement::of(&workload).walk(&workload, schedule, |stay, tokens| {
            if !workload.is_measured(stay.job) {
                return Ok(());
            }
            let (request, record) = (&workload.requests[stay.job], &schedule.jobs[stay.job]);
            let pause = stay
                .number
                .checked_sub(1)
                .and_then(|before| schedule.pauses_of(stay.job).get(before));
            let suffix = if stay.number == 0 {
                String::new()
            } else {
                format!("#{}", stay.number)
            };
            let [submit, start, end] = [
                pause.map_or(schedule.arrival(&workload, stay.job), |pause| pause.from),
                stay.from,
                stay.until,
            ]
            .map(|own| own - workload.origin());
            writer.row([
                format!("{}{suffix}", setup.trace.id(request))
                    .as_str()
                    .into(),
                policy.into(),
                time(submit),
                request.tokens.into(),
                time(requested_time(request).unwrap_or(-SECOND)),
                u32::from(stay.until == record.finish && record.fate == Fate::Completed).into(),
                time(start),
                time(end - start),
                time(end),
                time(start - submit),
                time(end - submit),
                ((end - submit) as f64 / (end - start).max(1) as f64).into(),
                (-1.0).into(),
                interval_set(tokens).as_str().into(),
            ])
        })
    })
}
