//! Tables of jobs on their way out, with columns of our own added.

use ndarray::Array2;

use crate::core::error::Result;
use crate::core::features::Input;
use crate::core::workload::Texts;
use crate::edges::input::Field;
use crate::edges::input::JobTable;
use crate::edges::input::field::folded;
use crate::edges::input::{Table, Verdict};
use crate::edges::output::{Destination, Staged, TableWriter};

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
        added: &[String],
        mut fill: impl FnMut(&mut TableWriter, usize) -> Result<()>,
    ) -> Result<Staged> {
        match *self {
            Self::Copied(table, jobs) => {
                let is_taken = |header: &str| added.iter().any(|ours| folded(ours) == folded(header));
                let own = table
                    .headers()
                    .iter()
                    .map(|header| if is_taken(header) { format!("original_{header}") } else { header.clone() });
                let mut writer = TableWriter::create(destination, own.chain(added.iter().cloned()))?;
                let mut job = 0;
                table.read(|row| {
                    (0..table.headers().len()).try_for_each(|index| writer.cell(row.clean_cell(index)))?;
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
                let own = Input::STANDARD.map(|input| Field::of(input).spellings().swap_remove(0));
                let mut writer =
                    TableWriter::create(destination, ["JobId".to_owned()].iter().chain(&own).chain(added))?;
                for (job, row) in inputs.rows().into_iter().enumerate() {
                    writer.cell(ids.get(job))?;
                    for input in Input::STANDARD {
                        let value = row[input as usize] / crate::core::features::Origin::Builtin(input).scale();
                        writer.optional(Some(value).filter(|value| !value.is_nan()))?;
                    }
                    fill(&mut writer, job)?;
                    writer.end_row()?;
                }
                writer.finish()
            }
        }
    }
}
