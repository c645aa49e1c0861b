//! A comparison in plain words: the verdict, its reason, who pays, and what to do next.

use super::filling;
use super::words::{Words, named};
use crate::core::policy::Policy;
use crate::core::replay::linked::Pipelines;
use crate::core::workload::time::{HOUR, MINUTE, Span, round_from, round_millis};
use crate::fronts::report::numbers::{count, counted, enumerated, percent};
use crate::studies::replay::{Run, Vocabulary};
use crate::studies::verdict::metrics::{LONGEST_DELAY, MEAN_DELAY, METRICS, Role, Unit};
use crate::studies::verdict::{
    Advice, Affected, Basis, Change, Direction, FEWEST_PAIRS, Judgement, Objection, Verdict,
};

/// A policy with its verdict.
pub type Judged<'r> = (&'r Run, &'r Judgement);

/// The first policy that is replayed. A difference from the record is the mock's error, and
/// nobody's gain.
pub fn baseline(runs: &[Run]) -> Option<&Run> {
    runs.iter().find(|run| run.admission.is_some())
}

/// The policies that are set against the baseline.
pub fn candidates(runs: &[Run]) -> impl Iterator<Item = Judged<'_>> {
    runs.iter()
        .filter(|run| run.admission.is_some())
        .skip(1)
        .filter_map(|run| Some((run, run.judgement.as_ref()?)))
}

/// By its verdict, and then by its mean delay.
fn best(runs: &[Run]) -> Option<Judged<'_>> {
    let mean_delay = |run: &Run| {
        run.metrics
            .delay_min
            .map_or(u64::MAX, |delay| delay.mean.to_bits())
    };
    candidates(runs).min_by_key(|(run, judgement)| {
        (
            judgement.verdict,
            judgement.withheld.is_some(),
            run.metrics.rejected,
            mean_delay(run),
        )
    })
}

pub fn sentences(runs: &[Run], words: Words) -> Vec<String> {
    let Some((first, delay)) = baseline(runs)
        .or(runs.first())
        .and_then(|run| Some((run, run.metrics.delay_min?)))
    else {
        return vec!["No job ran, so there is nothing to compare.".into()];
    };
    let Some(best) = best(runs) else {
        let (jobs, mean, longest) = (
            count(delay.jobs),
            words.delay(delay.mean),
            words.delay(delay.max),
        );
        let record = runs
            .iter()
            .find(|run| run.admission.is_none() && first.admission.is_some())
            .and_then(|run| run.metrics.delay_min);
        let under = if first.admission.is_some() {
            format!("Under {}", named(&first.policy))
        } else {
            "On the real cluster".into()
        };
        return vec![
            format!(
                "{under}, the {jobs} jobs waited {mean} on average, and {longest} at the longest."
            ),
            match record {
                Some(record) => format!(
                    "On the real cluster they waited {} on average. That difference is the mock's \
                     error.",
                    words.delay(record.mean)
                ),
                None => format!(
                    "They used {} of the cluster's capacity.",
                    percent(first.metrics.utilization)
                ),
            },
        ];
    };
    let others: Vec<String> = candidates(runs)
        .filter(|(run, _)| !std::ptr::eq(*run, best.0))
        .map(|(run, judgement)| {
            let aside = filling::aside(run, words).unwrap_or_default();
            format!(
                "{} is {}{aside}",
                named(&run.policy),
                judgement.verdict.word()
            )
        })
        .collect();
    let mut sentences = vec![headline(
        best.1.verdict,
        best.1.advice,
        &best.0.policy,
        &first.policy,
    )];
    sentences.extend(grounds(first, best, words));
    sentences.extend(
        (!others.is_empty()).then(|| format!("Of the other policies, {}.", enumerated(&others))),
    );
    sentences
}

pub fn headline(verdict: Verdict, advice: Advice, policy: &str, baseline: &str) -> String {
    let advice = match advice {
        Advice::Keep if verdict == Verdict::Better => format!(
            "{} wins in the simulation, but keep {} for now.",
            named(policy),
            named(baseline)
        ),
        Advice::Adopt => format!("Adopt {} in place of {}.", named(policy), named(baseline)),
        Advice::Keep => format!("Keep {}.", named(baseline)),
    };
    format!("Verdict: {}. {advice}", verdict.word())
}

/// Why the advice is withheld, if it is.
pub fn withheld(judgement: &Judgement) -> Option<String> {
    judgement.withheld.as_ref().map(Objection::sentence)
}

/// Where the intervals come from.
pub fn basis(basis: Basis) -> String {
    match basis {
        Basis::Repeats { pairs } => {
            format!("An interval spans {pairs} replays with times slightly off.")
        }
        Basis::Windows { windows } => {
            format!("An interval covers 95%, by the differences in {windows} windows.")
        }
        Basis::Blocks {
            blocks, block_days, ..
        } => format!(
            "An interval covers 99%, by a block bootstrap over {blocks} {}.",
            block_name(block_days)
        ),
    }
}

fn block_name(days: i64) -> String {
    match days {
        1 => "days".into(),
        7 => "weeks".into(),
        _ => format!("blocks of {} weeks", days / 7),
    }
}

/// The reason for one policy's verdict, and who pays.
pub fn grounds(baseline: &Run, (run, judgement): Judged, words: Words) -> Vec<String> {
    [reason(baseline, run, words)]
        .into_iter()
        .chain(filling::sentence(baseline, run, words))
        .chain(pipelines(baseline, run.metrics.pipelines, words))
        .chain(withheld(judgement))
        .chain(who_pays(judgement, words))
        .collect()
}

/// A job's delay only begins when its dependency is met, so delays alone hide what a change does to
/// a pipeline.
pub fn pipelines(baseline: &Run, after: Option<Pipelines>, words: Words) -> Option<String> {
    let (before, after) = baseline
        .metrics
        .pipelines
        .zip(after)
        .filter(|(before, after)| before != after)?;
    let spans = words.before_and_after(Unit::Minutes, before.mean_span_min, after.mean_span_min);
    Some(format!(
        "A pipeline's mean time from first submission to last end goes from {spans}."
    ))
}

pub fn who_pays(judgement: &Judgement, words: Words) -> Option<String> {
    let affected = |Affected {
                        kind,
                        group,
                        jobs,
                        rejected,
                        mean_delay_min,
                    }: &Affected| {
        let Some(change) = mean_delay_min.filter(|_| *rejected == 0) else {
            return format!(
                "{}, of which {} of {} never start",
                words.jobs_of(*kind, group),
                count(*rejected),
                count(*jobs)
            );
        };
        format!(
            "{}, whose mean delay goes from {} ({})",
            words.jobs_of(*kind, group),
            words.before_and_after(Unit::Minutes, change.baseline, change.value),
            counted(*jobs, "job")
        )
    };
    match (&judgement.who_pays, judgement.verdict) {
        (None, _) if judgement.more_rejected > 0 => {
            Some("Who pays: the jobs that never start.".into())
        }
        (Some(group), _) => Some(format!("Who pays: {}.", affected(group))),
        (None, Verdict::Inconclusive) => None,
        (None, _) => Some("Who pays: no group of jobs clearly waits longer on average.".into()),
    }
}

/// Why a run has its verdict, in one sentence.
pub fn reason(baseline: &Run, run: &Run, words: Words) -> String {
    let Some(judgement) = run
        .judgement
        .as_ref()
        .filter(|_| !run.evidence.samples.is_empty() && !std::ptr::eq(baseline, run))
    else {
        return "A replay is only judged against another replay, since a difference from the \
                record is the mock's error."
            .into();
    };
    let is_same = run.schedule.jobs == baseline.schedule.jobs;
    reason_for(
        &format!("The policy {}", named(&run.policy)),
        judgement,
        is_same,
        words,
    )
}

/// The same for any subject. `is_same` if the two schedules are.
pub fn reason_for(policy: &str, judgement: &Judgement, is_same: bool, words: Words) -> String {
    let mut reason = gains_and_losses(policy, judgement, is_same, words);
    if let Some(&metric) = judgement.unearned.first() {
        reason += &format!(
            " The gain in {} does not count, since it is lost once the jobs that were already \
             waiting are included.",
            METRICS[metric].name
        );
    }
    if let (
        Basis::Blocks {
            blocks,
            block_days,
            won,
            lost,
        },
        false,
    ) = (judgement.basis, is_same)
    {
        reason += &format!(
            " The mean delay is lower in {won} of {blocks} {}, and higher in {lost}.",
            block_name(block_days)
        );
    }
    reason
}

fn gains_and_losses(policy: &str, judgement: &Judgement, is_same: bool, words: Words) -> String {
    const MOST_NAMED: usize = 3;
    let hedge = match judgement.basis {
        Basis::Windows {
            windows: ..FEWEST_PAIRS,
        } => {
            return format!(
                "With fewer than {FEWEST_PAIRS} windows, no change can be told from chance."
            );
        }
        Basis::Repeats { .. } => "not in every repeat",
        _ => "that could be chance",
    };
    let told = |(at, change): (usize, Change)| {
        let size = match change.share() {
            share if share.is_infinite() => String::new(),
            share if share >= 1.0 => format!(" {:.1}-fold", share + 1.0),
            share if share < -0.995 => String::new(),
            share => format!(" by {:.0}%", share.abs() * 100.0),
        };
        // The scorecard has the values of the others.
        let is_elsewhere = METRICS[at].role != Role::Scorecard;
        let values = (is_elsewhere || size.is_empty()).then(|| {
            format!(
                " ({})",
                words.before_and_after(METRICS[at].unit, change.baseline, change.value)
            )
        });
        format!("{}{size}{}", METRICS[at].name, values.unwrap_or_default())
    };
    let gains: Vec<String> = judgement
        .main_changes(Direction::Better)
        .take(MOST_NAMED - 1)
        .map(told)
        .collect();
    let mut losses: Vec<(usize, Change)> = judgement.main_changes(Direction::Worse).collect();
    // The weightiest leads, and the largest must not be among those that go unnamed.
    if let Some(others) = losses.get_mut(1..) {
        others.sort_by(|a, b| b.1.share().total_cmp(&a.1.share()));
    }
    let mut losses: Vec<String> = losses.into_iter().map(told).collect();
    if losses.len() > MOST_NAMED + 1 {
        let more = format!("{} more figures", losses.len() - MOST_NAMED);
        losses.splice(MOST_NAMED.., [more]);
    }
    losses.extend((judgement.more_rejected > 0).then(|| {
        format!(
            "the number of jobs that never start by {}",
            count(judgement.more_rejected)
        )
    }));
    let [mut gains, losses] = [gains, losses].map(|figures| enumerated(&figures));
    if judgement.more_rejected > 0 {
        gains += " (of the jobs that still start)";
    }
    match judgement.verdict {
        Verdict::Better => {
            let doubt = judgement
                .doubt()
                .map(|rise| format!(" It raises {}, though {hedge}.", told(rise)));
            format!(
                "{policy} lowers {gains}, and no main figure is clearly worse.{}",
                doubt.unwrap_or_default()
            )
        }
        Verdict::Mixed => format!("{policy} lowers {gains}, but raises {losses}."),
        Verdict::Worse => {
            format!("{policy} raises {losses}, and no main figure is clearly better.")
        }
        Verdict::Inconclusive if is_same => {
            format!("{policy} gives the very same schedule.")
        }
        Verdict::Inconclusive if !gains.is_empty() => format!("{policy} lowers {gains}."),
        Verdict::Inconclusive if !judgement.basis.is_enough() => {
            format!(
                "With fewer than {} repeats, no change can be told from chance.",
                FEWEST_PAIRS - 1
            )
        }
        Verdict::Inconclusive => {
            format!(
                "{policy} changes no main figure by enough to matter and to be told from chance."
            )
        }
    }
}

/// Adds each judged run's reason to its JSON.
pub fn add_reasons(json: &mut serde_json::Value, runs: &[Run], vocabulary: Vocabulary) {
    let words = Words::new(vocabulary, runs);
    for (at, run) in runs
        .iter()
        .enumerate()
        .filter(|(_, run)| run.judgement.is_some())
    {
        json[at]["reason"] = reason(baseline(runs).unwrap_or(&runs[0]), run, words).into();
    }
}

pub fn next_step(runs: &[Run]) -> Option<String> {
    let first = baseline(runs)?;
    let Some((run, judgement)) = best(runs) else {
        return Some(format!(
            "set another policy against this one, as with --policy {} --policy sjf.",
            shlex::try_quote(first.policy.trim_end_matches(Policy::ORACLE)).ok()?
        ));
    };
    let is_tail_worse = judgement
        .main_changes(Direction::Worse)
        .any(|(metric, _)| metric == LONGEST_DELAY);
    let mean_gains = judgement
        .main_changes(Direction::Better)
        .any(|(metric, _)| metric == MEAN_DELAY);
    Some(match judgement.verdict {
        Verdict::Better if judgement.withheld.is_some() => return None,
        Verdict::Better => "check that it holds on other jobs too, with --from and --until.".into(),
        Verdict::Inconclusive if judgement.basis.is_enough() => {
            "try a policy that differs more, or a longer window.".into()
        }
        Verdict::Inconclusive => "leave out --repeats to get a verdict.".into(),
        _ if is_tail_worse && mean_gains && !run.has_guard => {
            let half = round_millis(first.metrics.delay_min?.max * MINUTE as f64 / 2.0);
            let guard = Span(round_from(
                half.max(1),
                0,
                if half > HOUR { HOUR } else { MINUTE },
            ));
            let own = run.policy.trim_end_matches(Policy::ORACLE);
            let policy = format!(
                "{own}{}guard={guard}",
                if own.contains('=') { ',' } else { ':' }
            );
            format!(
                "try the policy {}, under which a job that has waited that long goes first.",
                named(&policy)
            )
        }
        _ => "`ares tune` looks for a policy that gains without such losses.".into(),
    })
}
