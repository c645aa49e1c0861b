//! What a tuning learned, and whether to use it.

use super::{replay, validate, verdict};
use crate::core::model::{Model, Reserve};
use crate::core::stats::percentile;
use crate::fronts::report::chart::{Axis, BLUE, Chart, GREY, Mark, Series, colour, tint};
use crate::fronts::report::numbers::{count, enumerated};
use crate::fronts::report::{Document, Table};
use crate::studies::replay::Setup;
use crate::studies::tune::{Ratios, Trial, Tuning};

/// A model's formula and all else that it sets, for an operator to read.
pub fn add_rule(document: &mut Document, model: &Model) {
    let steering = &model.steering;
    document.heading("The rule (the lowest score goes first; times are in minutes)");
    model.formula().into_iter().for_each(|formula| document.code(format!("score = {formula}")));
    let notes = [
        steering.guard.map(|guard| format!("Guard: a job goes first once it has waited {guard}.")),
        steering.history.as_ref().map(|memory| format!("Estimates come from finished jobs; the model remembers {} classes of them.", count(memory.classes()))),
        steering.reserve.map(|reserve| {
            let running = if reserve.running_factor < Reserve::UP_TO_LIMIT { format!("{} times its estimate", reserve.running_factor) } else { "until its limit".into() };
            format!("Backfilling takes a waiting job to run {} times its estimate (its limit, beside an overdue job), and a running job {running}.", reserve.waiting_factor)
        }),
        steering.victims.map(|weights| {
            format!("Within the X rule, the job with the highest {} * ln(tokens) {:+} * ln(1 + remaining) {:+} * ln(1 + wait) yields first.", weights.log_tokens, weights.log_remaining, weights.log_waited)
        }),
        steering.site.as_ref().map(|site| {
            format!("As Slurm's site factor: {} at a score of {} or less, falling to 0 at {}. Tuned for the weights {}.", site.range, site.scores.0, site.scores.1, site.tuned_for)
        }),
    ];
    document.list(notes.into_iter().flatten());
}

const FIGURES: [&str; 4] = ["Mean delay", "Bounded slowdown", "Important jobs' delay", "Longest delay"];

fn listed(ratios: Ratios) -> [Option<f64>; 4] {
    [ratios.mean_delay, ratios.bounded_slowdown, ratios.important_delay, ratios.max_delay]
}

pub fn document(setup: &Setup, tuning: &Tuning, has_page: bool) -> Document {
    let mut document = Document::new("A priority tuned on the trace", has_page);
    let (judged, training) =
        (tuning.verdict.unseen.as_ref().unwrap_or(&tuning.verdict.training), &tuning.verdict.training);
    let (baseline, jobs) = (&judged.runs[0].policy, judged.runs[0].metrics.delay_min.map_or(0, |delay| delay.jobs));
    let part = if tuning.verdict.unseen.is_some() { "unseen" } else { "training" };
    document.verdict.push(match &tuning.verdict.shortfalls[..] {
        [] => format!(
            "On the {} jobs held back from training, the tuned model beats {baseline} within the limits set.",
            count(jobs)
        ),
        shortfalls => format!(
            "Keep the baseline, {baseline}: the tuned model is not shown to be better on unseen jobs, since {}.",
            enumerated(shortfalls)
        ),
    });
    document.verdict.extend(verdict::against(&judged.runs[0], &judged.runs[1], "").into_iter().take(2));
    document.verdict.extend(tuning.fidelity.as_ref().map(validate::caution));

    let mut columns = vec![("tuned, training".to_owned(), tint(BLUE, 0.45), training.ratios)];
    columns.extend(tuning.verdict.unseen.iter().map(|unseen| ("tuned, unseen".to_owned(), BLUE, unseen.ratios)));
    columns.extend(
        judged.classical_ratios.map(|ratios| (format!("{}, {part}", judged.runs[2].policy), colour(2), ratios)),
    );
    let rows: Vec<usize> =
        (0..FIGURES.len()).filter(|&row| columns.iter().any(|(.., ratios)| listed(*ratios)[row].is_some())).collect();
    let mut table =
        Table::new([format!("Ratio to {baseline}")].into_iter().chain(columns.iter().map(|(name, ..)| name.clone())));
    for &row in &rows {
        table.row([FIGURES[row].to_owned()].into_iter().chain(
            columns.iter().map(|(.., ratios)| listed(*ratios)[row].map_or("-".into(), |ratio| format!("{ratio:.2}"))),
        ));
    }
    document.table(table);
    document.text(format!("{} {}", classical(judged, part), spread(judged, part)).trim());
    document.chart(|| {
        let series = columns.iter().map(|(name, shade, ratios)| {
            (name.clone(), *shade, rows.iter().map(|&row| listed(*ratios)[row].unwrap_or(0.0)).collect())
        });
        let mut chart = Chart::new(
            "ratios",
            "Training against unseen results",
            "Shorter bars are better; the dashed line is the baseline.",
            Axis::linear(&format!("Ratio to {baseline}")),
        )
        .bars("", rows.iter().map(|&row| FIGURES[row].into()).collect(), series.collect());
        chart.panels[0].series.push(Series::new(
            "",
            GREY,
            Mark::Dashed(vec![(1.0, -0.5), (1.0, rows.len() as f64 - 0.5)]),
        ));
        chart
    });
    add_rule(&mut document, &tuning.model);
    document.heading(format!("On the {part} jobs"));
    document.table(replay::side_by_side(&judged.runs));
    replay::estimates(&mut document, &judged.runs[..2]);
    let evaluations = tuning.steps.last().map_or(0, |step| step.evaluations);
    document.text(format!(
        "{} candidates were tried. The whole window: {}",
        count(evaluations),
        replay::settings(setup, &judged.runs[..1])
    ));
    document.chart(|| {
        let line = |of: fn(&crate::studies::tune::Step) -> f64| {
            Mark::Line(tuning.steps.iter().map(|step| (step.evaluations as f64, of(step).exp())).collect())
        };
        let series = vec![
            Series::new("best of each generation", tint(BLUE, 0.4), line(|step| step.loss)),
            Series::new("best so far", BLUE, line(|step| step.best_loss)),
        ];
        let caption =
            "The objective on the training replays, with its penalties, as a ratio to the baseline. Lower is better.";
        Chart::new("search", "Progress of the search", caption, Axis::linear("Candidates tried")).panel(
            "",
            Axis::linear("Objective"),
            220,
            series,
        )
    });
    document
}

fn classical(trial: &Trial, part: &str) -> String {
    let Some((rival, ratios)) = trial.runs.get(2).zip(trial.classical_ratios) else { return String::new() };
    let outcome = match (ratios.mean_delay < trial.ratios.mean_delay, ratios.max_delay <= trial.ratios.max_delay) {
        (true, true) => "beats the tuned model on the mean, with no longer worst case",
        (true, false) => "has a lower mean than the tuned model, but a longer worst case",
        (false, _) => "does not beat the tuned model on the mean",
    };
    format!("The best classical order on the {part} jobs is {}, which {outcome}.", rival.policy)
}

fn spread(trial: &Trial, part: &str) -> String {
    let mut ratios = trial.period_ratios.clone();
    let better = ratios.iter().filter(|&&ratio| ratio < 1.0).count();
    let [Some(least), Some(median), Some(most)] = [0, 50, 100].map(|percent| percentile(&mut ratios, percent)) else {
        return String::new();
    };
    format!(
        "By {0}, the tuned model's mean delay is {least:.2} to {most:.2} times the baseline's (median {median:.2}), and lower in {better} of {1} {part} {0}s.",
        trial.period,
        ratios.len()
    )
}

/// The same as [`add_rule`], for scripts.
pub fn rule_json(model: &Model) -> serde_json::Value {
    let steering = &model.steering;
    serde_json::json!({
        "score": model.formula(), "guard": steering.guard, "estimates_from_history": steering.history.is_some(),
        "reserve": steering.reserve, "victims": steering.victims, "site": steering.site,
    })
}
