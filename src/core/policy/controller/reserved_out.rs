//! Remembers which jobs are too long to start before a reservation, such as a maintenance stop. The
//! passes then do not search for nodes for those jobs until the reservation is over.

use rustc_hash::FxHashMap;

use super::entry::Entry;
use crate::core::workload::site::{Calendar, Site};
use crate::core::workload::time::Millis;

/// For each shape, a time limit and a time. No job of that shape with at least that limit can have
/// enough nodes before that time.
#[derive(Clone, Default)]
pub struct ReservedOut(FxHashMap<u32, (Millis, Millis)>);

impl ReservedOut {
    #[inline]
    pub fn holds(&self, entry: &Entry, now: Millis) -> bool {
        self.0
            .get(&entry.shape)
            .is_some_and(|&(limit, until)| limit <= entry.limit && now < until)
    }

    /// Computes and records how long the reservations alone keep this job from starting.
    pub fn note(&mut self, entry: &Entry, site: &Site, calendar: &Calendar, now: Millis) {
        let shape = entry.shape(site);
        let ([part], None, true) = (
            &shape.parts[..],
            shape.reservation,
            calendar.has_reservations(),
        ) else {
            return;
        };
        let mut times = Vec::from_iter(
            part.eligible
                .ones()
                .map(|node| calendar.earliest(node, None, now, entry.limit)),
        );
        if let Some(last) = (part.nodes as usize)
            .checked_sub(1)
            .filter(|&last| last < times.len())
        {
            let until = *times.select_nth_unstable(last).1;
            self.0
                .extend((until > now).then_some((entry.shape, (entry.limit, until))));
        }
    }
}
