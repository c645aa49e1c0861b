//! Converts the trees of another library to an Ares model, for `Model.from_estimator`. The package
//! `python/ares/_fitted` first reads the trees from the library's objects into a `Fitted`.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use crate::core::error::{Error, Result, quoted};
use crate::core::features::{LARGEST, ONLY_MISSING, Origin, Schema};
use crate::core::learn::{Ensemble, Node};
use crate::core::limits;
use crate::core::model::{Link, Model, Provenance, Scorer, Steering, Trees};
use crate::core::stats::last_passing;
use crate::core::workload::DEFAULT_SEED;
use crate::edges::input::raw_schema;
use crate::edges::table::Source;

/// Converting a split on categories copies the branches below it. This is the most nodes that such
/// copies may add.
const MOST_COPIES: usize = 8_000_000;

/// One tree as parallel arrays, with its root first. A leaf has -1 as its children.
#[derive(FromPyObject)]
struct Tree {
    left: Vec<i64>,
    right: Vec<i64>,
    feature: Vec<i64>,
    threshold: Vec<f64>,
    missing_goes_left: Vec<bool>,
    value: Vec<f64>,
    /// For each node that splits on ranges instead of a threshold, the ranges of values that go
    /// left. They are sorted, and include both their ends.
    ranges: HashMap<usize, Vec<(f64, f64)>>,
}

/// An ensemble whose score is `base` plus the value of one leaf from each tree.
#[derive(FromPyObject)]
pub struct Fitted {
    /// The name of the estimator's class.
    kind: String,
    features: Vec<String>,
    /// For each categorical feature, its categories. Splits test a category's index in that list.
    levels: Vec<Option<Vec<String>>>,
    trees: Vec<Tree>,
    base: f64,
    /// Whether a value must be strictly below a threshold to go left.
    is_strict: bool,
    /// Whether a value is rounded to single precision before it is compared.
    is_single: bool,
    /// A [`Link`] as JSON.
    link: Option<String>,
}

/// For each feature, the interval `(low, high]` of the values that can still reach a node.
type Bounds = Rc<FxHashMap<usize, (f64, f64)>>;

struct Builder<'b> {
    fitted: &'b Fitted,
    schema: &'b Schema,
    thresholds: FxHashMap<(usize, u64), f64>,
}

fn damaged() -> Error {
    Error::Unsuitable("the estimator's trees do not fit together".into())
}

impl Tree {
    /// Returns the values at which a split on ranges changes sides, each with whether the values
    /// just above it go left. A missing value counts as lower than all others.
    fn cuts(&self, node: usize, ranges: &[(f64, f64)]) -> Vec<(f64, bool)> {
        let ends = ranges
            .iter()
            .flat_map(|&(least, most)| [(least.next_down(), true), (most, false)]);
        let mut cuts = vec![
            (f64::NEG_INFINITY, self.missing_goes_left[node]),
            (ONLY_MISSING, false),
        ];
        for (value, goes_left) in ends.filter(|&(value, _)| value < LARGEST) {
            let value = value.max(ONLY_MISSING);
            // If a range begins where the previous one ends, there is no gap to send right.
            cuts.pop_if(|last| last.0 >= value);
            cuts.push((value, goes_left));
        }
        cuts.dedup_by_key(|cut| cut.1);
        cuts
    }
}

impl Builder<'_> {
    /// Returns the greatest value that goes left, in the form in which the model will see it.
    fn threshold(&mut self, feature: usize, limit: f64) -> f64 {
        let (fitted, unit) = (self.fitted, self.schema.features[feature].origin.scale());
        *self
            .thresholds
            .entry((feature, limit.to_bits()))
            .or_insert_with(|| {
                let last = last_passing(limit, fitted.is_strict, fitted.is_single);
                // Times are stored in seconds, and converting to seconds and back can change the
                // last digit. The threshold gets the same rounding.
                (last * unit / unit).clamp(ONLY_MISSING, LARGEST)
            })
    }

    /// Converts one tree. The trees of Ares test only thresholds, so a split on ranges becomes a
    /// binary search among the ends of the ranges, with a copy of the branch at each outcome. A
    /// copy omits the splits whose outcome is already known there.
    fn tree(&mut self, tree: &Tree, most_nodes: usize) -> Result<Vec<Node>> {
        let count = tree.left.len();
        let lengths = [
            tree.right.len(),
            tree.feature.len(),
            tree.threshold.len(),
            tree.missing_goes_left.len(),
            tree.value.len(),
        ];
        if count == 0 || lengths != [count; 5] {
            return Err(damaged());
        }
        let (mut nodes, mut pending) = (Vec::new(), VecDeque::from([(0, Bounds::default())]));
        while let Some((node, bounds)) = pending.pop_front() {
            if tree.left[node] < 0 {
                nodes.push(Node::leaf(nodes.len(), tree.value[node], 1));
                continue;
            }
            // Requiring children to come after their parent rules out cycles.
            let [left, right, feature] =
                [tree.left[node], tree.right[node], tree.feature[node]].map(|index| index as usize);
            if left.min(right) <= node
                || left.max(right) >= count
                || feature >= self.schema.features.len()
            {
                return Err(damaged());
            }
            let first_child = nodes.len() + pending.len() + 1;
            if first_child > most_nodes {
                return Err(Error::Unsuitable(
                    "these trees split on so many categories that they are too large as plain \
                     trees; replay the estimator itself as a policy"
                        .into(),
                ));
            }
            let Some(ranges) = tree.ranges.get(&node) else {
                let column = 2 * feature + usize::from(!tree.missing_goes_left[node]);
                nodes.push(Node::split(
                    column,
                    self.threshold(feature, tree.threshold[node]),
                    first_child,
                ));
                pending.extend([(left, bounds.clone()), (right, bounds)]);
                continue;
            };

            let (low, high) = bounds
                .get(&feature)
                .copied()
                .unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
            let cuts = tree.cuts(node, ranges);
            let open =
                cuts.partition_point(|cut| cut.0 <= low)..cuts.partition_point(|cut| cut.0 < high);
            if open.is_empty() {
                let goes_left = cuts[open.start - 1].1;
                pending.push_front((if goes_left { left } else { right }, bounds));
                continue;
            }
            let (middle, _) = cuts[open.start.midpoint(open.end)];
            nodes.push(Node::split(2 * feature, middle, first_child));
            for half in [(low, middle), (middle, high)] {
                let mut narrowed = (*bounds).clone();
                narrowed.insert(feature, half);
                pending.push_back((node, narrowed.into()));
            }
        }
        Ok(nodes)
    }
}

impl Fitted {
    fn schema(&self) -> Result<Schema> {
        let mut schema = raw_schema(&self.features)?;
        if schema.width() > limits::MODEL_COLUMNS {
            return Err(Error::Unsuitable(format!(
                "it has more than the limit of {} features",
                limits::MODEL_COLUMNS / 2
            )));
        }
        for (feature, levels) in schema
            .features
            .iter()
            .zip(&self.levels)
            .filter(|(_, levels)| levels.is_some())
        {
            let Origin::Extra(extra) = feature.origin else {
                return Err(Error::Unsuitable(format!(
                    "{} is a number in Ares, and the estimator has categories of text for \
                         it; rename that column",
                    quoted(&feature.name)
                )));
            };
            schema.extras[extra].levels.clone_from(levels);
            schema.extras[extra].keeps_case = true;
        }
        Ok(schema)
    }

    pub fn into_model(self) -> Result<Model> {
        let schema = self.schema()?;
        let is_sound = |value: &f64| value.abs() < 1e100;
        let leaf_values = self.trees.iter().flat_map(|tree| &tree.value);
        let are_values_sound = leaf_values.chain([&self.base]).all(is_sound);
        if self.trees.is_empty() || !are_values_sound {
            return Err(Error::Unsuitable(
                "the estimator has no trees, or gives scores that are not finite".into(),
            ));
        }
        let source_nodes: usize = self.trees.iter().map(|tree| tree.left.len()).sum();
        let most_nodes = (source_nodes + MOST_COPIES).min(Ensemble::MOST_NODES);
        let mut builder = Builder {
            fitted: &self,
            schema: &schema,
            thresholds: FxHashMap::default(),
        };
        let mut ensemble = Ensemble::empty(schema.width(), Some(self.base));
        for tree in &self.trees {
            ensemble.push(&builder.tree(tree, most_nodes.saturating_sub(ensemble.node_count()))?);
        }

        let link = self
            .link
            .as_deref()
            .map(serde_json::from_str::<Link>)
            .transpose()
            .map_err(|_| damaged())?;
        let mut bytes = Vec::new();
        ensemble.write_to(&mut bytes);
        let source = Source::from_bytes(&self.kind, bytes).fingerprint()?;
        Ok(Model {
            scorer: Scorer::Trees(Box::new(Trees::imported(schema, ensemble, link))),
            steering: Steering::default(),
            provenance: Some(Provenance::new(source, 0, false, DEFAULT_SEED)),
        })
    }
}

/// Returns the job field that each feature name stands for, or `None` for an extra column.
#[pyfunction]
pub fn fields_of(names: Vec<String>) -> PyResult<Vec<Option<&'static str>>> {
    let schema = raw_schema(&names).map_err(super::work::exception)?;
    Ok(schema
        .features
        .iter()
        .map(|feature| feature.origin.input().map(|input| input.name()))
        .collect())
}
