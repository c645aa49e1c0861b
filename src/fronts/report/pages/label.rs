//! Builds the report of `ares label`: how many rows fell into each group of the rules, and the
//! range of their labels.

use serde_json::{Value, json};

use crate::core::features::Input;
use crate::core::stats::extent;

use crate::fronts::report::numbers::{count, counted, figure};
use crate::fronts::report::{Document, Table};
use crate::studies::labels::labelling::Labelling;

/// Builds the document and its JSON. `labels` holds each row's group and label.
pub fn document(
    Labelling {
        rules,
        jobs,
        labels,
        ..
    }: &Labelling,
) -> (Document, Value) {
    let (inputs, read) = (jobs.inputs(), jobs.read());
    let mut document = Document::default();
    let longest = inputs
        .column(Input::Waiting as usize)
        .fold(0.0, |longest: f64, &wait| longest.max(wait / 60.0));
    document.text(format!(
        "Labelled {} by rule. The longest wait among them is {} min. A label is a priority number, \
         and a lower one is more urgent.",
        counted(labels.len(), "row"),
        figure(longest)
    ));
    let mut table = Table::new(["Group", "Rows", "Lowest label", "Highest label"]);
    let groups = rules.groups.iter().enumerate().map(|(number, group)| {
        let in_group = || {
            labels
                .iter()
                .filter(|(of, _)| *of == number)
                .map(|&(_, label)| label)
        };
        let (least, greatest) = extent(in_group()).unzip();
        let rows = in_group().count();
        let name = format!("{} {}", number + 1, group.name);
        table.row([name, count(rows), figure(least), figure(greatest)]);
        json!({"name": group.name, "rows": rows, "least_label": least, "greatest_label": greatest})
    });
    let json = json!({"rows": labels.len(), "read": read, "groups": groups.collect::<Vec<_>>()});
    document.table(table);
    (document, json)
}
