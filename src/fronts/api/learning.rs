//! The `Model` type and the functions `train`, `tune` and `compare`, which are the Rust
//! counterparts of the commands with those names.

use std::path::Path;
use std::sync::Arc;

use crate::core::error::Result;
use crate::core::message::Message;
use crate::core::model;
use crate::edges::output::Destination;
use crate::edges::table::{Source, Table, TableSettings};
use crate::studies::batches::Batches;
use crate::studies::prediction::Prediction;
use crate::studies::train::{TrainSettings, read_labelled};
use crate::studies::tune::{TuneSettings, Tuner};
use crate::studies::{comparison, train as training};

/// A learned priority or a rule. Lower scores are more urgent. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct Model(pub(super) Arc<model::Model>);

fn table(file: &Path) -> Result<Table> {
    Table::open(&Source::open(file)?, &TableSettings::default())
}

impl Model {
    /// Reads a model file, or a rule in a `.toml` file.
    pub fn load(file: impl AsRef<Path>) -> Result<Self> {
        model::Model::read(&Source::open(file.as_ref())?)
            .map(Arc::new)
            .map(Self)
    }

    /// Writes the model file atomically: a failure leaves no partial file.
    pub fn save(&self, file: impl AsRef<Path>) -> Result<()> {
        crate::edges::model_file::check_model_name(file.as_ref())?;
        Destination::check(file.as_ref())?
            .staged_with(&self.0.to_bytes()?)?
            .commit()
    }

    /// Returns the id and the priority of each job in a table, with the model's guard applied. A
    /// row without an id is identified by its row number. A row without tokens is skipped.
    pub fn predict(&self, jobs: impl AsRef<Path>) -> Result<Vec<(String, f64)>> {
        let Prediction { jobs, ratings, .. } =
            Prediction::of(&self.0, &table(jobs.as_ref())?, false)?;
        Ok(ratings
            .iter()
            .enumerate()
            .map(|(job, rating)| (jobs.ids.get(job).into(), rating.priority))
            .collect())
    }

    /// Returns the scoring formula as text, or `None` for a model made of trees.
    pub fn formula(&self) -> Option<String> {
        self.0.formula()
    }
}

/// The result of [`train`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trained {
    /// The trained model.
    pub model: Model,
    /// The number of rows that the model was trained on.
    pub rows: usize,
    /// The root mean squared error on held-out rows, if cross-validation was requested.
    pub rmse: Option<f64>,
    /// The fraction of the labels' variance that the model explains on the held-out rows.
    pub r2: Option<f64>,
    /// Warnings about the table and its labels.
    pub warnings: Vec<Message>,
}

/// Learns a priority from a table of jobs with a `Priority` column, as `ares train` does.
pub fn train(labelled: impl AsRef<Path>, settings: &TrainSettings) -> Result<Trained> {
    let source = Source::open(labelled.as_ref())?;
    let jobs = read_labelled(&source, settings)?;
    let training = training::train(&jobs, source.fingerprint()?, settings)?;
    Ok(Trained {
        rows: jobs.len(),
        rmse: training.validation.map(|(_, scores)| scores.rmse),
        r2: training.validation.and_then(|(_, scores)| scores.r2),
        warnings: super::warnings(&jobs.read, &training.warnings),
        model: Model(Arc::new(training.model)),
    })
}

/// The result of [`tune`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tuned {
    /// The model, whether or not it is recommended.
    pub model: Model,
    /// Whether the model beat the baseline, within the limits in the settings, on jobs that the
    /// search had not seen.
    pub is_recommended: bool,
    /// The reasons why the model is not recommended.
    pub shortfalls: Vec<String>,
    /// The ratio of the model's mean delay to the baseline's, on the unseen jobs.
    pub mean_delay_ratio: Option<f64>,
    /// The ratio of the model's longest delay to the baseline's, on the unseen jobs.
    pub max_delay_ratio: Option<f64>,
    /// Warnings about the trace and the result.
    pub warnings: Vec<Message>,
}

/// Learns a priority from replays of a trace alone, as `ares tune` does.
pub fn tune(trace: impl AsRef<Path>, settings: &TuneSettings) -> Result<Tuned> {
    let tuner = Tuner::prepare(trace.as_ref(), settings)?;
    let tuning = tuner.tune(&(), &Batches::unstored())?;
    let ratios = tuning.assessment.unseen.as_ref().map(|trial| trial.ratios);
    Ok(Tuned {
        warnings: super::warnings(
            &tuner.replays.setup.read,
            tuner
                .replays
                .warnings
                .iter()
                .chain(&tuning.warnings("MODEL")),
        ),
        model: Model(Arc::new(tuning.model)),
        is_recommended: tuning.assessment.is_recommended(),
        shortfalls: tuning.assessment.shortfalls,
        mean_delay_ratio: ratios.and_then(|ratios| ratios.mean_delay),
        max_delay_ratio: ratios.and_then(|ratios| ratios.max_delay),
    })
}

/// The result of [`compare`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Comparison {
    /// Spearman's correlation of the two rankings, or `None` if either gives all jobs the same
    /// rank.
    pub spearman: Option<f64>,
    /// Kendall's correlation of the two rankings, or `None` if either gives all jobs the same rank.
    pub kendall: Option<f64>,
    /// The jobs, in the snapshot's order.
    pub jobs: Vec<RankedJob>,
    /// Warnings about the snapshot.
    pub warnings: Vec<Message>,
}

/// One job of a [`Comparison`]. Ranks count from 1, and jobs with equal priorities share their mean
/// rank.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RankedJob {
    /// The job's id, or its row number if it has no id.
    pub id: String,
    /// The job's priority under the model.
    pub predicted_priority: f64,
    /// The job's rank under the model.
    pub model_rank: f64,
    /// The job's rank by the snapshot's `Priority` column.
    pub scheduler_rank: f64,
}

/// Compares a model's ranking of a queue with the scheduler's ranking, as `ares compare` does.
pub fn compare(model: &Model, snapshot: impl AsRef<Path>) -> Result<Comparison> {
    let (found, jobs) = comparison::Comparison::of_snapshot(&model.0, &table(snapshot.as_ref())?)?;
    let ranked = found.jobs.iter().enumerate().map(|(index, job)| RankedJob {
        id: jobs.ids.get(index).into(),
        predicted_priority: job.predicted_priority,
        model_rank: job.model_rank,
        scheduler_rank: job.scheduler_rank,
    });
    Ok(Comparison {
        spearman: found.spearman,
        kendall: found.kendall,
        jobs: ranked.collect(),
        warnings: super::warnings(&jobs.read, []),
    })
}
