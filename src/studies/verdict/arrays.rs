//! Recognises the tasks of a job array. They were submitted as one job and tend to gain or lose
//! together, so the tests of a verdict treat them as one job.

use crate::core::workload::time::Millis;
use crate::core::workload::{Request, Workload};

/// Identifies one array in a workload.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Array<'t> {
    /// The number that a site gives the array.
    OnSite(u32),
    /// The start of the tasks' ids, and their submission time. The time keeps apart the unrelated
    /// jobs of a table whose ids merely look like those of an array, such as `2026_17`.
    ById(&'t str, Millis),
}

impl<'t> Array<'t> {
    /// Returns `None` if the job is not a task of an array.
    pub fn of(workload: &Workload<'t>, job: &Request) -> Option<Self> {
        let site = workload.catalog.site.as_ref();
        match site.map(|site| site.job(job).array) {
            Some(number @ 1..) => Some(Self::OnSite(number)),
            _ => array_id(workload.ids.get(job.row as usize)).map(|id| Self::ById(id, job.submit)),
        }
    }
}

/// The array's part of a task's id. Slurm writes task 3 of array 100 as `100_3`, PBS and LSF write
/// `100[3]`, and Grid Engine writes `100.3`.
fn array_id(id: &str) -> Option<&str> {
    let (array, task) = id.split_once(['_', '[', '.'])?;
    let is_task =
        array.parse::<u64>().is_ok() && task.starts_with(|first: char| first.is_ascii_digit());
    is_task.then_some(array)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schedulers_form_of_a_task_id_is_recognised() {
        for id in ["100_3", "100[3]", "100[3].server", "100.3"] {
            assert_eq!(array_id(id), Some("100"), "{id}");
        }
        for id in ["100", "100.server", "job_3", "_3", ""] {
            assert_eq!(array_id(id), None, "{id}");
        }
    }
}
