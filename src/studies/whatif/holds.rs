//! What holds a site's jobs back: their waiting time, by what each lacked.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::core::engine::{Change, Job, JobId, Ranked, Reason, Sink, State};
use crate::core::error::Result;
use crate::core::progress::{FinishedJobs, Stage};
use crate::core::replay::{Replay, Schedule};
use crate::core::workload::site::{Amounts, NodeSet, Seat, Share, Site};
use crate::core::workload::time::Millis;
use crate::core::workload::{Request, Workload};

/// Each round may look at this many waiting jobs, divided by the replay's jobs. A longer queue is
/// looked at less often.
const LOOKS: usize = 500_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    Cpus,
    Memory,
    Gpus,
    Limit,
    Reservation,
    Outage,
    /// It would fit, but its nodes are kept for a job ahead, or no pass has come to it yet.
    Turn,
}

impl Hold {
    pub const ALL: [Self; 7] = [
        Self::Cpus,
        Self::Memory,
        Self::Gpus,
        Self::Limit,
        Self::Reservation,
        Self::Outage,
        Self::Turn,
    ];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cause {
    pub partition: usize,
    pub hold: Hold,
    /// For a limit, its position among the site's caps.
    pub counter: Option<u32>,
    pub shape: u32,
    pub user: u32,
}

impl Cause {
    fn of(job: &Request, site: &Site, hold: Hold, counter: Option<u32>) -> Self {
        Self {
            partition: site.class(job).partition,
            hold,
            counter,
            shape: site.job(job).shape,
            user: job.user,
        }
    }
}

struct Listener<'w> {
    workload: Workload<'w>,
    site: &'w Site,
    /// For a moment, a node holds both a job and the one that preempts it.
    used: Vec<Amounts>,
    held: FxHashMap<JobId, Box<[Share]>>,
    /// For each measured job that waits: the cause last seen, and the time up to which its wait is
    /// counted.
    waiting: FxHashMap<JobId, (Option<Cause>, Millis)>,
    totals: FxHashMap<Cause, Millis>,
    looks_saved: usize,
    /// It says when the throttle of a task last opens, which is when the task's delay begins.
    schedule: &'w Schedule,
    finished: FinishedJobs,
}

/// The measured jobs' waiting time by its cause. Together they are the whole delay. The
/// `schedule` is the result of the `replay`.
pub fn find(replay: &Replay, schedule: &Schedule, site: &Site) -> Result<Vec<(Cause, Millis)>> {
    let _stage = Stage::of_replays("Finding the causes", replay.workload.requests.len());
    let mut listener = Listener {
        workload: replay.workload,
        site,
        used: vec![Amounts::default(); site.config.nodes.len()],
        held: FxHashMap::default(),
        waiting: FxHashMap::default(),
        totals: FxHashMap::default(),
        looks_saved: 0,
        schedule,
        finished: FinishedJobs::default(),
    };
    replay.watch(&mut listener)?;
    let mut totals = Vec::from_iter(listener.totals.into_iter().filter(|&(_, time)| time > 0));
    totals.sort_unstable();
    Ok(totals)
}

impl Listener<'_> {
    /// A job that lacks several things lacks the first of GPUs, CPUs and memory.
    fn lack(&self, job: &Request, down: &NodeSet, now: Millis) -> Hold {
        let (site, shape) = (self.site, self.site.shape(job));
        let fits = |has: &dyn Fn(usize, Amounts) -> Option<Amounts>| {
            shape.parts.iter().all(|part| {
                let room = |node: usize| {
                    let facts = &site.config.nodes[node];
                    has(node, facts.size)
                        .filter(|&free| part.suits(free, facts))
                        .map(|free| part.room(free))
                };
                part.fits_in(&mut part.eligible.ones().filter_map(room).collect::<Vec<_>>())
            })
        };
        let free = |node: usize| {
            let missing = if site.config.is_pooled {
                site.calendar.missing_tokens(node as u32, now)
            } else {
                0
            };
            site.config.nodes[node]
                .size
                .without(self.used[node])
                .without(Amounts {
                    cpus: missing,
                    ..Amounts::default()
                })
        };
        let is_up = |node| !down.contains(node);
        let is_unreserved = |node| {
            site.calendar
                .earliest(node, shape.reservation, now, Site::planned_limit(job))
                == now
        };
        match () {
            () if !fits(&|node, size| {
                Some(Amounts {
                    gpus: free(node).gpus,
                    slots: free(node).slots,
                    ..size
                })
            }) =>
            {
                Hold::Gpus
            }
            () if !fits(&|node, size| {
                Some(Amounts {
                    memory: size.memory,
                    ..free(node)
                })
            }) =>
            {
                Hold::Cpus
            }
            () if !fits(&|node, _| Some(free(node))) => Hold::Memory,
            () if !fits(&|node, _| is_up(node).then(|| free(node))) => Hold::Outage,
            () if !fits(&|node, _| (is_up(node) && is_unreserved(node)).then(|| free(node))) => {
                Hold::Reservation
            }
            () => Hold::Turn,
        }
    }

    /// Of several caps for which Slurm has this word, the lowest.
    fn counter_of(&self, job: &Request, reason: Reason) -> Option<u32> {
        let counter = |number: u32| &self.site.counters[number as usize];
        let own = self
            .site
            .class(job)
            .counters
            .iter()
            .filter(|&&(number, is_enforced)| {
                is_enforced && Reason::Slurm(counter(number).reason) == reason
            });
        own.map(|&(number, _)| number)
            .min_by_key(|&number| counter(number).tres_limit.most)
    }
}

impl Sink for Listener<'_> {
    fn changed(&mut self, change: Change, job: &Job, now: Millis) {
        if change != Change::Started {
            for share in self.held.remove(&job.id).unwrap_or_default() {
                self.used[share.node as usize] = self.used[share.node as usize] - share.amounts;
            }
        }
        match change {
            Change::Submitted | Change::Yielded { .. }
                if self.workload.is_measured(job.id.index()) =>
            {
                let arrival = self.schedule.arrival(&self.workload, job.id.index());
                self.waiting.insert(job.id, (None, now.max(arrival)));
            }
            Change::Started => {
                let unseen = Cause::of(&job.request, self.site, Hold::Turn, None);
                if let Some((cause, since)) = self.waiting.remove(&job.id) {
                    *self.totals.entry(cause.unwrap_or(unseen)).or_default() += now - since;
                }
            }
            Change::Finished { .. } => self.finished.add_one(),
            _ => {}
        }
    }

    fn placed(&mut self, job: JobId, _: Millis, _: Seat, shares: &[Share]) {
        for share in shares {
            self.used[share.node as usize] = self.used[share.node as usize] + share.amounts;
        }
        self.held.insert(job, shares.into());
    }

    fn wants_reasons(&mut self, _: Millis, queue_length: usize) -> bool {
        self.looks_saved += (LOOKS / self.workload.requests.len()).max(2);
        let wants = self.looks_saved >= queue_length;
        self.looks_saved *= usize::from(!wants);
        wants
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let (site, now) = (self.site, state.now());
        let mut down = NodeSet::with_capacity(self.used.len());
        down.extend(
            site.calendar
                .outages
                .iter()
                .filter(|own| own.tokens.is_none() && (own.from..own.until).contains(&now))
                .map(|own| own.node as usize),
        );
        let mut lacks = FxHashMap::default();
        for (job, reason) in queue
            .iter()
            .filter_map(|ranked| Some((state.unestimated(ranked.handle), ranked.reason?)))
        {
            let (request, Some(&(before, since))) = (
                &job.request,
                self.waiting.get(&job.id).filter(|(_, since)| *since <= now),
            ) else {
                continue;
            };
            let counter = self.counter_of(request, reason);
            let kind = (
                site.job(request).shape,
                site.calendar.has_reservations().then_some(request.limit),
            );
            let hold = match reason {
                _ if counter.is_some() => Hold::Limit,
                Reason::RESERVATION => Hold::Reservation,
                Reason::BEGIN_TIME => Hold::Turn,
                _ => *lacks
                    .entry(kind)
                    .or_insert_with(|| self.lack(request, &down, now)),
            };
            let cause = Cause::of(request, site, hold, counter);
            *self.totals.entry(before.unwrap_or(cause)).or_default() += now - since;
            self.waiting.insert(job.id, (Some(cause), now));
        }
    }
}
