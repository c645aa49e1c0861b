//! Reconstructs the cluster's load over time from a finished schedule. The metrics integrate this
//! load, and the charts plot it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::schedule::Schedule;
use crate::core::workload::Workload;
use crate::core::workload::time::{MINUTE, Millis, round_from};

/// The load during a period in which nothing changes. Warm-up jobs and background jobs use tokens,
/// but do not count as waiting.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Load {
    pub used: i64,
    /// The tokens by which the pools are below their largest sizes.
    pub missing: i64,
    pub waiting: i64,
    pub important_waiting: i64,
    /// The number of waiting jobs that a round has already considered or has made yield.
    pub passed_over: i64,
}

impl Load {
    pub fn free(&self, capacity: u32) -> i64 {
        (i64::from(capacity) - self.missing - self.used).max(0)
    }

    /// Whether at least 90% of the tokens are in use.
    pub fn is_busy(&self, capacity: u32) -> bool {
        self.used * 10 >= (i64::from(capacity) - self.missing) * 9
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    PassedOver,
    Start,
    Pause,
    /// A job that did not wait starts.
    Take,
    Finish,
}

/// Each time at which a pool changes its size, with the change in the tokens that are missing.
fn resizes<'w>(workload: &Workload<'w>) -> impl Iterator<Item = (Millis, i64)> + 'w {
    let changes = workload
        .catalog
        .site
        .iter()
        .flat_map(|site| &site.calendar.changes);
    changes.filter_map(|&(time, turn)| {
        turn.and_then(|turn| Some((time, i64::from(turn.sign) * i64::from(turn.tokens?))))
    })
}

/// The cluster's capacity in token-milliseconds, over the period of this `length` from the origin.
pub fn capacity_over(workload: &Workload, length: Millis) -> f64 {
    let end = workload.origin() + length;
    let missing: f64 = resizes(workload)
        .map(|(time, change)| change as f64 * (end - time).clamp(0, length) as f64)
        .sum();
    f64::from(workload.catalog.capacity) * length as f64 - missing
}

/// Calls `visit` with each period `from..until` and its load, in time order. Only the upcoming
/// changes of the jobs that wait or run are held in memory.
pub fn sweep(
    workload: &Workload,
    schedule: &Schedule,
    mut visit: impl FnMut(Millis, Millis, &Load),
) {
    let origin = workload.origin();
    let (mut load, mut now) = (Load::default(), origin);
    let mut upcoming: BinaryHeap<Reverse<(Millis, u32, Change)>> = BinaryHeap::new();
    let (mut resizes, mut missing) = (resizes(workload).peekable(), 0);
    let mut move_to = |time: Millis, load: &Load| loop {
        let resize = resizes.next_if(|&(at, _)| at < time);
        let until = resize.map_or(time, |(at, _)| at);
        if until > now {
            visit(
                std::mem::replace(&mut now, until),
                until,
                &Load { missing, ..*load },
            );
        }
        match resize {
            Some((_, change)) => missing += change,
            None => break,
        }
    };
    let apply = |load: &mut Load, job: usize, change| {
        let request = &workload.requests[job];
        let (used, waiting, passed_over) = match change {
            Change::PassedOver => (0, 0, 1),
            Change::Start => (1, -1, -1),
            Change::Pause => (-1, 1, 1),
            Change::Take => (1, 0, 0),
            Change::Finish => (-1, 0, 0),
        };
        let is_measured = i64::from(workload.is_measured(job));
        load.used += used * i64::from(request.tokens);
        load.waiting += waiting * is_measured;
        load.important_waiting += waiting * is_measured * i64::from(request.x.is_important());
        load.passed_over += passed_over * is_measured;
    };
    let mut by_arrival =
        Vec::from_iter((0..workload.requests.len()).filter(|_| !schedule.moved.is_empty()));
    by_arrival.sort_by_cached_key(|&job| schedule.arrival(workload, job));
    let jobs =
        (0..workload.requests.len()).map(|place| by_arrival.get(place).copied().unwrap_or(place));
    for job in jobs
        .filter(|&job| schedule.jobs[job].ran())
        .map(Some)
        .chain([None])
    {
        let submit = job.map_or(Millis::MAX, |job| schedule.arrival(workload, job));
        while let Some(&Reverse((time, job, change))) =
            upcoming.peek().filter(|next| next.0.0 <= submit)
        {
            upcoming.pop();
            move_to(time, &load);
            apply(&mut load, job as usize, change);
        }
        let Some(job) = job else { break };
        move_to(submit, &load);
        let record = &schedule.jobs[job];
        let mut plan = |time, change| upcoming.push(Reverse((time, job as u32, change)));
        plan(record.finish, Change::Finish);
        for pause in schedule.pauses_of(job) {
            plan(pause.from, Change::Pause);
            plan(pause.until, Change::Start);
        }
        if record.first_start == submit {
            apply(&mut load, job, Change::Take);
            continue;
        }
        let is_measured = i64::from(workload.is_measured(job));
        load.waiting += is_measured;
        load.important_waiting += is_measured * i64::from(workload.requests[job].x.is_important());
        match round_from(submit, workload.clock_origin(), schedule.round) {
            seen if seen == submit => apply(&mut load, job, Change::PassedOver),
            seen => plan(seen, Change::PassedOver),
        }
        plan(record.first_start, Change::Start);
    }
}

/// The load summed over time, in token-minutes or job-minutes, and its peaks.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub idle_while_queued: f64,
    pub idle_while_passed_over: f64,
    pub important_held: f64,
    pub peak_tokens: i64,
    pub peak_queue: i64,
}

impl Totals {
    pub fn of(workload: &Workload, schedule: &Schedule) -> Self {
        Self::of_parts(workload, schedule, 1, |_| 0)[0]
    }

    /// The totals for each of `count` parts of the replay. A period of constant load belongs to the
    /// part in which it begins.
    pub fn of_parts(
        workload: &Workload,
        schedule: &Schedule,
        count: usize,
        part_at: impl Fn(Millis) -> usize,
    ) -> Vec<Self> {
        let capacity = workload.catalog.capacity;
        let mut parts = vec![([0i128; 3], 0, 0); count];
        sweep(workload, schedule, |from, until, load| {
            let (sums, peak_tokens, peak_queue) = &mut parts[part_at(from)];
            let over = |amount: i64, applies: bool| {
                if applies {
                    i128::from(amount) * i128::from(until - from)
                } else {
                    0
                }
            };
            sums[0] += over(load.free(capacity), load.waiting > 0);
            sums[1] += over(load.free(capacity), load.passed_over > 0);
            sums[2] += over(load.important_waiting, load.is_busy(capacity));
            (*peak_tokens, *peak_queue) =
                (load.used.max(*peak_tokens), load.waiting.max(*peak_queue));
        });
        let totals = |(sums, peak_tokens, peak_queue): ([i128; 3], i64, i64)| {
            let [idle_while_queued, idle_while_passed_over, important_held] =
                sums.map(|sum| sum as f64 / MINUTE as f64);
            Self {
                idle_while_queued,
                idle_while_passed_over,
                important_held,
                peak_tokens,
                peak_queue,
            }
        };
        parts.into_iter().map(totals).collect()
    }
}

/// One step of a timeline that is downsampled for a chart. It keeps the maxima, so that no peak is
/// hidden.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bucket {
    pub mean_used: f64,
    pub most_used: i64,
    pub most_waiting: i64,
    /// The share of the time in which jobs were passed over while more than a tenth of the tokens
    /// was idle.
    pub idle_beside_queue: f64,
    /// The share of the time in which important jobs waited at 90% use or more.
    pub important_held: f64,
}

/// The load in `count` steps of `width` from the origin.
pub fn buckets(
    workload: &Workload,
    schedule: &Schedule,
    width: Millis,
    count: usize,
) -> Vec<Bucket> {
    let (origin, capacity) = (workload.origin(), workload.catalog.capacity);
    let mut buckets = vec![Bucket::default(); count];
    sweep(workload, schedule, |from, until, load| {
        let (from, until) = (from - origin, until - origin);
        for (bucket, start) in buckets
            .iter_mut()
            .zip(0..)
            .skip((from / width) as usize)
            .map(|(bucket, index)| (bucket, index * width))
        {
            if start >= until {
                break;
            }
            let share = (until.min(start + width) - from.max(start)) as f64 / width as f64;
            bucket.mean_used += share * load.used as f64;
            bucket.most_used = bucket.most_used.max(load.used);
            bucket.most_waiting = bucket.most_waiting.max(load.waiting);
            bucket.idle_beside_queue +=
                share * f64::from(load.passed_over > 0 && !load.is_busy(capacity));
            bucket.important_held +=
                share * f64::from(load.important_waiting > 0 && load.is_busy(capacity));
        }
    });
    buckets
}
