//! What holds a site's jobs back, and what each change would do.

use super::scorecard::{cell, interval};
use super::words::{Words, named};
use super::{replay, validate, verdict};
use crate::fronts::report::chart::{Axis, BLUE, Chart};
use crate::fronts::report::numbers::{count, figure, percent};
use crate::fronts::report::{Cell, Document, Table};
use crate::studies::replay::{Run, Setup};
use crate::studies::verdict::figures::{FIGURES, LONGEST_DELAY, MEAN_DELAY, Role, Unit};
use crate::studies::verdict::{Basis, Change, Judgement};
use crate::studies::whatif::{Answer, Diagnosis, Hold, Judged, OverRequester};

const MOST_ROWS: usize = 12;
const AS_IT_IS: &str = "as it is";

pub fn words(setup: &Setup, answer: &Answer) -> Words {
    Words::new(setup.words, std::slice::from_ref(&answer.baseline))
}

pub fn reason(trial: &Judged, words: Words) -> String {
    verdict::reason_for(
        &named(&trial.text),
        &trial.judgement,
        trial.is_same_schedule,
        words,
    )
}

fn grounds(baseline: &Run, trial: &Judged, words: Words) -> Vec<String> {
    let pipelines = serde_json::from_value(trial.outcome.run["pipelines"].clone()).ok();
    let sentences = [reason(trial, words)]
        .into_iter()
        .chain(verdict::pipelines(baseline, pipelines, words))
        .chain(verdict::withheld(&trial.judgement))
        .chain(trial.outcome.notes.iter().cloned());
    sentences
        .chain(verdict::who_pays(&trial.judgement, words))
        .collect()
}

pub fn document(setup: &Setup, answer: &Answer, has_page: bool) -> Document {
    let mut document = Document::new(format!("What if, on {}", replay::name(setup)), has_page);
    let (words, trials) = (words(setup, answer), &answer.trials);
    document.is_synthetic = setup.is_synthetic;
    document.verdict = match (&answer.diagnosis, &trials[..]) {
        _ if answer.baseline.metrics.delay_min.is_none() => {
            vec!["No job ran, so there is nothing to compare.".into()]
        }
        (Some(found), _) => findings(found, trials.first(), words),
        (None, [trial]) => [
            vec![format!("Verdict: {}.", trial.judgement.verdict.word())],
            grounds(&answer.baseline, trial, words),
        ]
        .concat(),
        (None, _) => vec![format!(
            "These {} trials are each set against the site as it is.",
            trials.len()
        )],
    };
    document
        .verdict
        .extend(answer.fidelity.as_ref().map(validate::caution));
    if let Some(found) = &answer.diagnosis {
        add_holds(&mut document, found, words);
        document.next = (!trials.is_empty())
            .then(|| "try a remedy in the size that you can afford, with --try.".into());
    }
    if let ([trial], None) = (&trials[..], &answer.diagnosis) {
        document.table(figures(trial, words, |figure| {
            FIGURES[figure].role == Role::Scorecard || trial.judgement.is_decided_by(figure)
        }));
    } else {
        document.table(ranking(answer, words));
        document.list(
            trials
                .iter()
                .filter(|_| answer.diagnosis.is_none())
                .map(|trial| grounds(&answer.baseline, trial, words).join(" ")),
        );
    }
    add_over_requesters(&mut document, &answer.over_requesters, words);
    if let Some(trial) = trials
        .first()
        .filter(|trial| has_intervals(&trial.judgement))
    {
        document.text(
            verdict::basis(trial.judgement.basis)
                + " Only a clear change is called better or worse.",
        );
    }
    document.chart(|| chart(trials));
    document.fold();
    for trial in trials {
        document.heading(format!(
            "{}: {}",
            trial.text,
            trial.judgement.verdict.word()
        ));
        document.text(grounds(&answer.baseline, trial, words).join(" "));
        document.table(figures(trial, words, |_| true));
    }
    document.text(format!(
        "The site as it is: {}",
        replay::settings(setup, std::slice::from_ref(&answer.baseline))
    ));
    document
}

fn has_intervals(judgement: &Judgement) -> bool {
    judgement.basis != Basis::Repeats { pairs: 1 }
}

/// On a cluster of pools, what the diagnosis calls CPUs are its tokens.
fn header(hold: Hold, words: Words) -> (&'static str, &'static str) {
    match hold {
        Hold::Cpus if words.token == "node" => ("Nodes", "for nodes"),
        Hold::Cpus if words.token == "GPU" => ("GPUs", "for GPUs"),
        Hold::Cpus if words.token != "CPU" => ("Tokens", "for tokens"),
        Hold::Cpus => ("CPUs", "for CPUs"),
        Hold::Memory => ("Memory", "for memory"),
        Hold::Gpus => ("GPUs", "for GPUs"),
        Hold::Limit => ("A limit", "at a limit"),
        Hold::Reservation => ("Reserved", "for reserved nodes"),
        Hold::Outage => ("Down", "for nodes that are down"),
        Hold::Turn => ("Its turn", "behind other jobs, though they would fit"),
    }
}

fn partition(name: &str) -> &str {
    if name.is_empty() {
        "no listed partition"
    } else {
        name
    }
}

fn findings(found: &Diagnosis, best: Option<&Judged>, words: Words) -> Vec<String> {
    let Some(largest) = found.waiting.first() else {
        return vec!["No job waits in the mock, so there is nothing to remedy.".into()];
    };
    let share = percent(largest.job_min / found.total_min());
    let place = if largest.partition.is_empty() {
        String::new()
    } else {
        format!(" in {}", named(&largest.partition))
    };
    let cause = format!(
        "The largest part of all waiting, {share}, is that of jobs{place} {}.",
        header(largest.reason, words).1
    );
    let remedy = best
        .and_then(|best| Some((best, best.judgement.changes[MEAN_DELAY]?)))
        .map(|(best, change)| {
            let (name, delays) = (
                named(&best.text),
                words.before_and_after(Unit::Minutes, change.baseline, change.value),
            );
            match change.direction.filter(|_| change.share() < 0.0) {
                Some(_) => format!(
                    "Of the remedies tried, {name} lowers the mean delay most, from {delays}. Its \
                     verdict is {}.",
                    best.judgement.verdict.word()
                ),
                None => "None of the remedies tried clearly lowers the mean delay.".into(),
            }
        });
    [cause]
        .into_iter()
        .chain(remedy)
        .chain(best.and_then(|best| verdict::who_pays(&best.judgement, words)))
        .collect()
}

fn add_holds(document: &mut Document, found: &Diagnosis, words: Words) {
    let share = |name: Option<&str>, hold: Option<Hold>| {
        let own = found.waiting.iter().filter(|own| {
            name.is_none_or(|name| own.partition == name)
                && hold.is_none_or(|hold| own.reason == hold)
        });
        own.map(|own| own.job_min).sum::<f64>() / found.total_min()
    };
    let mut partitions: Vec<&str> = found
        .waiting
        .iter()
        .map(|own| own.partition.as_str())
        .collect();
    partitions.sort_by(|a, b| {
        share(Some(b), None)
            .total_cmp(&share(Some(a), None))
            .then(a.cmp(b))
    });
    partitions.dedup();
    let holds: Vec<Hold> = Hold::ALL
        .into_iter()
        .filter(|&hold| share(None, Some(hold)) > 0.0)
        .collect();
    let row = |name: Option<&str>| {
        let cells = holds
            .iter()
            .copied()
            .map(Some)
            .chain([None])
            .map(|hold| percent(Some(share(name, hold)).filter(|&own| own > 0.0)));
        [name.map_or("all", partition).to_owned()]
            .into_iter()
            .chain(cells)
            .collect::<Vec<_>>()
    };
    let headers = ["Waiting time, by what a job lacks"]
        .into_iter()
        .chain(holds.iter().map(|&hold| header(hold, words).0))
        .chain(["All"]);
    let rows = partitions
        .iter()
        .take(MOST_ROWS)
        .map(|&name| Some(name))
        .chain((partitions.len() > 1).then_some(None));
    document.table(Table::new(headers).with_rows(rows.map(row)));
    let limits = found
        .limits
        .iter()
        .take(MOST_ROWS / 2)
        .map(|own| [own.limit.clone(), percent(own.job_min / found.total_min())]);
    document.table(Table::new(["Limit", "Waiting time"]).with_rows(limits));
}

fn changed(change: Option<Change>, unit: Unit, words: Words) -> Cell {
    cell(words.value(unit, change.map(|change| change.value)), change)
}

fn ranking(answer: &Answer, words: Words) -> Table {
    let title = if answer.diagnosis.is_some() {
        "Remedy"
    } else {
        "Trial"
    };
    let mut table = Table::new([
        title.into(),
        words.label(MEAN_DELAY),
        "Interval".into(),
        "Longest".into(),
        "Verdict".into(),
    ]);
    if let Some(delay) = answer
        .baseline
        .metrics
        .delay_min
        .filter(|_| !answer.trials.is_empty())
    {
        let [mean, longest] = [delay.mean, delay.max].map(|time| words.value(Unit::Minutes, time));
        table.row([AS_IT_IS.into(), mean, String::new(), longest, String::new()]);
    }
    table.with_rows(answer.trials.iter().map(
        |Judged {
             text, judgement, ..
         }| {
            let [mean, longest] = [MEAN_DELAY, LONGEST_DELAY]
                .map(|figure| changed(judgement.changes[figure], Unit::Minutes, words));
            let spread =
                interval(judgement.changes[MEAN_DELAY].filter(|_| has_intervals(judgement)));
            [
                text.into(),
                mean,
                spread.into(),
                longest,
                judgement.verdict.word().into(),
            ]
        },
    ))
}

fn figures(trial: &Judged, words: Words, is_shown: impl Fn(usize) -> bool) -> Table {
    let changes = trial
        .judgement
        .changes
        .iter()
        .enumerate()
        .filter(|&(at, _)| is_shown(at));
    let rows = changes.filter_map(|(at, &change)| {
        let (unit, before) = (FIGURES[at].unit, change?.baseline);
        Some([
            words.label(at).into(),
            words.value(unit, before).into(),
            changed(change, unit, words),
            interval(change).into(),
        ])
    });
    let mut table = Table::new(["Scorecard", AS_IT_IS, "changed", "Interval"]).with_rows(rows);
    if trial.judgement.more_rejected > 0 {
        table.row([
            "More jobs that never start".into(),
            String::new(),
            count(trial.judgement.more_rejected),
            String::new(),
        ]);
    }
    table
}

fn add_over_requesters(
    document: &mut Document,
    users: &[(OverRequester, Option<Change>)],
    words: Words,
) {
    let row = |(own, change): &(OverRequester, Option<Change>)| {
        let facts = [
            own.user.clone(),
            count(own.jobs),
            percent(own.median_share_used),
            figure(own.spare_cpu_min / 60.0),
        ];
        facts
            .into_iter()
            .map(Cell::from)
            .chain([
                changed(*change, Unit::Minutes, words),
                interval(*change).into(),
            ])
            .collect::<Vec<_>>()
    };
    let others = format!("Others' delay ({})", words.unit(Unit::Minutes));
    let headers = [
        "Asks for most time",
        "Jobs",
        "Uses",
        &format!("Spare {}-hours", words.token),
        &others,
        "Interval",
    ];
    document.table(Table::new(headers).with_rows(users.iter().map(row)));
    if !users.is_empty() {
        document.text(
            "Uses is the median share of a time limit. Others' delay is the mean of all other \
             users, had this one set honest limits: a fifth more than each job ran.",
        );
    }
}

fn chart(trials: &[Judged]) -> Chart {
    let share = |trial: &Judged| {
        trial.judgement.changes[MEAN_DELAY].map_or(0.0, |change| 100.0 * change.share().min(3.0))
    };
    let caption = "Left is better. The tables say which changes are more than chance.";
    Chart::new(
        "trials",
        "The change in mean delay",
        caption,
        Axis::linear("Change (%)").including(&[-10.0, 10.0]),
    )
    .bars(
        "",
        trials.iter().map(|trial| trial.text.clone()).collect(),
        vec![(String::new(), BLUE, trials.iter().map(share).collect())],
    )
}
