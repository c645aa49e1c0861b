//! Run times drawn from those of like jobs.

use rand::Rng;
use rustc_hash::FxHashMap;

use crate::core::estimate::Traits;
use crate::core::limits;
use crate::core::workload::Request;
use crate::core::workload::time::{Millis, SECOND};

/// Of each class, only so many of the latest jobs count.
const REMEMBERED: usize = 100;
/// The class of all jobs.
const ALL: u64 = 0;
/// Jobs of one series that come together tend to be long or short together. This is the chance that
/// a job goes with the others.
const KINSHIP: f64 = 0.5;

#[derive(Clone, Copy)]
struct Lesson {
    start: Millis,
    /// Of its declared estimate.
    share: f64,
    /// Otherwise it still runs, and takes at least that share.
    is_over: bool,
}

#[derive(Default)]
pub struct RunTimes(FxHashMap<u64, Vec<Lesson>>);

/// From the narrowest.
fn classes(traits: Traits) -> impl Iterator<Item = u64> {
    traits.class_keys().into_iter().rev().chain([ALL])
}

/// How much longer something goes on of which only its age is known: any part of it is as likely to
/// be over as another.
pub fn as_long_again(age: f64, random: &mut impl Rng) -> f64 {
    (age / random.random_range(1e-3..1.0) - age).min(limits::RUN_TIME as f64)
}

impl RunTimes {
    pub fn learn(
        &mut self,
        traits: Traits,
        job: &Request,
        start: Millis,
        run_time: Millis,
        is_over: bool,
    ) {
        let lesson = Lesson {
            start,
            share: run_time as f64 / job.declared_estimate() as f64,
            is_over,
        };
        classes(traits).for_each(|class| self.0.entry(class).or_default().push(lesson));
    }

    /// Ends the learning.
    pub fn settle(&mut self) {
        for lessons in self.0.values_mut() {
            lessons.sort_by_key(|lesson| std::cmp::Reverse(lesson.start));
            lessons.truncate(REMEMBERED);
            lessons.sort_by(|a, b| a.share.total_cmp(&b.share));
        }
    }

    /// For a job that has `run` for so long. `luck` is where its series stands in this future, from
    /// 0 for short to 1 for long. A class is passed over as if it had one more job, unlike all
    /// its others.
    ///
    /// Jobs that are over are the short ones. So those that still run are drawn too, and then a job
    /// that outlasted them: the estimate of Kaplan and Meier.
    pub fn draw(
        &self,
        traits: Traits,
        job: &Request,
        run: Millis,
        luck: f64,
        random: &mut impl Rng,
    ) -> Millis {
        let declared = job.declared_estimate() as f64;
        let (mut least, mut found) = (run as f64 / declared, None);
        let mut luck = random.random_bool(KINSHIP).then_some(luck);
        for lessons in classes(traits).filter_map(|class| self.0.get(&class)) {
            while found.is_none() {
                let longer = &lessons[lessons.partition_point(|lesson| lesson.share <= least)..];
                if random.random_range(0..=longer.len()) == 0 {
                    break;
                }
                let lesson = longer[(luck.take().unwrap_or_else(|| random.random())
                    * longer.len() as f64) as usize];
                (least, found) = (lesson.share, lesson.is_over.then_some(lesson.share));
            }
        }
        let share = found.unwrap_or_else(|| match job.own_estimate() {
            Some(_) if least < 1.0 => random.random_range(least..1.0),
            _ => least + as_long_again(least.max(0.1) * declared, random) / declared,
        });
        ((share * declared) as Millis)
            .min(job.limit)
            .max(run + SECOND)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::core::workload::Catalog;
    use crate::core::workload::time::{HOUR, MINUTE};

    #[test]
    fn jobs_that_still_run_count_as_longer_than_those_that_are_over() {
        let (job, mut run_times) = (
            Request {
                limit: 10 * HOUR,
                ..Request::default()
            },
            RunTimes::default(),
        );
        let traits = Traits::of(&Catalog::default(), &job);
        for _ in 0..25 {
            run_times.learn(traits, &job, 0, MINUTE, true);
            (0..3).for_each(|_| run_times.learn(traits, &job, 0, 5 * HOUR, false));
        }
        run_times.settle();
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut draws = |run| {
            Vec::from_iter(
                (0..1000).map(|_| run_times.draw(traits, &job, run, random.random(), &mut random)),
            )
        };
        let (short, long): (Vec<Millis>, Vec<Millis>) =
            draws(0).into_iter().partition(|&time| time <= MINUTE);
        assert!(
            (200..300).contains(&short.len())
                && long
                    .iter()
                    .all(|time| (5 * HOUR..=10 * HOUR).contains(time))
        );
        assert!(
            draws(9 * HOUR)
                .iter()
                .all(|time| (9 * HOUR + 1..=10 * HOUR).contains(time))
        );
    }
}
