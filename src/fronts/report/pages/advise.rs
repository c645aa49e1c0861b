//! Builds the report and the warnings of `ares advise`, for one cycle of advice or for an undo.

use crate::core::workload::time::spoken_minutes;
use crate::edges::slurm::live::journal::Lever;
use crate::fronts::report::numbers::{agreeing, count, counted, figure};
use crate::fronts::report::{Document, Table};
use crate::studies::advise::{Cycle, Proposal, Tally, Undo, Waits};

/// Formats a number of jobs with its verb, as in "1 job is" and "2 jobs are".
fn jobs_with_verb(number: usize, singular: &'static str, plural: &'static str) -> String {
    format!(
        "{} {}",
        counted(number, "job"),
        agreeing(number, singular, plural)
    )
}

pub fn document(cycle: &Cycle, lever: Lever, top: usize) -> Document {
    let (
        Cycle {
            proposals,
            outside_range,
            ..
        },
        mut document,
    ) = (cycle, Document::default());
    let others = (cycle.not_rated > 0).then(|| {
        format!(
            " {} not rated (no tokens requested, or filtered out).",
            jobs_with_verb(cycle.not_rated, "is", "are")
        )
    });
    let has_tiers = proposals
        .iter()
        .any(|proposal| proposal.tier != proposals[0].tier);
    document.text(format!(
        "{} pending and {} running. {} left alone (held or not yet eligible).{} {lever:?} ranges \
         from 0 to {}.{}",
        jobs_with_verb(proposals.len(), "is", "are"),
        count(cycle.running),
        jobs_with_verb(cycle.left_alone, "is", "are"),
        others.unwrap_or_default(),
        cycle.range,
        if has_tiers {
            " No value lifts a job past the partitions of a higher tier."
        } else {
            ""
        }
    ));
    let shown = &proposals[..proposals.len().min(top)];
    document.table(table(shown, lever));
    if !shown.is_empty() {
        document.text(legend(shown));
    }
    (outside_range.inputs > 0).then(|| document.text(outside_range.sentence()));
    waits(&cycle.waits)
        .into_iter()
        .for_each(|text| document.text(text));
    document.text(match (&cycle.tally, &cycle.undone) {
        (_, Some(tally)) => restored(tally),
        (None, _) => {
            "This was a dry run, and nothing was changed. --apply writes these values.".into()
        }
        (Some(tally), _) => format!(
            "Updated {}. Of the others, {} had ended, {} will be updated in the next cycle, and {} \
             had been changed by someone else. `ares advise --undo` restores the old values from \
             {}.",
            counted(tally.sent, "job"),
            tally.ended,
            tally.postponed,
            tally.not_ours,
            cycle.journal.display()
        ),
    });
    document
}

/// Explains the table's columns, and those of its special scores that appear.
fn legend(shown: &[Proposal]) -> String {
    let mut legend = String::from(
        "The first two columns are a job's place in the proposed order and in Slurm's order. \
         Tokens is its size in CPUs, nodes or GPUs, and a lower score is more urgent.",
    );
    if shown.iter().any(|proposal| proposal.advice.is_late) {
        legend += " A late job has waited longer than any job may.";
    }
    if shown
        .iter()
        .any(|proposal| proposal.advice.is_overdue && !proposal.advice.is_late)
    {
        legend += " An overdue job has waited so long that the model moves it to the front.";
    }
    legend
}

fn waits(waits: &Waits) -> Option<String> {
    let promised = |time: Option<f64>| {
        time.map_or(String::new(), |time| {
            format!(", compared with {} in the simulation", spoken_minutes(time))
        })
    };
    let found = [
        waits.longest_job.as_ref().map(|_| {
            format!(
                "The longest wait is {}{}.",
                spoken_minutes(waits.longest_min),
                promised(waits.promised_longest_min)
            )
        }),
        waits.mean_min.map(|mean| {
            format!(
                "The {} seen running waited {} on average{}.",
                counted(waits.started_jobs, "job"),
                spoken_minutes(mean),
                promised(waits.promised_mean_min)
            )
        }),
    ];
    found
        .into_iter()
        .flatten()
        .reduce(|first, second| format!("{first} {second}"))
}

/// Returns a warning if the longest wait exceeds its limit.
pub fn lateness(cycle: &Cycle) -> Option<String> {
    let waits = &cycle.waits;
    let (job, limit) = waits
        .longest_job
        .as_ref()
        .zip(waits.limit_min)
        .filter(|_| waits.is_past_limit)?;
    let protection = if cycle.undone.is_none() {
        "; the advice moves no job ahead of one that has waited past the limit"
    } else {
        ""
    };
    Some(format!(
        "job {job} has waited {}, which is past the limit of {}{protection}",
        spoken_minutes(waits.longest_min),
        spoken_minutes(limit)
    ))
}

pub fn restored(
    Tally {
        sent,
        ended,
        not_ours,
        running,
        ..
    }: &Tally,
) -> String {
    let mut text = format!(
        "Restored {}. Of the others, {ended} had ended, and {not_ours} had since been changed by \
         someone else.",
        counted(*sent, "job")
    );
    if *running > 0 {
        text += &format!(
            " {} running and still {} the advised value; if such a job is requeued, run --undo \
             again.",
            jobs_with_verb(*running, "is", "are"),
            agreeing(*running, "has", "have")
        );
    }
    text
}

pub fn no_journal(
    Undo {
        journal,
        jobs_with_factor,
        ..
    }: &Undo,
) -> String {
    format!(
        "there is no journal at {}, so nothing was restored, and {} {} a site factor. If advice \
         was applied by another user or with another journal, pass that file as --journal",
        journal.display(),
        counted(*jobs_with_factor, "pending job"),
        agreeing(*jobs_with_factor, "has", "have")
    )
}

pub fn refusals(tally: &Tally) -> Option<String> {
    let first = tally.first_refusal.as_ref()?;
    Some(match tally.refused {
        1 => first.clone(),
        count => format!("{count} updates were refused. In the first case, {first}"),
    })
}

/// Explains why some jobs still have the advised value after an undo.
pub fn not_restored(tally: &Tally) -> Option<String> {
    let Tally {
        postponed,
        unchanged,
        refused,
        ..
    } = *tally;
    let causes = [
        (postponed > 0).then(|| {
            format!(
                "Slurm does not show the factor of a job that is held or has a priority set by \
                 hand ({})",
                counted(postponed, "job")
            )
        }),
        (unchanged > 0).then(|| {
            format!(
                "Slurm accepted the updates of {}, but still shows the advised values",
                counted(unchanged, "job")
            )
        }),
        refusals(tally),
    ];
    let causes = Vec::from_iter(causes.into_iter().flatten());
    let jobs = postponed + unchanged + refused;
    (jobs > 0).then(|| {
        format!(
            "{} not restored. {}. The journal keeps the old values, so run --undo again later",
            jobs_with_verb(jobs, "was", "were"),
            causes.join(". ")
        )
    })
}

fn table(proposals: &[Proposal], lever: Lever) -> Table {
    let row = |proposal: &Proposal| {
        let value = match (proposal.current, proposal.proposed) {
            (Some(current), Some(proposed)) if current != proposed => {
                format!("{current} -> {proposed}")
            }
            (current, _) => current.map_or("-".into(), |current| current.to_string()),
        };
        let Proposal {
            proposed_rank,
            slurm_rank,
            id,
            user,
            tokens,
            advice,
            name,
            ..
        } = proposal;
        let score = if advice.is_late {
            "late".into()
        } else if advice.is_overdue {
            "overdue".into()
        } else {
            figure(advice.score)
        };
        [
            proposed_rank.to_string(),
            slurm_rank.to_string(),
            id.clone(),
            user.clone(),
            tokens.to_string(),
            spoken_minutes(advice.waited_min),
            score,
            value,
            name.chars().take(30).collect(),
        ]
    };
    Table::new([
        "Proposed",
        "Slurm's",
        "Job",
        "User",
        "Tokens",
        "Waited",
        "Score",
        &format!("{lever:?}"),
        "Name",
    ])
    .with_rows(proposals.iter().map(row))
}
