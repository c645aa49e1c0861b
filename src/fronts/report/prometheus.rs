//! Writes the metrics of `ares advise` in the text format of Prometheus, for the textfile collector
//! of its node exporter.

use crate::studies::advise::Cycle;

/// Formats the gauges of one cycle. Without a cycle, the only gauge is `up`, with the value 0.
pub fn advice(cycle: Option<&Cycle>) -> String {
    let mut gauges = vec![(
        "up",
        "Whether the last cycle succeeded.",
        Some(f64::from(u8::from(
            cycle.is_some_and(|cycle| cycle.undone.is_none()),
        ))),
    )];
    if let Some(Cycle {
        time,
        proposals,
        running,
        left_alone,
        waits,
        tally,
        ..
    }) = cycle
    {
        let (count, seconds) = (
            |count: usize| Some(count as f64),
            |minutes: Option<f64>| minutes.map(|minutes| (minutes * 60.0).round()),
        );
        gauges.extend([
            (
                "last_cycle_timestamp_seconds",
                "The time of the last cycle.",
                Some((time / 1000) as f64),
            ),
            (
                "applying",
                "Whether values are written to the cluster.",
                count(tally.is_some().into()),
            ),
            (
                "rated_jobs",
                "Pending jobs that the model rated.",
                count(proposals.len()),
            ),
            (
                "moved_jobs",
                "Rated jobs whose rank the advice changes.",
                count(
                    proposals
                        .iter()
                        .filter(|proposal| proposal.proposed_rank != proposal.slurm_rank)
                        .count(),
                ),
            ),
            (
                "held_jobs",
                "Pending jobs that are held or not yet eligible.",
                count(*left_alone),
            ),
            ("running_jobs", "Running jobs.", count(*running)),
            (
                "updates_sent",
                "Updates sent in the last cycle.",
                tally.as_ref().and_then(|tally| count(tally.sent)),
            ),
            (
                "updates_postponed",
                "Updates that wait for the next cycle.",
                tally.as_ref().and_then(|tally| count(tally.postponed)),
            ),
            (
                "updates_refused",
                "Updates that Slurm refused in the last cycle.",
                tally.as_ref().and_then(|tally| count(tally.refused)),
            ),
            (
                "longest_wait_seconds",
                "The longest wait of a rated job.",
                seconds(Some(waits.longest_min)),
            ),
            (
                "mean_wait_seconds",
                "The mean wait of the jobs seen running.",
                seconds(waits.mean_min),
            ),
            (
                "promised_longest_wait_seconds",
                "The longest wait under the model in the simulation.",
                seconds(waits.promised_longest_min),
            ),
            (
                "promised_mean_wait_seconds",
                "The mean wait under the model in the simulation.",
                seconds(waits.promised_mean_min),
            ),
            (
                "wait_limit_seconds",
                "The limit on the longest wait.",
                seconds(waits.limit_min),
            ),
            (
                "past_wait_limit",
                "Whether the longest wait exceeds its limit.",
                count(waits.is_past_limit.into()),
            ),
        ]);
    }
    let lines = |(name, help, value): (&str, &str, Option<f64>)| {
        Some(format!(
            "# HELP ares_advise_{name} {help}\n# TYPE ares_advise_{name} \
             gauge\nares_advise_{name} {}\n",
            value?
        ))
    };
    gauges.into_iter().filter_map(lines).collect()
}
