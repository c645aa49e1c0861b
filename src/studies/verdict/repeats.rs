//! The same jobs again, with run times that are slightly off.
//!
//! Schedules are chaotic: one job that ends a little sooner changes much of what follows. A difference between two
//! policies that survives such changes is the policies' own.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::figures::Sample;
use crate::core::error::Result;
use crate::core::replay::Replay;
use crate::core::replay::metrics::Metrics;
use crate::core::workload::Workload;
use crate::core::workload::time::Millis;

/// The most that a run time is off, as a share of it.
pub const JITTER: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Repeats {
    pub count: usize,
    pub seed: u64,
}

impl Repeats {
    /// With the trace as it is, eight pairs. Two like policies fall the same way in all of them once in 128 times.
    pub const DEFAULT_COUNT: usize = 7;

    /// Every policy gets the same run times in the repeat of one `number`.
    pub fn sample(self, replay: &Replay, number: usize) -> Result<Sample> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(number as u64);
        let Workload { requests, runtimes, .. } = replay.workload;
        let jittered = requests.iter().zip(runtimes).map(|(request, &runtime)| {
            let changed = (runtime as f64 * (1.0 + random.random_range(-JITTER..JITTER))).round() as Millis;
            // A job that kept its limit still does, and one that was killed still is.
            if runtime <= request.limit { changed.clamp(1, request.limit) } else { runtime }
        });
        let runtimes: Vec<Millis> = jittered.collect();
        let workload = Workload { runtimes: &runtimes, ..replay.workload };
        let schedule = Replay { workload, ..*replay }.run()?;
        Ok(Sample::of(&Metrics::of(&workload, &schedule), workload.catalog.capacity))
    }
}
