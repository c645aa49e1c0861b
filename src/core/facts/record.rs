//! A `Record` holds the jobs that a cluster really ran, in the form that the inference rules read.
//! It provides their starts and ends in order, and timelines of the tokens in use.

use crate::core::limits;
use crate::core::workload::time::{MINUTE, Millis};
use crate::core::workload::{Catalog, Names, Request, Trace};

/// A shorter wait may only be the scheduler's normal delay, and says nothing about capacity.
pub const LONG_WAIT: Millis = 10 * MINUTE;

/// One job's time in the cluster, from its submission to its end. Times are on the log's clock.
#[derive(Debug, Clone, Copy)]
pub struct Stay {
    pub submit: Millis,
    pub start: Millis,
    pub end: Millis,
    pub tokens: u32,
    /// `user` and `account` are 0 if the log names none.
    pub user: u32,
    pub account: u32,
    /// This is a number in [`Record::partitions`].
    pub partition: u32,
}

impl Stay {
    pub fn waited_long(&self) -> bool {
        self.start - self.submit > LONG_WAIT
    }
}

/// The start or the end of a stay.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub time: Millis,
    /// At equal times, ends sort before starts.
    pub is_start: bool,
    pub stay: u32,
}

pub struct Record {
    pub stays: Vec<Stay>,
    /// The names of the partitions, or of the queues if the log has no partitions.
    pub partitions: Names,
    /// The starts and ends, in order of time.
    pub events: Vec<Event>,
    /// The submission time and the index of each job that waited long, in order of time.
    long_waits: Vec<(Millis, u32)>,
}

/// The state of the cluster from the time `from` until the next step.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub from: Millis,
    pub in_use: u64,
    /// The number of waiting jobs, counting only those whose whole wait is long.
    pub waiting: u32,
}

pub struct Timeline {
    pub steps: Vec<Step>,
    pub jobs: usize,
    pub widest: u32,
}

impl Record {
    /// Builds a record from jobs, each with its wait (negative if unknown) and its run time.
    /// Returns `None` unless at least half have a wait. If `is_steady` is false for a job, its run
    /// time is ignored, so it only shows that a job of its width could run.
    pub fn of<'j>(
        jobs: impl Iterator<Item = (&'j Request, Millis, Millis)>,
        catalog: &Catalog,
        origin: Millis,
        is_steady: impl Fn(&Request) -> bool,
    ) -> Option<Self> {
        let (mut partitions, mut stays, mut unknown) = (Names::default(), Vec::new(), 0);
        let mut last = (None, 0);
        for (job, wait, run_time) in jobs {
            if wait < 0 {
                unknown += 1;
                continue;
            }
            if last.0 != Some((job.partition, job.qos)) {
                last = (
                    Some((job.partition, job.qos)),
                    partitions.intern(catalog.partition_or_queue(job)),
                );
            }
            let (submit, start) = (origin + job.submit, origin + job.submit + wait);
            let end = start + if is_steady(job) { run_time } else { 0 };
            stays.push(Stay {
                submit,
                start,
                end,
                tokens: job.tokens,
                user: job.user,
                account: job.au,
                partition: last.1,
            });
        }
        if partitions.len() > limits::PARTITIONS {
            partitions = Names::default();
            stays.iter_mut().for_each(|stay| stay.partition = 0);
        }
        (!stays.is_empty() && stays.len() >= unknown).then(|| Self::of_stays(stays, partitions))
    }

    /// Builds a record from the jobs of a trace that were submitted in `period`, on the trace's
    /// clock.
    pub fn of_trace(trace: &Trace, period: std::ops::Range<Millis>) -> Option<Self> {
        let replayed = trace
            .requests
            .iter()
            .zip(&trace.recorded_waits)
            .zip(&trace.runtimes)
            .map(|((job, &wait), &run_time)| (job, wait, run_time));
        let jobs = replayed.chain(
            trace
                .too_wide
                .iter()
                .map(|job| (&job.request, job.wait, job.runtime)),
        );
        let is_steady = |job: &Request| {
            trace
                .recorded_ends
                .get(&job.row)
                .is_none_or(|end| end.paused == 0)
        };
        let mut record = Self::of(
            jobs.filter(|(job, ..)| period.contains(&job.submit)),
            &trace.catalog,
            trace.origin,
            is_steady,
        )?;
        // Events after the period are dropped, because the record lacks the jobs submitted then.
        let until = trace.origin.saturating_add(period.end);
        record.events.retain(|event| event.time < until);
        Some(record)
    }

    /// Returns when the first job was submitted.
    pub fn beginning(&self) -> Option<Millis> {
        self.stays.iter().map(|stay| stay.submit).min()
    }

    pub fn of_stays(stays: Vec<Stay>, partitions: Names) -> Self {
        let numbered = || {
            stays
                .iter()
                .zip(0..)
                .filter(|(stay, _)| stay.end > stay.start)
        };
        let starts = numbered().map(|(stay, at)| Event {
            time: stay.start,
            is_start: true,
            stay: at,
        });
        let ends = numbered().map(|(stay, at)| Event {
            time: stay.end,
            is_start: false,
            stay: at,
        });
        let mut events = Vec::from_iter(starts.chain(ends));
        events.sort_unstable_by_key(|event| event.time << 1 | Millis::from(event.is_start));
        let mut long_waits = Vec::from_iter(
            numbered()
                .filter(|(stay, _)| stay.waited_long())
                .map(|(stay, at)| (stay.submit, at)),
        );
        long_waits.sort_unstable();
        Self {
            stays,
            partitions,
            events,
            long_waits,
        }
    }

    /// Returns the use and the waiting over time of the jobs for which `counts` is true.
    pub fn timeline(&self, counts: impl Fn(&Stay) -> bool) -> Timeline {
        self.timeline_without_waits(counts, &[])
    }

    /// Works like `timeline`, but ignores the waits of the jobs that are marked in `excused`.
    pub fn timeline_without_waits(
        &self,
        counts: impl Fn(&Stay) -> bool,
        excused: &[bool],
    ) -> Timeline {
        let is_excused = |stay: u32| excused.get(stay as usize) == Some(&true);
        let mut steps = Vec::<Step>::with_capacity(self.events.len());
        let mut now = Step {
            from: Millis::MIN,
            in_use: 0,
            waiting: 0,
        };
        let mut note = |step: Step| match steps.last_mut() {
            Some(last) if last.from == step.from => *last = step,
            _ => steps.push(step),
        };
        let mut submissions = self
            .long_waits
            .iter()
            .filter(|&&(_, stay)| counts(&self.stays[stay as usize]) && !is_excused(stay))
            .peekable();
        for event in &self.events {
            let stay = &self.stays[event.stay as usize];
            if !counts(stay) {
                continue;
            }
            while let Some(&(from, _)) = submissions.next_if(|&&(time, _)| time <= event.time) {
                now = Step {
                    from,
                    waiting: now.waiting + 1,
                    ..now
                };
                note(now);
            }
            let in_use = if event.is_start {
                now.in_use + u64::from(stay.tokens)
            } else {
                now.in_use - u64::from(stay.tokens)
            };
            let ends_long_wait = event.is_start && stay.waited_long() && !is_excused(event.stay);
            now = Step {
                from: event.time,
                in_use,
                waiting: now.waiting - u32::from(ends_long_wait),
            };
            note(now);
        }
        let counted = || self.stays.iter().filter(|stay| counts(stay));
        Timeline {
            steps,
            jobs: counted().count(),
            widest: counted().map(|stay| stay.tokens).max().unwrap_or(1),
        }
    }

    /// Returns the fraction of the time in which more than `capacity` tokens were in use, and the
    /// peak use.
    pub fn use_beyond(&self, capacity: u64) -> (f64, u64) {
        let steps = self.timeline(|_| true).steps;
        let beyond: Millis = steps
            .windows(2)
            .filter(|pair| pair[0].in_use > capacity)
            .map(|pair| pair[1].from - pair[0].from)
            .sum();
        let length = steps
            .last()
            .zip(steps.first())
            .map_or(0, |(last, first)| last.from - first.from);
        (
            beyond as f64 / length.max(1) as f64,
            steps.iter().map(|step| step.in_use).max().unwrap_or(0),
        )
    }
}
