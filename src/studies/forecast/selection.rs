//! Selects the pending jobs that a forecast is asked about, by id and by user.

use super::present::Present;
use crate::core::error::{Error, Result, quoted};
use crate::core::workload::Trace;
use crate::core::workload::site::ExcludedJob;

#[derive(Default)]
pub struct Selection {
    /// The positions of the selected jobs in the list of pending jobs.
    pub positions: Vec<usize>,
    /// The selected jobs that take no place in the queue, and so are not simulated.
    pub excluded: Vec<ExcludedJob>,
}

impl Selection {
    /// Selects the jobs of this `user` that have one of the `ids`, or belong to an array with such
    /// an id. It is an error if an id matches no pending job.
    pub fn of(
        ids: &[String],
        user: Option<&str>,
        present: &Present,
        trace: &Trace,
        excluded: &[ExcludedJob],
    ) -> Result<Self> {
        let is_named =
            |id: &str, asked: &str| id == asked || id.split(['_', '+']).next() == Some(asked);
        let is_wanted = |id: &str, owner: &str| {
            (ids.is_empty() || ids.iter().any(|asked| is_named(id, asked)))
                && user.is_none_or(|user| user == owner)
        };
        let Present {
            pending,
            stays,
            names,
            ..
        } = present;
        let selection = Self {
            positions: (0..pending.len())
                .filter(|&at| is_wanted(trace.id(&pending[at]), names.users.get(pending[at].user)))
                .collect(),
            excluded: excluded
                .iter()
                .filter(|job| is_wanted(&job.id, &job.user))
                .cloned()
                .collect(),
        };
        let found = || {
            selection
                .positions
                .iter()
                .map(|&at| trace.id(&pending[at]))
                .chain(selection.excluded.iter().map(|job| job.id.as_str()))
        };
        let Some(asked) = ids
            .iter()
            .find(|asked| !found().any(|id| is_named(id, asked)))
        else {
            return Ok(selection);
        };
        let mut started = stays
            .iter()
            .map(|stay| &stay.request)
            .filter(|job| (job.row as usize) < trace.ids.len());
        let state = if started.any(|job| is_named(trace.id(job), asked)) {
            "has started already"
        } else {
            "is not among the pending jobs"
        };
        Err(Error::Unsuitable(format!("job {} {state}", quoted(asked))))
    }
}
