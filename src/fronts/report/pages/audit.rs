//! Builds the report of `ares audit`: whether each feature moves the priority in the right
//! direction, and where the labels are sparse or contradictory.

use super::words::add_field_legend;
use crate::core::features::{Direction, Schema};
use crate::fronts::report::chart::{Axis, BLUE, Chart, colour};
use crate::fronts::report::numbers::{count, counted, figure, percent};
use crate::fronts::report::{Document, Table};
use crate::studies::labels::audit::Audit;
use crate::studies::labels::groups::GroupRule;
use crate::studies::labels::review::{LabelFindings, Review};

pub fn findings(audit: &Audit) -> Vec<String> {
    if audit.violations.is_empty() {
        return vec!["No feature clearly moves the priority in the wrong direction.".into()];
    }
    audit
        .violations
        .iter()
        .map(|violation| format!("Fault: {}.", violation.message))
        .collect()
}

pub fn effects_chart(schema: &Schema, audit: &Audit, subject: &str) -> Chart {
    let caption = format!(
        "How the {subject}'s priority moves as one feature changes and the others stay fixed, \
         from the first value shown. Left is more urgent."
    );
    let mut chart = Chart::new(
        "effects",
        "The effect of each feature",
        caption,
        Axis::linear("Change in the priority number").including(&[0.0]),
    );
    for curve in audit.effects.iter().filter(|curve| curve.values.len() > 1) {
        let Some(feature) = schema
            .features
            .iter()
            .find(|feature| feature.name == curve.feature)
        else {
            continue;
        };
        let is_wrong = audit
            .violations
            .iter()
            .any(|violation| violation.feature == curve.feature);
        let (name, shade) = if is_wrong {
            ("goes the wrong way", colour(6))
        } else {
            ("no fault found", BLUE)
        };
        let changes = curve
            .priorities
            .iter()
            .skip(1)
            .map(|priority| priority - curve.priorities[0])
            .collect();
        let rows = curve
            .values
            .iter()
            .skip(1)
            .map(|&value| schema.show(feature, value))
            .collect();
        chart = chart.bars(
            &format!(
                "{}, from {}",
                curve.feature,
                schema.show(feature, curve.values[0])
            ),
            rows,
            vec![(name.into(), shade, changes)],
        );
    }
    chart
}

pub fn document(review: &Review, has_page: bool) -> Document {
    let subject = if review.labels.is_some() {
        "labelling"
    } else {
        "model"
    };
    let mut document = of_findings(
        &review.schema,
        &review.audit,
        subject,
        review.labels.as_ref(),
        has_page,
    );
    review
        .outside_range
        .iter()
        .filter(|_| review.has_jobs)
        .for_each(|range| document.text(range.sentence()));
    document
}

fn of_findings(
    schema: &Schema,
    audit: &Audit,
    subject: &str,
    labels: Option<&LabelFindings>,
    has_page: bool,
) -> Document {
    let mut document = Document::new(format!("Audit of the {subject}"), has_page);
    document.verdict = findings(audit);
    let mut table = Table::new([
        "Feature",
        "From",
        "To",
        "Should be",
        "Priority moves by",
        "Verdict",
    ]);
    for curve in &audit.effects {
        let Some(feature) = schema
            .features
            .iter()
            .find(|feature| feature.name == curve.feature)
        else {
            continue;
        };
        let expected = match feature.direction {
            Direction::MoreUrgent => "more urgent (-)",
            Direction::LessUrgent => "less urgent (+)",
            Direction::Free => "either",
        };
        let verdict = if audit
            .violations
            .iter()
            .any(|violation| violation.feature == curve.feature)
        {
            "WRONG WAY"
        } else {
            "ok"
        };
        table.row(match (&curve.values[..], &curve.priorities[..]) {
            ([from, .., to], [first, .., last]) => [
                &curve.feature,
                &schema.show(feature, *from),
                &schema.show(feature, *to),
                expected,
                &format!("{:+.2}", last - first),
                verdict,
            ]
            .map(String::from),
            _ => [&curve.feature, "", "", expected, "", "too few rows vary"].map(String::from),
        });
    }
    document.table(table);
    document.text(
        "Each row shows how the priority number moves when one feature changes. A lower number is \
         more urgent. A move in the wrong direction is ok if it is small enough to be noise.",
    );
    add_field_legend(
        &mut document,
        audit.effects.iter().map(|curve| curve.feature.as_str()),
    );
    document.chart(|| effects_chart(schema, audit, subject));
    let Some(labels) = labels else {
        return document;
    };
    document.heading("Thin coverage (cases with few labelled rows)");
    document.list(
        labels
            .thin
            .iter()
            .map(|spot| spot.message.clone())
            .chain(labels.thin.is_empty().then(|| "none".into())),
    );
    document.heading("Contradictory rows");
    let shown = labels.contradictions.iter().take(5).map(|found| {
        let lines = crate::core::error::listed(found.lines.iter().map(u64::to_string));
        format!(
            "lines {lines} have the same features, and labels from {} to {}",
            found.least_label, found.greatest_label
        )
    });
    document.list(shown.chain([format!(
        "{} of such rows in total",
        counted(labels.contradictions.len(), "set")
    )]));
    document.heading("The main groups of labels, most urgent first");
    let row = |group: &GroupRule| {
        let labels = format!(
            "{} to {}",
            figure(group.least_label),
            figure(group.greatest_label)
        );
        [
            group.group.to_string(),
            labels,
            count(group.rows),
            group.rule.clone(),
            percent(group.coverage),
            percent(group.precision),
        ]
    };
    document.table(
        Table::new(["Group", "Labels", "Rows", "Rule", "Coverage", "Precision"])
            .with_rows(labels.groups.iter().map(row)),
    );
    if !labels.groups.is_empty() {
        document.text(
            "Coverage is the share of the group that meets the rule. Precision is the share of the \
             rows meeting the rule that are in the group.",
        );
    }
    document
}
