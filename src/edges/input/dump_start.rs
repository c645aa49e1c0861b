//! Detects whether a site's accounting dump begins while the cluster is already busy. Such a dump
//! lacks the jobs that ended before it begins, so its first jobs cannot be measured.

use std::collections::BTreeMap;

use crate::core::workload::Trace;
use crate::core::workload::time::Millis;

/// Returns the time from which the dump contains every job, or 0 if it is complete from its start.
///
/// Of the jobs submitted before its start time, `sacct -S` keeps only those that were still running
/// or waiting. In such a dump, the jobs submitted before the first job ends have therefore lasted
/// too long to be explained by chance. Either they ran for a long time while few other jobs
/// arrived, or they waited for a long time although the cluster appears to be empty.
pub fn complete_from(trace: &Trace) -> Millis {
    const BY_CHANCE: f64 = 1e-3;
    let workload = trace.workload(&trace.whole());
    let ended = || {
        workload
            .measured()
            .filter_map(|job| Some((job, workload.recorded_start(job)?)))
    };
    let Some(first_end) = ended()
        .map(|(job, start)| start + trace.runtimes[job])
        .min()
    else {
        return 0;
    };
    let early_jobs = trace
        .requests
        .partition_point(|request| request.submit < first_end);
    let mut later_runtimes: Vec<Millis> = ended()
        .filter(|&(job, _)| job >= early_jobs)
        .map(|(job, _)| trace.runtimes[job])
        .collect();
    later_runtimes.sort_unstable();
    // This estimates the probability that a job runs for at least `time`.
    let share_lasting = |time: &Millis| {
        (later_runtimes.len() - later_runtimes.partition_point(|run| run < time) + 1) as f64
            / (later_runtimes.len() + 1) as f64
    };
    // The jobs of one user are not independent, so only each user's longest job counts.
    let is_beyond_chance = |lasted: &dyn Fn(usize) -> Millis| {
        let mut longest = BTreeMap::new();
        for job in 0..early_jobs {
            let so_far = longest.entry(trace.requests[job].user).or_insert(0);
            *so_far = lasted(job).max(*so_far);
        }
        longest.values().map(share_lasting).product::<f64>() < BY_CHANCE
    };
    let start = |job: usize| {
        workload
            .recorded_start(job)
            .map_or(first_end, |start| start.min(first_end))
    };
    let mut starts: Vec<(Millis, u32)> = (0..early_jobs)
        .map(|job| (start(job), trace.requests[job].tokens))
        .collect();
    starts.sort_unstable();
    let mut free = i64::from(trace.catalog.capacity);
    let is_half_used = |&&(_, tokens): &&(Millis, u32)| {
        free -= i64::from(tokens);
        2 * free <= i64::from(trace.catalog.capacity)
    };
    let half_used_at = starts
        .iter()
        .find(is_half_used)
        .map_or(first_end, |&(time, _)| time);
    let rate = |jobs: usize, time: Millis| jobs as f64 / time.max(1) as f64;
    let few_arrived = rate(early_jobs, first_end)
        < 0.5 * rate(trace.requests.len() - early_jobs, trace.span() - first_end);
    let is_cut = (few_arrived && is_beyond_chance(&|job| first_end - start(job)))
        || is_beyond_chance(&|job| start(job).min(half_used_at) - trace.requests[job].submit);
    if is_cut { first_end } else { 0 }
}
