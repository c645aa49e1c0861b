//! Predicts a pending job's wait from the waits of similar past jobs. This needs no model of the
//! cluster, so it still works where the simulation lacks one of the cluster's rules. `correction`
//! blends it with the simulated wait.

use rustc_hash::FxHashMap;

use super::present::Present;
use crate::core::stats::nearest_rank;
use crate::core::workload::Request;
use crate::core::workload::time::Millis;

/// The waits of at most this many of a class's latest jobs are used.
const LATEST: usize = 30;
/// If a class has fewer usable jobs than this, a wider class is used.
const FEWEST: usize = 5;
/// At most this many of a class's jobs are searched for waits that are long enough.
const SEARCHED: usize = 2000;

/// The partition, user, approximate size and approximate time limit. `None` matches any value.
type Class = (u32, Option<u32>, Option<u32>, Option<u32>);

/// Returns the job's classes, from the narrowest to the widest.
fn classes_of(job: &Request) -> [Class; 4] {
    let (user, size, limit) = (
        Some(job.user),
        job.tokens.checked_ilog2(),
        job.limit.checked_ilog2(),
    );
    [
        (job.partition, user, size, limit),
        (job.partition, user, None, None),
        (job.partition, None, size, limit),
        (job.partition, None, None, None),
    ]
}

/// The waits of the jobs that have started, by class, in the order of their starts.
pub struct PastWaits(FxHashMap<Class, Vec<Millis>>);

impl PastWaits {
    pub fn of(present: &Present) -> Self {
        let mut stays = Vec::from_iter(&present.stays);
        stays.sort_by_key(|stay| stay.start);
        let mut waits = FxHashMap::<Class, Vec<Millis>>::default();
        for stay in stays {
            for class in classes_of(&stay.request) {
                waits
                    .entry(class)
                    .or_default()
                    .push(stay.start - stay.request.submit);
            }
        }
        Self(waits)
    }

    /// Returns the 10th, 50th and 90th percentiles of the remaining wait of similar jobs that had
    /// `waited` equally long. If there are too few such jobs, the elapsed share of this job's wait
    /// is assumed to be uniformly distributed.
    pub fn left_after(&self, job: &Request, waited: Millis) -> [Millis; 3] {
        let of_class = |class: Class| {
            let latest = self.0.get(&class)?.iter().rev().take(SEARCHED);
            let mut left = Vec::from_iter(
                latest
                    .filter(|&&wait| wait > waited)
                    .take(LATEST)
                    .map(|wait| wait - waited),
            );
            left.sort_unstable();
            (left.len() >= FEWEST)
                .then(|| [10, 50, 90].map(|percent| left[nearest_rank(left.len(), percent)]))
        };
        classes_of(job)
            .into_iter()
            .find_map(of_class)
            .unwrap_or([waited / 9, waited, waited * 9])
    }
}
