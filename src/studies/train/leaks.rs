//! Checks that the label has not leaked into the features, where it would make any model look
//! perfect. The check runs when a labelled table is read.

use crate::core::error::{Error, Result, quoted};
use crate::core::features::{Input, Needs};
use crate::core::stats::spearman;
use crate::edges::input::JobTable;
use crate::edges::records::TokenSource;
use crate::edges::table::{Field, Table};
use crate::studies::labels::audit::FEWEST_LABELS;

/// A column whose rank correlation with the label is at least this high is probably derived from
/// the label.
const SUSPICIOUS: f64 = 0.995;

/// Fails if a feature is the label or a copy of it, and warns if a feature ranks the jobs as the
/// label does.
pub fn check(table: &Table, needs: &Needs, jobs: &mut JobTable) -> Result<()> {
    let column = |field| table.columns.get(field).map(|column| column.index);
    let tokens = TokenSource::choose(table, None)?.field();
    let standard = needs.inputs.iter().map(|&input| {
        column(if input == Input::Tokens {
            tokens
        } else {
            Field::of(input)
        })
    });
    let extras = needs
        .extras
        .iter()
        .map(|extra| table.position(&extra.column).ok());
    let features: Vec<usize> = standard.chain(extras).flatten().collect();
    let refuse = |name: &str, what: &str| {
        Err(Error::Usage(format!(
            "the column {} is {what}, so it cannot be a feature",
            quoted(name)
        )))
    };
    if let Some(header) = table
        .header_of(Field::Label)
        .filter(|_| features.iter().any(|&at| Some(at) == column(Field::Label)))
    {
        return refuse(header, "the label");
    }
    // A standard column may legitimately decide the label alone, so only the columns that the user
    // has picked are checked.
    let is_picked = |&at: &usize| {
        table
            .columns
            .fields_at(at)
            .any(|field| table.is_named(field))
            || needs
                .extras
                .iter()
                .any(|extra| table.position(&extra.column).ok() == Some(at))
    };
    let is_enough = jobs.labels.len() >= FEWEST_LABELS;
    for position in features.into_iter().filter(is_picked).filter(|_| is_enough) {
        let (header, mut known) = (&table.headers()[position], Vec::new());
        // The values are read from the file again, because `jobs` has replaced a category's values
        // by its levels.
        let mut labels = jobs.lines.iter().zip(&jobs.labels).peekable();
        table.any_row(|row| {
            let label = labels
                .next_if(|(line, _)| **line == row.line())
                .map(|(_, &label)| label);
            known.extend(row.number_at(position).ok().flatten().zip(label));
            false
        });
        let (values, labels): (Vec<f64>, Vec<f64>) = known.into_iter().unzip();
        if 2 * values.len() >= jobs.len()
            && spearman(&values, &labels).is_some_and(|rho| rho.abs() >= SUSPICIOUS)
        {
            if values == labels {
                return refuse(header, "a copy of the label");
            }
            jobs.read.warn(format!(
                "{} orders the jobs as the label does; if it was made from the label, it leaks \
                 that, and validation flatters the model",
                quoted(header)
            ));
        }
    }
    Ok(())
}
