//! What a tuning learned, and whether to use it.

use super::words::{Words, named};
use super::{replay, rule, scorecard, validate, verdict};
use crate::core::stats::percentile;
use crate::fronts::report::chart::{Axis, BLUE, Chart, GREY, Mark, Series, colour, tint};
use crate::fronts::report::numbers::{count, enumerated};
use crate::fronts::report::{Document, Table};
use crate::studies::replay::Setup;
use crate::studies::tune::{Ratios, Trial, Tuning};
use crate::studies::verdict::Verdict;

const FIGURES: [&str; 4] = ["Mean delay", "Bounded slowdown", "Important jobs' delay", "Longest delay"];

fn listed(ratios: Ratios) -> [Option<f64>; 4] {
    [ratios.mean_delay, ratios.bounded_slowdown, ratios.important_delay, ratios.max_delay]
}

/// `name` is what the model is called as a policy.
pub fn document(setup: &Setup, tuning: &Tuning, name: &str, has_page: bool) -> Document {
    let mut document = Document::new(format!("A priority tuned on {}", replay::name(setup)), has_page);
    let (assessment, judged, training) = (&tuning.assessment, tuning.assessment.judged(), &tuning.assessment.training);
    let (pair, words) = (&judged.runs[..2], Words::new(setup.words, &judged.runs));
    let (baseline, jobs) = (named(&pair[0].policy), count(pair[0].metrics.delay_min.map_or(0, |delay| delay.jobs)));
    let part = if assessment.unseen.is_some() { "unseen" } else { "training" };
    document.is_synthetic = setup.is_synthetic();
    document.verdict.extend(verdict::candidates(pair).flat_map(|tuned| verdict::on(&pair[0], tuned, words)));
    let is_better = verdict::candidates(pair).any(|(_, judgement)| judgement.verdict == Verdict::Better);
    document.verdict.push(match assessment.unseen {
        None => {
            "Nothing was held back, so this is measured on the jobs that it was tuned on, which flatters it.".into()
        }
        Some(_) if is_better && !assessment.recommended => {
            format!(
                "On the {jobs} jobs that were held back from the search, it misses your limits: {}.",
                enumerated(&assessment.shortfalls)
            )
        }
        Some(_) if assessment.recommended && !is_better => {
            format!(
                "On the {jobs} jobs that were held back from the search, its losses are within the limits that you set."
            )
        }
        Some(_) => format!("This is measured on the {jobs} jobs that were held back from the search."),
    });
    document.verdict.extend(tuning.fidelity.as_ref().map(validate::caution));
    document.next = Some(match assessment.recommended {
        true => format!("replay later jobs under {baseline} and {}, to check that the gain holds.", named(name)),
        false => {
            format!("tune on a longer or busier window, or replay other jobs under {baseline} and {}.", named(name))
        }
    });
    replay::add_scorecard(&mut document, setup, pair, words);
    rule::add_words(&mut document, &tuning.model);
    document.fold();
    rule::add_formula(&mut document, &tuning.model);
    document.heading("Training against unseen jobs");

    let mut columns = vec![("tuned, training".to_owned(), tint(BLUE, 0.45), training.ratios)];
    columns.extend(assessment.unseen.iter().map(|unseen| ("tuned, unseen".to_owned(), BLUE, unseen.ratios)));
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
    document.heading(format!("All figures of the {part} jobs"));
    document.table(scorecard::all_figures(&judged.runs, words));
    replay::estimates(&mut document, &judged.runs[..2]);
    document.heading("The search");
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
        (true, true) => "has a lower mean than the tuned model in this replay, and no longer worst case",
        (true, false) => "has a lower mean than the tuned model, but a longer worst case",
        (false, _) => "has no lower mean than the tuned model",
    };
    format!("The best classical order on the {part} jobs is {}, which {outcome}.", named(&rival.policy))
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
