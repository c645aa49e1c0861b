//! Writes the schedule of a replay for `--jobs-out`: as a table, in the Standard Workload Format
//! (SWF), or in the format of Batsim.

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

/// Writes the schedules. A table holds all of the `runs`, and the other formats hold only the
/// first.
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
        .or(request.stated_estimate())
}

/// Assigns a number to each name, because SWF has only numbers. If all names are numbers, they keep
/// their values. Otherwise they are numbered from 1. The first name stands for "none" and becomes
/// -1.
fn numbers<'n>(names: impl Iterator<Item = &'n str>) -> Vec<i64> {
    let parsed = Vec::from_iter(
        names
            .skip(1)
            .map(|name| name.parse::<u32>().ok().map(i64::from)),
    );
    let all: Option<Vec<i64>> = parsed.iter().copied().collect();
    [-1].into_iter()
        .chain(all.unwrap_or_else(|| (1..=parsed.len() as i64).collect()))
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
            "Note: The waits come from a replay by Ares, under {}.",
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
        // Points in time are rounded instead of durations, so that rounding cannot make two jobs
        // overlap.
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
        let fields = [
            id, submit, wait, run, held, -1, -1, tokens, asked, -1, status,
        ];
        writer.row(
            fields
                .into_iter()
                .chain(named.map(|(numbers, index)| numbers[index as usize]))
                .chain([-1, -1])
                .map(Into::into),
        )?;
    }
    writer.finish()
}

/// Formats ranges of tokens as a Batsim interval set, such as `0-3 7`.
fn interval_set(tokens: &[Range<u64>]) -> String {
    let word = |run: &Range<u64>| match (run.start, run.end - 1) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    };
    Vec::from_iter(tokens.iter().map(word)).join(" ")
}

/// Writes Batsim's table of jobs. A job that was paused has one row for each period in which it
/// ran. As in Batsim, the later rows have the ids `ID#1`, `ID#2` and so on, and count as new
/// submissions.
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
            .map(|moment| moment - workload.origin());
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
