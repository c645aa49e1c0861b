//! Draws the jobs that arrive during one simulation, by repeating randomly chosen periods of the
//! site's past.

use rand::Rng;

use super::run_times::as_long_again;
use crate::core::workload::Request;
use crate::core::workload::time::{DAY, MINUTE, Millis, WEEK};

/// No job arrives later than `HORIZON`, and no more than `MOST_JOBS` arrive.
const HORIZON: Millis = WEEK;
const MOST_JOBS: usize = 20_000;
/// With at least this many days of history, each simulated day copies the same hours of a past day.
/// With at least two weeks, it copies the same weekday.
const SOME_DAYS: Millis = 3;
const RECENT_DAYS: Millis = 28;

/// `past` holds the jobs submitted since `known_from`. Both `past` and the result are in order of
/// submission.
pub fn draw(
    past: &[Request],
    known_from: Millis,
    now: Millis,
    random: &mut impl Rng,
) -> Vec<Request> {
    let (known, mut jobs) = (now - known_from, Vec::new());
    if known < MINUTE {
        return jobs;
    }
    // In a short history, the recent arrival rate may or may not continue, so each draw looks back
    // over a random part of it.
    let days = (known / DAY).min(RECENT_DAYS);
    let looks_back = (known as f64 / 8f64.powf(random.random())) as Millis;
    let length = if days >= SOME_DAYS {
        DAY
    } else {
        looks_back / 2
    };
    // A short history may cover only a burst, so its arrivals continue for a random time.
    let arrivals_last = if days >= SOME_DAYS {
        HORIZON
    } else {
        (as_long_again(known as f64, random) as Millis).min(HORIZON)
    };
    let until = now + arrivals_last;
    // In the same way, the pause since the last arrival continues for a random time.
    let silence = past.last().filter(|_| days < SOME_DAYS).map_or(0, |last| {
        as_long_again((now - last.submit) as f64, random) as Millis
    });
    for start in (now + silence..until).step_by(length as usize) {
        let back = match days {
            14.. => random.random_range(1..=days / 7) * WEEK - (start - now) % WEEK,
            SOME_DAYS.. => random.random_range(1..=days) * DAY,
            _ => random.random_range(length..=looks_back),
        };
        let position_after = |time: Millis| past.partition_point(|job| job.submit <= time);
        let stretch = &past
            [position_after(now - back)..position_after(now - back + length.min(until - start))];
        jobs.extend(stretch.iter().map(|job| Request {
            submit: job.submit - (now - back) + start,
            ..*job
        }));
        if jobs.len() >= MOST_JOBS {
            break;
        }
    }
    jobs.truncate(MOST_JOBS);
    jobs
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::core::workload::time::HOUR;

    #[test]
    fn a_long_history_keeps_its_hours_and_weekdays() {
        let past = [0, 1, 2].map(|week| Request {
            submit: week * WEEK + 2 * DAY + 9 * HOUR,
            ..Request::default()
        });
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let times = Vec::from_iter(
            draw(&past, 0, 3 * WEEK + HOUR, &mut random)
                .iter()
                .map(|job| job.submit),
        );
        assert_eq!(times, [3 * WEEK + 2 * DAY + 9 * HOUR]);
    }
}
