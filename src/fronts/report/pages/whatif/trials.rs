//! Compares each trial (a change to the site) with the site as it is, in sentences, tables and a
//! chart.

use super::super::scorecard::{cell, interval};
use super::super::verdict;
use super::super::words::{Words, named};
use crate::fronts::report::chart::{Axis, BLUE, Chart};
use crate::fronts::report::numbers::count;
use crate::fronts::report::{Cell, Document, Table};
use crate::studies::replay::Run;
use crate::studies::verdict::metrics::{LONGEST_DELAY, MEAN_DELAY, METRICS, Unit};
use crate::studies::verdict::{Change, Verdict};
use crate::studies::whatif::{Answer, Judged};

const AS_IT_IS: &str = "as it is";

pub fn reason(trial: &Judged, words: Words) -> String {
    let name = named(&trial.text);
    if trial.is_only_screened() && !trial.is_same_schedule {
        return format!(
            "{name} was replayed only once, so its effect cannot be distinguished from chance."
        );
    }
    verdict::reason_for(&name, &trial.judgement, trial.is_same_schedule, words)
}

pub fn grounds(baseline: &Run, trial: &Judged, words: Words) -> Vec<String> {
    let pipelines = serde_json::from_value(trial.outcome.run["pipelines"].clone()).ok();
    let mut sentences = vec![reason(trial, words)];
    sentences.extend(verdict::pipelines(baseline, pipelines, words));
    sentences.extend(verdict::withheld(&trial.judgement));
    sentences.extend(trial.outcome.notes.iter().cloned());
    sentences.extend(verdict::who_pays(&trial.judgement, words));
    sentences
}

pub fn changed(change: Option<Change>, unit: Unit, words: Words) -> Cell {
    cell(words.value(unit, change.map(|change| change.value)), change)
}

fn verdict_word(trial: &Judged) -> &'static str {
    if trial.is_only_screened() {
        "replayed once"
    } else if trial.judgement.verdict == Verdict::Better && trial.judgement.harms_filtered_out {
        "better, but other jobs pay"
    } else {
        trial.judgement.verdict.word()
    }
}

pub fn ranking(answer: &Answer, words: Words) -> Table {
    let mut table = Table::new([
        "Change".into(),
        words.label(MEAN_DELAY),
        "Interval".into(),
        "Longest delay".into(),
        "Verdict".into(),
    ]);
    if let Some(delay) = answer.baseline.metrics.delay_min {
        let [mean, longest] = [delay.mean, delay.max].map(|time| words.value(Unit::Minutes, time));
        table.row([AS_IT_IS.into(), mean, String::new(), longest, String::new()]);
    }
    table.with_rows(answer.all_trials().map(|trial| {
        let [mean, longest] = [MEAN_DELAY, LONGEST_DELAY]
            .map(|metric| changed(trial.judgement.changes[metric], Unit::Minutes, words));
        let spread = interval(trial.mean_delay().filter(|_| !trial.is_only_screened()));
        [
            trial.text.as_str().into(),
            mean,
            spread.into(),
            longest,
            verdict_word(trial).into(),
        ]
    }))
}

pub fn metrics_table(trial: &Judged, words: Words, is_shown: impl Fn(usize) -> bool) -> Table {
    let changes = trial
        .judgement
        .changes
        .iter()
        .enumerate()
        .filter(|&(at, _)| is_shown(at));
    let rows = changes.filter_map(|(at, &change)| {
        let (unit, before) = (METRICS[at].unit, change?.baseline);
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

pub fn add_details(document: &mut Document, answer: &Answer, words: Words) {
    for trial in answer.all_trials() {
        document.heading(format!("{}: {}", trial.text, verdict_word(trial)));
        document.text(grounds(&answer.baseline, trial, words).join(" "));
        document.table(metrics_table(trial, words, |_| true));
    }
}

pub fn chart(trials: &[Judged]) -> Chart {
    let share = |trial: &Judged| {
        trial
            .mean_delay()
            .map_or(0.0, |change| 100.0 * change.share().min(3.0))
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
