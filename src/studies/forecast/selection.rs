//! Which of the pending jobs a forecast is asked about.

use super::present::Present;
use crate::core::error::{Error, Result, quoted};
use crate::core::workload::Trace;
use crate::core::workload::site::Sidelined;

#[derive(Default)]
pub struct Selection {
    /// Among the pending jobs.
    pub positions: Vec<usize>,
    /// Those that take no place in the queue.
    pub sidelined: Vec<Sidelined>,
}

impl Selection {
    /// The jobs that have one of the `ids`, or are in an array of that id, and are of this `user`.
    pub fn of(
        ids: &[String],
        user: Option<&str>,
        present: &Present,
        trace: &Trace,
        sidelined: &[Sidelined],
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
            sidelined: sidelined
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
                .chain(selection.sidelined.iter().map(|job| job.id.as_str()))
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
