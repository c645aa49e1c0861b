//! Whether a dump begins while the cluster is at work.

use std::collections::BTreeMap;

use crate::core::workload::Trace;
use crate::core::workload::time::Millis;

/// The time from which the dump has every job; 0 if it has them all along.
///
/// `sacct -S` keeps, of the jobs before, only those that were still there. So if a dump is cut, the
/// jobs before its first end lasted far too long for chance: running, though few others came, or
/// waiting beside a cluster that seems empty.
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
    let before = trace
        .requests
        .partition_point(|request| request.submit < first_end);
    let mut later: Vec<Millis> = ended()
        .filter(|&(job, _)| job >= before)
        .map(|(job, _)| trace.runtimes[job])
        .collect();
    later.sort_unstable();
    let share_lasting = |time: &Millis| {
        (later.len() - later.partition_point(|run| run < time) + 1) as f64
            / (later.len() + 1) as f64
    };
    // One user's jobs are much alike, so each user counts once.
    let is_beyond_chance = |lasted: &dyn Fn(usize) -> Millis| {
        let mut longest = BTreeMap::new();
        for job in 0..before {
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
    let mut starts: Vec<(Millis, u32)> = (0..before)
        .map(|job| (start(job), trace.requests[job].tokens))
        .collect();
    starts.sort_unstable();
    let mut free = i64::from(trace.catalog.capacity);
    let is_half_used = |&&(_, tokens): &&(Millis, u32)| {
        free -= i64::from(tokens);
        2 * free <= i64::from(trace.catalog.capacity)
    };
    let half_used = starts
        .iter()
        .find(is_half_used)
        .map_or(first_end, |&(time, _)| time);
    let rate = |jobs: usize, time: Millis| jobs as f64 / time.max(1) as f64;
    let came_seldom = rate(before, first_end)
        < 0.5 * rate(trace.requests.len() - before, trace.span() - first_end);
    let is_cut = (came_seldom && is_beyond_chance(&|job| first_end - start(job)))
        || is_beyond_chance(&|job| start(job).min(half_used) - trace.requests[job].submit);
    if is_cut { first_end } else { 0 }
}
