//! This module infers the usable size of a pool from the record, and how that size changed over
//! time.
//!
//! The peak use often comes from one bad record or a brief overlap of jobs. If jobs queued at a
//! lower level of use for much longer than the pool was above that level, the lower level is taken
//! as the size.

use rustc_hash::FxHashMap;

use super::record::{Step, Timeline};

use crate::core::workload::time::{DAY, Millis};

/// The fraction of the time for which a pool's use may exceed its usable size.
const TIME_ABOVE: f64 = 0.01;
/// A pool counts as full if, for this fraction of the time, jobs were queued while nearly its whole
/// size was in use.
const TIME_FULL: f64 = 3.0 * TIME_ABOVE;
/// The fraction of a pool's size above which it is nearly full.
const NEARLY: f64 = 0.9;
/// With fewer jobs than this, the time above a level could be the run time of one ordinary job.
const FEWEST_JOBS: usize = 100;
const PERIOD: Millis = 14 * DAY;
/// Periods whose sizes differ by at most this fraction count as having the same size.
const SAME_SIZE: f64 = 0.05;

/// The sizes of one pool over the time of the record, in tokens.
#[derive(Debug, Clone, PartialEq)]
pub struct Sizes {
    /// The size at the end of the record.
    pub size: u32,
    /// The earlier sizes, each as the time until which it applied and the size.
    pub earlier: Vec<(Millis, u32)>,
    pub peak: u32,
    /// Whether the record shows the pool full. Otherwise `size` is only a lower bound.
    pub is_full: bool,
    /// The fraction of the time for which the pool was full, averaged over the periods that count
    /// as full.
    time_full: f64,
    /// The size that the log states, if the record shows clearly more than that in use.
    pub overruled_by: Option<u32>,
}

/// A summary of the pool's use in one period of the timeline.
#[derive(Clone, Copy)]
struct PeriodUse {
    from: Millis,
    until: Millis,
    /// The level of use that was exceeded for at most [`TIME_ABOVE`] of the time.
    high: u64,
    peak: u64,
    time_full: f64,
}

impl PeriodUse {
    fn of(steps: &[Step], from: Millis, until: Millis) -> Self {
        let first = steps
            .partition_point(|step| step.from <= from)
            .saturating_sub(1);
        // For each level of use, this holds the total time and the time during which jobs waited.
        let mut times = FxHashMap::<u64, [Millis; 2]>::default();
        for pair in steps[first..]
            .windows(2)
            .take_while(|pair| pair[0].from < until)
        {
            let length = pair[1].from.min(until) - pair[0].from.max(from);
            let [total, with_waiting] = times.entry(pair[0].in_use).or_default();
            *total += length;
            if pair[0].waiting > 0 {
                *with_waiting += length;
            }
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
        // If the pool has a maximum, its use clusters just under that. Otherwise, higher levels of
        // use are rarer than lower ones.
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

    fn has_similar_size(&self, other: &Self) -> bool {
        self.high.abs_diff(other.high) as f64 <= SAME_SIZE * self.high.max(other.high) as f64
    }
}

impl Sizes {
    /// Infers the sizes. If `may_change` is set, each period in which the pool was full at a
    /// different level gets a separate size.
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
            (0..count).map(|period| PeriodUse::of(steps, bound(period), bound(period + 1))),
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

    /// Applies the size that the log's header states. The header wins if the record never shows the
    /// pool full, or shows more in use than the header allows.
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

    /// Describes the size and its evidence for the user.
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

/// Merges consecutive periods that have the same size. A period in which the pool was not full only
/// shows that the pool was at least as large as its use.
fn runs_of(periods: &[PeriodUse], steps: &[Step]) -> Vec<PeriodUse> {
    let mut runs = Vec::<Vec<PeriodUse>>::new();
    // The size of a run is the median of its full periods, if it has any.
    let size_of = |run: &[PeriodUse]| {
        let full = run.iter().filter(|period| period.is_full());
        let mut highs = Vec::from_iter(full.map(|period| period.high));
        highs.sort_unstable();
        highs.get(highs.len().checked_sub(1)? / 2).copied()
    };
    for &period in periods {
        let is_of_run = |run: &&mut Vec<PeriodUse>| match size_of(run) {
            None => {
                !period.is_full()
                    || run
                        .iter()
                        .all(|quiet| quiet.high <= period.high || quiet.has_similar_size(&period))
            }
            Some(high) => {
                period.has_similar_size(&PeriodUse { high, ..period })
                    || (!period.is_full() && period.high < high)
            }
        };
        match runs.last_mut().filter(is_of_run) {
            Some(run) => run.push(period),
            None => runs.push(vec![period]),
        }
    }
    let joined = |run: &Vec<PeriodUse>| {
        let peak = run.iter().map(|period| period.peak).max().unwrap_or(0);
        PeriodUse {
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

/// Finds when the size changed. A pool grew when its use first rose clearly above the smaller size,
/// and shrank when its use was last that high. Either moment lies in the run with the larger size.
fn time_of_change(steps: &[Step], before: &PeriodUse, after: &PeriodUse) -> Millis {
    let halfway = before.high.midpoint(after.high);
    let within = |from: Millis, until: Millis| {
        let first = steps.partition_point(|step| step.from < from);
        let end = steps.partition_point(|step| step.from < until);
        steps[first..end].iter()
    };
    let found = if after.high > before.high {
        within(after.from, after.until).find(|step| step.in_use > halfway)
    } else {
        within(before.from + 1, before.until).rfind(|step| step.in_use > halfway)
    };
    found.map_or(after.from, |step| step.from)
}
