//! Builds the report of `ares replay`, which compares policies on one trace. Other pages reuse its
//! scorecard and its description of the settings.

use super::words::{Words, capitalised, named};
use super::{explain, filling, gantt, groups, replay_charts, scorecard, site, validate, verdict};
use crate::core::estimate::Accuracy;
use crate::core::policy::Admission;
use crate::core::workload::time::{Span, spoken};
use crate::fronts::report::numbers::{count, counted, figure, percent};
use crate::fronts::report::{Document, Table};
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::replay::{LongWait, Run, Setup};

/// Describes the jobs, the cluster and the scheduling rules, including the defaults that were
/// chosen.
pub fn settings(setup: &Setup, runs: &[Run]) -> String {
    let workload = setup.workload();
    let round = if setup.rules.round == 0 {
        "a scheduling round whenever a job arrives or ends (--round 0)".into()
    } else {
        format!("a scheduling round every {}", Span(setup.rules.round))
    };
    let mut rules: Vec<Admission> = runs.iter().filter_map(|run| run.admission).collect();
    rules.dedup();
    let admission = match rules[..] {
        [rule] => rule.to_string(),
        _ => runs
            .iter()
            .filter_map(|run| {
                Some(format!(
                    "{} for {}",
                    run.admission.as_ref()?,
                    named(&run.policy)
                ))
            })
            .collect::<Vec<_>>()
            .join("; "),
    };
    let yields =
        if rules.contains(&Admission::FirstFit) || runs.iter().any(|run| run.metrics.yields > 0) {
            format!(
                ", with a limit of {} on the yields in a round (a yield pauses a job for a more \
                 important one)",
                setup.rules.yield_limit
            )
        } else {
            String::new()
        };
    let yields = match setup.rules.yield_cost {
        0 => yields,
        cost => format!("{yields}. Each yield costs its job {}", Span(cost)),
    };
    let (measured, origin) = (
        workload.measured().count(),
        setup.trace.moment(workload.origin()),
    );
    let jobs = format!(
        "{} over {} from {origin}",
        counted(measured, "job"),
        spoken(workload.span())
    );
    let Some(site) = workload.catalog.site_of_nodes() else {
        let pools = workload
            .catalog
            .site
            .as_ref()
            .map(|site| site.config.nodes.len())
            .filter(|&pools| pools > 1);
        let pools = pools
            .map(|pools| format!(" in {pools} pools"))
            .unwrap_or_default();
        let yields = if workload.catalog.site.is_some() {
            String::new()
        } else {
            yields
        };
        let token = setup.words.token;
        let (tokens, origin) = (
            counted(workload.catalog.capacity as usize, token),
            setup.capacity_origin.phrase(),
        );
        return format!(
            "{jobs}, on {tokens}{pools} ({origin}), with {round}. The admission rule, which \
             decides which of the ranked jobs start, is {admission}{yields}."
        );
    };
    let others = Some(workload.counted().len() - measured).filter(|&others| others > 0);
    let others = others.map(|others| {
        format!(
            " The replay also runs {}, whose delay is not measured.",
            counted(others, "other job")
        )
    });
    format!(
        "{jobs}, on {}.{} The admission rule, which decides which of the ranked jobs start, is \
         {admission}.",
        site::size(site),
        others.unwrap_or_default()
    )
}

/// Returns the name of the trace's file, or of the site's folder.
pub fn name(setup: &Setup) -> String {
    let file = std::path::Path::new(&setup.read.file);
    let folder = file
        .parent()
        .filter(|_| file.ends_with(crate::edges::slurm::folder::JOBS))
        .and_then(std::path::Path::file_name);
    folder
        .or(file.file_name())
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// Builds the document. `long_waits` is given only if an HTML report will be written.
pub fn document(
    setup: &Setup,
    runs: &[Run],
    fidelity: Option<&Fidelity>,
    long_waits: Option<&[Vec<LongWait>]>,
) -> Document {
    let has_page = long_waits.is_some();
    let mut document = Document::new(format!("Replay of {}", name(setup)), has_page);
    let words = Words::new(setup.words, runs);
    (document.verdict, document.is_synthetic) =
        (verdict::sentences(runs, words), setup.is_synthetic);
    document.verdict.extend(fidelity.map(validate::caution));
    if setup.read.jobs == 0 {
        return document;
    }
    document.next = verdict::next_step(runs);
    add_scorecard(&mut document, setup, runs, words);
    document.fold();
    document.heading("All metrics");
    document.table(scorecard::all_metrics(runs, words));
    document.text(settings(setup, runs));
    document.text(
        "Delay is the time that a job spent waiting. Slowdown is a job's delay plus its run time, \
         divided by its run time. A job is passed over once a scheduling round has considered it \
         without starting it.",
    );
    if !scorecard::shows_intervals(runs)
        && let Some(note) = scorecard::interval_note(runs)
    {
        document.text(note);
    }
    for run in runs {
        if let Some(range) = &run.metrics.outside_training_range {
            document.text(format!(
                "Under {}, {}",
                named(&run.policy),
                range.sentence()
            ));
        }
    }
    estimates(&mut document, runs);
    document.on_page(|page| {
        page.heading("The cluster over time");
        page.chart(|| replay_charts::usage(setup, runs));
        page.chart(|| gantt::chart(setup, runs));
        if verdict::candidates(runs).next().is_some() {
            page.heading("How long jobs waited");
            page.chart(|| replay_charts::delays(&setup.workload(), runs));
        }
    });
    if let Some(cluster) = setup.trace.catalog.site_of_nodes() {
        site::add_resources(&mut document, setup, cluster, runs);
    }
    groups::add(&mut document, runs, words);
    document.on_page(|page| longest_waits(page, setup, runs, long_waits.unwrap_or_default()));
    document
}

/// Adds the scorecard with its chart, its legend and any tables on filling between rounds.
pub(super) fn add_scorecard(document: &mut Document, setup: &Setup, runs: &[Run], words: Words) {
    document.table(scorecard::scorecard(runs, words));
    document.chart(|| match verdict::candidates(runs).next() {
        Some(_) => scorecard::chart(runs),
        None => replay_charts::delays(&setup.workload(), runs),
    });
    document.text(scorecard::notes(setup, runs, words));
    filling::add(document, runs, words);
}

fn longest_waits(page: &mut Document, setup: &Setup, runs: &[Run], long_waits: &[Vec<LongWait>]) {
    let workload = setup.workload();
    let mut table = Table::new([
        "Policy",
        "Job",
        &(capitalised(setup.words.token) + "s"),
        "Importance",
        "Delay",
        "Main reason",
    ]);
    for (run, long_waits) in runs.iter().zip(long_waits) {
        for &LongWait {
            job,
            delay,
            ref waits,
        } in long_waits
        {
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
        let Accuracy {
            jobs,
            median_error_factor,
            mean_absolute_error_min,
            within_factor_two,
            too_short,
        } = *accuracy;
        [
            name,
            count(jobs),
            figure(median_error_factor),
            figure(mean_absolute_error_min),
            percent(within_factor_two),
            percent(too_short),
        ]
    };
    Table::new([
        "Run-time estimates",
        "Jobs",
        "Median error factor",
        "Mean error (min)",
        "Within a factor of 2",
        "Too short",
    ])
    .with_rows(rows.into_iter().map(row))
}

pub fn estimates(document: &mut Document, runs: &[Run]) {
    let errors = || {
        runs.iter()
            .filter_map(|run| Some((run, run.metrics.estimates.as_ref()?)))
    };
    let declared = errors()
        .take(1)
        .map(|(_, errors)| ("declared".into(), &errors.declared));
    document.table(accuracy_table(declared.chain(errors().map(
        |(run, errors)| {
            (
                format!("from history, under {}", run.policy),
                &errors.history,
            )
        },
    ))));
}
