//! Policies side by side.

use super::verdict::Grouping;
use super::{explain, replay_charts, site, validate, verdict};
use crate::core::estimate::Accuracy;
use crate::core::policy::Admission;
use crate::core::replay::breakdown::Group;
use crate::core::replay::metrics::Metrics;
use crate::core::workload::time::{Span, spoken, spoken_minutes};
use crate::fronts::report::numbers::{compared, count, figure, percent};
use crate::fronts::report::{Cell, Document, Table};
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::replay::{LongWait, Run, Setup};

/// A row's name, its figure, and whether lower is better.
type Row = (&'static str, fn(&Metrics) -> Option<f64>, Option<bool>);

const LOWER: Option<bool> = Some(true);
const FIGURES: [Row; 15] = [
    ("Mean delay (min)", |metrics| Some(metrics.delay_min?.mean), LOWER),
    ("Median delay (min)", |metrics| Some(metrics.delay_min?.p50), LOWER),
    ("95th percentile delay (min)", |metrics| Some(metrics.delay_min?.p95), LOWER),
    ("99th percentile delay (min)", |metrics| Some(metrics.delay_min?.p99), LOWER),
    ("Longest delay (min)", |metrics| Some(metrics.delay_min?.max), LOWER),
    ("Important jobs: mean delay (min)", |metrics| Some(metrics.important_delay_min?.mean), LOWER),
    ("Important jobs: longest delay (min)", |metrics| Some(metrics.important_delay_min?.max), LOWER),
    (
        "Other jobs: mean delay (min)",
        |metrics| Some(metrics.important_delay_min.and(metrics.other_delay_min)?.mean),
        LOWER,
    ),
    ("Mean bounded slowdown", |metrics| metrics.mean_bounded_slowdown, LOWER),
    ("Mean turnaround (min)", |metrics| Some(metrics.turnaround_min?.mean), LOWER),
    ("Idle while jobs queued (token-min)", |metrics| Some(metrics.idle_token_min_while_queued), LOWER),
    ("Idle while passed over (token-min)", |metrics| Some(metrics.idle_token_min_while_passed_over), LOWER),
    (
        "Important jobs held when busy (job-min)",
        |metrics| metrics.important_delay_min.map(|_| metrics.important_held_job_min_at_high_usage),
        LOWER,
    ),
    ("Utilization (%)", |metrics| metrics.utilization.map(|share| share * 100.0), Some(false)),
    ("Makespan (min)", |metrics| Some(metrics.makespan_min), LOWER),
];
/// These are left out where they are 0 in every run.
const COUNTS: [Row; 3] = [
    ("Yields", |metrics| Some(metrics.yields as f64), None),
    ("Jobs killed at their limit", |metrics| Some(metrics.timed_out as f64), None),
    ("Jobs rejected", |metrics| Some(metrics.rejected as f64), LOWER),
];

/// The first policy that is replayed. A difference from the record is the mock's error, and nobody's gain.
pub fn baseline(runs: &[Run]) -> Option<&Run> {
    runs.iter().find(|run| run.admission.is_some())
}

fn beside_baseline(runs: &[Run], run: &Run, of: impl Fn(&Run) -> Option<f64>, lower_is_better: Option<bool>) -> Cell {
    compared(
        figure(of(run)),
        of(run),
        baseline(runs).filter(|_| run.admission.is_some()).and_then(&of),
        lower_is_better,
    )
}

/// The metrics of each run, with its change from the baseline. Rows that say nothing are left out.
pub fn side_by_side(runs: &[Run]) -> Table {
    let is_compared = runs.iter().filter(|run| run.admission.is_some()).count() > 1;
    let names = runs.iter().map(|run| {
        if is_compared && baseline(runs).is_some_and(|baseline| std::ptr::eq(baseline, run)) {
            format!("{} (baseline)", run.policy)
        } else {
            run.policy.clone()
        }
    });
    let mut table = Table::new([String::new()].into_iter().chain(names));
    table.row(
        ["Jobs".to_owned()]
            .into_iter()
            .chain(runs.iter().map(|run| count(run.metrics.delay_min.map_or(0, |delay| delay.jobs)))),
    );
    for ((name, of, lower_is_better), is_count) in
        FIGURES.map(|row| (row, false)).into_iter().chain(COUNTS.map(|row| (row, true)))
    {
        if runs.iter().any(|run| of(&run.metrics).is_some_and(|value| value != 0.0 || !is_count)) {
            let cells = runs.iter().map(|run| beside_baseline(runs, run, |run| of(&run.metrics), lower_is_better));
            table.row([Cell::from(name)].into_iter().chain(cells));
        }
    }
    table
}

/// The cluster and the defaults that were chosen.
pub fn settings(setup: &Setup, runs: &[Run]) -> String {
    let workload = setup.workload();
    let round = if setup.rules.round == 0 {
        "a round at every arrival and end (--round 0)".into()
    } else {
        format!("a round every {}", Span(setup.rules.round))
    };
    let mut rules: Vec<Admission> = runs.iter().filter_map(|run| run.admission).collect();
    rules.dedup();
    let admission = match rules[..] {
        [rule] => rule.to_string(),
        _ => runs
            .iter()
            .filter_map(|run| Some(format!("{} for {}", run.admission.as_ref()?, run.policy)))
            .collect::<Vec<_>>()
            .join("; "),
    };
    let yields = if rules.contains(&Admission::FirstFit) || runs.iter().any(|run| run.metrics.yields > 0) {
        format!(", with at most {} yields a round", setup.rules.yield_limit)
    } else {
        String::new()
    };
    let (measured, origin) = (workload.measured().count(), setup.trace.moment(workload.origin()));
    let jobs = format!("{} jobs over {} from {origin}", count(measured), spoken(workload.span()));
    let Some(site) = &workload.catalog.site else {
        let (tokens, origin) = (count(workload.catalog.capacity as usize), setup.capacity_origin.phrase());
        return format!("{jobs}, on {tokens} tokens ({origin}), with {round}. Admission: {admission}{yields}.");
    };
    let others = Some(workload.counted().len() - measured).filter(|&others| others > 0);
    let others = others.map(|others| format!(" {} more take their place, and count in no delay.", count(others)));
    format!("{jobs}, on {}; a token is a CPU.{} Admission: {admission}.", site::size(site), others.unwrap_or_default())
}

/// The trace's file, or a site's folder.
pub fn name(setup: &Setup) -> String {
    let file = std::path::Path::new(&setup.read.file);
    let folder =
        file.parent().filter(|_| file.ends_with(crate::edges::site::folder::JOBS)).and_then(std::path::Path::file_name);
    folder.or(file.file_name()).unwrap_or_default().to_string_lossy().into()
}

/// `long_waits` are given for a page, and not for the terminal.
pub fn document(
    setup: &Setup,
    runs: &[Run],
    fidelity: Option<&Fidelity>,
    long_waits: Option<&[Vec<LongWait>]>,
) -> Document {
    let has_page = long_waits.is_some();
    let mut document = Document::new(format!("Replay of {}", name(setup)), has_page);
    document.verdict = verdict::sentences(runs);
    document.verdict.extend(fidelity.map(validate::caution));
    if setup.read.jobs == 0 {
        return document;
    }
    document.table(side_by_side(runs));
    document.text(settings(setup, runs));
    document.details(|page| page.text("Delay is the time that a job spent waiting. Slowdown is its delay plus run time, over its run time. Important jobs have an X of 0 or 1. A token is one unit of capacity, such as a core."));
    if runs.iter().any(|run| run.metrics.important_delay_min.is_some()) || !has_page {
        for (question, answers) in verdict::questions(runs, setup.trace.catalog.capacity) {
            document.heading(question);
            document.list(answers);
        }
    }
    document.details(|page| {
        page.heading("The cluster over time");
        page.chart(|| replay_charts::usage(setup, runs));
        page.heading("How long jobs waited");
        page.chart(|| replay_charts::delays(&setup.workload(), runs));
    });
    setup.trace.catalog.site.iter().for_each(|own| site::add_resources(&mut document, setup, own, runs));
    fairness(&mut document, runs);
    document.details(|page| longest_waits(page, setup, runs, long_waits.unwrap_or_default()));
    estimates(&mut document, runs);
    let ranges = runs
        .iter()
        .filter_map(|run| Some(format!("{}: {}", run.policy, run.metrics.outside_training_range.as_ref()?.sentence())));
    ranges.for_each(|sentence| document.text(sentence));
    document
}

fn fairness(document: &mut Document, runs: &[Run]) {
    const AUS_LISTED: usize = 12;
    let has_record_only = runs.len() > 1 && runs.iter().filter(|run| run.admission.is_some()).count() < 2;
    document.heading(if has_record_only { "Delay by group" } else { "Who gains and who pays" });
    document.chart(|| replay_charts::winners(runs));
    let headers = |first: &[&str]| {
        first
            .iter()
            .map(|header| header.to_string())
            .chain(runs.iter().map(|run| run.policy.clone()))
            .collect::<Vec<_>>()
    };
    let delays = |own: &Group, groups: Grouping| {
        let delay = |run: &Run| {
            groups(&run.metrics).iter().find(|group| group.group == own.group).map(|group| group.mean_delay_min)
        };
        runs.iter().map(|run| beside_baseline(runs, run, delay, LOWER)).collect::<Vec<_>>()
    };
    let mut table = Table::new(headers(&["Mean delay (min)", "Jobs"]));
    let kinds: [(&str, Grouping); 5] = [
        ("partition ", |metrics| &metrics.breakdown.by_partition),
        ("", |metrics| &metrics.breakdown.by_x),
        ("", |metrics| &metrics.breakdown.by_sla),
        ("", |metrics| &metrics.breakdown.by_size),
        ("running ", |metrics| &metrics.breakdown.by_run_time),
    ];
    for (prefix, groups) in kinds.into_iter().filter(|(_, groups)| groups(&runs[0].metrics).len() > 1) {
        for group in groups(&runs[0].metrics) {
            table.row(
                [format!("{prefix}{}", group.group).into(), count(group.jobs).into()]
                    .into_iter()
                    .chain(delays(group, groups)),
            );
        }
    }
    document.table(table);
    let mut aus: Vec<&Group> = runs[0].metrics.breakdown.by_au.iter().collect();
    aus.sort_by(|a, b| b.share_of_use.unwrap_or(0.0).total_cmp(&a.share_of_use.unwrap_or(0.0)));
    let add_aus = |document: &mut Document| {
        let row = |au: &&Group| {
            [Some(au.group.clone()), Some(percent(au.share_of_use)), au.share_of_quota.map(percent)]
                .into_iter()
                .flatten()
                .map(Cell::from)
                .chain(delays(au, |metrics| &metrics.breakdown.by_au))
        };
        let title = if aus.len() > AUS_LISTED {
            format!("The {AUS_LISTED} largest AUs: mean delay (min)")
        } else {
            "AU: mean delay (min)".into()
        };
        document.table(
            Table::new(headers(&[&title, "Use", "Quota"][..2 + usize::from(aus[0].share_of_quota.is_some())]))
                .with_rows(aus.iter().take(AUS_LISTED).map(row)),
        );
    };
    match aus.first() {
        Some(au) if au.share_of_quota.is_some() => add_aus(document),
        _ if aus.len() > 1 => _ = document.details(add_aus),
        _ => {}
    }
    document.list(runs.iter().filter_map(|run| {
        let breakdown = &run.metrics.breakdown;
        let worst = [("AU", &breakdown.worst_served_au), ("user", &breakdown.worst_served_user)]
            .into_iter()
            .filter_map(|(kind, group)| {
                group.as_ref().map(|group| {
                    format!(
                        "{kind} {} ({} on average over {} jobs)",
                        group.group,
                        spoken_minutes(group.mean_delay_min),
                        count(group.jobs)
                    )
                })
            });
        Some(worst.collect::<Vec<_>>().join(" and "))
            .filter(|worst| !worst.is_empty())
            .map(|worst| format!("Worst served under {}: {worst}.", run.policy))
    }));
}

fn longest_waits(page: &mut Document, setup: &Setup, runs: &[Run], long_waits: &[Vec<LongWait>]) {
    let workload = setup.workload();
    let mut table = Table::new(["Policy", "Job", "Tokens", "X", "Delay", "Main reason"]);
    for (run, long_waits) in runs.iter().zip(long_waits) {
        for &LongWait { job, delay, ref waits } in long_waits {
            let reason = if run.admission.is_some() {
                explain::main_reason(setup, waits)
            } else {
                "the trace does not say".into()
            };
            let request = &workload.requests[job];
            table.row([
                run.policy.clone(),
                setup.trace.id(request).into(),
                count(request.tokens as usize),
                request.x.to_string(),
                spoken(delay),
                reason,
            ]);
        }
    }
    if !table.rows.is_empty() {
        page.heading("The jobs that waited longest");
        page.table(table);
    }
}

pub fn accuracy_table<'a>(rows: impl IntoIterator<Item = (String, &'a Accuracy)>) -> Table {
    let row = |(name, accuracy): (String, &Accuracy)| {
        let Accuracy { jobs, median_error_factor, mean_absolute_error_min, within_factor_two, too_short } = *accuracy;
        [
            name,
            count(jobs),
            figure(median_error_factor),
            figure(mean_absolute_error_min),
            percent(within_factor_two),
            percent(too_short),
        ]
    };
    Table::new(["Run-time estimates", "Jobs", "Median error factor", "Mean error (min)", "Within 2x", "Too short"])
        .with_rows(rows.into_iter().map(row))
}

pub fn estimates(document: &mut Document, runs: &[Run]) {
    let errors = || runs.iter().filter_map(|run| Some((run, run.metrics.estimates.as_ref()?)));
    let declared = errors().take(1).map(|(_, errors)| ("declared".into(), &errors.declared));
    document.table(accuracy_table(
        declared.chain(errors().map(|(run, errors)| (format!("from history, under {}", run.policy), &errors.history))),
    ));
}
