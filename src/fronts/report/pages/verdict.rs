//! Puts a comparison into sentences: the verdict, the reason for it, which jobs wait longer, and
//! what to do next. `studies::verdict` makes the decisions, and this module only words them.

use super::filling;
use super::words::{Words, named};
use crate::core::policy::Policy;
use crate::core::replay::linked::Pipelines;
use crate::core::workload::time::{HOUR, MINUTE, Span, round_from, round_millis};
use crate::fronts::report::numbers::{count, counted, enumerated, percent, whole_percent};
use crate::studies::replay::{Run, Vocabulary};
use crate::studies::verdict::metrics::{LONGEST_DELAYS, MEAN_DELAY, METRICS, Role, Unit};
use crate::studies::verdict::{
    Advice, Affected, Basis, Change, Direction, FEWEST_PAIRS, Judgement, LARGE_RISES, Objection,
    Verdict,
};

/// A policy with its verdict.
pub type Judged<'r> = (&'r Run, &'r Judgement);

/// Returns the first policy that is simulated. The recorded schedule is never the baseline, because
/// a difference from the record is the simulation's error and not a gain.
pub fn baseline(runs: &[Run]) -> Option<&Run> {
    runs.iter().find(|run| run.admission.is_some())
}

/// Returns the policies that are compared with the baseline.
pub fn candidates(runs: &[Run]) -> impl Iterator<Item = Judged<'_>> {
    runs.iter()
        .filter(|run| run.admission.is_some())
        .skip(1)
        .filter_map(|run| Some((run, run.judgement.as_ref()?)))
}

/// Returns the best candidate. Candidates are ranked by their verdict, then by whether the advice
/// is withheld, then by their rejected jobs, and then by their mean delay.
pub fn best(runs: &[Run]) -> Option<Judged<'_>> {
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

/// Returns the sentences that open the report of a replay.
pub fn sentences(runs: &[Run], words: Words) -> Vec<String> {
    let Some((first, delay)) = baseline(runs)
        .or(runs.first())
        .and_then(|run| Some((run, run.metrics.delay_min?)))
    else {
        return vec!["No job ran, so there is nothing to compare.".into()];
    };
    let Some(best) = best(runs) else {
        let (jobs, mean, longest) = (
            counted(delay.jobs, "job"),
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
            format!("{under}, the {jobs} waited {mean} on average, and {longest} at the longest."),
            match record {
                Some(record) => format!(
                    "On the real cluster they waited {} on average. That difference is the \
                     simulation's error.",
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
            let verdict = match judgement.verdict {
                Verdict::Mixed => "mixed, with gains and losses",
                verdict => verdict.word(),
            };
            format!("{} is {verdict}{aside}", named(&run.policy))
        })
        .collect();
    let mut sentences = vec![headline(
        best.1.verdict,
        best.1.advice,
        &best.0.policy,
        &first.policy,
    )];
    sentences.extend(grounds(first, best, words));
    sentences
        .extend((!others.is_empty()).then(|| format!("Other policies: {}.", others.join("; "))));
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

/// Says why the advice to adopt a policy is withheld, if it is.
pub fn withheld(judgement: &Judgement) -> Option<String> {
    judgement.withheld.as_ref().map(Objection::sentence)
}

/// Explains how the intervals were computed.
pub fn basis(basis: Basis) -> String {
    match basis {
        Basis::Repeats { pairs } => {
            format!(
                "An interval is the range of a change over {} with slightly varied job times.",
                counted(pairs, "replay")
            )
        }
        Basis::Windows { windows } => {
            format!(
                "An interval is a 95% confidence interval for a change, from the differences in \
                 {windows} windows of the trace."
            )
        }
        Basis::Blocks {
            blocks, block_days, ..
        } => format!(
            "An interval is a 99% confidence interval for a change, from a block bootstrap over \
             {blocks} {}.",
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

/// Returns the sentences that support one policy's verdict, including which jobs wait longer.
pub fn grounds(baseline: &Run, (run, judgement): Judged, words: Words) -> Vec<String> {
    [reason(baseline, run, words)]
        .into_iter()
        .chain(filling::sentence(baseline, run, words))
        .chain(pipelines(baseline, run.metrics.pipelines, words))
        .chain(withheld(judgement))
        .chain(who_pays(judgement, words))
        .collect()
}

/// Says how the duration of pipelines changes. A job's delay begins only when its dependency is
/// met, so delays alone would hide that effect.
pub fn pipelines(baseline: &Run, after: Option<Pipelines>, words: Words) -> Option<String> {
    let (before, after) = baseline
        .metrics
        .pipelines
        .zip(after)
        .filter(|(before, after)| before != after)?;
    let spans = words.before_and_after(Unit::Minutes, before.mean_span_min, after.mean_span_min);
    Some(format!(
        "The mean duration of a pipeline of dependent jobs, from its first submission to its last \
         end, goes from {spans}."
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
        (None, _) if judgement.harms_filtered_out => {
            Some("Who pays: the jobs that are filtered out.".into())
        }
        (None, _) if judgement.has_filtered_out => Some(
            "Who pays: no group of the selected jobs clearly waits longer on average. Leave out \
             --where to see the groups of the other jobs."
                .into(),
        ),
        (None, _) => Some("Who pays: no group of jobs clearly waits longer on average.".into()),
    }
}

/// Explains why a run has its verdict.
pub fn reason(baseline: &Run, run: &Run, words: Words) -> String {
    let Some(judgement) = run
        .judgement
        .as_ref()
        .filter(|_| !run.evidence.samples.is_empty() && !std::ptr::eq(baseline, run))
    else {
        return "A replay is judged only against another replay, because a difference from the \
            record is the simulation's error."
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

/// Like `reason`, but `policy` can be any subject for the sentence. `is_same` says whether the two
/// schedules are identical.
pub fn reason_for(policy: &str, judgement: &Judgement, is_same: bool, words: Words) -> String {
    let mut reason = gains_and_losses(policy, judgement, is_same, words);
    if let Some(&metric) = judgement.unearned.first() {
        reason += &format!(
            " The gain in {} does not count, because it disappears once the jobs that were already \
             waiting are included.",
            METRICS[metric].name
        );
    }
    if judgement.pays_for_backlog {
        reason += " The jobs that were already waiting make up for the rise in the mean delay by \
            starting sooner, so a window that begins earlier may give another verdict.";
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
        Basis::Repeats { .. } => "not in every replay with slightly varied job times",
        _ => "that could be chance",
    };
    let describe = |(at, change): (usize, Change)| {
        let size = match change.share() {
            share if share.is_infinite() => String::new(),
            share if share >= 1.0 => format!(" {:.1}-fold", share + 1.0),
            share if share < -0.995 => String::new(),
            share => format!(" by {:.0}%", share.abs() * 100.0),
        };
        // The sentence gives the values of a metric that the scorecard does not always show.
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
        .map(describe)
        .collect();
    let mut losses: Vec<(usize, Change)> = judgement.main_changes(Direction::Worse).collect();
    // The most important loss stays first. The others are sorted by size, so that the largest is
    // named even if the list is cut.
    if let Some(others) = losses.get_mut(1..) {
        others.sort_by(|a, b| b.1.share().total_cmp(&a.1.share()));
    }
    let mut losses: Vec<String> = losses.into_iter().map(describe).collect();
    if losses.len() > MOST_NAMED + 1 {
        let more = format!("{} more metrics", losses.len() - MOST_NAMED);
        losses.splice(MOST_NAMED.., [more]);
    }
    losses.extend((judgement.more_rejected > 0).then(|| {
        format!(
            "the number of jobs that never start by {}",
            count(judgement.more_rejected)
        )
    }));
    let [mut gains, losses] = [gains, losses].map(|phrases| enumerated(&phrases));
    if judgement.more_rejected > 0 {
        gains += " (of the jobs that still start)";
    }
    match judgement.verdict {
        Verdict::Better => {
            let caveat = judgement
                .largest_unclear_rise()
                .map(|rise| format!(" It raises {}, though {hedge}.", describe(rise)));
            format!(
                "{policy} lowers {gains}, and no main metric is clearly worse.{}",
                caveat.unwrap_or_default()
            )
        }
        Verdict::Mixed => {
            let is_unclear_loss = |&(metric, _): &(usize, f64)| {
                judgement.changes[metric].is_some_and(|change| {
                    change.direction == Some(Direction::Worse) && change.could_be_chance()
                })
            };
            let unclear = LARGE_RISES.into_iter().find(is_unclear_loss);
            let caveat = unclear.map(|(metric, large)| {
                format!(
                    " The rise in {} could be chance, but it counts as a loss because it is \
                     more than {}.",
                    METRICS[metric].name,
                    whole_percent(large)
                )
            });
            format!(
                "{policy} lowers {gains}, but raises {losses}.{}",
                caveat.unwrap_or_default()
            )
        }
        Verdict::Worse => {
            format!("{policy} raises {losses}, and no main metric is clearly better.")
        }
        Verdict::Inconclusive if is_same => {
            format!("{policy} gives exactly the same schedule.")
        }
        Verdict::Inconclusive if !gains.is_empty() => match judgement.isolated_gain {
            Some(isolated) => format!("{policy} lowers {gains}, but {}.", isolated.clause()),
            None => format!("{policy} lowers {gains}."),
        },
        Verdict::Inconclusive => no_clear_change(policy, judgement.basis),
    }
}

/// Says why no change is clear. `policy` is the subject of the sentence.
pub fn no_clear_change(policy: &str, basis: Basis) -> String {
    if basis.is_enough() {
        return format!(
            "{policy} changes no main metric by enough to matter and to rule out chance."
        );
    }
    let fewest = match basis {
        Basis::Windows { .. } => format!("{FEWEST_PAIRS} windows"),
        _ => format!("{} repeats", FEWEST_PAIRS - 1),
    };
    format!("With fewer than {fewest}, no change can be distinguished from chance.")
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

/// Suggests what to do after a replay, as a sentence that follows "Next:".
pub fn next_step(runs: &[Run]) -> Option<String> {
    let first = baseline(runs)?;
    let Some((run, judgement)) = best(runs) else {
        return Some(format!(
            "compare another policy with this one, for example with --policy {} --policy sjf.",
            shlex::try_quote(first.policy.trim_end_matches(Policy::ORACLE)).ok()?
        ));
    };
    // The baseline's value of a longest delay that has risen. If several have, this is the shortest.
    let exceeded_longest = judgement
        .main_changes(Direction::Worse)
        .filter(|(metric, _)| LONGEST_DELAYS.contains(metric))
        .map(|(_, change)| change.baseline)
        .reduce(f64::min);
    let mean_gains = judgement
        .main_changes(Direction::Better)
        .any(|(metric, _)| metric == MEAN_DELAY);
    Some(match judgement.verdict {
        Verdict::Better if judgement.withheld.is_some() => return None,
        Verdict::Better => "check the gain on other jobs too, with --from and --until.".into(),
        Verdict::Inconclusive if judgement.isolated_gain.is_some() => {
            "compare the policies on a longer window.".into()
        }
        Verdict::Inconclusive if judgement.basis.is_enough() => {
            "try a policy that differs more, or a longer part of the trace.".into()
        }
        Verdict::Inconclusive => "leave out --repeats to get a verdict.".into(),
        _ if let Some(longest) = exceeded_longest.filter(|_| mean_gains && !run.has_guard) => {
            let half = round_millis(longest * MINUTE as f64 / 2.0);
            let guard = Span(round_from(
                half.max(1),
                0,
                if half > HOUR { HOUR } else { MINUTE },
            ));
            let name = run.policy.trim_end_matches(Policy::ORACLE);
            let policy = format!(
                "{name}{}guard={guard}",
                if name.contains('=') { ',' } else { ':' }
            );
            format!(
                "try the policy {}, whose guard moves a job to the front once it has waited that \
                 long.",
                named(&policy)
            )
        }
        _ => "`ares tune` looks for a policy that gains without such losses.".into(),
    })
}
