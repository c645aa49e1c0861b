//! Shows who gains and who pays in a comparison, as the mean delay of each group of jobs under each
//! policy.

use super::scorecard::{cell, headers};
use super::verdict::{baseline, candidates};
use super::words::{Words, named};
use crate::core::replay::breakdown::{Group, Kind};
use crate::fronts::report::chart::{Axis, Chart, colour};
use crate::fronts::report::numbers::{count, percent};
use crate::fronts::report::{Cell, Document, Table};
use crate::studies::replay::Run;
use crate::studies::verdict::Change;
use crate::studies::verdict::metrics::Unit;

const MOST_GROUPS: usize = 12;

fn mean_delay(run: &Run, kind: Kind, group: &Group) -> Option<f64> {
    kind.of(&run.metrics.breakdown)
        .iter()
        .find(|other| other.group == group.group)
        .map(|other| other.mean_delay_min)
}

/// Returns the groups to show, or none if there is only one. AUs, users and partitions are sorted
/// by their largest total delay under any policy.
fn shown<'r>(runs: &'r [Run], first: &'r Run, kind: Kind) -> Vec<&'r Group> {
    let mut groups: Vec<&Group> = kind.of(&first.metrics.breakdown).iter().collect();
    if matches!(kind, Kind::Au | Kind::User | Kind::Partition) {
        let mut most = rustc_hash::FxHashMap::default();
        for group in runs
            .iter()
            .filter(|run| run.admission.is_some())
            .flat_map(|run| kind.of(&run.metrics.breakdown))
        {
            let so_far = most.entry(&group.group).or_insert(0);
            *so_far = ((group.mean_delay_min * group.jobs as f64) as u64).max(*so_far);
        }
        groups.sort_by_key(|group| std::cmp::Reverse(most.get(&group.group).copied()));
    }
    groups.truncate(if groups.len() > 1 { MOST_GROUPS } else { 0 });
    groups
}

pub fn add(document: &mut Document, runs: &[Run], words: Words) {
    let first = baseline(runs).unwrap_or(&runs[0]);
    document.heading(if candidates(runs).next().is_some() {
        "Who gains and who pays"
    } else {
        "Delay by group"
    });
    document.chart(|| chart(runs, first, words));
    for kind in Kind::ALL {
        let (groups, all) = (
            shown(runs, first, kind),
            kind.of(&first.metrics.breakdown).len(),
        );
        let has_quotas = groups
            .first()
            .is_some_and(|group| group.share_of_quota.is_some());
        let part = if all > MOST_GROUPS {
            format!(", {MOST_GROUPS} of {}", count(all))
        } else {
            String::new()
        };
        let title = format!(
            "Mean delay ({}) by {}{part}",
            words.unit(Unit::Minutes),
            words.kind(kind)
        );
        let row = |group: &&Group| {
            let facts = [
                Some(words.group(kind, &group.group)),
                Some(count(group.jobs)),
                Some(percent(group.share_of_use)),
                group.share_of_quota.map(percent),
            ];
            let delay = |run: &Run| {
                let change = Change::of_group(&first.evidence, &run.evidence, kind, &group.group);
                cell(
                    words.value(Unit::Minutes, mean_delay(run, kind, group)),
                    change,
                )
            };
            facts
                .into_iter()
                .flatten()
                .map(Cell::from)
                .chain(runs.iter().map(delay))
                .collect::<Vec<_>>()
        };
        let first_headers =
            &[&title, "Jobs", "Share of use", "Share of quota"][..3 + usize::from(has_quotas)];
        document.table(Table::new(headers(first_headers, runs)).with_rows(groups.iter().map(row)));
    }
    document.list(runs.iter().filter_map(|run| {
        let breakdown = &run.metrics.breakdown;
        let describe = |(kind, group): (&str, &Option<Group>)| {
            let group = group.as_ref()?;
            Some(format!(
                "the {kind} {} ({} on average)",
                named(&group.group),
                words.delay(group.mean_delay_min)
            ))
        };
        let worst: Vec<String> = [
            (words.au, &breakdown.worst_served_au),
            ("user", &breakdown.worst_served_user),
        ]
        .into_iter()
        .filter_map(describe)
        .collect();
        (!worst.is_empty()).then(|| {
            format!(
                "Worst served under {}: {}.",
                named(&run.policy),
                worst.join(" and ")
            )
        })
    }));
}

fn chart(runs: &[Run], first: &Run, words: Words) -> Chart {
    let is_alone = candidates(runs).next().is_none();
    let is_shown = |run: &Run| {
        if is_alone {
            std::ptr::eq(run, first)
        } else {
            candidates(runs).any(|(candidate, _)| std::ptr::eq(candidate, run))
        }
    };
    let unit = words.unit(Unit::Minutes);
    let (title, caption, label) = match is_alone {
        true => (
            "Mean delay by group".into(),
            "",
            format!("Mean delay ({unit})"),
        ),
        false => (
            format!("The change in mean delay from {}", named(&first.policy)),
            "Bars to the left mean shorter waits, and bars to the right mean longer waits. The \
             tables say which changes are more than chance.",
            format!("Change in mean delay ({unit})"),
        ),
    };
    let chart = Chart::new(
        "winners",
        title,
        caption,
        Axis::linear(&label).including(&[0.0]),
    );
    [
        Kind::Sla,
        Kind::Importance,
        Kind::Partition,
        Kind::Size,
        Kind::Au,
    ]
    .into_iter()
    .fold(chart, |chart, kind| {
        let groups = shown(runs, first, kind);
        let value = |run: &Run, group: &Group| {
            words.scaled(
                Unit::Minutes,
                mean_delay(run, kind, group).map_or(0.0, |delay| {
                    delay - if is_alone { 0.0 } else { group.mean_delay_min }
                }),
            )
        };
        let series = runs.iter().enumerate().filter(|(_, run)| is_shown(run));
        let series = series.map(|(position, run)| {
            (
                run.policy.clone(),
                colour(position),
                groups.iter().map(|group| value(run, group)).collect(),
            )
        });
        let (title, names) = (
            format!("By {}", words.kind(kind)),
            groups.iter().map(|group| words.group(kind, &group.group)),
        );
        if groups.is_empty() {
            chart
        } else {
            chart.bars(&title, names.collect(), series.collect())
        }
    })
}
