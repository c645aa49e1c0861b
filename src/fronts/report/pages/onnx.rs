//! A model on its way out as ONNX, or on its way in.

use serde_json::{Value, json};

use super::train;
use crate::core::features::{Feature, Input, Origin};
use crate::core::model::{Model, Scorer, Steering};
use crate::core::workload::DEFAULT_ESTIMATE;
use crate::core::workload::time::{minutes, spoken};
use crate::edges::onnx::{Content, Exported, Imported, OUTPUT, RawField};
use crate::fronts::report::numbers::count;
use crate::fronts::report::{Document, Table};

/// What the caller must do to get the schedule that was judged.
fn duties(steering: &Steering) -> Vec<String> {
    let admission = steering.conditions.as_ref().map(|conditions| {
        let rounds = match conditions.round.0 {
            0 => "whenever a job arrives or ends".into(),
            round => format!("every {}", spoken(round)),
        };
        let yields = match conditions.admission.as_str() {
            "first-fit" => format!(", and at most {} yields in each", conditions.yield_limit),
            _ => String::new(),
        };
        format!(
            "It was judged under the admission rule `{}`, with a round {rounds}{yields}.",
            conditions.admission
        )
    });
    let fills = steering
        .fills
        .then(|| "Jobs must also start between rounds, whenever one arrives or ends.".into());
    let guard = steering.guard.map(|_| {
        "The guard is in the file, so pass the whole queue in one call. A job is overdue if its \
         output, rounded to millions, is an odd number of them. Under first-fit, start no job \
         behind an overdue one that does not fit."
            .into()
    });
    [admission, fills, guard].into_iter().flatten().collect()
}

/// `name` is that of the file.
pub fn exported(
    model: &Model,
    Exported { inputs, .. }: &Exported,
    name: &str,
) -> (Document, Value) {
    let mut document = Document::default();
    document.verdict.push(format!(
        "Each input is a column of doubles, of shape [N, 1], with NaN for a missing value. The \
         output is {OUTPUT}, and the lowest goes first."
    ));
    document.verdict.extend(duties(&model.steering));
    let row = |field: &RawField| {
        let levels = field
            .content
            .levels()
            .map(|levels| format!(": {}", levels.join(", ")));
        [
            field.name.clone(),
            format!("{}{}", field.content.meaning(), levels.unwrap_or_default()),
        ]
    };
    document.table(Table::new(["Input", "Holds"]).with_rows(inputs.iter().map(row)));
    let is_estimate = |field: &RawField| {
        matches!(
            field.content,
            Content::Job(Input::Remaining | Input::Estimate | Input::Limit) | Content::Backlog
        )
    };
    if inputs.iter().any(is_estimate) {
        document.text(format!(
            "A job's whole estimate is the one that it declares, or else its limit, or else \
             {:.0} minutes.",
            minutes(DEFAULT_ESTIMATE)
        ));
    }
    document.next = Some(format!(
        "check the file with `ares replay TRACE --policy {name}`."
    ));
    let names: Vec<&str> = inputs.iter().map(|field| field.name.as_str()).collect();
    (document, json!({"inputs": names, "output": OUTPUT}))
}

pub fn imported(
    Imported {
        model,
        checked_rows,
        ..
    }: &Imported,
    higher_is_urgent: bool,
) -> (Document, Value) {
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
    document.verdict.extend(checked_rows.map(|rows| {
        format!(
            "It gives the source's scores on all {} rows of the check.",
            count(rows)
        )
    }));
    if trees
        .schema
        .features
        .iter()
        .any(|feature| feature.refuses_gaps)
    {
        document.verdict.push(
            "The file does not say where its trees send a missing value, so a job with an \
             empty cell will be refused."
                .into(),
        );
    }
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
        json!({"trees": trees.ensemble.tree_count(), "nodes": trees.ensemble.node_count(), "features": names, "checked_rows": checked_rows}),
    )
}
