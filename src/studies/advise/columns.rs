//! The live queue as a table: which jobs a filter keeps, and the user's own columns.

use std::borrow::Cow;

use crate::core::error::{Error, Result, listed, quoted};
use crate::core::features::Extra;
use crate::core::message::Message;
use crate::core::workload::ExtraColumn;
use crate::core::workload::time::Millis;
use crate::edges::input::ExtraReader;
use crate::edges::slurm::live::{LiveJob, live_rows};
use crate::edges::table::{Field, Pair, RowStatus, Table, TableSettings};

/// The jobs that the `filters` keep, with a row of the `extras` for each. A filter on an outcome is
/// for past jobs alone, and refused unless it `has_past`.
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
    let all = Table::open(&source, &TableSettings::default())?;
    let header_of = |name: &str| {
        let by_field = || {
            all.header_of(
                name.parse()
                    .ok()
                    .filter(|field: &Field| !field.is_outcome() && !field.is_time())?,
            )
        };
        all.position(name)
            .ok()
            .map(|at| all.headers()[at].as_str())
            .or_else(by_field)
    };
    let (filters, of_past): (Vec<Pair>, Vec<Pair>) = filters
        .iter()
        .cloned()
        .partition(|filter| header_of(&filter.name).is_some());
    if let Some(filter) = of_past.first().filter(|_| !has_past) {
        return Err(Error::unknown(
            "column of the queue",
            &filter.name,
            all.headers(),
        ));
    }
    warnings.extend(of_past.iter().map(|filter| {
        Message::after_input(
            format!(
                "the queue has no column {}, so that %s only narrows the past jobs",
                quoted(&filter.name)
            ),
            &["where"],
        )
    }));
    let live = |(name, is_numeric): (String, bool)| {
        let lacks = || {
            format!(
                "the model reads the column {}, which a live job does not have; it has {}",
                quoted(&name),
                listed(all.headers())
            )
        };
        header_of(&name)
            .map(|header| (header.to_owned(), is_numeric))
            .ok_or_else(|| Error::Unsuitable(lacks()))
    };
    let wanted = Extra::wanted(extras)
        .into_iter()
        .map(live)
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
