//! Tables of jobs on their way out, with columns of our own added.

use ndarray::Array2;

use crate::core::error::Result;
use crate::core::features::Input;
use crate::core::features::Origin;
use crate::core::workload::Texts;
use crate::edges::input::Field;
use crate::edges::input::JobTable;
use crate::edges::input::field::folded;
use crate::edges::input::{Table, Verdict};
use crate::edges::output::{Destination, Staged, TableWriter};
use crate::edges::value::ColumnType;

/// Where the first columns of each row come from.
pub enum JobColumns<'a> {
    /// The input's own rows and columns, in order. A row that gave no job is kept, with nothing added.
    Copied(&'a Table, &'a JobTable),
    /// Jobs from a replay, under the headers of an Ares table.
    Sampled(&'a Texts, &'a Array2<f64>),
}

impl JobColumns<'_> {
    /// Writes the jobs with the `added` columns, whose cells `fill` writes for each job.
    pub fn write(
        &self,
        destination: &Destination,
        added: &[(String, ColumnType)],
        mut fill: impl FnMut(&mut TableWriter, usize) -> Result<()>,
    ) -> Result<Staged> {
        match *self {
            Self::Copied(table, jobs) => {
                let is_taken = |header: &str| added.iter().any(|(ours, _)| folded(ours) == folded(header));
                let own = table.headers().iter().enumerate().map(|(index, header)| {
                    (
                        if is_taken(header) { format!("original_{header}") } else { header.clone() },
                        table.column_type(index),
                    )
                });
                let mut writer = TableWriter::create(destination, own.chain(added.iter().cloned()))?;
                let (mut job, mut buffer) = (0, String::new());
                table.read(|row| {
                    (0..table.headers().len()).try_for_each(|index| writer.cell(row.copied(index, &mut buffer)))?;
                    if jobs.lines.get(job) == Some(&row.line()) {
                        fill(&mut writer, job)?;
                        job += 1;
                    } else {
                        added.iter().try_for_each(|_| writer.cell(""))?;
                    }
                    writer.end_row().map(|()| Verdict::Used)
                })?;
                writer.finish()
            }
            Self::Sampled(ids, inputs) => {
                let column = |input: Input| {
                    let is_time = Origin::Builtin(input).scale() > 1.0;
                    (
                        Field::of(input).spellings().swap_remove(0),
                        if is_time { ColumnType::Real } else { ColumnType::Whole },
                    )
                };
                let own =
                    [("JobId".to_owned(), ColumnType::UntypedNames)].into_iter().chain(Input::STANDARD.map(column));
                let mut writer = TableWriter::create(destination, own.chain(added.iter().cloned()))?;
                for (job, row) in inputs.rows().into_iter().enumerate() {
                    writer.cell(ids.get(job))?;
                    for input in Input::STANDARD {
                        writer.cell(row[input as usize] / Origin::Builtin(input).scale())?;
                    }
                    fill(&mut writer, job)?;
                    writer.end_row()?;
                }
                writer.finish()
            }
        }
    }
}
