//! The model's ranking beside the scheduler's.

use crate::fronts::report::chart::{Axis, Chart};
use crate::fronts::report::numbers::{count, figure};
use crate::fronts::report::{Document, Table};
use crate::studies::comparison::{Comparison, Disagreement, Inversion};
use crate::studies::prediction::GUARD;

/// `scheduler` names whose ranking the model's is set against.
pub fn document(comparison: &Comparison, scheduler: &str, has_page: bool) -> Document {
    const PAIRS_SHOWN: usize = 3;
    let mut document = Document::new("The model against the scheduler", has_page);
    let jobs = count(comparison.rows);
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
                    "On {jobs} jobs, the model and {scheduler} {degree}: Spearman {spearman:.3}, \
                     Kendall {kendall:.3}, both corrected for ties."
                )
            }
            None => format!(
                "On {jobs} jobs, the model or {scheduler} ranks all alike, so there is no rank \
                 correlation."
            ),
        });
    let [by_model, by_scheduler] = [
        &comparison.model_inversions,
        &comparison.scheduler_inversions,
    ];
    document.verdict.push(format!(
        "A less important job (a worse X) goes first in {} pairs under the model, and in {} under \
         {scheduler}.",
        count(by_model.count as usize),
        count(by_scheduler.count as usize)
    ));
    document.chart(|| {
        let points = comparison
            .jobs
            .iter()
            .map(|job| (job.scheduler_rank, job.model_rank))
            .collect();
        let caption = "Each point is a job, and rank 1 goes first. Below the dashed line, the \
                       model finds a job more urgent than the scheduler does.";
        Chart::new(
            "ranks",
            "The model's rank against the scheduler's",
            caption,
            Axis::linear("The scheduler's rank"),
        )
        .against_diagonal("The model's rank", points)
    });
    if !comparison.disagreements.is_empty() {
        document.heading("The largest disagreements");
        let row = |found: &Disagreement| {
            let told = |(feature, size): &(String, f64)| match feature.as_str() {
                // Its points only serve to keep the tiers apart, and would tell a reader nothing.
                GUARD => "the guard".into(),
                _ => format!("{feature} {size:+.1}"),
            };
            let reasons: Vec<String> = found.reasons.iter().map(told).collect();
            let ranked = found.ranked;
            [
                found.job.clone(),
                figure(ranked.scheduler_rank),
                figure(ranked.model_rank),
                format!("{:+}", ranked.rank_difference),
                reasons.join(", "),
            ]
        };
        let headers = [
            "Job",
            "Scheduler's rank",
            "Model's rank",
            "Difference",
            "Why (points against the mean job)",
        ];
        document.table(Table::new(headers).with_rows(comparison.disagreements.iter().map(row)));
    }
    let mut pairs = Table::new([
        "Ranked by",
        "Less important, ranked first",
        "More important, ranked later",
    ]);
    for (who, inversions) in [("the model", by_model), (scheduler, by_scheduler)] {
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
