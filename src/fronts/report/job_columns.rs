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
use crate::edges::output::{Rows, Target};
use crate::edges::value::ColumnType;

/// Where the first columns of each row come from.
pub enum JobColumns<'a> {
    /// The input's own rows and columns, in order. A row that gave no job is kept, with nothing
    /// added.
    Copied(&'a Table, &'a JobTable),
    /// Jobs from a replay, under the headers of an Ares table.
    Sampled(&'a Texts, &'a Array2<f64>),
}

pub fn copied_columns(table: &Table) -> impl Iterator<Item = (&str, ColumnType)> {
    table
        .headers()
        .iter()
        .enumerate()
        .map(|(index, header)| (header.as_str(), table.column_type(index)))
}

impl JobColumns<'_> {
    /// Writes the jobs with the `added` columns, whose cells `fill` writes for each job.
    pub fn write<T: Target>(
        &self,
        target: &T,
        added: &[(String, ColumnType)],
        mut fill: impl FnMut(&mut dyn Rows, usize) -> Result<()>,
    ) -> Result<T::Written> {
        match *self {
            Self::Copied(table, jobs) => {
                let is_taken =
                    |header: &str| added.iter().any(|(ours, _)| folded(ours) == folded(header));
                let own = copied_columns(table).map(|(header, kind)| {
                    (
                        if is_taken(header) {
                            format!("original_{header}")
                        } else {
                            header.into()
                        },
                        kind,
                    )
                });
                let (mut job, mut buffer) = (0, String::new());
                target.write_table(own.chain(added.iter().cloned()), |writer| {
                    table
                        .read(|row| {
                            (0..table.headers().len()).try_for_each(|index| {
                                writer.cell(row.copied(index, &mut buffer))
                            })?;
                            if jobs.lines.get(job) == Some(&row.line()) {
                                fill(writer, job)?;
                                job += 1;
                            } else {
                                added.iter().try_for_each(|_| writer.cell(""))?;
                            }
                            writer.end_row().map(|()| Verdict::Used)
                        })
                        .map(drop)
                })
            }
            Self::Sampled(ids, inputs) => {
                let column = |input: Input| {
                    let is_time = Origin::Builtin(input).scale() > 1.0;
                    (
                        Field::of(input).spellings().swap_remove(0),
                        if is_time {
                            ColumnType::Real
                        } else {
                            ColumnType::Whole
                        },
                    )
                };
                let own = [("JobId".to_owned(), ColumnType::UntypedNames)]
                    .into_iter()
                    .chain(Input::STANDARD.map(column));
                target.write_table(own.chain(added.iter().cloned()), |writer| {
                    for (job, row) in inputs.rows().into_iter().enumerate() {
                        writer.cell(ids.get(job))?;
                        for input in Input::STANDARD {
                            writer.cell(row[input as usize] / Origin::Builtin(input).scale())?;
                        }
                        fill(writer, job)?;
                        writer.end_row()?;
                    }
                    Ok(())
                })
            }
        }
    }
}
