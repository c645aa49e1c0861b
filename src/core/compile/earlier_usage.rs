//! This module estimates the fair-share usage of the jobs that ended before the log begins. A
//! replay starts with that usage, as the real cluster did.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{LeftOut, recorded_stay};
use crate::core::spec::{ClusterSpec, JobLog};
use crate::core::workload::site::{EarlierUsage, Site};
use crate::core::workload::time::{Millis, seconds};
use crate::core::workload::{Catalog, Trace};

/// After more half-lives than this, the remaining earlier usage is smaller than the error of the
/// computation.
const MOST_HALF_LIVES: Millis = 3;
/// The relative error of the usage that is computed from the record.
const ERROR: f64 = 0.05;

/// Returns the usage at the time `from`. It takes what `sshare` showed at the end of the log,
/// subtracts what the log's jobs added, and undoes the decay since `from`.
pub fn before(
    from: Millis,
    site: &Site,
    cluster: &ClusterSpec,
    log: &JobLog,
    left_out: &[(usize, LeftOut)],
    trace: &Trace,
    catalog: &Catalog,
) -> EarlierUsage {
    let (end, half_life) = (log.dump_end.time, site.config.terms.half_life);
    let is_known = cluster
        .associations
        .iter()
        .any(|association| association.usage > 0.0);
    if !is_known || (half_life > 0 && end - from > MOST_HALF_LIVES * half_life) {
        return EarlierUsage {
            at: from,
            of_users: Vec::new(),
        };
    }
    // If usage does not decay, a rate that is too small to change any sum avoids dividing by zero.
    let half_life_seconds = if half_life > 0 {
        seconds(half_life)
    } else {
        1e15
    };
    let rate = std::f64::consts::LN_2 / half_life_seconds;
    let decay_since = |time: Millis| (-rate * seconds(end - time)).exp();

    let seated = (0..log.jobs.len())
        .filter(|&row| log.jobs[row].is_job)
        .map(|row| {
            let request = &trace.requests[row];
            (row, site.class(request).partition, site.charge(request))
        });
    // A job that is left out of the replay was still charged on the real cluster.
    let unseated = left_out
        .iter()
        .filter(|(_, cause)| *cause == LeftOut::FitsNoNodes)
        .map(|&(row, _)| {
            let asked = &log.asked[log.jobs[row].asked as usize];
            (
                row,
                site.config.partition_for(&asked.partitions),
                asked.cpus as f64,
            )
        });
    let mut of_owner = FxHashMap::<_, f64>::default();
    for (row, partition, charge) in seated
        .chain(unseated)
        .filter(|&(row, ..)| log.jobs[row].stage.has_started())
    {
        if let Some((start, until)) = recorded_stay(trace, row).filter(|&(_, until)| until > from) {
            let run_seconds = seconds(until - start.max(from));
            let decayed_seconds = decay_since(until) * -(-rate * run_seconds).exp_m1() / rate;
            let request = &trace.requests[row];
            *of_owner
                .entry((request.au, request.user, partition))
                .or_default() += charge * decayed_seconds;
        }
    }
    let mut charged = vec![0.0; cluster.associations.len()];
    for ((au, user, partition), usage) in of_owner {
        let partition = &site.config.partitions[partition].name;
        if let (Some(at), _) = site.config.associations.lineage(
            catalog.aus.name(au),
            catalog.users.get(user),
            partition,
        ) {
            charged[at] += usage;
        }
    }

    let mut of_user = BTreeMap::<_, Vec<_>>::new();
    for (association, charged) in cluster
        .associations
        .iter()
        .zip(charged)
        .filter(|(association, _)| !association.user.is_empty())
    {
        let key = association.key();
        of_user
            .entry([key[0].clone(), key[1].clone()])
            .or_default()
            .push((key, association.usage, charged));
    }
    let rests = of_user.into_values().flat_map(unexplained);
    EarlierUsage {
        at: from,
        of_users: rests
            .map(|(key, rest)| (key, rest / decay_since(from)))
            .collect(),
    }
}

/// Takes the associations of one user in one account, each with the usage that `sshare` shows and
/// the usage of the log's jobs. Returns the differences that exceed the margin of error.
fn unexplained<K>(associations: Vec<(K, f64, f64)>) -> impl Iterator<Item = (K, f64)> {
    let (all_shown, all_charged) = associations
        .iter()
        .fold((0.0, 0.0), |sums, (_, shown, charged)| {
            (sums.0 + shown, sums.1 + charged)
        });
    // Without its option -m, `sshare` does not say which partition a row is for. The usage is then
    // assumed to be spread over the partitions like that of the log's jobs.
    let is_misplaced = associations
        .iter()
        .any(|&(_, shown, charged)| shown == 0.0 && charged > 0.0);
    associations
        .into_iter()
        .filter_map(move |(key, shown, charged)| {
            let shown = if is_misplaced {
                all_shown * charged / all_charged
            } else {
                shown
            };
            (shown - charged > ERROR * shown).then_some((key, shown - charged))
        })
}

#[cfg(test)]
mod tests {
    use super::unexplained;

    #[test]
    fn usage_without_a_partition_follows_the_users_jobs() {
        let of = |rows: &[(&'static str, f64, f64)]| Vec::from_iter(unexplained(rows.to_vec()));
        assert_eq!(of(&[("any", 100.0, 0.0), ("batch", 0.0, 100.0)]), []);
        assert_eq!(
            of(&[("any", 100.0, 0.0), ("batch", 0.0, 40.0)]),
            [("batch", 60.0)]
        );
        assert_eq!(
            of(&[("any", 30.0, 0.0), ("batch", 70.0, 40.0)]),
            [("any", 30.0), ("batch", 30.0)]
        );
    }
}
