//! These tests infer facts from synthetic records of clusters whose true settings are known. The
//! records come from a simple first-fit queue that shares no code with the engine.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::core::workload::Names;
use crate::core::workload::site::{Scope, Tres};
use crate::core::workload::time::{DAY, HOUR, MINUTE};

/// Decides whether a job may start, given the running jobs and the current time.
type Rule<'r> = &'r dyn Fn(&Stay, &[Stay], Millis) -> bool;

/// Builds a record in which twelve users in four accounts submit bursts of jobs to two partitions
/// for 60 days. The load keeps about `busy` tokens in use.
fn record(seed: u64, busy: Millis, may_start: Rule) -> Record {
    let (mut random, mut arrivals, mut time) = (ChaCha8Rng::seed_from_u64(seed), Vec::new(), 0);
    while time < 60 * DAY {
        time += random.random_range(0..100 * HOUR / busy);
        let (user, partition) = (random.random_range(1..=12), random.random_range(1..=2));
        for _ in 0..random.random_range(1..20) {
            let (run_time, tokens) = (
                random.random_range(MINUTE..4 * HOUR),
                random.random_range(1..=4),
            );
            arrivals.push(Stay {
                submit: time,
                start: 0,
                end: run_time,
                tokens,
                user,
                account: 1 + user % 4,
                partition,
            });
        }
    }
    let (mut arrivals, mut waiting, mut running, mut all) = (
        arrivals.into_iter().peekable(),
        Vec::new(),
        Vec::<Stay>::new(),
        Vec::new(),
    );
    let mut now = 0;
    while arrivals.peek().is_some() || !waiting.is_empty() {
        now += MINUTE;
        running.retain(|job| job.end > now);
        waiting.extend(std::iter::from_fn(|| {
            arrivals.next_if(|job| job.submit <= now)
        }));
        waiting.retain(|job| {
            let starts = may_start(job, &running, now);
            if starts {
                running.push(Stay {
                    start: now,
                    end: now + job.end,
                    ..*job
                });
                all.extend(running.last());
            }
            !starts
        });
    }
    let mut partitions = Names::default();
    ["a", "b"]
        .into_iter()
        .for_each(|name| _ = partitions.intern(name));
    Record::of_stays(all, partitions)
}

/// Sums the tokens of this job and of the running jobs for which `of` gives the same value.
fn tokens(job: &Stay, running: &[Stay], of: fn(&Stay) -> u32) -> u32 {
    job.tokens
        + running
            .iter()
            .filter(|other| of(other) == of(job))
            .map(|other| other.tokens)
            .sum::<u32>()
}

fn fits(job: &Stay, running: &[Stay], size: u32) -> bool {
    tokens(job, running, |_| 0) <= size
}

fn facts(record: &Record) -> Facts {
    Facts::of(record, &PartitionHosts::default(), None)
}

fn limits(facts: &Facts) -> Vec<(Scope, Tres, u64, &str)> {
    facts
        .limits
        .iter()
        .map(|FoundLimit { limit, .. }| {
            (
                limit.scope,
                limit.tres.clone(),
                limit.most,
                limit.partition.as_str(),
            )
        })
        .collect()
}

#[test]
fn a_cluster_with_nothing_but_a_size_shows_just_that() {
    for seed in 0..5 {
        for (busy, size) in [(50, 60), (50, 80), (10, 16)] {
            let found = facts(&record(seed, busy, &|job, running, _| {
                fits(job, running, size)
            }));
            assert!(
                found.is_plain() && found.pools[0].sizes.is_full,
                "{seed}: {found:?}"
            );
            assert_eq!(found.pools[0].sizes.size, size);
        }
    }
}

#[test]
fn a_cluster_that_is_never_full_is_as_large_as_its_peak() {
    let found = facts(&record(1, 50, &|_, _, _| true));
    assert!(
        found.is_plain() && !found.pools[0].sizes.is_full && found.sentences().is_empty(),
        "{found:?}"
    );
}

#[test]
fn each_kind_of_limit_is_found_with_its_value_and_no_other() {
    let jobs = |job: &Stay, running: &[Stay], is_like: fn(&Stay, &Stay) -> bool| {
        running.iter().filter(|other| is_like(job, other)).count()
    };
    let rules: [(Rule, _); 5] = [
        (
            &|job, running, _| jobs(job, running, |a, b| a.user == b.user) < 6,
            (Scope::User, Tres::Jobs, 6, ""),
        ),
        (
            &|job, running, _| tokens(job, running, |job| job.user) <= 16,
            (Scope::User, Tres::Tokens, 16, ""),
        ),
        (
            &|job, running, _| tokens(job, running, |job| job.account) <= 24,
            (Scope::Account, Tres::Tokens, 24, ""),
        ),
        (
            &|job, running, _| {
                job.partition == 1
                    || jobs(job, running, |a, b| {
                        (a.user, a.partition) == (b.user, b.partition)
                    }) < 2
            },
            (Scope::User, Tres::Jobs, 2, "b"),
        ),
        (
            &|job, running, _| {
                job.partition == 2 || tokens(job, running, |job| job.partition) <= 30
            },
            (Scope::Group, Tres::Tokens, 30, "a"),
        ),
    ];
    for (rule, expected) in rules {
        for (seed, size) in [(1, 70), (2, 90), (3, 1000)] {
            let found = facts(&record(seed, 40, &|job, running, now| {
                fits(job, running, size) && rule(job, running, now)
            }));
            assert_eq!(
                limits(&found),
                std::slice::from_ref(&expected),
                "seed {seed}"
            );
            assert!(
                found.pools[0].sizes.earlier.is_empty(),
                "{expected:?}: {:?}",
                found.pools[0].sizes
            );
        }
    }
}

#[test]
fn growth_and_stops_are_found_at_their_times() {
    let stop = 40 * DAY..41 * DAY;
    let found = facts(&record(4, 50, &|job, running, now| {
        fits(job, running, if now < 25 * DAY { 56 } else { 72 }) && !stop.contains(&now)
    }));
    let Sizes { size, earlier, .. } = &found.pools[0].sizes;
    assert!(
        matches!((size, &earlier[..]), (72, &[(until, 56)]) if (25 * DAY..26 * DAY).contains(&until)),
        "{size} {earlier:?}"
    );
    assert!(
        matches!(found.stops[..], [(from, until)] if (stop.start..stop.start + 5 * HOUR).contains(&from) && until == stop.end),
        "{:?}",
        found.stops
    );
    assert_eq!(limits(&found), []);
}

#[test]
fn partitions_are_pools_of_their_own_only_if_they_share_no_host() {
    let record = record(5, 40, &|job, running, _| {
        tokens(job, running, |job| job.partition) <= 12 + 12 * job.partition
    });
    let pools = |of_b: [u32; 3]| {
        let hosts = PartitionHosts(
            [
                ("a".into(), [1, 2].into_iter().collect()),
                ("b".into(), of_b.into_iter().collect()),
            ]
            .into(),
        );
        let mut pools = Facts::of(&record, &hosts, None).cluster().pools;
        pools.sort_by_key(|pool| pool.size);
        Vec::from_iter(pools.into_iter().map(|pool| (pool.name, pool.size)))
    };
    assert_eq!(pools([3, 4, 5]), [("a".into(), 24), ("b".into(), 36)]);
    assert_eq!(pools([2, 4, 5]), [("main".into(), 60)]);
}
