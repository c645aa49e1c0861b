//! Decides when the main and backfill passes are due. A pass that could find nothing new is
//! skipped, so while nothing happens there is only one in each period of the priority calculation.

use crate::core::engine::{Alarm, Cluster};
use crate::core::workload::site::Passes;
use crate::core::workload::time::{Millis, SECOND, round_from};

/// The timer of a pass that runs at fixed intervals from time 0, but only if something has changed
/// since it last ran.
#[derive(Clone, Copy)]
struct Timer {
    interval: Option<Millis>,
    due: Option<Millis>,
    last: Option<Millis>,
}

impl Timer {
    /// Schedules the next pass, unless one is already scheduled.
    fn wind(&mut self, cluster: &Cluster) {
        if let (None, Some(interval)) = (self.due, self.interval) {
            // A pass that runs at every event need not run again because of the jobs that it
            // started.
            let from = cluster.now + Millis::from(self.last == Some(cluster.now));
            self.due = (interval > 0 || from == cluster.now)
                .then(|| round_from(from, cluster.origin, interval));
        }
    }

    /// Drops a due time that has already passed, which can happen while the queue is empty.
    fn drop_if_missed(&mut self, now: Millis) {
        self.due = self.due.filter(|&due| due >= now);
    }

    fn take(&mut self, now: Millis) -> bool {
        let is_due = self.due.take_if(|due| *due <= now).is_some();
        self.last = if is_due { Some(now) } else { self.last };
        is_due
    }
}

#[derive(Clone)]
pub struct Timers {
    main: Timer,
    backfill: Timer,
    event_depth: usize,
    has_event: bool,
    period: Millis,
    /// The end of the period in which the queue was last scored.
    period_end: Millis,
}

impl Timers {
    pub fn new(passes: &Passes, period: Millis) -> Self {
        let timer = |interval| Timer {
            interval,
            due: None,
            last: None,
        };
        Self {
            main: timer(passes.main_interval),
            backfill: timer(passes.backfill_interval),
            event_depth: passes.event_depth,
            has_event: false,
            period: period.max(SECOND),
            period_end: Millis::MIN,
        }
    }

    /// From now on, keeps the regular passes and the priority periods at least `step` apart.
    pub fn slow_down(&mut self, step: Millis) {
        for timer in [&mut self.main, &mut self.backfill] {
            timer.interval = timer.interval.map(|interval| interval.max(step));
        }
        self.period = self.period.max(step);
    }

    /// Records an event that triggers a short main pass at once.
    pub fn note_event(&mut self, cluster: &Cluster) {
        self.has_event = true;
        self.note_change(cluster);
    }

    /// Records a change that the next regular passes will see.
    pub fn note_change(&mut self, cluster: &Cluster) {
        for timer in [&mut self.main, &mut self.backfill] {
            timer.drop_if_missed(cluster.now);
            timer.wind(cluster);
        }
    }

    /// Records that a job has started, so that the next passes may reach further down the queue.
    pub fn note_start(&mut self, cluster: &Cluster) {
        for timer in [&mut self.main, &mut self.backfill]
            .into_iter()
            .filter(|timer| timer.interval != Some(0))
        {
            timer.wind(cluster);
        }
    }

    /// Whether a new period of the priority calculation has begun.
    pub fn takes_period(&mut self, cluster: &Cluster) -> bool {
        let is_new = cluster.now >= self.period_end;
        if is_new {
            self.period_end = round_from(cluster.now + 1, cluster.origin, self.period);
        }
        is_new
    }

    /// If a main pass is due, resets its timer and returns its depth.
    pub fn take_main(&mut self, now: Millis) -> Option<usize> {
        let has_event = std::mem::take(&mut self.has_event) && self.main.interval.is_some();
        if self.main.take(now) {
            Some(Passes::ALL)
        } else {
            has_event.then_some(self.event_depth)
        }
    }

    pub fn take_backfill(&mut self, now: Millis) -> bool {
        self.backfill.take(now)
    }

    /// The next alarm, given that the queue is not empty. `change` is the time of the next change
    /// that is known in advance.
    pub fn alarm(&self, cluster: &Cluster, change: Option<Millis>) -> Alarm {
        let due = [self.main.due, self.backfill.due, change]
            .into_iter()
            .flatten()
            .min();
        due.map_or(Alarm::Retry(self.period_end), |due| {
            Alarm::At(due.clamp(cluster.now + 1, self.period_end))
        })
    }
}
