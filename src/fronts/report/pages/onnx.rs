//! A model on its way out as ONNX, or on its way in.

use serde_json::{Value, json};

use super::train;
use crate::core::features::{Feature, Origin};
use crate::core::model::{Model, Scorer};
use crate::edges::onnx::{Exported, OUTPUT};
use crate::fronts::report::{Document, Table};

pub fn exported(
    Exported {
        inputs, left_out, ..
    }: &Exported,
) -> (Document, Value) {
    let mut document = Document::default();
    document.verdict.push(format!(
        "Each input is a column of doubles, of shape [N, 1], with NaN for a missing value. The \
         output is {OUTPUT}, and the lowest goes first."
    ));
    document.table(
        Table::new(["Input", "Holds"]).with_rows(inputs.iter().map(|field| {
            let levels = field
                .levels
                .as_ref()
                .map(|levels| format!(": {}", levels.join(", ")));
            [
                field.name.clone(),
                format!("{}{}", field.meaning, levels.unwrap_or_default()),
            ]
        })),
    );
    let names: Vec<&str> = inputs.iter().map(|field| field.name.as_str()).collect();
    let left_out: serde_json::Map<_, _> = left_out
        .iter()
        .map(|(key, text)| (key.to_string(), json!(text)))
        .collect();
    (
        document,
        json!({"inputs": names, "output": OUTPUT, "left_out": left_out}),
    )
}

pub fn imported(model: &Model, higher_is_urgent: bool) -> (Document, Value) {
    let mut document = Document::default();
    let Scorer::Trees(trees) = &model.scorer else {
        return (document, json!({}));
    };
    let sign = if higher_is_urgent {
        "Its scores are negated, so that the"
    } else {
        "The"
    };
    document.verdict.push(format!(
        "The model is a {}. {sign} lowest score goes first.",
        train::kind(trees)
    ));
    let row = |(at, feature): (usize, &Feature)| {
        let kind = if matches!(feature.origin, Origin::Extra(_)) {
            "your column"
        } else {
            "the field"
        };
        [
            (at + 1).to_string(),
            format!("{kind} {}, {}", feature.name, feature.encoding_name()),
        ]
    };
    document.table(
        Table::new(["Column", "Is read from"])
            .with_rows(trees.schema.features.iter().enumerate().map(row)),
    );
    document.next = Some(
        "check its directions with `ares audit --model MODEL`, or replay it with `--policy MODEL`."
            .into(),
    );
    let names: Vec<&str> = trees
        .schema
        .features
        .iter()
        .map(|feature| feature.name.as_str())
        .collect();
    (
        document,
        json!({"trees": trees.ensemble.tree_count(), "nodes": trees.ensemble.node_count(), "features": names}),
    )
}
