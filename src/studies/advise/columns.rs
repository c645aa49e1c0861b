//! Presents the live queue as a table, so that `advise` can filter its jobs and read the extra
//! columns that a model uses.

use std::borrow::Cow;

use crate::core::error::{Error, Result, listed, quoted};
use crate::core::features::Extra;
use crate::core::message::Message;
use crate::core::workload::ExtraColumn;
use crate::core::workload::time::Millis;
use crate::edges::input::ExtraReader;
use crate::edges::slurm::live::{LiveJob, live_rows};
use crate::edges::table::{Field, Pair, RowStatus, Table, TableSettings};

/// Returns the jobs that pass the `filters`, and the `extras` columns with one row for each of
/// those jobs. A filter on a column that the queue lacks, such as an outcome, applies only to past
/// jobs, so it is an error unless `has_past` is set.
pub fn select<'j>(
    jobs: &'j [LiveJob],
    filters: &[Pair],
    extras: &[Extra],
    now: Millis,
    has_past: bool,
    warnings: &mut Vec<Message>,
) -> Result<(Cow<'j, [LiveJob]>, Vec<ExtraColumn>)> {
    if filters.is_empty() && extras.is_empty() {
        return Ok((jobs.into(), Vec::new()));
    }
    let source = live_rows::table(jobs, now)?;
    let unfiltered = Table::open(&source, &TableSettings::default())?;
    let header_of = |name: &str| {
        let by_field = || {
            let field: Option<Field> = name.parse().ok();
            let known_while_queued =
                field.filter(|field| !field.is_outcome() && !field.is_time())?;
            unfiltered.header_of(known_while_queued)
        };
        unfiltered
            .position(name)
            .ok()
            .map(|at| unfiltered.headers()[at].as_str())
            .or_else(by_field)
    };
    let (filters, past_filters): (Vec<Pair>, Vec<Pair>) = filters
        .iter()
        .cloned()
        .partition(|filter| header_of(&filter.name).is_some());
    if let Some(filter) = past_filters.first().filter(|_| !has_past) {
        return Err(Error::unknown(
            "column of the queue",
            &filter.name,
            unfiltered.headers(),
        ));
    }
    warnings.extend(past_filters.iter().map(|filter| {
        Message::after_input(
            format!(
                "the queue has no column {}, so that %s only narrows the past jobs",
                quoted(&filter.name)
            ),
            &["where"],
        )
    }));
    let live_column = |(name, is_numeric): (String, bool)| {
        let problem = || {
            format!(
                "the model reads the column {}, which a live job does not have; it has {}",
                quoted(&name),
                listed(unfiltered.headers())
            )
        };
        header_of(&name)
            .map(|header| (header.to_owned(), is_numeric))
            .ok_or_else(|| Error::Unsuitable(problem()))
    };
    let wanted = Extra::wanted(extras)
        .into_iter()
        .map(live_column)
        .collect::<Result<Vec<_>>>()?;
    let table = Table::open(
        &source,
        &TableSettings {
            filters,
            ..TableSettings::default()
        },
    )?;
    let (mut reader, mut kept) = (ExtraReader::new(&table, &wanted)?.lenient(), Vec::new());
    table.read(|row| {
        // Lines count from 1, and the first line is the header.
        kept.push(jobs[row.line() as usize - 2].clone());
        reader.push(row).map(|()| RowStatus::Used)
    })?;
    let columns = reader
        .columns
        .into_iter()
        .zip(extras)
        .map(|(column, extra)| ExtraColumn {
            name: extra.column.clone(),
            ..column
        });
    Ok((kept.into(), columns.collect()))
}
