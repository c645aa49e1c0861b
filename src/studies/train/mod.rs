//! Trains a tree model on a table of labelled jobs, and validates it. `ares train` calls
//! `read_labelled` and then `train`.
//!
//! `settings` and `features` hold the user's choices, and `leaks` keeps the label out of the
//! features. After the fit, `importance` measures each feature and `aging` extends the model to
//! longer waits.

mod aging;
mod features;
mod importance;
mod leaks;
mod settings;

#[cfg(test)]
mod tests;

use ndarray::{Array1, Array2};
use serde::Serialize;

pub use self::features::FeatureSettings;
use self::importance::{Importance, Shuffler};
pub use self::settings::{LearningSettings, TrainSettings};
use super::labels::audit::{Audit, FEWEST_LABELS, check_labels};
use super::labels::coverage::{ThinSpot, thin_spots};
use crate::core::error::Result;
use crate::core::learn::ValidEnsembleParams;
use crate::core::learn::baselines::Baseline;
use crate::core::learn::search::Search;
use crate::core::learn::validate::{Examples, Folds, Scores};
use crate::core::message::Message;
use crate::core::model::{
    Fingerprint, Model, Provenance, SYNTHETIC_PREFIX, Scorer, Steering, Trees,
};
use crate::core::workload::DEFAULT_SEED;
use crate::edges::input::JobTable;
use crate::edges::table::{Field, Source, Table};

/// By default, the minimum size of a leaf is raised to keep the model near this many nodes. A node
/// takes 16 bytes.
const DEFAULT_MOST_NODES: usize = 32_000_000;
const FOLDS_UNLESS_GIVEN: usize = 5;

/// Another kind of model, with its error on the same folds as the trained model.
#[derive(Debug, Clone, Serialize)]
pub struct Rival {
    pub name: &'static str,
    #[serde(flatten)]
    pub scores: Scores,
}

/// The result of a training.
pub struct Training {
    pub model: Model,
    /// The number of folds and the error on held-out rows, if the model was validated.
    pub validation: Option<(usize, Scores)>,
    /// If the model was validated: for each row, the prediction of the fold that held it out.
    pub held_out: Option<Vec<f64>>,
    pub importances: Vec<Importance>,
    pub search: Option<Search>,
    /// Other models that were validated on the same folds.
    pub rivals: Vec<Rival>,
    /// The audit of the labels. It is empty if there are too few labels.
    pub audit: Audit,
    pub warnings: Vec<Message>,
}

/// Further results that take long to compute, so they are only computed for a report that shows
/// them.
pub struct CloserLook {
    /// The prediction for each row. It is the held-out prediction if the model was validated, and
    /// the final model's otherwise.
    pub predictions: Vec<f64>,
    pub of_model: Audit,
    pub thin_spots: Vec<ThinSpot>,
}

impl Training {
    pub fn look_closer(&self, jobs: &JobTable, seed: u64) -> CloserLook {
        CloserLook {
            predictions: self
                .held_out
                .clone()
                .unwrap_or_else(|| self.model.score_all(&jobs.inputs)),
            of_model: Audit::of_model(&self.model, &jobs.inputs, seed),
            thin_spots: thin_spots(jobs),
        }
    }
}

/// Checks the settings, and reads the columns that they need from a labelled table.
pub fn read_labelled(source: &Source, settings: &TrainSettings) -> Result<JobTable> {
    let needs = settings.needs()?;
    let table = Table::open_with(source, &settings.table, &[&[Field::Label]])?;
    let mut jobs = JobTable::read(&table, &needs)?;
    leaks::check(&table, &needs, &mut jobs).map(|()| jobs)
}

pub fn train(
    jobs: &JobTable,
    trained_on: Fingerprint,
    settings: &TrainSettings,
) -> Result<Training> {
    let seed = settings.seed.unwrap_or(DEFAULT_SEED);
    check_labels(jobs, 2)?;
    let mut warnings = Vec::new();
    let mut schema = settings.schema(jobs.extras.clone(), settings.learning.monotone)?;
    schema.learn_ranges(&jobs.inputs);
    let examples = Examples::new(
        schema.encode_all(&jobs.inputs),
        Array1::from(jobs.labels.clone()),
    )
    .with_copies(
        &jobs.inputs,
        (0..jobs.ids.len()).map(|row| jobs.ids.get(row)),
    );
    let distinct = examples.jobs().len();
    let mut params = settings.params_for(&schema, seed)?;
    if settings.learning.min_leaf.is_none() && params.node_bound(jobs.len()) > DEFAULT_MOST_NODES {
        params.min_leaf = params.node_bound(jobs.len()).div_ceil(DEFAULT_MOST_NODES);
        warnings.push(Message::new(
            format!(
                "with {} rows, leaves hold at least {} so that the model fits in memory; %s \
                 overrides that",
                jobs.len(),
                params.min_leaf
            ),
            &["min-leaf"],
        ));
    }
    if jobs.len() < 5 * schema.features.len() {
        warnings.push(
            format!(
                "{} rows are too few for {} features; the model will say little of other jobs",
                jobs.len(),
                schema.features.len()
            )
            .into(),
        );
    }

    let search = settings
        .learning
        .search
        .then(|| Search::run(&examples, &params))
        .transpose()?;
    let chosen = search
        .as_ref()
        .map_or_else(|| params.clone(), |search| search.chosen(&params));
    let ensemble = examples.fit(&chosen)?;
    let needs_folds = settings.learning.search || settings.learning.monotone;
    let default_folds = needs_folds
        .then_some(FOLDS_UNLESS_GIVEN.min(distinct))
        .filter(|&count| count > 1);
    let fold_count = settings.learning.cv.or(default_folds);
    if fold_count.is_some() && 100 * (jobs.len() - distinct) > jobs.len() {
        let copies = jobs.len() - distinct;
        warnings.push(
            format!(
                "{copies} rows repeat the inputs of an earlier row; validation holds each out \
                 with its copies"
            )
            .into(),
        );
    }
    let mut shuffler = Shuffler::new(&schema, seed, fold_count.unwrap_or(1));
    let mut rivals = Vec::new();
    let held_out = match fold_count {
        None => {
            shuffler.measure(&ensemble, &examples);
            None
        }
        Some(count) => {
            let folds = Folds::new(&examples, count, seed)?;
            rivals = score_rivals(jobs, &examples, &folds, settings, &chosen)?;
            // Each fold runs a separate search, so no row is judged by settings that it helped to
            // choose.
            Some(folds.predict(&examples, |training, held_out| {
                let params = if settings.learning.search {
                    Search::run(training, &params)?.chosen(&params)
                } else {
                    params.clone()
                };
                let ensemble = training.fit(&params)?;
                shuffler.measure(&ensemble, held_out);
                Ok(ensemble.predict_with(held_out.records.view(), usize::MAX))
            })?)
        }
    };
    let validation = fold_count.zip(
        held_out
            .as_ref()
            .map(|predictions| Scores::of(predictions, &examples.targets)),
    );
    let importances = shuffler.importances();
    let provenance = Provenance {
        cv: validation.map(|(_, scores)| scores),
        ..Provenance::new(
            trained_on,
            jobs.len(),
            jobs.ids.get(0).starts_with(SYNTHETIC_PREFIX),
            seed,
        )
    };
    let mut model = Model {
        scorer: Scorer::Trees(Box::new(Trees {
            schema,
            params: Some(chosen),
            ensemble,
            link: None,
            aging: None,
        })),
        steering: Steering {
            tokens: jobs.tokens.as_ref().and_then(|source| source.kind()),
            ..Steering::default()
        },
        provenance: Some(provenance),
    };
    let aging = aging::aging_of(&model, jobs, seed);
    if let Scorer::Trees(trees) = &mut model.scorer {
        trees.aging = aging;
    }
    let audit = if jobs.len() >= FEWEST_LABELS {
        Audit::of_labels(jobs, seed)?
    } else {
        Audit::default()
    };
    let remedy = if settings.learning.monotone {
        "%s keeps that out of the model"
    } else {
        "See `ares audit`, or train with %s"
    };
    let wrong_ways = audit
        .violations
        .iter()
        .map(|found| format!("in the labels, {}. {remedy}", found.message));
    warnings.extend(wrong_ways.map(|text| Message::after_input(text, &["monotone"])));
    Ok(Training {
        model,
        validation,
        held_out,
        importances,
        search,
        rivals,
        audit,
        warnings,
    })
}

/// Grows the forest that `train` would grow with `monotone` and this number of `trees`, with no
/// validation.
pub fn monotone_forest(
    inputs: &Array2<f64>,
    labels: &[f64],
    trees: usize,
    seed: u64,
) -> Result<Trees> {
    let learning = LearningSettings {
        trees: Some(trees),
        monotone: true,
        ..LearningSettings::default()
    };
    let settings = TrainSettings {
        learning,
        ..TrainSettings::default()
    };
    let mut schema = settings.schema(Vec::new(), true)?;
    schema.learn_ranges(inputs);
    let params = settings.params_for(&schema, seed)?;
    let ensemble =
        Examples::new(schema.encode_all(inputs), Array1::from(labels.to_vec())).fit(&params)?;
    Ok(Trees {
        schema,
        params: Some(params),
        ensemble,
        link: None,
        aging: None,
    })
}

fn score_rivals(
    jobs: &JobTable,
    examples: &Examples,
    folds: &Folds,
    settings: &TrainSettings,
    params: &ValidEnsembleParams,
) -> Result<Vec<Rival>> {
    let mut rivals = Vec::new();
    if settings.learning.monotone {
        let records = settings
            .schema(jobs.extras.clone(), false)?
            .encode_all(&jobs.inputs);
        let free = Examples::new(records, examples.targets.clone());
        let params = ValidEnsembleParams {
            directions: Vec::new(),
            ..params.clone()
        };
        let predictions = folds.predict(&free, |training, held_out| {
            Ok(training
                .fit(&params)?
                .predict_with(held_out.records.view(), usize::MAX))
        })?;
        rivals.push(Rival {
            name: "unconstrained",
            scores: Scores::of(&predictions, &examples.targets),
        });
    }
    for baseline in Baseline::ALL
        .into_iter()
        .filter(|_| settings.learning.search)
    {
        let predictions = folds.predict(examples, |training, held_out| {
            baseline.fit_and_predict(training, &held_out.records)
        })?;
        rivals.push(Rival {
            name: baseline.name(),
            scores: Scores::of(&predictions, &examples.targets),
        });
    }
    Ok(rivals)
}
