//! Builds the sheets of a workbook from a comparison of replays or of two rankings. The headers are
//! meant to be understood without any knowledge of Ares.

use super::Document;
use super::job_columns::JobColumns;
use super::pages::words::{Words, capitalised};
use super::pages::{compare, explain};
use super::tables;
use crate::core::error::Result;
use crate::core::replay::breakdown::{Group, Kind};
use crate::core::workload::time::{Millis, minutes};
use crate::edges::output::{NewSheet, Sheet, Target};
use crate::edges::value::ColumnType::{self, Real, Text, Whole};
use crate::edges::value::Value;
use crate::studies::comparison::Comparison;
use crate::studies::replay::{Replays, Run, Setup};
use crate::studies::verdict::Direction;
use crate::studies::verdict::metrics::METRICS;

const SUMMARY: &str = "Summary";

/// Rounds to two decimals, because more digits would only clutter a sheet.
fn rounded(value: impl Into<Option<f64>>) -> Value<'static> {
    value
        .into()
        .filter(|value| value.is_finite())
        .map(|value| (value * 100.0).round() / 100.0)
        .into()
}

fn columns<const N: usize>(named: [(&str, ColumnType); N]) -> Vec<(String, ColumnType)> {
    named.map(|(header, kind)| (header.into(), kind)).into()
}

/// Returns one column for each run, with a header such as "Delay under fcfs (min)".
fn under(runs: &[Run], metric: &str, unit: &str) -> Vec<(String, ColumnType)> {
    runs.iter()
        .map(|run| (format!("{metric} under {}{unit}", run.policy), Real))
        .collect()
}

fn summary_sheet(runs: &[Run], words: Words) -> Result<Sheet> {
    let mut headers = [columns([("Metric", Text)]), under(runs, "Value", "")].concat();
    for run in &runs[1..] {
        headers.push((format!("Change under {} (%)", run.policy), Real));
        headers.push((format!("Is {} clearly better or worse?", run.policy), Text));
    }
    NewSheet(SUMMARY).write_table(headers, |writer| {
        for (at, metric) in METRICS.iter().enumerate() {
            let values = Vec::from_iter(runs.iter().map(|run| (metric.of)(&run.metrics)));
            if values.iter().all(Option::is_none) {
                continue;
            }
            writer.cell(words.label(at).as_str())?;
            for value in &values {
                writer.put(rounded(value.map(|value| words.scaled(metric.unit, value))))?;
            }
            for (run, value) in runs.iter().zip(&values).skip(1) {
                writer.put(rounded(
                    value
                        .zip(values[0])
                        .map(|(value, baseline)| 100.0 * (value / baseline - 1.0)),
                ))?;
                let change = run
                    .judgement
                    .as_ref()
                    .and_then(|judgement| judgement.changes[at]);
                writer.cell(change.map(|change| match change.direction {
                    Some(Direction::Better) => "better",
                    Some(Direction::Worse) => "worse",
                    None => "no clear change",
                }))?;
            }
            writer.end_row()?;
        }
        Ok(())
    })
}

fn job_headers(setup: &Setup) -> Vec<(String, ColumnType)> {
    let [id, au, user] = setup.name_types;
    columns([
        ("Job", id),
        ("Submitted (min after the first job)", Real),
        (&format!("Size ({}s)", setup.words.token), Whole),
        ("Importance (0 is the highest)", Whole),
        ("Has an SLA", Text),
        (&capitalised(setup.words.au), au),
        ("User", user),
        ("Run time (min)", Real),
    ])
}

fn job_cells(setup: &Setup, job: usize) -> [Value<'_>; 8] {
    let (workload, catalog) = (setup.workload(), &setup.trace.catalog);
    let request = &workload.requests[job];
    [
        setup.trace.id(request).into(),
        rounded(minutes(request.submit - workload.origin())),
        request.tokens.into(),
        request.x.value().into(),
        if request.sla { "yes" } else { "no" }.into(),
        catalog.aus.name(request.au).into(),
        catalog.users.get(request.user).into(),
        rounded(minutes(workload.run_time(job))),
    ]
}

fn in_minutes(time: Option<Millis>) -> Value<'static> {
    rounded(time.map(minutes))
}

fn jobs(setup: &Setup, runs: &[Run]) -> Result<Sheet> {
    let workload = setup.workload();
    NewSheet("Jobs").write_table(
        [job_headers(setup), under(runs, "Delay", " (min)")].concat(),
        |writer| {
            workload.measured().try_for_each(|job| {
                let delays = runs
                    .iter()
                    .map(|run| in_minutes(run.schedule.delay(&workload, job)));
                writer.row(job_cells(setup, job).into_iter().chain(delays))
            })
        },
    )
}

fn groups(runs: &[Run], words: Words) -> Result<Sheet> {
    let headers = [
        columns([("Grouped by", Text), ("Group", Text), ("Jobs", Whole)]),
        under(runs, "Mean delay", " (min)"),
        under(runs, "Longest delay", " (min)"),
    ];
    NewSheet("Groups").write_table(headers.concat(), |writer| {
        for kind in Kind::ALL {
            let by_name = Vec::from_iter(runs.iter().map(|run| {
                let groups = kind.of(&run.metrics.breakdown).iter();
                rustc_hash::FxHashMap::from_iter(groups.map(|group| (group.group.as_str(), group)))
            }));
            for group in kind.of(&runs[0].metrics.breakdown) {
                let each = |metric: fn(&Group) -> f64| {
                    by_name.iter().map(move |groups| {
                        rounded(groups.get(group.group.as_str()).map(|&found| metric(found)))
                    })
                };
                writer.cell(words.kind(kind))?;
                writer.cell(words.group(kind, &group.group).as_str())?;
                writer.cell(group.jobs as i64)?;
                writer.row(
                    each(|group| group.mean_delay_min).chain(each(|group| group.max_delay_min)),
                )?;
            }
        }
        Ok(())
    })
}

fn differences(replays: &Replays, runs: &[Run]) -> Result<Sheet> {
    let (setup, differences) = (&replays.setup, replays.largest_differences(runs)?);
    let headers = [
        columns([("Policy", Text)]),
        job_headers(setup),
        under(&runs[..1], "Delay", " (min)"),
        columns([
            ("Delay under this policy (min)", Real),
            ("Difference (min)", Real),
            ("Policy under which it waits longer", Text),
            ("Why it waits under that policy", Text),
        ]),
    ];
    NewSheet("Disagreements").write_table(headers.concat(), |writer| {
        differences.iter().try_for_each(|difference| {
            let ([baseline, changed], policy) =
                (difference.delays, runs[difference.run].policy.as_str());
            let slower = if changed > baseline {
                policy
            } else {
                &runs[0].policy
            };
            let reason = explain::main_reason(setup, &difference.waits);
            let delays = [baseline, changed, changed - baseline].map(|time| in_minutes(Some(time)));
            writer.cell(policy)?;
            let cells = job_cells(setup, difference.job).into_iter().chain(delays);
            writer.row(cells.chain([slower.into(), reason.as_str().into()]))
        })
    })
}

pub fn of_replays(replays: &Replays, runs: &[Run]) -> Result<Vec<Sheet>> {
    let words = Words::new(replays.setup.words, runs);
    let mut summary = summary_sheet(runs, words)?;
    summary.preamble.push(
        "A job's delay is all the time that it spends waiting between its submission and its end."
            .into(),
    );
    let mut sheets = vec![summary, jobs(&replays.setup, runs)?, groups(runs, words)?];
    if runs.len() > 1 {
        sheets.push(differences(replays, runs)?);
    }
    Ok(sheets)
}

pub fn of_comparison(comparison: &Comparison, jobs: &JobColumns) -> Result<Vec<Sheet>> {
    let [model, other] = &comparison.names;
    let mut summary =
        NewSheet(SUMMARY).write_table([("Metric", Text), ("Value", Real)], |writer| {
            let inversions =
                |name| format!("Pairs in which {name} puts the less important job first");
            let rows = [
                ("Jobs in the queue".into(), Some(comparison.rows as f64)),
                (
                    "Spearman's rank correlation (1 is the same order)".into(),
                    comparison.spearman,
                ),
                (
                    "Kendall's rank correlation (1 is the same order)".into(),
                    comparison.kendall,
                ),
                (
                    inversions(model),
                    Some(comparison.model_inversions.count as f64),
                ),
                (
                    inversions(other),
                    Some(comparison.scheduler_inversions.count as f64),
                ),
            ];
            rows.iter()
                .try_for_each(|(name, value)| writer.row([name.as_str().into(), rounded(*value)]))
        })?;
    summary.preamble.push(format!(
        "Rank 1 goes first, and a lower priority number is more urgent. In the table of jobs, \
         scheduler_priority and scheduler_rank come from {other}, and predicted_priority and \
         model_rank come from {model}."
    ));
    let ranks = |metric: &str| {
        [other, model]
            .map(|name| (format!("{metric} under {name} (1 is first)"), Real))
            .to_vec()
    };

    let headers = [
        columns([("Grouped by", Text), ("Group", Text), ("Jobs", Whole)]),
        ranks("Mean rank"),
    ];
    let groups = NewSheet("Groups").write_table(headers.concat(), |writer| {
        comparison.groups.iter().try_for_each(|group| {
            let ranks = [group.scheduler_rank, group.model_rank].map(rounded);
            writer.row(
                [
                    group.kind.into(),
                    group.group.as_str().into(),
                    (group.jobs as i64).into(),
                ]
                .into_iter()
                .chain(ranks),
            )
        })
    })?;

    let causes = [other, model].map(|name| {
        (
            format!("Why, under {name} (priority points compared with the mean job)"),
            Text,
        )
    });
    let headers = [
        columns([("Job (its id, or else its position in the table)", Text)]),
        ranks("Rank"),
        columns([("Difference (places)", Real)]),
        causes.into(),
    ];
    let disagreements = NewSheet("Disagreements").write_table(headers.concat(), |writer| {
        comparison.disagreements.iter().try_for_each(|found| {
            let ranks = [
                found.ranked.scheduler_rank,
                found.ranked.model_rank,
                found.ranked.rank_difference,
            ];
            let causes =
                [&found.scheduler_reasons, &found.reasons].map(|reasons| compare::causes(reasons));
            writer.cell(found.job.as_str())?;
            writer.row(
                ranks
                    .map(rounded)
                    .into_iter()
                    .chain(causes.iter().map(|text| text.as_str().into())),
            )
        })
    })?;
    Ok(vec![
        summary,
        tables::rankings(&NewSheet("Jobs"), jobs, comparison)?,
        groups,
        disagreements,
    ])
}

/// Joins the sheets of a command's steps into one workbook, and puts the document's title and
/// verdict at the top of the first sheet.
pub fn assemble(document: &Document, steps: Vec<Vec<Sheet>>) -> Result<Vec<Sheet>> {
    let mut sheets: Vec<Sheet> = Vec::new();
    for mut step in steps {
        // Only a scenario has two steps. Its second step compares two rankings of a queue, and
        // those sheets get a prefix to keep the names distinct.
        for sheet in step.iter_mut().filter(|_| !sheets.is_empty()) {
            sheet.name = format!("Queue {}", sheet.name.to_lowercase());
        }
        sheets.append(&mut step);
    }
    if sheets.is_empty() {
        sheets.push(NewSheet(SUMMARY).write_table(columns([]), |_| Ok(()))?);
    }
    let synthetic = document
        .is_synthetic
        .then(|| "The jobs are synthetic.".to_owned());
    let opening = [document.title.clone()]
        .into_iter()
        .chain(document.verdict.iter().cloned());
    sheets[0].preamble.splice(..0, opening.chain(synthetic));
    Ok(sheets)
}
