//! A whole trace, and the part of it that one replay covers.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rustc_hash::FxHashMap;

use super::time::{Millis, SECOND, format_timestamp, spoken};
use super::{Catalog, Request, Texts};
use crate::core::stats::ratio;

/// Jobs in order of submission, with time counted from the first.
#[derive(Debug, Clone, Default)]
pub struct Trace {
    pub catalog: Arc<Catalog>,
    pub requests: Vec<Request>,
    /// True run times. Only the engine and the metrics read them.
    pub runtimes: Vec<Millis>,
    /// The waits on the real cluster, negative where unknown; empty if the trace has none.
    pub recorded_waits: Vec<Millis>,
    /// By [`Request::row`], for the jobs that did not simply run to their end.
    pub recorded_ends: FxHashMap<u32, RecordedEnd>,
    /// Job ids, by [`Request::row`].
    pub ids: Texts,
    /// The first submission in milliseconds since 1970, where the trace has dates.
    pub epoch: Option<Millis>,
    /// The zone in which its times are given and shown; `None` for dates that are taken as written.
    pub zone: Option<TimeZone>,
    /// Whether it has an X column under an Ares header, which changes the defaults of a replay.
    pub is_ares: bool,
}

/// What the real cluster did with a job after its start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RecordedEnd {
    /// The time for which it was suspended.
    pub paused: Millis,
    pub is_timed_out: bool,
}

/// The jobs that one replay covers, as positions in the trace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Window {
    /// Where the warm-up jobs start; they end where `counted` starts.
    pub warm_from: usize,
    pub counted: Range<usize>,
}

/// What the engine replays.
#[derive(Debug, Clone, Copy)]
pub struct Workload<'t> {
    pub catalog: &'t Arc<Catalog>,
    pub requests: &'t [Request],
    pub runtimes: &'t [Millis],
    /// Empty, or one for each request.
    pub recorded_waits: &'t [Millis],
    pub recorded_ends: &'t FxHashMap<u32, RecordedEnd>,
    /// How many jobs at the front count in no metric.
    pub warmup: usize,
}

impl Trace {
    pub fn id(&self, request: &Request) -> &str {
        self.ids.get(request.row as usize)
    }

    /// From the first submission to the last.
    pub fn span(&self) -> Millis {
        self.requests.last().map_or(0, |last| last.submit)
    }

    pub fn whole(&self) -> Window {
        Window { warm_from: 0, counted: 0..self.requests.len() }
    }

    /// The jobs submitted in `[from, until)`, after those of the `warmup` before.
    pub fn window(&self, from: Millis, until: Millis, warmup: Millis) -> Window {
        let first_at = |time: Millis| self.requests.partition_point(|request| request.submit < time);
        Window { warm_from: first_at(from.saturating_sub(warmup)), counted: first_at(from)..first_at(until.max(from)) }
    }

    pub fn workload(&self, window: &Window) -> Workload<'_> {
        let jobs = window.warm_from..window.counted.end;
        Workload {
            catalog: &self.catalog,
            requests: &self.requests[jobs.clone()],
            runtimes: &self.runtimes[jobs.clone()],
            recorded_waits: self.recorded_waits.get(jobs).unwrap_or_default(),
            recorded_ends: &self.recorded_ends,
            warmup: window.counted.start - window.warm_from,
        }
    }

    /// A moment as the site's clocks showed it: milliseconds since 1970 on those, and the zone's short name.
    pub fn wall_time(&self, time: Millis) -> Option<(Millis, Option<String>)> {
        let time = self.epoch?.saturating_add(time);
        let zoned = self.zone.as_ref().zip(Timestamp::from_millisecond(time).ok());
        Some(zoned.map_or((time, None), |(zone, instant)| {
            let info = zone.to_offset_info(instant);
            (time + Millis::from(info.offset().seconds()) * SECOND, Some(info.abbreviation().into()))
        }))
    }

    /// A moment of the trace for people to read: a date where there are dates.
    pub fn moment(&self, time: Millis) -> String {
        match self.wall_time(time) {
            Some((time, Some(zone))) => format!("{} {zone}", format_timestamp(time, "%F %T")),
            Some((time, None)) => format_timestamp(time, "%F %T"),
            None => format!("+{}", spoken(time)),
        }
    }
}

impl Workload<'_> {
    /// Time 0 of a replay: the first submission that counts.
    pub fn origin(&self) -> Millis {
        self.requests.get(self.warmup).map_or(0, |first| first.submit)
    }

    pub fn counted(&self) -> Range<usize> {
        self.warmup..self.requests.len()
    }

    /// How long a job runs, given that its limit kills it.
    pub fn run_time(&self, job: usize) -> Millis {
        self.runtimes[job].min(self.requests[job].limit)
    }

    pub fn token_time(&self, job: usize) -> f64 {
        f64::from(self.requests[job].tokens) * self.run_time(job) as f64
    }

    /// From the first counted submission to the last.
    pub fn span(&self) -> Millis {
        self.requests[self.warmup..].last().map_or(0, |last| last.submit - self.origin())
    }

    /// The work submitted over what the cluster could do in the same time.
    pub fn offered_load(&self) -> Option<f64> {
        let work = self.counted().map(|job| self.token_time(job)).sum();
        ratio(work, f64::from(self.catalog.capacity) * self.span() as f64)
    }
}
