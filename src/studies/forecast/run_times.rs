//! Run times drawn from what the predictor expects.

use rand::Rng;

use crate::core::estimate::Outlook;
use crate::core::limits;
use crate::core::workload::Request;
use crate::core::workload::time::{Millis, SECOND};

/// Jobs of one series that come together tend to be long or short together. This is the chance that
/// a job goes with the others.
const KINSHIP: f64 = 0.5;
/// The weight of an unforeseen run time, in quantiles. Each quantile stands in the middle of its
/// share of the jobs, so half of a share lies beyond the last.
const UNFORESEEN: f64 = 0.5;

/// How much longer something goes on of which only its age is known: any part of it is as likely to
/// be over as another.
pub fn as_long_again(age: f64, random: &mut impl Rng) -> f64 {
    (age / random.random_range(1e-3..1.0) - age).min(limits::RUN_TIME as f64)
}

/// The whole run time of a job that has `run` for so long. `luck` is where its series stands in
/// this future, from 0 for short to 1 for long.
///
/// It is one of the quantiles that the job has not outlived, or else it is unforeseen, and then lies
/// anywhere up to the job's declared estimate.
pub fn draw(
    outlook: &Outlook,
    job: &Request,
    run: Millis,
    luck: f64,
    random: &mut impl Rng,
) -> Millis {
    let place = if random.random_bool(KINSHIP) {
        luck
    } else {
        random.random()
    };
    let longer = outlook.longer_than(run);
    let foreseen = longer.get((place * (longer.len() as f64 + UNFORESEEN)) as usize);
    let time = foreseen.copied().unwrap_or_else(|| {
        let (run, declared) = (run as f64, job.declared_estimate() as f64);
        match job.own_estimate() {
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
