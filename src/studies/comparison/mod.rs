//! Compares two rankings of the same queue, for `ares compare`. The first ranking comes from a
//! policy, and field names call it the model's. The second comes from the real scheduler or from
//! another policy, and is called the scheduler's.
//!
//! `ranking` builds each side, and `groups` summarizes the ranks by kind of job.

mod groups;
mod ranking;

use ndarray::Array2;
use serde::Serialize;

use self::groups::GroupRanks;
use self::ranking::{Ranking, as_model};
use super::replay::second_opinion::scores_at;
use super::replay::snapshot::round_at;
use super::replay::{Moment, Replays};
use crate::core::error::{Error, Result, quoted};
use crate::core::features::{Input, RangeCount};
use crate::core::message::Message;
use crate::core::model::{Load, Model};
use crate::core::policy::{OrderKind, Policy};
use crate::core::stats::{ascending, kendall, ranks, spearman};
use crate::core::workload::time::Millis;
use crate::core::workload::{Level, Texts};
use crate::edges::input::JobTable;
use crate::edges::table::Table;

const DISAGREEMENTS_LISTED: usize = 10;
const PAIRS_LISTED: usize = 200;

#[derive(Debug, Clone, Serialize)]
pub struct Comparison {
    /// The display names of the first and the second ranking.
    pub names: [String; 2],
    pub rows: usize,
    pub spearman: Option<f64>,
    pub kendall: Option<f64>,
    pub disagreements: Vec<Disagreement>,
    pub model_inversions: Inversions,
    pub scheduler_inversions: Inversions,
    pub outside_training_range: Option<RangeCount>,
    pub groups: Vec<GroupRanks>,
    #[serde(skip)]
    pub jobs: Vec<Ranked>,
}

/// One job in both rankings. Ranks count from 1, and jobs that tie share the mean of their ranks.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Ranked {
    pub scheduler_priority: f64,
    pub predicted_priority: f64,
    pub scheduler_rank: f64,
    pub model_rank: f64,
    /// The model's rank minus the scheduler's. It is negative if the model finds the job more
    /// urgent.
    pub rank_difference: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Disagreement {
    pub job: String,
    #[serde(flatten)]
    pub ranked: Ranked,
    /// The features that did most to move the model's priority in the direction of the
    /// disagreement, compared with the mean job of this queue.
    pub reasons: Vec<(String, f64)>,
    /// The features that did most to move the second ranking the other way. It is empty if that
    /// ranking has no score that can be split into features.
    pub scheduler_reasons: Vec<(String, f64)>,
}

/// The pairs in which a job with a worse X is ranked before one with a better X.
#[derive(Debug, Clone, Serialize)]
pub struct Inversions {
    pub count: u64,
    /// The pairs whose ranks are furthest apart, in descending order of that distance.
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

/// The queue of one round of a replay, which is used instead of a snapshot.
pub struct RoundQueue {
    pub time: Millis,
    pub ids: Texts,
    pub inputs: Array2<f64>,
    pub load: Load,
    /// The first policy as a model, which determines the inputs that were read for each job.
    pub model: Model,
}

const THE_MODEL: &str = "the model";

fn read_queue(table: &Table, model: &Model, labels: bool) -> Result<JobTable> {
    let jobs = JobTable::read(table, &model.needs(labels))?;
    if jobs.len() == 0 {
        let what = if labels {
            "jobs with a priority"
        } else {
            "jobs"
        };
        return Err(Error::in_file(
            table.file(),
            format!("it has no {what}, so there is nothing to compare"),
        ));
    }
    Ok(jobs)
}

/// Converts a policy to a model, or fails if the policy needs more than a table of waiting jobs
/// holds.
fn for_table(policy: &Policy) -> Result<Model> {
    as_model(policy)?.ok_or_else(|| {
        let problem = format!(
            "{} depends on more than a table of waiting jobs holds; take the queue from a \
             replay, with %s and %s",
            quoted(&policy.name)
        );
        Error::usage(Message::after_input(problem, &["trace", "at"]))
    })
}

/// Names the two rankings. A model from a file is called "the model", unless the second policy is
/// from a file too.
fn names(first: &Policy, second: Option<&Policy>) -> [String; 2] {
    let is_file = |policy: &Policy| policy.source_model().is_some() && policy.name.contains('.');
    let first_name = if is_file(first) && !second.is_some_and(is_file) {
        THE_MODEL
    } else {
        &first.name
    };
    [
        first_name.into(),
        second.map_or("the scheduler", |second| &second.name).into(),
    ]
}

impl Comparison {
    /// Compares a model with the priorities in a table of queued jobs.
    pub(crate) fn of_snapshot(model: &Model, table: &Table) -> Result<(Self, JobTable)> {
        let jobs = read_queue(table, model, true)?;
        let rankings = [
            Ranking::of_table(model, &jobs),
            Ranking::given(jobs.labels.clone()),
        ];
        let names = [THE_MODEL, "the scheduler"].map(String::from);
        let comparison = Self::new(names, rankings, &jobs.inputs, &jobs.ids);
        Ok((comparison, jobs))
    }

    /// Compares a policy with a second policy on a table of queued jobs, or with the table's
    /// priorities if there is no second policy.
    pub(crate) fn of_policies(
        first: &Policy,
        second: Option<&Policy>,
        table: &Table,
    ) -> Result<(Self, JobTable)> {
        let (model, other) = (for_table(first)?, second.map(for_table).transpose()?);
        let mut jobs = read_queue(table, &model, other.is_none())?;
        let others_jobs = other
            .as_ref()
            .map(|other| read_queue(table, other, false))
            .transpose()?;
        for warning in [Some(&model), other.as_ref()]
            .into_iter()
            .flatten()
            .filter_map(Model::warning_about_scores)
        {
            jobs.read.warn(warning);
        }
        let second_ranking = match other.as_ref().zip(others_jobs.as_ref()) {
            Some((_, same)) if same.lines != jobs.lines => {
                return Err(Error::in_file(
                    table.file(),
                    "only one of the two policies can score some of its rows; give every \
                         job its tokens",
                ));
            }
            Some((other, same)) => {
                same.read
                    .warnings
                    .iter()
                    .for_each(|warning| jobs.read.warn(warning));
                Ranking::of_table(other, same)
            }
            None => Ranking::given(jobs.labels.clone()),
        };
        let rankings = [Ranking::of_table(&model, &jobs), second_ranking];
        Ok((
            Self::new(names(first, second), rankings, &jobs.inputs, &jobs.ids),
            jobs,
        ))
    }

    /// Compares a policy with the baseline's ranking in the first round from `at` on that has at
    /// least two waiting jobs.
    pub(crate) fn of_round(
        first: &Policy,
        replays: &Replays,
        at: &Moment,
    ) -> Result<(Self, RoundQueue)> {
        let (setup, mut baseline) = (&replays.setup, replays.policies[0].clone());
        // If the first policy ranks by estimates from history, the replay must compute those
        // estimates.
        baseline.history = baseline.history.or(first.history.clone());
        let (replay, from) = (setup.replay(&baseline), setup.time_of(at)?);
        let explains = as_model(first)?.filter(|_| !matches!(first.order, OrderKind::Plan(..)));
        let model = explains
            .clone()
            .unwrap_or_else(|| ranking::guard_alone(first));
        let (time, load, queue) = round_at(&replay, from, model.extras())?;
        let loads = vec![load.as_given(); queue.jobs.len()];
        let scores = match first.model() {
            Some(model) => model.score_all(&queue.inputs),
            None => scores_at(&replay, first, from, load)?,
        };
        let ratings = model.apply_guard(scores, &queue.inputs, &loads);
        let first_ranking =
            Ranking::rated(&model, &queue.inputs, ratings).with_ties_broken(&queue.jobs);

        let other = as_model(&baseline)?.filter(|_| {
            !matches!(
                baseline.order,
                OrderKind::Plan(..) | OrderKind::Multifactor(..)
            )
        });
        let others_inputs = match &other {
            Some(other) if other.extras() != model.extras() => {
                round_at(&replay, from, other.extras())?.2.inputs
            }
            _ => queue.inputs.clone(),
        };
        let places = Vec::from_iter((1..=queue.jobs.len()).map(|place| place as f64));
        let second = match &other {
            Some(other) => {
                Ranking::rated(other, &others_inputs, other.rate(&others_inputs, &loads))
                    .with_priorities(places)
            }
            None => Ranking::given(places),
        };
        let ids = queue.ids(setup);
        let comparison = Self::new(
            names(first, Some(&baseline)),
            [first_ranking, second],
            &queue.inputs,
            &ids,
        );
        Ok((
            comparison,
            RoundQueue {
                time,
                ids,
                inputs: queue.inputs,
                load,
                model,
            },
        ))
    }

    fn new(
        names: [String; 2],
        [first, second]: [Ranking; 2],
        inputs: &Array2<f64>,
        ids: &Texts,
    ) -> Self {
        let (predicted, scheduler) = (&first.priorities, &second.priorities);
        let (scheduler_ranks, model_ranks) = (ranks(second.keys()), ranks(first.keys()));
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
            names,
            rows: jobs.len(),
            spearman: spearman(second.keys(), first.keys()),
            kendall: kendall(second.keys(), first.keys()),
            disagreements: disagreements([&first, &second], ids, &jobs),
            model_inversions: Inversions::of(&model_ranks, &xs, ids),
            scheduler_inversions: Inversions::of(&scheduler_ranks, &xs, ids),
            outside_training_range: first.outside_range(),
            groups: groups::of(inputs, &jobs),
            jobs,
        }
    }
}

fn disagreements(
    [first, second]: [&Ranking; 2],
    ids: &Texts,
    jobs: &[Ranked],
) -> Vec<Disagreement> {
    let mut rows = ascending(&Vec::from_iter(
        jobs.iter().map(|job| -job.rank_difference.abs()),
    ));
    rows.truncate(DISAGREEMENTS_LISTED);
    rows.retain(|&job| jobs[job].rank_difference != 0.0);
    let reasons = first.causes(&rows, |job| jobs[job].rank_difference);
    let scheduler_reasons = second.causes(&rows, |job| -jobs[job].rank_difference);
    let disagreement = |((&job, reasons), scheduler_reasons): ((&usize, _), _)| Disagreement {
        job: ids.get(job).into(),
        ranked: jobs[job],
        reasons,
        scheduler_reasons,
    };
    rows.iter()
        .zip(reasons)
        .zip(scheduler_reasons)
        .map(disagreement)
        .collect()
}

impl Inversions {
    fn of(ranks: &[f64], xs: &[Level], ids: &Texts) -> Self {
        let order = ascending(ranks);
        // For each X, this holds the jobs ranked so far, in order of rank.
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
                let worse_xs = (
                    std::ops::Bound::Excluded(xs[second]),
                    std::ops::Bound::Unbounded,
                );
                for (_, firsts) in before.range(worse_xs) {
                    count += firsts.len() as u64;
                    let earliest = firsts.iter().take(PAIRS_LISTED);
                    pairs.extend(earliest.map(|&first| (first, second)));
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
