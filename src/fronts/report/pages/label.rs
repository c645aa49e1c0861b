//! What labelling by rule gave.

use serde_json::{Value, json};

use crate::core::features::Input;
use crate::core::stats::extent;

use crate::fronts::report::numbers::{count, figure};
use crate::fronts::report::{Document, Table};
use crate::studies::labels::labelling::Labelling;

/// `labels` has each row's group and label.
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
        "Labelled {} rows by rule. The longest wait among them is {} min.",
        count(labels.len()),
        figure(longest)
    ));
    let mut table = Table::new(["Group", "Rows", "Least label", "Greatest label"]);
    let groups = rules.groups.iter().enumerate().map(|(number, group)| {
        let own = || labels.iter().filter(|(of, _)| *of == number).map(|&(_, label)| label);
        let (least, greatest) = extent(own()).unzip();
        table.row([format!("{} {}", number + 1, group.name), count(own().count()), figure(least), figure(greatest)]);
        json!({"name": group.name, "rows": own().count(), "least_label": least, "greatest_label": greatest})
    });
    let json = json!({"rows": labels.len(), "read": read, "groups": groups.collect::<Vec<_>>()});
    document.table(table);
    (document, json)
}
