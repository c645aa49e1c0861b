//! A model's ranking of a queue beside the scheduler's own.

use ndarray::Array2;
use serde::Serialize;

use super::prediction::explain;
use super::replay::snapshot::round_at;
use super::replay::{Moment, Replays};
use crate::core::error::{Error, Result};
use crate::core::features::{Input, RangeCount};
use crate::core::model::{GivenLoad, Load, Model, Rating};
use crate::core::stats::{ascending, kendall, ranks, spearman};
use crate::core::workload::time::Millis;
use crate::core::workload::{Level, Texts};
use crate::edges::input::{JobTable, Table};

const DISAGREEMENTS_LISTED: usize = 10;
const PAIRS_LISTED: usize = 200;

#[derive(Debug, Clone, Serialize)]
pub struct Comparison {
    pub rows: usize,
    pub spearman: Option<f64>,
    pub kendall: Option<f64>,
    pub disagreements: Vec<Disagreement>,
    pub model_inversions: Inversions,
    pub scheduler_inversions: Inversions,
    pub outside_training_range: Option<RangeCount>,
    #[serde(skip)]
    pub jobs: Vec<Ranked>,
}

/// Ranks count from 1, and equal priorities share the mean of theirs.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Ranked {
    pub scheduler_priority: f64,
    pub predicted_priority: f64,
    pub scheduler_rank: f64,
    pub model_rank: f64,
    /// The model's rank less the scheduler's: negative if the model finds the job more urgent.
    pub rank_difference: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Disagreement {
    pub job: String,
    #[serde(flatten)]
    pub ranked: Ranked,
    /// The features that most moved the model that way, against the mean job of this queue.
    pub reasons: Vec<(String, f64)>,
}

/// The pairs in which a job with a worse X is ranked before one with a better X.
#[derive(Debug, Clone, Serialize)]
pub struct Inversions {
    pub count: u64,
    /// Those furthest apart first.
    pub pairs: Vec<Inversion>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Inversion {
    pub first: String,
    pub first_x: Option<u16>,
    pub first_rank: f64,
    pub second: String,
    pub second_x: Option<u16>,
    pub second_rank: f64,
}

/// One round of a replay, in place of a snapshot.
pub struct RoundQueue {
    pub time: Millis,
    pub ids: Texts,
    pub inputs: Array2<f64>,
    pub load: Load,
}

impl Comparison {
    /// Against the priorities in a table of queued jobs.
    pub(crate) fn of_snapshot(model: &Model, table: &Table) -> Result<(Self, JobTable)> {
        let jobs = JobTable::read(table, &model.needs(true))?;
        if jobs.len() == 0 {
            return Err(Error::in_file(
                table.file(),
                "it has no jobs with a priority, so there is nothing to compare",
            ));
        }
        Ok((
            Self::new(model, &jobs.inputs, &jobs.loads, &jobs.ids, &jobs.labels),
            jobs,
        ))
    }

    /// Against the baseline's ranking in the first round from `at` on.
    pub(crate) fn of_round(
        model: &Model,
        replays: &Replays,
        at: &Moment,
    ) -> Result<(Self, RoundQueue)> {
        let (setup, mut baseline) = (&replays.setup, replays.policies[0].clone());
        // A model that ranks by estimates from history must be shown those.
        baseline.history = baseline
            .history
            .or_else(|| model.steering.history.clone().map(Into::into));
        let (time, load, queue) =
            round_at(&setup.replay(&baseline), setup.time_of(at)?, model.extras())?;
        let (ids, places) = (
            queue.ids(setup),
            (1..=queue.jobs.len())
                .map(|place| place as f64)
                .collect::<Vec<_>>(),
        );
        Ok((
            Self::new(
                model,
                &queue.inputs,
                &vec![load.as_given(); places.len()],
                &ids,
                &places,
            ),
            RoundQueue {
                time,
                ids,
                inputs: queue.inputs,
                load,
            },
        ))
    }

    fn new(
        model: &Model,
        inputs: &Array2<f64>,
        loads: &[GivenLoad],
        ids: &Texts,
        scheduler: &[f64],
    ) -> Self {
        let ratings = model.rate(inputs, loads);
        // A formula may give NaN, which ranks last in a replay too.
        let predicted: Vec<f64> = ratings
            .iter()
            .map(|rating| {
                if rating.priority.is_nan() {
                    f64::INFINITY
                } else {
                    rating.priority
                }
            })
            .collect();
        let (scheduler_ranks, model_ranks) = (ranks(scheduler), ranks(&predicted));
        let ranked = |job: usize| Ranked {
            scheduler_priority: scheduler[job],
            predicted_priority: predicted[job],
            scheduler_rank: scheduler_ranks[job],
            model_rank: model_ranks[job],
            rank_difference: model_ranks[job] - scheduler_ranks[job],
        };
        let jobs: Vec<Ranked> = (0..scheduler.len()).map(ranked).collect();
        let xs: Vec<Level> = inputs
            .column(Input::X as usize)
            .iter()
            .map(|&x| Level::of_number(x))
            .collect();
        Self {
            rows: jobs.len(),
            spearman: spearman(scheduler, &predicted),
            kendall: kendall(scheduler, &predicted),
            disagreements: disagreements(model, inputs, &ratings, ids, &jobs),
            model_inversions: Inversions::of(&model_ranks, &xs, ids),
            scheduler_inversions: Inversions::of(&scheduler_ranks, &xs, ids),
            outside_training_range: model.outside_range(inputs),
            jobs,
        }
    }
}

fn disagreements(
    model: &Model,
    inputs: &Array2<f64>,
    ratings: &[Rating],
    ids: &Texts,
    jobs: &[Ranked],
) -> Vec<Disagreement> {
    const TYPICAL_JOBS: usize = 500;
    let mut rows = ascending(
        &jobs
            .iter()
            .map(|job| -job.rank_difference.abs())
            .collect::<Vec<_>>(),
    );
    rows.truncate(DISAGREEMENTS_LISTED);
    rows.retain(|&job| jobs[job].rank_difference != 0.0);
    let listed = rows.len();
    rows.extend((0..jobs.len()).step_by(jobs.len() / TYPICAL_JOBS + 1));
    let contributions = explain(model, inputs, ratings, &rows);
    let (own, typical) = contributions.parts.split_at(listed);
    let disagreement = |(&job, parts): (&usize, &Vec<f64>)| {
        let moves = parts.iter().enumerate().map(|(feature, part)| {
            part - typical.iter().map(|parts| parts[feature]).sum::<f64>() / typical.len() as f64
        });
        let mut reasons: Vec<(String, f64)> = contributions
            .names
            .iter()
            .cloned()
            .zip(moves)
            .filter(|(_, size)| size * jobs[job].rank_difference > 0.0)
            .collect();
        reasons.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        reasons.truncate(3);
        Disagreement {
            job: ids.get(job).into(),
            ranked: jobs[job],
            reasons,
        }
    };
    rows.iter().zip(own).map(disagreement).collect()
}

impl Inversions {
    fn of(ranks: &[f64], xs: &[Level], ids: &Texts) -> Self {
        let order = ascending(ranks);
        // For each X, the jobs ranked so far, from the first.
        let mut before: std::collections::BTreeMap<Level, Vec<usize>> = Default::default();
        let (mut count, mut pairs) = (0, Vec::new());
        let keep_widest = |pairs: &mut Vec<(usize, usize)>| {
            pairs.sort_by(|a, b| {
                (ranks[b.1] - ranks[b.0])
                    .total_cmp(&(ranks[a.1] - ranks[a.0]))
                    .then(a.cmp(b))
            });
            pairs.truncate(PAIRS_LISTED);
        };
        for tied in order.chunk_by(|&a, &b| ranks[a] == ranks[b]) {
            for &second in tied {
                for (_, firsts) in before.range((
                    std::ops::Bound::Excluded(xs[second]),
                    std::ops::Bound::Unbounded,
                )) {
                    count += firsts.len() as u64;
                    pairs.extend(
                        firsts
                            .iter()
                            .take(PAIRS_LISTED)
                            .map(|&first| (first, second)),
                    );
                }
                if pairs.len() > 50 * PAIRS_LISTED {
                    keep_widest(&mut pairs);
                }
            }
            tied.iter()
                .for_each(|&job| before.entry(xs[job]).or_default().push(job));
        }
        keep_widest(&mut pairs);
        let pair = |(first, second): (usize, usize)| Inversion {
            first: ids.get(first).into(),
            first_x: xs[first].value(),
            first_rank: ranks[first],
            second: ids.get(second).into(),
            second_x: xs[second].value(),
            second_rank: ranks[second],
        };
        Self {
            count,
            pairs: pairs.into_iter().map(pair).collect(),
        }
    }
}
