//! Builds the report of `ares inspect` for a model file: the kind of model, its features, its
//! origin and its formula.

use super::inspect::Facts;
use super::{rule, train, words};
use crate::core::features::Schema;
use crate::core::keyword::Keyword;
use crate::core::model::{Fingerprint, Model, Scorer, Steering};
use crate::fronts::report::numbers::count;
use crate::fronts::report::{Document, Table};
use crate::studies::verdict::Advice;
use serde_json::{Value, json};

pub(super) fn features_table(schema: &Schema) -> Table {
    Table::new(["Feature", "Encoding", "Range"]).with_rows(schema.features.iter().map(|feature| {
        let range = feature.range.map(|(least, most)| {
            format!(
                "{} to {}",
                schema.show(feature, least),
                schema.show(feature, most)
            )
        });
        [
            feature.name.clone(),
            feature.encoding_name(),
            range.map_or_else(String::new, |range| format!("from {range}")),
        ]
    }))
}

/// Adds the cluster on which `tune` judged the model, and the advice that it gave.
fn add_judgement(facts: &mut Facts, model: &Model) {
    if let Some(conditions) = &model.steering.conditions {
        let rounds = match conditions.round.0 {
            0 => String::new(),
            _ => format!(", with a round every {}", conditions.round),
        };
        let text = format!(
            "a capacity of {}, under the admission rule {}{rounds}",
            count(conditions.load.capacity as usize),
            words::named(&conditions.admission)
        );
        facts.list.fact("Judged on", text);
    }
    if let Some(promise) = model.promise() {
        let (advice, text) = match &promise.shortfalls[..] {
            [] => (Advice::Adopt, "adopt this model".into()),
            reasons => (
                Advice::Keep,
                format!("keep the baseline, since {}", reasons.join(", and ")),
            ),
        };
        facts.add("advice", advice, "Advice of tune", text);
    }
}

pub fn document(
    model: &Model,
    file: &Fingerprint,
    format_version: Option<u32>,
) -> (Document, Value) {
    let mut facts = Facts::default();
    match &model.scorer {
        Scorer::Trees(trees) => {
            let text = format!(
                "a {}, with {} nodes",
                train::kind(trees),
                count(trees.ensemble.node_count())
            );
            facts.add(
                "kind",
                trees
                    .params
                    .as_ref()
                    .map_or("imported", |params| params.learner.word()),
                "Model",
                text,
            );
            if let Some(params) = &trees.params {
                let depth = params
                    .max_depth
                    .map_or("none".into(), |depth| depth.to_string());
                let text = format!(
                    "trees {}, max-features {}, max-depth {depth}, min-leaf {}, bootstrap {}, \
                     learning-rate {}",
                    params.trees,
                    params.max_features,
                    params.min_leaf,
                    params.bootstrap,
                    params.learning_rate
                );
                facts.add("parameters", params, "Parameters", text);
            }
            facts
                .json
                .insert("features".into(), json!(trees.schema.features));
            facts.more.push(features_table(&trees.schema));
        }
        _ if model.steering.plan.is_some() => {
            facts.add("kind", "plan", "Model", "the order `plan`")
        }
        Scorer::Rule(_) | Scorer::Linear(_) => facts.add("kind", "rule", "Model", "a rule"),
    }
    if let Some(tokens) = model.steering.tokens {
        facts.add("tokens", tokens, "Tokens", tokens.word());
    }
    if let importance @ [_, ..] = &model.steering.importance[..] {
        facts.add("importance", importance, "Importance", importance.join(","));
    }
    if let (Some(provenance), Some(version)) = (&model.provenance, format_version) {
        facts.add(
            "format_version",
            version,
            "Format version",
            format!("{version}, written by ares {}", provenance.ares_version),
        );
        facts.add(
            "checksum",
            &file.sha256,
            "Checksum",
            format!("verified; SHA-256 {}", file.sha256),
        );
        if model.is_imported() {
            facts.add(
                "trained_on",
                provenance,
                "Imported from",
                &provenance.trained_on.file,
            );
        } else {
            facts.add("seed", provenance.seed, "Seed", provenance.seed);
            let synthetic = if provenance.synthetic {
                "synthetic "
            } else {
                ""
            };
            let against = provenance
                .baseline
                .as_ref()
                .map(|baseline| format!(", against {baseline}"))
                .unwrap_or_default();
            let text = format!(
                "{} {synthetic}jobs of {}{against}",
                count(provenance.rows),
                provenance.trained_on.file
            );
            facts.add("trained_on", provenance, "Trained on", text);
        }
        facts
            .list
            .fact("", format!("SHA-256 {}", provenance.trained_on.sha256));
        if let Some(trace) = &provenance.tuned_on {
            facts.add("tuned_on", trace, "Tuned on", &trace.file);
        }
        provenance.cv.iter().for_each(|cv| {
            facts.list.fact(
                "Validation",
                format!("RMSE {:.2}, MAE {:.2}", cv.rmse, cv.mae),
            )
        });
    }
    add_judgement(&mut facts, model);
    let mut document = Document::default();
    [facts.list]
        .into_iter()
        .chain(facts.more)
        .for_each(|table| document.table(table));
    if let Scorer::Trees(trees) = &model.scorer {
        let names = trees
            .schema
            .features
            .iter()
            .map(|feature| feature.name.as_str());
        words::add_field_legend(&mut document, names);
    }
    if model.formula().is_some() || model.aging().is_some() || model.steering != Steering::default()
    {
        if model.formula().is_some() {
            rule::add_words(&mut document, model, false);
        }
        rule::add_formula(&mut document, model);
        facts.json.insert("rule".into(), rule::json(model));
    }
    (document, facts.json.into())
}
