//! When nodes were out of service, and when they were reserved.

use crate::core::workload::Names;
use crate::core::workload::time::Millis;

/// Nobody foresees its start or its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outage {
    pub node: u32,
    /// Set if only so many tokens of a pool are missing.
    pub tokens: Option<u32>,
    pub from: Millis,
    pub until: Millis,
}

/// The start or the end of an outage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub node: u32,
    /// 1 at the start, and -1 at the end.
    pub sign: i32,
    pub tokens: Option<u32>,
}

/// One stretch of a Slurm reservation. It is known from the start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reservation {
    pub name: String,
    pub from: Millis,
    pub until: Millis,
    pub nodes: Vec<u32>,
    pub is_maintenance: bool,
}

#[derive(Debug, Clone, Copy)]
struct Slot {
    name: u32,
    from: Millis,
    until: Millis,
    is_maintenance: bool,
    /// The latest end of this slot and those before it.
    reach: Millis,
}

#[derive(Debug, Clone, Default)]
pub struct Calendar {
    pub outages: Vec<Outage>,
    pub reservations: Vec<Reservation>,
    pub names: Names,
    /// Each time at which something begins or ends, in order.
    pub changes: Vec<(Millis, Option<Turn>)>,
    /// For each node, by their starts. Empty if nothing is booked.
    slots: Vec<Vec<Slot>>,
    /// For each name, its stretches.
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
                let reach = slots.last().map_or(until, |last| last.reach.max(until));
                slots.push(Slot {
                    name,
                    from,
                    until,
                    is_maintenance,
                    reach,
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

    /// The tokens that a pool lacks of its largest size.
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

    /// The reservation that a job is bound to at this time. One that outlives its reservation
    /// becomes an ordinary job.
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

    /// The first time from `from` at which the reservations let a job with this limit start on the
    /// node.
    #[inline]
    pub fn earliest(&self, node: usize, name: Option<u32>, from: Millis, limit: Millis) -> Millis {
        let Some(slots) = self.slots.get(node) else {
            return from;
        };
        let slots = &slots[slots.partition_point(|slot| slot.reach <= from)..];
        let clear = |mut time: Millis, is_in_the_way: &dyn Fn(&Slot) -> bool| {
            for slot in slots.iter().filter(|slot| is_in_the_way(slot)) {
                if slot.from >= time + limit {
                    break;
                }
                time = time.max(slot.until);
            }
            time
        };
        let Some(name) = self.binding(name, from) else {
            return clear(from, &|_| true);
        };
        let inside = |own: &Slot| {
            let time = clear(from.max(own.from), &|other| {
                other.is_maintenance && !own.is_maintenance
            });
            (time < own.until).then_some(time)
        };
        slots
            .iter()
            .filter(|slot| slot.name == name)
            .find_map(inside)
            .unwrap_or_else(|| {
                clear(
                    self.periods(name)
                        .iter()
                        .map(|&(_, until)| until)
                        .max()
                        .unwrap_or(from),
                    &|_| true,
                )
            })
    }
}
