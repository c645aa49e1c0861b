//! Attributes a site's waiting time to its causes. It watches a replay and notes what each waiting
//! job lacks. `diagnosis` and `remedies` work from the result.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::core::engine::{Change, Job, JobId, Ranked, Reason, Sink, State};
use crate::core::error::Result;
use crate::core::progress::{FinishedJobs, Stage};
use crate::core::replay::{Replay, Schedule};
use crate::core::workload::site::{Amounts, NodeSet, Outage, Seat, Share, Site};
use crate::core::workload::time::Millis;
use crate::core::workload::{Request, Workload};

/// The budget for inspecting waiting jobs. Each round earns this number of inspections divided by
/// the number of jobs in the replay, so a longer queue is inspected less often.
const LOOKS: usize = 500_000;

/// What a waiting job lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    Cpus,
    Memory,
    Gpus,
    Limit,
    Reservation,
    Outage,
    /// The job would fit, but its nodes are reserved for a job ahead of it, or no pass has reached
    /// it yet.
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
    /// If a limit holds the job, this is the limit's position among the site's limit counters.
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
    /// The resources in use on each node. For a moment, they can include both a job and the job
    /// that preempts it.
    used: Vec<Amounts>,
    held: FxHashMap<JobId, Box<[Share]>>,
    /// For each measured job that is waiting, the cause that was last seen and the time up to which
    /// its wait has been counted.
    waiting: FxHashMap<JobId, (Option<Cause>, Millis)>,
    totals: FxHashMap<Cause, Millis>,
    looks_saved: usize,
    /// The finished schedule tells when an array's throttle last admits a task, which is when the
    /// task's delay begins.
    schedule: &'w Schedule,
    finished: FinishedJobs,
}

/// Returns the waiting time of the measured jobs by cause. The times add up to the total delay.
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
    /// Returns what the job lacks. If it lacks several resources, GPUs take precedence over CPUs,
    /// and CPUs over memory.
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
        let with_only_gpus_taken = |node: usize, size: Amounts| {
            Some(Amounts {
                gpus: free(node).gpus,
                slots: free(node).slots,
                ..size
            })
        };
        let with_all_memory_free = |node: usize, size: Amounts| {
            Some(Amounts {
                memory: size.memory,
                ..free(node)
            })
        };
        if !fits(&with_only_gpus_taken) {
            Hold::Gpus
        } else if !fits(&with_all_memory_free) {
            Hold::Cpus
        } else if !fits(&|node, _| Some(free(node))) {
            Hold::Memory
        } else if !fits(&|node, _| is_up(node).then(|| free(node))) {
            Hold::Outage
        } else if !fits(&|node, _| (is_up(node) && is_unreserved(node)).then(|| free(node))) {
            Hold::Reservation
        } else {
            Hold::Turn
        }
    }

    /// Returns the job's enforced limit counter that has this Slurm reason. If several do, the one
    /// with the lowest limit is returned.
    fn counter_of(&self, job: &Request, reason: Reason) -> Option<u32> {
        let counter = |number: u32| &self.site.counters[number as usize];
        let matching = self
            .site
            .class(job)
            .counters
            .iter()
            .filter(|&&(number, is_enforced)| {
                is_enforced && Reason::Slurm(counter(number).reason) == reason
            });
        matching
            .map(|&(number, _)| number)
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
        let is_down = |outage: &&Outage| {
            outage.tokens.is_none() && (outage.from..outage.until).contains(&now)
        };
        let current_outages = site.calendar.outages.iter().filter(is_down);
        down.extend(current_outages.map(|outage| outage.node as usize));
        let mut lacks = FxHashMap::default();
        for (job, reason) in queue
            .iter()
            .filter_map(|ranked| Some((state.unestimated(ranked.handle), ranked.reason?)))
        {
            let request = &job.request;
            let Some(&(before, since)) =
                self.waiting.get(&job.id).filter(|(_, since)| *since <= now)
            else {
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
