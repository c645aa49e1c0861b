//! Policies on sampled windows.

use super::words::Words;
use super::{replay, scorecard, verdict};
use crate::core::stats::percentile;
use crate::fronts::report::chart::{Axis, Chart, INK, Mark, Scale, Series, colour, tint};
use crate::fronts::report::numbers::count;
use crate::fronts::report::{Cell, Document, Table};
use crate::studies::replay::sampling::{SampledRun, Sampling};
use crate::studies::replay::{Setup, Vocabulary};
use crate::studies::verdict::metrics::{LONGEST_DELAY, MEAN_DELAY, METRICS, Role, SLOWDOWN};
use crate::studies::verdict::{Estimate, Judgement, Sample};

/// A policy's name, its sample of each window, and the judgement on it.
pub type Column<'r> = (&'r str, &'r [Sample], Option<&'r Judgement>);

pub fn words(vocabulary: Vocabulary, windows: &[Sample]) -> Words {
    let mean = |figure| Estimate::of_metric(windows, figure).map_or(0.0, |own| own.mean);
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
    let rank = |own: &Judgement| {
        (
            own.verdict,
            own.changes[MEAN_DELAY].map(|change| change.value),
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
        "Figures are means over {} windows of {} jobs, on {} {}s.",
        count(sampling.firsts.len()),
        count(sampling.jobs),
        count(setup.trace.catalog.capacity as usize),
        words.token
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
    for figure in [MEAN_DELAY, SLOWDOWN] {
        document.heading(format!("{} in each window", words.label(figure)));
        let row = |(window, first): (usize, &usize)| {
            let values = runs.iter().map(move |run| {
                words.value(
                    METRICS[figure].unit,
                    run.evidence.samples[window].value(figure),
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

/// The table of means and intervals, and the box plots, whose files begin with `id`.
pub fn add(document: &mut Document, id: &str, columns: &[Column], words: Words) {
    let is_shown = |&figure: &usize| {
        let decides = columns
            .iter()
            .filter_map(|column| column.2)
            .any(|judgement| judgement.is_decided_by(figure));
        (METRICS[figure].role == Role::Scorecard || figure == SLOWDOWN || decides)
            && columns
                .iter()
                .any(|(_, windows, _)| Estimate::of_metric(windows, figure).is_some())
    };
    let mut table = Table::new(["Figure", "Policy", "Mean", "95% interval"]);
    for figure in (0..METRICS.len()).filter(is_shown) {
        for (place, &(policy, windows, judgement)) in columns.iter().enumerate() {
            let (estimate, value) = (Estimate::of_metric(windows, figure), |own| {
                words.value(METRICS[figure].unit, own)
            });
            let interval = estimate.and_then(Estimate::interval);
            table.row::<Cell>([
                if place == 0 {
                    words.label(figure)
                } else {
                    String::new()
                }
                .into(),
                policy.into(),
                scorecard::cell(
                    value(estimate.map(|own| own.mean)),
                    judgement.and_then(|own| own.changes[figure]),
                ),
                interval
                    .map_or("-".into(), |[low, high]| {
                        format!(
                            "{} to {}",
                            value(Some(low.max(f64::from(figure == SLOWDOWN)))),
                            value(Some(high))
                        )
                    })
                    .into(),
            ]);
        }
    }
    document.table(table);
    [SLOWDOWN, MEAN_DELAY]
        .into_iter()
        .for_each(|figure| document.chart(|| box_plot(id, columns, figure, words)));
}

fn box_plot(id: &str, columns: &[Column], figure: usize, words: Words) -> Chart {
    let mut series = Vec::new();
    for (position, (_, windows, _)) in columns.iter().enumerate() {
        let values = windows.iter().filter_map(|window| window.value(figure));
        let mut values =
            Vec::from_iter(values.map(|value| words.scaled(METRICS[figure].unit, value)));
        let quartiles = [25, 50, 75].map(|percent| percentile(&mut values, percent));
        let ([Some(low), Some(median), Some(high)], Some((least, most))) = (
            quartiles,
            crate::core::stats::extent(values.iter().copied()),
        ) else {
            continue;
        };
        let (row, own) = (position as f64, colour(position));
        series.extend([
            Series::new("", own, Mark::Line(vec![(least, row), (most, row)])),
            Series::new(
                "",
                tint(own, 0.35),
                Mark::Boxes(vec![[(low, row - 0.3), (high, row + 0.3)]]),
            ),
            Series::new(
                "",
                INK,
                Mark::Line(vec![(median, row - 0.3), (median, row + 0.3)]),
            ),
            Series::new(
                "",
                own,
                Mark::Points(values.iter().map(|&value| (value, row)).collect()),
            ),
        ]);
    }
    let caption = "Each point is a window. A box holds the middle half of them, and the dark line \
                   is the median.";
    let (label, policies) = (
        words.label(figure),
        columns.iter().map(|column| column.0.to_owned()).collect(),
    );
    let x = Axis::linear(&label).including(&[0.0]);
    Chart::new(
        &format!("{id}-{}", METRICS[figure].key),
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
