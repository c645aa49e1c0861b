//! Lists the settings of `slurm.conf` that the search may change, and the values that it tries for
//! each.

use crate::core::model::SlurmWeights;
use crate::core::workload::site::Passes;
use crate::core::workload::time::{DAY, MINUTE, Millis, SECOND};

/// Keys of `slurm.conf`, or parameters of its scheduler, with their values.
pub type Changes = Vec<(&'static str, String)>;

/// The current settings and the facts about the workload from which the values to try are derived.
pub struct Current<'s> {
    pub weights: &'s SlurmWeights,
    pub passes: &'s Passes,
    pub is_basic: bool,
    pub longest_limit: Millis,
    pub longest_delay: Millis,
    /// The share of the cluster that a job takes, as a mean weighted by the jobs' work.
    pub typical_size: f64,
}

/// Each function returns the changes to try for one setting, and the most important setting comes
/// first. Scheduling passes take no time in the simulator, so no change is tried whose only cost is
/// more work for the controller.
pub const KNOBS: [fn(&Current) -> Vec<Changes>; 12] = [
    size,
    |now| weight(now, "PriorityWeightAge", now.weights.age),
    |now| weight(now, "PriorityWeightFairshare", now.weights.fairshare),
    |now| {
        minutes(
            "PriorityMaxAge",
            [
                now.weights.max_age.0 / 4,
                now.weights.max_age.0 * 4,
                now.longest_delay,
            ],
        )
    },
    |now| {
        let half_lives = [now.weights.half_life.0 / 4, now.weights.half_life.0 * 4];
        minutes(
            "PriorityDecayHalfLife",
            half_lives
                .into_iter()
                .filter(|&time| now.weights.fairshare > 0 && time > now.weights.period.0),
        )
    },
    |now| {
        of_backfilling(
            now,
            "bf_window",
            [now.passes.window / 4, now.longest_limit].map(|time| (time / MINUTE).min(43_200)),
        )
    },
    |now| of_backfilling(now, "bf_job_part_count_reserve", [1, 5, 20]),
    |now| {
        of_backfilling(
            now,
            "bf_min_age_reserve",
            [8, 2].map(|part| (now.longest_delay / part).min(30 * DAY) / SECOND),
        )
    },
    |now| of_backfilling(now, "bf_max_job_user", [5, 20]),
    |now| {
        of_backfilling(
            now,
            "bf_resolution",
            [(now.passes.resolution / SECOND * 5).min(3600)],
        )
    },
    // These two weights express the site's priorities, so they stay close to their current values.
    |now| {
        each(
            "PriorityWeightPartition",
            [0.5, 2.0].map(|factor| factor * f64::from(now.weights.partition)),
        )
    },
    |now| {
        each(
            "PriorityWeightQOS",
            [0.5, 2.0].map(|factor| factor * f64::from(now.weights.qos)),
        )
    },
];

/// One change for each number, rounded to two significant digits. Numbers are kept below 5e8, so
/// that six weights still add up within Slurm's 32 bits.
fn each(key: &'static str, numbers: impl IntoIterator<Item = f64>) -> Vec<Changes> {
    let rounded = numbers
        .into_iter()
        .filter(|number| (1.0..5e8).contains(number))
        .map(|number| {
            let unit = 10f64.powi((number.log10() as i32 - 1).max(0));
            vec![(key, ((number / unit).round() * unit).to_string())]
        });
    rounded.collect()
}

fn minutes(key: &'static str, times: impl IntoIterator<Item = Millis>) -> Vec<Changes> {
    let spelled = |minutes: Millis| {
        format!(
            "{}-{:02}:{:02}:00",
            minutes / 1440,
            minutes / 60 % 24,
            minutes % 60
        )
    };
    let times = times
        .into_iter()
        .filter(|time| (MINUTE..=365 * DAY).contains(time));
    times
        .map(|time| vec![(key, spelled(time / MINUTE))])
        .collect()
}

fn of_backfilling(
    now: &Current,
    key: &'static str,
    numbers: impl IntoIterator<Item = i64>,
) -> Vec<Changes> {
    let numbers = numbers
        .into_iter()
        .filter(|&number| number > 0 && now.passes.backfill_interval.is_some());
    numbers
        .map(|number| vec![(key, number.to_string())])
        .collect()
}

fn total(now: &Current) -> f64 {
    now.weights.total().max(1000) as f64
}

/// Under `priority/basic` no weight counts, so the changes also switch to `priority/multifactor`. A
/// weight on age alone keeps the same order as before.
fn with_multifactor(now: &Current, changes: Changes) -> Changes {
    let first = [
        ("PriorityType", "priority/multifactor".into()),
        ("PriorityWeightAge", "1000".into()),
    ];
    first
        .into_iter()
        .filter(|_| now.is_basic)
        .chain(changes)
        .collect()
}

fn weight(now: &Current, key: &'static str, current: u32) -> Vec<Changes> {
    let all = match f64::from(current) {
        0.0 => each(key, [0.1, 1.0].map(|share| share * total(now))),
        current => each(key, [0.25, 4.0, 16.0].map(|factor| factor * current)),
    };
    all.into_iter()
        .map(|changes| with_multifactor(now, changes))
        .collect()
}

fn size(now: &Current) -> Vec<Changes> {
    let favouring = |is_small: bool, shares: &[f64]| {
        let all = each(
            "PriorityWeightJobSize",
            shares.iter().map(|share| share * total(now)),
        )
        .into_iter();
        let switch = (is_small != now.weights.favor_small).then(|| {
            (
                "PriorityFavorSmall",
                if is_small { "YES" } else { "NO" }.to_owned(),
            )
        });
        all.map(move |changes| {
            with_multifactor(now, changes.into_iter().chain(switch.clone()).collect())
        })
    };
    let none = (now.weights.size > 0).then(|| vec![("PriorityWeightJobSize", "0".to_owned())]);
    // Slurm divides a job's size by the cluster's, so on a large one only far higher weights tell
    // jobs apart.
    let scaled = |share: f64| Some(share / now.typical_size).filter(|&scaled| scaled > 16.0);
    let for_small = Vec::from_iter(
        [0.25, 1.0, 4.0]
            .into_iter()
            .chain(scaled(0.1))
            .chain(scaled(1.0)),
    );
    let for_large = Vec::from_iter([0.25, 1.0].into_iter().chain(scaled(0.1)));
    favouring(true, &for_small)
        .chain(favouring(false, &for_large))
        .chain(none)
        .collect()
}
