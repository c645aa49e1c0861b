//! A comparison of policies in plain words: what got better, what got worse, and for whom.

use crate::core::replay::breakdown::{Group, WITH_SLA};
use crate::core::replay::metrics::Metrics;
use crate::core::workload::time::{spoken_change, spoken_minutes};
use crate::fronts::report::numbers::{change, count, enumerated, figure, percent};
use crate::studies::replay::Run;

/// A change smaller than this is not called a gain or a loss.
const NOTABLE: f64 = 0.02;

type Figure = (&'static str, fn(&Metrics) -> Option<f64>, fn(f64, f64) -> String);

const HEADLINES: [Figure; 7] = [
    ("the mean delay", |metrics| Some(metrics.delay_min?.mean), spoken_change),
    ("the longest delay", |metrics| Some(metrics.delay_min?.max), spoken_change),
    ("the mean delay of important jobs", |metrics| Some(metrics.important_delay_min?.mean), spoken_change),
    (
        "the mean slowdown",
        |metrics| metrics.mean_bounded_slowdown,
        |before, after| format!("{} to {}", figure(before), figure(after)),
    ),
    ("the longest delay of important jobs", |metrics| Some(metrics.important_delay_min?.max), spoken_change),
    ("the 99th percentile of delay", |metrics| Some(metrics.delay_min?.p99), spoken_change),
    (
        "the token-minutes idle beside passed-over jobs",
        |metrics| Some(metrics.idle_token_min_while_passed_over),
        |before, after| format!("{} to {}", rough(before), rough(after)),
    ),
];

fn rough(value: f64) -> String {
    if value >= 1e6 { format!("{} million", figure(value / 1e6)) } else { figure(value) }
}

/// The verdict on the policy with the lowest mean delay after the baseline.
pub fn sentences(runs: &[Run]) -> Vec<String> {
    let replayed: Vec<&Run> = runs.iter().filter(|run| run.admission.is_some()).collect();
    let Some((baseline, delay)) =
        replayed.first().copied().or(runs.first()).and_then(|run| Some((run, run.metrics.delay_min?)))
    else {
        return vec!["No job ran, so there is nothing to compare.".into()];
    };
    // A policy that rejects jobs has its delays over easier ones.
    let merit =
        |run: &&&Run| (run.metrics.rejected, run.metrics.delay_min.map_or(u64::MAX, |delay| delay.mean.to_bits()));
    let Some(best) = replayed.iter().skip(1).min_by_key(merit) else {
        let record = runs
            .iter()
            .find(|run| run.admission.is_none() && !replayed.is_empty())
            .and_then(|run| run.metrics.delay_min);
        return vec![
            format!(
                "Under {}, the {} jobs waited {} on average, and {} at the longest.",
                baseline.policy,
                count(delay.jobs),
                spoken_minutes(delay.mean),
                spoken_minutes(delay.max)
            ),
            match record {
                Some(record) => format!(
                    "On the real cluster they waited {} on average. That difference is the mock's error; to judge a policy, set it against another replay.",
                    spoken_minutes(record.mean)
                ),
                None => format!(
                    "The cluster was {} used. Give a second --policy to compare with this one.",
                    percent(baseline.metrics.utilization)
                ),
            },
        ];
    };
    let candidates = replayed.len() - 1;
    let among =
        if candidates > 1 { format!(", the best of the {candidates} others by mean delay,") } else { String::new() };
    against(baseline, best, &among)
}

pub fn against(baseline: &Run, run: &Run, aside: &str) -> Vec<String> {
    let (mut gains, mut losses) = (Vec::new(), Vec::new());
    for (name, of, show) in HEADLINES {
        let Some((before, after)) = of(&baseline.metrics).zip(of(&run.metrics)) else { continue };
        let Some(change) = change(after, before).filter(|change| change.abs() >= NOTABLE) else { continue };
        let size = if change.is_finite() { format!(" by {:.0}%", change.abs() * 100.0) } else { String::new() };
        if change < 0.0 { &mut gains } else { &mut losses }.push(format!("{name}{size} ({})", show(before, after)));
    }
    gains.truncate(3);
    losses.truncate(3);
    if run.metrics.rejected > baseline.metrics.rejected {
        losses.push(format!(
            "the number of rejected jobs to {}, so its delays cover fewer jobs",
            count(run.metrics.rejected)
        ));
    }
    let subject = format!("Against {}, {}{aside}", baseline.policy, run.policy);
    let mut sentences = vec![
        if gains.is_empty() {
            format!("{subject} improves none of the main figures.")
        } else {
            format!("{subject} lowers {}.", enumerated(&gains))
        },
        if losses.is_empty() {
            "None of the main figures gets worse.".into()
        } else {
            format!("It raises {}.", enumerated(&losses))
        },
    ];
    sentences.extend(winners_and_losers(&baseline.metrics, &run.metrics));
    sentences.extend(sla_loss(&baseline.metrics, &run.metrics));
    sentences
}

/// One way of dividing a run's jobs.
pub type Grouping = fn(&Metrics) -> &Vec<Group>;

/// Each group that both runs have, with its figures before and after.
pub fn paired<'m>(before: &'m [Group], after: &'m [Group]) -> impl Iterator<Item = (&'m Group, &'m Group)> {
    let by_name: rustc_hash::FxHashMap<&str, &Group> =
        after.iter().map(|group| (group.group.as_str(), group)).collect();
    before.iter().filter_map(move |group| Some((group, *by_name.get(group.group.as_str())?)))
}

/// A promise is at stake for these jobs, so their loss is told however few they are.
fn sla_loss(before: &Metrics, after: &Metrics) -> Option<String> {
    let (old, new) =
        paired(&before.breakdown.by_sla, &after.breakdown.by_sla).find(|(old, _)| old.group == WITH_SLA)?;
    let figures = [("mean", old.mean_delay_min, new.mean_delay_min), ("longest", old.max_delay_min, new.max_delay_min)];
    let worse = figures.into_iter().filter(|&(_, old, new)| change(new, old).is_some_and(|change| change >= NOTABLE));
    let worse: Vec<String> =
        worse.map(|(name, old, new)| format!("{name} delay goes from {}", spoken_change(old, new))).collect();
    (!worse.is_empty()).then(|| format!("Jobs with an SLA pay: their {}.", worse.join(", and their ")))
}

fn winners_and_losers(before: &Metrics, after: &Metrics) -> Option<String> {
    let (old, new) = (&before.breakdown, &after.breakdown);
    let kinds = [
        ("jobs with ", &old.by_x, &new.by_x),
        ("jobs of ", &old.by_size, &new.by_size),
        ("jobs that run for ", &old.by_run_time, &new.by_run_time),
        ("the jobs of partition ", &old.by_partition, &new.by_partition),
        ("the jobs of AU ", &old.by_au, &new.by_au),
    ];
    let groups = kinds
        .into_iter()
        .filter(|(_, old, _)| old.len() > 1)
        .flat_map(|(prefix, old, new)| paired(old, new).map(move |(old, new)| (prefix, old, new)));
    // Weighed by their number of jobs, so that one unlucky job does not make the headline.
    let mut moves: Vec<(f64, String)> = groups
        .filter(|(_, old, new)| {
            change(new.mean_delay_min, old.mean_delay_min).is_some_and(|change| change.abs() >= NOTABLE)
        })
        .map(|(prefix, old, new)| {
            let text = format!(
                "{prefix}{} (mean delay {})",
                old.group.replace("X=none", "no X"),
                spoken_change(old.mean_delay_min, new.mean_delay_min)
            );
            ((new.mean_delay_min - old.mean_delay_min) * old.jobs as f64, text)
        })
        .collect();
    moves.sort_by(|a, b| a.0.total_cmp(&b.0));
    match (moves.first().filter(|(size, _)| *size < 0.0), moves.last().filter(|(size, _)| *size > 0.0)) {
        (Some((_, winner)), Some((_, loser))) => {
            Some(format!("Most is gained by {winner}, and most is paid by {loser}."))
        }
        (Some((_, winner)), None) => {
            Some(format!("Most is gained by {winner}; no class of job or AU waits longer on average."))
        }
        (None, Some((_, loser))) => Some(format!("Most is paid by {loser}; no class of job or AU gains on average.")),
        (None, None) => None,
    }
}

/// The three questions that an operator asks, each with an answer for every policy.
pub fn questions(runs: &[Run], capacity: u32) -> [(&'static str, Vec<String>); 3] {
    let answers = |answer: &dyn Fn(&Metrics) -> String| {
        runs.iter().map(|run| format!("{}: {}", run.policy, answer(&run.metrics))).collect()
    };
    let none_important = || "there are no important jobs (X of 0 or 1).".to_owned();
    let held = |metrics: &Metrics| match (metrics.important_delay_min, metrics.important_held_job_min_at_high_usage) {
        (None, _) => none_important(),
        (_, 0.0) => "no, never.".into(),
        (Some(delay), held) => format!(
            "yes, for {} job-minutes at 90% use or more, or {} for each important job.",
            figure(held),
            spoken_minutes(held / delay.jobs as f64)
        ),
    };
    let idle = |metrics: &Metrics| match metrics.idle_token_min_while_queued {
        0.0 => "no, never.".into(),
        idle => format!(
            "yes, beside {} idle token-minutes, or {} of all capacity. In {} of that, a round had already passed a job over.",
            rough(idle),
            percent(idle / (f64::from(capacity) * metrics.makespan_min)),
            percent(metrics.idle_token_min_while_passed_over / idle)
        ),
    };
    let waited = |metrics: &Metrics| {
        metrics.important_delay_min.map_or_else(none_important, |delay| {
            format!(
                "{} on average; 95% waited at most {}, and the longest {}.",
                spoken_minutes(delay.mean),
                spoken_minutes(delay.p95),
                spoken_minutes(delay.max)
            )
        })
    };
    [
        ("Were important jobs held while the cluster was busy?", answers(&held)),
        ("Did jobs queue while tokens were idle?", answers(&idle)),
        ("How long did important jobs wait?", answers(&waited)),
    ]
}
