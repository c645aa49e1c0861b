//! This module infers limits on the running jobs and the tokens of a user, an account or a
//! partition.
//!
//! A job that a limit held back has a clear signature. It waited long, it started just as another
//! job of its owner ended, and its pool had room to spare even then. A limit is a level of use at
//! which many such jobs started, and which owners hardly ever exceeded.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::record::{Record, Stay};
use super::sizes::Sizes;
use crate::core::spec::Limit;
use crate::core::workload::site::{Scope, Tres};
use crate::core::workload::time::{DAY, MINUTE, Millis};

/// The scheduler is expected to start a held job within this time after another job ends.
const HANDOVER: Millis = 5 * MINUTE;
const FEWEST_JOBS: usize = 10;
/// A witness is a user or an account that hit the limit or, for a partition, a day on which it did.
/// With fewer witnesses, the pattern may only be somebody's habit.
const FEWEST_WITNESSES: usize = 3;
/// The most time above a limit, as a fraction of the time at it. Some is allowed because sites make
/// exceptions and change their limits.
const TIME_ABOVE: f64 = 0.05;
const MOST_LIMITS: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub struct FoundLimit {
    pub limit: Limit,
    /// The number of jobs that the limit held back. `witnesses` counts their distinct owners or
    /// days.
    jobs: usize,
    witnesses: usize,
    was_exceeded: bool,
}

impl FoundLimit {
    /// States the limit, as in "No user runs more than 8 jobs at once".
    pub fn claim(&self, unit: &str) -> String {
        let Limit {
            scope,
            tres,
            most,
            partition,
        } = &self.limit;
        let unit = if *tres == Tres::Jobs { "jobs" } else { unit };
        let amount = format!(
            "{most} {}",
            if *most == 1 {
                unit.trim_end_matches('s')
            } else {
                unit
            }
        );
        let verb = if *tres == Tres::Jobs { "runs" } else { "holds" };
        let place = if partition.is_empty() {
            String::new()
        } else {
            format!(" in {partition}")
        };
        let rarely = if self.was_exceeded {
            ", with rare exceptions"
        } else {
            ""
        };
        match scope {
            Scope::Group => {
                format!("The partition {partition} {verb} no more than {amount} at once{rarely}")
            }
            Scope::Account => {
                format!("No account {verb} more than {amount} at once{place}{rarely}")
            }
            _ => format!("No user {verb} more than {amount} at once{place}{rarely}"),
        }
    }

    pub fn evidence(&self) -> String {
        let whose = match self.limit.scope {
            Scope::Group => format!("on {} days", self.witnesses),
            Scope::Account => format!("of {} accounts", self.witnesses),
            _ => format!("of {} users", self.witnesses),
        };
        format!(
            "{} jobs {whose} waited at that level although there was room",
            self.jobs
        )
    }

    pub fn sentence(&self, unit: &str) -> String {
        format!("{}: {}.", self.claim(unit), self.evidence())
    }
}

/// A way to group jobs under owners.
#[derive(Clone, Copy)]
struct Grouping {
    scope: Scope,
    is_by_partition: bool,
}

impl Grouping {
    /// Returns the partition (0 unless grouping by partition) and the owner. Returns `None` if the
    /// job lacks either of those that the grouping needs.
    fn key(self, stay: &Stay) -> Option<(u32, u32)> {
        let owner = match self.scope {
            Scope::User => stay.user,
            Scope::Account => stay.account,
            _ => stay.partition,
        };
        let partition = if self.is_by_partition {
            stay.partition
        } else {
            0
        };
        (owner != 0 && (partition != 0 || !self.is_by_partition)).then_some((partition, owner))
    }
}

/// A job that has the signature of being held back by a limit.
struct Held {
    stay: usize,
    witness: u32,
    /// The running jobs and the tokens of the job's owner, just after the job started.
    levels: [u64; 2],
}

impl Held {
    /// Whether the job left no room for an identical job under the limit `most`. `resource` is 0
    /// for a limit on jobs, and 1 for a limit on tokens.
    fn is_at(&self, resource: usize, most: u64, record: &Record) -> bool {
        let step = if resource == 0 {
            1
        } else {
            record.stays[self.stay].tokens.into()
        };
        self.levels[resource] <= most && self.levels[resource] + step > most
    }
}

/// The evidence about the owners of one grouping, in one partition or in the whole cluster.
#[derive(Default)]
struct Evidence {
    held: Vec<Held>,
    /// The time that owners spent at each number of jobs (index 0) and of tokens (index 1).
    times: [FxHashMap<u64, Millis>; 2],
    widest: u32,
}

#[derive(Default)]
struct Owner {
    levels: [u64; 2],
    since: Millis,
    last_end: Option<Millis>,
}

/// Finds the limits, with the best supported one first. `pool_of` gives the pool of each partition.
pub fn find(record: &Record, pool_of: &[usize], sizes: &[&Sizes]) -> Vec<FoundLimit> {
    let had_room = waited_despite_room(record, pool_of, sizes);
    if had_room.iter().filter(|&&had_room| had_room).count() < FEWEST_JOBS {
        return Vec::new();
    }
    let has_partitions = record.partitions.len() > 2;
    let groupings = [
        (Scope::User, false),
        (Scope::Account, false),
        (Scope::User, true),
        (Scope::Group, true),
    ];
    let groupings = groupings
        .into_iter()
        .filter(|&(_, is_by_partition)| has_partitions || !is_by_partition);
    let mut all = Vec::new();
    for grouping in groupings.map(|(scope, is_by_partition)| Grouping {
        scope,
        is_by_partition,
    }) {
        let of_partitions = gather(record, grouping, &had_room);
        all.extend(
            of_partitions
                .into_iter()
                .map(|(partition, evidence)| (grouping.scope, partition, evidence)),
        );
    }

    // One limit shows up under several groupings, so each job counts as evidence for only one
    // limit.
    let (mut found, mut is_explained) = (Vec::new(), vec![false; record.stays.len()]);
    while found.len() < MOST_LIMITS {
        let kinds = all.iter().flat_map(|(scope, partition, evidence)| {
            [0, 1].map(|resource| (scope, partition, evidence, resource))
        });
        let candidates = kinds.filter_map(|(&scope, &partition, evidence, resource)| {
            let (most, held) = evidence.limit_on(resource, record, &is_explained)?;
            let limit = Limit {
                scope,
                tres: if resource == 0 {
                    Tres::Jobs
                } else {
                    Tres::Tokens
                },
                most,
                partition: record.partitions.get(partition).into(),
            };
            let is_of_its_kind = |known: &FoundLimit| {
                known.limit
                    == Limit {
                        most: known.limit.most,
                        ..limit.clone()
                    }
            };
            if found.iter().any(is_of_its_kind) {
                return None;
            }
            let was_exceeded = evidence.times[resource].keys().any(|&level| level > most);
            Some((
                FoundLimit {
                    limit,
                    jobs: held.len(),
                    witnesses: witnesses(&held),
                    was_exceeded,
                },
                held,
            ))
        });
        // Simpler groupings come first, so a later candidate must explain over 10% more jobs to
        // win.
        let best = candidates.reduce(|best, next| {
            if 10 * next.0.jobs > 11 * best.0.jobs {
                next
            } else {
                best
            }
        });
        let Some((limit, held)) = best else {
            break;
        };
        held.iter().for_each(|job| is_explained[job.stay] = true);
        found.push(limit);
    }
    found
}

/// Marks each job that waited long and started at one of these limits, whether or not its pool had
/// room.
pub fn held_by(limits: &[FoundLimit], record: &Record) -> Vec<bool> {
    let waited = Vec::from_iter(record.stays.iter().map(Stay::waited_long));
    let mut is_held = vec![false; waited.len()];
    for FoundLimit { limit, .. } in limits {
        let grouping = Grouping {
            scope: limit.scope,
            is_by_partition: !limit.partition.is_empty(),
        };
        let partition = record.partitions.find(&limit.partition).unwrap_or(0);
        let evidence = gather(record, grouping, &waited)
            .remove(&partition)
            .unwrap_or_default();
        for job in evidence
            .held
            .iter()
            .filter(|job| job.is_at(usize::from(limit.tres != Tres::Jobs), limit.most, record))
        {
            is_held[job.stay] = true;
        }
    }
    is_held
}

fn witnesses(held: &[&Held]) -> usize {
    BTreeSet::from_iter(held.iter().map(|job| job.witness)).len()
}

/// Marks each job that waited long although, after it started, its pool still had room for an
/// identical job.
fn waited_despite_room(record: &Record, pool_of: &[usize], sizes: &[&Sizes]) -> Vec<bool> {
    let (mut in_use, mut had_room) = (vec![0_i64; sizes.len()], vec![false; record.stays.len()]);
    for events in record.events.chunk_by(|a, b| a.time == b.time) {
        for event in events {
            let stay = &record.stays[event.stay as usize];
            in_use[pool_of[stay.partition as usize]] +=
                i64::from(stay.tokens) * if event.is_start { 1 } else { -1 };
        }
        for event in events.iter().filter(|event| event.is_start) {
            let stay = &record.stays[event.stay as usize];
            let pool = pool_of[stay.partition as usize];
            // The last 5% of a pool do not count as room, because waiting jobs often cannot use
            // them.
            let room = i64::from(sizes[pool].at(event.time)) * 19 / 20 - in_use[pool];
            had_room[event.stay as usize] = stay.waited_long() && room >= stay.tokens.into();
        }
    }
    had_room
}

/// Collects the evidence for each partition, or under the key 0 for the whole cluster. Only the
/// jobs marked in `may_be_held` can count as held.
fn gather(record: &Record, grouping: Grouping, may_be_held: &[bool]) -> BTreeMap<u32, Evidence> {
    let (mut all, mut owners) = (
        BTreeMap::<u32, Evidence>::new(),
        FxHashMap::<_, Owner>::default(),
    );
    for events in record.events.chunk_by(|a, b| a.time == b.time) {
        for event in events {
            let stay = &record.stays[event.stay as usize];
            let Some(key) = grouping.key(stay) else {
                continue;
            };
            let (owner, evidence) = (
                owners.entry(key).or_default(),
                all.entry(key.0).or_default(),
            );
            if owner.levels[0] > 0 && owner.since < event.time {
                for (times, level) in evidence.times.iter_mut().zip(owner.levels) {
                    *times.entry(level).or_default() += event.time - owner.since;
                }
            }
            let step = if event.is_start {
                u64::wrapping_add
            } else {
                u64::wrapping_sub
            };
            owner.levels = [
                step(owner.levels[0], 1),
                step(owner.levels[1], stay.tokens.into()),
            ];
            (owner.since, evidence.widest) = (event.time, evidence.widest.max(stay.tokens));
            if !event.is_start {
                owner.last_end = Some(event.time);
            }
        }
        for event in events
            .iter()
            .filter(|event| event.is_start && may_be_held[event.stay as usize])
        {
            let Some(key) = grouping.key(&record.stays[event.stay as usize]) else {
                continue;
            };
            let owner = &owners[&key];
            if owner
                .last_end
                .is_some_and(|end| event.time - end <= HANDOVER)
            {
                let witness = if grouping.scope == Scope::Group {
                    (event.time / DAY) as u32
                } else {
                    key.1
                };
                all.entry(key.0).or_default().held.push(Held {
                    stay: event.stay as usize,
                    witness,
                    levels: owner.levels,
                });
            }
        }
    }
    all
}

impl Evidence {
    /// Returns the lowest limit that the evidence shows, and the jobs that it held back. `resource`
    /// is 0 for a limit on jobs, and 1 for a limit on tokens.
    fn limit_on(
        &self,
        resource: usize,
        record: &Record,
        is_explained: &[bool],
    ) -> Option<(u64, Vec<&Held>)> {
        let unexplained = || self.held.iter().filter(|job| !is_explained[job.stay]);
        let mut by_level = BTreeMap::<u64, Vec<&Held>>::new();
        unexplained().for_each(|job| by_level.entry(job.levels[resource]).or_default().push(job));
        let time_at = |levels: std::ops::RangeInclusive<u64>| {
            self.times[resource]
                .iter()
                .filter(|(level, _)| levels.contains(level))
                .map(|(_, &time)| time as f64)
                .sum::<f64>()
        };
        let is_limit = |&(&level, held): &(&u64, &Vec<&Held>)| {
            let just_below = by_level
                .range(level * 3 / 4..level)
                .map(|(_, held)| held.len())
                .max()
                .unwrap_or(0);
            held.len() >= FEWEST_JOBS.max(2 * just_below)
                && witnesses(held) >= FEWEST_WITNESSES
                // A limit below the widest job is impossible, because that job could never have
                // started.
                && (resource == 0 || level >= self.widest.into())
                && time_at(level + 1..=u64::MAX) < TIME_ABOVE * time_at(level..=level)
        };
        let (&most, _) = by_level.iter().find(is_limit)?;
        Some((
            most,
            unexplained()
                .filter(|job| job.is_at(resource, most, record))
                .collect(),
        ))
    }
}
