//! Builds the report of `ares train`: the model's error, the features that it relies on, and the
//! result of any search for its settings.

use super::{audit, words};
use crate::core::learn::Learner;
use crate::core::learn::search::{Search, Trial};
use crate::core::learn::validate::Scores;
use crate::core::model::{Scorer, Trees};
use crate::edges::input::JobTable;
use crate::fronts::report::chart::{Axis, BLUE, Chart, Mark, Series};
use crate::fronts::report::numbers::{counted, figure};
use crate::fronts::report::{Document, Table};
use crate::studies::train::{CloserLook, Training};

pub fn kind(trees: &Trees) -> String {
    let count = trees.ensemble.tree_count();
    let Some(params) = &trees.params else {
        return if count == 1 {
            "single imported tree".into()
        } else {
            format!("sum of {count} imported trees")
        };
    };
    let monotone = if params.directions.is_empty() {
        ""
    } else {
        "monotone "
    };
    match params.learner {
        Learner::Forest => format!("{monotone}random forest of {}", counted(count, "tree")),
        Learner::Boosted => format!("{monotone}model of {}", counted(count, "boosted tree")),
    }
}

/// Builds the document. `look` is given only if an HTML report will be written.
pub fn document(jobs: &JobTable, training: &Training, look: Option<&CloserLook>) -> Document {
    let (mut document, labels) = (
        Document::new("The priority model", look.is_some()),
        &training.audit,
    );
    let Scorer::Trees(trees) = &training.model.scorer else {
        return document;
    };
    document.is_synthetic = training
        .model
        .provenance
        .as_ref()
        .is_some_and(|provenance| provenance.synthetic);
    document.verdict.push(format!(
        "Trained a {} on {}.",
        kind(trees),
        counted(jobs.len(), "labelled job")
    ));
    document.verdict.push(match training.validation {
        Some((folds, scores)) => format!(
            "In {folds}-fold validation, its root mean squared error (RMSE) is {:.2}, its mean \
             absolute error (MAE) is {:.2} and its R² is {:.3}.",
            scores.rmse,
            scores.mae,
            scores.r2.unwrap_or(0.0)
        ),
        None => "Pass --cv 10 to measure its error on rows that it has not seen.".into(),
    });
    if let Some((free, (_, scores))) = training
        .rivals
        .iter()
        .find(|rival| rival.name == "unconstrained")
        .zip(training.validation)
    {
        let cost = scores.rmse - free.scores.rmse;
        document.verdict.push(format!(
            "Making the model monotone (unable to go the wrong way on a feature) {} its RMSE by \
             {:.2} ({:.2} without that constraint).",
            if cost > 0.0 { "raises" } else { "lowers" },
            cost.abs(),
            free.scores.rmse
        ));
    } else if !labels.violations.is_empty() {
        let features: Vec<&str> = labels
            .violations
            .iter()
            .map(|violation| violation.feature.as_str())
            .collect();
        document.verdict.push(format!(
            "The labels go the wrong way on {}, and the model learns that too.",
            features.join(" and ")
        ));
    }
    if let Some((_, model_scores)) = training.validation.filter(|_| !training.rivals.is_empty()) {
        let row = |name: &str, scores: Scores| {
            [
                name.to_owned(),
                figure(scores.rmse),
                figure(scores.mae),
                scores.r2.map_or("-".into(), |r2| format!("{r2:.3}")),
            ]
        };
        let rows = [row("this model", model_scores)].into_iter().chain(
            training
                .rivals
                .iter()
                .map(|rival| row(rival.name, rival.scores)),
        );
        document.table(Table::new(["On the same folds", "RMSE", "MAE", "R²"]).with_rows(rows));
    }
    let basis = if training.validation.is_some() {
        "held-out"
    } else {
        "training"
    };
    document.chart(|| {
        let points = jobs
            .labels
            .iter()
            .copied()
            .zip(look.iter().flat_map(|look| &look.predictions).copied())
            .collect();
        let caption = format!(
            "Each point is one of the {basis} rows. On the dashed line the model is exactly right."
        );
        Chart::new(
            "fit",
            "Predicted against label",
            caption,
            Axis::linear("Label (lower is more urgent)"),
        )
        .against_diagonal("Predicted", points)
    });
    if let Some(search) = &training.search {
        add_search(&mut document, search);
    }
    if !training.importances.is_empty() {
        document.heading("What the model relies on");
        let (names, rises) = training
            .importances
            .iter()
            .map(|importance| (importance.feature.clone(), importance.rmse_increase))
            .unzip();
        document.chart(|| {
            let caption =
                format!("How much the error on {basis} rows rises when one feature is shuffled.");
            Chart::new(
                "importance",
                "Permutation importance",
                caption,
                Axis::linear("Rise in RMSE").including(&[0.0]),
            )
            .bars("", names, vec![(String::new(), BLUE, rises)])
        });
        let rows = training
            .importances
            .iter()
            .map(|importance| [importance.feature.clone(), figure(importance.rmse_increase)]);
        document.table(
            Table::new([
                "Feature".to_owned(),
                format!("Rise in RMSE when shuffled ({basis} rows)"),
            ])
            .with_rows(rows),
        );
    }
    let features = training
        .importances
        .iter()
        .map(|importance| importance.feature.as_str());
    words::add_field_legend(&mut document, features);
    let Some(CloserLook {
        of_model,
        thin_spots,
        ..
    }) = look
    else {
        return document;
    };
    document.on_page(|page| {
        page.heading("How each feature moves the priority");
        page.chart(|| audit::effects_chart(&trees.schema, of_model, "model"));
        page.heading("Audit of the labels");
        page.list(audit::findings(labels));
        page.list(
            thin_spots
                .iter()
                .map(|spot| format!("Thin coverage: {}.", spot.message)),
        );
    });
    document
}

type Setting = fn(&Trial) -> f64;

fn add_search(document: &mut Document, search: &Search) {
    document.heading("The search");
    document.text(format!(
        "The search chose {} trees and max-features {}. The errors below were used to make that \
         choice, so they are too optimistic. The error above comes from folds that each ran a \
         separate search.",
        search.best.trees, search.best.max_features
    ));
    let curves: [(&str, &str, &Vec<Trial>, Setting); 2] = [
        ("search-trees", "Trees", &search.by_trees, |trial| {
            trial.trees as f64
        }),
        (
            "search-features",
            "Max features",
            &search.by_max_features,
            |trial| trial.max_features,
        ),
    ];
    for (id, name, trials, setting) in curves {
        let mut table = Table::new(
            [name.to_owned()]
                .into_iter()
                .chain(trials.iter().map(|trial| figure(setting(trial)))),
        );
        table.row(
            ["RMSE".to_owned()]
                .into_iter()
                .chain(trials.iter().map(|trial| format!("{:.3}", trial.rmse))),
        );
        document.table(table);
        document.chart(|| {
            let points: Vec<(f64, f64)> = trials
                .iter()
                .map(|trial| (setting(trial), trial.rmse))
                .collect();
            let series = vec![
                Series::new("", BLUE, Mark::Line(points.clone())),
                Series::new("", BLUE, Mark::Points(points)),
            ];
            Chart::new(
                id,
                format!("Error by {}", name.to_lowercase()),
                "The other setting is at its best value.",
                Axis::linear(name),
            )
            .panel("", Axis::linear("RMSE"), 160, series)
        });
    }
}
