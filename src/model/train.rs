//! From a labelled table to a model, with its validation.

use linfa::ParamGuard;
use ndarray::{Array1, Axis};
use serde::Serialize;

use super::{Model, Provenance, Scorer, Steering, Trees};
use crate::error::{Error, Result};
use crate::features::{FeatureChoice, Input, JobTable, Needs, Schema};
use crate::input::Fingerprint;
use crate::learn::baselines::Baseline;
use crate::learn::search::Search;
use crate::learn::validate::{Examples, Folds, Scores, shuffled};
use crate::learn::{Ensemble, EnsembleParams, Learner, ValidEnsembleParams};

/// By default leaves grow until the model stays near this many nodes, of 16 bytes each.
const DEFAULT_MOST_NODES: usize = 32_000_000;
const FOLDS_UNLESS_GIVEN: usize = 5;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Learning")]
pub struct TrainOptions {
    /// The kind of model [default: forest]
    #[arg(long, value_enum, value_name = "NAME")]
    pub learner: Option<Learner>,
    /// The number of trees [default: 225 in a forest, 1000 boosted]
    #[arg(long, value_name = "N")]
    pub trees: Option<usize>,
    /// The share of the columns that each split chooses from [default: 0.75]
    #[arg(long, value_name = "SHARE")]
    pub max_features: Option<f64>,
    /// The most splits from a root to a leaf [default: no limit in a forest, 2 boosted]
    #[arg(long, value_name = "N")]
    pub max_depth: Option<usize>,
    /// The fewest rows in a leaf [default: 1, or more where memory needs it]
    #[arg(long, value_name = "N", alias = "min-samples-leaf")]
    pub min_leaf: Option<usize>,
    /// Give every tree all the rows
    #[arg(long)]
    pub no_bootstrap: bool,
    /// The share of each boosted tree that is added [default: 0.1]
    #[arg(long, value_name = "SHARE")]
    pub learning_rate: Option<f64>,
    /// Guarantee the directions of a sound priority, such as "waiting longer never hurts"
    #[arg(long)]
    pub monotone: bool,
    /// Report the error by shuffled K-fold validation
    #[arg(long, value_name = "K")]
    pub cv: Option<usize>,
    /// Choose --trees and --max-features by validation, and compare with linear models
    #[arg(long)]
    pub search: bool,
    #[command(flatten)]
    pub features: FeatureChoice,
}

#[derive(Debug, Clone, Serialize)]
pub struct Importance {
    pub feature: String,
    /// How much the RMSE rises when the feature is shuffled.
    pub rmse_increase: f64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Rival {
    pub name: &'static str,
    #[serde(flatten)]
    pub scores: Scores,
}

pub struct Training {
    pub model: Model,
    /// The number of folds and the error on held-out rows, if the model was validated.
    pub validation: Option<(usize, Scores)>,
    /// For each row: held out if the model was validated, else from the final model.
    pub predictions: Vec<f64>,
    pub importances: Vec<Importance>,
    pub search: Option<Search>,
    /// Other models on the same folds.
    pub rivals: Vec<Rival>,
    pub warnings: Vec<String>,
}

impl TrainOptions {
    fn params(&self, seed: u64) -> Result<ValidEnsembleParams> {
        let defaults =
            if self.learner == Some(Learner::Boosted) { EnsembleParams::boosted() } else { EnsembleParams::forest() }.0;
        let params = ValidEnsembleParams {
            trees: self.trees.unwrap_or(defaults.trees),
            max_features: self.max_features.unwrap_or(defaults.max_features),
            max_depth: self.max_depth.or(defaults.max_depth),
            min_leaf: self.min_leaf.unwrap_or(defaults.min_leaf),
            learning_rate: self.learning_rate.unwrap_or(defaults.learning_rate),
            bootstrap: !self.no_bootstrap,
            seed,
            ..defaults
        };
        EnsembleParams(params).check()
    }

    fn schema(&self, extras: Vec<crate::features::Extra>, monotone: bool) -> Result<Schema> {
        let mut choice = self.features.clone();
        let keeps = |name: &str| !self.features.drop.iter().any(|dropped| dropped.eq_ignore_ascii_case(name));
        if self.learner == Some(Learner::Boosted) && keeps("quota") && keeps("tokens") {
            choice.add_ratio.push("quota/tokens".into());
        }
        choice.schema(extras, monotone)
    }

    /// Checks the options, and says what the labelled table must hold.
    pub fn needs(&self) -> Result<Needs> {
        self.params(0)?;
        let extras = self.features.extras();
        let schema = self.schema(extras.clone(), self.monotone)?;
        let inputs =
            Input::STANDARD.into_iter().filter(|&input| schema.features.iter().any(|feature| feature.reads(input)));
        Ok(Needs { inputs: inputs.collect(), extras, labels: true })
    }
}

/// Refuses labels that nothing can be learned from.
pub fn check_labels(jobs: &JobTable, fewest: usize) -> Result<()> {
    let problem = match jobs.labels.as_slice() {
        labels if labels.len() < fewest => {
            format!("too few rows: {} have a label, and at least {fewest} are needed", labels.len())
        }
        [first, rest @ ..] if rest.iter().all(|label| label == first) => {
            format!("the label is constant ({first} on every row), so there is nothing to learn")
        }
        _ => return Ok(()),
    };
    Err(Error::in_file(&jobs.read.file, problem))
}

pub fn train(jobs: &JobTable, trained_on: Fingerprint, options: &TrainOptions, seed: u64) -> Result<Training> {
    check_labels(jobs, 2)?;
    let mut warnings = Vec::new();
    let mut schema = options.schema(jobs.extras.clone(), options.monotone)?;
    schema.learn_ranges(&jobs.inputs);
    let examples = Examples { records: schema.encode_all(&jobs.inputs), targets: Array1::from(jobs.labels.clone()) };
    let mut params = options.params(seed)?;
    if options.min_leaf.is_none() && params.node_bound(jobs.len()) > DEFAULT_MOST_NODES {
        params.min_leaf = params.node_bound(jobs.len()).div_ceil(DEFAULT_MOST_NODES);
        warnings.push(format!(
            "with {} rows, leaves hold at least {} so that the model fits in memory; --min-leaf overrides that",
            jobs.len(),
            params.min_leaf
        ));
    }
    if options.monotone {
        params.directions =
            schema.owners().into_iter().map(|feature| schema.features[feature].direction.sign()).collect();
    }
    if jobs.len() < 5 * schema.features.len() {
        warnings.push(format!(
            "{} rows are too few for {} features; the model will say little of other jobs",
            jobs.len(),
            schema.features.len()
        ));
    }

    let search = options.search.then(|| Search::run(&examples, &params)).transpose()?;
    let chosen = search.as_ref().map_or_else(|| params.clone(), |search| search.chosen(&params));
    let ensemble = examples.fit(&chosen)?;
    let fold_count = options.cv.or((options.search || options.monotone).then_some(FOLDS_UNLESS_GIVEN.min(jobs.len())));
    let mut shuffler = Shuffler::new(&schema, seed, fold_count.unwrap_or(1));
    let mut rivals = Vec::new();
    let predictions = match fold_count {
        None => shuffler.predict(&ensemble, &examples),
        Some(count) => {
            let folds = Folds::new(jobs.len(), count, seed)?;
            rivals = score_rivals(jobs, &examples, &folds, options, &chosen)?;
            // Each fold searches anew, so no row is judged by settings that it helped to choose.
            folds.predict(&examples, |training, held_out| {
                let params =
                    if options.search { Search::run(training, &params)?.chosen(&params) } else { params.clone() };
                Ok(shuffler.predict(&training.fit(&params)?, held_out))
            })?
        }
    };
    let validation = fold_count.map(|count| (count, Scores::of(&predictions, &examples.targets)));
    let importances = shuffler.importances();
    let provenance = Provenance {
        cv: validation.map(|(_, scores)| scores),
        ..Provenance::new(trained_on, jobs.len(), jobs.ids.get(0), seed)
    };
    let model = Model {
        scorer: Scorer::Trees(Box::new(Trees { schema, params: chosen, ensemble })),
        steering: Steering::default(),
        provenance: Some(provenance),
    };
    Ok(Training { model, validation, predictions, importances, search, rivals, warnings })
}

fn score_rivals(
    jobs: &JobTable,
    examples: &Examples,
    folds: &Folds,
    options: &TrainOptions,
    params: &ValidEnsembleParams,
) -> Result<Vec<Rival>> {
    let mut rivals = Vec::new();
    if options.monotone {
        let free = Examples {
            records: options.schema(jobs.extras.clone(), false)?.encode_all(&jobs.inputs),
            targets: examples.targets.clone(),
        };
        let params = ValidEnsembleParams { directions: Vec::new(), ..params.clone() };
        let predictions = folds.predict(&free, |training, held_out| {
            Ok(training.fit(&params)?.predict_with(held_out.records.view(), usize::MAX))
        })?;
        rivals.push(Rival { name: "unconstrained", scores: Scores::of(&predictions, &examples.targets) });
    }
    for baseline in Baseline::ALL.into_iter().filter(|_| options.search) {
        let predictions =
            folds.predict(examples, |training, held_out| baseline.fit_and_predict(training, &held_out.records))?;
        rivals.push(Rival { name: baseline.name(), scores: Scores::of(&predictions, &examples.targets) });
    }
    Ok(rivals)
}

/// Permutation importance. A feature's one-hot columns are shuffled together.
struct Shuffler<'s> {
    schema: &'s Schema,
    seed: u64,
    rows_per_call: usize,
    rows: usize,
    /// Squared errors with each feature shuffled, and last with none.
    squares: Vec<f64>,
}

impl<'s> Shuffler<'s> {
    fn new(schema: &'s Schema, seed: u64, calls: usize) -> Self {
        const MOST_ROWS: usize = 1000;
        Self {
            schema,
            seed,
            rows_per_call: (MOST_ROWS / calls.max(1)).max(20),
            rows: 0,
            squares: vec![0.0; schema.features.len() + 1],
        }
    }

    /// Predicts the rows, and on the way measures how each feature matters to a sample of them.
    fn predict(&mut self, ensemble: &Ensemble, examples: &Examples) -> Vec<f64> {
        let order = shuffled(examples.len(), self.seed);
        let sample = examples.select(&order[..order.len().min(self.rows_per_call)]);
        let donors = sample.records.select(Axis(0), &shuffled(sample.len(), self.seed.wrapping_add(1)));
        let owners = self.schema.owners();
        for (feature, square) in self.squares.iter_mut().enumerate() {
            let mut records = sample.records.clone();
            (0..owners.len())
                .filter(|&column| owners[column] == feature)
                .for_each(|column| records.column_mut(column).assign(&donors.column(column)));
            *square += Scores::of(&ensemble.predict_with(records.view(), usize::MAX), &sample.targets).rmse.powi(2)
                * sample.len() as f64;
        }
        self.rows += sample.len();
        ensemble.predict_with(examples.records.view(), usize::MAX)
    }

    fn importances(&self) -> Vec<Importance> {
        let rmse = |index: usize| (self.squares[index] / self.rows as f64).sqrt();
        let features = self.schema.features.iter().enumerate();
        let mut importances: Vec<Importance> = features
            .map(|(index, feature)| Importance {
                feature: feature.name.clone(),
                rmse_increase: rmse(index) - rmse(self.squares.len() - 1),
            })
            .collect();
        importances.sort_by(|a, b| b.rmse_increase.total_cmp(&a.rmse_increase));
        importances
    }
}
