//! An independent check that a pool's schedule obeys the rules of the simulation. It shares no
//! logic with the engine or the metrics, so that a bug there cannot hide itself.

use super::{Fate, Schedule};
use crate::core::policy::{Policy, Rules};
use crate::core::workload::Workload;
use crate::core::workload::time::Millis;

/// Checks a schedule. The error describes the first rule that it breaks.
pub fn check(
    workload: &Workload,
    schedule: &Schedule,
    policy: &Policy,
    rules: Rules,
) -> Result<(), String> {
    // The baseline made the decisions before the handover, and it may fill or yield differently.
    let is_after_handover = |time: Millis| Some(time) >= workload.handover;
    let is_round =
        |time: Millis| rules.round == 0 || (time - workload.clock_origin()) % rules.round == 0;
    let (yield_limit, yield_cost) = (rules.yields_of(policy), rules.yield_cost);
    if schedule.jobs.len() != workload.requests.len() {
        return Err("not every job is accounted for exactly once".into());
    }
    let mut pauses = vec![Vec::new(); schedule.jobs.len()];
    schedule
        .pauses
        .iter()
        .for_each(|pause| pauses[pause.job.index()].push(pause));
    let mut changes: Vec<(Millis, i64)> = Vec::new();
    let mut starts = vec![Vec::new(); schedule.jobs.len()];
    for (job, (request, record)) in workload
        .requests
        .iter()
        .zip(&schedule.jobs)
        .enumerate()
        .filter(|(_, (_, record))| record.fate != Fate::Rejected)
    {
        let breaks = pauses[job]
            .iter()
            .flat_map(|pause| [pause.from, pause.until]);
        let times: Vec<Millis> = [record.first_start]
            .into_iter()
            .chain(breaks)
            .chain([record.finish])
            .collect();
        let stints = || times.chunks(2).map(|stint| (stint[0], stint[1]));
        let rules = [
            (
                record.first_start >= request.submit,
                "starts before its submission",
            ),
            (
                times.is_sorted_by(|a, b| a < b),
                "has stints that are empty or overlap",
            ),
            (
                stints().map(|(from, until)| until - from).sum::<Millis>()
                    == workload.runtimes[job].min(request.limit)
                        + yield_cost * Millis::from(record.yields),
                "does not get its run time",
            ),
            (
                (record.fate == Fate::TimedOut) == (workload.runtimes[job] > request.limit),
                "ends in the wrong state",
            ),
            (
                record.yields as usize == pauses[job].len(),
                "has a wrong count of yields",
            ),
            (
                policy.fills
                    || stints().all(|(from, _)| !is_after_handover(from) || is_round(from)),
                "starts between rounds",
            ),
            (
                pauses[job].iter().all(|pause| is_round(pause.from)),
                "yields between rounds",
            ),
        ];
        if let Some((_, fault)) = rules.into_iter().find(|(holds, _)| !holds) {
            return Err(format!("job {job} {fault}"));
        }
        starts[job].extend(stints().map(|(from, _)| from));
        changes.extend(stints().flat_map(|(from, until)| {
            [
                (from, i64::from(request.tokens)),
                (until, -i64::from(request.tokens)),
            ]
        }));
    }

    changes.sort_unstable();
    let mut used = 0;
    for (time, change) in changes {
        used += change;
        if used > i64::from(workload.catalog.capacity) {
            return Err(format!("{used} tokens are in use at {time} ms"));
        }
    }

    for pause in &schedule.pauses {
        let (victim, claimant) = (
            &workload.requests[pause.job.index()],
            &workload.requests[pause.claimant.index()],
        );
        if !(victim.may_be_yielded
            && claimant.may_yield_others
            && claimant.x < victim.x
            && starts[pause.claimant.index()].contains(&pause.from))
        {
            return Err(format!(
                "job {} yields to job {} against the X rule",
                pause.job.0, pause.claimant.0
            ));
        }
    }
    let mut yield_times: Vec<Millis> = schedule.pauses.iter().map(|pause| pause.from).collect();
    yield_times.retain(|&time| is_after_handover(time));
    yield_times.sort_unstable();
    yield_times
        .chunk_by(|a, b| a == b)
        .find(|round| round.len() > yield_limit)
        .map_or(Ok(()), |round| {
            Err(format!("too many yields at {} ms", round[0]))
        })
}
