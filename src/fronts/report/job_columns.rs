//! Writes a table of jobs with result columns added, such as priorities, ranks or labels. `tables`
//! supplies the added columns.

use ndarray::{Array2, ArrayView1};

use crate::core::error::Result;
use crate::core::features::{Extra, Input, Origin};
use crate::core::model::{Load, Model};
use crate::core::workload::Texts;
use crate::core::workload::time::minutes;
use crate::edges::input::JobTable;
use crate::edges::output::{Rows, Target};
use crate::edges::table::field::folded;
use crate::edges::table::{Field, RowStatus, Table};
use crate::edges::value::ColumnType;
use crate::studies::comparison::RoundQueue;

/// Where the first columns of each row come from.
pub enum JobColumns<'a> {
    /// The rows and columns of the input, in their original order. A row that was not read as a job
    /// is kept, and its added cells are empty.
    Copied(&'a Table, &'a JobTable),
    /// Jobs that were sampled from a replay, under Ares's standard headers.
    Sampled(&'a Texts, &'a Array2<f64>),
    /// The queue of one round. It includes every further column that the model reads, so that the
    /// table can be scored again.
    Round(&'a RoundQueue),
}

/// The source of a column that the model reads, but that is not among the standard columns.
enum Further<'a> {
    Minutes(Input),
    Custom(usize, &'a Extra),
    Constant(f64),
}

fn further_columns(model: &Model, load: Load) -> Vec<(String, Further<'_>)> {
    let header = |field: Field| field.spellings().swap_remove(0);
    let times = [
        (Input::Estimate, header(Field::WholeEstimate)),
        (Input::Limit, "LimitInMins".into()),
        (Input::Submit, header(Field::SubmitOffset)),
    ];
    let read_times = times.into_iter().filter(|&(input, _)| model.reads(input));
    let mut columns =
        Vec::from_iter(read_times.map(|(input, header)| (header, Further::Minutes(input))));
    for (at, extra) in model.extras().iter().enumerate() {
        columns.push((
            extra.column.clone(),
            Further::Custom(Input::COUNT + at, extra),
        ));
    }
    let guard = model.steering.guard;
    if guard.is_some_and(|guard| guard.reads_capacity()) {
        columns.push((
            header(Field::Capacity),
            Further::Constant(load.capacity.into()),
        ));
    }
    if guard.is_some_and(|guard| guard.reads_backlog()) {
        columns.push((
            header(Field::Backlog),
            Further::Constant(minutes(load.peak_backlog.0)),
        ));
    }
    columns
}

impl Further<'_> {
    fn column_type(&self) -> ColumnType {
        match self {
            Self::Custom(
                _,
                Extra {
                    levels: Some(_), ..
                },
            ) => ColumnType::Text,
            _ => ColumnType::Real,
        }
    }

    fn write(&self, writer: &mut dyn Rows, inputs: ArrayView1<f64>) -> Result<()> {
        match *self {
            Self::Minutes(input) => writer.cell(inputs[input as usize] / 60.0),
            Self::Constant(value) => writer.cell(value),
            Self::Custom(position, Extra { levels: None, .. }) => writer.cell(inputs[position]),
            Self::Custom(
                position,
                Extra {
                    levels: Some(levels),
                    ..
                },
            ) => {
                // The model distinguishes only a limited number of values, and the others are not
                // stored.
                let level = Some(inputs[position]).filter(|at| !at.is_nan());
                writer.cell(level.map_or("(other)", |at| &levels[at as usize]))
            }
        }
    }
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
                let copied = copied_columns(table).map(|(header, kind)| {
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
                target.write_table(copied.chain(added.iter().cloned()), |writer| {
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
                            writer.end_row().map(|()| RowStatus::Used)
                        })
                        .map(drop)
                })
            }
            Self::Round(queue) => {
                let further = further_columns(&queue.model, queue.load);
                let headers = further
                    .iter()
                    .map(|(header, cells)| (header.clone(), cells.column_type()));
                let all = Vec::from_iter(headers.chain(added.iter().cloned()));
                Self::write_sampled(target, &queue.ids, &queue.inputs, &all, |writer, job| {
                    for (_, cells) in &further {
                        cells.write(writer, queue.inputs.row(job))?;
                    }
                    fill(writer, job)
                })
            }
            Self::Sampled(ids, inputs) => Self::write_sampled(target, ids, inputs, added, fill),
        }
    }

    fn write_sampled<T: Target>(
        target: &T,
        ids: &Texts,
        inputs: &Array2<f64>,
        added: &[(String, ColumnType)],
        mut fill: impl FnMut(&mut dyn Rows, usize) -> Result<()>,
    ) -> Result<T::Written> {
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
        let standard = [("JobId".to_owned(), ColumnType::UntypedNames)]
            .into_iter()
            .chain(Input::STANDARD.map(column));
        target.write_table(standard.chain(added.iter().cloned()), |writer| {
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
