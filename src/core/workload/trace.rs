//! A whole trace, from which the windows of replays are cut.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rustc_hash::FxHashMap;

use super::time::{DAY, Millis, SECOND, format_timestamp, spoken};
use super::{Catalog, Request, Texts, Window, Workload};

/// Jobs in order of submission, with time counted from the first.
#[derive(Debug, Clone, Default)]
pub struct Trace {
    pub catalog: Arc<Catalog>,
    pub requests: Vec<Request>,
    /// True run times. No scheduler sees that of a job before its end.
    pub runtimes: Vec<Millis>,
    /// The waits on the real cluster, negative where unknown; empty if the trace has none.
    pub recorded_waits: Vec<Millis>,
    /// By [`Request::row`], for the jobs that did not simply run to their end.
    pub recorded_ends: FxHashMap<u32, RecordedEnd>,
    pub recorded_nodes: RecordedNodes,
    /// The jobs that the real cluster ran and that are wider than the simulated one, in order of
    /// submission.
    pub too_wide: Vec<RecordedJob>,
    /// For a site: the time from which the dump has every job. Of those before, it has only the
    /// ones still there.
    pub complete_from: Millis,
    /// Job ids, by [`Request::row`].
    pub ids: Texts,
    /// The first submission in milliseconds since 1970, where the trace has dates.
    pub epoch: Option<Millis>,
    /// The first submission on the file's own clock, which is that of a cluster's description too.
    pub origin: Millis,
    /// Time 0 of the file's own clock. It lies before the first submission where that is a bare
    /// count, as in SWF.
    pub clock_zero: Millis,
    /// The zone in which its times are given and shown; `None` for dates that are taken as
    /// written.
    pub zone: Option<TimeZone>,
    /// Whether it has an X column under an Ares header, which changes the defaults of a replay.
    pub is_ares: bool,
}

/// A job that is only part of the record, and of no replay.
#[derive(Debug, Clone, Copy)]
pub struct RecordedJob {
    pub request: Request,
    pub runtime: Millis,
    pub wait: Millis,
}

/// What the real cluster did with a job after its start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RecordedEnd {
    /// The time for which it was suspended.
    pub paused: Millis,
    pub is_timed_out: bool,
    /// For a job that was preempted and requeued: how long its first attempt ran. Its last began
    /// `paused` after that one.
    pub first_attempt: Option<Millis>,
    /// For a job that was cancelled while it waited, or that the dump ends on: how long after its
    /// submission that was.
    pub patience: Option<Millis>,
}

/// The nodes on which the real cluster ran each job.
#[derive(Debug, Clone, Default)]
pub struct RecordedNodes {
    pub lists: Vec<Box<[u32]>>,
    /// By [`Request::row`].
    pub of_row: Vec<u32>,
}

impl RecordedNodes {
    pub fn of(&self, request: &Request) -> &[u32] {
        self.of_row
            .get(request.row as usize)
            .map_or(&[], |&list| &self.lists[list as usize])
    }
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
        self.window(0, Millis::MAX, None)
    }

    /// A job's submission on the file's own clock, and its run time. These tell it in another copy
    /// of the trace, or in a later dump of the same cluster.
    pub fn landmark(&self, job: usize) -> (Millis, Millis) {
        (
            self.epoch.unwrap_or(-self.clock_zero) + self.requests[job].submit,
            self.runtimes[job],
        )
    }

    /// When the job with this landmark was submitted, if the trace has it.
    pub fn time_of_landmark(&self, (submitted, run_time): (Millis, Millis)) -> Option<Millis> {
        let time = submitted.checked_sub(self.epoch.unwrap_or(-self.clock_zero))?;
        let jobs = self.first_at(time)..self.first_at(time.checked_add(1)?);
        self.runtimes[jobs].contains(&run_time).then_some(time)
    }

    /// The position of the first job that is submitted at or after `time`.
    pub fn first_at(&self, time: Millis) -> usize {
        self.requests
            .partition_point(|request| request.submit < time)
    }

    /// The jobs submitted in `[from, until)`, on the cluster that the earlier jobs leave behind. A
    /// `warmup` keeps only the earlier jobs of that much time.
    pub fn window(&self, from: Millis, until: Millis, warmup: Option<Millis>) -> Window {
        let from = from.max(self.complete_from);
        let counted = self.first_at(from)..self.first_at(until.max(from));
        let warmup = if counted.is_empty() { Some(0) } else { warmup };
        let opens = warmup
            .map_or(0, |warmup| from.saturating_sub(warmup))
            .max(self.complete_from);
        let window = self.window_from(opens, counted);
        if opens == from {
            return window;
        }
        Window {
            handover: Some(from),
            cooldown: self.count_later(&window.counted),
            ..window
        }
    }

    /// How many jobs arrive after these, for as long a time again or for a day.
    fn count_later(&self, counted: &Range<usize>) -> usize {
        let jobs = &self.requests[counted.clone()];
        jobs.first().zip(jobs.last()).map_or(0, |(first, last)| {
            let end = last.submit + (last.submit - first.submit).max(DAY);
            self.first_at(end + 1) - counted.end
        })
    }

    /// These jobs, in a replay that begins at `opens`.
    pub fn window_from(&self, opens: Millis, counted: Range<usize>) -> Window {
        let warm_from =
            self.requests[..counted.start].partition_point(|request| request.submit < opens);
        if self.catalog.site.is_none() {
            return Window {
                warm_from,
                ..Window::on_empty_cluster(counted)
            };
        }
        let all = self.workload(&Window::on_empty_cluster(0..warm_from));
        let first_left =
            (0..warm_from).find(|&job| all.recorded_end(job).is_some_and(|end| end > opens));
        Window {
            warm_from: first_left.unwrap_or(warm_from),
            cooldown: self.count_later(&counted),
            counted,
            opens: Some(opens),
            handover: None,
        }
    }

    /// How many of these jobs are not bystanders.
    pub fn count_measured(&self, jobs: Range<usize>) -> usize {
        match self.catalog.site {
            Some(_) => self.requests[jobs]
                .iter()
                .filter(|request| !request.is_background)
                .count(),
            None => jobs.len(),
        }
    }

    pub fn workload(&self, window: &Window) -> Workload<'_> {
        let jobs = window.warm_from..window.counted.end + window.cooldown;
        let too_wide_before = |job: usize| match self.requests.get(job) {
            _ if job == 0 => 0,
            Some(next) => self
                .too_wide
                .partition_point(|wide| wide.request.submit < next.submit),
            None => self.too_wide.len(),
        };
        Workload {
            too_wide: &self.too_wide
                [too_wide_before(window.counted.start)..too_wide_before(window.counted.end)],
            catalog: &self.catalog,
            requests: &self.requests[jobs.clone()],
            runtimes: &self.runtimes[jobs.clone()],
            recorded_waits: self.recorded_waits.get(jobs).unwrap_or_default(),
            recorded_ends: &self.recorded_ends,
            recorded_nodes: &self.recorded_nodes,
            warmup: window.counted.start - window.warm_from,
            cooldown: window.cooldown,
            opens: window.opens,
            keeps_calendar: true,
            reveals_run_times: false,
            clock_zero: None,
            handover: window.handover,
            shared_clock: window
                .handover
                .and_then(|_| self.requests.get(self.first_at(self.complete_from)))
                .map(|first| first.submit),
        }
    }

    /// A moment as the site's clocks showed it: milliseconds since 1970 on those, and the zone's
    /// short name.
    pub fn wall_time(&self, time: Millis) -> Option<(Millis, Option<String>)> {
        let time = self.epoch?.saturating_add(time);
        let zoned = self
            .zone
            .as_ref()
            .zip(Timestamp::from_millisecond(time).ok());
        Some(zoned.map_or((time, None), |(zone, instant)| {
            let info = zone.to_offset_info(instant);
            (
                time + Millis::from(info.offset().seconds()) * SECOND,
                Some(info.abbreviation().into()),
            )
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
