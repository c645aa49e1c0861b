//! Draws a random run time for each job in a simulation, from the quantiles that the run-time
//! predictor gives.

use rand::Rng;

use crate::core::estimate::Outlook;
use crate::core::limits;
use crate::core::workload::Request;
use crate::core::workload::time::{Millis, SECOND};

/// Jobs of one series that arrive together tend to be all long or all short. This is the
/// probability that a job uses the quantile drawn for its series.
const FOLLOWS_SERIES: f64 = 0.5;
/// The weight of a run time outside the predicted quantiles, where each quantile has weight 1. Each
/// quantile lies in the middle of its share of the jobs, so half a share lies beyond the last one.
const UNFORESEEN: f64 = 0.5;

/// Draws the remaining duration of something of which only the age is known. The elapsed share of
/// its total duration is assumed to be uniformly distributed.
pub fn as_long_again(age: f64, random: &mut impl Rng) -> f64 {
    (age / random.random_range(1e-3..1.0) - age).min(limits::RUN_TIME as f64)
}

/// Draws the total run time of a job that has already `run` for some time. `series_quantile` was
/// drawn for the job's series in this simulation, and goes from 0 for short to 1 for long.
///
/// The result is usually one of the predicted quantiles that the job has not yet exceeded.
/// Otherwise it is uniformly distributed up to the job's declared estimate, or is drawn by
/// `as_long_again` if the job has no such estimate or has passed it.
pub fn draw(
    outlook: &Outlook,
    job: &Request,
    run: Millis,
    series_quantile: f64,
    random: &mut impl Rng,
) -> Millis {
    let place = if random.random_bool(FOLLOWS_SERIES) {
        series_quantile
    } else {
        random.random()
    };
    let longer = outlook.longer_than(run);
    let foreseen = longer.get((place * (longer.len() as f64 + UNFORESEEN)) as usize);
    let time = foreseen.copied().unwrap_or_else(|| {
        let (run, declared) = (run as f64, job.declared_estimate() as f64);
        match job.stated_estimate() {
            Some(_) if run < declared => random.random_range(run..declared),
            _ => run + as_long_again(run.max(0.1 * declared), random),
        }
    });
    (time as Millis).min(job.limit).max(run + SECOND)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::core::workload::time::{HOUR, MINUTE};

    #[test]
    fn a_job_that_has_outlived_its_outlook_ends_anywhere_up_to_its_limit() {
        let job = Request {
            limit: 10 * HOUR,
            ..Request::default()
        };
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut draws = |run| {
            let outlook = Outlook::certain(MINUTE);
            Vec::from_iter(
                (0..1000).map(|_| draw(&outlook, &job, run, random.random(), &mut random)),
            )
        };

        let as_expected = draws(0).into_iter().filter(|&time| time == MINUTE).count();
        assert!((950..990).contains(&as_expected), "{as_expected}");
        let late = draws(8 * HOUR);
        assert!(
            late.iter()
                .all(|time| (8 * HOUR + 1..=10 * HOUR).contains(time))
        );
        assert!((400..600).contains(&late.iter().filter(|&&time| time > 9 * HOUR).count()));
    }
}
