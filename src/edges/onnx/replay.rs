//! Uses an exported ONNX file as the order of a replay. In each round the file is given the whole
//! queue, as a real scheduler would give it.

use std::sync::Arc;

use ndarray::Array2;

use super::PRODUCER;
use super::export::Description;
use super::fields::Content;
use super::program::Program;
use crate::core::error::{Error, Result};
use crate::core::features::{Extra, Input};
use crate::core::model::priority::{BAND, out_of_band};
use crate::core::model::{GivenLoad, LinearScore, Model, Scorer};
use crate::core::policy::orders::{QueueCopy, QueueScorer};
use crate::core::policy::{OrderKind, Policy};
use crate::edges::table::Source;

/// How far an overdue job's priority may differ from the one that the guard gives. This is less
/// than the effect of one millisecond of waiting.
const TOLERANCE: f64 = 1e-6;

#[derive(Debug)]
pub struct ExportedFile {
    name: String,
    program: Program,
    inputs: Vec<Content>,
    extras: Vec<Extra>,
    /// A model with the settings from the file's metadata. Its scorer is empty, because the graph
    /// computes the scores.
    settings: Arc<Model>,
}

impl ExportedFile {
    pub fn read(source: &Source) -> Result<Self> {
        let fault = |problem: &str| Error::in_file(source.name(), problem);
        let (file, graph) = super::decode(source)?;
        if file.producer_name != PRODUCER {
            return Err(fault(
                "`ares export` did not write this ONNX file; make a model of it with `ares import`",
            ));
        }
        let key = format!("{PRODUCER}.{}", Description::KEY);
        let entry = file.metadata.iter().find(|entry| entry.key == key);
        let description =
            entry.and_then(|entry| serde_json::from_str::<Description>(&entry.value).ok());
        let Description {
            inputs,
            steering,
            provenance,
        } = description
            .filter(|description| description.inputs.len() == graph.inputs.len())
            .ok_or_else(|| {
                fault("its metadata does not describe the policy; export the model again")
            })?;
        super::export::require_score(&steering)?;
        let extras = inputs.iter().filter_map(|content| match content {
            Content::Column(extra) => Some(extra.clone()),
            _ => None,
        });
        let scorer = Scorer::Linear(LinearScore { terms: Vec::new() });
        Ok(Self {
            name: source.name().into(),
            program: Program::compile(&graph).map_err(|problem| fault(&problem))?,
            extras: extras.collect(),
            inputs,
            settings: Arc::new(Model {
                scorer,
                steering,
                provenance,
            }),
        })
    }

    pub fn into_policy(self, name: &str) -> Policy {
        let settings = self.settings.clone();
        Policy {
            order: OrderKind::Outside(Arc::new(self)),
            settings_model: Some(settings.clone()),
            ..Policy::of_model(name, settings, None)
        }
    }

    /// Runs the graph on a queue, which must have at least one job.
    pub fn priorities(&self, jobs: &Array2<f64>, [capacity, backlog_s]: GivenLoad) -> Vec<f64> {
        let column_of = |at: usize| {
            let content = &self.inputs[at];
            let values = match content {
                Content::Job(input) => jobs.column(*input as usize).to_vec(),
                Content::Column(extra) => {
                    let earlier = self.extras.iter().take_while(|other| *other != extra);
                    jobs.column(Input::COUNT + earlier.count()).to_vec()
                }
                Content::Capacity => vec![capacity],
                Content::Backlog => vec![backlog_s],
            };
            let unit = if content.is_time() { 60.0 } else { 1.0 };
            values.into_iter().map(|value| value / unit).collect()
        };
        self.program.run(jobs.nrows(), column_of)
    }
}

impl QueueScorer for ExportedFile {
    fn extras(&self) -> &[Extra] {
        &self.extras
    }

    fn is_steady(&self) -> bool {
        true
    }

    /// The admission rule has to know which jobs are overdue, so the replay also applies the guard
    /// from the file's metadata. The graph must agree with that guard on every job. Its output then
    /// orders the jobs within each tier.
    fn score(&self, queue: QueueCopy) -> Result<Vec<f64>> {
        let (count, load) = (queue.requests.len(), queue.load.as_given());
        let jobs = Array2::from_shape_vec((count, Input::COUNT + self.extras.len()), queue.inputs)
            .map_err(|error| Error::in_file(&self.name, error))?;
        let priorities = self.priorities(&jobs, load);
        if self.settings.steering.guard.is_none() {
            return Ok(priorities);
        }
        let expected = self
            .settings
            .apply_guard(vec![0.0; count], &jobs, &vec![load; count]);
        let mut scores = priorities;
        for (score, rating) in scores.iter_mut().zip(expected) {
            *score -= rating.priority;
            let allowed = if rating.is_overdue {
                TOLERANCE
            } else {
                BAND / 2.0
            };
            if score.is_nan() || score.abs() > allowed {
                return Err(Error::in_file(
                    &self.name,
                    "its graph does not apply the guard that its metadata states; export \
                         the model again",
                ));
            }
            *score = out_of_band(*score);
        }
        Ok(scores)
    }
}
