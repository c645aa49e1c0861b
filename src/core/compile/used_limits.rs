//! This module compares the configured TRES limits with the record. It runs after every job has its
//! class, because the class says which limits the job counts towards.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::recorded_stay;
use crate::core::error::some_of;
use crate::core::spec::{Amendment, ClusterSpec, JobLog, LimitOwner};
use crate::core::workload::peak::peak_use;
use crate::core::workload::site::{LimitCounter, Scope, Setter, Site};
use crate::core::workload::time::{Millis, SECOND};
use crate::core::workload::{Request, Trace};

/// Lists each job that ran, with its start and its end.
fn stays<'t>(
    log: &'t JobLog,
    trace: &'t Trace,
) -> impl Iterator<Item = (&'t Request, Millis, Millis)> {
    let started = log
        .jobs
        .iter()
        .enumerate()
        .filter(|(_, job)| job.is_job && job.stage.has_started());
    started.filter_map(|(row, _)| {
        recorded_stay(trace, row).map(|(from, until)| (&trace.requests[row], from, until))
    })
}

/// Raises each limit of a QOS or an association to the peak use that the record shows under it.
pub fn raise_limits(
    site: &mut Site,
    cluster: &ClusterSpec,
    log: &JobLog,
    trace: &Trace,
) -> Vec<Amendment> {
    // If no job waited, the dump is only a list of submissions with made-up start times.
    if trace.recorded_waits.iter().all(|&wait| wait <= 0) {
        return Vec::new();
    }
    let is_plain = |counter: &LimitCounter| {
        counter.key.is_some()
            && counter.tres_limit.scope != Scope::GroupMinutes
            && !counter.counts_distinct_nodes()
    };
    let mut changes = FxHashMap::<u32, Vec<(Millis, i64)>>::default();
    // Times are rounded to a second, so an overlap of that length proves nothing.
    for (request, from, until) in stays(log, trace).filter(|(_, from, until)| until - from > SECOND)
    {
        let (shape, class) = (site.shape(request), site.class(request));
        let enforced = class
            .counters
            .iter()
            .filter(|(_, is_enforced)| *is_enforced && class.limit_factor == 1.0);
        for &(counter, _) in
            enforced.filter(|(counter, _)| is_plain(&site.counters[*counter as usize]))
        {
            let amount = site.counters[counter as usize].amount(shape) as i64;
            changes
                .entry(counter)
                .or_default()
                .extend([(from, amount), (until - SECOND, -amount)]);
        }
    }
    let mut peaks = BTreeMap::new();
    for (counter, changes) in changes {
        let (counter, peak) = (&site.counters[counter as usize], peak_use(changes));
        if let Some(key) = counter
            .key
            .as_ref()
            .filter(|_| peak > counter.tres_limit.most)
        {
            let most = peaks.entry((key.setter, key.place)).or_insert(peak);
            *most = peak.max(*most);
        }
    }
    let mut amendments = Vec::new();
    for ((setter, place), most) in peaks {
        let config = Arc::make_mut(&mut site.config);
        let (owner, tres_limit) = match setter {
            Setter::Qos(at) if !config.qos[at].is_relative => (
                LimitOwner::Qos(config.qos[at].name.clone()),
                &mut config.qos[at].tres_limits[place],
            ),
            Setter::Association(at) => (
                LimitOwner::Association(cluster.associations[at].key()),
                &mut config.associations.all[at].tres_limits[place],
            ),
            _ => continue,
        };
        amendments.push(Amendment::RaiseLimit {
            owner,
            written: tres_limit.clone(),
            most,
        });
        tres_limit.most = most;
        let enforces_this_limit = |counter: &&mut LimitCounter| {
            counter
                .key
                .as_ref()
                .is_some_and(|key| (key.setter, key.place) == (setter, place))
        };
        site.counters
            .iter_mut()
            .filter(enforces_this_limit)
            .for_each(|counter| counter.tres_limit.most = most);
    }
    amendments
}

/// Warns if jobs waited for a kind of limit that the files no longer have.
pub fn lost_limits(site: &Site, log: &JobLog) -> Option<String> {
    let is_lost = |reason: &&str| {
        LimitCounter::is_reason(reason)
            && site
                .counters
                .iter()
                .all(|counter| counter.reason != *reason)
    };
    let lost = Vec::from_iter(log.reasons.iter().filter(is_lost));
    (!lost.is_empty()).then(|| {
        format!(
            "jobs waited for limits that the site's files do not have or do not enforce, so \
             the replay lacks them: {}",
            some_of(&lost)
        )
    })
}
