//! A `Trace` holds all the jobs of an input file, with what the record says happened to them. The
//! studies cut windows from it and replay those.

use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rustc_hash::FxHashMap;

use super::time::{DAY, Millis, SECOND, format_timestamp, spoken};
use super::{Catalog, Request, Texts, Window, Workload};

/// The jobs of a trace in order of submission. Times count from the first submission.
#[derive(Debug, Clone, Default)]
pub struct Trace {
    pub catalog: Arc<Catalog>,
    pub requests: Vec<Request>,
    /// The true run times. A scheduler never sees a job's run time before the job ends.
    pub runtimes: Vec<Millis>,
    /// The waits on the real cluster. An unknown wait is negative, and the list is empty if the
    /// trace records no waits.
    pub recorded_waits: Vec<Millis>,
    /// Details of the jobs that did not simply run to completion, keyed by [`Request::row`].
    pub recorded_ends: FxHashMap<u32, RecordedEnd>,
    pub recorded_nodes: RecordedNodes,
    /// The jobs that ran on the real cluster but are wider than the simulated cluster, in order of
    /// submission.
    pub too_wide: Vec<RecordedJob>,
    /// On a site, the time from which the dump contains every job. It contains an earlier job only
    /// if that job was still waiting or running then.
    pub complete_from: Millis,
    /// Job ids, by [`Request::row`].
    pub ids: Texts,
    /// The first submission in milliseconds since 1970, where the trace has dates.
    pub epoch: Option<Millis>,
    /// The first submission on the file's clock. The cluster's description uses the same clock.
    pub origin: Millis,
    /// Time 0 of the file's clock. It lies before the first submission if the file gives times as
    /// plain offsets, as SWF does.
    pub clock_zero: Millis,
    /// The time zone in which dates are read and shown, or `None` if they are taken as written.
    pub zone: Option<TimeZone>,
    /// Whether the trace has an X column under an Ares header. That changes the defaults of a
    /// replay.
    pub is_ares: bool,
}

/// A job that appears in the record but takes part in no replay.
#[derive(Debug, Clone, Copy)]
pub struct RecordedJob {
    pub request: Request,
    pub runtime: Millis,
    pub wait: Millis,
}

/// What the real cluster did with a job after its start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RecordedEnd {
    /// How long the job was suspended.
    pub paused: Millis,
    pub is_timed_out: bool,
    /// If the job was preempted and requeued, how long its first attempt ran. The last attempt
    /// began `paused` after the first one began.
    pub first_attempt: Option<Millis>,
    /// If the job was cancelled while waiting, or was not over when the dump ended, the time from
    /// its submission to that moment.
    pub left_after: Option<Millis>,
}

/// The nodes on which the real cluster ran each job.
#[derive(Debug, Clone, Default)]
pub struct RecordedNodes {
    pub lists: Vec<Box<[u32]>>,
    /// The index into `lists` for each [`Request::row`].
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

    /// Returns the time from the first submission to the last.
    pub fn span(&self) -> Millis {
        self.requests.last().map_or(0, |last| last.submit)
    }

    pub fn whole(&self) -> Window {
        self.window(0, Millis::MAX, None)
    }

    /// Returns a job's submission time on the file's clock, and its run time. This pair identifies
    /// the job in another copy of the trace, or in a later dump of the same cluster.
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

    /// Returns the window of the jobs submitted in `[from, until)`. Earlier jobs are replayed as
    /// warm-up. If `warmup` is set, the warm-up reaches back only that far.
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

    /// Counts the cool-down jobs. These arrive after `counted`, within a period that is as long as
    /// the span of `counted` and lasts at least a day.
    fn count_later(&self, counted: &Range<usize>) -> usize {
        let jobs = &self.requests[counted.clone()];
        jobs.first().zip(jobs.last()).map_or(0, |(first, last)| {
            let end = last.submit + (last.submit - first.submit).max(DAY);
            self.first_at(end + 1) - counted.end
        })
    }

    /// Returns the window of the `counted` jobs, for a replay that begins at `opens`.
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
        let first_unfinished =
            (0..warm_from).find(|&job| all.recorded_end(job).is_some_and(|end| end > opens));
        Window {
            warm_from: first_unfinished.unwrap_or(warm_from),
            cooldown: self.count_later(&counted),
            counted,
            opens: Some(opens),
            handover: None,
        }
    }

    /// Counts the jobs in this range that are not background jobs.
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
            ids: &self.ids,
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

    /// Converts a trace time to the site's local time, in milliseconds since 1970. Also returns the
    /// abbreviation of the time zone, if there is one.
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

    /// Formats a trace time for people to read, as a date if the trace has dates.
    pub fn moment(&self, time: Millis) -> String {
        match self.wall_time(time) {
            Some((time, Some(zone))) => format!("{} {zone}", format_timestamp(time, "%F %T")),
            Some((time, None)) => format_timestamp(time, "%F %T"),
            None => format!("+{}", spoken(time)),
        }
    }
}
