//! Slurm's main scheduling pass. Jobs start in queue order, and the first job of a partition that
//! cannot start blocks the rest of that partition. The same logic gives the reasons why jobs wait.

use super::entry::Entry;
use super::pass::{Fit, Pass};
use crate::core::engine::{Ranked, Reason};
use crate::core::workload::site::NodeSet;

/// The nodes, partitions and reservations that jobs at the front have blocked for the jobs behind
/// them.
struct Blocks {
    /// The nodes that are up, and in no blocked partition.
    available: NodeSet,
    partitions: Vec<bool>,
    reservations: Vec<u32>,
}

enum Turn {
    Start,
    Skip(Reason),
    Block(Reason),
}

impl Pass<'_, '_> {
    fn no_blocks(&self) -> Blocks {
        let partitions = vec![false; self.site.config.partitions.len()];
        Blocks {
            available: self.core.machines.up.clone(),
            partitions,
            reservations: Vec::new(),
        }
    }

    fn reservation(&self, entry: &Entry) -> Option<u32> {
        let calendar = &self.core.calendar;
        calendar
            .has_reservations()
            .then(|| calendar.binding(entry.shape(self.site).reservation, self.now))?
    }

    #[inline]
    fn is_blocked(&self, entry: &Entry, blocks: &Blocks) -> bool {
        match self.reservation(entry) {
            Some(reservation) => blocks.reservations.contains(&reservation),
            None => blocks.partitions[entry.class(self.site).partition],
        }
    }

    /// Blocks later jobs on behalf of a job that cannot start. A job in a reservation blocks only
    /// that reservation. Any other job blocks its partition, whose nodes become unavailable to
    /// every other partition too.
    fn block(&mut self, entry: &Entry, blocks: &mut Blocks) {
        // Even under `first-fit`, the cluster must drain for an overdue job, provided that this
        // would let the job start.
        let may_block =
            self.core.passes.blocks || (self.is_overdue(entry) && !self.is_shut_out(entry, blocks));
        match self.reservation(entry) {
            _ if !may_block || !self.may_hold_nodes(entry) => {}
            Some(reservation) => blocks.reservations.push(reservation),
            None => {
                for partition in entry
                    .shape(self.site)
                    .parts
                    .iter()
                    .map(|part| part.partition)
                {
                    blocks.partitions[partition] = true;
                    blocks
                        .available
                        .difference_with(&self.site.config.partitions[partition].nodes);
                }
            }
        }
    }

    /// Decides what happens to a job whose partition is not blocked.
    fn turn(&mut self, entry: &Entry, blocks: &Blocks) -> Turn {
        let (site, now, shape) = (self.site, self.now, entry.shape(self.site));
        if self
            .reservation(entry)
            .is_some_and(|reservation| !self.core.calendar.is_open(reservation, now))
        {
            return Turn::Skip(Reason::RESERVATION);
        }
        let nodes = &site.config.partitions[entry.class(site).partition].nodes;
        if nodes.intersection_count(&blocks.available) < shape.parts[0].nodes as usize {
            return Turn::Block(Reason::RESOURCES);
        }
        let fit = match self.limit_on(entry) {
            Some(limit) => Fit::Limited(limit),
            None => self.fit(entry, &blocks.available),
        };
        let limit = match fit {
            Fit::Yes => return Turn::Start,
            Fit::Limited(limit) => limit,
            Fit::No if self.core.passes.blocks && self.is_shut_out(entry, blocks) => {
                return Turn::Skip(Reason::NODES_NOT_AVAILABLE);
            }
            Fit::No => return Turn::Block(Reason::RESOURCES),
        };
        // A limit on the number of jobs blocks only in the pass that finds it.
        let is_known = entry.is_at_job_limit && self.core.usage.is_at_job_limit(site, entry);
        if self.core.passes.limits_block && !is_known {
            Turn::Block(limit)
        } else {
            Turn::Skip(limit)
        }
    }

    /// Whether the job could not start now even if no other job were running.
    fn is_shut_out(&mut self, entry: &Entry, blocks: &Blocks) -> bool {
        if self.core.reserved_out.holds(entry, self.now) {
            return true;
        }
        let (site, now, shape) = (self.site, self.now, entry.shape(self.site));
        let super::Core {
            placer,
            calendar,
            reserved_out,
            is_plain,
            ..
        } = &mut *self.core;
        let is_unreserved =
            |node| calendar.earliest(node, shape.reservation, now, entry.limit) == now;
        let fits = placer.fits_when_idle(site, shape, Some(&blocks.available), is_unreserved);
        if !fits && !*is_plain {
            reserved_out.note(entry, site, calendar, now);
        }
        !fits
    }

    /// Runs a main pass over the first `depth` jobs.
    pub fn run_main(&mut self, depth: usize) {
        if self.core.waiting.line.is_empty() || self.is_all_held() {
            return;
        }
        let (site, mut blocks) = (self.site, self.no_blocks());
        // For each partition, the numbers of jobs and of entries that the pass has gone through.
        let mut seen = vec![(0, 0); blocks.partitions.len()];
        // Slurm leaves heterogeneous jobs to its backfill pass, and blocks their partitions for
        // them.
        let takes_all_shapes = self.core.passes.backfill_interval.is_none();
        let mut has_room = self.has_room(&blocks.available);
        // `blocked_ahead` counts the remaining entries that are in a blocked partition. The pass
        // ends once that is all of them.
        let (length, mut blocked_ahead) = (self.core.waiting.line.len(), 0);
        let (mut at, mut depth_left, mut failures) = (0, depth, 0);
        while blocked_ahead < length - at
            && depth_left > 0
            && has_room
            && !self.ranking_context.has_failed()
        {
            // Under `assoc_limit_stop`, the pass also notes which jobs are at a limit.
            failures += usize::from(!self.core.passes.limits_block);
            if self.is_nothing_left(&mut failures, &blocks.available) {
                break;
            }
            let entry = self.core.waiting.line[at];
            let partition = entry.class(site).partition;
            let (jobs_seen, entries_seen) = &mut seen[partition];
            let is_throttled = self.core.usage.is_throttled(site, &entry);
            let mut has_started = false;
            self.core.effort += 1;
            if self.is_blocked(&entry, &blocks) {
                blocked_ahead = blocked_ahead.saturating_sub(1);
            } else if *jobs_seen >= self.core.passes.partition_depth
                || is_throttled
                || self.runs_elsewhere(&entry)
            {
                // The job is skipped.
            } else if !takes_all_shapes && entry.shape(site).parts.len() > 1 {
                if self.limit_on(&entry).is_none() {
                    self.block(&entry, &mut blocks);
                }
            } else if let turn @ (Turn::Start | Turn::Block(_)) = self.turn(&entry, &blocks) {
                has_started = matches!(turn, Turn::Start) && self.start(at);
                if !has_started {
                    self.core.waiting.line[at].is_at_job_limit =
                        self.core.usage.is_at_job_limit(site, &entry);
                    self.block(&entry, &mut blocks);
                    // A job in a reservation can start in a blocked partition, so the count is only
                    // kept if there are no reservations.
                    if blocks.partitions[partition] && !self.core.calendar.has_reservations() {
                        blocked_ahead +=
                            self.core.waiting.in_partition[partition] - *entries_seen - 1;
                    }
                }
                has_room = self.has_room(&blocks.available) && !self.is_all_held();
            }
            // If the job did not start, its followers would not start either.
            let jobs = if has_started {
                1
            } else {
                1 + entry.followers as usize
            };
            let entries = usize::from(!has_started || entry.followers == 0);
            (*jobs_seen, *entries_seen, at) =
                (*jobs_seen + jobs, *entries_seen + entries, at + entries);
            depth_left = depth_left.saturating_sub(if is_throttled { 0 } else { jobs });
        }
        self.close();
    }

    /// The whole queue in order, with the reason that a main pass would give for each job now.
    pub fn reasons(&mut self) -> Vec<Ranked> {
        let mut blocks = self.no_blocks();
        let started = self.started.iter();
        let mut queue: Vec<_> = started
            .map(|&(key, handle)| {
                (
                    key,
                    Ranked {
                        handle,
                        reason: None,
                    },
                )
            })
            .collect();
        for entry in Vec::from_iter(self.core.waiting.in_line()) {
            let has_no_turn =
                self.is_blocked(&entry, &blocks) || self.core.usage.is_throttled(self.site, &entry);
            let reason = match has_no_turn {
                true => self.limit_on(&entry).unwrap_or(Reason::PRIORITY),
                false => match self.turn(&entry, &blocks) {
                    // The job would fit, but no pass has reached it, or the plan keeps the nodes
                    // for another job.
                    Turn::Start => Reason::PRIORITY,
                    Turn::Skip(reason) => reason,
                    Turn::Block(reason) => {
                        self.block(&entry, &mut blocks);
                        self.limit_on(&entry).unwrap_or(reason)
                    }
                },
            };
            queue.push((
                entry.key,
                Ranked {
                    handle: entry.handle,
                    reason: Some(reason),
                },
            ));
        }
        self.close();
        queue.sort_by_key(|&(key, _)| key);
        // A job with several entries is listed once, with the reason of its first entry in line.
        let mut listed = rustc_hash::FxHashSet::default();
        queue
            .retain(|(_, ranked)| self.site.other_seats.len() == 1 || listed.insert(ranked.handle));
        let requeued = self.core.waiting.outside.iter().map(|entry| entry.handle);
        // Jobs that were preempted just now are left out, because they still run in the state that
        // the sink sees.
        let requeued = requeued.filter(|&handle| {
            self.ranking_context
                .state
                .unestimated(handle)
                .started
                .is_none()
        });
        let requeued = requeued.map(|handle| Ranked {
            handle,
            reason: Some(Reason::BEGIN_TIME),
        });
        queue
            .into_iter()
            .map(|(_, ranked)| ranked)
            .chain(requeued)
            .collect()
    }
}
