//! Builds the reports of `ares export` and `ares import`, which convert a model to and from ONNX.

use serde_json::{Value, json};

use super::train;
use super::words::add_field_legend;
use crate::core::features::{Feature, Input, Origin};
use crate::core::model::{Model, Scorer, Steering};
use crate::core::workload::DEFAULT_ESTIMATE;
use crate::core::workload::time::{minutes, spoken};
use crate::edges::onnx::{Content, Exported, Imported, OUTPUT, RawField};
use crate::fronts::report::numbers::counted;
use crate::fronts::report::{Document, Table};

/// Lists what a scheduler that calls the exported model must do to reproduce the schedule that was
/// judged.
fn duties(steering: &Steering) -> Vec<String> {
    let admission = steering.conditions.as_ref().map(|conditions| {
        let rounds = match conditions.round.0 {
            0 => "whenever a job arrives or ends".into(),
            round => format!("every {}", spoken(round)),
        };
        let yields = match conditions.admission.as_str() {
            "first-fit" => format!(
                ", and a limit of {} on the yields (job pauses) in each",
                conditions.yield_limit
            ),
            _ => String::new(),
        };
        format!(
            "The model was judged under the admission rule `{}` (which decides which of the ranked \
             jobs start), with a scheduling round {rounds}{yields}.",
            conditions.admission
        )
    });
    let fills = steering
        .fills
        .then(|| "Jobs must also start between rounds, whenever one arrives or ends.".into());
    let guard = steering.guard.map(|_| {
        "The file includes the guard, which moves overdue jobs (those that have waited too long) \
         to the front, so pass the whole queue in one call. A job is overdue if its output, \
         divided by a million and rounded, is odd. Under first-fit, do not start any job that is \
         behind an overdue job that does not fit."
            .into()
    });
    [admission, fills, guard].into_iter().flatten().collect()
}

/// Builds the report of an export. `name` is the name of the ONNX file.
pub fn exported(
    model: &Model,
    Exported { inputs, .. }: &Exported,
    name: &str,
) -> (Document, Value) {
    let mut document = Document::default();
    document.verdict.push(format!(
        "Each input is a column of doubles, of shape [N, 1], with NaN for a missing value. The \
         output is {OUTPUT}, and the job with the lowest value goes first."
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
    add_field_legend(
        &mut document,
        inputs.iter().map(|field| field.name.as_str()),
    );
    let is_estimate = |field: &RawField| {
        matches!(
            field.content,
            Content::Job(Input::Remaining | Input::Estimate | Input::Limit) | Content::Backlog
        )
    };
    if inputs.iter().any(is_estimate) {
        document.text(format!(
            "A job's whole estimate is the run time that it declares, or else its time limit, or \
             else {:.0} minutes.",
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
            "Its scores match those of the source on the {} checked.",
            counted(rows, "row")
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
        "check how each feature moves the priority with `ares audit --model MODEL`, or replay it \
         with `--policy MODEL`."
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
