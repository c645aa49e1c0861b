//! One cycle of advice.

use crate::core::workload::time::spoken_minutes;
use crate::edges::slurm::live::journal::Lever;
use crate::fronts::report::numbers::{count, figure};
use crate::fronts::report::{Document, Table};
use crate::studies::advise::{Cycle, Proposal, Tally, Undo, Waits};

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
            " {} more ask for no token or are filtered out, and are not rated.",
            count(cycle.not_rated)
        )
    });
    let has_tiers = proposals.iter().any(|own| own.tier != proposals[0].tier);
    document.text(format!(
        "{} jobs are pending and {} running; {} more are held or not yet eligible, and are left \
         alone.{} {lever:?} runs from 0 to {}.{}",
        count(proposals.len()),
        count(cycle.running),
        count(cycle.left_alone),
        others.unwrap_or_default(),
        cycle.range,
        if has_tiers {
            " No value lifts a job past the partitions of a higher tier."
        } else {
            ""
        }
    ));
    document.table(table(&proposals[..proposals.len().min(top)], lever));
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
            "Updated {} jobs; {} had ended, {} wait for the next cycle, and {} are left as \
             someone else set them. `ares advise --undo` restores them from {}.",
            tally.sent,
            tally.ended,
            tally.postponed,
            tally.not_ours,
            cycle.journal.display()
        ),
    });
    document
}

fn waits(waits: &Waits) -> Option<String> {
    let promised = |time: Option<f64>| {
        time.map_or(String::new(), |time| {
            format!(", where the mock had {}", spoken_minutes(time))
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
                "The {} jobs seen running waited {} on average{}.",
                count(waits.started_jobs),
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

pub fn lateness(cycle: &Cycle) -> Option<String> {
    let waits = &cycle.waits;
    let (job, limit) = waits
        .longest_job
        .as_ref()
        .zip(waits.limit_min)
        .filter(|_| waits.is_past_limit)?;
    let protection = if cycle.undone.is_none() {
        "; the advice lifts no job over one that is late"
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
        "Restored {sent} jobs. {ended} had ended, and {not_ours} were left as someone else has \
         since set them."
    );
    if *running > 0 {
        text += &format!(
            " {running} are running and keep the advised value; if one is requeued, run --undo \
             again."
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
        "there is no journal at {}, so nothing was restored, and {jobs_with_factor} pending jobs \
         have a site factor. If advice was applied by another user or with another journal, pass \
         that file as --journal",
        journal.display()
    )
}

pub fn refusals(tally: &Tally) -> Option<String> {
    let first = tally.first_refusal.as_ref()?;
    Some(match tally.refused {
        1 => first.clone(),
        count => format!("{count} updates were refused. In the first case, {first}"),
    })
}

/// Why some jobs still have the advised value after an undo.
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
                "Slurm does not show the factors of {postponed} jobs that are held or have a \
                 priority set by hand"
            )
        }),
        (unchanged > 0).then(|| {
            format!(
                "Slurm accepted the updates of {unchanged} jobs, but still shows the advised \
                 values"
            )
        }),
        refusals(tally),
    ];
    let causes = Vec::from_iter(causes.into_iter().flatten());
    let jobs = postponed + unchanged + refused;
    (jobs > 0).then(|| {
        format!(
            "{jobs} jobs were not restored. {}. They stay in the journal, so run --undo again \
             later",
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
