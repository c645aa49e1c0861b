//! The usable size of a pool, and how it changed.
//!
//! The peak use is often one bad record or a short overlap. So where jobs queued at a lower level
//! for much longer than the pool was ever above it, that level is its size.

use rustc_hash::FxHashMap;

use super::record::{Step, Timeline};

use crate::core::workload::time::{DAY, Millis};

/// The share of the time for which a pool may be above its usable size.
const TIME_ABOVE: f64 = 0.01;
/// A pool counts as full if jobs queued, with nearly that much in use, for this share of the time.
const TIME_FULL: f64 = 3.0 * TIME_ABOVE;
const NEARLY: f64 = 0.9;
/// With fewer jobs, the time above a level can be that of one ordinary job.
const FEWEST_JOBS: usize = 100;
const PERIOD: Millis = 14 * DAY;
/// Periods whose sizes differ by less than this share have one size.
const SAME_SIZE: f64 = 0.05;

#[derive(Debug, Clone, PartialEq)]
pub struct Sizes {
    /// At the end of the record.
    pub size: u32,
    /// Each earlier size, with the time until which it held.
    pub earlier: Vec<(Millis, u32)>,
    pub peak: u32,
    /// Whether the record shows it full. Otherwise its size is only the least that it can have had.
    pub is_full: bool,
    /// The share of the time for which it was full, in the periods in which it ever was.
    time_full: f64,
    /// Set if the log states a size, and its record shows clearly more than that in use.
    pub overruled_by: Option<u32>,
}

/// What a stretch of the timeline shows.
#[derive(Clone, Copy)]
struct Level {
    from: Millis,
    until: Millis,
    /// The use that was passed for only [`TIME_ABOVE`] of the time.
    high: u64,
    peak: u64,
    time_full: f64,
}

impl Level {
    fn of(steps: &[Step], from: Millis, until: Millis) -> Self {
        let first = steps
            .partition_point(|step| step.from <= from)
            .saturating_sub(1);
        // For each use: its time in all, and its time while jobs waited.
        let mut times = FxHashMap::<u64, [Millis; 2]>::default();
        for pair in steps[first..]
            .windows(2)
            .take_while(|pair| pair[0].from < until)
        {
            let (length, time) = (
                pair[1].from.min(until) - pair[0].from.max(from),
                times.entry(pair[0].in_use).or_default(),
            );
            *time = [
                time[0] + length,
                time[1] + if pair[0].waiting > 0 { length } else { 0 },
            ];
        }
        let mut times = Vec::from_iter(times);
        times.sort_unstable_by_key(|&(in_use, _)| std::cmp::Reverse(in_use));
        let (length, mut above) = ((until - from).max(1) as f64, 0);
        let is_high = |&&(_, [time, _]): &&(u64, [Millis; 2])| {
            above += time;
            above as f64 > TIME_ABOVE * length
        };
        let high = times.iter().find(is_high).map_or(0, |&(in_use, _)| in_use);
        let band = |from: f64, until: f64| {
            times.iter().filter(move |&&(in_use, _)| {
                (from * high as f64..until * high as f64).contains(&(in_use as f64))
            })
        };
        let queued: Millis = band(NEARLY, f64::MAX).map(|(_, [_, waited])| waited).sum();
        // Use piles up under a ceiling. Without one, it gets rarer the higher it is.
        let just_below: Millis = band(2.0 * NEARLY - 1.0, NEARLY)
            .map(|(_, [_, waited])| waited)
            .sum();
        let time_full = if queued > just_below {
            queued as f64 / length
        } else {
            0.0
        };
        Self {
            from,
            until,
            high,
            peak: times.first().map_or(0, |&(in_use, _)| in_use),
            time_full,
        }
    }

    fn is_full(&self) -> bool {
        self.time_full >= TIME_FULL
    }

    fn is_like(&self, other: &Self) -> bool {
        self.high.abs_diff(other.high) as f64 <= SAME_SIZE * self.high.max(other.high) as f64
    }
}

impl Sizes {
    /// With `may_change`, each period in which the pool was full at another level has its own size.
    pub fn of(timeline: &Timeline, may_change: bool) -> Self {
        let steps = &timeline.steps;
        let in_tokens = |amount: u64| amount.clamp(1, u32::MAX.into()) as u32;
        let peak = in_tokens(
            steps
                .iter()
                .map(|step| step.in_use)
                .fold(timeline.widest.into(), u64::max),
        );
        let of_peak = Self {
            overruled_by: None,
            size: peak,
            earlier: Vec::new(),
            peak,
            is_full: false,
            time_full: 0.0,
        };
        let (Some(first), Some(last)) = (steps.first(), steps.last()) else {
            return of_peak;
        };
        let count = if may_change {
            ((last.from - first.from) / PERIOD).max(1)
        } else {
            1
        };
        let bound = |period: Millis| {
            first.from
                + ((last.from - first.from) as i128 * period as i128 / count as i128) as Millis
        };
        let periods = Vec::from_iter(
            (0..count).map(|period| Level::of(steps, bound(period), bound(period + 1))),
        );
        let full = Vec::from_iter(periods.iter().filter(|period| period.is_full()));
        if full.is_empty() || timeline.jobs < FEWEST_JOBS {
            return of_peak;
        }
        let time_full = full.iter().map(|period| period.time_full).sum::<f64>() / full.len() as f64;
        let runs = runs_of(&periods, steps);
        let mut sizes = Vec::from_iter(runs.iter().map(|run| (run.until, in_tokens(run.high))));
        let size = sizes.pop().map_or(peak, |(_, size)| size);
        Self {
            overruled_by: None,
            size,
            earlier: sizes,
            peak,
            is_full: true,
            time_full,
        }
    }

    pub fn at(&self, time: Millis) -> u32 {
        self.earlier
            .iter()
            .find(|&&(until, _)| time < until)
            .map_or(self.size, |&(_, size)| size)
    }

    pub fn differs_from_peak(&self) -> bool {
        self.size != self.peak || !self.earlier.is_empty()
    }

    /// A header knows better than a record that never shows the pool full, or that has more in use
    /// than there was.
    pub fn follow_header(&mut self, stated: u32) {
        let largest = self
            .earlier
            .iter()
            .map(|&(_, size)| size)
            .fold(self.size, u32::max);
        self.overruled_by = (u64::from(largest) * 20 > u64::from(stated) * 21).then_some(stated);
        self.size = if self.is_full {
            self.size.min(stated)
        } else {
            stated
        };
        self.earlier
            .iter_mut()
            .for_each(|(_, size)| *size = stated.min(*size));
    }

    /// The size with its evidence.
    pub fn sentence(&self, subject: &str, unit: &str) -> String {
        let Self { size, peak, .. } = self;
        if let Some(stated) = self.overruled_by {
            return format!(
                "{subject} has at most the {stated} {unit} that the log's header states. The record \
         has up to {peak} in use, which cannot be true."
            );
        }
        if !self.is_full {
            return format!(
                "{subject} had at most {peak} {unit} in use. The record does not show it \
                     full, so it may be larger."
            );
        }
        let earlier = self.earlier.iter().map(|&(_, size)| size);
        let before = match earlier.clone().min().zip(earlier.max()) {
            None => String::new(),
            Some((least, most)) if least == most => format!(", and earlier at {least}"),
            Some((least, most)) => format!(", and earlier at {least} to {most}"),
        };
        let above = if self.earlier.iter().all(|&(_, earlier)| earlier < *peak) && size < peak {
            format!(" Its use was higher, up to {peak}, for at most 1% of the time.")
        } else {
            String::new()
        };
        format!(
            "{subject} is full at {size} {unit}{before}: jobs queued at about that use for \
                 {:.0}% of the time.{above}",
            100.0 * self.time_full
        )
    }
}

/// Joins the periods that have one size. A quiet period says only that the pool was at least as
/// large as its use.
fn runs_of(periods: &[Level], steps: &[Step]) -> Vec<Level> {
    let mut runs = Vec::<Vec<Level>>::new();
    let size_of = |run: &[Level]| {
        let full = run.iter().filter(|period| period.is_full());
        let mut highs = Vec::from_iter(full.map(|period| period.high));
        highs.sort_unstable();
        highs.get(highs.len().checked_sub(1)? / 2).copied()
    };
    for &period in periods {
        let is_of_run = |run: &&mut Vec<Level>| match size_of(run) {
            None => {
                !period.is_full()
                    || run
                        .iter()
                        .all(|quiet| quiet.high <= period.high || quiet.is_like(&period))
            }
            Some(high) => {
                period.is_like(&Level { high, ..period })
                    || (!period.is_full() && period.high < high)
            }
        };
        match runs.last_mut().filter(is_of_run) {
            Some(run) => run.push(period),
            None => runs.push(vec![period]),
        }
    }
    let joined = |run: &Vec<Level>| {
        let peak = run.iter().map(|period| period.peak).max().unwrap_or(0);
        Level {
            until: run[run.len() - 1].until,
            high: size_of(run).unwrap_or(peak),
            ..run[0]
        }
    };
    let mut runs = Vec::from_iter(runs.iter().map(joined));
    for at in 1..runs.len() {
        let change = time_of_change(steps, &runs[at - 1], &runs[at]);
        (runs[at - 1].until, runs[at].from) = (change, change);
    }
    runs
}

/// A pool grew when its use first came clearly above the smaller size, and it shrank when its use
/// last was. That lies in the first or the last period of the larger size.
fn time_of_change(steps: &[Step], before: &Level, after: &Level) -> Millis {
    let halfway = before.high.midpoint(after.high);
    let within = |from: Millis, until: Millis| {
        steps[steps.partition_point(|step| step.from < from)
            ..steps.partition_point(|step| step.from < until)]
            .iter()
    };
    let found = if after.high > before.high {
        within(after.from, after.until).find(|step| step.in_use > halfway)
    } else {
        within(before.from + 1, before.until).rfind(|step| step.in_use > halfway)
    };
    found.map_or(after.from, |step| step.from)
}
