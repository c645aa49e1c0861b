//! Builds the report of `ares compare`, which compares two rankings of one queue, such as a model's
//! and the scheduler's.

use super::words::add_field_legend;
use crate::core::workload::time::Millis;
use crate::fronts::report::chart::{Axis, Chart};
use crate::fronts::report::numbers::{count, counted, figure};
use crate::fronts::report::{Document, Table};
use crate::studies::comparison::{Comparison, Disagreement, Inversion};
use crate::studies::prediction::GUARD;
use crate::studies::replay::Setup;

pub fn causes(reasons: &[(String, f64)]) -> String {
    /// Contributions of this size serve only to separate classes of jobs, so their value is not
    /// shown.
    const VAST: f64 = 1e4;
    let describe = |(feature, size): &(String, f64)| match feature.as_str() {
        GUARD => "the guard against long waits".into(),
        _ if size.abs() >= VAST => feature.clone(),
        _ => format!("{feature} {size:+.1}"),
    };
    Vec::from_iter(reasons.iter().map(describe)).join(", ")
}

/// Like `document`, for the queue in one round of a replay.
pub fn of_round(comparison: &Comparison, setup: &Setup, time: Millis, has_page: bool) -> Document {
    let mut document = document(comparison, has_page);
    document.is_synthetic = setup.is_synthetic;
    document.verdict.insert(
        0,
        format!(
            "This is the queue in the scheduling round at {}.",
            setup.trace.moment(time)
        ),
    );
    document
}

pub fn document(comparison: &Comparison, has_page: bool) -> Document {
    const PAIRS_SHOWN: usize = 3;
    let [model, scheduler] = comparison.names.each_ref().map(String::as_str);
    let mut document = Document::new(
        format!("Two rankings of a queue: {model} and {scheduler}"),
        has_page,
    );
    let [model_rank, scheduler_rank] = [model, scheduler].map(|name| format!("Rank under {name}"));
    let jobs = counted(comparison.rows, "job");
    document
        .verdict
        .push(match comparison.spearman.zip(comparison.kendall) {
            Some((spearman, kendall)) => {
                let degrees = [
                    (0.8, "agree closely"),
                    (0.4, "agree in part"),
                    (-0.4, "have little in common"),
                ];
                let degree = degrees
                    .into_iter()
                    .find(|&(least, _)| spearman >= least)
                    .map_or("largely contradict each other", |(_, words)| words);
                format!(
                    "On {jobs}, {model} and {scheduler} {degree}. The rank correlations (1 is the \
                     same order) are Spearman {spearman:.3} and Kendall {kendall:.3}, both \
                     corrected for ties."
                )
            }
            None => format!(
                "On {jobs}, {model} or {scheduler} gives every job the same rank, so there is no \
                 rank correlation."
            ),
        });
    let [by_model, by_scheduler] = [
        &comparison.model_inversions,
        &comparison.scheduler_inversions,
    ];
    document.verdict.push(format!(
        "A job of lower declared importance (a higher X, or none) goes first in {} of jobs under \
         {model}, and in {} under {scheduler}.",
        counted(by_model.count as usize, "pair"),
        count(by_scheduler.count as usize)
    ));
    document.chart(|| {
        let points = comparison
            .jobs
            .iter()
            .map(|job| (job.scheduler_rank, job.model_rank))
            .collect();
        let caption = format!(
            "Each point is a job, and rank 1 goes first. Below the dashed line, {model} finds a \
             job more urgent than {scheduler} does."
        );
        Chart::new(
            "ranks",
            "The two ranks of each job",
            &caption,
            Axis::linear(&scheduler_rank),
        )
        .against_diagonal(&model_rank, points)
    });
    if !comparison.disagreements.is_empty() {
        document.heading("The largest disagreements");
        let all = || comparison.disagreements.iter();
        let has_other_causes = all().any(|found| !found.scheduler_reasons.is_empty());
        let row = |found: &Disagreement| {
            let ranked = found.ranked;
            let cells = [
                found.job.clone(),
                figure(ranked.scheduler_rank),
                figure(ranked.model_rank),
                format!("{:+}", ranked.rank_difference),
                causes(&found.reasons),
            ];
            cells
                .into_iter()
                .chain(has_other_causes.then(|| causes(&found.scheduler_reasons)))
        };
        let why = match has_other_causes {
            true => vec![
                format!("Why under {model}"),
                format!("Why under {scheduler}"),
            ],
            false => vec!["Why".into()],
        };
        let headers = [
            "Job".into(),
            scheduler_rank.clone(),
            model_rank.clone(),
            "Difference".into(),
        ];
        document.table(Table::new(headers.into_iter().chain(why)).with_rows(all().map(row)));
        document.text(
            "Rank 1 goes first. Why lists the features that move the job's priority number most, \
             compared with the mean job; plus is less urgent.",
        );
        let reasons = all().flat_map(|found| found.reasons.iter().chain(&found.scheduler_reasons));
        add_field_legend(&mut document, reasons.map(|(feature, _)| feature.as_str()));
    }
    let mut pairs = Table::new([
        "Ranked by",
        "Less important, ranked first",
        "More important, ranked later",
    ]);
    for (who, inversions) in [(model, by_model), (scheduler, by_scheduler)] {
        for Inversion {
            first,
            first_x,
            first_rank,
            second,
            second_x,
            second_rank,
        } in inversions.pairs.iter().take(PAIRS_SHOWN)
        {
            let job = |id: &str, x: &Option<u16>, rank: f64| {
                format!(
                    "job {id} ({}, rank {rank})",
                    x.map_or("no X".into(), |x| format!("X={x}"))
                )
            };
            pairs.row([
                who.to_owned(),
                job(first, first_x, *first_rank),
                job(second, second_x, *second_rank),
            ]);
        }
    }
    document.table(pairs);
    comparison
        .outside_training_range
        .iter()
        .for_each(|range| document.text(range.sentence()));
    document
}
