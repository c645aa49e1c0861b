//! Cuts a long replay into blocks of time, from which `change` computes the intervals of a verdict.
//!
//! Whether a gain will hold next month depends on how much it varies from one week to the next. The
//! blocks are therefore resampled, with the same draws for both policies. Congestion lasts longer
//! than a block, so neighbouring blocks are drawn together. This is the circular block bootstrap of
//! Politis and Romano (1992).

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::metrics::{METRICS, Pooling, Sample};
use crate::core::replay::Schedule;
use crate::core::replay::metrics::Metrics;
use crate::core::replay::timeline::Totals;
use crate::core::stats::ratio;
use crate::core::workload::Workload;
use crate::core::workload::time::{DAY, Millis, WEEK, seconds};

/// The possible lengths of a block, each with the minimum number of blocks. Days need more blocks,
/// because they depend on each other more than weeks do.
const LENGTHS: [(Millis, usize); 2] = [(WEEK, 8), (DAY, 14)];
/// A trace that would have more blocks than this gets longer blocks instead.
const MOST_BLOCKS: Millis = 56;
/// A block only counts towards the minimum number if it has at least this many jobs.
const FEWEST_JOBS: usize = 20;
const RESAMPLES: usize = 1000;
/// The ratio between the upper ends of two neighbouring bins in a histogram of delays.
const BIN_RATIO: f64 = 1.05;

/// How a window is cut. It depends on the submissions alone, so it is the same for every policy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    pub count: usize,
    /// The last block also takes the remainder of the span.
    pub length: Millis,
    span: Millis,
}

impl Cut {
    /// Returns `None` if the window has too few blocks with enough jobs.
    pub fn of(workload: &Workload) -> Option<Self> {
        let span = workload.span();
        LENGTHS.into_iter().find_map(|(unit, fewest)| {
            let length = unit * ((span / unit - 1).max(0) / MOST_BLOCKS + 1);
            let cut = Self {
                count: (span / length).max(1) as usize,
                length,
                span,
            };
            let mut jobs = vec![0; cut.count];
            for job in workload.measured() {
                jobs[cut.block_at(workload, workload.requests[job].submit)] += 1;
            }
            let full_blocks = jobs.iter().filter(|&&jobs| jobs >= FEWEST_JOBS).count();
            (full_blocks >= fewest).then_some(cut)
        })
    }

    /// Cuts the window into this many equal parts, however few jobs they have.
    pub fn of_equal_parts(workload: &Workload, count: usize) -> Self {
        let span = workload.span();
        Self {
            count,
            length: (span / count as Millis).max(1),
            span,
        }
    }

    /// The index of the block that contains `time`. If a trial has moved the submissions closer
    /// together, the blocks shrink with them.
    fn block_at(self, workload: &Workload, time: Millis) -> usize {
        let stretch = self.span as f64 / workload.span().max(1) as f64;
        let block = (time - workload.origin()) as f64 * stretch / self.length as f64;
        (block as usize).min(self.count - 1)
    }

    /// Calls `of_block` with the jobs and the metrics of each block.
    pub fn measure<T>(
        self,
        workload: &Workload,
        schedule: &Schedule,
        of_block: impl Fn(&Workload, &Metrics) -> T,
    ) -> Vec<T> {
        let totals = Totals::of_parts(workload, schedule, self.count, |time| {
            self.block_at(workload, time)
        });
        let counted = workload.counted();
        let first_of = |block: usize| {
            let jobs = &workload.requests[counted.clone()];
            counted.start + jobs.partition_point(|job| self.block_at(workload, job.submit) < block)
        };
        let block = |(block, totals)| {
            let jobs = Workload {
                warmup: first_of(block),
                cooldown: workload.requests.len() - first_of(block + 1),
                ..*workload
            };
            of_block(&jobs, &Metrics::of_jobs(&jobs, schedule, totals))
        };
        totals.into_iter().enumerate().map(block).collect()
    }
}

/// The metrics of the jobs that were submitted in one block.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Block {
    pub sample: Sample,
    /// For each metric that is a mean, the number of jobs that it covers.
    jobs: Vec<usize>,
    /// A cumulative histogram: for each bin, the number of delays in that bin or a lower one.
    delays_up_to: Vec<u32>,
}

impl Block {
    pub fn of(workload: &Workload, schedule: &Schedule, metrics: &Metrics) -> Self {
        let mut bins = Vec::new();
        for (_, delay) in schedule.delays(workload) {
            let bin = (seconds(delay).ln_1p() / BIN_RATIO.ln()).ceil() as usize;
            bins.resize(bins.len().max(bin + 1), 0);
            bins[bin] += 1;
        }
        (1..bins.len()).for_each(|bin| bins[bin] += bins[bin - 1]);
        let jobs = METRICS.iter().map(|metric| match metric.pooling {
            Pooling::Mean(jobs) => jobs(metrics),
            _ => 0,
        });
        Self {
            sample: Sample::of(metrics, workload.catalog.capacity),
            jobs: jobs.collect(),
            delays_up_to: bins,
        }
    }
}

/// Computes a metric over all these blocks together. A block may appear more than once.
pub fn pooled(blocks: &[&Block], metric: usize) -> Option<f64> {
    let values = blocks.iter().filter_map(|block| block.sample.value(metric));
    match METRICS[metric].pooling {
        Pooling::Mean(_) => mean_of_groups(
            blocks
                .iter()
                .filter_map(|block| Some((block.jobs[metric], block.sample.value(metric)?))),
        ),
        Pooling::Sum => Some(values.sum()),
        Pooling::Longest => values.reduce(f64::max),
        Pooling::Percentile(percent) => percentile_min(blocks, percent),
        Pooling::Indivisible => None,
    }
}

/// The mean over all jobs, from the number of jobs and the mean of each group.
pub fn mean_of_groups(groups: impl Iterator<Item = (usize, f64)>) -> Option<f64> {
    let (jobs, total) = groups.fold((0, 0.0), |(all, total), (jobs, mean)| {
        (all + jobs, total + jobs as f64 * mean)
    });
    ratio(total, jobs as f64)
}

/// Estimates a percentile of the delays, in minutes, from the histograms of the blocks.
fn percentile_min(blocks: &[&Block], percent: usize) -> Option<f64> {
    let up_to = |bin: usize| -> f64 {
        let counts = blocks
            .iter()
            .filter_map(|block| block.delays_up_to.get(bin).or(block.delays_up_to.last()));
        counts.map(|&count| f64::from(count)).sum()
    };
    let last = blocks
        .iter()
        .map(|block| block.delays_up_to.len())
        .max()?
        .checked_sub(1)?;
    let wanted = up_to(last) * percent as f64 / 100.0;
    let (mut bin, mut enough) = (0, last);
    while bin < enough {
        let middle = (bin + enough) / 2;
        if up_to(middle) < wanted {
            bin = middle + 1
        } else {
            enough = middle
        }
    }
    if bin == 0 {
        return Some(0.0);
    }
    let within = (wanted - up_to(bin - 1)) / (up_to(bin) - up_to(bin - 1));
    Some((BIN_RATIO.powf((bin - 1) as f64 + within) - 1.0) / 60.0)
}

/// Computes a statistic for both policies in each resample of their blocks. The random draws are
/// the same in every call.
pub fn resampled<T>(sides: [&[T]; 2], statistic: impl Fn(&[&T]) -> Option<f64>) -> Vec<(f64, f64)> {
    let count = sides[0].len();
    if sides[1].len() != count {
        return Vec::new();
    }
    let run_length = (count as f64).cbrt().round() as usize;
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let resample = |_| {
        let starts = std::iter::repeat_with(|| random.random_range(0..count as u32) as usize);
        let drawn = Vec::from_iter(
            starts
                .flat_map(|start| start..start + run_length)
                .take(count),
        );
        let [before, after] = sides
            .map(|blocks| statistic(&Vec::from_iter(drawn.iter().map(|at| &blocks[at % count]))));
        before.zip(after)
    };
    (0..RESAMPLES).filter_map(resample).collect()
}
