//! Replays a trace whose partitions are separate pools. Each pool is replayed by itself, and the
//! schedules are then merged.

use std::sync::Arc;

use super::run::Replay;
use super::schedule::{Pause, Schedule};
use crate::core::engine::JobId;
use crate::core::error::Result;
use crate::core::workload::{Catalog, Workload};

/// Calls `visit` with the replay of each pool that has jobs, and with the positions of those jobs
/// in the whole workload.
pub fn each(replay: &Replay, mut visit: impl FnMut(&Replay, &[usize]) -> Result<()>) -> Result<()> {
    let whole = replay.workload;
    let mut members = vec![Vec::new(); whole.catalog.pools.len()];
    whole
        .requests
        .iter()
        .enumerate()
        .for_each(|(job, request)| members[request.partition as usize].push(job));
    let mut catalog = Arc::new(Catalog {
        pools: Vec::new(),
        ..Catalog::clone(whole.catalog)
    });
    let mut openings = replay.opening.iter().flat_map(|opening| &opening.pools);
    for (jobs, &capacity) in members
        .iter()
        .zip(&whole.catalog.pools)
        .filter(|(jobs, _)| !jobs.is_empty())
    {
        Arc::make_mut(&mut catalog).capacity = capacity;
        let (requests, runtimes): (Vec<_>, Vec<_>) = jobs
            .iter()
            .map(|&job| (whole.requests[job], whole.runtimes[job]))
            .unzip();
        let workload = Workload {
            catalog: &catalog,
            requests: &requests,
            runtimes: &runtimes,
            recorded_waits: &[],
            warmup: jobs.partition_point(|&job| job < whole.warmup),
            cooldown: jobs.len() - jobs.partition_point(|&job| job < whole.counted().end),
            // All pools hold their rounds at the same times. Without a round interval, each pool
            // has a separate clock.
            shared_clock: match replay.rules.round {
                0 => whole.handover.and(Some(requests[0].submit)),
                _ => Some(whole.clock_origin()),
            },
            ..whole
        };
        visit(
            &Replay {
                workload,
                opening: openings.next().and_then(Option::as_ref),
                ..*replay
            },
            jobs,
        )?;
    }
    Ok(())
}

pub(super) fn run(replay: &Replay) -> Result<Schedule> {
    let (mut all, mut records, mut estimates) = (replay.empty_schedule(), Vec::new(), Vec::new());
    each(replay, |pool, jobs| {
        let schedule = pool.run()?;
        let in_whole = |job: JobId| JobId(jobs[job.index()] as u32);
        records.extend(jobs.iter().copied().zip(schedule.jobs));
        estimates.extend(jobs.iter().copied().zip(schedule.estimates));
        let renumbered = |pause: Pause| Pause {
            job: in_whole(pause.job),
            claimant: in_whole(pause.claimant),
            ..pause
        };
        all.pauses
            .extend(schedule.pauses.into_iter().map(renumbered));
        schedule
            .outside_range
            .into_iter()
            .for_each(|count| all.outside_range.get_or_insert_default().absorb(count));
        all.effort += schedule.effort;
        Ok(())
    })?;
    all.pauses.sort_by_key(|pause| pause.job);
    Ok(Schedule {
        jobs: in_order(records),
        estimates: in_order(estimates),
        ..all
    })
}

fn in_order<T>(mut numbered: Vec<(usize, T)>) -> Vec<T> {
    numbered.sort_by_key(|&(job, _)| job);
    numbered.into_iter().map(|(_, value)| value).collect()
}
