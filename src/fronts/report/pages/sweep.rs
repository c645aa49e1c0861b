//! A sweep's table, and what it says of capacity and rounds.

use super::validate;
use crate::core::workload::time::spoken_minutes;
use crate::fronts::report::chart::{Axis, Chart, Mark, Series, colour};
use crate::fronts::report::numbers::{count, figure, percent};
use crate::fronts::report::{Document, Table};
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::sweep::{Cell, CellFigures};

pub type Done<'s> = (&'s Cell, CellFigures);

fn metric((_, result): &Done, name: &str) -> Option<f64> {
    result.get(name)
}

fn mean_delay(done: &Done) -> f64 {
    metric(done, "mean_delay_min").unwrap_or(f64::NAN)
}

/// The cells that have the same `key`, in the order of the grid.
fn grouped<'d, 's, K: Eq + std::hash::Hash>(
    cells: impl IntoIterator<Item = &'d Done<'s>>,
    key: impl Fn(&'d Done<'s>) -> K,
) -> Vec<Vec<&'d Done<'s>>> {
    let (mut groups, mut numbers) = (Vec::new(), rustc_hash::FxHashMap::default());
    for done in cells {
        let number = *numbers.entry(key(done)).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(done);
    }
    groups
}

fn place((cell, result): &Done) -> String {
    format!("{} ({}, round {})", cell.trace, cell.window, result.round)
}

/// For each policy, the fewest tokens at which it matches the first policy's mean delay at the most tokens.
fn savings(cells: &[&Done]) -> Vec<String> {
    let policies = grouped(cells.iter().copied(), |(cell, _)| &cell.policy);
    let Some(reference) =
        policies[0].iter().max_by_key(|(_, result)| result.capacity).filter(|_| policies[0].len() > 1)
    else {
        return Vec::new();
    };
    let (full, goal) = (
        reference.1.capacity,
        format!(
            "the mean delay of {} on {} tokens ({})",
            reference.0.policy,
            count(reference.1.capacity as usize),
            spoken_minutes(mean_delay(reference))
        ),
    );
    // A smaller cluster that cannot take the widest jobs is no fair match.
    let matches =
        |done: &&&Done| mean_delay(done) <= mean_delay(reference) && metric(done, "jobs") >= metric(reference, "jobs");
    let sentence = |own: &Vec<&Done>| match own.iter().filter(matches).map(|(_, result)| result.capacity).min() {
        Some(tokens) if tokens < full => {
            format!(
                "On {}, {} reaches {goal} with {} fewer, or {}.",
                place(reference),
                own[0].0.policy,
                count((full - tokens) as usize),
                percent(f64::from(full - tokens) / f64::from(full))
            )
        }
        _ => format!(
            "On {}, {} does not reach {goal} at any smaller capacity of the grid.",
            place(reference),
            own[0].0.policy
        ),
    };
    let is_replayed = |own: &&Vec<&Done>| !own[0].0.policy.eq_ignore_ascii_case("recorded");
    policies[1..].iter().filter(|own| is_replayed(own) && is_replayed(&&policies[0])).map(sentence).collect()
}

fn round_cost(cells: &[&Done]) -> Option<String> {
    let [shortest, longest] = [
        cells.iter().min_by_key(|(_, result)| result.round.0)?,
        cells.iter().max_by_key(|(_, result)| result.round.0)?,
    ];
    let ((cell, result), [quick, slow]) = (longest, [shortest, longest].map(|done| spoken_minutes(mean_delay(done))));
    (shortest.1.round != result.round).then(|| {
        format!(
            "On {} ({}, {} tokens), a round of {} gives {} a mean delay of {slow}, against {quick} with {}.",
            cell.trace,
            cell.window,
            count(result.capacity as usize),
            result.round,
            cell.policy,
            shortest.1.round
        )
    })
}

pub fn document(done: &[Done], failures: &[String], fidelities: &[(&Cell, Fidelity)], has_page: bool) -> Document {
    const MOST_LISTED: usize = 12;
    let mut document = Document::new("A sweep of replays", has_page);
    let by_place = grouped(done, |(cell, result)| (&cell.trace, &cell.window, result.round.0));
    let savings: Vec<String> = by_place.iter().flat_map(|cells| savings(cells)).collect();
    let by_round = grouped(done, |(cell, result)| (&cell.trace, &cell.window, &cell.policy, result.capacity));
    let costs: Vec<String> = by_round.iter().filter_map(|cells| round_cost(cells)).collect();
    document.verdict.push(format!(
        "{} of {} cells have a result.",
        count(done.len()),
        count(done.len() + failures.len())
    ));
    document.verdict.extend([savings.first(), costs.first()].into_iter().flatten().cloned());
    let row = |done: &Done| {
        let (cell, result) = done;
        let figures =
            ["jobs", "mean_delay_min", "max_delay_min", "mean_bounded_slowdown"].map(|name| figure(metric(done, name)));
        [
            cell.trace.clone(),
            cell.window.clone(),
            count(result.capacity as usize),
            result.round.to_string(),
            cell.policy.clone(),
        ]
        .into_iter()
        .chain(figures)
        .chain([percent(metric(done, "utilization"))])
    };
    let headers = [
        "Trace",
        "Window",
        "Tokens",
        "Round",
        "Policy",
        "Jobs",
        "Mean delay (min)",
        "Longest (min)",
        "Slowdown",
        "Used",
    ];
    document.table(Table::new(headers).with_rows(done.iter().map(row)));
    let mut fidelities: Vec<String> = fidelities
        .iter()
        .map(|(cell, fidelity)| format!("{} ({}): {}", cell.trace, cell.window, validate::line(fidelity)))
        .collect();
    fidelities.dedup_by(|a, b| a.split("): ").next() == b.split("): ").next());
    for (heading, sentences) in [
        ("How far the replays can be trusted", fidelities),
        ("Tokens saved at equal delay", savings),
        ("What the round costs", costs),
        ("Failed cells", failures.to_vec()),
    ] {
        if !sentences.is_empty() {
            document.heading(heading);
            document.list(sentences.into_iter().take(MOST_LISTED));
        }
    }
    let policies = grouped(done, |(cell, _)| &cell.policy);
    for (cells, number) in by_place.iter().take(MOST_LISTED).zip(1..) {
        document.chart(|| {
            let series = policies.iter().enumerate().flat_map(|(position, all)| {
                let mut points: Vec<(f64, f64)> = cells
                    .iter()
                    .filter(|(cell, _)| cell.policy == all[0].0.policy)
                    .map(|done| (done.1.capacity.into(), mean_delay(done)))
                    .collect();
                points.sort_by(|a, b| a.0.total_cmp(&b.0));
                [
                    Series::new(&all[0].0.policy, colour(position), Mark::Line(points.clone())),
                    Series::new("", colour(position), Mark::Points(points)),
                ]
            });
            Chart::new(
                &format!("capacity-{number}"),
                format!("Mean delay by capacity: {}", place(cells[0])),
                "Lower and further left is better.",
                Axis::linear("Tokens in the cluster"),
            )
            .panel("", Axis::linear("Mean delay (min)").including(&[0.0]), 220, series.collect())
        });
    }
    document
}
