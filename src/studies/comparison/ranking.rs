//! Holds one side of a comparison: a priority for each job and, where possible, the features that
//! explain that priority.

use ndarray::Array2;

use crate::core::error::{Error, Result};
use crate::core::features::RangeCount;
use crate::core::model::{LinearScore, Model, Rating, Rule, Scorer, Steering};
use crate::core::policy::{OrderKind, Policy};
use crate::edges::input::JobTable;
use crate::studies::prediction::explain;

/// A job's contributions are compared with their mean over at most this many jobs of the queue.
const TYPICAL_JOBS: usize = 500;
const CAUSES_LISTED: usize = 3;

pub struct Ranking<'r> {
    pub priorities: Vec<f64>,
    /// Each job's place after ties are broken. If it is `None`, equal priorities share a rank.
    places: Option<Vec<f64>>,
    /// The model, the inputs and the ratings behind the priorities, or `None` if the priorities
    /// were simply given.
    source: Option<(&'r Model, &'r Array2<f64>, Vec<Rating>)>,
}

/// A model that has the policy's guard but no score.
pub fn guard_alone(policy: &Policy) -> Model {
    let scorer = Scorer::Linear(LinearScore { terms: Vec::new() });
    Model {
        scorer,
        steering: Steering {
            guard: policy.guard,
            ..Steering::default()
        },
        provenance: None,
    }
}

/// Converts the policy to a model, or returns `None` if the policy needs more than each job's row
/// of inputs.
pub fn as_model(policy: &Policy) -> Result<Option<Model>> {
    let rule = match &policy.order {
        OrderKind::Quota => Rule::quota(),
        OrderKind::Fcfs => Rule::of_formula("-wait"),
        OrderKind::Sjf => Rule::of_formula("remaining"),
        // A site factor already applies the guard of its model.
        OrderKind::Multifactor(..) => return Ok(policy.model().map(|model| Model::clone(model))),
        OrderKind::Model(_) | OrderKind::Plan(..) => {
            let mut model = policy.source_model().map(|model| Model::clone(model));
            model
                .iter_mut()
                .for_each(|model| model.steering.guard = policy.guard);
            return Ok(model);
        }
        _ => return Ok(None),
    };
    let scorer = Scorer::Rule(Box::new(rule.map_err(Error::Unsuitable)?));
    Ok(Some(Model {
        scorer,
        ..guard_alone(policy)
    }))
}

impl<'r> Ranking<'r> {
    pub fn given(priorities: Vec<f64>) -> Self {
        Self {
            priorities,
            places: None,
            source: None,
        }
    }

    pub fn rated(model: &'r Model, inputs: &'r Array2<f64>, ratings: Vec<Rating>) -> Self {
        // A formula may give NaN, which ranks last in a replay too.
        let last_if_nan = |rating: &Rating| {
            if rating.priority.is_nan() {
                f64::INFINITY
            } else {
                rating.priority
            }
        };
        Self {
            priorities: ratings.iter().map(last_if_nan).collect(),
            places: None,
            source: Some((model, inputs, ratings)),
        }
    }

    pub fn of_table(model: &'r Model, jobs: &'r JobTable) -> Self {
        Self::rated(model, &jobs.inputs, model.rate(&jobs.inputs, &jobs.loads))
    }

    pub fn with_priorities(self, priorities: Vec<f64>) -> Self {
        Self { priorities, ..self }
    }

    /// Breaks ties as a replay does, in favour of the job that arrived first. `jobs` are the jobs'
    /// positions in the trace.
    pub fn with_ties_broken(self, jobs: &[usize]) -> Self {
        let mut order = Vec::from_iter(0..jobs.len());
        order.sort_by(|&a, &b| {
            self.priorities[a]
                .total_cmp(&self.priorities[b])
                .then(jobs[a].cmp(&jobs[b]))
        });
        let mut places = vec![0.0; jobs.len()];
        for (place, job) in order.into_iter().enumerate() {
            places[job] = place as f64;
        }
        Self {
            places: Some(places),
            ..self
        }
    }

    /// The numbers by which the jobs are ranked.
    pub fn keys(&self) -> &[f64] {
        self.places.as_ref().unwrap_or(&self.priorities)
    }

    pub fn outside_range(&self) -> Option<RangeCount> {
        self.source
            .as_ref()
            .and_then(|(model, inputs, _)| model.outside_range(inputs))
    }

    /// For each of the `jobs`, the features that most moved its priority in its `direction`.
    pub fn causes(
        &self,
        jobs: &[usize],
        direction: impl Fn(usize) -> f64,
    ) -> Vec<Vec<(String, f64)>> {
        let Some((model, inputs, ratings)) = &self.source else {
            return vec![Vec::new(); jobs.len()];
        };
        let count = self.priorities.len();
        let rows = Vec::from_iter(
            jobs.iter()
                .copied()
                .chain((0..count).step_by(count / TYPICAL_JOBS + 1)),
        );
        let contributions = explain(model, inputs, ratings, &rows);
        let (parts_of_jobs, typical) = contributions.parts.split_at(jobs.len());
        let mean_part = |feature: usize| {
            typical.iter().map(|parts| parts[feature]).sum::<f64>() / typical.len() as f64
        };
        let causes_of = |(&job, parts): (&usize, &Vec<f64>)| {
            let moves = parts
                .iter()
                .enumerate()
                .map(|(feature, part)| part - mean_part(feature));
            let named = contributions.names.iter().cloned().zip(moves);
            let mut causes = Vec::from_iter(named.filter(|(_, size)| size * direction(job) > 0.0));
            causes.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
            causes.truncate(CAUSES_LISTED);
            causes
        };
        jobs.iter().zip(parts_of_jobs).map(causes_of).collect()
    }
}
