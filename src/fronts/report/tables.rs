//! Writes the data tables that commands produce, such as predictions, labels and schedules. Each
//! function writes to a `Target`, which decides the format.

use super::job_columns::JobColumns;
use crate::core::error::Result;
use crate::core::model::Contributions;
use crate::core::workload::Workload;
use crate::core::workload::time::seconds;
use crate::edges::onnx::{OUTPUT, RawField};
use crate::edges::output::Target;
use crate::edges::table::Table;
use crate::edges::value::{ColumnType, Scalar};
use crate::studies::comparison::Comparison;
use crate::studies::forecast::Start;
use crate::studies::labels::labelling::{LabelledJobs, Labelling};
use crate::studies::prediction::Prediction;
use crate::studies::replay::{Run, Setup};
use crate::studies::sweep::findings::{Done, METRICS};
use crate::studies::tune::Labelled;
use crate::studies::vectors::Vectors;

fn reals<H: Into<String>>(headers: impl IntoIterator<Item = H>) -> Vec<(String, ColumnType)> {
    headers
        .into_iter()
        .map(|header| (header.into(), ColumnType::Real))
        .collect()
}

/// Returns `None` for a value that is not finite. Adding 0.0 turns a negative zero into zero.
fn finite(value: f64) -> Option<f64> {
    Some(value + 0.0).filter(|value| value.is_finite())
}

pub fn predictions<T: Target>(
    target: &T,
    table: &Table,
    prediction: &Prediction,
) -> Result<T::Written> {
    let Prediction {
        jobs,
        ratings,
        is_guarded,
        contributions,
    } = prediction;
    let mut added = reals([OUTPUT]);
    if *is_guarded {
        added.extend(reals(["unguarded_priority"]));
        added.push(("overdue".into(), ColumnType::Whole));
    }
    if let Some(Contributions { names, .. }) = contributions {
        added.extend(reals(["base_priority"]));
        added.extend(reals(
            names.iter().map(|name| format!("contribution_{name}")),
        ));
    }
    JobColumns::Copied(table, jobs).write(target, &added, |writer, job| {
        writer.cell(finite(ratings[job].priority))?;
        if *is_guarded {
            writer.cell(finite(ratings[job].score))?;
            writer.cell(u32::from(ratings[job].is_overdue))?;
        }
        let mut parts = contributions
            .iter()
            .flat_map(|all| [&all.start].into_iter().chain(&all.parts[job]));
        parts.try_for_each(|&value| writer.cell(finite(value)))
    })
}

pub fn rankings<T: Target>(
    target: &T,
    jobs: &JobColumns,
    comparison: &Comparison,
) -> Result<T::Written> {
    let added = reals([
        "scheduler_priority",
        OUTPUT,
        "scheduler_rank",
        "model_rank",
        "rank_difference",
    ]);
    jobs.write(target, &added, |writer, job| {
        let job = comparison.jobs[job];
        [
            job.scheduler_priority,
            job.predicted_priority,
            job.scheduler_rank,
            job.model_rank,
            job.rank_difference,
        ]
        .into_iter()
        .try_for_each(|value| writer.cell(value))
    })
}

pub fn labels<T: Target>(
    target: &T,
    setup: &Setup,
    Labelled { states, labels, .. }: &Labelled,
) -> Result<T::Written> {
    JobColumns::Sampled(&states.marked_ids(setup), &states.inputs).write(
        target,
        &reals(["Priority"]),
        |writer, row| writer.cell(labels[row]),
    )
}

pub fn rule_labels<T: Target>(
    target: &T,
    Labelling { jobs, labels, .. }: &Labelling,
) -> Result<T::Written> {
    let columns = match jobs {
        LabelledJobs::Table(table) => JobColumns::Copied(&table.0, &table.1),
        LabelledJobs::Sampled { ids, inputs, .. } => JobColumns::Sampled(ids, inputs),
    };
    let added = [
        ("PriorityGroup".into(), ColumnType::Whole),
        ("Priority".into(), ColumnType::Real),
    ];
    columns.write(target, &added, |writer, job| {
        let (group, priority) = labels[job];
        writer.cell(group as i64 + 1)?;
        writer.cell(priority)
    })
}

pub fn vectors<T: Target>(
    target: &T,
    inputs: &[RawField],
    Vectors { rows, scores }: &Vectors,
) -> Result<T::Written> {
    target.write_table(
        reals(
            inputs
                .iter()
                .map(|field| field.name.as_str())
                .chain([OUTPUT]),
        ),
        |writer| {
            rows.iter().zip(scores).try_for_each(|(row, &score)| {
                writer.row(
                    row.iter()
                        .map(|&value| value.into())
                        .chain([finite(score).into()]),
                )
            })
        },
    )
}

pub fn starts<T: Target>(target: &T, starts: &[Start]) -> Result<T::Written> {
    use ColumnType::{Text, Whole};
    let times = ["start_p10", "start_p50", "start_p90"].map(|header| (header, Whole));
    let texts = ["reason", "partition", "user"].map(|header| (header, Text));
    target.write_table(
        [("job_id", Text)].into_iter().chain(times).chain(texts),
        |writer| {
            starts.iter().try_for_each(
                |Start {
                     job_id,
                     start_p10,
                     start_p50,
                     start_p90,
                     reason,
                     partition,
                     user,
                 }| {
                    let (times, texts) =
                        ([start_p10, start_p50, start_p90], [reason, partition, user]);
                    writer.row(
                        [job_id.as_str().into()]
                            .into_iter()
                            .chain(times.map(|&time| time.into()))
                            .chain(texts.map(|text| text.as_str().into())),
                    )
                },
            )
        },
    )
}

/// Writes one row for each policy and measured job. The jobs keep the order of the input.
pub fn schedules<T: Target>(
    target: &T,
    setup: &Setup,
    workload: Workload,
    runs: &[Run],
) -> Result<T::Written> {
    use ColumnType::{Real, Text, Whole};
    let [id, au, user] = setup.name_types;
    let columns = [
        ("policy", Text),
        ("job_id", id),
        ("submit_s", Real),
        ("first_start_s", Real),
        ("finish_s", Real),
        ("yields", Whole),
        ("state", Text),
        ("delay_s", Real),
        ("run_s", Real),
        ("tokens", Whole),
        ("x", Whole),
        ("au", au),
        ("user", user),
    ];
    let catalog = &setup.trace.catalog;
    let of_site = catalog
        .site_of_nodes()
        .into_iter()
        .flat_map(|_| [("partition", Text), ("nodes", Text)]);
    let mut jobs: Vec<u32> = workload.measured().map(|job| job as u32).collect();
    jobs.sort_by_key(|&job| workload.requests[job as usize].row);
    target.write_table(columns.into_iter().chain(of_site), |writer| {
        for (run, &job) in runs
            .iter()
            .flat_map(|run| jobs.iter().map(move |job| (run, job)))
        {
            let (job, origin) = (job as usize, workload.origin());
            let (request, record) = (&workload.requests[job], &run.schedule.jobs[job]);
            let if_ran = |time| record.ran().then_some(Scalar::Seconds(time - origin));
            let nodes = catalog
                .site_of_nodes()
                .map(|site| site.config.names_of(run.schedule.nodes_of(&workload, job)));
            // For a job that named several partitions, show the partition in which it ran.
            let site = catalog
                .site
                .as_ref()
                .filter(|site| site.job(request).other_seats != 0);
            let ran_in = site
                .zip(run.schedule.stints_of(job).last())
                .map(|(site, stint)| {
                    site.config.partitions[site.of_seat(stint.seat).1.partition]
                        .name
                        .as_str()
                });
            let of_site = nodes.iter().flat_map(|nodes| {
                [
                    ran_in
                        .unwrap_or(catalog.partitions.get(request.partition))
                        .into(),
                    nodes.as_str().into(),
                ]
            });
            writer.row(
                [
                    run.policy.as_str().into(),
                    setup.trace.id(request).into(),
                    Scalar::Seconds(run.schedule.arrival(&workload, job) - origin).into(),
                    if_ran(record.first_start).into(),
                    if_ran(record.finish).into(),
                    record.yields.into(),
                    record.fate.name().into(),
                    run.schedule
                        .delay(&workload, job)
                        .map(Scalar::Seconds)
                        .into(),
                    Scalar::Seconds(run.schedule.run_time(&workload, job)).into(),
                    request.tokens.into(),
                    request.x.value().into(),
                    catalog.aus.name(request.au).into(),
                    catalog.users.get(request.user).into(),
                ]
                .into_iter()
                .chain(of_site),
            )?;
        }
        Ok(())
    })
}

/// Writes one row for each cell of a sweep.
pub fn sweep<T: Target>(target: &T, done: &[Done]) -> Result<T::Written> {
    use ColumnType::{Real, Text, Whole};
    let place = [
        ("trace", Text),
        ("window", Text),
        ("capacity", Whole),
        ("round_s", Real),
        ("policy", Text),
    ];
    let has_means = done.iter().any(|(cell, _)| cell.sample.is_some());
    let metrics = METRICS.map(|(name, _)| {
        (
            name,
            if matches!(name, "jobs" | "rejected" | "yields") && !has_means {
                Whole
            } else {
                Real
            },
        )
    });
    let columns = place.into_iter().chain(metrics).chain([("verdict", Text)]);
    target.write_table(columns, |writer| {
        for (cell, result) in done {
            let [trace, window, policy] =
                [&cell.trace, &cell.window, &cell.policy].map(|name| name.as_str().into());
            let place = [
                trace,
                window,
                result.capacity.into(),
                seconds(result.round.0).into(),
                policy,
            ];
            let verdict = result
                .judgement
                .as_ref()
                .map_or("", |judgement| judgement.verdict.word());
            writer.row(
                place
                    .into_iter()
                    .chain(result.values.map(Into::into))
                    .chain([verdict.into()]),
            )?;
        }
        Ok(())
    })
}
