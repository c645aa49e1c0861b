//! Describes a model in words, in a chart and as a formula, for the reports of `ares tune` and
//! `ares inspect`.

use super::words::capitalised;
use crate::core::error::printable;
use crate::core::model::{
    Guard, LinearScore, Model, PlanSettings, Reserve, Rule, Scorer, SiteMap, Term,
};
use crate::core::stats::rounded;
use crate::core::workload::time::{HOUR, spoken};
use crate::fronts::report::Document;
use crate::fronts::report::chart::{Axis, BLUE, Chart};
use crate::fronts::report::numbers::{count, counted, enumerated};

/// Converts each trait's weight into a head start: the hours that a job of one token must wait to
/// gain the same score. Each entry has a chart label, a phrase and the hours. The largest head
/// start comes first.
fn head_starts(score: &LinearScore) -> Vec<(&'static str, &'static str, f64)> {
    let Some(&(_, per_hour)) = score
        .terms
        .iter()
        .find(|&&(term, weight)| term == Term::Wait && weight < 0.0)
    else {
        return Vec::new();
    };
    let squared = score
        .terms
        .iter()
        .find(|(term, _)| *term == Term::SquaredWait);
    let (slope, curvature) = (
        -per_hour,
        squared.map_or(0.0, |&(_, weight)| (-weight).max(0.0)),
    );
    // This is the root of the quadratic, written in a form that also works when the curvature is 0.
    let hours_for = |points: f64| {
        2.0 * points / (slope + (slope * slope + 4.0 * curvature * points.abs()).sqrt())
    };
    let worth = |&(term, weight): &(Term, f64)| {
        let (short, long, step) = match term {
            Term::Important => ("Important", "being important", -1.0),
            Term::X => ("A level higher", "each level of importance", 1.0),
            Term::Sla => ("An SLA", "an SLA (a promised finish time)", -1.0),
            Term::SlaIfUnimportant => (
                "An SLA, if not important",
                "the extra credit for an SLA on a job that is not important",
                -1.0,
            ),
            Term::LogTokens => ("Half the size", "half the size", 2f64.ln()),
            Term::LogRemaining => ("Half as long", "half the expected run time", 2f64.ln()),
            Term::LogLimit => ("Half the limit", "half the time limit", 2f64.ln()),
            Term::Wait | Term::WideWait | Term::SquaredWait | Term::ImportantWait => return None,
        };
        Some((short, long, hours_for(weight * step)))
    };
    let mut all: Vec<_> = score.terms.iter().filter_map(worth).collect();
    all.sort_by(|a, b| b.2.abs().total_cmp(&a.2.abs()));
    all
}

/// Returns the words that follow the guard's wait in a sentence.
fn follows(guard: Guard) -> String {
    let parts = [
        (
            guard.backlog_factor > 0.0,
            ", or longer after a large backlog",
        ),
        (
            guard.urgent_first,
            ". Important jobs, and then jobs with an SLA (a promised finish time), always stay in \
             front",
        ),
    ];
    parts
        .into_iter()
        .filter_map(|(applies, words)| applies.then_some(words))
        .collect()
}

fn describe_plan(plan: PlanSettings) -> String {
    format!(
        "The model is the order `plan`: it plans the queue using predicted run times, and aims to \
         keep every wait below {} times the baseline's longest wait.",
        plan.deadline
    )
}

/// Describes a model whose score is not a sum of terms.
fn describe_steering(model: &Model, is_new_forest: bool) -> String {
    let what = match model.formula() {
        Some(formula) => match Rule::classical().find(|&(_, known)| known == formula) {
            Some((name, _)) => format!("The model is the classical order `{name}`."),
            None => format!("The model ranks by {formula}."),
        },
        None if is_new_forest => "The model is a random forest, trained on labels that come from \
            replays."
            .into(),
        None => "The model's trees are unchanged.".into(),
    };
    let history = model
        .steering
        .history
        .as_ref()
        .map(|_| " Run times are estimated from finished jobs.");
    let guard = model.steering.guard.map(|guard| {
        format!(
            " A job goes first once it has waited {}{}.",
            spoken(guard.least.0),
            follows(guard)
        )
    });
    format!(
        "{what}{}{}",
        history.unwrap_or_default(),
        guard.unwrap_or(
            " It has no guard, which would move a job to the front after a long wait.".into()
        )
    )
}

pub fn add_words(document: &mut Document, model: &Model, is_new_forest: bool) {
    match (model.steering.plan, &model.scorer) {
        (Some(plan), _) => document.text(describe_plan(plan)),
        (None, Scorer::Linear(score)) => add_head_starts(document, model, score),
        (None, _) => document.text(describe_steering(model, is_new_forest)),
    }
}

fn add_head_starts(document: &mut Document, model: &Model, score: &LinearScore) {
    const MOST_NAMED: usize = 3;
    let starts = head_starts(score);
    let (unit, name) = if starts.first().is_some_and(|first| first.2.abs() >= 2.0) {
        (1.0, "h")
    } else {
        (60.0, "min")
    };
    let shown = |hours: f64| format!("{:.1} {name}", hours * unit);
    let describe = |&(_, what, hours): &(_, &str, f64)| {
        format!(
            "{what} {} {}",
            if hours < 0.0 { "costs" } else { "is worth" },
            shown(hours.abs())
        )
    };
    let traits = capitalised(&enumerated(
        &starts
            .iter()
            .take(MOST_NAMED)
            .map(describe)
            .collect::<Vec<_>>(),
    ));
    let guard = model.steering.guard.map(|guard| {
        format!(
            " A job goes first once it has waited {}{}.",
            shown(guard.least.0 as f64 / HOUR as f64),
            follows(guard)
        )
    });
    if !starts.is_empty() {
        document.text(format!(
            "Under the model, jobs move up the queue as they wait, some faster than others, and \
             some get a head start. {traits} of waiting.{}",
            guard.unwrap_or_default()
        ));
    }
    document.chart(|| {
        let caption = "Each bar shows how much waiting a trait is worth, for the smallest jobs. A \
            bar to the left moves a job back in the queue.";
        let (names, hours) = starts
            .iter()
            .map(|&(name, _, hours)| (name.to_owned(), hours * unit))
            .unzip();
        Chart::new(
            "head-starts",
            "What moves a job up the queue",
            caption,
            Axis::linear(&format!("Head start ({name})")).including(&[0.0]),
        )
        .bars("", names, vec![(String::new(), BLUE, hours)])
    });
}

/// Adds the model's formula and all of its other settings, for an operator to read.
pub fn add_formula(document: &mut Document, model: &Model) {
    let steering = &model.steering;
    document.heading(if model.formula().is_some() {
        "The formula"
    } else {
        "Settings in addition to the trees"
    });
    document.text(
        "The lowest score goes first, and times are in minutes unless their names end in _s.",
    );
    model
        .formula()
        .into_iter()
        .for_each(|formula| document.code(format!("score = {formula}")));

    let notes = [
        steering.plan.map(|_| {
            "Replays and `ares serve` follow the plan, and other commands use this score.".into()
        }),
        model.aging().map(|aging| {
            format!(
                "After a wait of {}, the score falls by {} an hour.",
                spoken(aging.after.0),
                aging.points_per_hour
            )
        }),
        steering
            .guard
            .map(|guard| format!("Guard: a job goes first once it has waited {guard}.")),
        steering.history.as_ref().map(|memory| {
            format!(
                "Estimates come from finished jobs; the model remembers {} classes of them.",
                count(memory.classes())
            )
        }),
        steering.reserve.map(|reserve| {
            let running = if reserve.running_factor < Reserve::UP_TO_LIMIT {
                format!("for {} times its estimate", reserve.running_factor)
            } else {
                "until its time limit".into()
            };
            format!(
                "Backfilling assumes that a waiting job runs for {} times its estimate (or for its \
                 time limit, where it could delay an overdue job), and that a running job runs \
                 {running}.",
                reserve.waiting_factor
            )
        }),
        steering.victims.map(|weights| {
            format!(
                "Among the jobs whose importance (X) lets them be paused, the job with the highest \
                 {} * ln(tokens) {:+} * ln(1 + remaining) {:+} * ln(1 + wait) is paused first.",
                weights.log_tokens, weights.log_remaining, weights.log_waited
            )
        }),
        steering
            .fills
            .then(|| "Jobs also start between rounds, whenever one arrives or ends.".into()),
        steering.site.as_ref().map(|site| {
            let (best, worst) = site.scores.map_or(
                ("the best score in the queue".into(), "the worst".into()),
                |(best, worst)| {
                    (
                        format!("a score of {} or less", rounded(best)),
                        rounded(worst).to_string(),
                    )
                },
            );
            format!(
                "As Slurm's site factor: {} at {best}, falling to 0 at {worst}, and \
                     written every {}. A cycle updates at most {}. Tuned for the weights {}.",
                site.range,
                site.refresh(),
                counted(site.most_updates() as usize, "job"),
                site.tuned_for
            )
        }),
        steering.site.as_ref().and_then(scheduler_note),
        steering
            .site
            .as_ref()
            .filter(|site| site.is_filtered)
            .map(filter_note),
    ];
    document.list(notes.into_iter().flatten());
}

fn filter_note(site: &SiteMap) -> String {
    let stored = match &site.filter[..] {
        [] => "The model does not store the filter.".into(),
        filter => format!("The filter included {}.", printable(&filter.join(" and "))),
    };
    format!(
        "The model was tuned only on the jobs that a filter selected, so give the same --where to \
         `ares advise`. {stored}"
    )
}

/// Lists the settings that `advise` compares with those of the live cluster.
fn scheduler_note(site: &SiteMap) -> Option<String> {
    let settings = site.scheduler.iter();
    let settings = Vec::from_iter(settings.map(|(key, value)| format!("{key}={value}")));
    (!settings.is_empty()).then(|| {
        format!(
            "Tuned for the settings {}. SchedulerParameters and PriorityFlags list only the \
             entries that Ares simulates and that differ from Slurm's defaults.",
            settings.join(" ")
        )
    })
}

/// Returns the same information as [`add_formula`], as JSON.
pub fn json(model: &Model) -> serde_json::Value {
    let steering = &model.steering;
    serde_json::json!({
        "score": model.formula(), "guard": steering.guard, "estimates_from_history": steering.history.is_some(),
        "reserve": steering.reserve, "victims": steering.victims, "fill": steering.fills, "site": steering.site, "plan": steering.plan,
        "conditions": steering.conditions,
    })
}
