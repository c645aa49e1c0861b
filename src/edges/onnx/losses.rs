//! Detects the parts of a model that converters to ONNX are known to drop, so that `import` can
//! refuse the file or warn about it. It also checks an imported model against the scores of the
//! source model.

use super::proto::File;
use super::read_trees::Part;
use crate::core::error::{Error, Result, quoted};
use crate::core::model::{Model, Trees};
use crate::core::stats::extent;
use crate::edges::input::JobTable;
use crate::edges::table::{Field, Pair, Source, Table, TableSettings};

/// The headers under which a table may hold the source model's scores, in order of preference. If
/// none is present, the label column is used.
const SCORE_HEADERS: [&str; 6] = [
    "source",
    "source_score",
    "expected",
    "prediction",
    "predicted_priority",
    "score",
];
/// The relative tolerance of the check. The files store their leaves in single precision, and the
/// rounding errors add up over the trees.
const TOLERANCE: f64 = 1e-4;
const WAYS_FORWARD: &str = "pass --check with a table of the source's own scores, or import the \
                            model in Python with `Model.from_estimator`";

/// A reason why a file may not give the same scores as its source model.
pub enum Suspicion {
    /// The file shows signs of a loss.
    Evident(String),
    /// The file's converter can drop something without leaving a sign.
    Possible(String),
}

fn is_lightgbm(Part { node, .. }: &Part) -> bool {
    node.name.starts_with("Lgbm")
}

/// Of scikit-learn's models, only the boosted ones start from a base value.
fn may_be_histogram_boosting(file: &File, graph_name: &str, Part { node, .. }: &Part) -> bool {
    file.producer_name == "skl2onnx"
        && !node.numbers("base_values").is_empty()
        && !graph_name.contains("(GradientBoostingRegressor)")
}

/// Finds a feature that is only ever split at 0, which is probably categorical. skl2onnx writes
/// each split on a category as a test against 0, whereas real thresholds lie between values.
fn feature_split_only_at_zero(Part { node, columns, .. }: &Part) -> Option<usize> {
    let modes = node
        .attribute("nodes_modes")
        .map_or(&[][..], |modes| &modes.texts);
    let mut is_only_zero = vec![None; columns.len()];
    let nodes = node
        .ints("nodes_featureids")
        .iter()
        .zip(node.numbers("nodes_values"))
        .zip(modes);
    for ((&column, threshold), _) in nodes.filter(|(_, mode)| **mode != "LEAF") {
        *is_only_zero.get_mut(column as usize)?.get_or_insert(true) &= threshold == 0.0;
    }
    is_only_zero
        .iter()
        .position(|&is_so| is_so == Some(true))
        .map(|column| columns[column].feature)
}

pub fn suspicion(
    file: &File,
    graph_name: &str,
    parts: &[Part],
    trees: &Trees,
) -> Option<Suspicion> {
    let features = &trees.schema.features;
    let boosted = Vec::from_iter(
        parts
            .iter()
            .filter(|part| may_be_histogram_boosting(file, graph_name, part)),
    );
    if let Some(feature) = boosted
        .iter()
        .find_map(|part| feature_split_only_at_zero(part))
    {
        return Some(Suspicion::Evident(format!(
            "{} seems to be categorical, and skl2onnx loses the categories of a split; \
                 {WAYS_FORWARD}",
            quoted(&features[feature].name)
        )));
    }
    if let Some(feature) = features.iter().find(|feature| !feature.codes.is_empty()) {
        return Some(Suspicion::Evident(format!(
            "{} is categorical, and the file does not say whether its trees test the values or \
             pandas's codes for them; {WAYS_FORWARD}",
            quoted(&feature.name)
        )));
    }
    let lost = if parts.iter().any(is_lightgbm) {
        "onnxmltools leaves out LightGBM's `linear_tree`, `zero_as_missing` and `reg_sqrt`"
    } else if !boosted.is_empty() {
        "skl2onnx leaves out the link of a Poisson or gamma loss"
    } else {
        return None;
    };
    Some(Suspicion::Possible(format!(
        "{lost}, so a model with such a setting gets other scores here; to be sure, {WAYS_FORWARD}"
    )))
}

/// Marks the features for which the file does not say where a missing value goes, so that the model
/// refuses missing values in them. skl2onnx leaves all the flags for this at 0, whichever way
/// scikit-learn's tree sends a missing value.
pub fn refuse_lost_gaps(file: &File, parts: &[Part], trees: &mut Trees) {
    let has_no_flags = |part: &&Part| {
        part.node
            .ints("nodes_missing_value_tracks_true")
            .iter()
            .all(|&flag| flag == 0)
    };
    let owners = trees.schema.owners();
    for part in parts
        .iter()
        .filter(has_no_flags)
        .filter(|_| file.producer_name == "skl2onnx")
    {
        for column in part.columns.iter().filter(|column| column.fill.is_none()) {
            let mut feature_columns = (0..owners.len()).filter(|&at| owners[at] == column.feature);
            let feature = &mut trees.schema.features[column.feature];
            feature.refuses_gaps = feature.refuses_gaps
                || feature_columns.any(|at| !trees.ensemble.thresholds(at).is_empty());
        }
    }
}

/// Checks that the model reproduces the scores in the table `scored`, and returns the number of
/// rows checked. `sign` is -1 if the model's scores are the negated scores of the source.
pub fn check(model: &Model, scored: &Source, sign: f64) -> Result<usize> {
    let mut table = Table::open(scored, &TableSettings::default())?;
    let is_feature = |header: &str| {
        model
            .extras()
            .iter()
            .any(|extra| extra.column.eq_ignore_ascii_case(header))
    };
    match SCORE_HEADERS
        .into_iter()
        .find(|header| table.position(header).is_ok() && !is_feature(header))
    {
        Some(header) => {
            let column = vec![Pair::new(Field::Label.name(), header)];
            table = Table::open(
                scored,
                &TableSettings {
                    column,
                    ..TableSettings::default()
                },
            )?;
        }
        None if table.has(Field::Label) => {}
        None => {
            return Err(Error::in_file(
                scored.name(),
                "it needs the source model's scores in a column called `source`",
            ));
        }
    }
    let jobs = JobTable::read(&table, &model.needs(true))?;
    let Some((least, most)) = extent(jobs.labels.iter().copied()) else {
        return Err(Error::in_file(
            scored.name(),
            "it has no row with a score to check against",
        ));
    };
    let allowed =
        TOLERANCE * (most - least) + 10.0 * f64::from(f32::EPSILON) * most.abs().max(least.abs());
    let scores = model.score_all(&jobs.inputs);
    let errors = Vec::from_iter(
        scores
            .iter()
            .zip(&jobs.labels)
            .map(|(score, source)| (sign * score - source).abs()),
    );
    let wrong = errors.iter().filter(|&&error| error > allowed).count();
    match (0..errors.len()).max_by(|&a, &b| errors[a].total_cmp(&errors[b])) {
        Some(worst) if wrong > 0 => Err(Error::at_line(
            scored.name(),
            jobs.lines[worst],
            format!(
                "the imported trees give {:.6} where the source gives {:.6}, and {wrong} of {} rows \
                 differ. Either the features are not named in the source's order, or the converter \
                 has lost a part of the model, such as its categories or its link; \
                 `Model.from_estimator` in Python loses neither",
                sign * scores[worst],
                jobs.labels[worst],
                jobs.len()
            ),
        )),
        _ => Ok(jobs.len()),
    }
}
