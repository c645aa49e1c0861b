//! Whether a dump begins while the cluster is at work.

use rustc_hash::FxHashMap;

use crate::core::workload::Trace;
use crate::core::workload::time::Millis;

/// The time from which the dump has every job; 0 if it has them all along.
///
/// `sacct -S` keeps, of the jobs before, only those that were still there. So if a dump is cut, the jobs before its
/// first end came far more seldom than later ones, and ran far too long for chance.
pub fn complete_from(trace: &Trace) -> Millis {
    const BY_CHANCE: f64 = 1e-3;
    let workload = trace.workload(&trace.whole());
    let ended = || workload.measured().filter_map(|job| Some((job, workload.recorded_start(job)?)));
    let Some(first_end) = ended().map(|(job, start)| start + trace.runtimes[job]).min() else { return 0 };
    let before = trace.requests.partition_point(|request| request.submit < first_end);
    let rate = |jobs: usize, time: Millis| jobs as f64 / time.max(1) as f64;
    if rate(before, first_end) > 0.5 * rate(trace.requests.len() - before, trace.span() - first_end) {
        return 0;
    }
    let mut later: Vec<Millis> =
        ended().filter(|&(job, _)| job >= before).map(|(job, _)| trace.runtimes[job]).collect();
    later.sort_unstable();
    // One user's jobs are much alike, so each user counts once.
    let mut longest = FxHashMap::default();
    for (job, start) in (0..before).filter_map(|job| Some((job, workload.recorded_start(job)?))) {
        let so_far = longest.entry(trace.requests[job].user).or_insert(0);
        *so_far = (first_end - start).max(*so_far);
    }
    let mut lasted: Vec<Millis> = longest.into_values().collect();
    lasted.sort_unstable();
    let chance =
        |time: &Millis| (later.len() - later.partition_point(|run| run < time) + 1) as f64 / (later.len() + 1) as f64;
    if lasted.iter().map(chance).product::<f64>() < BY_CHANCE { first_end } else { 0 }
}
