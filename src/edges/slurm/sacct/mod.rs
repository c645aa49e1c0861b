//! Reads what is specific to the output of `sacct`. This module lists the recommended columns, and
//! distinguishes job steps from jobs.
//!
//! `site_rows` reads the jobs of a site. It uses `request_columns` for their resource requests,
//! `submit_line` for the options that they were submitted with, and `rewind` to restore a row's
//! state at an earlier time.

mod request_columns;
mod rewind;
pub mod site_rows;
pub mod submit_line;

pub use self::rewind::is_stuck;
pub use self::site_rows::FITS_NO_NODES;
use crate::core::error::{Error, Result};
use crate::edges::table::cell::is_cut;
use crate::edges::table::{Field, ReadSummary, Row, Table, UNCUT_ADVICE};

/// The `sacct` columns that Ares can use. The job name is last, so that a `|` in it cannot shift
/// other columns.
pub const SACCT_FIELDS: &str = "JobID,User,Account,Partition,QOS,Submit,Eligible,Start,End,\
                                ElapsedRaw,TimelimitRaw,NCPUS,NNodes,AllocTRES,State,JobName";

const NAMED_STEPS: [&str; 4] = ["batch", "extern", "interactive", "TBD"];

/// Decides which rows are job steps, using whichever columns the dump has.
pub struct Steps {
    /// The columns JobID and JobIDRaw.
    ids: [Option<usize>; 2],
    /// Whether the dump has plain ids such as `7`. If it does, `7.0` is a step.
    has_plain_ids: bool,
    /// The columns that Slurm fills for jobs, and leaves empty for steps.
    job_only: Vec<usize>,
    /// The number of rows that could be either a job or a step of `srun`.
    unsure_rows: usize,
    /// Whether a row named `batch` or `extern` has shown that the dump has steps.
    has_named_steps: bool,
}

impl Steps {
    pub fn new(table: &Table) -> Self {
        let column = |field| table.columns.get(field).map(|column| column.index);
        let filled = |fields: &[Field]| {
            let columns: Vec<usize> = fields.iter().copied().filter_map(column).collect();
            let is_filled = !columns.is_empty()
                && table.any_row(|row| columns.iter().any(|&at| !row.cell(at).is_empty()));
            is_filled.then_some(columns)
        };
        // From Slurm 25.05 on, a step can have its own time limit, so that column is the last
        // resort.
        let job_only = filled(&[Field::User, Field::Partition, Field::Qos])
            .or_else(|| filled(&[Field::Limit]));
        let is_plain = |id: &str| !id.is_empty() && !id.contains('.');
        Self {
            ids: [column(Field::Id), table.position("JobIDRaw").ok()],
            has_plain_ids: column(Field::Id)
                .is_some_and(|at| table.any_row(|row| is_plain(row.cell(at)))),
            job_only: job_only.unwrap_or_default(),
            unsure_rows: 0,
            has_named_steps: false,
        }
    }

    pub fn is_step(&mut self, row: &Row) -> bool {
        let ids = self.ids.into_iter().flatten().map(|at| row.cell(at));
        let id = ids
            .filter(|id| id.contains('.') || !is_cut(id))
            .find(|id| !id.is_empty());
        match id.map(|id| id.split_once('.').map(|(_, step)| step)) {
            Some(None) => false,
            Some(Some(step)) if NAMED_STEPS.contains(&step) || is_cut(step) => true,
            // An id such as `7.head01` belongs to a PBS job.
            Some(Some(step))
                if !step
                    .bytes()
                    .all(|byte| byte.is_ascii_digit() || byte == b'+') =>
            {
                false
            }
            Some(Some(_)) if self.has_plain_ids => true,
            _ if !self.job_only.is_empty() => {
                self.job_only.iter().all(|&at| row.cell(at).is_empty())
            }
            _ => {
                let is_step = matches!(row.text(Field::Name), "batch" | "extern");
                self.has_named_steps |= is_step;
                self.unsure_rows += usize::from(!is_step && id.is_none());
                is_step
            }
        }
    }

    /// Rejects a dump that has steps if some rows cannot be classified. If no steps were found,
    /// this only warns.
    pub fn finish(&self, read: &mut ReadSummary) -> Result<()> {
        let problem = format!(
            "{} rows have a cut id or none, and nothing else tells a step from a job",
            self.unsure_rows
        );
        match (self.unsure_rows, self.has_named_steps) {
            (0, _) => {}
            (_, true) => {
                return Err(Error::in_file(
                    &read.file,
                    format!("it has steps, but {problem}; add -X and {UNCUT_ADVICE}"),
                ));
            }
            (_, false) => read.warn(format!(
                "{problem}; if steps are among them, add -X and {UNCUT_ADVICE}"
            )),
        }
        Ok(())
    }
}
