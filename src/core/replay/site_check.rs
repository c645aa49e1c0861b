//! An independent check of a site's schedule, and of the reasons given for its waits. It shares no
//! logic with the controller's passes, so that a bug there cannot hide itself.

use rustc_hash::{FxHashMap, FxHashSet};

use super::reason_check::Sampling;
use super::run::Replay;
use super::schedule::{Fate, Schedule, Stint};
use crate::core::engine::{Ranked, Reason, Sink, State};
use crate::core::error::Result;
use crate::core::policy::Limits;
use crate::core::workload::site::devices::{self, SLOTS};
use crate::core::workload::site::{
    Class, LimitCounter, Part, Scope, Seat, Shape, Share, Site, Totals,
};
use crate::core::workload::time::{MINUTE, Millis};
use crate::core::workload::{Request, Workload};

/// Steps through a finished schedule in time order, and keeps track of the resources in use.
struct Audit<'a> {
    workload: &'a Workload<'a>,
    site: &'a Site,
    schedule: &'a Schedule,
    /// The starts and ends of stints that are still to come, as (time, is a start, stint), with the
    /// next one last. At equal times, ends are handled first, and then starts in the order in which
    /// they were placed.
    turns: Vec<(Millis, bool, usize)>,
    used: Vec<Totals>,
    used_slots: Vec<[u64; SLOTS]>,
    /// For each limit counter, the running stints that count towards it and the sum of their
    /// amounts.
    by_counter: FxHashMap<u32, (FxHashSet<usize>, u64)>,
    outages: FxHashMap<u32, Vec<(Millis, Millis)>>,
}

impl<'a> Audit<'a> {
    fn new(workload: &'a Workload, site: &'a Site, schedule: &'a Schedule) -> Self {
        let turns =
            |(at, stint): (usize, &Stint)| [(stint.from, true, at), (stint.until, false, at)];
        let mut turns: Vec<_> = schedule.stints.iter().enumerate().flat_map(turns).collect();
        turns.sort_unstable_by_key(|&(time, is_start, at)| {
            std::cmp::Reverse((time, is_start, schedule.stints[at].shares.start))
        });
        let mut outages: FxHashMap<u32, Vec<_>> = FxHashMap::default();
        for outage in site
            .calendar
            .outages
            .iter()
            .filter(|outage| workload.keeps_calendar && outage.tokens.is_none())
        {
            outages
                .entry(outage.node)
                .or_default()
                .push((outage.from, outage.until));
        }
        let used = vec![Totals::default(); site.config.nodes.len()];
        Self {
            workload,
            site,
            schedule,
            turns,
            used_slots: vec![[0; SLOTS]; used.len()],
            used,
            by_counter: FxHashMap::default(),
            outages,
        }
    }

    fn request(&self, stint: &Stint) -> &'a Request {
        &self.workload.requests[stint.job.index()]
    }

    fn shares(&self, stint: &Stint) -> &'a [Share] {
        &self.schedule.shares[stint.shares.clone()]
    }

    /// Advances to `time`. The error describes the first rule that a start on the way breaks.
    fn advance(&mut self, time: Millis) -> Result<(), String> {
        while let Some((now, is_start, at)) = self.turns.pop_if(|turn| turn.0 <= time) {
            let stint = &self.schedule.stints[at];
            let (shape, class) = self.site.of_seat(stint.seat);
            let step = if is_start {
                u64::wrapping_add
            } else {
                u64::wrapping_sub
            };
            for share in self.shares(stint) {
                let used = &mut self.used[share.node as usize];
                let held = Totals::of_node(share.amounts);
                *used = Totals {
                    nodes: 1,
                    cpus: step(used.cpus, held.cpus),
                    memory: step(used.memory, held.memory),
                    gpus: step(used.gpus, held.gpus),
                };
                for (used, held) in self.used_slots[share.node as usize]
                    .iter_mut()
                    .zip(share.amounts.slots)
                {
                    *used = step(*used, held.into());
                }
            }
            for &(counter, _) in &class.counters {
                let (stints, sum) = self.by_counter.entry(counter).or_default();
                *sum = step(*sum, self.site.counters[counter as usize].amount(shape));
                _ = if is_start {
                    stints.insert(at)
                } else {
                    stints.remove(&at)
                };
            }
            if let Some(fault) = is_start.then(|| self.fault_of_start(stint, now)).flatten() {
                return Err(format!("job {} {fault} at {now} ms", stint.job.0));
            }
        }
        Ok(())
    }

    fn fault_of_start(&self, stint: &Stint, now: Millis) -> Option<String> {
        let (site, request, shares) = (self.site, self.request(stint), self.shares(stint));
        let (shape, class) = site.of_seat(stint.seat);
        let is_over = |share: &Share| {
            let (used, size) = (
                self.used[share.node as usize],
                Totals::of_node(site.config.nodes[share.node as usize].size),
            );
            used.cpus > size.cpus
                || used.memory > size.memory
                || used.gpus > size.gpus
                || self.used_slots[share.node as usize]
                    .iter()
                    .zip(site.config.nodes[share.node as usize].size.slots)
                    .any(|(&used, size)| used > size.into())
        };
        let mut rest = shares;
        let gets_its_parts = shape.parts.iter().all(|part| {
            rest.split_off(..part.nodes as usize)
                .is_some_and(|of_part| self.meets(part, of_part))
        });
        let rules = [
            (shares.iter().any(is_over), "takes more than a node has"),
            (
                !gets_its_parts
                    || !rest.is_empty()
                    || !site.seats(request).any(|seat| seat == stint.seat),
                "does not get what it asked for",
            ),
        ];
        let fault = rules
            .into_iter()
            .find(|(is_broken, _)| *is_broken)
            .map(|(_, fault)| fault.into());
        // A job that started before the handover, or before the replay began, was not started by
        // this policy.
        if fault.is_some() || Some(now) < self.workload.takeover() {
            return fault;
        }
        let takes_missing_tokens = |share: &Share| {
            let (used, size) = (
                self.used[share.node as usize].cpus,
                site.config.nodes[share.node as usize].size.cpus,
            );
            used > share.amounts.cpus.into() && used + self.missing(share.node, now) > size.into()
        };
        if shares.iter().any(takes_missing_tokens) {
            return Some("takes more than its pool has at the time".into());
        }
        let closed = shares
            .iter()
            .find(|share| self.is_closed(share.node, request, now));
        let enforced = class
            .counters
            .iter()
            .filter(|(_, is_enforced)| *is_enforced);
        let is_broken = |&(number, counter): &(u32, &LimitCounter)| {
            counter.claim(shape, class) > 0 && self.is_over(number, counter, class, None, now)
        };
        let broken = enforced
            .map(|&(counter, _)| (counter, &site.counters[counter as usize]))
            .find(is_broken);
        let on_closed_node = closed.map(|share| {
            format!(
                "starts on {}, which is down or reserved",
                site.config.nodes[share.node as usize].name
            )
        });
        let over_limit = broken.map(|(_, counter)| format!("breaks a limit ({})", counter.reason));
        on_closed_node.or(over_limit)
    }

    /// How many tokens the pool is below its largest size at the time `now`.
    fn missing(&self, pool: u32, now: Millis) -> u64 {
        if !self.site.config.is_pooled || !self.workload.keeps_calendar {
            return 0;
        }
        self.site.calendar.missing_tokens(pool, now).into()
    }

    /// Whether these shares give the part everything that it requests.
    fn meets(&self, part: &Part, shares: &[Share]) -> bool {
        let is_sound = |share: &Share| {
            let size = self.site.config.nodes[share.node as usize].size;
            share.amounts.cpus > 0
                && part.eligible.contains(share.node as usize)
                && (!part.is_whole || share.amounts == size)
                && self.has_devices(part, share)
        };
        let nodes = FxHashSet::from_iter(shares.iter().map(|share| share.node));
        let held: Totals = shares
            .iter()
            .map(|share| Totals::of_node(share.amounts))
            .sum();
        // Each node's share of the memory is rounded down, so allow one unit for each node.
        let has_memory = held.memory + held.nodes > part.memory;
        nodes.len() == shares.len()
            && shares.iter().all(is_sound)
            && held.cpus >= part.cpus.into()
            && held.gpus >= part.gpus.into()
            && has_memory
    }

    /// Whether the share holds the devices that the part requests. This is always true on a node
    /// without device slots.
    fn has_devices(&self, part: &Part, share: &Share) -> bool {
        let slots = &self.site.config.nodes[share.node as usize].slots;
        slots.is_empty()
            || part.needs.iter().all(|need| {
                let suited = slots
                    .iter()
                    .zip(share.amounts.slots)
                    .filter(|(slot, _)| need.kind.is_empty() || need.kind == slot.kind);
                let held = suited.map(|(slot, held)| {
                    u32::from(if slot.name == need.name {
                        held / slot.unit
                    } else {
                        held * u16::from(slot.is_shared && need.name == devices::Gres::SHARD)
                    })
                });
                let needed = if need.is_gpu() {
                    need.count.min(share.amounts.gpus)
                } else {
                    need.count
                };
                held.sum::<u32>() >= needed
            })
    }

    fn stints_under(&self, counter: u32) -> impl Iterator<Item = &'a Stint> {
        self.by_counter
            .get(&counter)
            .into_iter()
            .flat_map(|(stints, _)| stints)
            .map(|&at| &self.schedule.stints[at])
    }

    /// Whether the running jobs, together with the `newcomer` if there is one, exceed the TRES
    /// limit as it applies to this class.
    fn is_over(
        &self,
        number: u32,
        counter: &LimitCounter,
        class: &Class,
        newcomer: Option<(&Request, &Shape)>,
        now: Millis,
    ) -> bool {
        let claim = newcomer.map_or(0, |(_, shape)| i128::from(counter.claim(shape, class)));
        let used = if counter.tres_limit.scope == Scope::GroupMinutes {
            let left = |stint: &Stint| {
                let (shape, class) = self.site.of_seat(stint.seat);
                i128::from(counter.charge(shape, class))
                    * i128::from(stint.from + Site::planned_limit(self.request(stint)) - now)
            };
            let running: i128 = self
                .stints_under(number)
                .filter(|_| class.usage_factor > 0.0)
                .map(left)
                .sum();
            // A job is admitted by its claim, but once it runs it counts by its charge, which can
            // be larger.
            let is_as_claimed =
                newcomer.is_some() || class.usage_factor <= 1.0 || class.is_usage_factor_safe;
            let claimed = newcomer.map_or(0, |(request, _)| {
                claim * i128::from(Site::planned_limit(request))
            });
            return is_as_claimed
                && running.max(0) + claimed
                    > i128::from(counter.tres_limit.most) * i128::from(MINUTE);
        } else if counter.counts_distinct_nodes() {
            self.stints_under(number)
                .flat_map(|stint| self.shares(stint))
                .map(|share| share.node)
                .collect::<FxHashSet<_>>()
                .len() as u64
        } else {
            self.by_counter.get(&number).map_or(0, |&(_, sum)| sum)
        };
        i128::from(used) + claim > i128::from(counter.most_for(class))
    }

    /// Whether the node is down, or a reservation keeps the job off it.
    fn is_closed(&self, node: u32, request: &Request, now: Millis) -> bool {
        let (calendar, end) = (&self.site.calendar, now + Site::planned_limit(request));
        let reservations = || {
            calendar
                .reservations
                .iter()
                .filter(|reservation| self.workload.keeps_calendar && reservation.until > now)
        };
        let on_node = || {
            reservations()
                .filter(|reservation| reservation.from < end && reservation.nodes.contains(&node))
        };
        let name = self
            .site
            .shape(request)
            .reservation
            .map(|name| calendar.names.get(name));
        let is_down = self.outages.get(&node).is_some_and(|all| {
            all.iter()
                .any(|&(from, until)| (from..until).contains(&now))
        });
        if is_down {
            return true;
        }
        let is_current = |name: &str| reservations().any(|reservation| reservation.name == name);
        match name.filter(|&name| is_current(name)) {
            None => on_node().next().is_some(),
            Some(name) => !on_node().any(|requested| {
                requested.name == name
                    && requested.from <= now
                    && (requested.is_maintenance || on_node().all(|other| !other.is_maintenance))
            }),
        }
    }
}

/// Checks a site's schedule. The error describes the first rule that it breaks.
pub fn check(workload: &Workload, site: &Site, schedule: &Schedule) -> Result<(), String> {
    if schedule.jobs.len() != workload.requests.len() {
        return Err("not every job is accounted for exactly once".into());
    }
    let measured = workload.measured().filter(|_| !site.links.gates.is_empty());
    let ends = FxHashMap::from_iter(
        measured.map(|job| (workload.requests[job].row, schedule.jobs[job].finish)),
    );
    let gate_ends = Vec::from_iter(
        site.links
            .gates
            .iter()
            .map(|gate| gate.iter().filter_map(|parent| ends.get(parent)).max()),
    );
    let follows_its_parents = |request: &Request, start: Millis| {
        let gate = site
            .links
            .of_row
            .get(&request.row)
            .and_then(|link| link.gate)
            .filter(|_| !request.is_background);
        gate.and_then(|(gate, _)| gate_ends[gate as usize])
            .is_none_or(|&end| end <= start)
    };
    for (job, record) in schedule
        .jobs
        .iter()
        .enumerate()
        .filter(|(_, record)| record.ran() && Some(record.finish) >= workload.handover)
    {
        let (request, stints) = (&workload.requests[job], schedule.stints_of(job));
        let (Some(first), Some(last)) = (stints.first(), stints.last()) else {
            return Err(format!("job {job} has no nodes"));
        };
        let is_cut_short =
            request.is_background || record.fate == Fate::Preempted || job < workload.warmup;
        let rules = [
            (
                first.from >= schedule.arrival(workload, job),
                "starts before it is eligible",
            ),
            (
                job < workload.warmup || follows_its_parents(request, first.from),
                "starts before a job that it depends on has ended",
            ),
            (
                (first.from, last.until) == (record.first_start, record.finish),
                "is not on its nodes from start to finish",
            ),
            (
                stints
                    .iter()
                    .flat_map(|stint| [stint.from, stint.until])
                    .is_sorted_by(|a, b| a < b),
                "has stints that are empty or overlap",
            ),
            (
                is_cut_short || last.until - last.from == workload.runtimes[job],
                "does not get its run time",
            ),
            (
                stints.len() == record.yields as usize + 1,
                "has a wrong count of preemptions",
            ),
            (
                record.fate != Fate::Preempted || site.of_seat(last.seat).1.eviction.is_some(),
                "is cancelled, though it is safe from preemption",
            ),
        ];
        if let Some((_, fault)) = rules.into_iter().find(|(holds, _)| !holds) {
            return Err(format!("job {job} {fault}"));
        }
    }
    for pause in &schedule.pauses {
        let classes = |job: usize| {
            site.seats(&workload.requests[job])
                .map(|seat| site.of_seat(seat).1)
        };
        if !classes(pause.claimant.index()).any(|claimant| {
            classes(pause.job.index()).any(|victim| site.can_preempt(claimant, victim))
        }) {
            return Err(format!(
                "job {} is preempted by job {}, which may not do that",
                pause.job.0, pause.claimant.0
            ));
        }
    }
    Audit::new(workload, site, schedule).advance(Millis::MAX)
}

struct ReasonCheck<'a> {
    audit: Audit<'a>,
    has_policy_limits: bool,
    sampling: Sampling,
    fault: Option<String>,
}

impl ReasonCheck<'_> {
    /// Whether the job's eligible nodes could hold it now. With `if_idle`, the nodes are treated as
    /// if nothing ran on them.
    fn has_nodes(&self, request: &Request, shape: &Shape, now: Millis, if_idle: bool) -> bool {
        let Audit {
            site,
            used,
            used_slots,
            ..
        } = &self.audit;
        shape.parts.iter().all(|part| {
            let room = |node: usize| {
                let size = Totals::of_node(site.config.nodes[node].size);
                let used = if if_idle {
                    Totals::default()
                } else {
                    used[node]
                };
                let by_memory =
                    ((size.memory - used.memory) * u64::from(part.cpus)).checked_div(part.memory);
                let has_gpus = size.gpus - used.gpus >= part.gpus.div_ceil(part.nodes).into();
                let facts = &site.config.nodes[node];
                let free = std::array::from_fn(|slot| {
                    let in_use = if if_idle {
                        0
                    } else {
                        used_slots[node][slot] as u16
                    };
                    facts.size.slots[slot] - in_use
                });
                let has_devices = facts.slots.is_empty()
                    || devices::take(&facts.slots, free, &part.needs, part.least.gpus).is_some();
                let is_usable = has_gpus && has_devices && !(part.is_whole && used.cpus > 0);
                let missing = if used.cpus > 0 {
                    self.audit.missing(node as u32, now)
                } else {
                    0
                };
                let room = (size.cpus - used.cpus)
                    .saturating_sub(missing)
                    .min(by_memory.unwrap_or(u64::MAX));
                (is_usable && room > 0 && !self.audit.is_closed(node as u32, request, now))
                    .then_some(room)
            };
            let mut rooms: Vec<u64> = part.eligible.ones().filter_map(room).collect();
            rooms.sort_unstable_by(|a, b| b.cmp(a));
            rooms
                .get(..part.nodes as usize)
                .is_some_and(|best| best.iter().sum::<u64>() >= part.cpus.into())
        })
    }

    /// Whether `reason` is true of the job in this seat. `is_first` says that no waiting job is
    /// ahead of it.
    fn holds(&self, reason: Reason, job: usize, seat: Seat, is_first: bool, now: Millis) -> bool {
        let Audit {
            workload,
            site,
            schedule,
            ..
        } = self.audit;
        let (request, (shape, class)) = (&workload.requests[job], site.of_seat(seat));
        // A job further back may also be kept off nodes that are held for the jobs ahead of it.
        let stands_alone = is_first && shape.parts.len() == 1;
        match reason {
            Reason::PRIORITY => {
                !is_first || class.may_preempt || self.has_nodes(request, shape, now, true)
            }
            Reason::RESOURCES => !stands_alone || !self.has_nodes(request, shape, now, false),
            Reason::NODES_NOT_AVAILABLE => {
                !stands_alone || !self.has_nodes(request, shape, now, true)
            }
            Reason::RESERVATION => {
                shape.reservation.is_some() && !self.has_nodes(request, shape, now, true)
            }
            Reason::BEGIN_TIME => schedule.pauses_of(job).iter().any(|pause| pause.from < now),
            Reason::Slurm(word) => class.counters.iter().any(|&(number, is_enforced)| {
                let counter = &site.counters[number as usize];
                is_enforced
                    && counter.reason == word
                    && self
                        .audit
                        .is_over(number, counter, class, Some((request, shape)), now)
            }),
            Reason::Ineligible(_) => self.has_policy_limits,
            _ => false,
        }
    }
}

impl Sink for ReasonCheck<'_> {
    fn wants_reasons(&mut self, _: Millis, queue_length: usize) -> bool {
        self.sampling.takes(queue_length, || self.fault.is_none())
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let (now, mut is_first) = (state.now(), true);
        self.fault = self.audit.advance(now).err().or_else(|| {
            queue.iter().find_map(|&Ranked { handle, reason }| {
                let job = state.unestimated(handle).id.index();
                let runs = self
                    .audit
                    .schedule
                    .stints_of(job)
                    .iter()
                    .any(|stint| (stint.from..stint.until).contains(&now));
                let is_true = reason.map_or(runs, |reason| {
                    let mut seats = self.audit.site.seats(&self.audit.workload.requests[job]);
                    !runs && seats.any(|seat| self.holds(reason, job, seat, is_first, now))
                });
                is_first &= reason.is_none();
                (!is_true).then(|| {
                    format!("job {job} does not wait at {now} ms for the reason given, {reason:?}")
                })
            })
        });
    }
}

/// Runs the replay again to collect its reasons, and returns the first reason that the schedule
/// contradicts.
pub fn check_reasons(replay: &Replay, site: &Site, schedule: &Schedule) -> Result<Option<String>> {
    const JOBS_RANKED: u64 = 1_000_000;
    let mut check = ReasonCheck {
        audit: Audit::new(&replay.workload, site, schedule),
        has_policy_limits: !matches!(replay.policy.limits, Limits::None),
        sampling: Sampling::new(JOBS_RANKED),
        fault: None,
    };
    replay.watch(&mut check)?;
    Ok(check.fault)
}
