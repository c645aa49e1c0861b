//! Replays the same jobs again with slightly different run times and arrivals. These repeats give
//! the intervals of a verdict when the window is too short for blocks.
//!
//! Schedules are chaotic: one job that ends a little sooner changes much of what follows. A
//! difference between two policies that survives such changes is caused by the policies.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::arrays::Array;
use super::blocks::Cut;
use super::evidence::Method;
use super::metrics::Sample;
use crate::core::error::Result;
use crate::core::replay::metrics::Metrics;
use crate::core::replay::{Replay, Schedule};
use crate::core::workload::time::{Millis, SECOND};
use crate::core::workload::{Request, Workload};

/// The largest change to a run time, as a share of that run time.
pub const JITTER: f64 = 0.05;

/// The largest change to an arrival time.
const SHIFT: Millis = 30 * SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Repeats {
    /// The number of repeats that the user asked for. With `None`, the length of the trace decides
    /// between repeats and blocks.
    pub asked: Option<usize>,
    pub seed: u64,
}

impl Repeats {
    /// Together with the unchanged trace, this gives eight pairs. Two equally good policies differ
    /// in the same direction in all eight once in 128 times.
    const DEFAULT_COUNT: usize = 7;

    pub fn count(self) -> usize {
        self.asked.unwrap_or(Self::DEFAULT_COUNT)
    }

    /// A long window is cut into blocks, unless the user asks for repeats.
    pub fn method_for(self, workload: &Workload) -> Method {
        let cut = self.asked.is_none().then(|| Cut::of(workload)).flatten();
        cut.map_or(Method::Repeats, Method::Blocks)
    }

    pub fn sample(self, replay: &Replay, number: usize) -> Result<Sample> {
        self.measure(replay, number, |workload, schedule| {
            Sample::of(&Metrics::of(workload, schedule), workload.catalog.capacity)
        })
    }

    /// Runs one repeat and measures its schedule with `of`. For the same `number`, every policy
    /// gets the same times.
    pub fn measure<T>(
        self,
        replay: &Replay,
        number: usize,
        of: impl FnOnce(&Workload, &Schedule) -> T,
    ) -> Result<T> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(number as u64);
        let Workload {
            requests, runtimes, ..
        } = replay.workload;
        let jittered = requests.iter().zip(runtimes).map(|(request, &runtime)| {
            let changed =
                (runtime as f64 * (1.0 + random.random_range(-JITTER..JITTER))).round() as Millis;
            // A job that finished within its limit still does, and a job that was killed at its
            // limit still is.
            if runtime <= request.limit {
                changed.clamp(1, request.limit)
            } else {
                runtime
            }
        });
        let mut jittered: Vec<Millis> = jittered.collect();
        if replay.workload.handover.is_some() {
            // Every repeat starts from the same state.
            let earlier = ..replay.workload.warmup;
            jittered[earlier].copy_from_slice(&runtimes[earlier]);
        }
        let requests = shifted(&replay.workload, &mut random);
        let workload = Workload {
            requests: &requests,
            runtimes: &jittered,
            ..replay.workload
        };
        let schedule = Replay {
            workload,
            ..*replay
        }
        .run()?;
        Ok(of(&workload, &schedule))
    }
}

/// Returns the requests with the counted jobs' arrivals moved at random, in the same order. Each
/// moves by at most `SHIFT`, and by at most half the mean time between two arrivals. Without this,
/// a job's luck with a round or a tie would be the same in every repeat.
fn shifted(workload: &Workload, random: &mut ChaCha8Rng) -> Vec<Request> {
    let (mut requests, first, span) = (
        workload.requests.to_vec(),
        workload.origin(),
        workload.span(),
    );
    let Some((_, later)) = requests[workload.counted()].split_first_mut() else {
        return requests;
    };
    let most = SHIFT.min(span / (2 * later.len().max(1) as Millis));
    let mut times: Vec<Millis> = later
        .iter()
        .map(|job| job.submit + random.random_range(-most..=most))
        .collect();
    times.sort_unstable();
    // The tasks of an array are one submission, so they move together.
    let array_of = |job: &Request| Array::of(workload, job);
    for (at, pair) in later.windows(2).enumerate() {
        if pair[0].submit == pair[1].submit
            && array_of(&pair[0]).is_some_and(|array| Some(array) == array_of(&pair[1]))
        {
            times[at + 1] = times[at];
        }
    }
    later
        .iter_mut()
        .zip(times)
        .for_each(|(job, time)| job.submit = time.clamp(first, first + span));
    requests
}
