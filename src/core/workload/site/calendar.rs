//! The `Calendar` records when a site's nodes are out of service and when they are reserved. The
//! scheduler knows reservations in advance, but learns of an outage only when it begins.

use crate::core::workload::Names;
use crate::core::workload::time::Millis;

/// A period in which a node is out of service. The scheduler foresees neither its start nor its
/// end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outage {
    pub node: u32,
    /// If only part of a pool is out of service, the number of missing tokens.
    pub tokens: Option<u32>,
    pub from: Millis,
    pub until: Millis,
}

/// The start or the end of an outage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub node: u32,
    /// This is 1 at the start of the outage, and -1 at its end.
    pub sign: i32,
    pub tokens: Option<u32>,
}

/// One period of a Slurm reservation. The scheduler knows it from the start of the replay.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reservation {
    pub name: String,
    pub from: Millis,
    pub until: Millis,
    pub nodes: Vec<u32>,
    pub is_maintenance: bool,
}

/// One period in which a particular node is reserved.
#[derive(Debug, Clone, Copy)]
struct Slot {
    name: u32,
    from: Millis,
    until: Millis,
    is_maintenance: bool,
    /// The latest end of this slot and all earlier slots, which allows a binary search.
    latest_end: Millis,
}

#[derive(Debug, Clone, Default)]
pub struct Calendar {
    pub outages: Vec<Outage>,
    pub reservations: Vec<Reservation>,
    pub names: Names,
    /// Each time at which an outage or a reservation begins or ends, in order.
    pub changes: Vec<(Millis, Option<Turn>)>,
    /// The slots of each node, sorted by start. This is empty if there are no reservations.
    slots: Vec<Vec<Slot>>,
    /// The periods of each reservation, indexed by the number of its name.
    periods: Vec<Vec<(Millis, Millis)>>,
}

impl Calendar {
    pub fn new(nodes: usize, outages: Vec<Outage>, mut reservations: Vec<Reservation>) -> Self {
        let mut calendar = Self::default();
        reservations.sort_by_key(|reservation| reservation.from);
        calendar
            .slots
            .resize(if reservations.is_empty() { 0 } else { nodes }, Vec::new());
        for &Reservation {
            ref name,
            from,
            until,
            ref nodes,
            is_maintenance,
        } in &reservations
        {
            let name = calendar.names.intern(name);
            calendar.periods.resize(calendar.names.len(), Vec::new());
            calendar.periods[name as usize].push((from, until));
            calendar.changes.extend([(from, None), (until, None)]);
            for &node in nodes {
                let slots = &mut calendar.slots[node as usize];
                let latest_end = slots
                    .last()
                    .map_or(until, |last| last.latest_end.max(until));
                slots.push(Slot {
                    name,
                    from,
                    until,
                    is_maintenance,
                    latest_end,
                });
            }
        }
        let turns = |&Outage {
                         node,
                         tokens,
                         from,
                         until,
                     }: &Outage| {
            [(from, 1), (until, -1)].map(|(time, sign)| (time, Some(Turn { node, sign, tokens })))
        };
        calendar.changes.extend(outages.iter().flat_map(turns));
        calendar.changes.sort_unstable();
        Self {
            outages,
            reservations,
            ..calendar
        }
    }

    #[inline]
    pub fn has_reservations(&self) -> bool {
        !self.slots.is_empty()
    }

    /// Returns how many tokens a pool is short of its largest size at `time`.
    pub fn missing_tokens(&self, pool: u32, time: Millis) -> u32 {
        let outages = self
            .outages
            .iter()
            .filter(|outage| outage.node == pool && (outage.from..outage.until).contains(&time));
        outages.filter_map(|outage| outage.tokens).sum()
    }

    fn periods(&self, name: u32) -> &[(Millis, Millis)] {
        self.periods.get(name as usize).map_or(&[], Vec::as_slice)
    }

    /// Returns the reservation that a job is still bound to at `time`. Once its reservation is
    /// over, a job becomes an ordinary job.
    #[inline]
    pub fn binding(&self, name: Option<u32>, time: Millis) -> Option<u32> {
        name.filter(|&name| {
            self.periods(name)
                .iter()
                .rev()
                .any(|&(_, until)| time < until)
        })
    }

    pub fn is_open(&self, name: u32, time: Millis) -> bool {
        self.periods(name)
            .iter()
            .any(|&(from, until)| (from..until).contains(&time))
    }

    /// Returns how much of the time from `from` to `until` is spent waiting for a period of this
    /// reservation to begin.
    pub fn time_closed(&self, name: u32, from: Millis, until: Millis) -> Millis {
        let (mut closed, mut closed_from) = (0, from);
        for &(opens, closes) in self.periods(name) {
            closed += (opens.min(until) - closed_from).max(0);
            closed_from = closed_from.max(closes);
        }
        closed
    }

    /// Returns the first time, at or after `from`, at which the reservations allow a job with this
    /// `limit` to start on the node. `name` is the job's reservation, if it has one.
    #[inline]
    pub fn earliest(&self, node: usize, name: Option<u32>, from: Millis, limit: Millis) -> Millis {
        let Some(slots) = self.slots.get(node) else {
            return from;
        };
        let slots = &slots[slots.partition_point(|slot| slot.latest_end <= from)..];
        let first_gap = |mut time: Millis, is_in_the_way: &dyn Fn(&Slot) -> bool| {
            for slot in slots.iter().filter(|slot| is_in_the_way(slot)) {
                if slot.from >= time + limit {
                    break;
                }
                time = time.max(slot.until);
            }
            time
        };
        let Some(name) = self.binding(name, from) else {
            return first_gap(from, &|_| true);
        };
        let start_inside = |reserved: &Slot| {
            let time = first_gap(from.max(reserved.from), &|other| {
                other.is_maintenance && !reserved.is_maintenance
            });
            (time < reserved.until).then_some(time)
        };
        let start_afterwards = || {
            let ends = self.periods(name).iter().map(|&(_, until)| until);
            first_gap(ends.max().unwrap_or(from), &|_| true)
        };
        slots
            .iter()
            .filter(|slot| slot.name == name)
            .find_map(start_inside)
            .unwrap_or_else(start_afterwards)
    }
}
