//! This module finds the stops of the whole cluster in a record. They become outages in a replay.

use rustc_hash::FxHashSet;

use super::record::{Record, Timeline};
use crate::core::workload::time::{HOUR, Millis};

const SHORTEST_STOP: Millis = HOUR;
/// Fewer waiting jobs, or jobs of fewer users, may simply have been held.
const FEWEST_WAITING: u32 = 5;
const FEWEST_USERS: usize = 3;

/// Finds the periods in which nothing ran although several jobs were waiting.
pub fn find(record: &Record, timeline: &Timeline) -> Vec<(Millis, Millis)> {
    let (steps, mut stops, mut at) = (&timeline.steps, Vec::new(), 0);
    for stretch in steps.chunk_by(|a, b| (a.in_use == 0) == (b.in_use == 0)) {
        at += stretch.len();
        let Some(until) = steps
            .get(at)
            .filter(|_| stretch[0].in_use == 0)
            .map(|next| next.from)
        else {
            continue;
        };
        let since = |jobs: u32| {
            stretch
                .iter()
                .find(|step| step.waiting >= jobs)
                .map(|step| step.from)
        };
        if let (Some(from), Some(crowded)) = (since(1), since(FEWEST_WAITING))
            && until - crowded >= SHORTEST_STOP
        {
            stops.push((from, until));
        }
    }
    // Collect the users whose jobs were waiting at the end of each stop, up to `FEWEST_USERS` of
    // them.
    let mut users = vec![FxHashSet::default(); stops.len()];
    for stay in record
        .stays
        .iter()
        .filter(|stay| !stops.is_empty() && stay.waited_long())
    {
        let ended_by = |time: Millis| stops.partition_point(|&(_, until)| until <= time);
        for users in users[ended_by(stay.submit)..ended_by(stay.start)]
            .iter_mut()
            .filter(|users| users.len() < FEWEST_USERS)
        {
            users.insert(stay.user);
        }
    }
    let has_users = record.stays.iter().any(|stay| stay.user != 0);
    let with_users = stops.into_iter().zip(users);
    with_users
        .filter(|(_, users)| !has_users || users.len() >= FEWEST_USERS)
        .map(|(stop, _)| stop)
        .collect()
}
