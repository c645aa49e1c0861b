//! Builds the report of `ares tune`: what the search learned, and whether to use the result.
//! `weights` reuses parts of it for the tuning of Slurm's settings.

use super::words::{Words, named};
use super::{replay, rule, scorecard, validate, verdict};
use crate::core::model::SiteMap;
use crate::core::stats::percentile;
use crate::fronts::report::chart::{Axis, BLUE, Chart, GREY, Mark, Series, colour, tint};
use crate::fronts::report::numbers::{count, counted, percent};
use crate::fronts::report::{Document, Table};
use crate::studies::replay::Setup;

use crate::studies::tune::{Assessment, Ratios, Standing, Step, Target, Trial, Tuning};
use crate::studies::verdict::Verdict;
use crate::studies::verdict::metrics::Unit;

const METRICS: [&str; 4] = [
    "Mean delay",
    "Bounded slowdown",
    "Important jobs' delay",
    "Longest delay",
];

pub const TOO_QUIET: &str = "The jobs that were held back for testing hardly queued while other \
    jobs were still arriving, so they cannot show whether the policy helps.";

/// Suggests what to do about a result that should not be adopted. There is no suggestion if the
/// advice is only withheld, because the verdict already explains that.
pub(super) fn way_forward(assessment: &Assessment) -> Option<String> {
    match assessment.verdict {
        Verdict::Better => None,
        Verdict::Mixed => Some(
            "tune on more jobs, or use --objective to give weight to the metric that got worse."
                .into(),
        ),
        _ if assessment.is_too_quiet => Some(
            "tune on a busier part of the trace, or set --holdback-from to a time before its last \
             congestion."
                .into(),
        ),
        _ => Some("tune on a longer or busier part of the trace.".into()),
    }
}

fn listed(ratios: Ratios) -> [Option<f64>; 4] {
    [
        ratios.mean_delay,
        ratios.bounded_slowdown,
        ratios.important_delay,
        ratios.max_delay,
    ]
}

/// Builds the document. `name` is the model's name as a policy.
pub fn document(setup: &Setup, tuning: &Tuning, name: &str, has_page: bool) -> Document {
    let mut document = Document::new(
        format!("A priority tuned on {}", replay::name(setup)),
        has_page,
    );
    let (assessment, judged, training) = (
        &tuning.assessment,
        tuning.assessment.judged(),
        &tuning.assessment.training,
    );
    let (pair, words) = (&judged.runs[..2], Words::new(setup.words, &judged.runs));
    let baseline = named(&pair[0].policy);
    let part = if assessment.unseen.is_some() {
        "unseen"
    } else {
        "training"
    };
    add_verdict(&mut document, setup, assessment, name);
    document.next = match assessment.is_recommended() {
        true => Some(match tuning.target {
            Target::Ares => {
                format!("check the gain on later jobs, and run it with `ares serve {name}`.")
            }
            Target::Onnx => {
                format!(
                    "check the gain on later jobs, and ship it with `ares export {name} -o \
                     policy.onnx`."
                )
            }
            Target::Slurm => {
                let site = tuning.model.steering.site.as_ref();
                let every = site.map_or(SiteMap::DEFAULT_REFRESH, SiteMap::refresh);
                let filter = match site.is_some_and(|site| site.is_filtered) {
                    true => " and the same --where",
                    false => "",
                };
                format!(
                    "check the gain on later jobs, and try it with `ares advise {name} --every \
                     {every}`{filter}."
                )
            }
        }),
        // The target has become ONNX because no service can schedule this cluster.
        false
            if assessment.verdict == Verdict::Better
                && tuning.target == Target::Onnx
                && !tuning.model.steering.needs_besides_a_score().is_empty() =>
        {
            Some("tune again with --for onnx or --for slurm.".into())
        }
        false => way_forward(assessment),
    };
    replay::add_scorecard(&mut document, setup, pair, words);
    rule::add_words(&mut document, &tuning.model, tuning.labelled.is_some());
    if let Some(share) = tuning
        .labelled
        .as_ref()
        .and_then(|labelled| labelled.disagreement)
    {
        document.text(format!(
            "The model orders {} of the pairs of waiting jobs differently from the formula that \
             produced its labels.",
            percent(share)
        ));
    }
    document.fold();
    rule::add_formula(&mut document, &tuning.model);
    document.heading("Results on the training jobs and on unseen jobs");

    let mut columns = vec![(
        "tuned, training".to_owned(),
        tint(BLUE, 0.45),
        training.ratios,
    )];
    columns.extend(
        assessment
            .unseen
            .iter()
            .map(|unseen| ("tuned, unseen".to_owned(), BLUE, unseen.ratios)),
    );
    columns.extend(judged.classical_ratios.map(|ratios| {
        (
            format!("{}, {part}", judged.runs[2].policy),
            colour(2),
            ratios,
        )
    }));
    let rows: Vec<usize> = (0..METRICS.len())
        .filter(|&row| {
            columns
                .iter()
                .any(|(.., ratios)| listed(*ratios)[row].is_some())
        })
        .collect();
    let mut table = Table::new(
        [format!("Ratio to {baseline}")]
            .into_iter()
            .chain(columns.iter().map(|(name, ..)| name.clone())),
    );
    for &row in &rows {
        table.row(
            [METRICS[row].to_owned()]
                .into_iter()
                .chain(columns.iter().map(|(.., ratios)| {
                    listed(*ratios)[row].map_or("-".into(), |ratio| format!("{ratio:.2}"))
                })),
        );
    }
    document.table(table);
    document.text(format!("{} {}", classical(judged, part), spread(judged, part)).trim());
    document.chart(|| {
        let series = columns.iter().map(|(name, shade, ratios)| {
            (
                name.clone(),
                *shade,
                rows.iter()
                    .map(|&row| listed(*ratios)[row].unwrap_or(0.0))
                    .collect(),
            )
        });
        let mut chart = Chart::new(
            "ratios",
            "Results on the training jobs and on unseen jobs",
            "Shorter bars are better; the dashed line is the baseline.",
            Axis::linear(&format!("Ratio to {baseline}")),
        )
        .bars(
            "",
            rows.iter().map(|&row| METRICS[row].into()).collect(),
            series.collect(),
        );
        chart.panels[0].series.push(Series::new(
            "",
            GREY,
            Mark::Dashed(vec![(1.0, -0.5), (1.0, rows.len() as f64 - 0.5)]),
        ));
        chart
    });
    document.heading(format!("All metrics of the {part} jobs"));
    document.table(scorecard::all_metrics(&judged.runs, words));
    replay::estimates(&mut document, &judged.runs[..2]);
    document.heading("Window by window");
    document.table(windows(assessment, &baseline, words));
    document.heading("The finalists");
    document.table(finalists(&tuning.finalists));
    document.text(format!(
        "The first finalist is the chosen model. The values are ratios to the baseline on the \
         training jobs, and the objective includes the penalties for exceeding a limit. The whole \
         window has {}",
        replay::settings(setup, &judged.runs[..1])
    ));
    if let Some(last) = tuning.steps.last() {
        document.heading("The search");
        document.text(format!(
            "The search tried {}.",
            counted(last.evaluations, "formula")
        ));
        add_search(&mut document, &tuning.steps);
    }
    document
}

pub(super) fn add_verdict(
    document: &mut Document,
    setup: &Setup,
    assessment: &Assessment,

    name: &str,
) {
    let pair = &assessment.judged().runs[..2];
    let (words, jobs) = (
        Words::new(setup.words, pair),
        counted(
            pair[0].metrics.delay_min.map_or(0, |delay| delay.jobs),
            "job",
        ),
    );
    document.is_synthetic = setup.is_synthetic;
    document.verdict.push(verdict::headline(
        assessment.verdict,
        assessment.advice,
        name,
        &pair[0].policy,
    ));
    if assessment.is_too_quiet {
        document.verdict.push(TOO_QUIET.into());
    } else {
        document.verdict.extend(
            verdict::candidates(pair).flat_map(|tuned| verdict::grounds(&pair[0], tuned, words)),
        );
    }
    document.verdict.push(match assessment.unseen {
        None => "No jobs were held back for testing, so this is measured on the jobs used for \
            tuning, and is likely to be too optimistic."
            .into(),
        Some(_) if assessment.has_larger_holdback => format!(
            "This is measured on {jobs} that the tuning did not see. The held-back part was \
             enlarged, because the last jobs alone queued too little to test a policy."
        ),
        Some(_) => format!("This is measured on {jobs} that the tuning did not see."),
    });
    document
        .verdict
        .extend(assessment.judged().fidelity.as_ref().map(validate::caution));
}

pub(super) fn add_search(document: &mut Document, steps: &[Step]) {
    document.chart(|| {
        let line = |of: fn(&Step) -> f64| {
            Mark::Line(
                steps
                    .iter()
                    .map(|step| (step.evaluations as f64, of(step).exp()))
                    .collect(),
            )
        };
        let series = vec![
            Series::new(
                "best of each generation",
                tint(BLUE, 0.4),
                line(|step| step.loss),
            ),
            Series::new("best so far", BLUE, line(|step| step.best_loss)),
        ];
        let caption = "The lines show the objective on the training replays, including its \
            penalties, as a ratio to the baseline. Lower is better.";
        Chart::new(
            "search",
            "Progress of the search",
            caption,
            Axis::linear("Candidates tried"),
        )
        .panel("", Axis::linear("Objective"), 220, series)
    });
}

pub(super) fn windows(assessment: &Assessment, baseline: &str, words: Words) -> Table {
    let unit = words.unit(Unit::Minutes);
    let delay_headers = [
        format!("Mean under {baseline} ({unit})"),
        "tuned".into(),
        format!("Longest ({unit})"),
        "tuned".into(),
    ];
    let rows = assessment
        .windows
        .0
        .iter()
        .zip(1..)
        .map(|(window, number)| {
            let delays = [window.mean_delay_min, window.max_delay_min].concat();
            [
                format!(
                    "{number}, {}",
                    if window.is_unseen {
                        "unseen"
                    } else {
                        "training"
                    }
                ),
                count(window.jobs),
            ]
            .into_iter()
            .chain(
                delays
                    .into_iter()
                    .map(move |delay| words.value(Unit::Minutes, delay)),
            )
        });
    Table::new(
        ["Window".into(), "Jobs".into()]
            .into_iter()
            .chain(delay_headers),
    )
    .with_rows(rows)
}

fn finalists(standings: &[Standing]) -> Table {
    let row = |Standing {
                   name,
                   mean_delay,
                   max_delay,
                   loss,
                   ..
               }: &Standing| {
        let ratios = [Some(*mean_delay), *max_delay, Some(loss.exp())];
        [name.clone()]
            .into_iter()
            .chain(ratios.map(|ratio| ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"))))
    };
    Table::new(["Finalist", "Mean delay", "Longest, at worst", "Objective"])
        .with_rows(standings.iter().map(row))
}

/// Compares the tuned model with the best classical order, if one was replayed.
fn classical(trial: &Trial, part: &str) -> String {
    let Some((rival, ratios)) = trial.runs.get(2).zip(trial.classical_ratios) else {
        return String::new();
    };
    let outcome = match (
        ratios.mean_delay < trial.ratios.mean_delay,
        ratios.max_delay <= trial.ratios.max_delay,
    ) {
        (true, true) => {
            "has a lower mean delay than the tuned model in this replay, and a longest delay that \
             is no higher"
        }
        (true, false) => "has a lower mean delay than the tuned model, but a higher longest delay",
        (false, _) => "does not have a lower mean delay than the tuned model",
    };
    format!(
        "The best classical order on the {part} jobs is {}, which {outcome}.",
        named(&rival.policy)
    )
}

/// Says how much the gain in mean delay varies between periods, if there are at least two.
fn spread(trial: &Trial, part: &str) -> String {
    let mut ratios = trial.period_ratios.clone();
    let better = ratios.iter().filter(|&&ratio| ratio < 1.0).count();
    let (2.., [Some(least), Some(median), Some(most)]) = (
        ratios.len(),
        [0, 50, 100].map(|percent| percentile(&mut ratios, percent)),
    ) else {
        return String::new();
    };
    format!(
        "By {0}, the tuned model's mean delay is {least:.2} to {most:.2} times the baseline's \
         (median {median:.2}), and lower in {better} of {1} {part} {0}s.",
        trial.period,
        ratios.len()
    )
}
