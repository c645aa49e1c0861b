//! Builds the scorecard, which shows the main metrics of several policies side by side, together
//! with its legend, its chart and the longer table of all metrics.

use super::verdict::{baseline, basis, best, candidates};
use super::words::{Words, named};
use crate::core::replay::breakdown::Kind;
use crate::core::replay::metrics::Metrics;
use crate::core::workload::time::spoken;
use crate::fronts::report::chart::{Axis, Chart, GREY, Mark, Scale, Series, colour, tint};
use crate::fronts::report::numbers::{compared, count, percent, signed};
use crate::fronts::report::{Cell, Table, Tone};
use crate::studies::replay::{Run, Setup, Vocabulary};
use crate::studies::verdict::metrics::{METRICS, Role, SLOWDOWN, Unit};
use crate::studies::verdict::{Basis, Change, Direction, winners};

fn change(run: &Run, metric: usize) -> Option<Change> {
    run.judgement.as_ref()?.changes[metric]
}

/// Makes a cell for a value and its change. A change that could be chance gets no colour and is not
/// called better or worse.
pub fn cell(text: String, change: Option<Change>) -> Cell {
    compared(
        text,
        change.map(|change| change.share()),
        change
            .and_then(|change| change.direction)
            .map(|way| way == Direction::Better),
    )
}

fn cells<'r>(runs: &'r [Run], metric: usize, words: Words) -> impl Iterator<Item = Cell> + 'r {
    runs.iter().map(move |run| {
        cell(
            words.value(METRICS[metric].unit, (METRICS[metric].of)(&run.metrics)),
            change(run, metric),
        )
    })
}

pub fn headers(first: &[&str], runs: &[Run]) -> Vec<String> {
    first
        .iter()
        .map(|header| header.to_string())
        .chain(runs.iter().map(|run| run.policy.clone()))
        .collect()
}

/// Returns the indices of the metrics that have a value in at least one of these runs.
fn available_metrics(runs: &[Run]) -> impl Iterator<Item = usize> {
    (0..METRICS.len()).filter(|&metric| {
        runs.iter()
            .any(|run| (METRICS[metric].of)(&run.metrics).is_some())
    })
}

/// Returns the scorecard's rows: the standard metrics, and any other metric that decides a verdict.
fn main_metrics(runs: &[Run]) -> impl Iterator<Item = usize> {
    let decides = |metric| candidates(runs).any(|(_, judgement)| judgement.is_decided_by(metric));
    let (mut rows, others): (Vec<_>, Vec<_>) =
        available_metrics(runs).partition(|&metric| METRICS[metric].role == Role::Scorecard);
    // The extra metrics go before the idle capacity, because the rows that break it down follow it.

    let at = rows.len().saturating_sub(1);
    rows.splice(at..at, others.into_iter().filter(|&metric| decides(metric)));
    rows.into_iter()
}

pub fn interval(change: Option<Change>) -> String {
    change.map_or(
        String::new(),
        |Change {
             interval: [low, high],
             ..
         }| match (low.is_finite(), high.is_finite()) {
            (true, true) => format!("{} to {}", signed(low), signed(high)),
            (true, false) => format!("{} or more", signed(low)),
            (false, _) => signed(low),
        },
    )
}

/// Returns the candidate whose intervals get a column. There is such a column only if exactly one
/// policy is judged, on more than one replay.
fn only_candidate(runs: &[Run]) -> Option<&Run> {
    candidates(runs)
        .next()
        .filter(|(_, judgement)| {
            candidates(runs).count() == 1 && judgement.basis != Basis::Repeats { pairs: 1 }
        })
        .map(|(run, _)| run)
}

pub fn shows_intervals(runs: &[Run]) -> bool {
    only_candidate(runs).is_some()
}

/// Explains how the intervals were computed, if there are any.
pub fn interval_note(runs: &[Run]) -> Option<String> {
    let (_, judgement) = candidates(runs).next()?;
    (judgement.basis != Basis::Repeats { pairs: 1 }).then(|| basis(judgement.basis))
}

fn has_filling(runs: &[Run]) -> bool {
    runs.iter().any(|run| run.filling.is_some())
}

pub fn scorecard(runs: &[Run], words: Words) -> Table {
    let (only, is_contest) = (only_candidate(runs), candidates(runs).next().is_some());
    let evidence = Vec::from_iter(runs.iter().map(|run| &run.evidence));
    let judgements = Vec::from_iter(runs.iter().map(|run| run.judgement.as_ref()));
    let mut table = Table::new(
        headers(&["Scorecard"], runs)
            .into_iter()
            .chain(only.map(|_| "Interval".into()))
            .chain(is_contest.then(|| "Winner".into())),
    );
    for metric in main_metrics(runs) {
        let winners: Vec<&str> = winners(&evidence, &judgements, metric)
            .into_iter()
            .map(|at| runs[at].policy.as_str())
            .collect();
        let is_too_small = only
            .and_then(|run| change(run, metric))
            .is_some_and(|change| !change.could_be_chance() && !change.is_sizeable);
        let nobody = if is_too_small {
            "none: too small"
        } else {
            "none"
        };
        let winner = is_contest.then(|| {
            if winners.is_empty() {
                nobody.into()
            } else {
                winners.join(", ")
            }
        });
        let last = only
            .map(|run| interval(change(run, metric)))
            .into_iter()
            .chain(winner)
            .map(Cell::from);
        table.row(
            [words.label(metric).into()]
                .into_iter()
                .chain(cells(runs, metric, words))
                .chain(last),
        );
    }
    // If a policy fills between rounds, a separate table shows what the rounds cost.
    if runs.iter().any(|run| run.idle_split.is_some()) && !has_filling(runs) {
        let width = table.headers.len();
        let row = |name: String, is_of_round: bool| {
            let parts = runs.iter().map(move |run| {
                run.idle_split.map(|split| {
                    if is_of_round {
                        split.idle_token_min_from_round
                    } else {
                        split.idle_token_min_from_order
                    }
                })
            });
            let cells = parts.map(|part| words.value(Unit::TokenMinutes, part));
            [name]
                .into_iter()
                .chain(cells)
                .chain(std::iter::repeat(String::new()))
                .take(width)
        };
        table.row(row("- from waiting for a round".into(), true));
        table.row(row("- from the order of the queue".into(), false));
    }
    if candidates(runs).any(|(_, judgement)| judgement.more_rejected > 0) {
        let cell = |run: &Run| {
            let more = run
                .judgement
                .as_ref()
                .map_or(0, |judgement| judgement.more_rejected);
            let of_baseline = baseline(runs).map_or(0, |baseline| baseline.metrics.rejected);
            let mut cell = Cell::from(count(if more > 0 {
                of_baseline + more
            } else {
                run.metrics.rejected
            }));
            if more > 0 {
                (cell.remark, cell.tone) = ("worse".into(), Tone::Worse);
            }
            cell
        };
        let cells = ["Jobs that never start".into()]
            .into_iter()
            .chain(runs.iter().map(cell));
        let width = table.headers.len();
        table.row(
            cells
                .chain(std::iter::repeat_with(|| "".into()))
                .take(width),
        );
    }
    table
}

/// Returns the scorecard's legend, which explains only the terms that this comparison shows. It
/// also says how much idle time the rounds cause, if that is most of it.
pub fn notes(setup: &Setup, runs: &[Run], words: Words) -> String {
    let first = baseline(runs).unwrap_or(&runs[0]);
    let Metrics {
        idle_token_min_while_queued: idle,
        idle_token_min_while_passed_over: seen,
        important_delay_min,
        ..
    } = first.metrics;
    // Without a second replay, only the idle time before a job's first round is known to be caused
    // by the rounds, so the share is a lower bound.
    let (at_least, of_round) = first
        .idle_split
        .map_or(("at least ", idle - seen), |split| {
            ("", split.idle_token_min_from_round)
        });
    let has_rounds = first.schedule.round > 0 && !has_filling(runs);
    let rows: Vec<usize> = main_metrics(runs).collect();
    let sla_group_pays = best(runs).is_some_and(|(_, judgement)| {
        let payer = judgement.who_pays.as_ref();
        payer.is_some_and(|group| matches!(group.kind, Kind::Sla))
    });
    let mentions_sla = sla_group_pays || rows.iter().any(|&row| METRICS[row].key == "sla_delay");

    let mut notes = vec!["Delay is time spent waiting.".to_owned()];
    if words.token == Vocabulary::TOKEN {
        notes.push("A token is one unit of capacity, such as a CPU.".into());
    }
    if important_delay_min.is_some() {
        notes.push("Important jobs declare importance 0 or 1, the two highest levels.".into());
    }
    if mentions_sla {
        notes.push("An SLA is a promise that a job finishes by a set time.".into());
    }
    if rows.contains(&SLOWDOWN) {
        notes.push("Slowdown is delay plus run time, divided by run time.".into());
    }
    if has_filling(runs) {
        notes.push("Jobs start in periodic rounds; filling also starts them in between.".into());
    }
    if has_rounds {
        let period = spoken(setup.rules.round).replace(".0 ", " ");
        notes.push(format!(
            "Jobs start only in scheduling rounds, one every {period}."
        ));
    }
    if has_rounds && of_round > idle / 2.0 {
        notes.push(format!(
            "That causes {at_least}{} of the idle capacity, which fill=yes avoids by also starting \
             jobs between rounds.",
            percent(of_round / idle)
        ));
    }
    if shows_intervals(runs) {
        notes.extend(interval_note(runs));
    }
    if candidates(runs).next().is_some() {
        notes.push(
            "A change that could be chance, or is too small to notice, has no winner.".into(),
        );
    }
    notes.join(" ")
}

pub fn all_metrics(runs: &[Run], words: Words) -> Table {
    type Count = (&'static str, fn(&Metrics) -> usize);
    const COUNTS: [Count; 4] = [
        ("Jobs", |metrics| {
            metrics.delay_min.map_or(0, |delay| delay.jobs)
        }),
        ("Yields (a job paused for another)", |metrics| {
            metrics.yields as usize
        }),
        ("Jobs killed at their limit", |metrics| metrics.timed_out),
        ("Jobs rejected", |metrics| metrics.rejected),
    ];
    let only = only_candidate(runs);
    let interval_header = only.map(|run| {
        if runs.len() > 2 {
            format!("Interval of {}", run.policy)
        } else {
            "Interval".into()
        }
    });
    let mut table = Table::new(headers(&[""], runs).into_iter().chain(interval_header));
    for metric in available_metrics(runs) {
        let last = only.map(|run| interval(change(run, metric)).into());
        table.row(
            [words.label(metric).into()]
                .into_iter()
                .chain(cells(runs, metric, words))
                .chain(last),
        );
    }
    for (name, of) in COUNTS
        .into_iter()
        .filter(|(_, of)| runs.iter().any(|run| of(&run.metrics) > 0))
    {
        table.row(
            [name.into()]
                .into_iter()
                .chain(runs.iter().map(|run| count(of(&run.metrics))))
                .chain(only.map(|_| String::new())),
        );
    }
    table
}

pub fn chart(runs: &[Run]) -> Chart {
    /// The largest rise that is drawn to scale. A rise from almost zero would otherwise squeeze all
    /// other changes into a point.
    const MOST_SHOWN: f64 = 3.0;
    let rows: Vec<usize> = main_metrics(runs).collect();
    let name = |&metric: &usize| match METRICS[metric].key {
        "idle_while_queued" => "Idle capacity",
        "important_delay" => "Important jobs",
        "important_held" => "Important, busy",
        "mean_delay" => "Mean delay",
        "longest_delay" => "Longest delay",
        "sla_delay" => "SLA jobs",
        "median_delay" => "Median",
        "p95_delay" => "95th percentile",
        "p99_delay" => "99th percentile",
        "important_longest_delay" => "Important, longest",
        "slowdown" => "Slowdown",
        _ => "Preempted",
    };
    let judged: Vec<(usize, &Run)> = runs
        .iter()
        .enumerate()
        .filter(|(_, run)| candidates(runs).any(|(candidate, _)| std::ptr::eq(candidate, *run)))
        .collect();
    let (step, shown) = (0.6 / judged.len().max(1) as f64, |share: f64| {
        100.0 * share.min(MOST_SHOWN)
    });
    let mut series = Vec::new();
    for (place, &(position, run)) in judged.iter().enumerate() {
        let changes = || {
            rows.iter().zip(0..).filter_map(|(&metric, row)| {
                Some((
                    change(run, metric)?,
                    f64::from(row) - 0.3 + step * (place as f64 + 0.5),
                ))
            })
        };
        let bars = changes().map(
            |(
                Change {
                    interval: [low, high],
                    ..
                },
                y,
            )| {
                [
                    (shown(low), y - step * 0.35),
                    (shown(high), y + step * 0.35),
                ]
            },
        );
        series.push(Series::new(
            "",
            tint(colour(position), 0.35),
            Mark::Boxes(bars.collect()),
        ));
        let points = changes().map(|(change, y)| (shown(change.share()), y));
        series.push(Series::new(
            if judged.len() > 1 { &run.policy } else { "" },
            colour(position),
            Mark::Points(points.collect()),
        ));
    }
    series.extend((!series.is_empty()).then(|| {
        Series::new(
            "",
            GREY,
            Mark::Dashed(vec![(0.0, -0.5), (0.0, rows.len() as f64 - 0.5)]),
        )
    }));
    let title = format!(
        "The change from {}",
        named(baseline(runs).map_or("", |run| &run.policy))
    );
    let height = rows.len() as u32 * (20 + 10 * judged.len() as u32).max(36);
    Chart::new(
        "changes",
        title,
        "Left is better. Each bar is the interval of a change, and a change whose bar touches 0 \
         could be chance.",
        Axis::linear("Change (%)").including(&[-10.0, 10.0]),
    )
    .panel(
        "",
        Axis::new(
            "",
            Scale::Categories(rows.iter().map(name).map(String::from).collect()),
        ),
        height,
        series,
    )
}
