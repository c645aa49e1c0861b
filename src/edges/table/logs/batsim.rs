//! Reads a Batsim workload as a table. Each job names a profile, and a job has a run time only if
//! its profile consists of delays.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use super::super::grid::Grid;
use super::super::json::text_of;
use crate::core::error::{Error, Result};
use crate::core::limits;

pub const HEADERS: [&str; 7] = [
    "JobID",
    "User",
    "JobName",
    "Submit_s",
    "ElapsedRaw",
    "Limit_s",
    "NCPUS",
];

#[derive(Deserialize)]
struct Workload {
    nb_res: Option<u64>,
    jobs: Vec<Job>,
    profiles: FxHashMap<String, Value>,
}

#[derive(Deserialize)]
struct Job {
    id: Value,
    subtime: f64,
    res: f64,
    walltime: Option<f64>,
    profile: Value,
    #[serde(default)]
    user: Value,
}

/// Returns a profile's run time in seconds. Profiles can contain other profiles, so results are
/// cached in `known`.
fn run_time<'w>(
    name: &'w str,
    workload: &'w Workload,
    known: &mut FxHashMap<&'w str, Option<f64>>,
    depth: usize,
) -> Option<f64> {
    if let Some(&time) = known.get(name) {
        return time;
    }
    known.insert(name, None);
    let profile = workload
        .profiles
        .get(name)
        .filter(|_| depth < limits::HIERARCHY_DEPTH)?;
    let time = profile["delay"].as_f64().or_else(|| {
        let parts = profile["seq"]
            .as_array()?
            .iter()
            .map(|part| run_time(part.as_str()?, workload, known, depth + 1));
        let repeats = profile["repeat"]
            .as_f64()
            .or(profile["nb"].as_f64())
            .unwrap_or(1.0);
        Some(parts.sum::<Option<f64>>()? * repeats)
    });
    known.insert(name, time);
    time
}

pub fn is_workload(text: &str) -> bool {
    ["\"subtime\"", "\"profiles\""]
        .iter()
        .all(|key| text.contains(key))
        && text.trim_start().starts_with('{')
}

/// Returns the jobs and the number of resources. If a job's run time is unknown, that cell is
/// empty.
pub fn read(file: &str, text: &str) -> Result<(Grid, Option<u64>)> {
    let workload: Workload = serde_json::from_str(text).map_err(|error| {
        Error::at_line(
            file,
            error.line() as u64,
            format!("expected a workload of Batsim: {error}"),
        )
    })?;
    let (mut grid, mut known, mut has_time) = (Grid::default(), FxHashMap::default(), false);
    for (job, number) in workload.jobs.iter().zip(1..) {
        let profile = workload
            .profiles
            .get_key_value(&text_of(&job.profile))
            .map(|(name, _)| name.as_str());
        let time = profile.and_then(|name| run_time(name, &workload, &mut known, 0));
        [&job.id, &job.user, &job.profile]
            .into_iter()
            .for_each(|value| grid.push(text_of(value).as_str()));
        [Some(job.subtime), time, job.walltime, Some(job.res)]
            .into_iter()
            .for_each(|value| grid.push(value));
        grid.end_row(file, number)?;
        has_time |= time.is_some();
    }
    if !has_time && !workload.jobs.is_empty() {
        let problem = "no job has a profile of delays, so run times depend on Batsim's platform; \
                       read the out_jobs.csv of a run instead";
        return Err(Error::in_file(file, problem));
    }
    Ok((grid, workload.nb_res))
}
