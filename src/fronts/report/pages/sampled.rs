//! Builds the report of a replay on sampled windows of a trace. It shows each metric's mean over
//! the windows, with its interval. `sweep` reuses the table and the charts.

use super::words::Words;
use super::{replay, scorecard, verdict};
use crate::core::stats::percentile;
use crate::fronts::report::chart::{Axis, Chart, INK, Mark, Scale, Series, colour, tint};
use crate::fronts::report::numbers::counted;
use crate::fronts::report::{Cell, Document, Table};
use crate::studies::replay::sampling::{SampledRun, Sampling};
use crate::studies::replay::{Setup, Vocabulary};
use crate::studies::verdict::metrics::{LONGEST_DELAY, MEAN_DELAY, METRICS, Role, SLOWDOWN};
use crate::studies::verdict::{Estimate, Judgement, Sample};

/// A policy's name, its results in each window, and its judgement.
pub type Column<'r> = (&'r str, &'r [Sample], Option<&'r Judgement>);

pub fn words(vocabulary: Vocabulary, windows: &[Sample]) -> Words {
    let mean = |metric| Estimate::of_metric(windows, metric).map_or(0.0, |estimate| estimate.mean);
    Words::for_delays(vocabulary, [MEAN_DELAY, LONGEST_DELAY].map(mean))
}

pub fn reason(run: &SampledRun, judgement: &Judgement, words: Words) -> String {
    let policy = format!("The policy {}", super::words::named(&run.policy));
    verdict::reason_for(&policy, judgement, false, words)
}

pub fn document(
    setup: &Setup,
    sampling: &Sampling,
    runs: &[SampledRun],
    has_page: bool,
) -> Document {
    let mut document = Document::new(
        format!("Sampled windows of {}", replay::name(setup)),
        has_page,
    );
    let (words, baseline) = (
        words(setup.words, &runs[0].evidence.samples),
        runs.iter().find(|run| !run.json["admission"].is_null()),
    );
    let judged = runs
        .iter()
        .filter_map(|run| Some((run, run.judgement.as_ref()?)));
    let rank = |judgement: &Judgement| {
        (
            judgement.verdict,
            judgement.changes[MEAN_DELAY].map(|change| change.value),
        )
    };
    let best = judged.reduce(|best, next| {
        if rank(next.1) < rank(best.1) {
            next
        } else {
            best
        }
    });
    if let Some(((run, judgement), baseline)) = best.zip(baseline) {
        document.verdict.push(verdict::headline(
            judgement.verdict,
            judgement.advice,
            &run.policy,
            &baseline.policy,
        ));
        document.verdict.push(reason(run, judgement, words));
        document.verdict.extend(verdict::withheld(judgement));
    }
    document.verdict.push(format!(
        "The values are means over {} of {}, on {}. Delay is time spent waiting, and slowdown is \
         delay plus run time, divided by run time.",
        counted(sampling.firsts.len(), "window"),
        counted(sampling.jobs, "job"),
        counted(setup.trace.catalog.capacity as usize, words.token)
    ));
    document.is_synthetic = setup.is_synthetic;
    let columns = Vec::from_iter(runs.iter().map(|run| {
        (
            run.policy.as_str(),
            &run.evidence.samples[..],
            run.judgement.as_ref(),
        )
    }));
    add(&mut document, "windows", &columns, words);
    document.fold();
    for metric in [MEAN_DELAY, SLOWDOWN] {
        document.heading(format!("{} in each window", words.label(metric)));
        let row = |(window, first): (usize, &usize)| {
            let values = runs.iter().map(move |run| {
                words.value(
                    METRICS[metric].unit,
                    run.evidence.samples[window].value(metric),
                )
            });
            [first.to_string()].into_iter().chain(values)
        };
        let headers = ["First job"]
            .into_iter()
            .chain(columns.iter().map(|column| column.0));
        document.table(Table::new(headers).with_rows(sampling.firsts.iter().enumerate().map(row)));
    }
    document
}

/// Adds the table of means and intervals, and the box plots. The ids of the plots begin with `id`.
pub fn add(document: &mut Document, id: &str, columns: &[Column], words: Words) {
    let is_shown = |&metric: &usize| {
        let decides = columns
            .iter()
            .filter_map(|column| column.2)
            .any(|judgement| judgement.is_decided_by(metric));
        (METRICS[metric].role == Role::Scorecard || metric == SLOWDOWN || decides)
            && columns
                .iter()
                .any(|(_, windows, _)| Estimate::of_metric(windows, metric).is_some())
    };
    let mut table = Table::new(["Metric", "Policy", "Mean", "95% interval"]);
    for metric in (0..METRICS.len()).filter(is_shown) {
        for (place, &(policy, windows, judgement)) in columns.iter().enumerate() {
            let estimate = Estimate::of_metric(windows, metric);
            let value = |value: Option<f64>| words.value(METRICS[metric].unit, value);
            let label = if place == 0 {
                words.label(metric)
            } else {
                String::new()
            };
            let mean = scorecard::cell(
                value(estimate.map(|estimate| estimate.mean)),
                judgement.and_then(|judgement| judgement.changes[metric]),
            );
            // A slowdown cannot be below 1, and no other metric can be below 0.
            let lowest_possible = f64::from(metric == SLOWDOWN);
            let interval = match estimate.and_then(Estimate::interval) {
                Some([low, high]) => format!(
                    "{} to {}",
                    value(Some(low.max(lowest_possible))),
                    value(Some(high))
                ),
                None => "-".to_owned(),
            };
            table.row::<Cell>([label.into(), policy.into(), mean, interval.into()]);
        }
    }
    document.table(table);
    [SLOWDOWN, MEAN_DELAY]
        .into_iter()
        .for_each(|metric| document.chart(|| box_plot(id, columns, metric, words)));
}

fn box_plot(id: &str, columns: &[Column], metric: usize, words: Words) -> Chart {
    let mut series = Vec::new();
    for (position, (_, windows, _)) in columns.iter().enumerate() {
        let values = windows.iter().filter_map(|window| window.value(metric));
        let mut values =
            Vec::from_iter(values.map(|value| words.scaled(METRICS[metric].unit, value)));
        let quartiles = [25, 50, 75].map(|percent| percentile(&mut values, percent));
        let ([Some(low), Some(median), Some(high)], Some((least, most))) = (
            quartiles,
            crate::core::stats::extent(values.iter().copied()),
        ) else {
            continue;
        };
        let (row, policy_colour) = (position as f64, colour(position));
        series.extend([
            Series::new(
                "",
                policy_colour,
                Mark::Line(vec![(least, row), (most, row)]),
            ),
            Series::new(
                "",
                tint(policy_colour, 0.35),
                Mark::Boxes(vec![[(low, row - 0.3), (high, row + 0.3)]]),
            ),
            Series::new(
                "",
                INK,
                Mark::Line(vec![(median, row - 0.3), (median, row + 0.3)]),
            ),
            Series::new(
                "",
                policy_colour,
                Mark::Points(values.iter().map(|&value| (value, row)).collect()),
            ),
        ]);
    }
    let caption = "Each point is a window. A box holds the middle half of them, and the dark line \
                   is the median.";
    let (label, policies) = (
        words.label(metric),
        columns.iter().map(|column| column.0.to_owned()).collect(),
    );
    let x = Axis::linear(&label).including(&[0.0]);
    Chart::new(
        &format!("{id}-{}", METRICS[metric].key),
        format!("{label} over the windows"),
        caption,
        x,
    )
    .panel(
        "",
        Axis::new("", Scale::Categories(policies)),
        40 * columns.len() as u32,
        series,
    )
}
